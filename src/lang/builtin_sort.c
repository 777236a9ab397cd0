// Built-ins that reorder an axis: a bitonic sort, and a flip.
#include "lang/builtins.h"

#include "lang/network.h"

#include <math.h>

// What is sorted: unsigned integers, and their places if those do not fit beside them in 64 bits.
struct keys {
    struct ir_op *major, *minor; // `minor` may be NULL
};

static struct ir_op *sign_bit(struct ir_function *f, tg_dtype bits)
{
    return ir_integer(f, bits, (wide)1 << (tg_dtype_bits(bits) - 1));
}

// All ones where the highest bit is set, and that bit everywhere.
static struct ir_op *float_flips(struct ir_function *f, struct ir_op *bits)
{
    tg_dtype dtype = bits->type.dtype;
    int width = tg_dtype_bits(dtype);
    struct ir_op *signs =
        ir_binary_with(f, IR_SHR, ir_bitcast(f, bits, dtype_integer(width, true)), width - 1);
    return ir_binary(f, IR_OR, ir_bitcast(f, signs, dtype), sign_bit(f, dtype));
}

// The type that keys are made from: one whose highest bit is its sign, if it has one.
static tg_dtype keyed_type(tg_dtype dtype)
{
    return dtype == TG_F16 || dtype == TG_BF16 ? dtype : working_type(dtype);
}

// Unsigned integers in the order of the values. All NaNs are the same one, and the greatest.
static struct ir_op *key_of(struct ir_function *f, struct ir_op *tile)
{
    tg_dtype dtype = keyed_type(tile->type.dtype);
    struct ir_op *bits = as_bits(f, ir_convert(f, tile, dtype));
    tg_dtype own = bits->type.dtype;
    if (!dtype_is_float(dtype))
        return dtype_is_signed(dtype) ? ir_binary(f, IR_XOR, bits, sign_bit(f, own)) : bits;
    struct ir_op *magnitude = ir_binary_with(f, IR_AND, bits, dtype_highest(own) >> 1);
    struct ir_op *is_number = ir_binary_with(f, IR_LE, magnitude, dtype_encode(dtype, INFINITY));
    return ir_select(f, is_number, ir_binary(f, IR_XOR, bits, float_flips(f, bits)),
                     ir_integer(f, own, -1));
}

static struct ir_op *value_of(struct ir_function *f, struct ir_op *key, tg_dtype wanted)
{
    tg_dtype dtype = keyed_type(wanted);
    if (dtype_is_float(dtype))
        key = ir_binary(f, IR_XOR, key, float_flips(f, ir_binary_with(f, IR_XOR, key, -1)));
    else if (dtype_is_signed(dtype))
        key = ir_binary(f, IR_XOR, key, sign_bit(f, key->type.dtype));
    return ir_convert(f, from_bits(f, key, dtype), wanted);
}

// Of each pair, the element without the bit gets the lesser key.
static struct keys exchange(struct ir_function *f, struct keys keys, int axis, int32_t bit)
{
    struct ir_op *is_upper = network_has_bit(f, keys.major->type, axis, bit);
    struct ir_op *own = keys.major;
    if (!keys.minor) {
        struct ir_op *least = network_combine(f, IR_MIN, own, axis, bit);
        struct ir_op *greatest = network_combine(f, IR_MAX, own, axis, bit);
        return (struct keys){ir_select(f, is_upper, greatest, least), NULL};
    }
    struct ir_op *other = network_partners(f, own, axis, bit);
    struct ir_op *minor = network_partners(f, keys.minor, axis, bit);
    struct ir_op *is_equal = ir_binary(f, IR_EQ, own, other),
                 *is_earlier = ir_binary(f, IR_LT, keys.minor, minor);
    struct ir_op *is_less = ir_select(f, is_equal, is_earlier, ir_binary(f, IR_LT, own, other));
    struct ir_op *stays = ir_binary(f, IR_XOR, is_less, is_upper);
    own = ir_select(f, stays, own, other);
    return (struct keys){own, ir_select(f, stays, keys.minor, minor)};
}

static struct ir_op *complement_where(struct ir_function *f, struct ir_op *mask, struct ir_op *key)
{
    return key ? ir_binary(f, IR_XOR, key,
                           ir_unary(f, IR_NEG, ir_convert(f, mask, key->type.dtype)))
               : NULL;
}

// A run that is to descend has its keys complemented meanwhile, so that every exchange ascends.
static struct keys sort_keys(struct ir_function *f, struct keys keys, int axis)
{
    struct ir_type shape = keys.major->type;
    struct ir_op *descends = ir_bool(f, false);
    for (int32_t run = 2; run <= shape.shape[axis]; run *= 2) {
        struct ir_op *next =
            run < shape.shape[axis] ? network_has_bit(f, shape, axis, run) : ir_bool(f, false);
        struct ir_op *turns = ir_binary(f, IR_XOR, descends, next);
        keys.major = complement_where(f, turns, keys.major);
        keys.minor = complement_where(f, turns, keys.minor);
        descends = next;
        for (int32_t bit = run / 2; bit > 0; bit /= 2)
            keys = exchange(f, keys, axis, bit);
    }
    return keys;
}

// Each key's place breaks its ties, which makes the sort stable and leaves the padding last.
static struct ir_op *sorted_places(struct ir_function *f, struct ir_op *key, int axis)
{
    int32_t extent = key->type.shape[axis];
    int shift = __builtin_ctz((uint32_t)extent), width = tg_dtype_bits(key->type.dtype) + shift;
    struct ir_op *places = ir_element_index(f, key->type, axis);
    if (width > 64)
        return sort_keys(f, (struct keys){key, places}, axis).minor;
    tg_dtype dtype = width > 32 ? TG_U64 : TG_U32;
    key = ir_binary_with(f, IR_SHL, ir_convert(f, key, dtype), width > 32 ? 32 : shift);
    key = ir_binary(f, IR_OR, key, ir_convert(f, places, dtype));
    key = sort_keys(f, (struct keys){key, NULL}, axis).major;
    return ir_convert(f, ir_binary_with(f, IR_AND, key, extent - 1), TG_I32);
}

struct value builtin_sort(struct lowering *l, const struct call *call)
{
    struct ir_function *f = l->f;
    struct ir_op *tile = tile_argument(l, call, 0, 1), *key = key_of(f, tile);
    int axis = axis_of(l, call->arguments[1], tile->type.rank);
    int32_t extent = tile->type.shape[axis];
    if (extent == 1)
        return data_value(call_is(call, "sort") ? tile : ir_element_index(f, tile->type, axis));
    key = network_pad(f, key, axis, ir_integer(f, key->type.dtype, -1), false);
    if (call_is(call, "argsort")) {
        struct ir_op *places = ir_slice(f, sorted_places(f, key, axis), axis, 0, extent);
        return data_value(ir_known(f, places, (struct ir_facts){0, extent - 1, 0}));
    }
    key = ir_slice(f, sort_keys(f, (struct keys){key, NULL}, axis).major, axis, 0, extent);
    return data_value(value_of(f, key, tile->type.dtype));
}

struct value builtin_flip(struct lowering *l, const struct call *call)
{
    struct ir_function *f = l->f;
    struct ir_op *tile = tile_argument(l, call, 0, 1), *bits = as_bits(f, tile);
    int axis = axis_of(l, call->arguments[1], tile->type.rank);
    bits = network_pad(f, bits, axis, ir_integer(f, bits->type.dtype, 0), true);
    for (int32_t bit = 1; bit < bits->type.shape[axis]; bit *= 2)
        bits = network_partners(f, bits, axis, bit);
    bits = ir_slice(f, bits, axis, 0, tile->type.shape[axis]);
    return data_value(from_bits(f, bits, tile->type.dtype));
}
