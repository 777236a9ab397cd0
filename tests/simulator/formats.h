// The encodings of PTX's floats. They are written apart from the library's, in order to check it.
#ifndef TESTS_SIMULATOR_FORMATS_H
#define TESTS_SIMULATOR_FORMATS_H

#include "program.h"

#include <float.h>
#include <math.h>
#include <string.h>

static inline float as_float(uint64_t bits)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
}

static inline double as_double(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Hardware gives one NaN, whatever its operands' payloads.
static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? INT32_MAX : bits;
}

static inline uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// The type of each half of a pair, or else the type itself.
static inline enum type scalar_type(enum type type)
{
    static const uint8_t halves[] = {F16, BF16, E4M3, E5M2};
    return type >= F16X2 ? halves[type - F16X2] : type;
}

double narrow_value(enum type type, uint64_t bits); // of f16, e4m3 or e5m2

static inline double float_value(enum type type, uint64_t bits)
{
    switch (type) {
    case F64:
        return as_double(bits);
    case F32:
        return as_float(bits);
    case TF32:
        return as_float(bits & ~low_bits(13));
    case BF16:
        return as_float(bits << 16);
    default:
        return narrow_value(type, bits);
    }
}

static inline double flushed(enum type type, double value)
{
    double smallest_normal = type == F64 ? DBL_MIN : type == F16 ? 0x1p-14 : FLT_MIN;
    return fabs(value) < smallest_normal ? copysign(0, value) : value;
}

// A NaN gives way to a number, and -0 is less than +0.
static inline double extreme_of(double a, double b, bool is_maximum)
{
    if (isnan(a) || isnan(b))
        return isnan(a) ? b : a;
    bool is_less = a < b || (a == b && signbit(a));
    return is_less == is_maximum ? b : a;
}

// With `saturates`, what would be infinite is the largest finite value.
uint64_t float_encode(enum type type, double value, enum rounding rounding, bool saturates);

// a + b, such that rounding it to a narrower type gives what rounding the exact sum would.
double sum_to_odd(double a, double b);

#endif
