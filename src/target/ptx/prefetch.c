// Uses the caches for a kernel that streams one input past another, which all its blocks read, and
// writes less than it reads.
//
// The stream stays out of L1. Its start is fetched to L2 while the kernel before may still be
// running: that cache is coherent, so it does no harm even if that kernel is writing there.
#include "target/ptx/section.h"
#include "target/ptx/streaming.h"

enum { MAX_BYTES = 8 << 10 }; // for a block; more is evicted before it is used
enum { LEAST_LINE_BYTES = 256, MAX_LINES = 32 };

void ptx_find_passing(struct generator *g)
{
    int64_t common = 0, streamed = 0, stored = 0; // lanes
    g->origins = ptx_trace_origins(g->f);
    for (int i = 0; i < g->op_count; i++) {
        const struct ir_op *op = g->ops[i];
        if (op->opcode == IR_STORE)
            stored += ir_lanes(op->operands[1]->type);
        else if (ptx_streams(g->origins, op))
            streamed += ir_lanes(op->type);
        else if (op->opcode == IR_LOAD && !(g->origins[op->id] & FROM_BLOCK))
            common += ir_lanes(op->type);
    }
    for (int i = 0; i < g->op_count && common && stored < streamed && g->is_hopper; i++)
        value_of(g, g->ops[i])->passes = ptx_streams(g->origins, g->ops[i]);
}

static int bytes_to_fetch(const struct generator *g, const struct ir_op *op)
{
    if (op->opcode != IR_LOAD || op->attributes.access.chain != IR_CHAIN_NONE)
        return 0;
    for (int k = 0; k < op->operand_count; k++)
        if (g->origins[op->operands[k]->id] & FROM_MEMORY)
            return 0;
    struct section s = section_of(op);
    int size = dtype_size(s.type.dtype), line = s.type.shape[s.axis];
    bool suits = size << s.whole_bits >= VECTOR_BYTES && size * line >= LEAST_LINE_BYTES &&
                 ir_lanes(s.type) <= (int64_t)MAX_LINES * line;
    return suits ? (int)ir_lanes(s.type) * size : 0;
}

// The warps share the lines, and fetch the first `most` bytes of each.
static void fetch(struct generator *g, const struct ir_op *load, int most, ptx_reg guard)
{
    struct ptx_writer *w = g->w;
    struct section s = section_of(load);
    struct layout layout = layout_of_copies(bits_of(ir_lanes(s.type)));
    uint32_t lines = ((1U << layout.bits) - 1) & ~axis_mask(s.type, s.axis), lane = 0;
    int size = dtype_size(s.type.dtype), length = (most >> __builtin_popcount(lines)) / size;
    for (int bit = WARP_BITS; bit < g->thread_bits && lines; bit++, lines &= lines - 1)
        layout.threads[bit] = (signed char)bits_of(lines);
    ptx_reg room =
        ptx_u32(w, IR_SUB, ptx_scalar(g, s.extents[s.axis]), ptx_scalar(g, s.starts[s.axis]));
    ptx_reg bytes = ptx_u32_with(w, IR_MUL, ptx_u32_with(w, IR_MIN, room, length), size);
    guard = ptx_both(w, guard, ptx_is_owner(g, layout));
    do {
        int offset;
        ptx_reg address = ptx_section_address(g, &s, layout, lane, &offset);
        ptx_effect(w, ptx_both(w, guard, ptx_section_has(g, &s, layout, lane)),
                   "cp.async.bulk.prefetch.L2.global [$+#], $", address, offset, bytes);
        lane = (lane - lines) & lines;
    } while (lane);
}

// The first block fetches what all of them read.
static void fetch_early(struct generator *g)
{
    struct ptx_writer *w = g->w;
    int left = MAX_BYTES;
    ptx_reg is_first = ptx_u32_with(w, IR_EQ, ptx_special(w, "%ctaid.x"), 0);
    IR_EACH_OP (op, g->f->body) {
        int bytes = bytes_to_fetch(g, op);
        w->location = op->location;
        if (bytes && !value_of(g, op)->passes) {
            fetch(g, op, bytes, is_first);
        } else if (bytes && left >= MAX_LINES * VECTOR_BYTES) {
            while (bytes > left)
                bytes /= 2;
            fetch(g, op, bytes, ptx_true(w));
            left -= bytes;
        } else if (ir_is_pure(op) && !op->type.rank && !(g->origins[op->id] & FROM_MEMORY)) {
            ptx_remember(g, op, ptx_compute(g, op, layout_of_copies(0)));
        }
    }
}

void ptx_prefetch(struct generator *g)
{
    bool has_passing = false;
    IR_EACH_OP (op, g->f->body)
        has_passing |= value_of(g, op)->passes;
    if (has_passing && !g->ring_count && g->f->plan->hints[HINT_STAGES] != 1)
        fetch_early(g);
}
