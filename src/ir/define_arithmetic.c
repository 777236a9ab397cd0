// Guards the divisions, shifts and conversions that hardware leaves undefined.
//
// Pure ops run wherever their operands are ready, so a guard may rest only on facts, which hold
// everywhere, and never on the branch that the op was written in. This pass must come last.
#include "ir/passes.h"
#include "ir/rewrite.h"

#include <math.h>

static struct ir_op *divide(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a,
                            struct ir_op *b)
{
    tg_dtype dtype = a->type.dtype;
    struct ir_op *by_zero = ir_binary_with(f, IR_EQ, b, 0), *is_bad = by_zero;
    if (dtype_is_signed(dtype)) {
        struct ir_op *overflows =
            ir_binary(f, IR_AND, ir_binary_with(f, IR_EQ, a, dtype_lowest(dtype)),
                      ir_binary_with(f, IR_EQ, b, -1));
        is_bad = ir_binary(f, IR_OR, by_zero, overflows);
    }
    struct ir_op *result =
        ir_binary(f, opcode, a, ir_select(f, is_bad, ir_integer(f, dtype, 1), b));
    return ir_select(f, by_zero, opcode == IR_DIV ? ir_integer(f, dtype, 0) : a, result);
}

static struct ir_op *shift(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a,
                           struct ir_op *count)
{
    tg_dtype dtype = a->type.dtype;
    int width = tg_dtype_bits(dtype);
    struct ir_op *is_short = ir_within(f, count, ir_integer(f, dtype, width));
    struct ir_op *result =
        ir_binary(f, opcode, a, ir_select(f, is_short, count, ir_integer(f, dtype, width - 1)));
    if (opcode == IR_SHR && dtype_is_signed(dtype))
        return result;
    return ir_select(f, is_short, result, ir_integer(f, dtype, 0));
}

static struct ir_op *saturate(struct ir_function *f, struct ir_op *a, tg_dtype dtype)
{
    tg_dtype real = a->type.dtype;
    double beyond = (double)(dtype_highest(dtype) + 1);
    double highest = real == TG_F32 ? nextafterf((float)beyond, 0) : nextafter(beyond, 0);
    struct ir_op *inside = ir_select(f, ir_binary(f, IR_EQ, a, a), a, ir_real(f, real, 0));
    inside = ir_binary(f, IR_FMAX, inside, ir_real(f, real, (double)dtype_lowest(dtype)));
    inside = ir_binary(f, IR_FMIN, inside, ir_real(f, real, floor(highest)));
    return ir_select(f, ir_binary(f, IR_LE, ir_real(f, real, beyond), a),
                     ir_integer(f, dtype, dtype_highest(dtype)), ir_convert(f, inside, dtype));
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_function *f = r->f;
    f->ignore_context = true;
    if (old->opcode == IR_ASSUME)
        return NULL;
    if (!dtype_is_integer(old->type.dtype) || !ir_is_elementwise(old))
        return ir_copy(r, old);
    struct ir_op *a = ir_mapped(r, old->operands[0]);
    if (old->opcode == IR_DIV || old->opcode == IR_REM)
        return divide(f, old->opcode, a, ir_mapped(r, old->operands[1]));
    if (old->opcode == IR_SHL || old->opcode == IR_SHR)
        return shift(f, old->opcode, a, ir_mapped(r, old->operands[1]));
    if (old->opcode == IR_CONVERT && dtype_is_float(a->type.dtype))
        return saturate(f, a, old->type.dtype);
    return ir_copy(r, old);
}

struct ir_function *ir_define_arithmetic(const struct ir_function *f)
{
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite}, f);
}
