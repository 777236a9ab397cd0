// Finds the loads that programs in neighbouring rows of a band make alike; see IR_LOAD_OF_PAIR.
#include "target/ptx/rewrite/rewrite.h"

struct pairing {
    int row_axis;
    bool *differs; // by id: between the two; for a control op, which way it goes
    bool has_changed;
};

static void note(struct pairing *p, const struct ir_op *op, bool differs)
{
    p->has_changed |= differs && !p->differs[op->id];
    p->differs[op->id] |= differs;
}

static void follow_control(struct pairing *p, const struct ir_op *op)
{
    const struct ir_region *body = op->regions[0];
    bool is_if = op->opcode == IR_IF;
    for (int k = 0; k < (is_if ? 1 : ir_first_carried_operand(op)); k++)
        note(p, op, p->differs[op->operands[k]->id]);
    note(p, op, !is_if && p->differs[body->yields[0]->id]);
    if (op->opcode == IR_FOR)
        note(p, body->arguments[0], p->differs[op->id]);
    for (int k = 0; k < op->result_count; k++) {
        const struct ir_op *other =
            is_if ? op->regions[1]->yields[k] : op->operands[ir_first_carried_operand(op) + k];
        bool differs =
            p->differs[op->id] || p->differs[other->id] || p->differs[body->yields[k + !is_if]->id];
        note(p, op->results[k], differs);
        if (!is_if)
            note(p, body->arguments[ir_first_carried_argument(op) + k], differs);
    }
}

static void follow(struct ir_op *op, void *context)
{
    struct pairing *p = context;
    enum ir_form form = ir_form_of(op);
    note(p, op, op->region->owner && p->differs[op->region->owner->id]);
    if (form == IR_FORM_CONTROL) {
        follow_control(p, op);
        return;
    }
    note(p, op, op->opcode == IR_PROGRAM_ID && op->attributes.index == p->row_axis);
    note(p, op, form >= IR_FORM_READ && op->attributes.access.chain != IR_CHAIN_NONE);
    for (int k = 0; k < op->operand_count; k++)
        note(p, op, p->differs[op->operands[k]->id]);
    if (op->opcode == IR_LOAD)
        op->attributes.index = p->differs[op->id] ? 0 : IR_LOAD_OF_PAIR;
}

void ptx_pair_loads(struct ir_function *f)
{
    const int32_t *hints = f->plan->hints;
    if (f->plan->grid_rank < 2 || !hints[HINT_PERSISTENT] || !hints[HINT_BAND] ||
        hints[HINT_BAND] % 2 || hints[HINT_CLUSTER] == 1 || f->reversed_axes)
        return;
    struct pairing p = {f->plan->grid_rank - 2, ARENA_NEW(f->arena, bool, (size_t)f->op_count + 1),
                        true};
    while (p.has_changed) {
        p.has_changed = false;
        ir_walk(f->body, follow, &p);
    }
}
