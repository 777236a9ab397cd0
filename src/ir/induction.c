#include "ir/induction.h"

#include "ir/facts.h"

enum { MAX_DEPTH = 8, MAX_SLOPE = 1 << 20 };

bool is_invariant(const struct ir_op *loop, const struct ir_op *op)
{
    return op->region->depth < loop->regions[0]->depth;
}

static bool is_not(const struct ir_op *op)
{
    return op->opcode == IR_XOR && ir_is_integer(op->operands[1], 1);
}

// For a select or an if's result: its condition, and its values if that is true and if it is false.
static const struct ir_op *choice_of(const struct ir_op *op, const struct ir_op **sides)
{
    bool is_result = op->opcode == IR_RESULT && op->owner->opcode == IR_IF;
    if (!is_result && op->opcode != IR_SELECT)
        return NULL;
    for (int k = 0; k < 2; k++)
        sides[k] =
            is_result ? op->owner->regions[k]->yields[op->attributes.index] : op->operands[1 + k];
    return (is_result ? op->owner : op)->operands[0];
}

static void suppose(struct iteration *it, const struct ir_op *op, bool truth)
{
    if (it->count == MAX_PREMISES || ir_is_constant(op))
        return;
    it->premises[it->count++] = (struct premise){op, truth};
    if (is_invariant(it->loop, op))
        return;
    const struct ir_op *sides[2], *condition = choice_of(op, sides);
    if (is_not(op))
        suppose(it, op->operands[0], !truth);
    for (int k = 0; k < 2; k++) {
        if (op->opcode == (truth ? IR_AND : IR_OR))
            suppose(it, op->operands[k], truth);
        if (condition && ir_is_integer(sides[!k], !truth)) {
            suppose(it, condition, k == 0);
            suppose(it, sides[k], truth);
        }
    }
}

struct iteration iteration_where(const struct ir_op *loop, struct premise premise)
{
    struct iteration it = {.loop = loop};
    suppose(&it, premise.condition, premise.truth);
    return it;
}

struct iteration iteration_that_continues(const struct ir_op *loop)
{
    return iteration_where(loop, (struct premise){loop->regions[0]->yields[0], true});
}

static int truth_of(const struct iteration *it, const struct ir_op *op, int depth)
{
    if (ir_is_constant(op))
        return (int)op->attributes.bits;
    for (int k = 0; k < it->count; k++)
        if (it->premises[k].condition == op)
            return it->premises[k].truth;
    if (depth == MAX_DEPTH || (is_invariant(it->loop, op) && !op->type.rank))
        return TRUTH_UNKNOWN;
    const struct ir_op *sides[2], *condition = choice_of(op, sides);
    bool is_logic = op->opcode == IR_AND || op->opcode == IR_OR;
    if (!condition && !is_logic && !is_not(op) && op->opcode != IR_BROADCAST)
        return TRUTH_UNKNOWN;

    int first = truth_of(it, condition ? condition : op->operands[0], depth + 1);
    if (is_logic) {
        int second = truth_of(it, op->operands[1], depth + 1), settling = op->opcode == IR_OR;
        return first == settling || second == settling ? settling
               : first == second                       ? first
                                                       : TRUTH_UNKNOWN;
    }
    if (first == TRUTH_UNKNOWN)
        return first;
    return condition ? truth_of(it, sides[!first], depth + 1) : first != is_not(op);
}

int iteration_truth(const struct iteration *it, const struct ir_op *condition)
{
    return truth_of(it, condition, 0);
}

// Looks through the choices that the premises settle.
static const struct ir_op *resolve(const struct iteration *it, const struct ir_op *op)
{
    while (!is_invariant(it->loop, op)) {
        const struct ir_op *sides[2], *condition = choice_of(op, sides);
        int truth = condition ? iteration_truth(it, condition) : TRUTH_UNKNOWN;
        if (truth == TRUTH_UNKNOWN && op->opcode != IR_KNOWN)
            break;
        op = op->opcode == IR_KNOWN ? op->operands[0] : sides[!truth];
    }
    return op;
}

static bool skips_region(const struct iteration *it, const struct ir_region *region)
{
    IR_EACH_OP (op, region)
        if (!iteration_skips(it, op))
            return false;
    return true;
}

bool iteration_skips(const struct iteration *it, const struct ir_op *op)
{
    if (op->opcode != IR_IF)
        return op->opcode == IR_ASSUME || (ir_is_pure(op) && ir_form_of(op) != IR_FORM_TILE);
    int truth = iteration_truth(it, op->operands[0]);
    return (truth == 0 || skips_region(it, op->regions[0])) &&
           (truth == 1 || skips_region(it, op->regions[1]));
}

bool iteration_is_empty(const struct iteration *it)
{
    return skips_region(it, it->loop->regions[0]);
}

bool iteration_keeps(const struct iteration *it, int index)
{
    const struct ir_region *body = it->loop->regions[0];
    return resolve(it, body->yields[1 + index]) ==
           body->arguments[ir_first_carried_argument(it->loop) + index];
}

static bool is_invariant_scalar(const struct ir_op *loop, const struct ir_op *op)
{
    if (op->opcode == IR_BROADCAST)
        op = op->operands[0];
    return ir_is_constant(op) || (!op->type.rank && is_invariant(loop, op));
}

static bool add_slope(const struct iteration *it, const struct ir_op *op,
                      const struct ir_op *argument, wide scale, int depth, wide *slope)
{
    op = resolve(it, op);
    *slope += op == argument ? scale : 0;
    if (op == argument || is_invariant_scalar(it->loop, op))
        return true;
    if (depth == MAX_DEPTH || is_invariant(it->loop, op))
        return false;
    struct ir_op *const *x = op->operands;
    if (op->opcode == IR_ADD || op->opcode == IR_SUB)
        return add_slope(it, x[0], argument, scale, depth + 1, slope) &&
               add_slope(it, x[1], argument, op->opcode == IR_ADD ? scale : -scale, depth + 1,
                         slope);
    if (op->opcode == IR_NEG)
        scale = -scale;
    else if (op->opcode == IR_MUL && ir_is_constant(x[1]))
        scale *= ir_integer_value(x[1]);
    else
        return false;
    return scale <= MAX_SLOPE && scale >= -MAX_SLOPE &&
           add_slope(it, x[0], argument, scale, depth + 1, slope);
}

bool affine_slope(const struct iteration *it, const struct ir_op *op, const struct ir_op *argument,
                  wide *slope)
{
    *slope = 0;
    return dtype_in(op->type.dtype, DTYPES_INTEGER) && add_slope(it, op, argument, 1, 0, slope);
}

struct ir_op *affine_value(struct ir_rewriter *r, const struct iteration *it,
                           const struct ir_op *op, struct ir_op *value)
{
    op = resolve(it, op);
    if (ir_is_constant(op))
        return ir_constant(r->f, ir_scalar(op->type.dtype), op->attributes.bits);
    if (is_invariant_scalar(it->loop, op))
        return ir_mapped(r, op->opcode == IR_BROADCAST ? op->operands[0] : op);
    if (op->opcode == IR_ARGUMENT)
        return value;
    struct ir_op *a = affine_value(r, it, op->operands[0], value);
    if (op->opcode == IR_NEG)
        return ir_unary(r->f, IR_NEG, a);
    return ir_binary(r->f, op->opcode, a, affine_value(r, it, op->operands[1], value));
}

bool is_induction(const struct ir_op *loop, int index)
{
    const struct ir_region *body = loop->regions[0];
    const struct ir_op *argument = body->arguments[ir_first_carried_argument(loop) + index];
    struct iteration it = iteration_that_continues(loop);
    wide slope;
    return body->yields[1 + index] != argument &&
           affine_slope(&it, body->yields[1 + index], argument, &slope) && slope == 1;
}

struct ir_op *induction_stride(struct ir_rewriter *r, const struct ir_op *loop, int index)
{
    struct iteration it = iteration_that_continues(loop);
    const struct ir_op *next = loop->regions[0]->yields[1 + index];
    return affine_value(r, &it, next, ir_integer(r->f, next->type.dtype, 0));
}

bool bound_of(const struct ir_op *loop, struct premise premise, const struct ir_op *argument,
              struct bound *bound)
{
    const struct ir_op *op = premise.condition;
    if (ir_form_of(op) != IR_FORM_COMPARE || op->opcode == (premise.truth ? IR_EQ : IR_NE))
        return false;
    int side = is_invariant(loop, op->operands[0]);
    *bound = (struct bound){.premise = premise,
                            .moving = op->operands[side],
                            .fixed = op->operands[!side],
                            .is_unequal = op->opcode == IR_EQ || op->opcode == IR_NE,
                            .is_upper = premise.truth != side,
                            .is_strict = premise.truth == (op->opcode == IR_LT)};
    return is_invariant(loop, bound->fixed) &&
           affine_slope(&(struct iteration){.loop = loop}, bound->moving, argument,
                        &bound->slope) &&
           bound->slope;
}

struct ir_op *floor_divide(struct ir_function *f, struct ir_op *a, wide divisor)
{
    struct ir_op *is_below = ir_binary_with(f, IR_LT, ir_binary_with(f, IR_REM, a, divisor), 0);
    return ir_binary(f, IR_SUB, ir_binary_with(f, IR_DIV, a, divisor),
                     ir_convert(f, is_below, TG_I64));
}

struct ir_op *counter_from(struct ir_function *f, struct ir_op *first, struct ir_op *bound,
                           wide step)
{
    first = ir_convert(f, first, TG_I64);
    struct ir_op *distance = ir_binary_with(
        f, IR_MAX, ir_binary(f, IR_SUB, ir_binary_with(f, IR_MIN, bound, INT32_MAX), first), 0);
    distance = ir_binary_with(
        f, IR_MUL, ir_binary_with(f, IR_DIV, ir_binary_with(f, IR_ADD, distance, step - 1), step),
        step);
    return ir_convert(
        f, ir_binary_with(f, IR_MIN, ir_binary(f, IR_ADD, first, distance), INT32_MAX), TG_I32);
}

struct ir_op *with_facts(struct ir_function *f, struct ir_op *value, struct ir_facts facts)
{
    bool is_news = facts.low > value->facts.low || facts.high < value->facts.high ||
                   facts.zeros > value->facts.zeros;
    return is_news ? ir_known(f, value, facts_both(value->facts, facts)) : value;
}
