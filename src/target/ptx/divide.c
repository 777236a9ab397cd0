// A GPU has no integer division, and the assembler's takes no short cuts. No divisor is 0 by now.
#include "ir/rewrite.h"
#include "target/ptx/generator.h"

static struct ir_op *by_power_of_two(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a,
                                     wide divisor)
{
    struct ir_op *raised = a;
    if (a->facts.low < 0) {
        struct ir_op *sign = ir_binary_with(f, IR_SHR, a, tg_dtype_bits(a->type.dtype) - 1);
        raised = ir_binary(f, IR_ADD, a, ir_binary_with(f, IR_AND, sign, divisor - 1));
    }
    if (opcode == IR_DIV)
        return ir_binary_with(f, IR_SHR, raised, bits_of((int64_t)divisor));
    return a->facts.low < 0 ? ir_binary(f, IR_SUB, a, ir_binary_with(f, IR_AND, raised, -divisor))
                            : ir_binary_with(f, IR_AND, a, divisor - 1);
}

// The builder folds the reciprocal, or lifts it to the divisor. The guess is at most one too small.
static struct ir_op *by_reciprocal(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a,
                                   struct ir_op *b)
{
    tg_dtype dtype = a->type.dtype;
    a = ir_convert(f, a, TG_U32);
    b = ir_convert(f, b, TG_U32);
    struct ir_op *reciprocal = ir_binary(f, IR_DIV, ir_integer(f, TG_U32, UINT32_MAX), b);
    struct ir_op *guess = ir_binary(f, IR_MULHI, a, reciprocal);
    struct ir_op *rest = ir_binary(f, IR_SUB, a, ir_binary(f, IR_MUL, guess, b));
    struct ir_op *is_right = ir_binary(f, IR_LT, rest, b);
    return ir_convert(f,
                      opcode == IR_DIV
                          ? ir_select(f, is_right, guess, ir_binary_with(f, IR_ADD, guess, 1))
                          : ir_select(f, is_right, rest, ir_binary(f, IR_SUB, rest, b)),
                      dtype);
}

struct ir_op *ptx_divide(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_function *f = r->f;
    tg_dtype dtype = old->type.dtype;
    struct ir_op *a = ir_mapped(r, old->operands[0]), *b = ir_mapped(r, old->operands[1]);
    if (!f->optimize || dtype_is_float(dtype) || b->facts.low < 0)
        return NULL;
    wide divisor = ir_is_constant(b) ? ir_integer_value(b) : 0;
    bool is_reused = divisor || (!old->type.rank && b->region->depth < a->region->depth);
    struct ir_op *result = NULL;
    if (divisor && !(divisor & (divisor - 1)))
        result = by_power_of_two(f, old->opcode, a, divisor);
    else if (is_reused && a->facts.low >= 0 && tg_dtype_bits(dtype) == 32)
        result = by_reciprocal(f, old->opcode, a, b);
    return result ? ir_known(f, result, old->facts) : NULL;
}
