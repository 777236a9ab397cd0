// Makes ops and regions, and puts each where it belongs.
#include "ir/build.h"

#include "ir/facts.h"
#include "ir/simplify.h"

#include <stddef.h>

enum { MAX_PURE_OPERANDS = 2 + 2 * TG_MAX_RANK };

struct ir_function *ir_function_new(struct arena *arena, const char *name,
                                    const struct location *location)
{
    struct ir_function *f = ARENA_NEW(arena, struct ir_function, 1);
    *f = (struct ir_function){.arena = arena,
                              .name = name,
                              .location = location,
                              .body = ARENA_NEW(arena, struct ir_region, 1),
                              .chain_count = IR_CHAIN_FIRST_FREE,
                              .plan = ARENA_NEW(arena, struct plan, 1),
                              .optimize = true,
                              .position = location};
    f->cursor = f->body;
    return f;
}

static struct ir_op *new_op(struct ir_function *f, enum ir_opcode opcode, struct ir_type type,
                            struct ir_region *region)
{
    if (f->op_count >= IR_MAX_OPS)
        source_error(f->arena, f->position, "use loops in the place of repeated calls",
                     "the kernel is too large: the limit on inlining is %d operations", IR_MAX_OPS);
    struct ir_op *op = ARENA_NEW(f->arena, struct ir_op, 1);
    *op = (struct ir_op){.opcode = opcode,
                         .id = f->op_count++,
                         .type = type,
                         .region = region,
                         .location = f->position,
                         .facts = facts_any(type.dtype)};
    return op;
}

static void append(struct ir_op *op)
{
    struct ir_region *region = op->region;
    *(region->last ? &region->last->next : &region->first) = op;
    region->last = op;
}

bool ir_region_is_open(const struct ir_function *f, const struct ir_region *region)
{
    const struct ir_region *around = f->cursor;
    while (around->depth > region->depth)
        around = around->owner->region;
    return around == region;
}

// An op with regions joins its list only when it ends, so the end of any region around the cursor
// comes before the cursor. Tiles stay where they are written, as moving one costs registers.
static struct ir_region *home_of(const struct ir_function *f, const struct ir_op *op)
{
    if (ir_form_of(op) == IR_FORM_LEAF && op->opcode != IR_IOTA)
        return f->body;
    if (!f->optimize || !ir_is_pure(op) || (op->type.rank && op->opcode != IR_VIEW))
        return f->cursor;
    struct ir_region *home = f->body;
    for (int k = 0; k < op->operand_count; k++)
        if (op->operands[k]->region->depth > home->depth)
            home = op->operands[k]->region;
    return home;
}

static void **known_slot(struct ir_function *f, const struct ir_op *op)
{
    struct key {
        struct ir_attributes attributes;
        struct ir_type type;
        int32_t opcode;
        int32_t operands[MAX_PURE_OPERANDS];
    } key = {op->attributes, op->type, (int32_t)op->opcode, {0}};
    for (int k = 0; k < op->operand_count; k++)
        key.operands[k] = op->operands[k]->id;
    size_t size = offsetof(struct key, operands) + sizeof(int32_t) * (size_t)op->operand_count;
    return table_slot(f->arena, &f->known_ops, &key, size);
}

static bool commutes(const struct ir_op *op)
{
    enum ir_opcode code = op->opcode;
    return (code == IR_ADD || code == IR_MUL || code == IR_AND || code == IR_OR || code == IR_XOR ||
            code == IR_EQ || code == IR_NE) &&
           !dtype_is_float(op->operands[0]->type.dtype);
}

struct ir_op *ir_build(struct ir_function *f, enum ir_opcode opcode, struct ir_type type,
                       const struct ir_attributes *attributes, int count,
                       struct ir_op *const *operands)
{
    struct ir_op draft = {
        .opcode = opcode,
        .type = type,
        .operand_count = count,
        .operands = arena_copy(f->arena, operands, (size_t)count, sizeof(struct ir_op *))};
    if (attributes)
        draft.attributes = *attributes;
    enum ir_form form = ir_form_of(&draft);
    if (f->fast_math && dtype_is_float(type.dtype) &&
        (form == IR_FORM_MAP || form == IR_FORM_MATH || form == IR_FORM_TILE))
        draft.attributes.fast = 1;
    if (count == 2 && commutes(&draft) && ir_is_constant(operands[0])) {
        draft.operands[0] = operands[1];
        draft.operands[1] = operands[0];
    }
    draft.facts = facts_derive(&draft);
    struct ir_op *simpler = ir_simplify(f, &draft);
    if (simpler)
        return simpler;

    bool is_shared = form == IR_FORM_LEAF || (f->optimize && ir_is_pure(&draft));
    void **known = is_shared ? known_slot(f, &draft) : NULL;
    if (known && *known && ir_region_is_open(f, ((struct ir_op *)*known)->region))
        return *known;

    struct ir_op *op = new_op(f, opcode, type, home_of(f, &draft));
    op->attributes = draft.attributes;
    op->operand_count = count;
    op->operands = draft.operands;
    op->facts = draft.facts;
    append(op);
    if (known)
        *known = op;
    if (opcode == IR_ASSUME)
        ARENA_PUSH(f->arena, op->region->assumptions, op->region->assumption_count, operands[0]);
    return op;
}

// Not NULL, to which C lets nothing be added, not even 0.
static struct ir_op **empty_list(struct ir_function *f)
{
    return arena_grow(f->arena, NULL, 0, sizeof(struct ir_op *));
}

static struct ir_op *begin(struct ir_function *f, enum ir_opcode opcode, struct ir_type type,
                           int count, struct ir_op *const *operands)
{
    struct ir_op *op = new_op(f, opcode, type, f->cursor);
    op->operands = empty_list(f);
    for (int k = 0; k < count; k++)
        ARENA_PUSH(f->arena, op->operands, op->operand_count, operands[k]);
    for (int k = 0; k < (opcode == IR_IF ? 2 : 1); k++) {
        op->regions[k] = ARENA_NEW(f->arena, struct ir_region, 1);
        *op->regions[k] = (struct ir_region){.owner = op,
                                             .depth = f->cursor->depth + 1,
                                             .arguments = empty_list(f),
                                             .yields = empty_list(f)};
    }
    f->cursor = op->regions[0];
    return op;
}

static struct ir_op *add_argument(struct ir_function *f, struct ir_op *op, struct ir_type type)
{
    struct ir_region *region = op->regions[0];
    struct ir_op *argument = new_op(f, IR_ARGUMENT, type, region);
    argument->attributes.index = region->argument_count;
    ARENA_PUSH(f->arena, region->arguments, region->argument_count, argument);
    return argument;
}

struct ir_op *ir_begin_if(struct ir_function *f, struct ir_op *condition)
{
    return begin(f, IR_IF, ir_scalar(DTYPE_NONE), 1, &condition);
}

struct ir_op *ir_begin_for(struct ir_function *f, struct ir_op *first, struct ir_op *limit,
                           struct ir_op *step)
{
    struct ir_op *loop =
        begin(f, IR_FOR, ir_scalar(DTYPE_NONE), 3, (struct ir_op *[]){first, limit, step});
    struct ir_op *counter = add_argument(f, loop, first->type);
    int zeros = first->facts.zeros < step->facts.zeros ? first->facts.zeros : step->facts.zeros;
    wide high = wide_max(limit->facts.high - 1, first->facts.low);
    counter->facts = facts_both(counter->facts, (struct ir_facts){first->facts.low, high, zeros});
    return loop;
}

struct ir_op *ir_begin_loop(struct ir_function *f)
{
    return begin(f, IR_LOOP, ir_scalar(DTYPE_NONE), 0, NULL);
}

struct ir_op *ir_begin_combine(struct ir_function *f, enum ir_opcode reduce_or_scan,
                               struct ir_op *a, int axis, uint64_t identity)
{
    struct ir_type type = a->type;
    if (reduce_or_scan == IR_REDUCE)
        type.shape[axis] = 1;
    struct ir_op *op = begin(f, reduce_or_scan, type, 1, &a);
    op->attributes.index = axis;
    op->attributes.bits = identity;
    add_argument(f, op, ir_scalar(type.dtype));
    add_argument(f, op, ir_scalar(type.dtype));
    return op;
}

struct ir_op *ir_carry(struct ir_function *f, struct ir_op *loop, struct ir_op *initial)
{
    ARENA_PUSH(f->arena, loop->operands, loop->operand_count, initial);
    return add_argument(f, loop, initial->type);
}

void ir_yield(struct ir_function *f, struct ir_region *region, struct ir_op *value)
{
    ARENA_PUSH(f->arena, region->yields, region->yield_count, value);
}

void ir_end(struct ir_function *f, struct ir_op *op)
{
    f->cursor = op->region;
    append(op);
    if (ir_form_of(op) != IR_FORM_CONTROL)
        return;

    bool is_if = op->opcode == IR_IF;
    struct ir_op *const *last = op->regions[0]->yields;
    for (int k = 0; k < op->regions[0]->yield_count - !is_if; k++) {
        const struct ir_op *one = last[k + !is_if];
        const struct ir_op *other =
            is_if ? op->regions[1]->yields[k] : op->operands[ir_first_carried_operand(op) + k];
        struct ir_op *result = new_op(f, IR_RESULT, one->type, op->region);
        result->owner = op;
        result->attributes.index = k;
        if (!dtype_is_float(one->type.dtype))
            result->facts = facts_either(one->facts, other->facts);
        ARENA_PUSH(f->arena, op->results, op->result_count, result);
    }
}

struct ir_op *ir_result(struct ir_function *f, struct ir_op *op, int index)
{
    const struct ir_region *body = op->regions[0];
    if (f->optimize && op->opcode == IR_IF) {
        struct ir_op *a = body->yields[index], *b = op->regions[1]->yields[index];
        if (a->region->depth < body->depth && b->region->depth < body->depth)
            return ir_select(f, op->operands[0], a, b);
    } else if (f->optimize) {
        struct ir_op *initial = op->operands[ir_first_carried_operand(op) + index];
        const struct ir_op *next = body->yields[1 + index];
        if (next == initial || next == body->arguments[ir_first_carried_argument(op) + index])
            return initial;
    }
    return op->results[index];
}
