// Tests the rules that ops "must" obey. The interpreter does not need them kept, but a GPU does.
//
// Under a toolchain that lacks a trait, a broken rule is a fault in a pass. Under the sanitizer, a
// false assumption is a fault in the kernel.
#include "target/cpu/compiler.h"

#include <math.h>

enum rule {
    RULE_DIVISOR,
    RULE_SHIFT,
    RULE_FITS,
    RULE_INSIDE,
    RULE_POSITIVE,
    RULE_NOT_NEGATIVE,
    RULE_ASSUMED,
    RULE_KNOWN,
};

static const char *const breaches[] = {
    [RULE_DIVISOR] = "an integer is divided by 0, or the lowest by -1",
    [RULE_SHIFT] = "a shift's count is not below the width",
    [RULE_FITS] = "a float does not fit the integer that it is converted to",
    [RULE_INSIDE] = "a section starts outside its view",
    [RULE_POSITIVE] = "a view's stride is not positive",
    [RULE_NOT_NEGATIVE] = "a view's extent is negative",
    [RULE_ASSUMED] = "an assumption is false",
    [RULE_KNOWN] = "a value lies outside what is known of it",
};

struct rule_step {
    step_function *run;
    enum rule rule;
    tg_status status;
    tg_dtype dtype, result_dtype;
    int32_t site, elements;
    struct element_run a, b;
    uint64_t low, high, zero_bits; // of a known value
};

static bool obeys(const struct rule_step *step, uint64_t a_bits, uint64_t b_bits)
{
    tg_dtype dtype = step->dtype;
    if (step->rule == RULE_FITS) {
        double whole = trunc(dtype_decode(dtype, a_bits));
        return whole >= (double)dtype_lowest(step->result_dtype) &&
               whole < (double)(dtype_highest(step->result_dtype) + 1);
    }
    wide a = dtype_integer_value(dtype, a_bits), b = dtype_integer_value(dtype, b_bits);
    switch (step->rule) {
    case RULE_DIVISOR:
        return b != 0 && (b != -1 || a != dtype_lowest(dtype));
    case RULE_SHIFT:
        return b >= 0 && b < tg_dtype_bits(dtype);
    case RULE_INSIDE:
        return a >= 0 && a < b;
    case RULE_NOT_NEGATIVE:
        return a >= 0;
    case RULE_KNOWN:
        return a >= dtype_integer_value(dtype, step->low) &&
               a <= dtype_integer_value(dtype, step->high) && (a_bits & step->zero_bits) == 0;
    default:
        return a > 0;
    }
}

static const void *run_rule(const void *code, char *scratch)
{
    const struct rule_step *step = code;
    const struct machine *machine = machine_of(scratch);
    int size = dtype_size(step->dtype);
    for (int32_t element = 0; element < step->elements; element++) {
        if (!obeys(step, element_read(element_of(scratch, step->a, element), size),
                   element_read(element_of(scratch, step->b, element), size))) {
            watch_fail(machine->watch, step->status, "%s: %s, in program %u",
                       machine->texts + step->site, breaches[step->rule], machine->block);
            return NULL;
        }
    }
    return step + 1;
}

static void require(struct compiler *c, enum rule rule, const struct ir_op *a,
                    const struct ir_op *b)
{
    const struct ir_op *op = c->op;
    struct rule_step step = {
        .run = run_rule,
        .rule = rule,
        .status = c->toolchain->sanitize && (rule == RULE_ASSUMED || rule == RULE_NOT_NEGATIVE)
                      ? TG_CHECK_FAILED
                      : TG_INTERNAL_ERROR,
        .dtype = a->type.dtype,
        .result_dtype = op->type.dtype,
        .site = cpu_add_site(c),
        .elements = (int32_t)ir_element_count(a->type),
    };
    step.a = cpu_element_run(c, c->values[a->id]);
    step.b = b ? cpu_element_run(c, c->values[b->id]) : step.a;
    if (rule == RULE_KNOWN) {
        step.low = dtype_wrap(step.dtype, op->facts.low);
        step.high = dtype_wrap(step.dtype, op->facts.high);
        step.zero_bits = (UINT64_C(1) << op->facts.zeros) - 1;
    }
    c->is_watched = true;
    EMIT(c, step);
}

static void check_arithmetic(struct compiler *c, const struct ir_op *op)
{
    if (!dtype_is_integer(op->type.dtype))
        return;
    if (op->opcode == IR_DIV || op->opcode == IR_REM)
        require(c, RULE_DIVISOR, op->operands[0], op->operands[1]);
    else if (op->opcode == IR_SHL || op->opcode == IR_SHR)
        require(c, RULE_SHIFT, op->operands[0], op->operands[1]);
    else if (op->opcode == IR_CONVERT && dtype_is_float(op->operands[0]->type.dtype))
        require(c, RULE_FITS, op->operands[0], NULL);
}

static void check_section(struct compiler *c, const struct ir_op *op)
{
    const struct ir_op *view = op->operands[0];
    for (int axis = 0; axis < view->type.rank; axis++) {
        require(c, RULE_NOT_NEGATIVE, view->operands[2 + axis], NULL);
        if (!c->toolchain->traits.any_section) {
            require(c, RULE_INSIDE, op->operands[2 + axis], view->operands[2 + axis]);
            require(c, RULE_POSITIVE, view->operands[2 + view->type.rank + axis], NULL);
        }
    }
}

void cpu_check_rules(struct compiler *c, const struct ir_op *op)
{
    const struct ir_traits *traits = &c->toolchain->traits;
    bool is_strict = !traits->any_arithmetic || !traits->any_section;
    if (!is_strict && !c->toolchain->sanitize)
        return;
    if (!traits->any_arithmetic)
        check_arithmetic(c, op);
    if (op->opcode == IR_LOAD || op->opcode == IR_STORE)
        check_section(c, op);
    else if (op->opcode == IR_ASSUME)
        require(c, RULE_ASSUMED, op->operands[0], NULL);
    else if (op->opcode == IR_KNOWN && is_strict)
        require(c, RULE_KNOWN, op->operands[0], NULL);
}
