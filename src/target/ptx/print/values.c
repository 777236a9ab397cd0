// The ops that stay within a thread's own registers.
#include "target/ptx/print/printer.h"

struct tile ptx_new_tile(struct printer *p, struct layout layout)
{
    return (struct tile){layout, ARENA_NEW(p->arena, ptx_reg, (size_t)layout_registers(layout))};
}

struct tile ptx_renamed(struct printer *p, struct tile source, struct layout layout,
                        struct bit_map map, uint32_t fixed)
{
    struct tile tile = ptx_new_tile(p, layout);
    for (int r = layout_registers(layout) - 1; r >= 0; r--) {
        uint32_t element = bit_map_apply(&map, layout_element(layout, r)) | fixed;
        tile.elements[r] = source.elements[layout_register(source.layout, element)];
    }
    return tile;
}

static struct tile converted(struct printer *p, struct tile tile, tg_dtype from, tg_dtype to)
{
    if (from == to)
        return tile;
    if (dtype_in(from, DTYPES_NARROW) && to != TG_F32) {
        tile = converted(p, tile, from, TG_F32);
        from = TG_F32;
    }
    struct tile result = ptx_new_tile(p, tile.layout);
    for (int r = 0, count = layout_registers(tile.layout); r < count; r++)
        result.elements[r] = ptx_convert(p->w, from, to, tile.elements[r]);
    return result;
}

struct tile ptx_uniform(struct printer *p, struct layout layout, ptx_reg value)
{
    struct tile tile = ptx_new_tile(p, layout);
    for (int r = layout_registers(layout) - 1; r >= 0; r--)
        tile.elements[r] = value;
    return tile;
}

static ptx_reg parameter(struct printer *p, const struct ir_op *op)
{
    tg_dtype dtype = op->type.dtype == TG_BOOL ? TG_U8 : op->type.dtype;
    ptx_reg value = ptx_variable(p->w, ptx_width_of(dtype));
    ptx_define(p->w, 0, "ld.param.~# =, [slot#]", dtype_is_signed(dtype) ? "s" : "u",
               8 * dtype_size(dtype), value, op->attributes.index);
    return op->type.dtype == TG_BOOL ? ptx_u32_with(p->w, IR_NE, value, 0) : value;
}

static struct tile iota(struct printer *p, struct ir_type type, struct layout layout)
{
    struct tile tile = ptx_new_tile(p, layout);
    ptx_reg first = ptx_thread_index(p, layout, type, 0);
    for (int r = 0, count = layout_registers(layout); r < count; r++)
        tile.elements[r] = ptx_u32_with(p->w, IR_ADD, first, layout_element(layout, r));
    return tile;
}

// Whether it is an exact f32 division with enough elements to a divisor to repay inverting that.
static bool has_common_divisors(const struct ir_op *op, struct tile divisors)
{
    if (op->opcode != IR_DIV || op->type.dtype != TG_F32 || op->attributes.fast)
        return false;
    int sharers = 0;
    for (int r = 0, count = layout_registers(divisors.layout); r < count; r++)
        sharers += divisors.elements[r] == divisors.elements[0];
    return sharers >= 8;
}

// Pairs are of the elements that shared words before, if any did. Leaves 0 where there is no gain.
static void narrow_in_pairs(struct ptx_writer *w, tg_dtype dtype, struct tile singles,
                            struct tile halves)
{
    int count = layout_registers(singles.layout), apart = 1;
    const ptx_reg *x = singles.elements;
    while (apart < count && !ptx_were_paired(w, dtype, (ptx_reg[]){x[0], x[apart]}))
        apart *= 2;
    apart = apart < count ? apart : 1;
    for (int r = 0; r + apart < count; r++) {
        ptx_reg pair[2];
        ptx_reg word = r & apart ? 0 : ptx_narrow_pair(w, dtype, (ptx_reg[]){x[r], x[r + apart]});
        if (!word)
            continue;
        ptx_unpack_word(w, dtype, word, pair);
        halves.elements[r] = pair[0];
        halves.elements[r + apart] = pair[1];
    }
}

// Selects the elements that are `apart` from r at once, if they are a word on both sides.
static void select_word(struct ptx_writer *w, tg_dtype dtype, const struct tile *operands, int r,
                        int apart, struct tile tile)
{
    int bits = tg_dtype_bits(dtype);
    ptx_reg x[3][4];
    for (int k = 0; k < 3; k++)
        for (int i = 0; i < 32 / bits; i++)
            x[k][i] = operands[k].elements[r + i * apart];
    ptx_reg a = ptx_word_behind(w, dtype, x[1]), b = ptx_word_behind(w, dtype, x[2]);
    if (!a || !b || (ptx_definition(w, a).is_constant && ptx_definition(w, b).is_constant))
        return;
    ptx_unpack_word(w, dtype, ptx_select_packed(w, bits, x[0], a, b), x[0]);
    for (int i = 0; i < 32 / bits; i++)
        tile.elements[r + i * apart] = x[0][i];
}

// Small floats that were loaded in words stay in them. Leaves 0 for any others.
static void select_in_words(struct ptx_writer *w, tg_dtype dtype, const struct tile *operands,
                            struct tile tile)
{
    int count = layout_registers(tile.layout), each = 32 / tg_dtype_bits(dtype);
    for (int apart = 1; apart * each <= count && !tile.elements[0]; apart *= 2)
        for (int r = 0; r < count; r++)
            if (!(r & apart * (each - 1)))
                select_word(w, dtype, operands, r, apart, tile);
}

static struct tile elementwise(struct printer *p, const struct gpu_op *op)
{
    const struct ir_op *source = op->source;
    struct tile operands[3] = {0}, tile = ptx_new_tile(p, op->layout);
    for (int k = 0; k < op->operand_count; k++)
        operands[k] = tile_of(p, op->operands[k]);
    if (source->opcode == IR_KNOWN)
        return operands[0];
    bool inverts = has_common_divisors(source, operands[1]);
    if (source->opcode == IR_CONVERT && op->operands[0]->type.dtype == TG_F32 &&
        ptx_width_of(op->type.dtype) == PTX_16)
        narrow_in_pairs(p->w, op->type.dtype, operands[0], tile);
    if (source->opcode == IR_SELECT && dtype_is_float(op->type.dtype) &&
        (tg_dtype_bits(op->type.dtype) == 8 || tg_dtype_bits(op->type.dtype) == 16))
        select_in_words(p->w, op->type.dtype, operands, tile);
    for (int r = 0, count = layout_registers(op->layout); r < count; r++) {
        ptx_reg elements[3] = {0};
        if (tile.elements[r])
            continue;
        for (int k = 0; k < op->operand_count; k++)
            elements[k] = operands[k].elements[r];
        tile.elements[r] = inverts ? ptx_divide_by_common(p->w, elements[0], elements[1])
                                   : ptx_index_element(p->w, source, elements);
        if (!tile.elements[r])
            tile.elements[r] = ptx_element(p->w, source->opcode, source->operands[0]->type.dtype,
                                           op->type.dtype, source->attributes.fast, elements);
    }
    return tile;
}

static struct tile moved(struct printer *p, const struct gpu_op *op, int k)
{
    return ptx_renamed(p, tile_of(p, op->operands[k]), op->layout, bit_map_of(op->source),
                       slice_start(op->source));
}

static struct tile concat(struct printer *p, const struct gpu_op *op)
{
    int axis = op->source->attributes.index;
    uint32_t half = (uint32_t)op->type.shape[axis] / 2 << axis_shift(op->type, axis);
    struct tile tile = moved(p, op, 0), second = moved(p, op, 1);
    ptx_reg holds_second = ptx_thread_holds(p, op->layout, half, half);
    for (int r = 0, count = layout_registers(op->layout); r < count; r++)
        if ((layout_element(op->layout, r) | layout_thread_mask(op->layout)) & half)
            tile.elements[r] = ptx_select(p->w, holds_second, second.elements[r], tile.elements[r]);
    return tile;
}

struct tile print_compute(struct printer *p, const struct gpu_op *op)
{
    const struct ir_op *source = op->source;
    switch (source->opcode) {
    case IR_CONSTANT:
        return ptx_uniform(p, op->layout,
                           ptx_element_constant(p->w, op->type.dtype, source->attributes.bits));
    case IR_PARAMETER:
        return ptx_uniform(p, op->layout, parameter(p, source));
    case IR_BLOCK_ID:
        return ptx_uniform(p, op->layout, ptx_special(p->w, "%ctaid.x"));
    case IR_BLOCK_COUNT:
        return ptx_uniform(p, op->layout, ptx_special(p->w, "%nctaid.x"));
    case IR_IOTA:
        return iota(p, op->type, op->layout);
    case IR_CONCAT:
        return concat(p, op);
    default:
        return ir_is_elementwise(source) ? elementwise(p, op) : moved(p, op, 0);
    }
}

struct tile print_convert(struct printer *p, const struct gpu_op *op)
{
    return converted(p, tile_of(p, op->operands[0]), op->operands[0]->type.dtype, op->type.dtype);
}

struct tile print_transpose(struct printer *p, const struct gpu_op *op)
{
    return ptx_renamed(p, tile_of(p, op->operands[0]), op->layout,
                       bit_map_transposing(op->operands[0]->type), 0);
}

static struct tile keep_half(struct printer *p, struct tile tile, int thread_bit, int element_bit)
{
    struct layout layout = tile.layout;
    layout.threads[thread_bit] = (signed char)element_bit;
    struct bit_map same = bit_map_dropping(layout.bits, 0);
    struct tile low = ptx_renamed(p, tile, layout, same, 0);
    struct tile high = ptx_renamed(p, tile, layout, same, 1U << element_bit);
    ptx_reg is_low = ptx_thread_is(p, (struct part){1U << thread_bit, 0});
    for (int r = 0, count = layout_registers(layout); r < count; r++)
        low.elements[r] = ptx_select(p->w, is_low, low.elements[r], high.elements[r]);
    return low;
}

struct tile print_distribute(struct printer *p, const struct gpu_op *op)
{
    struct tile tile = tile_of(p, op->operands[0]);
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (tile.layout.threads[bit] != op->layout.threads[bit])
            tile = keep_half(p, tile, bit, op->layout.threads[bit]);
    return tile;
}
