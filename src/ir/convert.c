// Converts any element type to any other, by the few conversions that the IR has, rounding once.
#include "ir/build.h"

// The type to pass through where no one op converts; else DTYPE_NONE.
static tg_dtype go_between(tg_dtype from, tg_dtype to)
{
    if (from == TG_I4)
        return to == TG_I8 ? DTYPE_NONE : TG_I8;
    if (to == TG_I4)
        return from == TG_I8 ? DTYPE_NONE : TG_I8;
    if (from == TG_F32 || to == TG_F32 || (from == TG_F64 && (to == TG_F16 || to == TG_BF16)))
        return DTYPE_NONE;
    return dtype_in(from, DTYPES_NARROW) || dtype_in(to, DTYPES_NARROW) ? TG_F32 : DTYPE_NONE;
}

static bool could_round_twice(const struct ir_op *a, tg_dtype dtype)
{
    const wide exact = 1 << 24; // in f32; and beyond the range of the other narrow floats
    bool is_roomy = dtype == TG_BF16 || dtype == TG_TF32 || dtype == TG_F8E8M0;
    return a->type.dtype == TG_F64 || (is_roomy && dtype_is_integer(a->type.dtype) &&
                                       (a->facts.low < -exact || a->facts.high > exact));
}

// An integer as an f64. What f64 could not hold is folded into the lowest bit that it can.
static struct ir_op *to_odd_f64(struct ir_function *f, struct ir_op *a)
{
    if (tg_dtype_bits(a->type.dtype) < 64)
        return ir_convert(f, a, TG_F64);
    struct ir_op *sticky = ir_binary_with(f, IR_ADD, ir_binary_with(f, IR_AND, a, 0x7FF), 0x7FF);
    struct ir_op *odd = ir_binary_with(f, IR_AND, ir_binary(f, IR_OR, a, sticky), ~(wide)0x7FF);
    struct ir_op *magnitude = ir_convert(f, ir_unary(f, IR_ABS, a), TG_U64);
    return ir_convert(f, ir_select(f, ir_binary_with(f, IR_LT, magnitude, (wide)1 << 53), a, odd),
                      TG_F64);
}

// Rounds toward zero, and sets the last bit if that was inexact. Rounding this to a narrower float
// gives what rounding the original would.
static struct ir_op *to_odd_f32(struct ir_function *f, struct ir_op *a)
{
    a = a->type.dtype == TG_F64 ? a : to_odd_f64(f, a);
    struct ir_op *nearest = ir_convert(f, a, TG_F32), *magnitude = ir_unary(f, IR_ABS, a);
    struct ir_op *rounded = ir_unary(f, IR_ABS, ir_convert(f, nearest, TG_F64));
    struct ir_op *went_up = ir_binary(f, IR_LT, magnitude, rounded);
    struct ir_op *is_inexact =
        ir_binary(f, IR_OR, went_up, ir_binary(f, IR_LT, rounded, magnitude));
    struct ir_op *bits =
        ir_binary(f, IR_SUB, ir_bitcast(f, nearest, TG_U32), ir_convert(f, went_up, TG_U32));
    return ir_bitcast(f, ir_binary(f, IR_OR, bits, ir_convert(f, is_inexact, TG_U32)), TG_F32);
}

// The IR only moves u4 and bitcasts it, so its conversions pass through i4.
static struct ir_op *convert_u4(struct ir_function *f, struct ir_op *a, tg_dtype dtype)
{
    if (dtype != TG_U4) {
        a = ir_convert(f, ir_bitcast(f, a, TG_I4), TG_I8);
        return ir_convert(f, ir_binary_with(f, IR_AND, a, 15), dtype);
    }
    if (dtype_is_float(a->type.dtype))
        a = ir_binary_with(f, IR_MIN, ir_convert(f, a, TG_U8), 15);
    return ir_bitcast(f, ir_convert(f, a, TG_I4), TG_U4);
}

struct ir_op *ir_convert(struct ir_function *f, struct ir_op *a, tg_dtype dtype)
{
    tg_dtype from = a->type.dtype;
    if (from == dtype)
        return a;
    if (from == TG_U4 || dtype == TG_U4)
        return convert_u4(f, a, dtype);
    tg_dtype between = go_between(from, dtype);
    if (between != DTYPE_NONE) {
        a = between == TG_F32 && could_round_twice(a, dtype) ? to_odd_f32(f, a)
                                                             : ir_convert(f, a, between);
        if (dtype == TG_I4 && dtype_is_float(from))
            a = ir_binary_with(f, IR_MIN, ir_binary_with(f, IR_MAX, a, -8), 7);
        return ir_convert(f, a, dtype);
    }
    if (dtype == TG_BOOL)
        return ir_binary_with(f, IR_NE, a, 0);
    return ir_build(f, IR_CONVERT, ir_retype(a->type, dtype), NULL, 1, &a);
}
