// Shuffles; and reductions and scans, one bit of the axis at a time.
#include "target/ptx/print/printer.h"

static const char butterfly[] = "shfl.sync.bfly.b32 =, $, $, 31, -1";
static const char from_lane[] = "shfl.sync.idx.b32 =, $, $, 31, -1";

static ptx_reg shuffle(struct ptx_writer *w, const char *how, ptx_reg value, ptx_reg lane)
{
    struct ptx_definition definition = ptx_definition(w, value);
    if (definition.is_constant)
        return value;
    if (definition.width == PTX_PREDICATE)
        return ptx_u32_with(w, IR_NE, shuffle(w, how, ptx_convert(w, TG_BOOL, TG_U32, value), lane),
                            0);
    if (definition.width == PTX_16)
        return ptx_wrap(w, TG_F16, shuffle(w, how, PTX(w, PTX_32, "cvt.u32.u16", value), lane));
    if (definition.width == PTX_32)
        return PTX(w, PTX_32, how, value, lane);
    ptx_reg low = shuffle(w, how, PTX(w, PTX_32, "mov.b64 {=, _}, $", value), lane);
    ptx_reg high = shuffle(w, how, PTX(w, PTX_32, "mov.b64 {_, =}, $", value), lane);
    return PTX(w, PTX_64, "mov.b64 =, {$, $}", low, high);
}

ptx_reg ptx_shuffle_from(struct ptx_writer *w, ptx_reg value, ptx_reg lane)
{
    return shuffle(w, from_lane, value, lane);
}

static struct tile shuffled(struct printer *p, const char *how, struct tile tile, ptx_reg lane)
{
    struct tile result = ptx_new_tile(p, tile.layout);
    for (int r = 0, count = layout_registers(tile.layout); r < count; r++)
        result.elements[r] = shuffle(p->w, how, tile.elements[r], lane);
    return result;
}

struct tile print_shuffle(struct printer *p, const struct gpu_op *op)
{
    ptx_reg kept =
        ptx_u32_with(p->w, IR_AND, p->thread, ((1 << WARP_BITS) - 1) & ~op->threads.mask);
    return shuffled(p, from_lane, tile_of(p, op->operands[0]),
                    ptx_u32_with(p->w, IR_OR, kept, op->threads.bits));
}

static ptx_reg element_of(struct printer *p, const struct ir_op *op)
{
    return ir_is_constant(op) ? ptx_element_constant(p->w, op->type.dtype, op->attributes.bits)
                              : p->combining[op->id];
}

static ptx_reg combine(struct printer *p, const struct gpu_op *op, ptx_reg earlier, ptx_reg later)
{
    const struct ir_region *body = op->source->regions[0];
    for (int i = 1 + (op->opcode == GPU_SCAN); i < op->operand_count; i++)
        p->combining[op->operands[i]->source->id] = scalar_of(p, op->operands[i]);
    p->combining[body->arguments[0]->id] = earlier;
    p->combining[body->arguments[1]->id] = later;
    IR_EACH_OP (inner, body) {
        ptx_reg operands[3] = {0};
        for (int k = 0; k < inner->operand_count; k++)
            operands[k] = element_of(p, inner->operands[k]);
        if (inner->operand_count)
            p->combining[inner->id] =
                ptx_element(p->w, inner->opcode, inner->operands[0]->type.dtype, inner->type.dtype,
                            inner->attributes.fast, operands);
    }
    return element_of(p, body->yields[0]);
}

// The halves of a tile that differ in one bit, each held by all the threads that held either.
// Copies must agree to the bit, so the order is kept wherever it could show.
static void split(struct printer *p, const struct gpu_op *op, struct tile tile, int bit,
                  struct tile *halves)
{
    struct bit_map dropping = bit_map_dropping(tile.layout.bits, 1U << bit);
    struct layout layout = layout_mapped(tile.layout, dropping);
    int thread_bit = layout_thread_bit(tile.layout, bit);
    if (thread_bit == NO_BIT) {
        for (uint32_t k = 0; k < 2; k++)
            halves[k] = ptx_renamed(p, tile, layout, bit_map_inverse(dropping), k << bit);
        return;
    }
    const ptx_reg *pair[] = {tile.elements,
                             shuffled(p, butterfly, tile, ptx_int(p->w, 1 << thread_bit)).elements};
    bool is_ordered = op->source->opcode == IR_SCAN || ir_combiner(op->source) == IR_CONSTANT ||
                      ir_combiner(op->source) == IR_SUB || ir_combiner(op->source) == IR_DIV ||
                      op->type.dtype == TG_F64;
    ptx_reg is_first = ptx_thread_is(p, (struct part){(uint32_t)is_ordered << thread_bit, 0});
    for (int k = 0; k < 2; k++) {
        halves[k] = ptx_new_tile(p, layout);
        for (int r = 0, count = layout_registers(layout); r < count; r++)
            halves[k].elements[r] = ptx_select(p->w, is_first, pair[k][r], pair[1 - k][r]);
    }
}

// The bits along which a thread adds its products one after another. Each then fuses with its
// addition, which in a tree only half of them can.
static uint32_t chained_bits(struct printer *p, const struct gpu_op *op, struct tile tile)
{
    enum { MOST = 4 };
    uint32_t own = op->part.mask & layout_register_mask(tile.layout), rest = own;
    if (ir_combiner(op->source) != IR_ADD || !ptx_operand_of(p->w, tile.elements[0], "mul.f32"))
        return 0;
    for (int i = 0; i < MOST; i++)
        rest &= rest - 1;
    return own ^ rest;
}

static struct tile chain(struct printer *p, const struct gpu_op *op, struct tile tile,
                         uint32_t mask)
{
    struct bit_map dropping = bit_map_dropping(tile.layout.bits, mask);
    struct layout layout = layout_mapped(tile.layout, dropping);
    struct tile sum = ptx_renamed(p, tile, layout, bit_map_inverse(dropping), 0);
    for (uint32_t part = -mask & mask; part; part = (part - mask) & mask) {
        struct tile next = ptx_renamed(p, tile, layout, bit_map_inverse(dropping), part);
        for (int r = 0, count = layout_registers(layout); r < count; r++)
            sum.elements[r] = combine(p, op, sum.elements[r], next.elements[r]);
    }
    return sum;
}

// The instruction that reduces the bits of `mask` at once, if they are those of all a warp's lanes.
static const char *warp_reduction(const struct gpu_op *op, struct layout layout, uint32_t mask)
{
    bool is_signed = op->type.dtype == TG_I32;
    if ((!is_signed && op->type.dtype != TG_U32) || mask & layout_register_mask(layout) ||
        __builtin_popcount(mask) != WARP_BITS)
        return NULL;
    switch (ir_combiner(op->source)) {
    case IR_ADD:
        return "redux.sync.add.u32 =, $, -1";
    case IR_MIN:
        return is_signed ? "redux.sync.min.s32 =, $, -1" : "redux.sync.min.u32 =, $, -1";
    case IR_MAX:
        return is_signed ? "redux.sync.max.s32 =, $, -1" : "redux.sync.max.u32 =, $, -1";
    default:
        return NULL;
    }
}

static struct tile reduce_warps(struct printer *p, const char *how, struct tile tile, uint32_t mask)
{
    struct tile result =
        ptx_new_tile(p, layout_mapped(tile.layout, bit_map_dropping(tile.layout.bits, mask)));
    for (int r = 0, count = layout_registers(tile.layout); r < count; r++)
        result.elements[r] = PTX(p->w, PTX_32, how, tile.elements[r]);
    return result;
}

// Registers first, so that fewer are left to shuffle.
struct tile print_reduce(struct printer *p, const struct gpu_op *op)
{
    struct tile tile = tile_of(p, op->operands[0]), halves[2];
    uint32_t chained = chained_bits(p, op, tile);
    struct bit_map to_rest = bit_map_dropping(tile.layout.bits, chained);
    if (chained)
        tile = chain(p, op, tile, chained);
    for (uint32_t mask = bit_map_apply(&to_rest, op->part.mask & ~chained); mask;) {
        const char *at_once = warp_reduction(op, tile.layout, mask);
        if (at_once)
            return reduce_warps(p, at_once, tile, mask);
        uint32_t own = mask & layout_register_mask(tile.layout);
        int bit = bits_of(own ? own : mask);
        split(p, op, tile, bit, halves);
        tile = ptx_new_tile(p, halves[0].layout);
        for (int r = 0, count = layout_registers(tile.layout); r < count; r++)
            tile.elements[r] = combine(p, op, halves[0].elements[r], halves[1].elements[r]);
        mask = (mask & ((1U << bit) - 1)) | mask >> (bit + 1) << bit;
    }
    return tile;
}

struct tile print_scan(struct printer *p, const struct gpu_op *op)
{
    struct layout layout = op->layout;
    struct tile tile = tile_of(p, op->operands[0]), halves[2];
    int shift = axis_shift(op->type, op->source->attributes.index);
    uint32_t bit = 1U << (shift + op->count);
    split(p, op, tile_of(p, op->operands[1]), shift, halves);
    struct bit_map to_block = bit_map_dropping(layout.bits, 2 * bit - (1U << shift));
    struct tile next = ptx_renamed(p, halves[0], layout, to_block, 0);
    ptx_reg is_later = ptx_thread_holds(p, layout, bit, bit);
    for (int r = 0, count = layout_registers(layout); r < count; r++)
        next.elements[r] =
            (layout_element(layout, r) | layout_thread_mask(layout)) & bit
                ? ptx_select(p->w, is_later, combine(p, op, next.elements[r], tile.elements[r]),
                             tile.elements[r])
                : tile.elements[r];
    return next;
}
