#include "lang/network.h"

#include "ir/pad_tiles.h"

static tg_dtype bits_type(tg_dtype dtype)
{
    return dtype_integer(8 * dtype_size(dtype), false);
}

struct ir_op *as_bits(struct ir_function *f, struct ir_op *value)
{
    if (dtype_in(value->type.dtype, DTYPES_PACKED))
        value = ir_convert(f, ir_bitcast(f, value, TG_I4), TG_I8);
    return value->type.dtype == TG_BOOL ? ir_convert(f, value, TG_U8)
                                        : ir_bitcast(f, value, bits_type(value->type.dtype));
}

struct ir_op *from_bits(struct ir_function *f, struct ir_op *bits, tg_dtype dtype)
{
    if (dtype_in(dtype, DTYPES_PACKED))
        bits = ir_convert(f, bits, TG_I4);
    return dtype == TG_BOOL ? ir_convert(f, bits, TG_BOOL) : ir_bitcast(f, bits, dtype);
}

struct ir_op *as_number(struct ir_function *f, struct ir_op *value)
{
    return dtype_in(value->type.dtype, DTYPES_NUMBER) ? value : as_bits(f, value);
}

struct ir_op *from_number(struct ir_function *f, struct ir_op *number, tg_dtype dtype)
{
    return dtype_in(dtype, DTYPES_NUMBER) ? number : from_bits(f, number, dtype);
}

struct ir_op *network_pad(struct ir_function *f, struct ir_op *tile, int axis, struct ir_op *filler,
                          bool before)
{
    struct ir_type rest = tile->type;
    rest.shape[axis] = padded_extent(rest.shape[axis]) - rest.shape[axis];
    if (rest.shape[axis] == 0)
        return tile;
    filler = ir_broadcast(f, filler, rest);
    return ir_concat(f, before ? filler : tile, before ? tile : filler, axis);
}

struct ir_op *network_has_bit(struct ir_function *f, struct ir_type shape, int axis, int32_t bit)
{
    // From an axis of 2, so that a back end sees where this is the same for all threads.
    struct ir_type pairs = {TG_I32, 3, {shape.shape[axis] / bit / 2, 2, bit}};
    for (int k = 0; k < shape.rank; k++)
        shape.shape[k] = k == axis ? shape.shape[k] : 1;
    return ir_reshape(f, ir_binary_with(f, IR_NE, ir_element_index(f, pairs, 1), 0), shape);
}

// The type with an axis cut in three: what is left, `count` and `inner`. Gives the middle axis.
// The other axes stay apart where the rank allows, as merging padded axes moves their elements.
static int cut_axis(struct ir_type *type, int axis, int32_t count, int32_t inner)
{
    struct ir_type cut = ir_scalar(type->dtype);
    bool merges = type->rank + 2 > TG_MAX_RANK;
    int middle = 0;
    for (int k = 0; k < type->rank; k++) {
        int32_t extent = k == axis ? type->shape[k] / count / inner : type->shape[k];
        if (merges && k > 0)
            cut.shape[cut.rank - 1] *= extent;
        else
            cut.shape[cut.rank++] = extent;
        if (k != axis)
            continue;
        middle = cut.rank;
        cut.shape[cut.rank++] = count;
        cut.shape[cut.rank++] = inner;
    }
    *type = cut;
    return middle;
}

struct ir_op *network_combine(struct ir_function *f, enum ir_opcode combiner, struct ir_op *tile,
                              int axis, int32_t bit)
{
    struct ir_type pairs = tile->type;
    int middle = cut_axis(&pairs, axis, 2, bit);
    struct ir_op *both = ir_combine(f, IR_REDUCE, ir_reshape(f, tile, pairs), middle, combiner);
    return ir_reshape(f, ir_broadcast(f, both, pairs), tile->type);
}

struct ir_op *network_partners(struct ir_function *f, struct ir_op *tile, int axis, int32_t bit)
{
    return ir_binary(f, IR_XOR, tile, network_combine(f, IR_XOR, tile, axis, bit));
}

struct ir_op *network_half(struct ir_function *f, struct ir_op *tile, int axis, int32_t bit,
                           bool has_bit)
{
    struct ir_type pairs = tile->type, half = tile->type;
    int middle = cut_axis(&pairs, axis, 2, bit);
    half.shape[axis] /= 2;
    struct ir_op *op =
        ir_begin_combine(f, IR_REDUCE, ir_reshape(f, as_number(f, tile), pairs), middle, 0);
    ir_yield(f, f->cursor, f->cursor->arguments[has_bit]);
    ir_end(f, op);
    return from_number(f, ir_reshape(f, op, half), tile->type.dtype);
}

struct ir_op *network_repeat(struct ir_function *f, struct ir_op *tile, int axis, int32_t count)
{
    struct ir_type once = tile->type, result = tile->type;
    int middle = cut_axis(&once, axis, 1, 1);
    struct ir_type many = once;
    many.shape[middle] = count;
    result.shape[axis] *= count;
    return ir_reshape(f, ir_broadcast(f, ir_reshape(f, tile, once), many), result);
}
