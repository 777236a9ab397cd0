// Turns checks into writes of a struct check_report.
//
// A program carries its first failed scalar check along as three values and reports it at its end,
// which keeps side effects out of pipelined loops. A tile's elements report at once, under a mask.
#include "ir/passes.h"
#include "ir/rewrite.h"

enum { SITE, FIRST, SECOND, STATE_COUNT }; // SITE is the site plus one, or 0

static void report(struct ir_function *f, struct ir_op *failed, struct ir_op *const *state)
{
    struct ir_access access = {IR_CHAIN_REPORT, -1, IR_RELAXED, IR_SCOPE_DEVICE};
    struct ir_facts aligned = {0, UINT64_MAX, 3};
    struct ir_op *base = ir_leaf(f, IR_PARAMETER, TG_U64, SLOT_REPORT, &aligned);
    struct ir_op *tag = ir_convert(f, ir_leaf(f, IR_PARAMETER, TG_U32, SLOT_TAG, NULL), TG_U64);
    struct ir_op *claim =
        ir_binary(f, IR_OR, ir_binary_with(f, IR_SHL, tag, 32), ir_convert(f, state[SITE], TG_U64));
    struct ir_op *before =
        ir_atomic(f, IR_ATOMIC_COMPARE_EXCHANGE, access, base, ir_integer(f, TG_I64, 0), failed,
                  claim, ir_integer(f, TG_U64, 0));
    struct ir_op *is_first = ir_binary(f, IR_AND, failed, ir_binary_with(f, IR_EQ, before, 0));
    for (int k = FIRST; k <= SECOND; k++)
        ir_elements_access(f, IR_SCATTER, access, base, ir_integer(f, TG_I64, k), is_first,
                           ir_convert(f, state[k], TG_U64));
    f->plan->reports = true;
}

static struct ir_op *is_clean(struct ir_rewriter *r)
{
    return ir_binary_with(r->f, IR_EQ, r->state[SITE], 0);
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    if (old->opcode != IR_CHECK)
        return ir_copy(r, old);
    struct ir_function *f = r->f;
    struct ir_op *condition = ir_mapped(r, old->operands[0]);
    struct ir_op *failure[] = {ir_integer(f, TG_I32, old->attributes.index + 1),
                               ir_mapped(r, old->operands[1]), ir_mapped(r, old->operands[2])};
    if (old->type.rank) {
        report(f, ir_binary(f, IR_AND, ir_not(f, condition), is_clean(r)), failure);
        return condition;
    }
    struct ir_op *is_first = ir_binary(f, IR_AND, ir_not(f, condition), is_clean(r));
    for (int k = 0; k < STATE_COUNT; k++)
        r->state[k] = ir_select(f, is_first, failure[k], r->state[k]);
    return condition;
}

// A failed read gives an unspecified value, on which a loop that tests values might never end.
static struct ir_op *go_on(struct ir_rewriter *r, const struct ir_op *old, struct ir_op *condition)
{
    bool is_bounded = old->opcode == IR_FOR && ir_is_integer(condition, 1);
    return is_bounded ? condition : ir_binary(r->f, IR_AND, condition, is_clean(r));
}

static void find_check(struct ir_op *op, void *found)
{
    *(bool *)found |= op->opcode == IR_CHECK;
}

struct ir_function *ir_report_checks(const struct ir_function *old)
{
    bool has_checks = false;
    ir_walk(old->body, find_check, &has_checks);
    if (!has_checks)
        return ir_rewrite(&(struct ir_rewriter){0}, old);

    struct ir_rewriter r = {.rewrite = rewrite, .go_on = go_on, .state_count = STATE_COUNT};
    ir_rewrite_begin(&r, old);
    struct ir_function *f = r.f;
    for (int k = 0; k < STATE_COUNT; k++)
        r.state[k] = ir_integer(f, k == SITE ? TG_I32 : TG_I64, 0);
    ir_rewrite_region(&r, old->body);

    f->position = f->location;
    struct ir_op *branch = ir_begin_if(f, ir_not(f, is_clean(&r)));
    report(f, ir_bool(f, true), r.state);
    ir_end(f, branch);
    ir_prune(f);
    return f;
}
