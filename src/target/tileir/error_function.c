// erf and erfc in plain arithmetic, since Tile IR has neither.
#include "target/tileir/lower.h"

#include "base/memory.h"
#include "ir/build.h"

#include <math.h>

// Chebyshev fits of (1 + 2x) exp(x^2) erfc(x), which is nearly flat, as a polynomial in
// (x - 4) / (x + 4), from 0 to where erfc underflows. The highest power comes first.
static const double single_fit[] = {0.000742842785, 0.0065980025, -0.0162923571, 0.0363834737,
                                    -0.0665093782,  0.0938634879, -0.10100143,   0.068088399,
                                    0.0153775926,   -0.139620936, 1.23299513};
static const double double_fit[] = {
    -1.8206098680308682e-09, -1.3670989863347383e-08, -7.71541861441783e-09,
    1.1534943745754157e-07,  6.270727157198311e-08,   -8.351619688696847e-07,
    3.0135049944875397e-07,  5.7178872846321855e-06,  -1.1224789135154701e-05,
    -2.4403169244974074e-05, 0.000150622243948303,    -0.00019925550755614952,
    -0.00075777334141333,    0.005031969755895426,    -0.016197734059115006,
    0.03716751556249286,     -0.06633036581152939,    0.09373283499679412,
    -0.10103906603635213,    0.06809705425473732,     0.01537965210262074,
    -0.1396211168405629,     1.2329951186255526};
enum { SINGLE_LIMIT = 11, DOUBLE_LIMIT = 28 };

// The terms of erf's Taylor series that matter below 1.
enum { SINGLE_TERMS = 11, DOUBLE_TERMS = 19 };

static struct ir_op *like(struct ir_function *f, const struct ir_op *x, double value)
{
    return ir_constant(f, x->type, dtype_encode(x->type.dtype, value));
}

static struct ir_op *fused(struct ir_function *f, struct ir_op *a, struct ir_op *b, struct ir_op *c)
{
    return ir_build(f, IR_FMA, a->type, NULL, 3, (struct ir_op *[]){a, b, c});
}

static struct ir_op *polynomial(struct ir_function *f, struct ir_op *x, int count,
                                const double *terms)
{
    struct ir_op *sum = like(f, x, terms[0]);
    for (int i = 1; i < count; i++)
        sum = fused(f, sum, x, like(f, x, terms[i]));
    return sum;
}

// exp(-x^2), corrected for the rounding of the square, which exp would magnify.
static struct ir_op *gaussian(struct ir_function *f, struct ir_op *x)
{
    struct ir_op *square = ir_binary(f, IR_MUL, x, x);
    struct ir_op *excess = fused(f, ir_unary(f, IR_NEG, x), x, square);
    struct ir_op *rough = ir_unary(f, IR_EXP, ir_unary(f, IR_NEG, square));
    return fused(f, rough, excess, rough);
}

static struct ir_op *erfc_of_magnitude(struct ir_function *f, struct ir_op *x)
{
    bool is_single = x->type.dtype == TG_F32;
    x = ir_unary(f, IR_ABS, x);
    x = ir_binary(f, IR_MIN, x, like(f, x, is_single ? SINGLE_LIMIT : DOUBLE_LIMIT));
    struct ir_op *four = like(f, x, 4), *one = like(f, x, 1);
    struct ir_op *below = ir_binary(f, IR_SUB, x, four);
    struct ir_op *ratio = ir_binary(f, IR_DIV, below, ir_binary(f, IR_ADD, x, four));
    struct ir_op *fit = is_single ? polynomial(f, ratio, COUNT_OF(single_fit), single_fit)
                                  : polynomial(f, ratio, COUNT_OF(double_fit), double_fit);
    struct ir_op *scaled = ir_binary(f, IR_DIV, fit, fused(f, like(f, x, 2), x, one));
    return ir_binary(f, IR_MUL, scaled, gaussian(f, x));
}

static struct ir_op *erf_of_small(struct ir_function *f, struct ir_op *x)
{
    int count = x->type.dtype == TG_F32 ? SINGLE_TERMS : DOUBLE_TERMS;
    double terms[DOUBLE_TERMS], term = M_2_SQRTPI;
    for (int n = 0; n < count; n++) {
        terms[count - 1 - n] = term / (2 * n + 1);
        term /= -(n + 1);
    }
    return ir_binary(f, IR_MUL, x, polynomial(f, ir_binary(f, IR_MUL, x, x), count, terms));
}

// `small` below `limit` in magnitude; beyond that, `positive` or `negative`.
static struct ir_op *by_range(struct ir_function *f, struct ir_op *x, double limit,
                              struct ir_op *small, struct ir_op *positive, struct ir_op *negative)
{
    struct ir_op *large = ir_select(f, ir_binary(f, IR_LT, x, like(f, x, 0)), negative, positive);
    struct ir_op *magnitude = ir_unary(f, IR_ABS, x);
    return ir_select(f, ir_binary(f, IR_LT, magnitude, like(f, x, limit)), small, large);
}

struct ir_op *tileir_erf(struct ir_function *f, struct ir_op *x)
{
    struct ir_op *tail = erfc_of_magnitude(f, x);
    struct ir_op *large = ir_binary(f, IR_SUB, like(f, x, 1), tail);
    struct ir_op *small = erf_of_small(f, x);
    return by_range(f, x, 1, small, large, ir_unary(f, IR_NEG, large));
}

struct ir_op *tileir_erfc(struct ir_function *f, struct ir_op *x)
{
    struct ir_op *tail = erfc_of_magnitude(f, x);
    struct ir_op *small = erf_of_small(f, x);
    small = ir_binary(f, IR_SUB, like(f, x, 1), small);
    return by_range(f, x, 0.5, small, tail, ir_binary(f, IR_SUB, like(f, x, 2), tail));
}
