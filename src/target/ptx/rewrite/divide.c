// Cheaper divisions of integers that are not negative. No divisor is 0 by now.
#include "target/ptx/rewrite/rewrite.h"

// The builder lifts the reciprocal out of the loop. The guess is at most one too small.
static struct ir_op *by_reciprocal(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a,
                                   struct ir_op *b)
{
    struct ir_op *reciprocal = ir_binary(f, IR_DIV, ir_integer(f, TG_U32, UINT32_MAX), b);
    struct ir_op *guess = ir_binary(f, IR_MULHI, a, reciprocal);
    struct ir_op *rest = ir_binary(f, IR_SUB, a, ir_binary(f, IR_MUL, guess, b));
    struct ir_op *is_right = ir_binary(f, IR_LT, rest, b);
    return opcode == IR_DIV ? ir_select(f, is_right, guess, ir_binary_with(f, IR_ADD, guess, 1))
                            : ir_select(f, is_right, rest, ir_binary(f, IR_SUB, rest, b));
}

struct ir_op *ptx_divide(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_function *f = r->f;
    tg_dtype dtype = old->type.dtype;
    struct ir_op *a = ir_mapped(r, old->operands[0]), *b = ir_mapped(r, old->operands[1]);
    if (!f->optimize || dtype_is_float(dtype) || a->facts.low < 0 || b->facts.low < 0)
        return NULL;
    tg_dtype natural = dtype_integer(tg_dtype_bits(dtype), false);
    a = ir_convert(f, a, natural);
    b = ir_convert(f, b, natural);
    bool is_reused = natural == TG_U32 && !ir_is_constant(b) && !old->type.rank &&
                     b->region->depth < a->region->depth;
    struct ir_op *result =
        is_reused ? by_reciprocal(f, old->opcode, a, b) : ir_binary(f, old->opcode, a, b);
    return ir_known(f, ir_convert(f, result, dtype), old->facts);
}
