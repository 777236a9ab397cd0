// The steps that the math functions share.
#include "target/ptx/element/real.h"

#include <float.h>
#include <math.h>

ptx_reg real_polynomial(struct real r, const struct polynomial *pair, ptx_reg x)
{
    struct polynomial polynomial = pair[r.is_double];
    ptx_reg sum = number(r, polynomial.terms[0]);
    for (int i = 1; i < polynomial.count; i++)
        sum = fused(r, sum, x, number(r, polynomial.terms[i]));
    return sum;
}

// x + x^3 P(x^2). It may lose the sign of a zero.
ptx_reg real_odd_polynomial(struct real r, const struct polynomial *pair, ptx_reg x)
{
    ptx_reg square = multiply(r, x, x);
    return fused(r, multiply(r, real_polynomial(r, pair, square), square), x, x);
}

ptx_reg real_product_error(struct real r, ptx_reg a, ptx_reg b)
{
    return fused(r, a, b, negate(r, multiply(r, a, b)));
}

static ptx_reg unless_nan(struct real r, ptx_reg a, ptx_reg b, ptx_reg result)
{
    return ptx_select(r.w, TEST(r, "nan", a, b), number(r, NAN), result);
}

ptx_reg real_min(struct real r, ptx_reg a, ptx_reg b)
{
    return r.is_double ? unless_nan(r, a, b, REAL(r, "min", a, b)) : REAL(r, "min.NaN", a, b);
}

ptx_reg real_max(struct real r, ptx_reg a, ptx_reg b)
{
    return r.is_double ? unless_nan(r, a, b, REAL(r, "max", a, b)) : REAL(r, "max.NaN", a, b);
}

ptx_reg real_has_sign(struct real r, ptx_reg x)
{
    return PTX(r.w, PTX_PREDICATE, r.is_double ? "setp.lt.s64" : "setp.lt.s32", x, number(r, 0));
}

ptx_reg real_in_any_thread(struct real r, ptx_reg condition)
{
    ptx_reg any = ptx_variable(r.w, PTX_PREDICATE);
    ptx_define(r.w, 0, "vote.sync.any.pred =, $, 0xffffffff", any, condition);
    return any;
}

double real_rounder(struct real r)
{
    return ldexp(1.5, fraction_bits(r));
}

ptx_reg real_nearest_whole(struct real r, ptx_reg x, double factor)
{
    ptx_reg rounder = number(r, real_rounder(r));
    return subtract(r, fused(r, x, number(r, factor), rounder), rounder);
}

ptx_reg real_normalize(struct real r, ptx_reg x, ptx_reg *shift)
{
    ptx_reg is_subnormal = TEST(r, "lt", x, either_number(r, FLT_MIN, DBL_MIN));
    if (shift)
        *shift = ptx_select(r.w, is_subnormal, number(r, fraction_bits(r)), number(r, 0));
    return ptx_select(r.w, is_subnormal, multiply(r, x, number(r, ldexp(1, fraction_bits(r)))), x);
}
