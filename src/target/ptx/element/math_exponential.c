// Exponentials, logarithms and what is made of them, in plain arithmetic.
#include "target/ptx/element/polynomials.h"

#include <math.h>

struct sum { // a value of twice the precision
    ptx_reg high, low;
};

// The high part is short enough that its product with any exponent is exact.
static struct sum log_of_two(struct real r)
{
    return (struct sum){either_number(r, 0x1.62e4p-1, 0x1.62e42fefa4p-1),
                        either_number(r, 0x1.7f7d1cp-20, -0x1.8432a1b0e2634p-43)};
}

// Exact, unless `larger` is the smaller and not 0.
static struct sum add_exactly(struct real r, ptx_reg larger, ptx_reg smaller)
{
    ptx_reg high = add(r, larger, smaller);
    return (struct sum){high, add(r, subtract(r, larger, high), smaller)};
}

// Beyond this, exp and exp2 are 0 or infinite.
static ptx_reg exp_limit(struct real r)
{
    return either_number(r, 160, 1100);
}

static ptx_reg within_limit(struct real r, ptx_reg x)
{
    ptx_reg is_beyond = TEST(r, "gt", REAL(r, "abs", x), exp_limit(r));
    return ptx_select(r.w, is_beyond, with_sign(r, exp_limit(r), x), x);
}

static ptx_reg power_of_two(struct real r, ptx_reg whole)
{
    ptx_reg biased = add(r, whole, number(r, real_rounder(r) + (r.is_double ? 1023 : 127)));
    return BITS(r, "shl.b", biased, ptx_int(r.w, fraction_bits(r)));
}

// exp(small) 2^whole. The power comes in halves, since it may itself be out of range.
static ptx_reg scaled_exp(struct real r, ptx_reg small, ptx_reg whole)
{
    ptx_reg rise = fused(r, real_polynomial(r, exp_terms, small), multiply(r, small, small), small);
    ptx_reg half = real_nearest_whole(r, whole, 0.5);
    ptx_reg value = multiply(r, add(r, rise, number(r, 1)), power_of_two(r, half));
    return multiply(r, value, power_of_two(r, subtract(r, whole, half)));
}

// exp(x) 2^shift. The low part may be absent.
static ptx_reg shifted_exp(struct real r, struct sum x, int shift)
{
    ptx_reg high = within_limit(r, x.high), whole = real_nearest_whole(r, high, M_LOG2E);
    struct sum unit = log_of_two(r);
    ptx_reg rest = fused(r, negate(r, whole), unit.high, high);
    if (x.low) {
        ptx_reg low = ptx_select(r.w, TEST(r, "eq", high, x.high), x.low, number(r, 0));
        rest = add(r, rest, fused(r, negate(r, whole), unit.low, low));
    } else {
        rest = fused(r, negate(r, whole), unit.low, rest);
    }
    return scaled_exp(r, rest, shift ? add(r, whole, number(r, shift)) : whole);
}

ptx_reg real_exp(struct real r, ptx_reg x)
{
    return shifted_exp(r, (struct sum){.high = x}, 0);
}

ptx_reg real_exp2(struct real r, ptx_reg x)
{
    x = within_limit(r, x);
    ptx_reg whole = real_nearest_whole(r, x, 1);
    return scaled_exp(r, multiply(r, subtract(r, x, whole), number(r, M_LN2)), whole);
}

// x / 2^exponent, from sqrt(1/2) to sqrt(2), for a positive finite x.
static ptx_reg fraction_of(struct real r, ptx_reg x, ptx_reg *exponent)
{
    ptx_reg shift, places = ptx_int(r.w, fraction_bits(r));
    x = real_normalize(r, x, &shift);
    ptx_reg steps = BITS(r, "shr.s", BITS(r, "sub.s", x, number(r, M_SQRT1_2)), places);
    ptx_reg rounder = number(r, real_rounder(r));
    *exponent = subtract(r, subtract(r, BITS(r, "add.s", steps, rounder), rounder), shift);
    return BITS(r, "sub.s", x, BITS(r, "shl.b", steps, places));
}

static struct sum multiply_sum(struct real r, struct sum a, ptx_reg b)
{
    return (struct sum){multiply(r, a.high, b),
                        fused(r, a.low, b, real_product_error(r, a.high, b))};
}

// 2 atanh(s), for s = (x - 1) / (x + 1). pow magnifies the error up to 745 times, so the first two
// terms are carried in twice the precision.
static struct sum log_of_fraction(struct real r, ptx_reg x)
{
    ptx_reg one = number(r, 1), two = number(r, 2), excess = subtract(r, x, one);
    ptx_reg inverse = REAL(r, "rcp.rn", add(r, x, one)), s = multiply(r, excess, inverse);
    ptx_reg missed = fused(r, negate(r, s), excess, fused(r, negate(r, s), two, excess));
    struct sum square = {multiply(r, s, s), real_product_error(r, s, s)};
    struct sum cube = multiply_sum(r, square, s);
    struct sum second = multiply_sum(r, cube, number(r, 2.0 / 3));
    ptx_reg later = fused(r, real_polynomial(r, atanh_terms, square.high), square.high,
                          either_number(r, -0x1.555556p-26, 0x1.5555555555555p-55));
    ptx_reg slope = fused(r, fused(r, square.high, two, two), square.high, two);
    ptx_reg low = fused(r, multiply(r, missed, inverse), slope, second.low);
    struct sum total = add_exactly(r, add(r, s, s), second.high);
    return (struct sum){total.high, fused(r, cube.high, later, add(r, total.low, low))};
}

// `usual` where x is positive and finite; else what any logarithm gives.
static ptx_reg with_log_edges(struct real r, ptx_reg x, ptx_reg usual)
{
    ptx_reg zero = number(r, 0);
    ptx_reg edge = ptx_select(r.w, TEST(r, "eq", x, zero), number(r, -INFINITY), number(r, NAN));
    usual = ptx_select(r.w, TEST(r, "lt", x, number(r, INFINITY)), usual, x);
    return ptx_select(r.w, TEST(r, "gt", x, zero), usual, edge);
}

static struct sum precise_log(struct real r, ptx_reg x)
{
    ptx_reg exponent;
    struct sum rest = log_of_fraction(r, fraction_of(r, x, &exponent)), unit = log_of_two(r);
    struct sum total = add_exactly(r, multiply(r, exponent, unit.high), rest.high);
    total = add_exactly(r, total.high, add(r, fused(r, exponent, unit.low, rest.low), total.low));
    return (struct sum){with_log_edges(r, x, total.high), total.low};
}

ptx_reg real_log(struct real r, ptx_reg x)
{
    return precise_log(r, x).high;
}

ptx_reg real_log2(struct real r, ptx_reg x)
{
    ptx_reg exponent;
    struct sum rest = log_of_fraction(r, fraction_of(r, x, &exponent));
    return with_log_edges(r, x,
                          fused(r, add(r, rest.high, rest.low), number(r, M_LOG2E), exponent));
}

static ptx_reg is_whole(struct real r, ptx_reg x)
{
    return TEST(r, "eq", ROUND(r, "rzi", x), x);
}

ptx_reg real_pow(struct real r, ptx_reg x, ptx_reg y)
{
    struct ptx_writer *w = r.w;
    ptx_reg size = REAL(r, "abs", x), zero = number(r, 0), one = number(r, 1);
    ptx_reg power = shifted_exp(r, multiply_sum(r, precise_log(r, size), y), 0);
    power = ptx_select(w, TEST(r, "eq", size, one), one, power);

    ptx_reg of_whole =
        ptx_select(w, is_whole(r, multiply(r, y, number(r, 0.5))), power, with_sign(r, power, x));
    ptx_reg of_other = ptx_select(w, TEST(r, "lt", x, zero), number(r, NAN), power);
    of_other = ptx_select(w, TEST(r, "eq", x, number(r, -INFINITY)), power, of_other);
    return ptx_select(w, TEST(r, "eq", y, zero), one,
                      ptx_select(w, is_whole(r, y), of_whole, of_other));
}

// (exp(size) + sign exp(-size)) / 2
static ptx_reg mean_of_exponentials(struct real r, ptx_reg size, int sign)
{
    ptx_reg half = shifted_exp(r, (struct sum){.high = size}, -1);
    return fused(r, REAL(r, "rcp.rn", half), number(r, 0.25 * sign), half);
}

ptx_reg real_sinh(struct real r, ptx_reg x)
{
    ptx_reg size = REAL(r, "abs", x), small = real_odd_polynomial(r, sinh_terms, size);
    ptx_reg large = mean_of_exponentials(r, size, -1);
    return with_sign(r, ptx_select(r.w, TEST(r, "lt", size, number(r, 1)), small, large), x);
}

ptx_reg real_cosh(struct real r, ptx_reg x)
{
    return mean_of_exponentials(r, REAL(r, "abs", x), 1);
}

ptx_reg real_tanh(struct real r, ptx_reg x)
{
    ptx_reg size = REAL(r, "abs", x), one = number(r, 1);
    ptx_reg growth = real_exp(r, add(r, size, size));
    return real_tanh_from(r, x, REAL(r, "rcp.rn", add(r, growth, one)));
}

ptx_reg real_tanh_from(struct real r, ptx_reg x, ptx_reg logistic)
{
    ptx_reg size = REAL(r, "abs", x), small = real_odd_polynomial(r, tanh_terms, size);
    ptx_reg large = fused(r, logistic, number(r, -2), number(r, 1));
    return with_sign(r, ptx_select(r.w, TEST(r, "lt", size, number(r, 0.625)), small, large), x);
}

static ptx_reg erfc_of_magnitude(struct real r, ptx_reg x)
{
    ptx_reg size = real_min(r, REAL(r, "abs", x), number(r, 28)), one = number(r, 1);
    ptx_reg ratio =
        fused(r, number(r, 2), divide(r, size, add(r, size, number(r, 4))), negate(r, one));
    ptx_reg excess = real_polynomial(r, erfc_terms, ratio);

    // (1 + excess) / (1 + 2 size), corrected by its remainder, for which neither sum is rounded.
    ptx_reg twice = add(r, size, size), inverse = REAL(r, "rcp.rn", add(r, twice, one));
    ptx_reg quotient = fused(r, excess, inverse, inverse);
    ptx_reg missed =
        add(r, fused(r, negate(r, quotient), twice, one), subtract(r, excess, quotient));
    struct sum exponent = {multiply(r, negate(r, size), size),
                           real_product_error(r, negate(r, size), size)};
    return multiply(r, fused(r, missed, inverse, quotient), shifted_exp(r, exponent, 0));
}

ptx_reg real_erf_of_small(struct real r, ptx_reg x)
{
    return fused(r, real_polynomial(r, erf_terms, multiply(r, x, x)), x, x);
}

ptx_reg real_erf(struct real r, ptx_reg x)
{
    ptx_reg one = number(r, 1), large = subtract(r, one, erfc_of_magnitude(r, x));
    return ptx_select(r.w, TEST(r, "lt", REAL(r, "abs", x), one), real_erf_of_small(r, x),
                      with_sign(r, large, x));
}

ptx_reg real_erfc(struct real r, ptx_reg x)
{
    ptx_reg tail = erfc_of_magnitude(r, x);
    tail = ptx_select(r.w, TEST(r, "lt", x, number(r, 0)), subtract(r, number(r, 2), tail), tail);
    return ptx_select(r.w, TEST(r, "lt", REAL(r, "abs", x), number(r, 0.5)),
                      subtract(r, number(r, 1), real_erf_of_small(r, x)), tail);
}
