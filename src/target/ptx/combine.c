// Reductions and scans, one bit of the axis at a time.
#include "target/ptx/generator.h"

struct combiner {
    struct generator *g;
    const struct ir_op *op;
    tg_dtype dtype;
};

static struct combiner combiner_of(struct generator *g, const struct ir_op *op)
{
    return (struct combiner){g, op, op->type.dtype};
}

static ptx_reg lane_of(const struct combiner *c, const struct ir_op *op)
{
    return op->region == c->op->regions[0] ? value_of(c->g, op)->lane : ptx_scalar(c->g, op);
}

static ptx_reg combine(const struct combiner *c, ptx_reg earlier, ptx_reg later)
{
    const struct ir_region *body = c->op->regions[0];
    struct ptx_writer *w = c->g->w;
    if (ir_combiner(c->op) != IR_CONSTANT)
        return ptx_lane(w, ir_combiner(c->op), c->dtype, c->dtype, body->yields[0]->attributes.fast,
                        (ptx_reg[3]){earlier, later});
    value_of(c->g, body->arguments[0])->lane = earlier;
    value_of(c->g, body->arguments[1])->lane = later;
    IR_EACH_OP (op, body) {
        ptx_reg operands[3] = {0};
        for (int k = 0; k < op->operand_count; k++)
            operands[k] = lane_of(c, op->operands[k]);
        if (op->opcode == IR_CONSTANT)
            value_of(c->g, op)->lane = ptx_lane_constant(w, op->type.dtype, op->attributes.bits);
        else if (op->opcode == IR_KNOWN)
            value_of(c->g, op)->lane = operands[0];
        else
            value_of(c->g, op)->lane = ptx_lane(w, op->opcode, op->operands[0]->type.dtype,
                                                op->type.dtype, op->attributes.fast, operands);
    }
    return lane_of(c, body->yields[0]);
}

// The halves of a tile that differ in one bit, each held by all the threads that held either.
// Copies must agree to the bit, so the order is kept wherever it could show.
static void split(const struct combiner *c, struct tile tile, int bit, bool is_ordered,
                  struct tile *halves)
{
    struct generator *g = c->g;
    struct bit_map dropping = bit_map_dropping(tile.layout.bits, 1U << bit);
    struct layout layout = layout_mapped(tile.layout, dropping);
    int thread_bit = layout_thread_bit(tile.layout, bit);
    if (thread_bit == NO_BIT) {
        for (uint32_t k = 0; k < 2; k++)
            halves[k] = ptx_renamed(g, tile, layout, bit_map_inverse(dropping), k << bit);
        return;
    }
    const ptx_reg *pair[] = {tile.lanes, ptx_neighbour(g, tile, c->dtype, thread_bit).lanes};
    ptx_reg is_first = is_ordered ? ptx_thread_is(g, 1U << thread_bit, 0) : ptx_true(g->w);
    for (int k = 0; k < 2; k++) {
        halves[k] = ptx_new_tile(g, layout);
        for (int r = 0, count = layout_registers(layout); r < count; r++)
            halves[k].lanes[r] = ptx_select(g->w, is_first, pair[k][r], pair[1 - k][r]);
    }
}

static struct tile join(const struct combiner *c, const struct tile *halves)
{
    struct tile tile = ptx_new_tile(c->g, halves[0].layout);
    for (int r = 0, count = layout_registers(tile.layout); r < count; r++)
        tile.lanes[r] = combine(c, halves[0].lanes[r], halves[1].lanes[r]);
    return tile;
}

// Of the `count` bits from `shift`: the lowest in registers, else one within warps, else NO_BIT.
static int cheapest_bit(struct layout layout, int shift, int count)
{
    for (int most = NO_BIT; most < WARP_BITS; most += WARP_BITS)
        for (int bit = shift; bit < shift + count; bit++)
            if (layout_thread_bit(layout, bit) <= most)
                return bit;
    return NO_BIT;
}

// Those bits leave the warps, for threads that held copies or else for registers.
static struct layout within_warps(struct layout layout, int shift, int count)
{
    for (int bit = shift; bit < shift + count; bit++) {
        layout.threads[layout_thread_bit(layout, bit)] = NO_BIT;
        int vacant = layout_thread_bit(layout, NO_BIT);
        if (vacant < WARP_BITS)
            layout.threads[vacant] = (signed char)bit;
    }
    return layout;
}

struct tile ptx_reduce(struct generator *g, const struct ir_op *op)
{
    struct combiner c = combiner_of(g, op);
    struct ir_type type = op->operands[0]->type;
    bool is_ordered = ir_combiner(op) == IR_CONSTANT || c.dtype == TG_F64;
    struct tile tile = ptx_planned_tile(g, op->operands[0]), halves[2];
    int shift = axis_shift(type, op->attributes.index);
    for (int count = bits_of(type.shape[op->attributes.index]); count > 0; count--) {
        if (cheapest_bit(tile.layout, shift, count) == NO_BIT)
            tile = ptx_relayout(g, tile, c.dtype, within_warps(tile.layout, shift, count));
        split(&c, tile, cheapest_bit(tile.layout, shift, count), is_ordered, halves);
        tile = join(&c, halves);
    }
    return tile;
}

// After each bit, `tile` is scanned within blocks that span the bits so far, and `totals` has one
// lane for each block.
struct tile ptx_scan(struct generator *g, const struct ir_op *op)
{
    struct combiner c = combiner_of(g, op);
    struct tile totals = ptx_planned_tile(g, op->operands[0]), tile = totals, halves[2];
    struct layout layout = tile.layout;
    int shift = axis_shift(op->type, op->attributes.index);
    for (int step = 0; step < bits_of(op->type.shape[op->attributes.index]); step++) {
        uint32_t bit = 1U << (shift + step);
        split(&c, totals, shift, true, halves);
        totals = join(&c, halves);
        struct bit_map to_block = bit_map_dropping(layout.bits, 2 * bit - (1U << shift));
        struct tile next = ptx_renamed(g, halves[0], layout, to_block, 0);
        ptx_reg is_later = ptx_thread_holds(g, layout, bit, bit);
        for (int r = 0, count = layout_registers(layout); r < count; r++)
            next.lanes[r] =
                (layout_lane(layout, r) | layout_thread_mask(layout)) & bit
                    ? ptx_select(g->w, is_later, combine(&c, next.lanes[r], tile.lanes[r]),
                                 tile.lanes[r])
                    : tile.lanes[r];
        tile = next;
    }
    return tile;
}
