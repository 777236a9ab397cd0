// Moves a condition around the body of a `for`, or that of a leading `break` or `continue`, into
// the loop's bounds. It must be invariant, or a bound on the counter.
#include "ir/canonical_loops.h"

#include "ir/facts.h"

struct narrowing {
    struct premise premise; // an iteration is idle unless this holds
    struct bound bound;     // unless the premise is invariant
    bool cuts_start;
};

static bool is_idle(const struct iteration *it)
{
    for (int k = 0; k < it->loop->result_count; k++)
        if (!iteration_keeps(it, k))
            return false;
    return iteration_is_empty(it);
}

static bool is_plain(const struct ir_op *old, const struct bound *bound)
{
    return bound->moving == old->regions[0]->arguments[0] && bound->is_upper && bound->is_strict;
}

static bool can_narrow(const struct ir_op *old, struct premise premise, struct narrowing *n)
{
    const struct ir_op *counter = old->regions[0]->arguments[0], *step = old->operands[2];
    struct iteration idle =
        iteration_where(old, (struct premise){premise.condition, !premise.truth});
    *n = (struct narrowing){.premise = premise};
    if (is_invariant(old, premise.condition))
        return is_idle(&idle);
    if (!bound_of(old, premise, counter, &n->bound) || n->bound.is_unequal ||
        (counter->type.dtype != TG_I32 && !is_plain(old, &n->bound)))
        return false;
    n->cuts_start = n->bound.is_upper == (n->bound.slope < 0);
    return is_idle(&idle) &&
           (!n->cuts_start || (ir_is_constant(step) && step->facts.low > 0 &&
                               iteration_truth(&idle, old->regions[0]->yields[0]) == 1));
}

// Any such condition is among those that lead into the first of the body's work.
static bool find_narrowing(const struct ir_op *old, struct narrowing *n)
{
    const struct ir_op *work = old->regions[0]->first;
    while (work && iteration_skips(&(struct iteration){.loop = old}, work))
        work = work->next;
    for (int truth = 0; truth < 2 && work && work->opcode == IR_IF; truth++) {
        struct iteration it = iteration_where(old, (struct premise){work->operands[0], truth});
        for (int k = 0; k < it.count; k++)
            if (can_narrow(old, it.premises[k], n))
                return true;
    }
    return false;
}

bool has_idle_iterations(const struct ir_op *old)
{
    struct narrowing n;
    return find_narrowing(old, &n);
}

// Builds the condition that slope * counter + offset is an i32 from `first` up to `limit`.
static struct ir_op *never_wraps(struct ir_function *f, wide slope, struct ir_op *offset,
                                 struct ir_op *first, struct ir_op *limit)
{
    struct ir_op *ends[] = {ir_convert(f, first, TG_I64),
                            ir_binary_with(f, IR_SUB, ir_convert(f, limit, TG_I64), 1)};
    for (int k = 0; k < 2; k++)
        ends[k] = ir_binary(f, IR_ADD, ir_binary_with(f, IR_MUL, ends[k], slope), offset);
    return ir_binary(f, IR_AND,
                     ir_binary(f, IR_LE, ir_integer(f, TG_I64, INT32_MIN), ends[slope < 0]),
                     ir_binary_with(f, IR_LE, ends[slope > 0], INT32_MAX));
}

// Solves the bound for the counter, exactly, in i64.
static bool apply_bound(struct canonicalizer *c, const struct ir_op *old, const struct narrowing *n,
                        struct ir_op **first, struct ir_op **limit)
{
    struct ir_function *f = c->r.f;
    const struct bound *bound = &n->bound;
    struct ir_op *offset = ir_convert(f,
                                      affine_value(&c->r, &(struct iteration){.loop = old},
                                                   bound->moving, ir_integer(f, TG_I32, 0)),
                                      TG_I64);
    if (!rely_on(c, never_wraps(f, bound->slope, offset, *first, *limit)))
        return false;
    struct ir_op *fixed = ir_convert(f, ir_mapped(&c->r, bound->fixed), TG_I64);
    struct ir_op *room =
        bound->is_upper ? ir_binary(f, IR_SUB, fixed, offset) : ir_binary(f, IR_SUB, offset, fixed);
    struct ir_op *steps = floor_divide(f, ir_binary_with(f, IR_SUB, room, bound->is_strict),
                                       bound->slope < 0 ? -bound->slope : bound->slope);
    if (n->cuts_start) {
        *first = counter_from(f, *first, ir_unary(f, IR_NEG, steps), old->operands[2]->facts.low);
        return true;
    }
    struct ir_op *until = ir_binary_with(f, IR_MAX, ir_binary_with(f, IR_ADD, steps, 1), INT32_MIN);
    until = ir_convert(f, ir_binary_with(f, IR_MIN, until, INT32_MAX), TG_I32);
    *limit = ir_binary(f, IR_MIN, *limit, until);
    return true;
}

bool narrow_loop(struct canonicalizer *c, const struct ir_op *old)
{
    struct ir_rewriter *r = &c->r;
    struct ir_function *f = r->f;
    struct narrowing n;
    if (!find_narrowing(old, &n))
        return false;
    struct ir_op *first = ir_mapped(r, old->operands[0]), *limit = ir_mapped(r, old->operands[1]);
    if (!n.bound.moving) {
        struct ir_op *condition = ir_mapped(r, n.premise.condition);
        limit = ir_select(f, n.premise.truth ? condition : ir_not(f, condition), limit, first);
    } else if (is_plain(old, &n.bound)) {
        limit = ir_binary(f, IR_MIN, limit, ir_mapped(r, n.bound.fixed));
    } else if (!apply_bound(c, old, &n, &first, &limit)) {
        return false;
    }
    const struct ir_op *counter = old->regions[0]->arguments[0];
    struct ir_op *loop = ir_begin_for(f, first, limit, ir_mapped(r, old->operands[2]));
    r->values[counter->id] = with_facts(f, loop->regions[0]->arguments[0], counter->facts);
    ir_carry_values(r, old, loop);
    ir_end_loop(r, old, loop, rewrite_iteration(c, old, n.premise), NULL);
    return true;
}
