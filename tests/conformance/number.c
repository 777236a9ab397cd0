// Encodes and decodes every element type from a table of formats.
#include "number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

struct format {
    int fraction_bits, lowest_exponent;
    uint64_t largest; // the code of the greatest finite value
    int unused_bits;  // below the fraction
    bool has_infinity, saturates;
};

static const struct format formats[TG_U4 + 1] = {
    [TG_F16] = {10, -14, 0x7BFF, 0, true, false},
    [TG_BF16] = {7, -126, 0x7F7F, 0, true, false},
    [TG_F32] = {23, -126, 0x7F7FFFFF, 0, true, false},
    [TG_F64] = {52, -1022, 0x7FEFFFFFFFFFFFFF, 0, true, false},
    [TG_TF32] = {10, -126, 0x3FBFF, 13, true, false},
    [TG_F8E4M3] = {3, -6, 0x7E, 0, false, true},
    [TG_F8E5M2] = {2, -14, 0x7B, 0, true, true},
    [TG_F8E8M0] = {0, -127, 0xFE, 0, false, true},
    [TG_F4E2M1] = {1, 0, 0x7, 0, false, true},
};

struct number number_whole(integer value)
{
    return (struct number){.is_integer = true, .whole = value};
}

struct number number_real(double value)
{
    return (struct number){.real = value};
}

long double number_value(struct number number)
{
    return number.is_integer ? (long double)number.whole : number.real;
}

bool type_is_float(tg_dtype dtype)
{
    return formats[dtype].largest != 0;
}

int type_digits(tg_dtype dtype)
{
    return formats[dtype].fraction_bits + 1;
}

static uint64_t top_bit(tg_dtype dtype)
{
    return UINT64_C(1) << (tg_dtype_bits(dtype) - 1);
}

static uint64_t all_bits(tg_dtype dtype)
{
    return top_bit(dtype) * 2 - 1;
}

static integer lowest(tg_dtype dtype)
{
    bool is_signed = (dtype >= TG_I8 && dtype <= TG_I64) || dtype == TG_I4;
    return is_signed ? -(integer)top_bit(dtype) : 0;
}

static integer highest(tg_dtype dtype)
{
    return lowest(dtype) + all_bits(dtype);
}

static int exponent_of(const struct format *format, long double value)
{
    int exponent = ilogbl(value);
    return exponent < format->lowest_exponent ? format->lowest_exponent : exponent;
}

static uint64_t encode_float(tg_dtype dtype, long double value)
{
    const struct format *format = &formats[dtype];
    if (isnan(value) && dtype == TG_F8E8M0)
        return 0xFF;
    if (isnan(value))
        return (top_bit(dtype) - 1) >> format->unused_bits << format->unused_bits;
    int exponent = exponent_of(format, value);
    if (dtype == TG_F8E8M0)
        return exponent > 127 ? format->largest : (uint64_t)exponent + 127;

    natural code = format->largest + 1;
    if (isfinite(value)) {
        // A fraction that rounds up to 2 carries into the exponent.
        code = (natural)nearbyintl(ldexpl(fabsl(value), format->fraction_bits - exponent));
        code += (natural)(exponent - format->lowest_exponent) << format->fraction_bits;
    }
    if (code > format->largest)
        code = format->largest + !format->saturates;
    return (uint64_t)code << format->unused_bits | (signbit(value) ? top_bit(dtype) : 0);
}

static double decode_float(tg_dtype dtype, uint64_t bits)
{
    const struct format *format = &formats[dtype];
    if (dtype == TG_F8E8M0)
        return bits == 0xFF ? NAN : ldexp(1, (int)bits - 127);
    double sign = bits & top_bit(dtype) ? -1 : 1;
    uint64_t code = (bits & ~top_bit(dtype)) >> format->unused_bits;
    if (code > format->largest)
        return format->has_infinity && code == format->largest + 1 ? sign * INFINITY : NAN;
    uint64_t field = code >> format->fraction_bits;
    uint64_t steps = field ? field - 1 : 0;
    return sign * ldexp((double)(code - (steps << format->fraction_bits)),
                        (int)steps + format->lowest_exponent - format->fraction_bits);
}

uint64_t number_encode(tg_dtype dtype, struct number number)
{
    long double value = number_value(number);
    if (type_is_float(dtype))
        return encode_float(dtype, value);
    if (dtype == TG_BOOL)
        return value != 0;
    if (number.is_integer)
        return (uint64_t)number.whole & all_bits(dtype);
    if (isnan(value))
        return 0;
    value = fminl(fmaxl(value, (long double)lowest(dtype)), (long double)highest(dtype));
    return (uint64_t)(integer)value & all_bits(dtype);
}

struct number number_decode(tg_dtype dtype, uint64_t bits)
{
    bits &= all_bits(dtype);
    if (type_is_float(dtype))
        return number_real(decode_float(dtype, bits));
    return number_whole(bits > highest(dtype) ? (integer)bits - all_bits(dtype) - 1 : bits);
}

struct number number_cast(tg_dtype dtype, struct number number)
{
    return number_decode(dtype, number_encode(dtype, number));
}

double number_ulp(tg_dtype dtype, double value)
{
    return ldexp(1, exponent_of(&formats[dtype], value) - formats[dtype].fraction_bits);
}

struct number number_edge(tg_dtype dtype, int which)
{
    if (type_is_float(dtype)) {
        double most = decode_float(dtype, formats[dtype].largest << formats[dtype].unused_bits);
        double least = number_ulp(dtype, 0);
        double reals[16] = {0,   -0.0,  1,     -1,   0.5,   -2.5,     1.5,       3,
                            0.1, -7.75, least, most, -most, INFINITY, -INFINITY, NAN};
        return number_cast(dtype, number_real(reals[which & 15]));
    }
    int bits = tg_dtype_bits(dtype);
    integer low = lowest(dtype), high = highest(dtype);
    integer wholes[16] = {0,  1,  2,   3,       7,    bits - 1, bits,         -1,
                          -2, -7, low, low + 1, high, high - 1, high / 2 + 1, high / 3};
    return number_cast(dtype, number_whole(wholes[which & 15]));
}

uint64_t number_poison(tg_dtype dtype, int salt)
{
    const struct format *format = &formats[dtype];
    if (dtype == TG_BOOL)
        return 1;
    if (!type_is_float(dtype))
        return (UINT64_C(0x5A5A5A5A5A5A5A5A) + (uint64_t)salt) & all_bits(dtype);
    uint64_t payload = format->fraction_bits >= 7 ? (uint64_t)salt % 31 + 1 : 0;
    return encode_float(dtype, NAN) ^ payload << format->unused_bits;
}

void number_format(struct number number, char *text, size_t size)
{
    if (!number.is_integer)
        snprintf(text, size, "%.17g", number.real);
    else if (number.whole < 0)
        snprintf(text, size, "%" PRId64, (int64_t)number.whole);
    else
        snprintf(text, size, "%" PRIu64, (uint64_t)number.whole);
}
