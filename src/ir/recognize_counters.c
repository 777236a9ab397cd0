// Turns a `loop` into a `for`, if it goes on only while an induction variable is within a bound.
//
// The side of the comparison that moves becomes the counter. The iteration in which the comparison
// first fails still runs. In a `while` it does next to nothing, so it goes after the `for`; in a
// `do` it is the last of the `for`.
#include "ir/canonical_loops.h"

#include "ir/facts.h"

struct counter {
    int index; // among the carried values
    struct bound bound;
};

// The values of the comparison's moving side, mirrored if they descend.
struct range {
    struct ir_op *first, *end, *step;
    struct ir_op *stride; // before mirroring
    bool descends;
};

static bool find_counter(const struct ir_op *old, int premise, struct counter *counter)
{
    struct iteration it = iteration_that_continues(old);
    for (int k = 0; k < old->result_count && premise < it.count; k++) {
        counter->index = k;
        if (bound_of(old, it.premises[premise], old->regions[0]->arguments[k], &counter->bound) &&
            is_induction(old, k))
            return true;
    }
    return false;
}

bool has_counter(const struct ir_op *old)
{
    struct counter counter;
    for (int k = 0; k < MAX_PREMISES; k++)
        if (find_counter(old, k, &counter))
            return true;
    return false;
}

static bool moves_with_induction(const struct ir_op *old, const struct ir_op *op)
{
    for (int k = 0; k < old->result_count; k++) {
        wide slope;
        if (affine_slope(&(struct iteration){.loop = old}, op, old->regions[0]->arguments[k],
                         &slope) &&
            slope && is_induction(old, k))
            return true;
    }
    return false;
}

bool has_moving_limit(const struct ir_op *old)
{
    struct iteration it = iteration_that_continues(old);
    for (int k = 0; k < it.count; k++) {
        const struct ir_op *test = it.premises[k].condition;
        if (ir_form_of(test) == IR_FORM_COMPARE && (moves_with_induction(old, test->operands[0]) ||
                                                    moves_with_induction(old, test->operands[1])))
            return true;
    }
    return false;
}

// Reverses the order of a type's values, if the range descends.
static struct ir_op *mirror(struct ir_function *f, const struct range *range, struct ir_op *a)
{
    return range->descends ? ir_binary(f, IR_SUB, ir_integer(f, a->type.dtype, -1), a) : a;
}

static struct range range_of(struct ir_rewriter *r, const struct ir_op *old,
                             const struct counter *counter)
{
    struct ir_function *f = r->f;
    const struct bound *bound = &counter->bound;
    tg_dtype dtype = bound->fixed->type.dtype;
    struct range range = {
        .stride = ir_binary_with(f, IR_MUL, induction_stride(r, old, counter->index), bound->slope),
        .descends = !bound->is_upper};
    if (bound->is_unequal)
        range.descends =
            range.stride->facts.high < 0 ||
            (!dtype_is_signed(dtype) && range.stride->facts.low > dtype_highest(dtype) / 2);
    struct ir_op *initial = ir_mapped(r, old->operands[counter->index]);
    range.first = mirror(f, &range,
                         affine_value(r, &(struct iteration){.loop = old}, bound->moving, initial));
    range.end = mirror(f, &range, ir_mapped(r, bound->fixed));
    range.step = range.descends ? ir_unary(f, IR_NEG, range.stride) : range.stride;
    return range;
}

// Builds the condition that the moving side leaves its bound before it wraps.
static struct ir_op *never_wraps(struct ir_function *f, const struct bound *bound,
                                 const struct range *range)
{
    tg_dtype dtype = range->step->type.dtype;
    struct ir_op *stops;
    if (bound->is_unequal) {
        struct ir_op *span = ir_binary(f, IR_SUB, ir_convert(f, range->end, TG_U64),
                                       ir_convert(f, range->first, TG_U64));
        struct ir_op *rest = ir_binary(f, IR_REM, span, ir_convert(f, range->step, TG_U64));
        stops = ir_binary(f, IR_AND, ir_binary(f, IR_LE, range->first, range->end),
                          ir_binary_with(f, IR_EQ, rest, 0));
    } else {
        struct ir_op *beyond = ir_binary_with(f, IR_SUB, range->step, bound->is_strict);
        stops = ir_binary(f, IR_LE, range->end,
                          ir_binary(f, IR_SUB, ir_integer(f, dtype, dtype_highest(dtype)), beyond));
    }
    return ir_binary(f, IR_AND, ir_binary(f, IR_LT, ir_integer(f, dtype, 0), range->step), stops);
}

// Begins the `for`. That of a `do` counts a step behind the comparison, and so once more.
static struct ir_op *begin_counting(struct canonicalizer *c, const struct bound *bound,
                                    const struct range *range, bool is_behind)
{
    struct ir_function *f = c->r.f;
    tg_dtype dtype = range->step->type.dtype;
    struct ir_op *first = range->first, *limit = range->end, *fits = never_wraps(f, bound, range);
    if (!bound->is_unequal && !bound->is_strict)
        limit = ir_binary_with(f, IR_ADD,
                               ir_binary_with(f, IR_MIN, limit, dtype_highest(dtype) - 1), 1);
    if (is_behind) {
        struct ir_op *least = ir_binary_with(f, IR_ADD, range->step, dtype_lowest(dtype));
        fits = ir_binary(f, IR_AND, fits, ir_binary(f, IR_LE, least, first));
        first = ir_binary(f, IR_SUB, first, range->step);
        limit = ir_binary(f, IR_MAX, limit, ir_binary_with(f, IR_ADD, first, 1));
    }
    return rely_on(c, fits) ? ir_begin_for(f, first, limit, range->step) : NULL;
}

// With a slope of 1 the variable follows the counter directly, which keeps its range.
static void map_variable(struct ir_rewriter *r, const struct ir_op *old, const struct ir_op *loop,
                         const struct counter *counter, const struct range *range, bool is_behind)
{
    struct ir_function *f = r->f;
    struct ir_op *zero = ir_integer(f, range->step->type.dtype, 0);
    struct ir_op *offset =
        affine_value(r, &(struct iteration){.loop = old}, counter->bound.moving, zero);
    struct ir_op *value = ir_binary(f, IR_ADD, mirror(f, range, loop->regions[0]->arguments[0]),
                                    ir_binary(f, IR_SUB, is_behind ? range->stride : zero, offset));
    struct ir_facts facts = facts_any(zero->type.dtype);
    facts.zeros =
        facts_either(ir_mapped(r, old->operands[counter->index])->facts, range->stride->facts)
            .zeros;
    r->values[old->regions[0]->arguments[counter->index]->id] = with_facts(f, value, facts);
}

// After the `for`, unless that left early: the iteration in which the comparison fails.
static void add_last_iteration(struct canonicalizer *c, const struct ir_op *old,
                               struct premise failing, struct ir_op *went_on)
{
    struct ir_rewriter *r = &c->r;
    const struct ir_region *body = old->regions[0];
    struct ir_op *branch = ir_is_constant(went_on) ? NULL : ir_begin_if(r->f, went_on);
    for (int k = 0; k < old->result_count; k++)
        r->values[body->arguments[k]->id] = ir_mapped(r, old->results[k]);
    rewrite_iteration(c, old, failing);
    for (int k = 0; k < old->result_count && branch; k++) {
        ir_yield(r->f, branch->regions[0], ir_mapped(r, body->yields[1 + k]));
        ir_yield(r->f, branch->regions[1], ir_mapped(r, old->results[k]));
    }
    if (branch)
        ir_end(r->f, branch);
    for (int k = 0; k < old->result_count; k++)
        r->values[old->results[k]->id] =
            branch ? ir_result(r->f, branch, k) : ir_mapped(r, body->yields[1 + k]);
}

static bool count_by(struct canonicalizer *c, const struct ir_op *old,
                     const struct counter *counter)
{
    struct ir_rewriter *r = &c->r;
    struct premise holding = counter->bound.premise, failing = {holding.condition, !holding.truth};
    struct iteration inside = iteration_where(old, holding), last = iteration_where(old, failing);
    struct range range = range_of(r, old, counter);
    bool is_behind = !iteration_is_empty(&last);
    struct ir_op *loop = begin_counting(c, &counter->bound, &range, is_behind);
    if (!loop)
        return false;
    ir_carry_values(r, old, loop);
    if (counter->bound.slope == 1)
        map_variable(r, old, loop, counter, &range, is_behind);

    if (is_behind) {
        const struct ir_op *go_on = old->regions[0]->yields[0];
        ir_rewrite_region(r, old->regions[0]);
        ir_end_loop(
            r, old, loop,
            iteration_truth(&inside, go_on) == 1 ? ir_bool(r->f, true) : ir_mapped(r, go_on), NULL);
        return true;
    }
    ir_carry(r->f, loop, ir_bool(r->f, true));
    struct ir_op *go_on = rewrite_iteration(c, old, holding);
    ir_end_loop(r, old, loop, go_on, go_on);
    add_last_iteration(c, old, failing, ir_result(r->f, loop, old->result_count));
    return true;
}

bool recognize_counter(struct canonicalizer *c, const struct ir_op *old)
{
    struct counter counter;
    for (int k = 0; k < MAX_PREMISES; k++)
        if (find_counter(old, k, &counter) && count_by(c, old, &counter))
            return true;
    return false;
}
