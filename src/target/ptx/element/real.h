// Float arithmetic in f32 or f64, and the math functions that are written in it.
//
// Every step rounds once, as written: the assembler may not contract any.
#ifndef TEGULA_TARGET_PTX_ELEMENT_REAL_H
#define TEGULA_TARGET_PTX_ELEMENT_REAL_H

#include "target/ptx/element/arithmetic.h"

struct real {
    struct ptx_writer *w;
    bool is_double;
};

struct polynomial {
    int count;
    const double *terms; // the highest power first
};

// An instruction on floats, a comparison, a rounding to a whole number, and one on their bits.
#define REAL(r, name, ...) BITS(r, name ".f", __VA_ARGS__)
#define TEST(r, name, a, b) \
    PTX((r).w, PTX_PREDICATE, (r).is_double ? "setp." name ".f64" : "setp." name ".f32", a, b)
#define ROUND(r, mode, a) \
    PTX((r).w, real_width(r), (r).is_double ? "cvt." mode ".f64.f64" : "cvt." mode ".f32.f32", a)
#define BITS(r, name, ...) \
    PTX((r).w, real_width(r), (r).is_double ? name "64" : name "32", __VA_ARGS__)

static inline enum ptx_width real_width(struct real r)
{
    return r.is_double ? PTX_64 : PTX_32;
}

static inline int fraction_bits(struct real r)
{
    return r.is_double ? 52 : 23;
}

static inline ptx_reg number(struct real r, double value)
{
    return r.is_double ? ptx_double(r.w, value) : ptx_float(r.w, (float)value);
}

static inline ptx_reg either_number(struct real r, double for_single, double for_double)
{
    return number(r, r.is_double ? for_double : for_single);
}

static inline ptx_reg add(struct real r, ptx_reg a, ptx_reg b)
{
    return REAL(r, "add.rn", a, b);
}

static inline ptx_reg subtract(struct real r, ptx_reg a, ptx_reg b)
{
    return REAL(r, "sub.rn", a, b);
}

static inline ptx_reg multiply(struct real r, ptx_reg a, ptx_reg b)
{
    return REAL(r, "mul.rn", a, b);
}

static inline ptx_reg divide(struct real r, ptx_reg a, ptx_reg b)
{
    return REAL(r, "div.rn", a, b);
}

static inline ptx_reg fused(struct real r, ptx_reg a, ptx_reg b, ptx_reg c)
{
    return REAL(r, "fma.rn", a, b, c);
}

static inline ptx_reg negate(struct real r, ptx_reg a)
{
    return REAL(r, "neg", a);
}

static inline ptx_reg with_sign(struct real r, ptx_reg magnitude, ptx_reg sign)
{
    return REAL(r, "copysign", sign, magnitude);
}

// real.c. A polynomial comes as a pair: for f32, then for f64.
ptx_reg real_polynomial(struct real r, const struct polynomial *pair, ptx_reg x);
ptx_reg real_odd_polynomial(struct real r, const struct polynomial *pair, ptx_reg x);
ptx_reg real_product_error(struct real r, ptx_reg a, ptx_reg b); // what multiply loses, exactly
ptx_reg real_min(struct real r, ptx_reg a, ptx_reg b);           // these two keep NaN
ptx_reg real_max(struct real r, ptx_reg a, ptx_reg b);
ptx_reg real_has_sign(struct real r, ptx_reg x);
ptx_reg real_in_any_thread(struct real r, ptx_reg condition); // of the warp

// A sum with this is rounded to an integer, which its low bits then hold.
double real_rounder(struct real r);
ptx_reg real_nearest_whole(struct real r, ptx_reg x, double factor); // to their small product

// A magnitude, made normal if it is not: then `shift` is how far it moved, as a float, and else 0.
ptx_reg real_normalize(struct real r, ptx_reg x, ptx_reg *shift);

// quotients.c: a / b, if a constant spares the division; else 0.
ptx_reg real_short_quotient(struct real r, bool fast, ptx_reg a, ptx_reg b);

// math.c: an op of IR_FORM_MATH, or the remainder.
ptx_reg real_function(struct real r, enum ir_opcode opcode, bool fast, const ptx_reg *operands);

// math_single.c: for f32 alone, and short enough to write out for every element.
ptx_reg single_exp(struct real r, ptx_reg x);
ptx_reg single_log(struct real r, ptx_reg x);
ptx_reg single_log2(struct real r, ptx_reg x);
ptx_reg single_tanh(struct real r, ptx_reg x);
ptx_reg single_erf(struct real r, ptx_reg x);

// math_exponential.c
ptx_reg real_exp(struct real r, ptx_reg x);
ptx_reg real_exp2(struct real r, ptx_reg x);
ptx_reg real_log(struct real r, ptx_reg x);
ptx_reg real_log2(struct real r, ptx_reg x);
ptx_reg real_pow(struct real r, ptx_reg x, ptx_reg y);
ptx_reg real_sinh(struct real r, ptx_reg x);
ptx_reg real_cosh(struct real r, ptx_reg x);
ptx_reg real_tanh(struct real r, ptx_reg x);
ptx_reg real_tanh_from(struct real r, ptx_reg x, ptx_reg logistic); // 1 / (1 + exp(2 |x|))
ptx_reg real_erf(struct real r, ptx_reg x);
ptx_reg real_erf_of_small(struct real r, ptx_reg x); // up to 1
ptx_reg real_erfc(struct real r, ptx_reg x);

// math_periodic.c
ptx_reg real_sin(struct real r, ptx_reg x);
ptx_reg real_cos(struct real r, ptx_reg x);
ptx_reg real_tan(struct real r, ptx_reg x);
ptx_reg real_atan2(struct real r, ptx_reg y, ptx_reg x);
ptx_reg real_remainder(struct real r, ptx_reg a, ptx_reg b);

#endif
