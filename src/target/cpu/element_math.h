// The arithmetic of one element, for elementwise.def. It is free of branches that would stop a loop
// from being vectorised, and never contracts, so that every processor gives the same bits.
#ifndef TEGULA_TARGET_CPU_ELEMENT_MATH_H
#define TEGULA_TARGET_CPU_ELEMENT_MATH_H

#include "target/cpu/step.h"

#include <math.h>

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

#define DEFINE_REAL_ELEMENTS(real, word)                                               \
    ALWAYS_INLINE word real##_bits(real value)                                         \
    {                                                                                  \
        word bits;                                                                     \
        memcpy(&bits, &value, sizeof bits);                                            \
        return bits;                                                                   \
    }                                                                                  \
    ALWAYS_INLINE real real##_from_bits(word bits)                                     \
    {                                                                                  \
        real value;                                                                    \
        memcpy(&value, &bits, sizeof value);                                           \
        return value;                                                                  \
    }                                                                                  \
    /* Both orders of comparing differ only for zeros, whose signs are then merged. */ \
    ALWAYS_INLINE real real##_min(real a, real b)                                      \
    {                                                                                  \
        word bits = real##_bits(a < b ? a : b) | real##_bits(b < a ? b : a);           \
        return isunordered(a, b) ? (real)NAN : real##_from_bits(bits);                 \
    }                                                                                  \
    ALWAYS_INLINE real real##_max(real a, real b)                                      \
    {                                                                                  \
        word bits = real##_bits(a > b ? a : b) & real##_bits(b > a ? b : a);           \
        return isunordered(a, b) ? (real)NAN : real##_from_bits(bits);                 \
    }                                                                                  \
    ALWAYS_INLINE real real##_or(real value, real if_nan)                              \
    {                                                                                  \
        return isnan(value) ? if_nan : value;                                          \
    }

DEFINE_REAL_ELEMENTS(f32, u32)
DEFINE_REAL_ELEMENTS(f64, u64)

ALWAYS_INLINE u32 choose(bool condition, u32 if_true, u32 if_false)
{
    u32 mask = 0U - condition;
    return (if_true & mask) | (if_false & ~mask);
}

ALWAYS_INLINE i32 f32_to_i32(f32 value)
{
    bool fits = fabsf(value) < 0x1p31F;
    u32 inside = (u32)(i32)f32_from_bits(choose(fits, f32_bits(value), 0));
    return (i32)choose(value >= 0x1p31F, INT32_MAX, choose(value <= -0x1p31F, 1U << 31, inside));
}

ALWAYS_INLINE i32 clamp(i32 value, i32 lowest, i32 highest)
{
    i32 raised = value < lowest ? lowest : value;
    return raised > highest ? highest : raised;
}

ALWAYS_INLINE bool is_nan_bits(u32 bits)
{
    return (i32)(bits & 0x7FFFFFFF) > 0x7F800000;
}

// A narrow float's NaN keeps only its sign when it widens.
ALWAYS_INLINE u32 without_payload(u32 bits)
{
    return is_nan_bits(bits) ? (bits & 0x80000000) | 0x7FC00000 : bits;
}

ALWAYS_INLINE u32 f16_to_f32_bits(u32 half)
{
    u32 magnitude = half & 0x7FFF;
    u32 normal = (magnitude << 13) + (112U << 23);
    u32 subnormal = f32_bits((f32)(i32)magnitude * 0x1p-24F);
    u32 special = choose(magnitude > 0x7C00, 0x7FC00000, 0x7F800000);
    u32 finite = choose(magnitude < 0x400, subnormal, normal);
    return (half & 0x8000) << 16 | choose(magnitude >= 0x7C00, special, finite);
}

// Drops the low `count` bits, rounding to nearest, ties to even.
ALWAYS_INLINE u32 round_off(u32 bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

// The magnitude of a float with `fraction` bits and exponent `bias`, were its range unbounded
// above.
ALWAYS_INLINE u32 narrow_magnitude(u32 magnitude, int fraction, u32 bias)
{
    // Adding this leaves the subnormal's digits in the last places, rounded by the hardware.
    u32 anchor = (127 + 24 - bias - (u32)fraction) << 23;
    u32 subnormal = f32_bits(f32_from_bits(magnitude) + f32_from_bits(anchor)) - anchor;
    u32 normal = round_off(magnitude - ((127 - bias) << 23), 23 - fraction);
    return choose(magnitude < (128 - bias) << 23, subnormal, normal);
}

ALWAYS_INLINE u32 f32_bits_to_f16(u32 bits)
{
    u32 magnitude = bits & 0x7FFFFFFF;
    u32 finite = choose(magnitude >= 0x47800000, 0x7C00, narrow_magnitude(magnitude, 10, 15));
    return choose(is_nan_bits(bits), 0x7FFF, (bits >> 16 & 0x8000) | finite);
}

// For bf16 and tf32, which have f32's exponent.
ALWAYS_INLINE u32 f32_bits_shortened(u32 bits, int dropped)
{
    return choose(is_nan_bits(bits), 0x7FFFFFFFU >> dropped, round_off(bits, dropped));
}

// For the 8-bit floats, which saturate at `largest`.
ALWAYS_INLINE u32 f32_bits_to_f8(u32 bits, int fraction, u32 bias, u32 largest)
{
    u32 magnitude = bits & 0x7FFFFFFF;
    u32 rounded = narrow_magnitude(magnitude, fraction, bias);
    u32 finite = (bits >> 24 & 0x80) | choose(rounded > largest, largest, rounded);
    return choose(is_nan_bits(bits), 0x7F, finite);
}

#define ROUNDER 0x1.8p23F // adding it rounds a small float to an integer, left in the low bits

// e^small * 2^n, for |small| <= ln(2) / 2 and `rounded` = n + ROUNDER.
ALWAYS_INLINE f32 scaled_exp(f32 small, f32 rounded)
{
    f32 square = small * small;
    f32 high = 0x1.6d7531p-10F * square + (0x1.123b90p-7F * small + 0x1.5554acp-5F);
    f32 tail = high * square + (0x1.5554a0p-3F * small + 0.5F);
    f32 power = tail * square + small + 1.0F;
    // Two factors reach the subnormals and infinity with one rounding.
    u32 biased = f32_bits(rounded) - f32_bits(ROUNDER) + 2 * 127;
    return power * f32_from_bits(biased / 2 << 23) * f32_from_bits((biased - biased / 2) << 23);
}

// Underflow is slow in hardware, and masked scores make it common: those elements compute on 0.
ALWAYS_INLINE f32 f32_exp(f32 value)
{
    bool vanishes = value < -104.0F;
    f32 x = f32_from_bits(choose(vanishes, 0, f32_bits(value > 89.0F ? 89.0F : value)));
    f32 rounded = x * 0x1.715476p0F + ROUNDER;
    f32 n = rounded - ROUNDER;
    f32 small = x - n * 0x1.62e4p-1F - n * 0x1.7f7d1cp-20F;
    return f32_from_bits(choose(vanishes, 0, f32_bits(scaled_exp(small, rounded))));
}

ALWAYS_INLINE f32 f32_exp2(f32 value)
{
    bool vanishes = value <= -150.0F;
    f32 x = f32_from_bits(choose(vanishes, 0, f32_bits(value > 129.0F ? 129.0F : value)));
    f32 rounded = x + ROUNDER;
    f32 small = (x - (rounded - ROUNDER)) * 0x1.62e430p-1F;
    return f32_from_bits(choose(vanishes, 0, f32_bits(scaled_exp(small, rounded))));
}

#endif
