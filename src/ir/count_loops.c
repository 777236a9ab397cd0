// Makes each `for` count its iterations from 0 by 1, so that no back end's counter can overflow,
// and makes one that may end early a `loop`.
#include "ir/facts.h"
#include "ir/passes.h"
#include "ir/rewrite.h"

static struct ir_op *count_iterations(struct ir_function *f, struct ir_op *first,
                                      struct ir_op *limit, struct ir_op *step)
{
    bool is_short =
        limit->facts.high - first->facts.low <= INT32_MAX && step->facts.high <= INT32_MAX;
    tg_dtype dtype = is_short ? TG_U32 : TG_U64;
    struct ir_op *span =
        ir_binary(f, IR_SUB, ir_convert(f, ir_binary(f, IR_MAX, limit, first), dtype),
                  ir_convert(f, first, dtype));
    struct ir_op *stride = ir_convert(f, ir_binary_with(f, IR_MAX, step, 1), dtype);
    struct ir_op *iterations;
    if (is_short) {
        span = ir_known(f, span,
                        (struct ir_facts){0, wide_max(limit->facts.high - first->facts.low, 0), 0});
        iterations = ir_binary(
            f, IR_DIV, ir_binary(f, IR_ADD, span, ir_binary_with(f, IR_SUB, stride, 1)), stride);
    } else {
        struct ir_op *has_rest = ir_binary_with(f, IR_NE, ir_binary(f, IR_REM, span, stride), 0);
        iterations = ir_binary(f, IR_ADD, ir_binary(f, IR_DIV, span, stride),
                               ir_convert(f, has_rest, dtype));
        iterations = ir_binary_with(f, IR_MIN, iterations, INT64_MAX);
    }
    iterations = ir_convert(f, iterations, is_short ? TG_I32 : TG_I64);
    return ir_select(f, ir_binary_with(f, IR_LE, step, 0), ir_integer(f, iterations->type.dtype, 0),
                     iterations);
}

static void map_counter(struct ir_rewriter *r, const struct ir_op *old, struct ir_op *iteration)
{
    struct ir_function *f = r->f;
    const struct ir_op *counter = old->regions[0]->arguments[0];
    struct ir_op *distance = ir_binary(f, IR_MUL, ir_convert(f, iteration, counter->type.dtype),
                                       ir_mapped(r, old->operands[2]));
    struct ir_op *value = ir_binary(f, IR_ADD, ir_mapped(r, old->operands[0]), distance);
    if (value->facts.low < counter->facts.low || value->facts.high > counter->facts.high)
        value = ir_known(f, value, counter->facts);
    r->values[counter->id] = value;
}

// if (iterations > 0) do ... while (go on && ++iteration < iterations)
static void expand_with_exit(struct ir_rewriter *r, const struct ir_op *old,
                             struct ir_op *iterations)
{
    struct ir_function *f = r->f;
    struct ir_op *zero = ir_integer(f, iterations->type.dtype, 0);
    struct ir_op *branch = ir_begin_if(f, ir_binary(f, IR_LT, zero, iterations));
    struct ir_op *loop = ir_begin_loop(f);
    struct ir_op *iteration = ir_carry(f, loop, zero);
    struct ir_op *next = ir_binary_with(f, IR_ADD, iteration, 1);
    map_counter(r, old, iteration);
    ir_finish_loop(r, old, loop, (struct ir_op *[]){ir_binary(f, IR_LT, next, iterations), next});
    for (int k = 0; k < old->result_count; k++) {
        ir_yield(f, branch->regions[0], ir_mapped(r, old->results[k]));
        ir_yield(f, branch->regions[1], ir_mapped(r, old->operands[3 + k]));
    }
    ir_end(f, branch);
    for (int k = 0; k < old->result_count; k++)
        r->values[old->results[k]->id] = ir_result(f, branch, k);
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    if (old->opcode != IR_FOR)
        return ir_copy(r, old);
    struct ir_function *f = r->f;
    struct ir_op *iterations =
        count_iterations(f, ir_mapped(r, old->operands[0]), ir_mapped(r, old->operands[1]),
                         ir_mapped(r, old->operands[2]));
    if (!ir_is_integer(old->regions[0]->yields[0], 1)) {
        expand_with_exit(r, old, iterations);
        return NULL;
    }
    tg_dtype dtype = iterations->type.dtype;
    struct ir_op *loop =
        ir_begin_for(f, ir_integer(f, dtype, 0), iterations, ir_integer(f, dtype, 1));
    map_counter(r, old, loop->regions[0]->arguments[0]);
    ir_finish_loop(r, old, loop, NULL);
    return NULL;
}

struct ir_function *ir_count_loops(const struct ir_function *f)
{
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite}, f);
}
