// The workers' own accesses to global memory.
#include "base/memory.h"
#include "target/ptx/lower/lower.h"
#include "target/ptx/rewrite/rewrite.h"

enum { MANY_VECTORS = 4, LARGE_TILE = 1024 };
enum { PREFETCH_BYTES = 8 << 10 }; // for a block; more is evicted before it is used
enum { LEAST_LINE_BYTES = 256, MAX_LINES = 32 };

// Its operands are scalars, which are all there already.
void lower_add_section(struct lowering *l, struct gpu_op *op, const struct ir_op *access)
{
    for (int i = 0; i < access->operand_count; i++)
        if (i != 1)
            gpu_add_operand(l->k, op, lower_scalar(l, access->operands[i]));
}

static void remark_on_width(struct lowering *l, const struct ir_op *access)
{
    struct section s = section_of(access);
    int bytes = dtype_size(s.type.dtype) << s.run_bits;
    if (!l->is_producer && bytes < VECTOR_BYTES && ir_element_count(s.type) >= LARGE_TILE &&
        s.type.shape[s.axis] * dtype_size(s.type.dtype) >= VECTOR_BYTES)
        gpu_remark(
            l->k, access,
            "this section is accessed %d bytes at a time; for 16, give its tensor an axis of "
            "stride 1, and an address, other strides and a start that are multiples of 16 "
            "bytes",
            bytes);
}

struct gpu_op *lower_load(struct lowering *l, const struct ir_op *op, struct layout layout)
{
    struct gpu_op *load = LOWER(l, GPU_LOAD, op, lower_scalar(l, op->operands[1]));
    lower_add_section(l, load, op);
    int options = l->is_producer ? 0 : choice_of(l->c, op)->load_options;
    bool is_large =
        layout_registers(layout) * dtype_size(op->type.dtype) > MANY_VECTORS * VECTOR_BYTES;
    load->count = is_large || options & GPU_BYPASSES_L1 ? options : 0;
    remark_on_width(l, op);
    return lower_typed(load, op->type, layout);
}

void lower_store(struct lowering *l, const struct ir_op *op)
{
    const struct choice *choice = choice_of(l->c, op->operands[1]);
    const struct gpu_tma *tma = choose_tma_store(l->c, op);
    bool stays = tma || (!choice->is_cheap && section_suits(op, choice->layout, l->thread_bits));
    struct gpu_op *tile = lower_value(l, op->operands[1],
                                      stays ? choice->layout : section_layout(op, l->thread_bits));
    struct gpu_op *store = LOWER(l, tma ? GPU_TMA_STORE : GPU_STORE, op, tile);
    store->tma = tma;
    store->threads = layout_owners(tile->layout, l->thread_bits);
    lower_add_section(l, store, op);
    if (tma && !l->k->store_buffer_bytes)
        l->k->store_buffer_bytes = STORE_BUFFERS * STORE_BOX_BYTES;
    remark_on_width(l, op);
}

// Of the longest vector that an atomic instruction takes. Those that give a result take none.
static int atomic_vector_bits(const struct lowering *l, const struct ir_op *op)
{
    tg_dtype dtype = op->type.dtype;
    bool adds_floats = op->attributes.index == IR_ATOMIC_ADD &&
                       (dtype == TG_F32 || dtype == TG_F16 || dtype == TG_BF16);
    if (!adds_floats || choice_of(l->c, op)->uses)
        return 0;
    return l->k->architecture->has_vector_atomics ? MAX_TILE_BITS : dtype == TG_F16;
}

// Only a weak read may be made by every thread that holds a copy of the element.
struct gpu_op *lower_pointers(struct lowering *l, const struct ir_op *op, struct layout layout)
{
    struct gpu_op *operands[5] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = lower_value(l, op->operands[i],
                                  op->operands[i]->type.rank ? layout : layout_of_copies(0));
    enum gpu_opcode opcode = op->opcode == IR_GATHER    ? GPU_GATHER
                             : op->opcode == IR_SCATTER ? GPU_SCATTER
                                                        : GPU_ATOMIC;
    struct gpu_op *access = lower_add(l, opcode, op, op->operand_count, operands);
    access->layout = layout;
    if (opcode == GPU_ATOMIC && choose_bulk_add(l->c, access)) {
        access->opcode = GPU_BULK_ADD;
        l->k->store_buffer_bytes = BULK_ADD_BYTES;
        return NULL;
    }
    int most = bits_of(~layout_register_mask(layout));
    if (opcode == GPU_ATOMIC && atomic_vector_bits(l, op) < most)
        most = atomic_vector_bits(l, op);
    access->count = pointer_run_bits(op, most);
    if (opcode != GPU_GATHER || op->attributes.access.order != IR_WEAK)
        access->threads = layout_owners(layout, l->thread_bits);
    if (opcode == GPU_SCATTER || (opcode == GPU_ATOMIC && !choice_of(l->c, op)->uses))
        return NULL;
    access->type = op->type;
    return access->threads.mask ? lower_spread(l, access, layout, access->threads) : access;
}

static int bytes_to_prefetch(const struct choices *c, const struct ir_op *op)
{
    if (op->opcode != IR_LOAD || op->attributes.access.chain != IR_CHAIN_NONE)
        return 0;
    for (int k = 0; k < op->operand_count; k++)
        if (c->origins[op->operands[k]->id] & FROM_MEMORY)
            return 0;
    struct section s = section_of(op);
    int size = dtype_size(s.type.dtype), line = s.type.shape[s.axis];
    bool suits = size << s.whole_bits >= VECTOR_BYTES && size * line >= LEAST_LINE_BYTES &&
                 ir_element_count(s.type) <= (int64_t)MAX_LINES * line;
    return suits ? (int)ir_element_count(s.type) * size : 0;
}

// The warps share the lines.
static void prefetch(struct lowering *l, const struct ir_op *load, int bytes, bool is_common)
{
    struct section s = section_of(load);
    struct gpu_op *op = lower_add(l, GPU_PREFETCH, load, 0, NULL);
    op->layout = layout_of_copies(bits_of(ir_element_count(s.type)));
    uint32_t lines = ((1U << op->layout.bits) - 1) & ~axis_mask(s.type, s.axis);
    for (int bit = WARP_BITS; bit < l->thread_bits && lines; bit++, lines &= lines - 1)
        op->layout.threads[bit] = (signed char)bits_of(lines);
    op->count = bytes;
    op->threads.mask = is_common;
    lower_add_section(l, op, load);
}

// Where one input streams past another, their starts are fetched to L2 while the kernel before may
// still be running: that cache is coherent, so it does no harm even if that kernel is writing
// there. The first block fetches what all of them read.
void lower_prefetches(struct lowering *l)
{
    const struct choices *c = l->c;
    bool streams = false;
    IR_EACH_OP (op, l->k->f->body)
        streams |= choice_of(c, op)->load_options & GPU_BYPASSES_L1;
    if (!streams || l->k->block.threads > 1 << l->thread_bits ||
        l->k->f->plan->hints[HINT_STAGES] == 1)
        return;
    int left = PREFETCH_BYTES;
    IR_EACH_OP (op, l->k->f->body) {
        int bytes = bytes_to_prefetch(c, op);
        bool is_scalar = op->opcode == IR_VIEW || (ir_is_pure(op) && !op->type.rank);
        if (bytes && !(choice_of(c, op)->load_options & GPU_BYPASSES_L1)) {
            prefetch(l, op, bytes, true);
        } else if (bytes && left >= MAX_LINES * VECTOR_BYTES) {
            while (bytes > left)
                bytes /= 2;
            prefetch(l, op, bytes, false);
            left -= bytes;
        } else if (is_scalar && !(c->origins[op->id] & FROM_MEMORY)) {
            lower_remember(l, op, lower_compute(l, op, layout_of_copies(0)));
        }
    }
}
