// The f32 functions of inner loops: accurate, without branches, and built on the hardware's
// approximations, which also see to infinities and NaN.
#include "target/ptx/element/polynomials.h"

#include <math.h>

static ptx_reg power_of_two(struct real r, ptx_reg x)
{
    return REAL(r, "ex2.approx.ftz", x);
}

// 2^n 2^(x log2(e) - n). One saturating step keeps n from -126 to 126; whatever lies beyond goes to
// the second factor, and the product then overflows or becomes subnormal as it should.
ptx_reg single_exp(struct real r, ptx_reg x)
{
    enum { REACH = 126, BIAS = 127 };
    ptx_reg place = REAL(r, "fma.rn.sat", x, number(r, M_LOG2E / (2 * REACH)), number(r, 0.5));
    ptx_reg biased =
        fused(r, place, number(r, 2 * REACH), number(r, real_rounder(r) + BIAS - REACH));
    ptx_reg rest = subtract(r, number(r, real_rounder(r) + BIAS), biased);
    rest = fused(r, x, number(r, M_LOG2E), rest);
    rest = fused(r, x, number(r, M_LOG2E - (float)M_LOG2E), rest);
    ptx_reg scale = BITS(r, "shl.b", biased, ptx_int(r.w, fraction_bits(r)));
    return multiply(r, power_of_two(r, rest), scale);
}

// log(x / 2^exponent), for the exponent that is nearest. Where log(x) is not finite, the exponent
// is that value, and the result does not cancel it.
static ptx_reg log_of_fraction(struct real r, ptx_reg x, ptx_reg *exponent)
{
    ptx_reg shift, rounder = number(r, real_rounder(r));
    x = real_normalize(r, x, &shift);
    ptx_reg rounded = add(r, REAL(r, "lg2.approx.ftz", x), rounder);
    *exponent = subtract(r, subtract(r, rounded, rounder), shift);
    ptx_reg fraction =
        BITS(r, "mad.lo.s", rounded, ptx_int(r.w, -(INT64_C(1) << fraction_bits(r))), x);
    ptx_reg excess = subtract(r, fraction, number(r, 1));
    return fused(r, multiply(r, real_polynomial(r, log_terms, excess), excess), excess, excess);
}

ptx_reg single_log(struct real r, ptx_reg x)
{
    ptx_reg exponent, rest = log_of_fraction(r, x, &exponent);
    return fused(r, exponent, number(r, M_LN2), rest);
}

ptx_reg single_log2(struct real r, ptx_reg x)
{
    ptx_reg exponent, rest = log_of_fraction(r, x, &exponent);
    return fused(r, rest, number(r, M_LOG2E), exponent);
}

ptx_reg single_tanh(struct real r, ptx_reg x)
{
    ptx_reg size = REAL(r, "abs", x), one = number(r, 1);
    ptx_reg growth = power_of_two(r, multiply(r, size, number(r, 2 * M_LOG2E)));
    return real_tanh_from(r, x, REAL(r, "rcp.approx.ftz", add(r, growth, one)));
}

// The tail's polynomial goes on falling beyond 4, where erf is 1.
ptx_reg single_erf(struct real r, ptx_reg x)
{
    ptx_reg size = REAL(r, "abs", x), one = number(r, 1);
    ptx_reg large = subtract(r, one, power_of_two(r, real_polynomial(r, erf_tail_terms, size)));
    return ptx_select(r.w, TEST(r, "lt", size, one), real_erf_of_small(r, x),
                      with_sign(r, large, x));
}
