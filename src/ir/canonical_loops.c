// Gives one form to loops that mean the same: a `for`, without the iterations that do nothing,
// whose other induction variables are functions of its counter. Each rewrite takes each loop one
// step.
//
// The counter of a `for` never wraps, and that of a `while` does. Most could wrap only if an extent
// were within a step of 2^31, which no proof rules out. So the launch tests that, as a speculation.
#include "ir/canonical_loops.h"

#include "ir/facts.h"
#include "ir/passes.h"
#include "ir/prove.h"

enum { MAX_REWRITES = 6, MAX_SPECULATED_STEPS = LAUNCH_CHECK_MAX_STEPS / 4 };

static bool speculate_in(struct canonicalizer *c, struct ir_region *region, struct ir_op *condition)
{
    struct ir_function *f = c->r.f;
    struct ir_region *cursor = f->cursor;
    struct ir_op *zero = ir_integer(f, TG_I64, 0);
    int step_count = f->plan->step_count;
    f->cursor = region;
    enum launch_check_verdict verdict = launch_check_add(&c->launch_checks, f->plan->site_count,
                                                         (struct ir_op *[]){condition, zero, zero});
    f->cursor = cursor;
    if (verdict == LAUNCH_CHECKS_BY_INTEGERS && f->plan->step_count <= MAX_SPECULATED_STEPS)
        return true;
    f->plan->step_count = step_count;
    c->launch_checks.steps = (struct table){0};
    return false;
}

bool rely_on(struct canonicalizer *c, struct ir_op *condition)
{
    struct ir_function *f = c->r.f;
    if (ir_prove(f, condition, true))
        return true;
    // If the host cannot tell which programs get this far, it asks the condition of them all.
    if (!c->may_speculate || ir_prove(f, condition, false) ||
        !(speculate_in(c, f->cursor, condition) || speculate_in(c, condition->region, condition)))
        return false;
    ARENA_PUSH(f->arena, f->plan->sites, f->plan->site_count,
               ((struct check_site){CHECK_SPECULATION, false, "a loop's counter may wrap"}));
    return true;
}

struct ir_op *rewrite_iteration(struct canonicalizer *c, const struct ir_op *old,
                                struct premise premise)
{
    int id = premise.condition->id;
    struct ir_op *value = c->r.values[id], *settled = c->settled[id];
    c->r.values[id] = c->settled[id] = ir_bool(c->r.f, premise.truth);
    ir_rewrite_region(&c->r, old->regions[0]);
    c->settled[id] = settled;
    struct ir_op *go_on = ir_mapped(&c->r, old->regions[0]->yields[0]);
    if (is_invariant(old, premise.condition))
        c->r.values[id] = value;
    return go_on;
}

// How far the counter of an open `for` has come, in a type that holds it.
static struct ir_op *distance_of(struct ir_function *f, const struct ir_op *loop)
{
    struct ir_op *first = loop->operands[0], *counter = loop->regions[0]->arguments[0];
    struct ir_facts facts = {0, counter->facts.high - first->facts.low,
                             loop->operands[2]->facts.zeros};
    tg_dtype dtype = first->type.dtype;
    if (!facts_fit(facts, dtype))
        dtype = facts_fit(facts, TG_I64) ? TG_I64 : TG_U64;
    return with_facts(
        f, ir_binary(f, IR_SUB, ir_convert(f, counter, dtype), ir_convert(f, first, dtype)), facts);
}

// initial + iteration * stride, from the counter; NULL if that needs a division at run time.
static struct ir_op *closed_form(struct ir_function *f, const struct ir_op *loop,
                                 struct ir_op *initial, struct ir_op *stride)
{
    struct ir_op *first = loop->operands[0], *step = loop->operands[2];
    if (stride == step && initial == first)
        return loop->regions[0]->arguments[0];
    bool is_fixed = ir_is_constant(step) && step->facts.low > 0;
    if (stride != step && !is_fixed)
        return NULL;
    tg_dtype dtype = stride->type.dtype;
    struct ir_op *count = distance_of(f, loop);
    if (stride == step)
        stride = ir_integer(f, dtype, 1);
    else if (ir_is_constant(stride) && stride->facts.low % step->facts.low == 0)
        stride = ir_integer(f, dtype, stride->facts.low / step->facts.low);
    else
        count = ir_binary_with(f, IR_DIV, count, step->facts.low);
    struct ir_op *moved = ir_binary(f, IR_MUL, ir_convert(f, count, dtype), stride);
    return ir_binary(f, IR_ADD, initial, moved);
}

static bool has_inductions(const struct ir_op *old)
{
    for (int k = 0; k < old->result_count; k++)
        if (is_induction(old, k))
            return true;
    return false;
}

// One that has no closed form still has a divisor, as wrapping keeps the low bits.
static bool close_induction(struct canonicalizer *c, const struct ir_op *old, struct ir_op *loop,
                            int index)
{
    struct ir_function *f = c->r.f;
    struct ir_op **value =
        &c->r.values[old->regions[0]->arguments[ir_first_carried_argument(old) + index]->id];
    struct ir_op *initial = loop->operands[ir_first_carried_operand(loop) + index];
    struct ir_op *stride = induction_stride(&c->r, old, index);
    struct ir_op *closed = loop->opcode == IR_FOR ? closed_form(f, loop, initial, stride) : NULL;
    struct ir_facts facts = facts_any(stride->type.dtype);
    facts.zeros = facts_either(initial->facts, stride->facts).zeros;
    *value = closed ? closed : *value;
    if (!initial->type.rank)
        *value = with_facts(f, *value, facts);
    return closed != NULL;
}

static void close_inductions(struct canonicalizer *c, const struct ir_op *old)
{
    struct ir_rewriter *r = &c->r;
    struct ir_op *loop = old->opcode == IR_LOOP ? ir_begin_loop(r->f)
                                                : ir_begin_for(r->f, ir_mapped(r, old->operands[0]),
                                                               ir_mapped(r, old->operands[1]),
                                                               ir_mapped(r, old->operands[2]));
    if (old->opcode == IR_FOR)
        r->values[old->regions[0]->arguments[0]->id] = loop->regions[0]->arguments[0];
    ir_carry_values(r, old, loop);
    for (int k = 0; k < old->result_count; k++)
        if (is_induction(old, k) && close_induction(c, old, loop, k))
            c->has_changed = true;
    ir_rewrite_region(r, old->regions[0]);
    ir_end_loop(r, old, loop, ir_mapped(r, old->regions[0]->yields[0]), NULL);
}

static bool is_loop(const struct ir_op *op)
{
    return op->opcode == IR_FOR || op->opcode == IR_LOOP;
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct canonicalizer *c = r->context;
    if (c->settled[old->id])
        return c->settled[old->id];
    if (old->opcode == IR_KNOWN)
        return with_facts(r->f, ir_mapped(r, old->operands[0]), old->facts);
    if (!is_loop(old))
        return ir_copy(r, old);
    if (old->opcode == IR_LOOP ? recognize_counter(c, old) : narrow_loop(c, old))
        c->has_changed = true;
    else
        close_inductions(c, old);
    return NULL;
}

static void find_work(struct ir_op *op, void *found)
{
    *(bool *)found |=
        is_loop(op) && (has_inductions(op) || (op->opcode == IR_FOR && has_idle_iterations(op)));
}

static void explain(struct ir_op *op, void *explanation)
{
    const struct location *at = op->location;
    if (op->opcode == IR_LOOP && (has_counter(op) || has_moving_limit(op)))
        buffer_print(
            explanation,
            "%s:%u:%u: loop: not counted, as its %s; write it as a `for` that declares its "
            "counter\n",
            at->source->name, at->line, at->column,
            has_counter(op) ? "counter may wrap" : "limit is read or computed in the loop");
}

struct ir_function *ir_canonicalize_loops(struct ir_function *f, unsigned options)
{
    for (int k = 0; k < MAX_REWRITES; k++) {
        bool has_work = false;
        ir_walk(f->body, find_work, &has_work);
        if (!has_work)
            break;
        struct canonicalizer c = {.r = {.rewrite = rewrite, .context = &c},
                                  .settled =
                                      ARENA_NEW(f->arena, struct ir_op *, (size_t)f->op_count),
                                  .may_speculate = !(options & (IR_KEEP_CHECKS | IR_EVERY_CHECK)) &&
                                                   !f->plan->no_device_checks};
        ir_rewrite_begin(&c.r, f);
        c.launch_checks.f = c.r.f;
        ir_rewrite_region(&c.r, f->body);
        f = c.r.f;
        ir_prune(f);
        if (!c.has_changed)
            break;
    }
    if (f->explanation)
        ir_walk(f->body, explain, f->explanation);
    return f;
}
