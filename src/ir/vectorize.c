// Both sides of a branch run, and a loop runs while any element is in it. A mask keeps the others
// from memory and from checks.
#include "ir/vectorize.h"

struct copy {
    struct ir_op *op;
    bool varies; // it was a scalar, and is now a tile with a value for each element
};

struct vectorizer {
    struct ir_function *f;
    struct ir_type shape;
    struct table copies; // by the id of an old value
    struct ir_op *mask;
    struct ir_op *is_sound; // the elements that have failed no check in this iteration
};

static void copy_region(struct vectorizer *v, const struct ir_region *region);

static _Noreturn void refuse(const struct vectorizer *v, const struct ir_op *op)
{
    source_error(v->f->arena, op->location,
                 "keep to scalars and single elements; or take the whole tile, as `auto`",
                 "a function that is applied to each element of a tile cannot %s",
                 op->opcode == IR_PRINT ? "print" : "work on tiles or sections");
}

static struct copy copy_of(const struct vectorizer *v, struct ir_op *old)
{
    const struct copy *copy = table_find(&v->copies, &old->id, sizeof old->id);
    return copy ? *copy : (struct copy){old, false};
}

static void set(struct vectorizer *v, const struct ir_op *old, struct ir_op *op, bool varies)
{
    struct copy copy = {varies ? ir_broadcast(v->f, op, v->shape) : op, varies};
    *table_slot(v->f->arena, &v->copies, &old->id, sizeof old->id) =
        arena_copy(v->f->arena, &copy, 1, sizeof copy);
}

// The copy of a scalar, as a tile.
static struct ir_op *tile_of(struct vectorizer *v, const struct ir_op *user, struct ir_op *old)
{
    if (old->type.rank)
        refuse(v, user);
    return ir_broadcast(v->f, copy_of(v, old).op, v->shape);
}

static struct ir_op *any(struct ir_function *f, struct ir_op *mask)
{
    for (int axis = 0; axis < mask->type.rank; axis++)
        mask = ir_combine(f, IR_REDUCE, mask, axis, IR_OR);
    return ir_reshape(f, mask, ir_scalar(TG_BOOL));
}

static void copy_if(struct vectorizer *v, const struct ir_op *op)
{
    struct ir_function *f = v->f;
    struct ir_op *outer = v->mask;
    struct copy condition = copy_of(v, op->operands[0]);
    for (int side = 0; side < 2; side++) {
        v->mask = ir_binary(f, IR_AND, outer, side ? ir_not(f, condition.op) : condition.op);
        copy_region(v, op->regions[side]);
    }
    v->mask = outer;
    for (int k = 0; k < op->result_count; k++) {
        struct copy a = copy_of(v, op->regions[0]->yields[k]),
                    b = copy_of(v, op->regions[1]->yields[k]);
        bool varies = condition.varies || a.varies || b.varies;
        if (varies && op->results[k]->type.rank)
            refuse(v, op);
        set(v, op->results[k], ir_select(f, condition.op, a.op, b.op), varies);
    }
}

static void carry_values(struct vectorizer *v, const struct ir_op *op, struct ir_op *loop,
                         struct ir_op *const *initial)
{
    struct ir_op *const *arguments = op->regions[0]->arguments + ir_first_carried_argument(op);
    for (int k = 0; k < op->result_count; k++)
        set(v, arguments[k], ir_carry(v->f, loop, initial[k]), true);
}

// A for that all elements go through together stays one.
static void copy_even_for(struct vectorizer *v, const struct ir_op *op,
                          struct ir_op *const *initial)
{
    struct ir_function *f = v->f;
    const struct ir_region *body = op->regions[0];
    struct ir_op *loop =
        ir_begin_for(f, copy_of(v, op->operands[0]).op, copy_of(v, op->operands[1]).op,
                     copy_of(v, op->operands[2]).op);
    set(v, body->arguments[0], f->cursor->arguments[0], false);
    carry_values(v, op, loop, initial + 3);
    v->is_sound = ir_carry(f, loop, v->is_sound);
    copy_region(v, body);
    ir_yield(f, f->cursor, ir_bool(f, true));
    for (int k = 0; k < op->result_count; k++)
        ir_yield(f, f->cursor, tile_of(v, op, body->yields[1 + k]));
    ir_yield(f, f->cursor, v->is_sound);
    ir_end(f, loop);
    for (int k = 0; k < op->result_count; k++)
        set(v, op->results[k], ir_result(f, loop, k), true);
    v->is_sound = ir_result(f, loop, op->result_count);
}

// Whether a for's counter is still below the limit after one more step. Nothing wraps.
static struct ir_op *has_room(struct ir_function *f, struct ir_op *counter, struct ir_op *limit,
                              struct ir_op *step)
{
    tg_dtype dtype = dtype_integer(tg_dtype_bits(counter->type.dtype), false);
    struct ir_op *room = ir_convert(f, ir_binary(f, IR_SUB, limit, counter), dtype);
    return ir_binary(f, IR_LT, ir_convert(f, step, dtype), room);
}

// An element that fails a check leaves the loop, which might never end on what it then reads.
static void copy_uneven_loop(struct vectorizer *v, const struct ir_op *op,
                             struct ir_op *const *operands)
{
    struct ir_function *f = v->f;
    const struct ir_region *body = op->regions[0];
    bool is_for = op->opcode == IR_FOR;
    struct ir_op *outer = v->mask, *enters = ir_broadcast(f, outer, v->shape);
    for (int k = 0; is_for && k < 2; k++)
        enters = ir_binary(f, IR_AND, enters,
                           ir_binary(f, IR_LT,
                                     k ? ir_integer(f, operands[2]->type.dtype, 0) : operands[0],
                                     operands[1 + k]));
    struct ir_op *loop = ir_begin_loop(f);
    carry_values(v, op, loop, operands + ir_first_carried_operand(op));
    v->is_sound = ir_carry(f, loop, v->is_sound);
    struct ir_op *active = v->mask = ir_carry(f, loop, enters);
    struct ir_op *counter = is_for ? ir_carry(f, loop, operands[0]) : NULL;
    if (is_for)
        set(v, body->arguments[0], counter, true);
    copy_region(v, body);

    struct ir_op *stays = ir_binary(f, IR_AND, active, v->is_sound);
    stays = ir_binary(f, IR_AND, stays, tile_of(v, op, body->yields[0]));
    if (is_for)
        stays = ir_binary(f, IR_AND, stays, has_room(f, counter, operands[1], operands[2]));
    ir_yield(f, f->cursor, any(f, stays));
    for (int k = 0; k < op->result_count; k++)
        ir_yield(
            f, f->cursor,
            ir_select(f, active, tile_of(v, op, body->yields[1 + k]), f->cursor->arguments[k]));
    ir_yield(f, f->cursor, v->is_sound);
    ir_yield(f, f->cursor, stays);
    if (is_for)
        ir_yield(f, f->cursor, ir_binary(f, IR_ADD, counter, operands[2]));
    ir_end(f, loop);
    for (int k = 0; k < op->result_count; k++)
        set(v, op->results[k], ir_result(f, loop, k), true);
    v->is_sound = ir_result(f, loop, op->result_count);
    v->mask = outer;
}

static void copy_loop(struct vectorizer *v, const struct ir_op *op)
{
    struct ir_op **operands = ARENA_NEW(v->f->arena, struct ir_op *, (size_t)op->operand_count + 1);
    bool is_even = op->opcode == IR_FOR && ir_is_integer(v->mask, 1) &&
                   ir_is_integer(op->regions[0]->yields[0], 1);
    for (int k = 0; k < op->operand_count; k++) {
        operands[k] = tile_of(v, op, op->operands[k]);
        is_even &= k >= 3 || !copy_of(v, op->operands[k]).varies;
    }
    (is_even ? copy_even_for : copy_uneven_loop)(v, op, operands);
}

static void copy_plain(struct vectorizer *v, const struct ir_op *op)
{
    struct ir_function *f = v->f;
    bool is_check = op->opcode == IR_CHECK;
    bool is_access = op->opcode == IR_GATHER || op->opcode == IR_SCATTER || op->opcode == IR_ATOMIC;
    bool varies = is_access || (is_check && v->mask->type.rank);
    for (int k = 0; k < op->operand_count; k++)
        varies |= copy_of(v, op->operands[k]).varies;
    if (op->regions[0] || op->opcode == IR_VIEW || (!ir_is_pure(op) && !is_check && !is_access) ||
        (varies && op->type.rank))
        refuse(v, op);
    struct ir_op **operands = ARENA_NEW(f->arena, struct ir_op *, (size_t)op->operand_count + 3);
    for (int k = 0; k < op->operand_count; k++) {
        struct copy copy = copy_of(v, op->operands[k]);
        bool is_one_base = is_access && k == 0 && !copy.varies && !copy.op->type.rank;
        operands[k] = varies && !is_one_base ? tile_of(v, op, op->operands[k]) : copy.op;
    }
    if (is_check)
        operands[0] = ir_binary(f, IR_OR, operands[0], ir_not(f, v->mask));
    if (is_access)
        operands[2] = ir_binary(f, IR_AND, operands[2], v->mask);
    bool has_value = op->type.dtype != DTYPE_NONE;
    struct ir_op *copy = ir_build(
        f, op->opcode, varies && has_value ? ir_retype(v->shape, op->type.dtype) : op->type,
        &op->attributes, op->operand_count, operands);
    if (is_check && !op->type.rank)
        v->is_sound = ir_binary(f, IR_AND, v->is_sound, operands[0]);
    if (has_value)
        set(v, op, copy, varies);
}

static void copy_region(struct vectorizer *v, const struct ir_region *region)
{
    IR_EACH_OP (op, region) {
        v->f->position = op->location;
        if (op->opcode == IR_IF)
            copy_if(v, op);
        else if (op->opcode == IR_FOR || op->opcode == IR_LOOP)
            copy_loop(v, op);
        else if (op->opcode == IR_KNOWN) // this and an assumption hold only under the mask
            set(v, op, copy_of(v, op->operands[0]).op, copy_of(v, op->operands[0]).varies);
        else if (op->opcode != IR_ASSUME)
            copy_plain(v, op);
    }
}

struct ir_op **ir_vectorize(struct ir_function *f, const struct ir_region *region,
                            struct ir_type shape, struct ir_op *const *arguments,
                            struct ir_op *mask)
{
    const struct location *position = f->position;
    struct vectorizer v = {.f = f,
                           .shape = shape,
                           .mask = mask,
                           .is_sound = ir_constant(f, ir_retype(shape, TG_BOOL), true)};
    for (int k = 0; k < region->argument_count; k++)
        set(&v, region->arguments[k], arguments[k], true);
    copy_region(&v, region);
    f->position = position;
    struct ir_op **results = ARENA_NEW(f->arena, struct ir_op *, (size_t)region->yield_count + 1);
    for (int k = 0; k < region->yield_count; k++)
        results[k] = tile_of(&v, region->owner, region->yields[k]);
    return results;
}
