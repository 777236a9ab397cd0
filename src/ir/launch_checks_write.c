#include "ir/launch_checks.h"

enum { UNKNOWN = -1, MAX_DEPTH = 200 };

static int code_of(enum ir_opcode opcode)
{
    for (int code = 0; code < launch_check_opcode_count; code++)
        if (launch_check_opcodes[code] == opcode)
            return code;
    return UNKNOWN;
}

static int add_step(struct launch_check_writer *w, enum ir_opcode opcode,
                    struct launch_check_step step, int count)
{
    struct plan *plan = w->f->plan;
    int code = code_of(opcode);
    if (code == UNKNOWN || plan->step_count == LAUNCH_CHECK_MAX_STEPS)
        return UNKNOWN;
    bool computes_floats = count > 0 && ir_opcodes[opcode].form != IR_FORM_COMPARE &&
                           (dtype_is_float(step.dtype) || dtype_is_float(step.operand_dtype));
    for (int k = 0; k < count; k++) {
        if (step.operands[k] == UNKNOWN)
            return UNKNOWN;
        step.variables |= plan->steps[step.operands[k]].variables;
        computes_floats |= w->computes_floats[step.operands[k]];
    }
    w->computes_floats[plan->step_count] = computes_floats;
    step.code = (uint8_t)code;
    ARENA_PUSH(w->f->arena, plan->steps, plan->step_count, step);
    return plan->step_count - 1;
}

static int add_logic(struct launch_check_writer *w, enum ir_opcode opcode, int a, int b)
{
    return add_step(
        w, opcode,
        (struct launch_check_step){.dtype = TG_BOOL, .operand_dtype = TG_BOOL, .operands = {a, b}},
        2);
}

static int step_of(struct launch_check_writer *w, const struct ir_op *op, int depth);

static int add_loop_step(struct launch_check_writer *w, const struct ir_op *loop,
                         enum ir_opcode opcode, int depth)
{
    tg_dtype dtype = loop->operands[0]->type.dtype;
    struct launch_check_step step = {.dtype = (uint8_t)(opcode == IR_FOR ? TG_BOOL : dtype),
                                     .operand_dtype = (uint8_t)dtype};
    for (int k = 0; k < 3; k++)
        step.operands[k] = step_of(w, loop->operands[k], depth + 1);
    if (opcode == IR_FOR) {
        int counter = step_of(w, loop->regions[0]->arguments[0], depth + 1);
        if (counter == UNKNOWN)
            return UNKNOWN;
        step.index = w->f->plan->steps[counter].index;
    } else if (TG_MAX_RANK + w->loop_count < LAUNCH_CHECK_MAX_VARIABLES) {
        step.index = TG_MAX_RANK + w->loop_count++;
    } else {
        return UNKNOWN;
    }
    step.variables = UINT64_C(1) << step.index;
    return add_step(w, opcode, step, 3);
}

static int add_op(struct launch_check_writer *w, const struct ir_op *op, int depth)
{
    if (op->opcode == IR_FOR)
        return add_loop_step(w, op, IR_FOR, depth);
    if (op->opcode == IR_KNOWN)
        return step_of(w, op->operands[0], depth + 1);
    if (op->opcode == IR_ARGUMENT) {
        const struct ir_op *loop = op->region->owner;
        bool is_counter = loop->opcode == IR_FOR && op->attributes.index == 0;
        return is_counter ? add_loop_step(w, loop, IR_ARGUMENT, depth) : UNKNOWN;
    }
    if (op->type.rank || op->attributes.fast || op->opcode == IR_CHECK ||
        code_of(op->opcode) == UNKNOWN)
        return UNKNOWN;
    struct launch_check_step step = {.dtype = (uint8_t)op->type.dtype,
                                     .index = op->attributes.index,
                                     .bits = op->attributes.bits};
    for (int k = 0; k < op->operand_count; k++)
        if ((step.operands[k] = step_of(w, op->operands[k], depth + 1)) == UNKNOWN)
            return UNKNOWN;
    step.operand_dtype =
        (uint8_t)(op->operand_count ? op->operands[0]->type.dtype : op->type.dtype);
    if (op->opcode == IR_PROGRAM_ID)
        step.variables = UINT64_C(1) << step.index;
    return add_step(w, op->opcode, step, op->operand_count);
}

static int step_of(struct launch_check_writer *w, const struct ir_op *op, int depth)
{
    const int *known = table_find(&w->steps, &op->id, sizeof op->id);
    if (known)
        return *known;
    int step = depth > MAX_DEPTH ? UNKNOWN : add_op(w, op, depth);
    *table_slot(w->f->arena, &w->steps, &op->id, sizeof op->id) =
        arena_copy(w->f->arena, &step, 1, sizeof step);
    return step;
}

// The step that says whether a program reaches the cursor.
static int add_reach(struct launch_check_writer *w)
{
    int always = add_step(
        w, IR_CONSTANT,
        (struct launch_check_step){.dtype = TG_BOOL, .operand_dtype = TG_BOOL, .bits = 1}, 0);
    int reach = always;
    for (const struct ir_region *region = w->f->cursor; region->owner;
         region = region->owner->region) {
        const struct ir_op *owner = region->owner;
        int enters = step_of(w, owner->opcode == IR_IF ? owner->operands[0] : owner, 0);
        if (region == owner->regions[1])
            enters = add_logic(w, IR_XOR, enters, always);
        reach = reach == always ? enters : add_logic(w, IR_AND, reach, enters);
    }
    return reach;
}

enum launch_check_verdict launch_check_add(struct launch_check_writer *w, int site,
                                           struct ir_op *const *operands)
{
    struct plan *plan = w->f->plan;
    int step_count = plan->step_count, loop_count = w->loop_count;
    struct launch_check_step check = {.dtype = TG_BOOL, .operand_dtype = TG_BOOL, .index = site};
    for (int k = 0; k < 3; k++)
        check.operands[k] = step_of(w, operands[k], 0);
    int reach = check.operands[0] == UNKNOWN ? UNKNOWN : add_reach(w);
    if (reach != UNKNOWN) {
        check.bits = (uint64_t)reach;
        check.variables = plan->steps[reach].variables;
        if (add_step(w, IR_CHECK, check, 3) != UNKNOWN)
            return w->computes_floats[check.operands[0]] || w->computes_floats[reach]
                       ? LAUNCH_CHECKS_BY_FLOATS
                       : LAUNCH_CHECKS_BY_INTEGERS;
    }
    plan->step_count = step_count;
    w->loop_count = loop_count;
    w->steps = (struct table){0};
    return LAUNCH_CANNOT_CHECK;
}
