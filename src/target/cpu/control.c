// Compiles if, for and loop. Each result or carried value has a home, into which regions copy
// what they yield, unless it was computed there.
#include "target/cpu/compiler.h"

struct jump_step {
    step_function *run;
    int32_t distance; // in bytes, from this step
    int32_t condition;
};

struct count_step {
    struct jump_step jump;
    tg_dtype dtype;
    int32_t first, limit, step;
    int32_t counter, room, stride; // slots; `room` holds the limit less the counter
};

static const void *jump_from(const struct jump_step *step)
{
    return (const char *)step + step->distance;
}

static const void *run_jump(const void *code, char *scratch)
{
    (void)scratch;
    return jump_from(code);
}

static const void *run_jump_if(const void *code, char *scratch)
{
    const struct jump_step *step = code;
    return scratch[step->condition] ? jump_from(step) : step + 1;
}

static const void *run_jump_unless(const void *code, char *scratch)
{
    const struct jump_step *step = code;
    return scratch[step->condition] ? step + 1 : jump_from(step);
}

static wide integer_at(const char *element, tg_dtype dtype)
{
    if (dtype == TG_I32)
        return ELEMENT_AT(const i32, element);
    return dtype_integer_value(dtype, element_read(element, dtype_size(dtype)));
}

static const void *run_count_first(const void *code, char *scratch)
{
    const struct count_step *step = code;
    wide first = integer_at(scratch + step->first, step->dtype);
    wide limit = integer_at(scratch + step->limit, step->dtype);
    wide stride = integer_at(scratch + step->step, step->dtype);
    if (first >= limit || stride <= 0)
        return jump_from(&step->jump);
    ELEMENT_AT(u64, scratch + step->counter) = (u64)first;
    ELEMENT_AT(u64, scratch + step->room) = (u64)(limit - first);
    ELEMENT_AT(u64, scratch + step->stride) = (u64)stride;
    return step + 1;
}

static const void *run_count_next(const void *code, char *scratch)
{
    const struct count_step *step = code;
    u64 stride = ELEMENT_AT(u64, scratch + step->stride);
    if (!scratch[step->jump.condition] || ELEMENT_AT(u64, scratch + step->room) <= stride)
        return step + 1;
    ELEMENT_AT(u64, scratch + step->room) -= stride;
    ELEMENT_AT(u64, scratch + step->counter) += stride;
    return jump_from(&step->jump);
}

// Makes the jump that was emitted at `place` land on the next step.
static void land(struct compiler *c, size_t place)
{
    int32_t distance = (int32_t)(c->body.size - place);
    memcpy(c->body.bytes + place + offsetof(struct jump_step, distance), &distance,
           sizeof distance);
}

static size_t emit_jump(struct compiler *c, step_function *run, int32_t condition)
{
    struct jump_step step = {run, 0, condition};
    EMIT(c, step);
    return c->body.size - sizeof step;
}

static void reserve(struct compiler *c, const struct ir_op *op, struct value home)
{
    int end = c->lifetimes[op->id].end;
    if (home.storage->reserved_until < end)
        home.storage->reserved_until = end;
}

// Leaves the position at the region's end, where its yields are used.
static void compile_inside(struct compiler *c, const struct ir_region *region)
{
    c->position++;
    cpu_compile_region(c, region);
    c->position++;
    c->op = region->owner;
}

static void compile_branch(struct compiler *c, const struct ir_region *region,
                           const struct value *homes)
{
    compile_inside(c, region);
    for (int k = 0; k < region->owner->result_count; k++)
        cpu_copy(c, homes[k], c->values[region->yields[k]->id]);
}

void cpu_compile_if(struct compiler *c, const struct ir_op *op)
{
    struct value *homes = ARENA_NEW(c->arena, struct value, op->result_count);
    for (int k = 0; k < op->result_count; k++) {
        homes[k] = cpu_new_value(c, op->results[k]->type);
        reserve(c, op, homes[k]);
    }
    size_t jump = emit_jump(c, run_jump_unless, operand_value(c, op, 0).offset);
    compile_branch(c, op->regions[0], homes);
    if (op->regions[1] && (op->regions[1]->first || op->result_count > 0)) {
        size_t over = emit_jump(c, run_jump, 0);
        land(c, jump);
        compile_branch(c, op->regions[1], homes);
        jump = over;
    }
    land(c, jump);
    for (int k = 0; k < op->result_count; k++)
        cpu_bind(c, op->results[k], homes[k]);
}

static bool lies_in_any(struct value value, const struct value *homes, int count)
{
    for (int k = 0; k < count; k++)
        if (homes[k].storage == value.storage)
            return true;
    return false;
}

// An initial value that nothing else needs becomes the home.
static struct value *make_homes(struct compiler *c, const struct ir_op *op, int count)
{
    struct value *homes = ARENA_NEW(c->arena, struct value, count);
    for (int k = 0; k < count; k++) {
        struct value initial = operand_value(c, op, ir_first_carried_operand(op) + k);
        bool reuses = cpu_is_spent(c, initial) && !lies_in_any(initial, homes, k);
        homes[k] = reuses ? initial : cpu_duplicate(c, initial);
        reserve(c, op, homes[k]);
    }
    for (int k = 0; k < count; k++)
        cpu_bind(c, op->regions[0]->arguments[ir_first_carried_argument(op) + k], homes[k]);
    return homes;
}

// Copies the yields home as if all at once, and returns where the one that says to go on is.
static int32_t carry_yields(struct compiler *c, const struct ir_region *region,
                            const struct value *homes, int count)
{
    struct value *yields = ARENA_NEW(c->arena, struct value, count + 1);
    for (int k = 0; k <= count; k++) {
        yields[k] = c->values[region->yields[k]->id];
        bool is_home = k > 0 && value_is_same(yields[k], homes[k - 1]);
        if (!is_home && lies_in_any(yields[k], homes, count))
            yields[k] = cpu_duplicate(c, yields[k]);
    }
    for (int k = 0; k < count; k++)
        if (!value_is_same(yields[k + 1], homes[k]))
            cpu_copy(c, homes[k], yields[k + 1]);
    return yields[0].offset;
}

static struct count_step begin_count(struct compiler *c, const struct ir_op *op)
{
    struct value counter = cpu_new_value(c, op->operands[0]->type);
    struct count_step step = {.jump = {.run = run_count_first},
                              .dtype = counter.type.dtype,
                              .first = operand_value(c, op, 0).offset,
                              .limit = operand_value(c, op, 1).offset,
                              .step = operand_value(c, op, 2).offset,
                              .counter = counter.offset};
    step.room = cpu_new_value(c, ir_scalar(TG_U64)).offset;
    step.stride = cpu_new_value(c, ir_scalar(TG_U64)).offset;
    cpu_bind(c, op->regions[0]->arguments[0], counter);
    EMIT(c, step);
    return step;
}

void cpu_compile_loop(struct compiler *c, const struct ir_op *op)
{
    int count = op->operand_count - ir_first_carried_operand(op);
    const struct value *homes = make_homes(c, op, count);
    struct count_step step = {0};
    if (op->opcode == IR_FOR)
        step = begin_count(c, op);
    size_t top = c->body.size;
    compile_inside(c, op->regions[0]);
    step.jump.condition = carry_yields(c, op->regions[0], homes, count);
    step.jump.distance = -(int32_t)(c->body.size - top);
    if (op->opcode == IR_FOR) {
        step.jump.run = run_count_next;
        EMIT(c, step);
        land(c, top - sizeof step);
    } else {
        step.jump.run = run_jump_if;
        EMIT(c, step.jump);
    }
    for (int k = 0; k < op->result_count; k++)
        cpu_bind(c, op->results[k], homes[k]);
}
