#include "ir/rewrite.h"

#include "base/memory.h"
#include "ir/prove.h"

#include <string.h>

void ir_rewrite_begin(struct ir_rewriter *r, const struct ir_function *old)
{
    struct ir_function *f = ir_function_new(old->arena, old->name, old->location);
    f->chain_count = old->chain_count;
    f->memory_count = old->memory_count;
    f->memories = old->memories;
    f->plan = old->plan;
    f->explanation = old->explanation;
    f->optimize = old->optimize;
    f->reversed_axes = old->reversed_axes;
    f->has_ragged_columns = old->has_ragged_columns;
    f->ignore_context = old->ignore_context;
    r->f = f;
    r->values = ARENA_NEW(f->arena, struct ir_op *, (size_t)old->op_count);
}

struct ir_function *ir_rewrite(struct ir_rewriter *r, const struct ir_function *old)
{
    ir_rewrite_begin(r, old);
    ir_rewrite_region(r, old->body);
    ir_prune(r->f);
    return r->f;
}

void ir_rewrite_region(struct ir_rewriter *r, const struct ir_region *old)
{
    IR_EACH_OP (op, old) {
        r->f->position = op->location;
        r->values[op->id] = r->rewrite ? r->rewrite(r, op) : ir_copy(r, op);
    }
    if (old->owner)
        r->f->position = old->owner->location;
}

struct ir_op *ir_mapped(const struct ir_rewriter *r, const struct ir_op *old)
{
    return r->values[old->id];
}

struct ir_op *ir_copy_with(struct ir_rewriter *r, const struct ir_op *old,
                           struct ir_op *const *operands)
{
    struct ir_type type = r->retype ? r->retype(r, old->type) : old->type;
    if (old->opcode == IR_KNOWN)
        return ir_known(r->f, operands[0], old->facts);
    if (ir_form_of(old) == IR_FORM_LEAF && old->opcode != IR_CONSTANT && old->opcode != IR_IOTA)
        return ir_leaf(r->f, old->opcode, type.dtype, old->attributes.index,
                       type.dtype == old->type.dtype ? &old->facts : NULL);
    return ir_build(r->f, old->opcode, type, &old->attributes, old->operand_count, operands);
}

static void inline_branch(struct ir_rewriter *r, const struct ir_op *old,
                          const struct ir_region *branch)
{
    ir_rewrite_region(r, branch);
    for (int k = 0; k < old->result_count; k++)
        r->values[old->results[k]->id] = ir_mapped(r, branch->yields[k]);
}

// Maps the old op's results, and then the state, to the new op's results from `first` on.
static void take_results(struct ir_rewriter *r, const struct ir_op *old, struct ir_op *op,
                         int first)
{
    for (int k = 0; k < old->result_count; k++)
        r->values[old->results[k]->id] = ir_result(r->f, op, first + k);
    for (int k = 0; k < r->state_count; k++)
        r->state[k] = ir_result(r->f, op, first + old->result_count + k);
}

static void yield_all(struct ir_rewriter *r, const struct ir_region *old, int first)
{
    for (int k = first; k < old->yield_count; k++)
        ir_yield(r->f, r->f->cursor, ir_mapped(r, old->yields[k]));
    for (int k = 0; k < r->state_count; k++)
        ir_yield(r->f, r->f->cursor, r->state[k]);
}

static void copy_if(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_op *condition = ir_mapped(r, old->operands[0]);
    for (int k = 0; k < 2 && r->f->optimize; k++)
        if (ir_prove(r->f, condition, k == 0)) {
            inline_branch(r, old, old->regions[k]);
            return;
        }

    struct ir_rewriter before = *r;
    struct ir_op *op = ir_begin_if(r->f, condition);
    for (int k = 0; k < 2; k++) {
        memcpy(r->state, before.state, sizeof r->state);
        r->f->cursor = op->regions[k];
        ir_rewrite_region(r, old->regions[k]);
        yield_all(r, old->regions[k], 0);
    }
    ir_end(r->f, op);
    take_results(r, old, op, 0);
}

void ir_carry_values(struct ir_rewriter *r, const struct ir_op *old, struct ir_op *loop)
{
    struct ir_function *f = r->f;
    const struct ir_region *body = old->regions[0];
    for (int k = 0; k < old->result_count; k++) {
        struct ir_op *initial = ir_mapped(r, old->operands[ir_first_carried_operand(old) + k]);
        const struct ir_op *argument = body->arguments[ir_first_carried_argument(old) + k];
        struct ir_op *carried = ir_carry(f, loop, initial);
        r->values[argument->id] =
            f->optimize && body->yields[1 + k] == argument ? initial : carried;
    }
    for (int k = 0; k < r->state_count; k++)
        r->state[k] = ir_carry(f, loop, r->state[k]);
}

void ir_finish_loop(struct ir_rewriter *r, const struct ir_op *old, struct ir_op *loop,
                    struct ir_op *const *next)
{
    struct ir_function *f = r->f;
    const struct ir_region *body = old->regions[0];
    int own = loop->operand_count - ir_first_carried_operand(loop);
    ir_carry_values(r, old, loop);
    ir_rewrite_region(r, body);
    struct ir_op *go_on = ir_mapped(r, body->yields[0]);
    if (next)
        go_on = ir_binary(f, IR_AND, go_on, next[0]);
    ir_yield(f, f->cursor, r->go_on ? r->go_on(r, old, go_on) : go_on);
    for (int k = 0; k < own && next; k++)
        ir_yield(f, f->cursor, next[1 + k]);
    yield_all(r, body, 1);
    ir_end(f, loop);
    take_results(r, old, loop, own);
}

void ir_end_loop(struct ir_rewriter *r, const struct ir_op *old, struct ir_op *loop,
                 struct ir_op *go_on, struct ir_op *last)
{
    ir_yield(r->f, r->f->cursor, go_on);
    yield_all(r, old->regions[0], 1);
    if (last)
        ir_yield(r->f, r->f->cursor, last);
    ir_end(r->f, loop);
    take_results(r, old, loop, 0);
}

static void copy_for(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_op *loop =
        ir_begin_for(r->f, ir_mapped(r, old->operands[0]), ir_mapped(r, old->operands[1]),
                     ir_mapped(r, old->operands[2]));
    r->values[old->regions[0]->arguments[0]->id] = loop->regions[0]->arguments[0];
    ir_finish_loop(r, old, loop, NULL);
}

static struct ir_op *copy_combine(struct ir_rewriter *r, const struct ir_op *old)
{
    const struct ir_region *body = old->regions[0];
    struct ir_op *op = ir_begin_combine(r->f, old->opcode, ir_mapped(r, old->operands[0]),
                                        old->attributes.index, old->attributes.bits);
    for (int k = 0; k < 2; k++)
        r->values[body->arguments[k]->id] = op->regions[0]->arguments[k];
    ir_rewrite_region(r, body);
    ir_yield(r->f, op->regions[0], ir_mapped(r, body->yields[0]));
    ir_end(r->f, op);
    return op;
}

struct ir_op *ir_copy(struct ir_rewriter *r, const struct ir_op *old)
{
    switch (old->opcode) {
    case IR_IF:
        copy_if(r, old);
        return NULL;
    case IR_FOR:
        copy_for(r, old);
        return NULL;
    case IR_LOOP:
        ir_finish_loop(r, old, ir_begin_loop(r->f), NULL);
        return NULL;
    case IR_REDUCE:
    case IR_SCAN:
        return copy_combine(r, old);
    default:
        break;
    }
    struct ir_op *few[8], **operands = few;
    if (old->operand_count > COUNT_OF(few))
        operands = ARENA_NEW(r->f->arena, struct ir_op *, (size_t)old->operand_count);
    for (int k = 0; k < old->operand_count; k++)
        operands[k] = ir_mapped(r, old->operands[k]);
    return ir_copy_with(r, old, old->operand_count ? operands : NULL);
}

void ir_copy_unrolled(struct ir_rewriter *r, const struct ir_op *old, wide first, int count)
{
    const struct ir_region *body = old->regions[0];
    struct ir_op *const *initial = old->operands + ir_first_carried_operand(old);
    for (int k = 0; k < old->result_count; k++)
        r->values[old->results[k]->id] = ir_mapped(r, initial[k]);
    for (int i = 0; i < count; i++) {
        r->values[body->arguments[0]->id] =
            ir_integer(r->f, body->arguments[0]->type.dtype, first + i);
        for (int k = 0; k < old->result_count; k++)
            r->values[body->arguments[1 + k]->id] = ir_mapped(r, old->results[k]);
        ir_rewrite_region(r, body);
        for (int k = 0; k < old->result_count; k++)
            r->values[old->results[k]->id] = ir_mapped(r, body->yields[1 + k]);
    }
}
