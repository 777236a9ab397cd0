// Gives each check its cheapest place: nowhere, the launch, before its loop, or where it stands.
//
// A check that moves to the launch becomes an assumption, as no program runs unless it has passed.
// One that the launch decides by float arithmetic does not: its condition still masks the access,
// so that memory is safe however the device rounds.
#include "ir/facts.h"
#include "ir/hoist_invariants.h"
#include "ir/launch_checks.h"
#include "ir/passes.h"
#include "ir/prove.h"
#include "ir/rewrite.h"

// All that the launch has found true by float arithmetic, for the rest of a region.
struct finding {
    struct ir_op *condition;
    const struct ir_region *region;
    const struct finding *earlier;
};

struct placer {
    struct launch_check_writer launch_checks;
    unsigned options;
    int irregular_loops; // around the cursor: those whose iterations the host cannot count
    const struct finding *finding; // the latest; or NULL
    const bool *is_hoisted;        // by id
};

static void explain(const struct ir_function *f, const struct ir_op *check, const char *verdict)
{
    static const char *const kinds[] = {"index check", "piece check", "assertion", "requirement"};
    const struct location *at = check->location;
    if (f->explanation)
        buffer_print(f->explanation, "%s:%u:%u: %s: %s\n", at->source->name, at->line, at->column,
                     kinds[f->plan->sites[check->attributes.index].kind], verdict);
}

// Narrows the facts of the parameters that a condition, true of the whole launch, speaks of.
static void refine(const struct ir_op *condition, int depth)
{
    if (condition->operand_count != 2 || depth > 32)
        return;
    struct ir_op *a = condition->operands[0], *b = condition->operands[1];
    if (condition->opcode == IR_AND) {
        refine(a, depth + 1);
        refine(b, depth + 1);
        return;
    }
    if (ir_form_of(condition) != IR_FORM_COMPARE || !dtype_is_integer(a->type.dtype) ||
        condition->opcode == IR_NE)
        return;
    bool is_equal = condition->opcode == IR_EQ;
    if (is_equal && a->opcode == IR_REM && ir_is_integer(b, 0)) {
        struct ir_op *multiple = a->operands[0];
        struct ir_facts facts = multiple->facts;
        facts.zeros = a->operands[1]->facts.zeros;
        if (multiple->opcode == IR_PARAMETER)
            multiple->facts = facts_both(multiple->facts, facts);
        return;
    }
    int gap = condition->opcode == IR_LT;
    struct ir_facts below = {a->facts.low, b->facts.high - gap, 0};
    struct ir_facts above = {a->facts.low + gap, b->facts.high, 0};
    if (a->opcode == IR_PARAMETER)
        a->facts = facts_both(a->facts, is_equal ? b->facts : below);
    if (b->opcode == IR_PARAMETER)
        b->facts = facts_both(b->facts, is_equal ? a->facts : above);
}

static bool can_lift(const struct placer *p, const struct ir_region *region,
                     struct ir_op *const *operands)
{
    if (!region->owner || region->owner->opcode == IR_IF)
        return false;
    for (int k = 0; k < 3; k++)
        if (operands[k]->region == region)
            return false;
    return !(p->options & IR_EVERY_CHECK);
}

// Leaves the check in the kernel, before each loop that would make it again on the same values.
static struct ir_op *keep(struct ir_rewriter *r, const struct ir_op *old, struct ir_op **operands,
                          const char *reason)
{
    struct ir_function *f = r->f;
    if (f->plan->no_device_checks && !(((struct placer *)r->context)->options & IR_EVERY_CHECK))
        source_error(f->arena, old->location,
                     "bound the value with `if`, `min` and `max`, or read under `pad`",
                     "[[no_device_checks]] forbids this check, which must run in the kernel: %s",
                     reason);
    struct ir_region *cursor = f->cursor;
    struct ir_op *condition = operands[0];
    while (can_lift(r->context, f->cursor, operands)) {
        const struct ir_op *loop = f->cursor->owner;
        f->cursor = loop->region;
        if (loop->opcode == IR_FOR)
            operands[0] = ir_binary(f, IR_OR, ir_never_runs(f, loop->operands), operands[0]);
    }
    bool is_lifted = f->cursor != cursor;
    struct ir_op *check = ir_copy_with(r, old, operands);
    f->cursor = cursor;
    explain(f, old,
            arena_format(f->arena, "%s, as %s",
                         is_lifted ? "moved out of its loop" : "kept in place", reason));
    return is_lifted ? condition : check;
}

// Forgets the findings of regions that have ended, and gives what is left.
static struct ir_op *found_by_floats(struct placer *p, struct ir_function *f)
{
    while (p->finding && !ir_region_is_open(f, p->finding->region))
        p->finding = p->finding->earlier;
    return p->finding ? p->finding->condition : ir_bool(f, true);
}

static struct ir_op *move_to_launch(struct ir_rewriter *r, const struct ir_op *old,
                                    struct ir_op **operands, bool is_requirement)
{
    struct placer *p = r->context;
    struct ir_function *f = r->f;
    enum launch_check_verdict verdict =
        launch_check_add(&p->launch_checks, old->attributes.index, operands);
    if (verdict == LAUNCH_CANNOT_CHECK && is_requirement)
        source_error(f->arena, old->location, "test it with `assert` in the body",
                     "the launch cannot compute this: it may use only arithmetic on scalars, "
                     "extents and generics");
    if (verdict == LAUNCH_CANNOT_CHECK)
        return keep(r, old, operands, "it depends on values that only the kernel has");
    if (verdict == LAUNCH_CHECKS_BY_FLOATS) {
        explain(f, old, "moved to the launch, but not assumed, as it needs float arithmetic");
        struct ir_op *all = ir_binary(f, IR_AND, found_by_floats(p, f), operands[0]);
        p->finding = arena_copy(f->arena, &(struct finding){all, f->cursor, p->finding}, 1,
                                sizeof *p->finding);
        return operands[0];
    }
    explain(f, old, "moved to the launch, as it needs only scalars, extents and counters");
    ir_assume(f, operands[0]);
    if (is_requirement)
        refine(operands[0], 0);
    return ir_constant(f, old->type, 1);
}

static struct ir_op *place(struct ir_rewriter *r, const struct ir_op *old)
{
    struct placer *p = r->context;
    struct ir_function *f = r->f;
    struct ir_op *operands[3];
    for (int k = 0; k < 3; k++)
        operands[k] = ir_mapped(r, old->operands[k]);
    bool is_requirement = f->plan->sites[old->attributes.index].kind == CHECK_REQUIREMENT;
    if (!is_requirement && p->options & IR_EVERY_CHECK)
        return keep(r, old, operands, "every check was asked for");

    if (ir_prove(f, operands[0], true)) {
        explain(f, old, "proved from the ranges and conditions around it");
        return ir_constant(f, old->type, 1);
    }
    if (p->finding &&
        ir_prove(f, ir_binary(f, IR_OR, ir_not(f, found_by_floats(p, f)), operands[0]), true)) {
        explain(f, old, "proved, but not assumed, as the proof needs float arithmetic");
        return operands[0];
    }
    if (!is_requirement && p->options & IR_KEEP_CHECKS)
        return keep(r, old, operands, "the launch could not settle it quickly");
    if (old->type.rank)
        return keep(r, old, operands, "it tests each element of a tile");
    if (p->irregular_loops)
        return keep(r, old, operands, "the launch cannot count the iterations of its loop");
    return move_to_launch(r, old, operands, is_requirement);
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct placer *p = r->context;
    if (old->opcode == IR_CHECK)
        return place(r, old);
    if (p->is_hoisted[old->id])
        return ir_copy_hoisted(r, old);
    bool is_irregular = old->opcode == IR_LOOP ||
                        (old->opcode == IR_FOR && !ir_is_integer(old->regions[0]->yields[0], 1));
    p->irregular_loops += is_irregular;
    struct ir_op *value = ir_copy(r, old);
    p->irregular_loops -= is_irregular;
    return value;
}

struct ir_function *ir_place_checks(const struct ir_function *f, unsigned options)
{
    struct placer placer = {.options = options, .is_hoisted = ir_choose_hoisted(f)};
    struct ir_rewriter r = {.rewrite = rewrite, .context = &placer};
    ir_rewrite_begin(&r, f);
    placer.launch_checks.f = r.f;
    ir_rewrite_region(&r, f->body);
    ir_prune(r.f);
    return r.f;
}
