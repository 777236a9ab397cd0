// Chooses the order of programs, where no hint has.
//
// Programs whose loops are longest start first, so that none is left running alone at the end.
// Programs of a matrix product, which share one operand by row and the other by column, go in bands
// that keep both in the cache.
#include "ir/passes.h"

enum { LONE_ACCUMULATOR = 128 * 256 }; // one this large has a multiprocessor to itself

struct trend { // of a value, one bit for each grid axis
    uint8_t depends, rises, falls;
    bool is_read; // it depends on memory
};

struct survey {
    int rank;
    struct trend *trends; // by id
    struct ir_grid_survey grid;
};

static struct trend combine(struct trend a, struct trend b, bool subtracts)
{
    return (struct trend){a.depends | b.depends, a.rises | (subtracts ? b.falls : b.rises),
                          a.falls | (subtracts ? b.rises : b.falls), a.is_read || b.is_read};
}

static struct trend trend_of(const struct survey *s, const struct ir_op *op)
{
    if (op->opcode == IR_PROGRAM_ID)
        return (struct trend){(uint8_t)(1U << op->attributes.index),
                              (uint8_t)(1U << op->attributes.index), 0, false};
    struct trend trend = {0};
    for (int k = 0; k < op->operand_count; k++) {
        bool opposes =
            k == 1 && (op->opcode == IR_SUB || op->opcode == IR_DIV || op->opcode == IR_SHR);
        trend = combine(trend, s->trends[op->operands[k]->id], opposes);
    }
    switch (op->opcode) {
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
    case IR_DIV:
    case IR_SHL:
    case IR_SHR:
    case IR_MIN:
    case IR_MAX:
    case IR_CONVERT:
        return trend;
    default:
        return (struct trend){.depends = trend.depends,
                              .is_read = trend.is_read || ir_form_of(op) == IR_FORM_READ};
    }
}

// Programs that skip a product, as the spare ones of a segmented cut do, are shorter than the rest.
static void survey_branches(struct survey *s, const struct ir_op *product)
{
    for (const struct ir_op *op = product->region->owner; op; op = op->region->owner) {
        if (op->opcode != IR_IF || !s->trends[op->operands[0]->id].depends)
            continue;
        s->grid.uneven |= s->trends[op->operands[0]->id].depends;
        s->grid.has_data_bounds |= s->trends[op->operands[0]->id].is_read;
    }
}

static void survey_op(struct ir_op *op, void *context)
{
    struct survey *s = context;
    s->trends[op->id] = trend_of(s, op);
    for (int k = 0; k < op->result_count; k++)
        s->trends[op->results[k]->id].depends = s->trends[op->id].depends;
    s->grid.has_atomics |=
        op->opcode == IR_ATOMIC && op->attributes.access.chain != IR_CHAIN_REPORT;
    if (op->opcode == IR_FOR) {
        struct trend first = s->trends[op->operands[0]->id], limit = s->trends[op->operands[1]->id];
        s->grid.longer |= limit.rises & ~limit.falls & ~first.rises;
        s->grid.sliding |= limit.rises & ~limit.falls & first.rises;
        s->grid.uneven |= first.depends | limit.depends;
        s->grid.has_data_bounds |= first.is_read || limit.is_read;
    }
    if (op->opcode == IR_MMA || op->opcode == IR_MMA_SCALED)
        survey_branches(s, op);
    if (op->opcode == IR_MMA && op->region->owner && op->region->owner->opcode == IR_FOR &&
        ir_element_count(op->type) > s->grid.repeated)
        s->grid.repeated = ir_element_count(op->type);
    if ((op->opcode == IR_MMA || op->opcode == IR_MMA_SCALED) && s->rank >= 2) {
        unsigned a = s->trends[op->operands[0]->id].depends >> (s->rank - 2);
        unsigned b = s->trends[op->operands[1]->id].depends >> (s->rank - 2);
        if ((a & ~b) && (b & ~a) && ir_element_count(op->type) > s->grid.accumulator) {
            s->grid.accumulator = ir_element_count(op->type);
            s->grid.is_wide = op->type.shape[op->type.rank - 1] > op->type.shape[op->type.rank - 2];
        }
    }
}

void ir_choose_order(struct ir_function *f, const struct ir_traits *traits)
{
    int32_t *hints = f->plan->hints;
    struct survey s = {.rank = f->plan->grid_rank,
                       .trends = ARENA_NEW(f->arena, struct trend, (size_t)f->op_count)};
    ir_walk(f->body, survey_op, &s);
    f->reversed_axes = s.grid.longer;
    if (hints[HINT_BAND] || hints[HINT_PERSISTENT])
        return;
    if (traits->order_programs) {
        traits->order_programs(f, &s.grid);
    } else if (s.grid.accumulator) {
        hints[HINT_BAND] = IR_BAND;
        hints[HINT_PERSISTENT] = traits->likes_persistence &&
                                 s.grid.accumulator >= LONE_ACCUMULATOR && !s.grid.uneven &&
                                 !s.grid.has_atomics;
    }
}
