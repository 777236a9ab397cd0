// Goals and hypotheses are linear forms, `sum >= 0`, over the exact values of ops. An op that might
// wrap is never expanded without a proof that it does not. The search eliminates the newest op from
// the goal, by a hypothesis, by the op's own meaning or by its range, until a constant is left.
//
// Tiles in one form have one shape, and the form speaks of one element of them all.
#include "ir/prove.h"

#include "ir/facts.h"

enum { MAX_TERMS = 6, MAX_HYPOTHESES = 48, MAX_DEPTH = 12, MAX_STEPS = 400, RECENT = 12 };
#define MAX_COEFFICIENT ((wide)1 << 34) // so that no sum below can overflow
#define MAX_CONSTANT ((wide)1 << 90)

struct linear {
    wide constant;
    int count; // -1 once it has grown too large
    struct term {
        const struct ir_op *op;
        int64_t coefficient;
    } terms[MAX_TERMS];
};

struct hypothesis {
    const struct ir_op *condition;
    bool truth;
    bool in_use;
    struct linear form; // has no terms if the condition is no inequality
};

struct prover {
    int steps, depth, count;
    struct hypothesis hypotheses[MAX_HYPOTHESES];
};

static bool prove_form(struct prover *p, struct linear goal);

static void add_constant(struct linear *sum, wide value, wide scale)
{
    wide product;
    if (__builtin_mul_overflow(value, scale, &product) || product > MAX_CONSTANT ||
        product < -MAX_CONSTANT)
        sum->count = -1;
    else
        sum->constant += product;
}

static void add_term(struct linear *sum, const struct ir_op *op, wide coefficient)
{
    if (sum->count < 0)
        return;
    int k = 0;
    while (k < sum->count && sum->terms[k].op != op)
        k++;
    if (k < sum->count) {
        coefficient += sum->terms[k].coefficient;
        sum->terms[k] = sum->terms[--sum->count];
    }
    if (sum->count == MAX_TERMS || coefficient > MAX_COEFFICIENT || coefficient < -MAX_COEFFICIENT)
        sum->count = -1;
    else if (coefficient)
        sum->terms[sum->count++] = (struct term){op, (int64_t)coefficient};
}

static void add_form(struct linear *sum, const struct linear *form, wide scale)
{
    if (form->count < 0)
        sum->count = -1;
    add_constant(sum, form->constant, scale);
    for (int k = 0; k < form->count; k++)
        add_term(sum, form->terms[k].op, scale * form->terms[k].coefficient);
}

static bool is_linear(const struct ir_op *op)
{
    switch (op->opcode) {
    case IR_ADD:
    case IR_SUB:
    case IR_NEG:
        return true;
    case IR_MUL:
        return ir_is_constant(op->operands[1]);
    case IR_SHL:
        return ir_is_constant(op->operands[1]) &&
               op->operands[1]->attributes.bits < 8U * (unsigned)dtype_size(op->type.dtype);
    case IR_CONVERT:
        return dtype_is_integer(op->operands[0]->type.dtype);
    default:
        return false;
    }
}

static void add_value(struct linear *sum, const struct ir_op *op, wide scale, int depth);

// Adds what a linear op would give if it did not wrap.
static void add_unwrapped(struct linear *sum, const struct ir_op *op, wide scale, int depth)
{
    if (op->opcode == IR_MUL)
        scale *= ir_integer_value(op->operands[1]);
    else if (op->opcode == IR_SHL)
        scale *= (wide)1 << op->operands[1]->attributes.bits;
    else if (op->opcode == IR_ADD || op->opcode == IR_SUB)
        add_value(sum, op->operands[1], op->opcode == IR_ADD ? scale : -scale, depth + 1);
    add_value(sum, op->operands[0], op->opcode == IR_NEG ? -scale : scale, depth + 1);
}

static void add_value(struct linear *sum, const struct ir_op *op, wide scale, int depth)
{
    if (scale > MAX_COEFFICIENT || scale < -MAX_COEFFICIENT)
        sum->count = -1;
    else if (ir_is_constant(op))
        add_constant(sum, ir_integer_value(op), scale);
    else if (op->opcode == IR_BROADCAST && op->operands[0]->type.rank == 0)
        add_value(sum, op->operands[0], scale, depth);
    else if (depth < 8 && is_linear(op) && facts_never_wraps(op))
        add_unwrapped(sum, op, scale, depth);
    else
        add_term(sum, op, scale);
}

// b - a - gap
static struct linear difference(const struct ir_op *a, wide gap, const struct ir_op *b)
{
    struct linear form = {.constant = -gap};
    add_value(&form, b, 1, 0);
    add_value(&form, a, -1, 0);
    return form;
}

static bool compares_integers(const struct ir_op *op)
{
    return ir_form_of(op) == IR_FORM_COMPARE && dtype_is_integer(op->operands[0]->type.dtype);
}

// For lt and le: the form that is at least 0 just when the comparison is `truth`.
static struct linear inequality(const struct ir_op *op, bool truth)
{
    bool is_strict = (op->opcode == IR_LT) == truth;
    return difference(op->operands[!truth], is_strict, op->operands[truth]);
}

// Looks through negations, checks and repeated scalars.
static const struct ir_op *strip(const struct ir_op *condition, bool *truth)
{
    for (;; condition = condition->operands[0]) {
        if (condition->opcode == IR_XOR && ir_is_integer(condition->operands[1], 1))
            *truth = !*truth;
        else if (condition->opcode != IR_CHECK &&
                 !(condition->opcode == IR_BROADCAST && condition->operands[0]->type.rank == 0))
            return condition;
    }
}

static void record(struct prover *p, const struct ir_op *condition, bool truth, struct linear form)
{
    if (p->count < MAX_HYPOTHESES)
        p->hypotheses[p->count++] = (struct hypothesis){condition, truth, false, form};
}

static void suppose(struct prover *p, const struct ir_op *condition, bool truth, int depth)
{
    if (p->count == MAX_HYPOTHESES || depth > MAX_DEPTH)
        return;
    condition = strip(condition, &truth);
    struct ir_op *const *operands = condition->operands;
    if (condition->opcode == (truth ? IR_AND : IR_OR)) {
        suppose(p, operands[0], truth, depth + 1);
        suppose(p, operands[1], truth, depth + 1);
    } else if (!compares_integers(condition)) {
        record(p, condition, truth, (struct linear){0});
    } else if (condition->opcode == IR_LT || condition->opcode == IR_LE) {
        record(p, condition, truth, inequality(condition, truth));
    } else if ((condition->opcode == IR_EQ) == truth) {
        record(p, condition, truth, difference(operands[0], 0, operands[1]));
        record(p, condition, truth, difference(operands[1], 0, operands[0]));
    } else { // unequal: an inequality too if one side is known to be no less than the other
        bool is_above = operands[0]->facts.low >= operands[1]->facts.high;
        record(p, condition, truth,
               is_above ? difference(operands[1], 1, operands[0]) : (struct linear){0});
    }
}

static int64_t coefficient_of(const struct linear *form, const struct ir_op *op)
{
    for (int k = 0; k < form->count; k++)
        if (form->terms[k].op == op)
            return form->terms[k].coefficient;
    return 0;
}

// Proves the goal from `known >= 0`, if that bounds `op` on the side that the goal needs.
static bool eliminate(struct prover *p, const struct linear *goal, const struct ir_op *op,
                      const struct linear *known)
{
    int64_t wanted = coefficient_of(goal, op), given = coefficient_of(known, op);
    if (!given || (wanted > 0) != (given > 0))
        return false;
    struct linear rest = {0};
    add_form(&rest, goal, given > 0 ? given : -given);
    add_form(&rest, known, wanted > 0 ? -wanted : wanted);
    return prove_form(p, rest);
}

// Proves the goal with `value + offset` in the place of `op`.
static bool substitute(struct prover *p, struct linear goal, const struct ir_op *op,
                       const struct ir_op *value, wide offset)
{
    int64_t coefficient = coefficient_of(&goal, op);
    add_term(&goal, op, -coefficient);
    add_value(&goal, value, coefficient, 0);
    add_constant(&goal, offset, coefficient);
    return prove_form(p, goal);
}

static bool by_cases(struct prover *p, const struct linear *goal, const struct ir_op *select)
{
    bool holds = true;
    for (int k = 1; k <= 2 && holds; k++) {
        int count = p->count;
        suppose(p, select->operands[0], k == 1, 0);
        holds = substitute(p, *goal, select, select->operands[k], 0);
        p->count = count;
    }
    return holds;
}

// Wrapping past the top only lowers a value, and past the bottom only raises it.
static bool by_unwrapping(struct prover *p, const struct linear *goal, const struct ir_op *op)
{
    int64_t coefficient = coefficient_of(goal, op);
    tg_dtype dtype = op->type.dtype;
    struct linear room = {.constant =
                              coefficient > 0 ? dtype_highest(dtype) : -dtype_lowest(dtype)};
    add_unwrapped(&room, op, coefficient > 0 ? -1 : 1, 0);
    struct linear rest = *goal;
    add_term(&rest, op, -coefficient);
    add_unwrapped(&rest, op, coefficient, 0);
    return prove_form(p, room) && prove_form(p, rest);
}

static bool by_quotient(struct prover *p, const struct linear *goal, const struct ir_op *op)
{
    const struct ir_op *a = op->operands[0], *b = op->operands[1];
    bool needs_low = coefficient_of(goal, op) > 0;
    if (a->facts.low < 0 || b->facts.low < 0)
        return false;
    if (!ir_is_constant(b) ||
        (op->opcode == IR_SHR ? b->facts.low >= 8 * dtype_size(op->type.dtype) : b->facts.low == 0))
        return !needs_low && substitute(p, *goal, op, a, 0);
    wide divisor = op->opcode == IR_SHR ? (wide)1 << (int)b->facts.low : b->facts.low;
    struct linear known = {.constant = needs_low ? divisor - 1 : 0};
    add_term(&known, op, needs_low ? divisor : -divisor);
    add_value(&known, a, needs_low ? -1 : 1, 0);
    return eliminate(p, goal, op, &known);
}

static bool by_counter(struct prover *p, const struct linear *goal, const struct ir_op *op)
{
    const struct ir_op *loop = op->region->owner;
    if (loop->opcode != IR_FOR || op->attributes.index != 0)
        return false;
    if (coefficient_of(goal, op) > 0)
        return substitute(p, *goal, op, loop->operands[0], 0);
    const struct ir_op *limit = loop->operands[1];
    int zeros = op->facts.zeros < limit->facts.zeros ? op->facts.zeros : limit->facts.zeros;
    return substitute(p, *goal, op, limit, -((wide)1 << zeros));
}

static bool by_meaning(struct prover *p, const struct linear *goal, const struct ir_op *op)
{
    bool needs_low = coefficient_of(goal, op) > 0;
    struct ir_op *const *x = op->operands;
    switch (op->opcode) {
    case IR_MIN:
    case IR_MAX:
        if (needs_low == (op->opcode == IR_MAX))
            return substitute(p, *goal, op, x[1], 0) || substitute(p, *goal, op, x[0], 0);
        return substitute(p, *goal, op, x[1], 0) && substitute(p, *goal, op, x[0], 0);
    case IR_SELECT:
        return by_cases(p, goal, op);
    case IR_DIV:
    case IR_SHR:
        return by_quotient(p, goal, op);
    case IR_REM:
        return !needs_low && ((x[1]->facts.low > 0 && substitute(p, *goal, op, x[1], -1)) ||
                              (x[0]->facts.low >= 0 && substitute(p, *goal, op, x[0], 0)));
    case IR_AND:
        return !needs_low && ((x[1]->facts.low >= 0 && substitute(p, *goal, op, x[1], 0)) ||
                              (x[0]->facts.low >= 0 && substitute(p, *goal, op, x[0], 0)));
    case IR_KNOWN:
        return substitute(p, *goal, op, x[0], 0);
    case IR_ARGUMENT:
        return by_counter(p, goal, op);
    default:
        return is_linear(op) && by_unwrapping(p, goal, op);
    }
}

static bool by_hypothesis(struct prover *p, const struct linear *goal, const struct ir_op *op)
{
    for (int k = 0; k < p->count; k++) {
        struct hypothesis *hypothesis = &p->hypotheses[k];
        if (hypothesis->in_use)
            continue;
        hypothesis->in_use = true;
        bool holds = eliminate(p, goal, op, &hypothesis->form);
        hypothesis->in_use = false;
        if (holds)
            return true;
    }
    return false;
}

// Divides by the coefficients' common factor, rounding the constant down.
static void reduce(struct linear *form)
{
    int64_t factor = 0;
    for (int k = 0; k < form->count; k++)
        for (int64_t other = form->terms[k].coefficient; other;) {
            int64_t rest = factor % other;
            factor = other;
            other = rest;
        }
    factor = factor < 0 ? -factor : factor;
    if (factor < 2)
        return;
    for (int k = 0; k < form->count; k++)
        form->terms[k].coefficient /= factor;
    form->constant = form->constant / factor - (form->constant % factor < 0);
}

// The newest term; but a minimum or maximum that must be split into its cases, which loses nothing,
// goes before one for which the search must pick an operand.
static const struct term *choose_term(const struct linear *goal)
{
    const struct term *newest = goal->terms, *split = NULL;
    for (const struct term *term = goal->terms; term < goal->terms + goal->count; term++) {
        newest = term->op->id > newest->op->id ? term : newest;
        if (term->op->opcode == (term->coefficient > 0 ? IR_MIN : IR_MAX))
            split = term;
    }
    return split && newest->op->opcode == (newest->coefficient > 0 ? IR_MAX : IR_MIN) ? split
                                                                                      : newest;
}

static bool prove_form(struct prover *p, struct linear goal)
{
    if (goal.count < 0)
        return false;
    reduce(&goal);
    wide low = goal.constant, high = goal.constant;
    for (const struct term *term = goal.terms; term < goal.terms + goal.count; term++) {
        struct ir_facts facts = term->op->facts;
        low += term->coefficient * (term->coefficient > 0 ? facts.low : facts.high);
        high += term->coefficient * (term->coefficient > 0 ? facts.high : facts.low);
    }
    if (low >= 0 || high < 0 || p->depth == MAX_DEPTH || p->steps++ > MAX_STEPS)
        return low >= 0;

    const struct term *chosen = choose_term(&goal);
    const struct ir_op *op = chosen->op;
    struct linear bounded = goal;
    add_term(&bounded, op, -chosen->coefficient);
    add_constant(&bounded, chosen->coefficient > 0 ? op->facts.low : op->facts.high,
                 chosen->coefficient);
    p->depth++;
    bool holds = by_hypothesis(p, &goal, op) || by_meaning(p, &goal, op) || prove_form(p, bounded);
    p->depth--;
    return holds;
}

static bool prove_comparison(struct prover *p, const struct ir_op *op, bool truth)
{
    if (op->opcode == IR_LT || op->opcode == IR_LE)
        return prove_form(p, inequality(op, truth));
    const struct ir_op *a = op->operands[0], *b = op->operands[1];
    if ((op->opcode == IR_EQ) == truth)
        return prove_form(p, difference(a, 0, b)) && prove_form(p, difference(b, 0, a));
    return prove_form(p, difference(a, 1, b)) || prove_form(p, difference(b, 1, a));
}

static bool prove_condition(struct prover *p, const struct ir_op *condition, bool truth, int depth)
{
    condition = strip(condition, &truth);
    if (condition->facts.low == condition->facts.high)
        return condition->facts.low == truth;
    for (int k = 0; k < p->count; k++)
        if (p->hypotheses[k].condition == condition && p->hypotheses[k].truth == truth)
            return true;
    if (depth > MAX_DEPTH || p->steps++ > MAX_STEPS)
        return false;

    struct ir_op *const *operands = condition->operands;
    if (condition->opcode == IR_BROADCAST || condition->opcode == IR_RESHAPE)
        return prove_condition(p, operands[0], truth, depth + 1);
    if (condition->opcode == (truth ? IR_AND : IR_OR))
        return prove_condition(p, operands[0], truth, depth + 1) &&
               prove_condition(p, operands[1], truth, depth + 1);
    if (condition->opcode != (truth ? IR_OR : IR_AND))
        return compares_integers(condition) && prove_comparison(p, condition, truth);

    int count = p->count;
    suppose(p, operands[0], !truth, 0);
    bool holds = prove_condition(p, operands[1], truth, depth + 1);
    p->count = count;
    return holds || prove_condition(p, operands[0], truth, depth + 1);
}

// Supposes what is nearest to the cursor first, and the signature's conditions last.
static void start(struct prover *p, const struct ir_function *f)
{
    p->steps = p->depth = p->count = 0;
    if (f->ignore_context)
        return;
    for (const struct ir_region *region = f->cursor; p->count < MAX_HYPOTHESES - 8;) {
        int older = region->assumption_count > RECENT ? region->assumption_count - RECENT : 0;
        for (int k = region->assumption_count - 1; k >= older; k--)
            suppose(p, region->assumptions[k], true, 0);
        const struct ir_op *owner = region->owner;
        if (!owner) {
            for (int k = 0; k < older && k < RECENT; k++)
                suppose(p, region->assumptions[k], true, 0);
            return;
        }
        if (owner->opcode == IR_IF)
            suppose(p, owner->operands[0], region == owner->regions[0], 0);
        region = owner->region;
    }
}

bool ir_prove(const struct ir_function *f, const struct ir_op *condition, bool truth)
{
    struct prover p;
    start(&p, f);
    return prove_condition(&p, condition, truth, 0);
}

bool ir_prove_order(const struct ir_function *f, const struct ir_op *a, int gap,
                    const struct ir_op *b)
{
    if (a->facts.high + gap <= b->facts.low)
        return true;
    struct prover p;
    start(&p, f);
    return prove_form(&p, difference(a, gap, b));
}
