// Unrolls short loops of gathers, as a stencil has. Its taps then share their indices, which would
// otherwise take longer to compute than a small tile takes to read.
#include "ir/rewrite.h"
#include "target/cpu/compiler.h"

enum { MAX_UNROLLED_OPS = 2048 };

// 0 unless that is a constant, and the loop never ends early.
static wide count_iterations(const struct ir_op *loop)
{
    struct ir_op *const *bounds = loop->operands;
    if (loop->opcode != IR_FOR || !ir_is_constant(bounds[0]) || !ir_is_constant(bounds[1]) ||
        !ir_is_integer(bounds[2], 1) || !ir_is_integer(loop->regions[0]->yields[0], 1))
        return 0;
    wide count = ir_integer_value(bounds[1]) - ir_integer_value(bounds[0]);
    return count > 0 ? count : 0;
}

// Of the loop and those in it, once unrolled; more than the most if one cannot be.
static wide count_ops(const struct ir_op *loop, bool *gathers)
{
    wide iterations = count_iterations(loop), count = 1;
    if (iterations == 0 || iterations > MAX_UNROLLED_OPS)
        return MAX_UNROLLED_OPS + 1;
    IR_EACH_OP (op, loop->regions[0]) {
        *gathers |= op->opcode == IR_GATHER && op->type.rank > 0;
        count += ir_form_of(op) == IR_FORM_CONTROL ? count_ops(op, gathers) : 1;
        if (count * iterations > MAX_UNROLLED_OPS)
            break;
    }
    return count * iterations > MAX_UNROLLED_OPS ? MAX_UNROLLED_OPS + 1 : count * iterations;
}

static bool is_worth_unrolling(const struct ir_op *op)
{
    bool gathers = false;
    return count_ops(op, &gathers) <= MAX_UNROLLED_OPS && gathers;
}

static struct ir_op *unroll(struct ir_rewriter *r, const struct ir_op *old)
{
    if (!is_worth_unrolling(old))
        return ir_copy(r, old);
    ir_copy_unrolled(r, old, ir_integer_value(old->operands[0]), (int)count_iterations(old));
    return NULL;
}

static void find_loop(struct ir_op *op, void *is_found)
{
    *(bool *)is_found |= is_worth_unrolling(op);
}

struct ir_function *cpu_unroll_gathers(struct ir_function *f)
{
    bool is_found = false;
    ir_walk(f->body, find_loop, &is_found);
    if (!is_found)
        return f;
    f = ir_rewrite(&(struct ir_rewriter){.rewrite = unroll}, f);
    ir_verify(f, "unrolling gathers");
    return f;
}
