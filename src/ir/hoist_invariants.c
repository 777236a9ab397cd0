#include "ir/hoist_invariants.h"

struct chooser {
    bool *is_hoisted; // by id
    int count;
    struct ir_op **ops; // in order
};

// Reading a tensor that nothing writes gives the same anywhere.
static bool can_move(const struct ir_op *op)
{
    const struct ir_access *access = &op->attributes.access;
    if (ir_form_of(op) == IR_FORM_READ)
        return access->chain == IR_CHAIN_NONE && access->parameter >= 0 &&
               (!op->type.rank || !dtype_is_float(op->type.dtype));
    return ir_is_pure(op) && op->type.rank && !dtype_is_float(op->type.dtype) &&
           ir_form_of(op) != IR_FORM_TILE && ir_form_of(op) != IR_FORM_ADDRESS &&
           op->opcode != IR_KNOWN;
}

static void list_op(struct ir_op *op, void *context)
{
    struct chooser *c = context;
    c->ops[c->count++] = op;
}

static bool is_vector(struct ir_type type)
{
    int long_axes = 0;
    for (int axis = 0; axis < type.rank; axis++)
        long_axes += type.shape[axis] > 1;
    return long_axes <= 1;
}

// Scalars and vectors that are read or that address a gather or scatter, and all that a check
// needs.
const bool *ir_choose_hoisted(const struct ir_function *f)
{
    enum { ADDRESSES = 1, IS_CHECKED = 2 };
    size_t count = (size_t)f->op_count;
    struct chooser c = {ARENA_NEW(f->arena, bool, count), 0,
                        ARENA_NEW(f->arena, struct ir_op *, count)};
    unsigned char *roles = ARENA_NEW(f->arena, unsigned char, count);
    ir_walk(f->body, list_op, &c);
    for (int i = c.count - 1; i >= 0; i--) {
        const struct ir_op *op = c.ops[i];
        bool is_read = ir_form_of(op) == IR_FORM_READ;
        bool has_offsets =
            op->opcode == IR_GATHER || op->opcode == IR_SCATTER || op->opcode == IR_ATOMIC;
        c.is_hoisted[op->id] =
            can_move(op) &&
            (roles[op->id] & IS_CHECKED || ((is_read || roles[op->id]) && is_vector(op->type)));
        for (int k = 0; k < op->operand_count; k++)
            roles[op->operands[k]->id] |=
                op->opcode == IR_CHECK ? IS_CHECKED : roles[op->id] | (has_offsets && k < 3);
    }
    return c.is_hoisted;
}

struct ir_op *ir_never_runs(struct ir_function *f, struct ir_op *const *bounds)
{
    return ir_binary(f, IR_OR, ir_binary(f, IR_LE, bounds[1], bounds[0]),
                     ir_binary_with(f, IR_LE, bounds[2], 0));
}

static bool is_invariant(const struct ir_region *region, int count, struct ir_op *const *operands)
{
    for (int k = 0; k < count; k++)
        if (operands[k]->region == region)
            return false;
    return region->owner && (region->owner->opcode == IR_FOR || region->owner->opcode == IR_LOOP);
}

static struct ir_op *emptied_if(struct ir_function *f, const struct ir_op *view,
                                struct ir_op *condition)
{
    struct ir_op *operands[2 + 2 * TG_MAX_RANK];
    for (int k = 0; k < view->operand_count; k++)
        operands[k] = view->operands[k];
    operands[2] = ir_select(f, condition, ir_integer(f, TG_I32, 0), operands[2]);
    return ir_build(f, IR_VIEW, view->type, NULL, view->operand_count, operands);
}

// A gather's elements, and a view's, need exist only if the loop runs.
static void depend_on_loop(struct ir_function *f, const struct ir_op *loop, enum ir_opcode opcode,
                           struct ir_op **operands)
{
    if (opcode == IR_GATHER)
        operands[2] =
            ir_binary(f, IR_AND, operands[2], ir_not(f, ir_never_runs(f, loop->operands)));
    else if (opcode == IR_LOAD)
        operands[0] = emptied_if(f, operands[0], ir_never_runs(f, loop->operands));
}

struct ir_op *ir_copy_hoisted(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_function *f = r->f;
    struct ir_region *cursor = f->cursor;
    struct ir_op *operands[2 + TG_MAX_RANK];
    for (int k = 0; k < old->operand_count; k++)
        operands[k] = ir_mapped(r, old->operands[k]);
    while (f->optimize && is_invariant(f->cursor, old->operand_count, operands)) {
        const struct ir_op *loop = f->cursor->owner;
        f->cursor = loop->region;
        if (loop->opcode == IR_FOR)
            depend_on_loop(f, loop, old->opcode, operands);
    }
    struct ir_op *value = ir_copy_with(r, old, old->operand_count ? operands : NULL);
    f->cursor = cursor;
    return value;
}
