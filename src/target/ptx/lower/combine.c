// Reductions and scans. Each goes as far as it can within warps, before the warps exchange.
#include "base/memory.h"
#include "target/ptx/lower/lower.h"

static uint32_t bits_within_warps(struct layout layout, uint32_t mask)
{
    for (int bit = WARP_BITS; bit < MAX_THREAD_BITS; bit++)
        if (layout.threads[bit] != NO_BIT)
            mask &= ~(1U << layout.threads[bit]);
    return mask;
}

// Gives those bits to the lanes that hold copies, while there are any; the rest go to registers.
static struct layout within_warps(struct layout layout, uint32_t mask)
{
    for (; mask; mask &= mask - 1) {
        int holder = layout_thread_bit(layout, bits_of(mask));
        if (holder != NO_BIT)
            layout.threads[holder] = NO_BIT;
        int vacant = layout_thread_bit(layout, NO_BIT);
        if (vacant != NO_BIT && vacant < WARP_BITS)
            layout.threads[vacant] = (signed char)bits_of(mask);
    }
    return layout;
}

static void add_if_outer(struct lowering *l, struct gpu_op *op, const struct ir_op *value)
{
    if (value->region != op->source->regions[0] && !ir_is_constant(value))
        gpu_add_operand(l->k, op, lower_scalar(l, value));
}

// The scalars that the combining function takes from outside are further operands.
static struct gpu_op *with_outer_values(struct lowering *l, struct gpu_op *op)
{
    const struct ir_region *body = op->source->regions[0];
    IR_EACH_OP (inner, body)
        for (int i = 0; i < inner->operand_count; i++)
            add_if_outer(l, op, inner->operands[i]);
    add_if_outer(l, op, body->yields[0]);
    return op;
}

static struct gpu_op *reduce_bits(struct lowering *l, const struct ir_op *op, struct gpu_op *tile,
                                  uint32_t mask)
{
    if (!mask)
        return tile;
    struct ir_type type = tile->type;
    type.shape[op->attributes.index] >>= __builtin_popcount(mask);
    struct gpu_op *reduce = with_outer_values(l, LOWER(l, GPU_REDUCE, op, tile));
    reduce->part.mask = mask;
    return lower_typed(reduce, type,
                       layout_mapped(tile->layout, bit_map_dropping(tile->layout.bits, mask)));
}

struct gpu_op *lower_reduce(struct lowering *l, const struct ir_op *op, struct layout layout)
{
    const struct ir_op *operand = op->operands[0];
    int axis = op->attributes.index;
    uint32_t mask = axis_mask(operand->type, axis);
    struct gpu_op *tile =
        l->is_producer
            ? lower_value(l, operand, within_warps(layout_mapped(layout, bit_map_of(op)), mask))
            : lower_chosen(l, operand);
    tile = reduce_bits(l, op, tile, bits_within_warps(tile->layout, mask));
    mask = axis_mask(tile->type, axis);
    return reduce_bits(l, op, lower_relayout(l, tile, within_warps(tile->layout, mask)), mask);
}

// After each step, `tile` is scanned within blocks that span the bits so far, and `totals` has one
// element for each block.
struct gpu_op *lower_scan(struct lowering *l, const struct ir_op *op)
{
    struct gpu_op *totals = lower_chosen(l, op->operands[0]), *tile = totals;
    int shift = axis_shift(op->type, op->attributes.index);
    for (int step = 0; step < bits_of(op->type.shape[op->attributes.index]); step++) {
        struct layout both = totals->layout;
        int holder = layout_thread_bit(both, shift);
        if (holder >= WARP_BITS)
            both.threads[holder] = NO_BIT;
        totals = lower_relayout(l, totals, both);
        tile = lower_typed(with_outer_values(l, LOWER(l, GPU_SCAN, op, tile, totals)), op->type,
                           tile->layout);
        tile->count = step;
        totals = reduce_bits(l, op, totals, 1U << shift);
    }
    return tile;
}
