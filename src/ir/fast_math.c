// The rewrites that [[fast_math]] permits. They keep infinities and NaN.
//
// A positive scale is moved past masks and maxima, which it does not disturb, to the exponential
// that it feeds; there it joins log2(e) in one multiply-add. Other products fuse with their sums.
#include "ir/passes.h"
#include "ir/rewrite.h"

#include <math.h>

// tile * scale, for a scalar scale. `tile` is NULL if the op is no such product.
struct scaled {
    struct ir_op *tile, *scale;
};

static struct ir_op *scalar_in(struct ir_function *f, const struct ir_op *op)
{
    if (ir_is_constant(op))
        return ir_constant(f, ir_scalar(op->type.dtype), op->attributes.bits);
    return op->opcode == IR_BROADCAST && op->operands[0]->type.rank == 0 ? op->operands[0] : NULL;
}

static struct scaled as_scaled(struct ir_function *f, const struct ir_op *op)
{
    for (int k = 0; k < 2 && op->opcode == IR_MUL && op->attributes.fast && op->type.rank; k++) {
        struct ir_op *scale = scalar_in(f, op->operands[1 - k]);
        if (scale)
            return (struct scaled){op->operands[k], scale};
    }
    return (struct scaled){0};
}

// Whether a scalar is surely positive, and neither overflows nor is flushed to zero.
static bool is_positive(const struct ir_op *op, int products)
{
    tg_dtype dtype = op->type.dtype;
    if (!dtype_is_float(dtype))
        return op->facts.low > 0 && op->facts.high <= INT32_MAX;
    if (op->opcode == IR_CONSTANT || op->opcode == IR_PARAMETER)
        return op->facts.high != UINT64_MAX &&
               dtype_decode(dtype, (uint64_t)op->facts.low) >= 1 / IR_MODERATE &&
               dtype_decode(dtype, (uint64_t)op->facts.high) <= IR_MODERATE;
    if (op->opcode == IR_MUL || op->opcode == IR_DIV)
        return products > 0 && is_positive(op->operands[0], 0) && is_positive(op->operands[1], 0);
    const struct ir_op *a = op->operand_count ? op->operands[0] : NULL;
    bool keeps_sign = op->opcode == IR_SQRT || op->opcode == IR_RSQRT ||
                      (op->opcode == IR_CONVERT && dtype_in(dtype, DTYPES_REAL));
    return keeps_sign && a && a->opcode != op->opcode && is_positive(a, products);
}

static struct ir_op *multiply_add(struct ir_function *f, struct ir_op *a, struct ir_op *b,
                                  struct ir_op *c)
{
    struct ir_op *operands[] = {a, ir_broadcast(f, b, a->type), ir_broadcast(f, c, a->type)};
    return ir_build(f, IR_FMA, a->type, NULL, 3, operands);
}

// `unit`, times about 2^24 / |shift| where that is below 1. Subtracting bits divides roughly.
static struct ir_op *damped(struct ir_function *f, double unit, struct ir_op *shift)
{
    const double start = 0x1p24;
    struct ir_op *size =
        ir_binary(f, IR_FMAX, ir_unary(f, IR_ABS, shift), ir_real(f, TG_F32, start));
    struct ir_op *sum =
        ir_integer(f, TG_U32, dtype_encode(TG_F32, unit) + dtype_encode(TG_F32, start));
    return ir_bitcast(f, ir_binary(f, IR_SUB, sum, ir_bitcast(f, size, TG_U32)), TG_F32);
}

// exp(t * s - p) is exp2(t * (s log2 e) - p log2 e), which pays if p is one value for many
// elements. But t * s is then not rounded as p was, so where the two were equal they leave up to
// two of p's last places. A large p therefore shrinks the whole exponent, until those are worth
// about 1.
static struct ir_op *exponential(struct ir_function *f, const struct ir_op *old, struct ir_op *x)
{
    bool is_natural = old->opcode == IR_EXP;
    struct ir_op *unit = ir_real(f, x->type.dtype, is_natural ? M_LOG2E : 1);
    bool is_shifted = x->opcode == IR_SUB && x->operands[1]->opcode == IR_BROADCAST;
    struct scaled product = as_scaled(f, is_shifted ? x->operands[0] : x);
    if (!product.tile)
        return ir_unary(f, IR_EXP2, is_natural ? ir_binary(f, IR_MUL, x, unit) : x);
    if (is_shifted)
        unit = damped(f, is_natural ? M_LOG2E : 1, x->operands[1]);
    struct ir_op *scale = ir_binary(f, IR_MUL, product.scale, unit);
    if (!is_shifted)
        return ir_unary(f, IR_EXP2, ir_binary(f, IR_MUL, product.tile, scale));
    struct ir_op *shift = ir_binary(f, IR_MUL, x->operands[1], ir_unary(f, IR_NEG, unit));
    return ir_unary(f, IR_EXP2, multiply_add(f, product.tile, scale, shift));
}

static struct ir_op *scale_after_select(struct ir_function *f, struct ir_op *condition,
                                        struct ir_op **arms)
{
    for (int k = 0; k < 2; k++) {
        const struct ir_op *other = arms[1 - k];
        struct scaled product = as_scaled(f, arms[k]);
        if (product.tile && is_positive(product.scale, 1) && ir_is_constant(other) &&
            isinf(dtype_decode(other->type.dtype, other->attributes.bits))) {
            arms[k] = product.tile;
            return ir_binary(f, IR_MUL, ir_select(f, condition, arms[0], arms[1]), product.scale);
        }
    }
    return NULL;
}

static struct ir_op *move_scale(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_function *f = r->f;
    struct ir_op *a = ir_mapped(r, old->operands[0]);
    if (old->opcode == IR_SELECT)
        return scale_after_select(
            f, a,
            (struct ir_op *[]){ir_mapped(r, old->operands[1]), ir_mapped(r, old->operands[2])});
    if ((old->opcode == IR_EXP || old->opcode == IR_EXP2) && old->attributes.fast)
        return exponential(f, old, a);
    if (old->opcode == IR_DIV && old->attributes.fast && old->operands[1]->opcode == IR_BROADCAST)
        return ir_binary(
            f, IR_MUL, a,
            ir_binary(f, IR_DIV, ir_real(f, old->type.dtype, 1), ir_mapped(r, old->operands[1])));
    struct scaled product = as_scaled(f, a);
    enum ir_opcode combiner = old->opcode == IR_REDUCE ? ir_combiner(old) : IR_CONSTANT;
    if ((combiner == IR_MAX || combiner == IR_MIN) && product.tile && is_positive(product.scale, 1))
        return ir_binary(f, IR_MUL,
                         ir_combine(f, IR_REDUCE, product.tile, old->attributes.index, combiner),
                         product.scale);
    return NULL;
}

// Whether it may be the greatest or the least of some values, perhaps scaled.
static bool is_extreme(const struct ir_op *op, int depth)
{
    enum ir_opcode code = op->opcode == IR_REDUCE ? ir_combiner(op) : op->opcode;
    if (code == IR_MAX || code == IR_MIN || code == IR_FMAX || code == IR_FMIN)
        return true;
    if (code == IR_RESULT && op->owner->opcode != IR_IF)
        return depth &&
               is_extreme(op->owner->regions[0]->yields[1 + op->attributes.index], depth - 1);
    bool passes_on = ir_form_of(op) == IR_FORM_SHAPE || code == IR_MUL || code == IR_SELECT;
    for (int k = 0; k < op->operand_count && passes_on && depth; k++)
        if (is_extreme(op->operands[k], depth - 1))
            return true;
    return false;
}

// A value less the greatest of its kind must be 0 for the greatest, so it is never fused.
static struct ir_op *contract(struct ir_rewriter *r, const struct ir_op *old)
{
    enum { SEARCH_DEPTH = 6 };
    if ((old->opcode != IR_ADD && old->opcode != IR_SUB) || !old->attributes.fast)
        return NULL;
    if (old->opcode == IR_SUB && is_extreme(old->operands[1], SEARCH_DEPTH)) {
        r->f->fast_math = false;
        return ir_binary(r->f, IR_SUB, ir_mapped(r, old->operands[0]),
                         ir_mapped(r, old->operands[1]));
    }
    for (int k = 0; k < 2; k++) {
        struct ir_op *product = ir_mapped(r, old->operands[k]),
                     *other = ir_mapped(r, old->operands[1 - k]);
        if (product->opcode != IR_MUL || !product->attributes.fast)
            continue;
        struct ir_op *factor = product->operands[1];
        if (old->opcode == IR_SUB && k == 0)
            other = ir_unary(r->f, IR_NEG, other);
        else if (old->opcode == IR_SUB)
            factor = ir_unary(r->f, IR_NEG, factor);
        return multiply_add(r->f, product->operands[0], factor, other);
    }
    return NULL;
}

typedef struct ir_op *rule(struct ir_rewriter *r, const struct ir_op *old);

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_op *value = NULL;
    if (old->type.dtype == TG_F32 && old->operand_count && old->opcode != IR_VIEW) {
        r->f->fast_math = true;
        value = (*(rule **)r->context)(r, old);
        r->f->fast_math = false;
    }
    return value ? value : ir_copy(r, old);
}

static void find_fast(struct ir_op *op, void *found)
{
    *(bool *)found |= op->attributes.fast != 0;
}

struct ir_function *ir_relax_math(struct ir_function *f)
{
    bool is_fast = false;
    ir_walk(f->body, find_fast, &is_fast);
    rule *rules[] = {move_scale, contract};
    for (int k = 0; k < 2 && is_fast; k++)
        f = ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = (void *)&rules[k]}, f);
    return f;
}
