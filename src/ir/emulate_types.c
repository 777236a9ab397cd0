// Holds the element types that a back end lacks as u8, and expands the scaled products it lacks.
//
// An emulated element is its "code": the type's encoding in the low bits of a u8, the rest zero.
// Conversions give the very bits of dtype_convert, and need no subnormal arithmetic.
#include "ir/passes.h"
#include "ir/rewrite.h"

#include <math.h>

enum {
    DTYPES_OPTIONAL =
        DTYPE_BIT(TG_F8E4M3) | DTYPE_BIT(TG_F8E5M2) | DTYPE_BIT(TG_F8E8M0) | DTYPES_PACKED,
    F32_FRACTION_BITS = 23,
    F32_BIAS = 127,
    F32_INFINITY = 0x7f800000,
    F32_NAN = 0x7fc00000,
    F32_MAGNITUDE = 0x7fffffff,
    E8M0_NAN = 0xff,
};

struct emulation {
    const struct ir_traits *traits;
    unsigned missing; // the types that are held as codes
    bool is_needed;
};

// A float of 8 or 4 bits with a sign, subnormals and saturation.
struct small_float {
    int magnitude_bits, fraction_bits, bias;
    int largest;  // the code of the largest finite value
    int infinity; // its code, or 0
};

static const struct small_float small_floats[DTYPE_COUNT] = {
    [TG_F8E4M3] = {.magnitude_bits = 7, .fraction_bits = 3, .bias = 7, .largest = 0x7e},
    [TG_F8E5M2] =
        {.magnitude_bits = 7, .fraction_bits = 2, .bias = 15, .largest = 0x7b, .infinity = 0x7c},
    [TG_F4E2M1] = {.magnitude_bits = 3, .fraction_bits = 1, .bias = 1, .largest = 0x7},
};

// `condition ? constant : other`
static struct ir_op *replace_where(struct ir_function *f, struct ir_op *condition, wide constant,
                                   struct ir_op *other)
{
    return ir_select(f, condition, ir_integer(f, other->type.dtype, constant), other);
}

static struct ir_op *exceeds(struct ir_function *f, struct ir_op *value, wide bound)
{
    return ir_binary(f, IR_LT, ir_integer(f, value->type.dtype, bound), value);
}

// The value of a code of 1.
static double least_positive(tg_dtype dtype)
{
    return dtype_decode(dtype, dtype == TG_F8E8M0 ? 0 : 1);
}

// From a u32 code to the bits of an f32.
static struct ir_op *widen_small_float(struct ir_function *f, struct ir_op *code, tg_dtype dtype)
{
    const struct small_float *type = &small_floats[dtype];
    int all_ones = (1 << type->magnitude_bits) - 1;
    struct ir_op *magnitude = ir_binary_with(f, IR_AND, code, all_ones);

    struct ir_op *normal =
        ir_binary_with(f, IR_SHL, magnitude, F32_FRACTION_BITS - type->fraction_bits);
    normal = ir_binary_with(f, IR_ADD, normal, (F32_BIAS - type->bias) << F32_FRACTION_BITS);
    struct ir_op *subnormal = ir_binary(f, IR_MUL, ir_convert(f, magnitude, TG_F32),
                                        ir_real(f, TG_F32, least_positive(dtype)));
    struct ir_op *is_subnormal = ir_binary_with(f, IR_LT, magnitude, 1 << type->fraction_bits);
    struct ir_op *bits = ir_select(f, is_subnormal, ir_bitcast(f, subnormal, TG_U32), normal);

    if (type->largest < all_ones)
        bits = replace_where(f, exceeds(f, magnitude, type->largest), F32_NAN, bits);
    if (type->infinity)
        bits = replace_where(f, ir_binary_with(f, IR_EQ, magnitude, type->infinity), F32_INFINITY,
                             bits);
    struct ir_op *sign = ir_binary_with(f, IR_SHR, code, type->magnitude_bits);
    return ir_binary(f, IR_OR, bits, ir_binary_with(f, IR_SHL, sign, 31));
}

// The code of the bits of a finite f32 magnitude that is at most the type's largest.
static struct ir_op *round_magnitude(struct ir_function *f, struct ir_op *magnitude, tg_dtype dtype)
{
    const struct small_float *type = &small_floats[dtype];
    int dropped = F32_FRACTION_BITS - type->fraction_bits;
    int rebias = (F32_BIAS - type->bias) << F32_FRACTION_BITS;
    struct ir_op *odd = ir_binary_with(f, IR_AND, ir_binary_with(f, IR_SHR, magnitude, dropped), 1);
    struct ir_op *normal = ir_binary_with(f, IR_ADD, magnitude, (1 << (dropped - 1)) - 1 - rebias);
    normal = ir_binary_with(f, IR_SHR, ir_binary(f, IR_ADD, normal, odd), dropped);

    // Adding a float whose last place is the subnormals' step makes the hardware round to it.
    double anchor = ldexp(least_positive(dtype), F32_FRACTION_BITS);
    struct ir_op *sum =
        ir_binary(f, IR_ADD, ir_bitcast(f, magnitude, TG_F32), ir_real(f, TG_F32, anchor));
    struct ir_op *subnormal =
        ir_binary_with(f, IR_SUB, ir_bitcast(f, sum, TG_U32), dtype_encode(TG_F32, anchor));
    struct ir_op *is_subnormal =
        ir_binary_with(f, IR_LT, magnitude, rebias + (1 << F32_FRACTION_BITS));
    return ir_select(f, is_subnormal, subnormal, normal);
}

// From the bits of an f32 to a u32 code.
static struct ir_op *narrow_small_float(struct ir_function *f, struct ir_op *bits, tg_dtype dtype)
{
    const struct small_float *type = &small_floats[dtype];
    struct ir_op *magnitude = ir_binary_with(f, IR_AND, bits, F32_MAGNITUDE);
    uint64_t largest = dtype_convert(dtype, TG_F32, (uint64_t)type->largest);
    struct ir_op *code = round_magnitude(f, ir_binary_with(f, IR_MIN, magnitude, largest), dtype);
    struct ir_op *sign = ir_binary_with(f, IR_SHR, bits, 31);
    code = ir_binary(f, IR_OR, code, ir_binary_with(f, IR_SHL, sign, type->magnitude_bits));
    return replace_where(f, exceeds(f, magnitude, F32_INFINITY), dtype_encode(dtype, NAN), code);
}

static struct ir_op *widen_scale(struct ir_function *f, struct ir_op *code)
{
    struct ir_op *bits = ir_binary_with(f, IR_SHL, code, F32_FRACTION_BITS);
    bits = ir_binary_with(f, IR_MAX, bits, dtype_convert(TG_F8E8M0, TG_F32, 0));
    return replace_where(f, ir_binary_with(f, IR_EQ, code, E8M0_NAN), F32_NAN, bits);
}

static struct ir_op *narrow_scale(struct ir_function *f, struct ir_op *bits)
{
    struct ir_op *magnitude = ir_binary_with(f, IR_AND, bits, F32_MAGNITUDE);
    struct ir_op *code = ir_binary_with(f, IR_SHR, magnitude, F32_FRACTION_BITS);
    code = ir_binary_with(f, IR_MIN, code, E8M0_NAN - 1);
    return replace_where(f, exceeds(f, magnitude, F32_INFINITY), E8M0_NAN, code);
}

// From a code to its value: an i8 for i4, else an f32.
static struct ir_op *decode(struct ir_function *f, struct ir_op *code, tg_dtype dtype)
{
    if (dtype == TG_I4) {
        struct ir_op *high = ir_bitcast(f, ir_binary_with(f, IR_SHL, code, 4), TG_I8);
        return ir_binary_with(f, IR_SHR, high, 4);
    }
    code = ir_convert(f, code, TG_U32);
    struct ir_op *bits =
        dtype == TG_F8E8M0 ? widen_scale(f, code) : widen_small_float(f, code, dtype);
    return ir_bitcast(f, bits, TG_F32);
}

static struct ir_op *encode(struct ir_function *f, struct ir_op *value, tg_dtype dtype)
{
    if (dtype == TG_I4)
        return ir_binary_with(f, IR_AND, ir_bitcast(f, value, TG_U8), 0xf);
    struct ir_op *bits = ir_bitcast(f, value, TG_U32);
    struct ir_op *code =
        dtype == TG_F8E8M0 ? narrow_scale(f, bits) : narrow_small_float(f, bits, dtype);
    return ir_convert(f, code, TG_U8);
}

// Two neighbouring codes are the bytes of a u16, so neither of these needs another axis.
static struct ir_op *pack_nibbles(struct ir_function *f, struct ir_op *codes)
{
    struct ir_op *pairs = ir_unpack(f, codes, TG_U16);
    return ir_convert(f, ir_binary(f, IR_OR, pairs, ir_binary_with(f, IR_SHR, pairs, 4)), TG_U8);
}

static struct ir_op *unpack_nibbles(struct ir_function *f, struct ir_op *bytes)
{
    struct ir_op *pairs = ir_convert(f, bytes, TG_U16);
    pairs = ir_binary(f, IR_OR, pairs, ir_binary_with(f, IR_SHL, pairs, 4));
    return ir_pack(f, ir_binary_with(f, IR_AND, pairs, 0x0f0f));
}

static bool is_missing(const struct emulation *emulation, tg_dtype dtype)
{
    return dtype_in(dtype, emulation->missing);
}

// GPUs offer several rules for these two, so only a back end with the IR's own arithmetic is
// left to round to them.
static bool rounds_otherwise(const struct emulation *emulation, const struct ir_op *op)
{
    return op->opcode == IR_CONVERT && !emulation->traits->any_arithmetic &&
           (op->type.dtype == TG_F8E8M0 || op->type.dtype == TG_F4E2M1);
}

static bool is_native_product(const struct emulation *emulation, const struct ir_op *product)
{
    struct ir_type a = product->operands[0]->type, scales = product->operands[3]->type;
    if (!emulation->traits->scaled_mma || is_missing(emulation, a.dtype) ||
        is_missing(emulation, scales.dtype))
        return false;
    int run = a.shape[1] / scales.shape[1];
    return scales.dtype == TG_F8E8M0 ? run == 32 : a.dtype == TG_F4E2M1 && run == 16;
}

// The exact value of an old narrow float, as an f32.
static struct ir_op *as_f32(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_op *value = ir_mapped(rewriter, old);
    if (is_missing(rewriter->context, old->type.dtype))
        return decode(rewriter->f, value, old->type.dtype);
    return ir_convert(rewriter->f, value, TG_F32);
}

static struct ir_op *rewrite_convert(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_function *f = rewriter->f;
    struct ir_op *value = ir_mapped(rewriter, old->operands[0]);
    tg_dtype from = old->operands[0]->type.dtype, to = old->type.dtype;
    if (is_missing(rewriter->context, from))
        return decode(f, value, from);
    struct ir_op *code = encode(f, value, to);
    if (is_missing(rewriter->context, to))
        return code;
    if (to == TG_F8E8M0)
        return ir_bitcast(f, code, to);
    return ir_convert(f, decode(f, code, to), to); // nothing is left to round
}

// Scales a matrix whose K is on `axis`. Each scaled value is an f32.
static struct ir_op *scale_matrix(struct ir_rewriter *rewriter, const struct ir_op *old_matrix,
                                  const struct ir_op *old_scales, int axis)
{
    struct ir_function *f = rewriter->f;
    const int32_t *counts = old_scales->type.shape;
    int32_t shape[3] = {counts[0], counts[1], counts[1]};
    shape[axis + 1] = 1;
    struct ir_op *scales = ir_reshape(f, as_f32(rewriter, old_scales), ir_tile(TG_F32, 3, shape));
    shape[axis + 1] = old_matrix->type.shape[axis] / counts[axis];
    scales = ir_reshape(f, ir_broadcast(f, scales, ir_tile(TG_F32, 3, shape)), old_matrix->type);
    return ir_binary(f, IR_MUL, as_f32(rewriter, old_matrix), scales);
}

// The fastest type that holds every scaled value exactly. Eight significant bits always suffice,
// so what decides is the least value.
static tg_dtype scaled_type(tg_dtype elements, tg_dtype scales)
{
    double least = least_positive(elements) * least_positive(scales);
    if (dtype_decode(TG_BF16, dtype_encode(TG_BF16, least)) == least)
        return TG_BF16;
    return dtype_decode(TG_TF32, dtype_encode(TG_TF32, least)) == least ? TG_TF32 : TG_F32;
}

static struct ir_op *rewrite_product(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_op *const *given = old->operands;
    bool is_scaled = old->opcode == IR_MMA_SCALED;
    tg_dtype dtype = is_scaled ? scaled_type(given[0]->type.dtype, given[3]->type.dtype) : TG_F16;
    struct ir_op *operands[3] = {[2] = ir_mapped(rewriter, given[2])};
    for (int i = 0; i < 2; i++) {
        struct ir_op *matrix = is_scaled ? scale_matrix(rewriter, given[i], given[3 + i], 1 - i)
                                         : as_f32(rewriter, given[i]);
        operands[i] = ir_convert(rewriter->f, matrix, dtype);
    }
    return ir_build(rewriter->f, IR_MMA, old->type, NULL, 3, operands);
}

static struct ir_type retype(struct ir_rewriter *rewriter, struct ir_type type)
{
    return is_missing(rewriter->context, type.dtype) ? ir_retype(type, TG_U8) : type;
}

// Whether copying the op with its types replaced would not do.
static bool needs_expansion(const struct emulation *emulation, const struct ir_op *op)
{
    switch (op->opcode) {
    case IR_CONVERT:
    case IR_BITCAST:
    case IR_PACK:
    case IR_UNPACK:
    case IR_MMA:
        return is_missing(emulation, op->type.dtype) ||
               is_missing(emulation, op->operands[0]->type.dtype) ||
               rounds_otherwise(emulation, op);
    case IR_MMA_SCALED:
        return !is_native_product(emulation, op);
    default:
        return false;
    }
}

static struct ir_op *expand(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_function *f = rewriter->f;
    struct ir_op *value = ir_mapped(rewriter, old->operands[0]);
    switch (old->opcode) {
    case IR_CONVERT:
        return rewrite_convert(rewriter, old);
    case IR_BITCAST:
        return ir_bitcast(f, value, retype(rewriter, old->type).dtype);
    case IR_PACK:
        return dtype_in(old->operands[0]->type.dtype, DTYPES_PACKED) ? pack_nibbles(f, value)
                                                                     : value;
    case IR_UNPACK:
        return dtype_in(old->type.dtype, DTYPES_PACKED) ? unpack_nibbles(f, value) : value;
    default:
        return rewrite_product(rewriter, old);
    }
}

static struct ir_op *rewrite(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    return needs_expansion(rewriter->context, old) ? expand(rewriter, old) : ir_copy(rewriter, old);
}

static void survey(struct ir_op *op, void *context)
{
    struct emulation *emulation = context;
    if (is_missing(emulation, op->type.dtype) || needs_expansion(emulation, op))
        emulation->is_needed = true;
    // A code cannot be cast to a type of 4 bits, so such a cast takes both of them or neither.
    if (op->opcode == IR_BITCAST && dtype_in(op->type.dtype, DTYPES_PACKED) &&
        (emulation->missing & DTYPES_PACKED))
        emulation->missing |= DTYPES_PACKED;
}

struct ir_function *ir_emulate_types(const struct ir_function *f, const struct ir_traits *traits)
{
    struct emulation emulation = {.traits = traits, .missing = DTYPES_OPTIONAL & ~traits->dtypes};
    ir_walk(f->body, survey, &emulation);
    if (!emulation.is_needed)
        return (struct ir_function *)f;
    struct ir_rewriter rewriter = {.rewrite = rewrite, .retype = retype, .context = &emulation};
    return ir_rewrite(&rewriter, f);
}
