#include "formats.h"

static const struct format {
    int exponent_bits, fraction_bits;
    uint64_t largest;
} formats[TYPE_COUNT] = {
    [F16] = {5, 10, 0x7bff},     [BF16] = {8, 7, 0x7f7f}, [TF32] = {8, 10, 0x3fbff},
    [F32] = {8, 23, 0x7f7fffff}, [E4M3] = {4, 3, 0x7e},   [E5M2] = {5, 2, 0x7b},
};

static int bias_of(const struct format *format)
{
    return (1 << (format->exponent_bits - 1)) - 1;
}

double narrow_value(enum type type, uint64_t bits)
{
    const struct format *format = &formats[type];
    int width = format->exponent_bits + format->fraction_bits;
    uint64_t magnitude = bits & low_bits(width), sign = (bits >> width & 1) << 63;
    if (magnitude > format->largest)
        return magnitude == format->largest + 1 && type != E4M3
                   ? as_double(double_bits(INFINITY) | sign)
                   : NAN;
    int exponent = (int)(magnitude >> format->fraction_bits);
    uint64_t significand =
        (magnitude & low_bits(format->fraction_bits)) | (exponent ? BIT(format->fraction_bits) : 0);
    int scale = (exponent ? exponent : 1) - bias_of(format) - format->fraction_bits;
    return (double)(int64_t)significand * as_double((uint64_t)(scale + 1023) << 52 | sign);
}

static bool rounds_away(enum rounding rounding, bool is_negative, uint64_t kept, uint64_t rest,
                        uint64_t half)
{
    if (rounding == NEAREST)
        return rest + (kept & 1) > half;
    if (rounding == NEAREST_AWAY)
        return rest >= half;
    return rest && rounding == (is_negative ? DOWN : UP);
}

static uint64_t encode_magnitude(const struct format *format, double value, enum rounding rounding)
{
    uint64_t bits = double_bits(value);
    int stored = (int)(bits >> 52 & 0x7ff), exponent = stored - 1023 + bias_of(format);
    uint64_t significand = (bits & low_bits(52)) | (stored ? BIT(52) : 0);
    int dropped = 52 - format->fraction_bits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 60)
        dropped = 60;
    uint64_t kept = significand >> dropped;
    kept +=
        rounds_away(rounding, bits >> 63, kept, significand & low_bits(dropped), BIT(dropped - 1));
    uint64_t magnitude =
        kept + (exponent < 1 ? 0 : (uint64_t)(exponent - 1) << format->fraction_bits);
    if (magnitude <= format->largest)
        return magnitude;
    return format->largest + (isinf(value) || rounds_away(rounding, bits >> 63, 0, 2, 1));
}

uint64_t float_encode(enum type type, double value, enum rounding rounding, bool saturates)
{
    if (type == F64)
        return double_bits(value);
    if (type == F32 && rounding == NEAREST && !saturates)
        return float_bits((float)value);
    const struct format *format = &formats[type];
    int width = format->exponent_bits + format->fraction_bits, padding = type == TF32 ? 13 : 0;
    if (isnan(value))
        return low_bits(width) << padding;
    uint64_t magnitude = encode_magnitude(format, value, rounding);
    if (saturates && magnitude > format->largest)
        magnitude = format->largest;
    return (magnitude | (uint64_t)(signbit(value) != 0) << width) << padding;
}

double sum_to_odd(double a, double b)
{
    double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
    if (!isfinite(sum) || error == 0 || (double_bits(sum) & 1))
        return sum;
    return nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}
