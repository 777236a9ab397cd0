// Products without the tensor cores: a loop along the depth, over operands in shared memory.
#include "target/ptx/product.h"

enum { UNROLLED_BITS = 2 };

// Depth is outermost, so that a round of the loop only moves the base.
static struct shared_tile depth_major(const struct ir_op *op, int k)
{
    struct ir_type type = op->operands[k]->type;
    uint32_t depth = axis_mask(type, type.rank - 1 - k);
    struct shared_tile tile = {.bits = bits_of(ir_lanes(type))};
    int32_t offset = dtype_size(op->type.dtype);
    for (uint32_t pass = 0; pass < 2; pass++)
        for (int bit = 0; bit < tile.bits; bit++)
            if ((depth >> bit & 1) == pass) {
                tile.offsets[bit] = offset;
                offset *= 2;
            }
    return tile;
}

static int bytes_of(const struct ir_op *op, int k)
{
    return aligned_bytes(ir_retype(op->operands[k]->type, op->type.dtype));
}

static void share(struct generator *g, const struct ir_op *op, struct shared_tile *operands)
{
    struct tile tiles[2];
    for (int k = 0; k < 2; k++)
        tiles[k] = ptx_converted(g, ptx_planned_tile(g, op->operands[k]),
                                 op->operands[k]->type.dtype, op->type.dtype);
    ptx_reg scratch = ptx_scratch(g, bytes_of(op, 0) + bytes_of(op, 1));
    for (int k = 0; k < 2; k++) {
        struct shared_tile stored = depth_major(op, k);
        stored.base = ptx_u32_with(g->w, IR_ADD, scratch, k ? bytes_of(op, 0) : 0);
        ptx_write_shared(g, &stored, op->type.dtype, tiles[k], (struct part){0},
                         ptx_is_owner(g, tiles[k].layout));
        operands[k] = product_operand(op, k, stored);
    }
    ptx_barrier(g);
}

static ptx_reg multiply_add(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *terms)
{
    return dtype == TG_I32 ? ptx_u32(w, IR_ADD, ptx_u32(w, IR_MUL, terms[0], terms[1]), terms[2])
                           : ptx_lane(w, IR_FMA, dtype, dtype, false, terms);
}

static void add_round(struct generator *g, const struct ir_op *op, const struct shared_tile *shared,
                      ptx_reg depth, int steps, struct tile sum)
{
    const struct product *p = value_of(g, op)->product;
    uint32_t depths = (1U << p->depth_bits) - 1;
    struct bit_map dropping[2];
    struct tile operands[2];
    for (int k = 0; k < 2; k++) {
        dropping[k] = bit_map_dropping(shared[k].bits, depths & -(uint32_t)steps);
        struct shared_tile part = shared_mapped(shared[k], bit_map_inverse(dropping[k]));
        part.base =
            ptx_u32(g->w, IR_ADD, part.base,
                    ptx_u32_with(g->w, IR_MUL, depth, shared_offset(&shared[k], depths & 1)));
        operands[k] =
            ptx_read_shared(g, &part, op->type.dtype, layout_mapped(p->fragments[k], dropping[k]),
                            (struct part){0});
    }
    for (int r = 0, count = layout_registers(p->sum); r < count; r++) {
        ptx_reg terms[3] = {[2] = sum.lanes[r]};
        for (int step = 0; step < steps; step++) {
            for (int k = 0; k < 2; k++) {
                uint32_t lane = operand_lane(p, k, layout_lane(p->sum, r), step);
                terms[k] = operands[k].lanes[layout_register(operands[k].layout,
                                                             bit_map_apply(&dropping[k], lane))];
            }
            terms[2] = multiply_add(g->w, op->type.dtype, terms);
        }
        ptx_assign(g->w, sum.lanes[r], terms[2]);
    }
}

struct tile ptx_multiply_by_lanes(struct generator *g, const struct ir_op *op)
{
    struct ptx_writer *w = g->w;
    const struct product *p = value_of(g, op)->product;
    struct tile given = ptx_tile(g, op->operands[2], p->sum), sum = ptx_new_tile(g, p->sum);
    struct shared_tile shared[2];
    share(g, op, shared);
    for (int r = 0, count = layout_registers(p->sum); r < count; r++)
        sum.lanes[r] = ptx_copy(w, given.lanes[r]);

    int steps = 1 << (p->depth_bits < UNROLLED_BITS ? p->depth_bits : UNROLLED_BITS);
    ptx_reg depth = ptx_copy(w, ptx_int(w, 0));
    int again = ptx_label(w), outer = ptx_scope_begin(w);
    ptx_place(w, again);
    add_round(g, op, shared, depth, steps, sum);
    ptx_reg next = ptx_u32_with(w, IR_ADD, depth, steps);
    ptx_assign(w, depth, next);
    ptx_jump(w, ptx_u32_with(w, IR_LT, next, 1 << p->depth_bits), again);
    ptx_scope_end(w, outer);
    return sum;
}
