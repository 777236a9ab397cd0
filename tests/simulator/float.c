// Instructions on floats, and conversions. The approximate functions are as good as the C
// library's.
#include "formats.h"
#include "machine.h"

#include <fenv.h>

// clang-format off
enum function_name {
    SUM, DIFFERENCE, PRODUCT, FUSED, QUOTIENT, ROOT, RECIPROCAL, RECIPROCAL_ROOT, POWER_OF_TWO,
    LOGARITHM, SINE, COSINE, HYPERBOLIC_TANGENT, MINIMUM, MAXIMUM
};
// clang-format on

static double input(const struct instruction *in, enum type type, uint64_t bits)
{
    double value = float_value(type, bits);
    return HAS(in, FTZ) ? flushed(type, value) : value;
}

static uint64_t output(const struct instruction *in, enum type type, double value, bool flushes)
{
    if (HAS(in, SAT))
        value = value > 0 ? fmin(value, 1) : 0;
    if (HAS(in, RELU) && value <= 0)
        value = 0;
    uint64_t bits = float_encode(type, value, in->rounding, HAS(in, SATFINITE));
    if (flushes && flushed(type, float_value(type, bits)) == 0)
        return bits & BIT(type_bits(type) - 1);
    return bits;
}

static double extreme(const struct instruction *in, double a, double b, bool is_maximum)
{
    return HAS(in, KEEP_NAN) && (isnan(a) || isnan(b)) ? NAN : extreme_of(a, b, is_maximum);
}

// For a type narrower than f64. A sum that is exactly zero is negative when rounding down.
static double narrow_sum(const struct instruction *in, double a, double b)
{
    return in->rounding == DOWN ? -sum_to_odd(-a, -b) : sum_to_odd(a, b);
}

static double evaluate(const struct instruction *in, enum function_name name, double a, double b,
                       double c)
{
    bool is_double = in->types[0] == F64;
    switch (name) {
    case SUM:
        return is_double ? a + b : narrow_sum(in, a, b);
    case DIFFERENCE:
        return is_double ? a - b : narrow_sum(in, a, -b);
    case PRODUCT:
        return a * b;
    case FUSED:
        return is_double ? fma(a, b, c) : narrow_sum(in, a * b, c);
    case QUOTIENT:
        return HAS(in, APPROX) && fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
    case ROOT:
        return sqrt(a);
    case RECIPROCAL:
        return 1 / a;
    case RECIPROCAL_ROOT:
        return 1 / sqrt(a);
    case POWER_OF_TWO:
        return exp2(a);
    case LOGARITHM:
        return log2(a);
    case SINE:
        return sin(a);
    case COSINE:
        return cos(a);
    case HYPERBOLIC_TANGENT:
        return tanh(a);
    default:
        return extreme(in, a, b, name == MAXIMUM);
    }
}

static void set_rounding(enum rounding rounding)
{
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fesetround(modes[rounding % 4]);
}

static void compute(struct warp *warp, const struct instruction *in, enum function_name name)
{
    enum type type = scalar_type(in->types[0]);
    bool is_directed = type == F64 && HAS(in, DIRECTED);
    // The rough functions of f64 see and give only the upper word.
    uint64_t kept = type == F64 && HAS(in, APPROX) && HAS(in, FTZ) ? ~low_bits(32) : UINT64_MAX;
    if (is_directed)
        set_rounding(in->rounding);
    EACH_LANE (lane, warp->mask) {
        uint64_t result = 0;
        for (int shift = 0; shift < type_bits(in->types[0]); shift += type_bits(type)) {
            double values[3] = {0};
            for (int i = 1; i < in->operand_count && i <= 3; i++)
                values[i - 1] = input(in, type, (operand(warp, in, i)[lane] & kept) >> shift);
            double value = evaluate(in, name, values[0], values[1], values[2]);
            result |= output(in, type, value, HAS(in, FTZ)) << shift;
        }
        operand(warp, in, 0)[lane] = result & kept;
    }
    if (is_directed)
        set_rounding(NEAREST);
}

VARIANT(add, compute, SUM)
VARIANT(subtract, compute, DIFFERENCE)
VARIANT(multiply, compute, PRODUCT)
VARIANT(fuse, compute, FUSED)
VARIANT(divide, compute, QUOTIENT)
VARIANT(root, compute, ROOT)
VARIANT(reciprocal, compute, RECIPROCAL)
VARIANT(reciprocal_root, compute, RECIPROCAL_ROOT)
VARIANT(power_of_two, compute, POWER_OF_TWO)
VARIANT(logarithm, compute, LOGARITHM)
VARIANT(sine, compute, SINE)
VARIANT(cosine, compute, COSINE)
VARIANT(hyperbolic_tangent, compute, HYPERBOLIC_TANGENT)
VARIANT(minimum, compute, MINIMUM)
VARIANT(maximum, compute, MAXIMUM)

// The usual forms for f32, which vectorise.
static inline float single(const struct instruction *in, uint64_t bits)
{
    uint32_t word = (uint32_t)bits;
    return as_float((HAS(in, FTZ) & !(word & 0x7f800000)) ? word & 0x80000000 : word);
}

#define SINGLE(name, expression) LANEWISE(name, float_bits(single(in, float_bits(expression))))
SINGLE(add_single, single(in, a) + single(in, b))
SINGLE(subtract_single, single(in, a) - single(in, b))
SINGLE(multiply_single, single(in, a) * single(in, b))
SINGLE(fuse_single, fmaf(single(in, a), single(in, b), single(in, c)))

static uint64_t sign_bits(const struct instruction *in)
{
    return in->types[0] >= F16X2 ? 0x80008000 : in->mask / 2 + 1;
}

// The manual leaves open which NaN abs and neg give, and hardware often gives its own.
static uint64_t with_sign(const struct instruction *in, uint64_t bits)
{
    enum type type = scalar_type(in->types[0]);
    if (type == F32 || type == F64)
        return type == F32 ? float_bits(single(in, bits)) : bits;
    return output(in, type, input(in, type, bits >> 16), false) << 16 |
           output(in, type, input(in, type, bits), false);
}

static int class_of(const struct instruction *in, uint64_t bits)
{
    return in->types[0] == F64 ? fpclassify(as_double(bits)) : fpclassify(as_float(bits));
}

LANEWISE(negate, with_sign(in, a ^ sign_bits(in)))
LANEWISE(absolute, with_sign(in, a & ~sign_bits(in)))
LANEWISE(copy_sign, (a & sign_bits(in)) | (b & ~sign_bits(in)))
LANEWISE(is_finite, class_of(in, a) != FP_NAN && class_of(in, a) != FP_INFINITE)
LANEWISE(is_infinite, class_of(in, a) == FP_INFINITE)
LANEWISE(is_number, class_of(in, a) != FP_NAN)
LANEWISE(is_not_a_number, class_of(in, a) == FP_NAN)
LANEWISE(is_normal, class_of(in, a) == FP_NORMAL || class_of(in, a) == FP_ZERO)
LANEWISE(is_subnormal, class_of(in, a) == FP_SUBNORMAL)

static void compare(struct warp *warp, const struct instruction *in)
{
    lanes holds;
    for (int lane = 0; lane < LANES; lane++) {
        double a = input(in, in->types[0], operand(warp, in, 1)[lane]);
        double b = input(in, in->types[0], operand(warp, in, 2)[lane]);
        holds[lane] = (in->comparison & (a < b    ? LESS
                                         : a == b ? EQUAL
                                         : a > b  ? GREATER
                                                  : UNORDERED)) != 0;
    }
    set_predicates(warp, in, holds);
}

static double integral(double value, enum rounding rounding)
{
    return rounding == NEAREST   ? nearbyint(value)
           : rounding == TO_ZERO ? trunc(value)
           : rounding == DOWN    ? floor(value)
                                 : ceil(value);
}

static uint64_t clamped(enum type to, long double value)
{
    bool is_signed = BIT(to) & SIGNED_TYPES;
    uint64_t highest = low_bits(type_bits(to) - is_signed);
    if (value >= (long double)highest)
        return highest;
    if (!is_signed)
        return value <= 0 ? 0 : (uint64_t)value;
    return value < -(long double)highest ? ~highest : (uint64_t)(int64_t)value;
}

static uint64_t from_integer(const struct instruction *in, enum type to, enum type from, uint64_t a)
{
    a = extend(from, a);
    bool is_negative = (BIT(from) & SIGNED_TYPES) && (int64_t)a < 0;
    if (BIT(to) & INTEGER_TYPES)
        return clamped(to, is_negative ? (long double)(int64_t)a : (long double)a);
    uint64_t magnitude = is_negative ? 0 - a : a;
    double sign = is_negative ? -1 : 1;
    volatile double high = sign * (double)(magnitude & ~low_bits(32));
    volatile double low = sign * (double)(uint32_t)magnitude;
    if (to != F64)
        return output(in, to, sum_to_odd(high, low), false);
    set_rounding(in->rounding);
    volatile double sum = high + low;
    set_rounding(NEAREST);
    return output(in, to, sum, false);
}

static uint64_t from_float(const struct instruction *in, enum type to, enum type from, uint64_t a)
{
    double value = from == F32 ? input(in, from, a) : float_value(from, a);
    if (isnan(value) && in->rounding == NEAREST_AWAY) // this alone keeps a NaN's bits
        return a & ~low_bits(13);
    if (HAS(in, INTEGRAL))
        value = integral(value, in->rounding);
    if (BIT(to) & FLOAT_TYPES)
        return output(in, to, value, to == F32 && HAS(in, FTZ));
    if (isnan(value))
        return from == F64 || type_bits(to) == 64 ? extend(to, BIT(type_bits(to) - 1)) : 0;
    return clamped(to, value);
}

LANEWISE(resize, extend(in->types[0], extend(in->types[1], a)))

static void convert(struct warp *warp, const struct instruction *in)
{
    enum type to = scalar_type(in->types[0]), from = scalar_type(in->types[1]);
    bool is_integer = BIT(from) & INTEGER_TYPES;
    if (is_integer && (BIT(to) & INTEGER_TYPES) && !HAS(in, SAT)) {
        resize(warp, in);
        return;
    }
    EACH_LANE (lane, warp->mask) {
        uint64_t a = operand(warp, in, 1)[lane], result;
        if (to != in->types[0]) { // a pair, whose upper half comes first
            bool is_packed = from != in->types[1];
            uint64_t upper = is_packed ? a >> type_bits(from) : a;
            uint64_t lower = is_packed ? a : operand(warp, in, 2)[lane];
            result =
                from_float(in, to, from, upper) << type_bits(to) | from_float(in, to, from, lower);
        } else {
            result = is_integer ? from_integer(in, to, from, a) : from_float(in, to, from, a);
        }
        operand(warp, in, 0)[lane] = result & in->result_mask;
    }
}

#define FLOAT(name, run, operands)                    \
    {                                                 \
        name, run, operands, FLOAT_TYPES, .target = 0 \
    }
#define USUAL(name, run, operands)                                                 \
    {                                                                              \
        name, run, operands, BIT(F32), .lacks = MODIFIER(DIRECTED) | MODIFIER(SAT) \
    }

const struct opcode float_opcodes[] = {
    {"add", add, 3, .types = BIT(BF16) | BIT(BF16X2), .target = 90},
    {"sub", subtract, 3, .types = BIT(BF16) | BIT(BF16X2), .target = 90},
    {"mul", multiply, 3, .types = BIT(BF16) | BIT(BF16X2), .target = 90},
    USUAL("add", add_single, 3),
    USUAL("sub", subtract_single, 3),
    USUAL("mul", multiply_single, 3),
    USUAL("fma", fuse_single, 4),
    FLOAT("add", add, 3),
    FLOAT("sub", subtract, 3),
    FLOAT("mul", multiply, 3),
    FLOAT("fma", fuse, 4),
    FLOAT("mad", fuse, 4),
    FLOAT("div", divide, 3),
    FLOAT("sqrt", root, 2),
    FLOAT("rcp", reciprocal, 2),
    FLOAT("rsqrt", reciprocal_root, 2),
    FLOAT("ex2", power_of_two, 2),
    FLOAT("lg2", logarithm, 2),
    FLOAT("sin", sine, 2),
    FLOAT("cos", cosine, 2),
    FLOAT("tanh", hyperbolic_tangent, 2),
    FLOAT("min", minimum, 3),
    FLOAT("max", maximum, 3),
    FLOAT("neg", negate, 2),
    FLOAT("abs", absolute, 2),
    FLOAT("copysign", copy_sign, 3),
    FLOAT("testp.finite", is_finite, 2),
    FLOAT("testp.infinite", is_infinite, 2),
    FLOAT("testp.number", is_number, 2),
    FLOAT("testp.notanumber", is_not_a_number, 2),
    FLOAT("testp.normal", is_normal, 2),
    FLOAT("testp.subnormal", is_subnormal, 2),
    {"setp", compare, 3, .types = BIT(F16) | BIT(BF16) | BIT(F32) | BIT(F64)},
    {"cvt", convert, .operands = 2},
    {0},
};
