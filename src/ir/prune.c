// Removes what no effect needs: marks from the effects back, then sweeps.
#include "ir/rewrite.h"

struct pruner {
    bool *is_live; // by id
    int count;
    struct ir_op **pending;
};

static void mark(struct pruner *p, struct ir_op *op)
{
    if (op && !p->is_live[op->id]) {
        p->is_live[op->id] = true;
        p->pending[p->count++] = op;
    }
}

static void mark_effect(struct ir_op *op, void *pruner)
{
    bool is_idle = (op->opcode == IR_SCATTER && ir_is_integer(op->operands[2], 0)) ||
                   (op->opcode == IR_ASSUME && ir_is_constant(op->operands[0]));
    if (!is_idle && (ir_form_of(op) == IR_FORM_WRITE || op->attributes.access.order > IR_RELAXED))
        mark(pruner, op);
}

// A carried value's result, argument, first value and next value live or die together.
static void mark_carried(struct pruner *p, const struct ir_op *loop, int index)
{
    mark(p, loop->results[index]);
    mark(p, loop->regions[0]->arguments[ir_first_carried_argument(loop) + index]);
    mark(p, loop->operands[ir_first_carried_operand(loop) + index]);
    mark(p, loop->regions[0]->yields[1 + index]);
}

static void mark_needs(struct pruner *p, const struct ir_op *op)
{
    struct ir_op *around = op->region->owner;
    int index = op->attributes.index;
    bool is_loop = op->opcode == IR_FOR || op->opcode == IR_LOOP;
    mark(p, around);
    for (int k = 0; k < (is_loop ? ir_first_carried_operand(op) : op->operand_count); k++)
        mark(p, op->operands[k]);

    if (op->opcode == IR_RESULT) {
        mark(p, op->owner);
        if (op->owner->opcode != IR_IF)
            mark_carried(p, op->owner, index);
        for (int k = 0; k < 2 && op->owner->opcode == IR_IF; k++)
            mark(p, op->owner->regions[k]->yields[index]);
    } else if (op->opcode == IR_ARGUMENT && around && ir_form_of(around) == IR_FORM_CONTROL) {
        if (index >= ir_first_carried_argument(around))
            mark_carried(p, around, index - ir_first_carried_argument(around));
    } else if (op->regions[0] && op->opcode != IR_IF) {
        mark(p, op->regions[0]->yields[0]);
    }
}

// Keeps the items from `first` on that stand for live results. Returns the new count.
static int keep_live(const struct pruner *p, const struct ir_op *op, struct ir_op **items,
                     int first)
{
    int count = first;
    for (int k = 0; k < op->result_count; k++)
        if (p->is_live[op->results[k]->id])
            items[count++] = items[first + k];
    return count;
}

static void sweep_results(const struct pruner *p, struct ir_op *op)
{
    struct ir_region *body = op->regions[0];
    if (op->opcode == IR_IF) {
        for (int k = 0; k < 2; k++)
            op->regions[k]->yield_count = keep_live(p, op, op->regions[k]->yields, 0);
    } else {
        op->operand_count = keep_live(p, op, op->operands, ir_first_carried_operand(op));
        body->argument_count = keep_live(p, op, body->arguments, ir_first_carried_argument(op));
        body->yield_count = keep_live(p, op, body->yields, 1);
    }
    op->result_count = keep_live(p, op, op->results, 0);
    for (int k = 0; k < op->result_count; k++)
        op->results[k]->attributes.index = k;
    for (int k = 0; k < body->argument_count; k++)
        body->arguments[k]->attributes.index = k;
}

static void sweep(const struct pruner *p, struct ir_region *region)
{
    struct ir_op **link = &region->first;
    region->last = NULL;
    IR_EACH_OP (op, region) {
        if (!p->is_live[op->id])
            continue;
        *link = region->last = op;
        link = &op->next;
        for (int k = 0; k < 2 && op->regions[k]; k++)
            sweep(p, op->regions[k]);
        if (op->regions[0] && ir_form_of(op) == IR_FORM_CONTROL)
            sweep_results(p, op);
    }
    *link = NULL;
}

void ir_prune(struct ir_function *f)
{
    struct pruner p = {.is_live = ARENA_NEW(f->arena, bool, (size_t)f->op_count),
                       .pending = ARENA_NEW(f->arena, struct ir_op *, (size_t)f->op_count)};
    ir_walk(f->body, mark_effect, &p);
    while (p.count)
        mark_needs(&p, p.pending[--p.count]);
    sweep(&p, f->body);
    f->known_ops = (struct table){0};
}
