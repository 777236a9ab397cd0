// One table of element types, and conversions that round exactly once.
#include "base/dtype.h"

#include <math.h>
#include <string.h>

static const struct traits {
    const char *name;
    int bits;
    // For floats: the widths of the fields, and the unused bits below them.
    int exponent_bits, fraction_bits, padding_bits;
    uint64_t largest; // for floats that saturate: the encoding of the largest finite value
} traits[DTYPE_COUNT] = {
    [DTYPE_NONE] = {.name = "invalid"},
    [TG_BOOL] = {"bool", .bits = 8},
    [TG_I8] = {"i8", .bits = 8},
    [TG_I16] = {"i16", .bits = 16},
    [TG_I32] = {"i32", .bits = 32},
    [TG_I64] = {"i64", .bits = 64},
    [TG_U8] = {"u8", .bits = 8},
    [TG_U16] = {"u16", .bits = 16},
    [TG_U32] = {"u32", .bits = 32},
    [TG_U64] = {"u64", .bits = 64},
    [TG_F16] = {"f16", 16, 5, 10, 0, 0},
    [TG_BF16] = {"bf16", 16, 8, 7, 0, 0},
    [TG_F32] = {"f32", 32, 8, 23, 0, 0},
    [TG_F64] = {"f64", 64, 11, 52, 0, 0},
    [TG_TF32] = {"tf32", 32, 8, 10, 13, 0},
    [TG_F8E4M3] = {"f8e4m3", 8, 4, 3, 0, 0x7e},
    [TG_F8E5M2] = {"f8e5m2", 8, 5, 2, 0, 0x7b},
    [TG_F8E8M0] = {"f8e8m0", 8, 8, 0, 0, 0xfe},
    [TG_F4E2M1] = {"f4e2m1", 4, 2, 1, 0, 0x7},
    [TG_I4] = {"i4", .bits = 4},
    [TG_U4] = {"u4", .bits = 4},
};

enum { DOUBLE_FRACTION_BITS = 52, DOUBLE_BIAS = 1023, E8M0_BIAS = 127, E8M0_NAN = 0xff };

static const struct traits *traits_of(tg_dtype dtype)
{
    return &traits[(unsigned)dtype < DTYPE_COUNT ? dtype : DTYPE_NONE];
}

const char *tg_dtype_name(tg_dtype dtype)
{
    return traits_of(dtype)->name;
}

int tg_dtype_bits(tg_dtype dtype)
{
    return traits_of(dtype)->bits;
}

int dtype_size(tg_dtype dtype)
{
    return (traits_of(dtype)->bits + 7) / 8;
}

tg_dtype dtype_named(const char *name, size_t length)
{
    for (int dtype = TG_BOOL; dtype < DTYPE_COUNT; dtype++)
        if (strlen(traits[dtype].name) == length && memcmp(traits[dtype].name, name, length) == 0)
            return (tg_dtype)dtype;
    return DTYPE_NONE;
}

tg_dtype dtype_integer(int bits, bool is_signed)
{
    return (tg_dtype)((is_signed ? TG_I8 : TG_U8) + __builtin_ctz((unsigned)bits / 8));
}

static uint64_t low_mask(int bits)
{
    return bits >= 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
}

wide dtype_highest(tg_dtype dtype)
{
    return dtype == TG_BOOL ? 1 : low_mask(traits_of(dtype)->bits) >> dtype_is_signed(dtype);
}

wide dtype_lowest(tg_dtype dtype)
{
    return dtype_is_signed(dtype) ? -dtype_highest(dtype) - 1 : 0;
}

wide dtype_integer_value(tg_dtype dtype, uint64_t bits)
{
    uint64_t mask = low_mask(traits_of(dtype)->bits);
    wide value = bits & mask;
    if (dtype == TG_BOOL)
        return value != 0;
    return value > dtype_highest(dtype) ? value - mask - 1 : value;
}

uint64_t dtype_wrap(tg_dtype dtype, wide value)
{
    return (uint64_t)value & (dtype == TG_BOOL ? 1 : low_mask(traits_of(dtype)->bits));
}

static int bias_of(const struct traits *type)
{
    return (int)low_mask(type->exponent_bits - 1);
}

static double power_of_two(int exponent) // of a normal double
{
    uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_FRACTION_BITS;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double decode_narrow(tg_dtype dtype, uint64_t bits)
{
    const struct traits *type = &traits[dtype];
    int width = type->exponent_bits + type->fraction_bits;
    bits >>= type->padding_bits;
    double sign = (bits >> width & 1) ? -1 : 1;
    uint64_t magnitude = bits & low_mask(width);
    uint64_t fraction = magnitude & low_mask(type->fraction_bits);
    int exponent = (int)(magnitude >> type->fraction_bits);

    bool has_infinity = dtype != TG_F8E4M3 && dtype != TG_F4E2M1;
    if (has_infinity && exponent == (int)low_mask(type->exponent_bits))
        return copysign(fraction ? NAN : INFINITY, sign);
    if (type->largest && magnitude > type->largest)
        return copysign(NAN, sign);
    if (exponent == 0)
        exponent = 1;
    else
        fraction |= UINT64_C(1) << type->fraction_bits;
    return sign * (double)fraction * power_of_two(exponent - bias_of(type) - type->fraction_bits);
}

double dtype_decode(tg_dtype dtype, uint64_t bits)
{
    if (dtype == TG_F64) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (dtype == TG_F32) {
        uint32_t word = (uint32_t)bits;
        float value;
        memcpy(&value, &word, sizeof value);
        return value;
    }
    if (dtype == TG_F8E8M0)
        return (uint8_t)bits == E8M0_NAN ? NAN : power_of_two((uint8_t)bits - E8M0_BIAS);
    if (dtype_is_float(dtype))
        return decode_narrow(dtype, bits);
    return (double)dtype_integer_value(dtype, bits);
}

static int exponent_of(double value) // unbiased; below any normal's for zero and subnormals
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (int)(bits >> DOUBLE_FRACTION_BITS & 0x7ff) - DOUBLE_BIAS;
}

// The encoding of a magnitude that is not NaN, or one beyond the type's largest if it overflows.
static uint64_t round_magnitude(const struct traits *type, double magnitude)
{
    int bias = bias_of(type), exponent = exponent_of(magnitude);
    if (exponent > bias + 1)
        return UINT64_MAX;
    if (exponent < 1 - bias)
        exponent = 1 - bias;
    double scaled = magnitude * power_of_two(type->fraction_bits - exponent);
    uint64_t steps = (uint64_t)scaled;
    double rest = scaled - (double)steps;
    steps += rest > 0.5 || (rest == 0.5 && steps % 2 == 1);
    // The leading one of a normal value adds itself to the exponent, as does a carry.
    return ((uint64_t)(exponent + bias - 1) << type->fraction_bits) + steps;
}

static uint64_t encode_narrow(tg_dtype dtype, double value)
{
    const struct traits *type = &traits[dtype];
    int width = type->exponent_bits + type->fraction_bits;
    if (isnan(value))
        return low_mask(width) << type->padding_bits;
    uint64_t infinity = low_mask(type->exponent_bits) << type->fraction_bits;
    uint64_t limit = type->largest ? type->largest : infinity;
    uint64_t magnitude = round_magnitude(type, fabs(value));
    uint64_t sign = signbit(value) ? UINT64_C(1) << width : 0;
    return (sign | (magnitude < limit ? magnitude : limit)) << type->padding_bits;
}

static uint64_t encode_scale(double value)
{
    if (isnan(value))
        return E8M0_NAN;
    int biased = exponent_of(value) + E8M0_BIAS;
    return biased < 0 ? 0 : biased >= E8M0_NAN ? E8M0_NAN - 1 : (uint64_t)biased;
}

static uint64_t encode_integer(tg_dtype dtype, double value)
{
    wide lowest = dtype_lowest(dtype), highest = dtype_highest(dtype);
    if (isnan(value))
        return 0;
    if (value <= (double)lowest)
        return dtype_wrap(dtype, lowest);
    return dtype_wrap(dtype, value >= (double)highest ? highest : (wide)value);
}

uint64_t dtype_encode(tg_dtype dtype, double value)
{
    if (dtype == TG_F64) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    if (dtype == TG_F32) {
        float single = (float)value;
        uint32_t bits;
        memcpy(&bits, &single, sizeof bits);
        return bits;
    }
    if (dtype == TG_BOOL)
        return value != 0;
    if (dtype == TG_F8E8M0)
        return encode_scale(value);
    return dtype_is_float(dtype) ? encode_narrow(dtype, value) : encode_integer(dtype, value);
}

// A double that rounds to any narrower float as `value` itself would: what is lost leaves a trace
// in the last bit.
static double round_to_odd(wide value)
{
    uint64_t magnitude = (uint64_t)(value < 0 ? -value : value);
    int lost = magnitude ? 63 - __builtin_clzll(magnitude) - DOUBLE_FRACTION_BITS : 0;
    if (lost > 0 && (magnitude & low_mask(lost)))
        magnitude = (magnitude >> lost | 1) << lost;
    return value < 0 ? -(double)magnitude : (double)magnitude;
}

uint64_t dtype_convert(tg_dtype from, tg_dtype to, uint64_t bits)
{
    if (from == to)
        return bits;
    if (dtype_is_float(from))
        return dtype_encode(to, dtype_decode(from, bits));
    wide value = dtype_integer_value(from, bits);
    if (dtype_is_integer(to))
        return dtype_wrap(to, value);
    return dtype_encode(to, to == TG_F64 ? (double)value : round_to_odd(value));
}
