// Writes a region's ops in order, for either role, and the ops that have regions.
#include "target/ptx/product.h"
#include "target/ptx/staging.h"

// A value that crosses the edge of a region lives in variables, with narrow lanes packed in words.
struct crossing {
    tg_dtype dtype;
    struct layout layout;
    int count, lanes_in_word; // the count is 0 if this role has no use for it
    ptx_reg *variables;
};

static struct crossing *crossings_of(struct generator *g, const struct ir_op *op)
{
    struct crossing *all = ARENA_NEW(g->arena, struct crossing, (size_t)op->result_count + 1);
    for (int k = 0; k < op->result_count; k++) {
        const struct value *result = value_of(g, op->results[k]);
        if (g->is_producer && !result->is_produced)
            continue;
        struct crossing *c = &all[k];
        *c = (struct crossing){op->results[k]->type.dtype, result->layout, 0, 1, NULL};
        if (c->dtype != TG_BOOL && layout_registers(c->layout) >= ptx_lanes_in_word(c->dtype))
            c->lanes_in_word = ptx_lanes_in_word(c->dtype);
        c->count = layout_registers(c->layout) / c->lanes_in_word;
        c->variables = ARENA_NEW(g->arena, ptx_reg, (size_t)c->count);
        for (int i = 0; i < c->count; i++)
            c->variables[i] =
                ptx_variable(g->w, c->lanes_in_word > 1 ? PTX_32 : ptx_width_of(c->dtype));
    }
    return all;
}

// All at once: a value may be another's variable. Those were made one after another.
static void send(struct generator *g, const struct crossing *all, int count,
                 struct ir_op *const *values)
{
    ptx_reg **words = ARENA_NEW(g->arena, ptx_reg *, (size_t)count + 1), first = 0, last = 0;
    for (const struct crossing *c = all; c < all + count; c++)
        if (c->count) {
            first = first ? first : c->variables[0];
            last = c->variables[c->count - 1];
        }
    for (int k = 0; k < count; k++) {
        const struct crossing *c = &all[k];
        const ptx_reg *lanes = c->count ? ptx_tile(g, values[k], c->layout).lanes : NULL;
        words[k] = ARENA_NEW(g->arena, ptx_reg, (size_t)c->count + 1);
        for (int i = 0; i < c->count; i++, lanes += c->lanes_in_word) {
            ptx_reg word = c->lanes_in_word > 1 ? ptx_pack_word(g->w, c->dtype, lanes) : *lanes;
            bool is_other = word >= first && word <= last && word != c->variables[i];
            words[k][i] = is_other ? ptx_copy(g->w, word) : word;
        }
    }
    for (int k = 0; k < count; k++)
        for (int i = 0; i < all[k].count; i++)
            ptx_assign(g->w, all[k].variables[i], words[k][i]);
}

static void receive(struct generator *g, const struct crossing *all, int count,
                    struct ir_op *const *values)
{
    for (int k = 0; k < count; k++) {
        const struct crossing *c = &all[k];
        if (!c->count)
            continue;
        struct tile tile = ptx_new_tile(g, c->layout);
        ptx_reg *lanes = tile.lanes;
        for (int i = 0; i < c->count; i++, lanes += c->lanes_in_word)
            if (c->lanes_in_word > 1)
                ptx_unpack_word(g->w, c->dtype, c->variables[i], lanes);
            else
                *lanes = c->variables[i];
        ptx_remember(g, values[k], tile);
    }
}

static const unsigned char *note_pending(const struct generator *g)
{
    return arena_copy(g->arena, g->pending, (size_t)g->f->chain_count, 1);
}

static void add_pending(struct generator *g, const unsigned char *noted)
{
    for (int chain = 0; chain < g->f->chain_count; chain++)
        g->pending[chain] |= noted[chain];
}

static void write_if(struct generator *g, const struct ir_op *op)
{
    struct ptx_writer *w = g->w;
    struct crossing *crossings = crossings_of(g, op);
    int labels[] = {ptx_label(w), ptx_label(w)};
    const unsigned char *before = note_pending(g), *after_first = NULL;
    ptx_jump(w, ptx_not(w, ptx_scalar(g, op->operands[0])), labels[0]);
    for (int k = 0; k < 2; k++) {
        int outer = ptx_scope_begin(w);
        ptx_write_region(g, op->regions[k]);
        send(g, crossings, op->result_count, op->regions[k]->yields);
        ptx_scope_end(w, outer);
        if (k == 0) {
            ptx_jump(w, 0, labels[1]);
            after_first = note_pending(g);
        }
        add_pending(g, k == 0 ? before : after_first);
        ptx_place(w, labels[k]);
    }
    receive(g, crossings, op->result_count, op->results);
}

// Whether to run another round. A for counts from 0 by 1, and always goes on.
static ptx_reg end_round(struct generator *g, const struct ir_op *op,
                         const struct crossing *crossings, ptx_reg counter)
{
    struct ptx_writer *w = g->w;
    const struct ir_region *body = op->regions[0];
    ptx_reg goes_on = counter ? 0 : ptx_copy(w, ptx_scalar(g, body->yields[0]));
    ptx_release_held(g, op, false);
    send(g, crossings, op->result_count, body->yields + 1);
    if (!counter)
        return goes_on;
    tg_dtype dtype = op->operands[0]->type.dtype;
    ptx_reg next = ptx_lane(w, IR_ADD, dtype, dtype, false,
                            (ptx_reg[3]){counter, ptx_lane_constant(w, dtype, 1)});
    ptx_assign(w, counter, next);
    return ptx_lane(w, IR_LT, dtype, TG_BOOL, false,
                    (ptx_reg[3]){next, ptx_scalar(g, op->operands[1])});
}

static void write_loop(struct generator *g, const struct ir_op *op)
{
    struct ptx_writer *w = g->w;
    const struct ir_region *body = op->regions[0];
    struct crossing *crossings = crossings_of(g, op);
    int again = ptx_label(w), done = ptx_label(w);
    send(g, crossings, op->result_count, op->operands + ir_first_carried_operand(op));
    const unsigned char *before = note_pending(g);
    ptx_reg counter = 0;
    if (op->opcode == IR_FOR) {
        ptx_reg first = ptx_scalar(g, op->operands[0]);
        counter = ptx_copy(w, first);
        ptx_remember(
            g, body->arguments[0],
            (struct tile){layout_of_copies(0), arena_copy(g->arena, &counter, 1, sizeof counter)});
        ptx_jump(w,
                 ptx_lane(w, IR_LE, op->operands[0]->type.dtype, TG_BOOL, false,
                          (ptx_reg[3]){ptx_scalar(g, op->operands[1]), first}),
                 done);
    }
    if (op != g->program_loop)
        ptx_assume_done(g, op);
    int outer = ptx_scope_begin(w);
    ptx_begin_holding(g, op);
    ptx_place(w, again);
    g->loop_depth++;
    receive(g, crossings, op->result_count, body->arguments + ir_first_carried_argument(op));
    ptx_write_region(g, body);
    ptx_jump(w, end_round(g, op, crossings, counter), again);
    g->loop_depth--;
    ptx_release_held(g, op, true);
    ptx_scope_end(w, outer);
    ptx_place(w, done);
    add_pending(g, before);
    receive(g, crossings, op->result_count, op->results);
}

static void write_op(struct generator *g, const struct ir_op *op)
{
    const struct value *value = value_of(g, op);
    switch (op->opcode) {
    case IR_VIEW:
    case IR_ASSUME:
        break;
    case IR_IF:
    case IR_FOR:
    case IR_LOOP:
        ptx_land_all(g);
        (op->opcode == IR_IF ? write_if : write_loop)(g, op);
        break;
    case IR_LOAD:
        if (g->is_producer)
            ptx_produce(g, op);
        else if (!value->staged)
            ptx_remember(g, op, ptx_load(g, op));
        break;
    case IR_STORE:
        ptx_store(g, op);
        break;
    case IR_GATHER:
    case IR_SCATTER:
    case IR_ATOMIC:
        ptx_access_lanes(g, op);
        break;
    case IR_FENCE:
        ptx_barrier(g);
        break;
    case IR_PRINT:
        ptx_print(g, op);
        break;
    default:
        if (!value->is_lazy)
            ptx_remember(g, op, ptx_compute(g, op, value->layout));
    }
}

void ptx_write_region(struct generator *g, const struct ir_region *region)
{
    IR_EACH_OP (op, region) {
        g->w->location = op->location;
        if (!g->is_producer) {
            ptx_await_loads(g, op);
            write_op(g, op);
            ptx_release_loads(g, op);
        } else if (value_of(g, op)->is_produced) {
            write_op(g, op);
        }
    }
    ptx_land_all(g);
}
