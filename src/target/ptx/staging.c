// Chooses the loads to stage, puts them in rings, and finds what the producer must compute.
#include "target/ptx/staging.h"

#include "target/ptx/product.h"

enum { LEAST_BYTES = 512 };

static bool is_portable(const struct generator *g, const struct ir_op *op)
{
    return value_of(g, op)->is_portable;
}

static bool may_be_portable(const struct ir_op *op)
{
    if (op->opcode == IR_GATHER || op->opcode == IR_LOAD)
        return op->attributes.access.chain == IR_CHAIN_NONE &&
               op->attributes.access.order == IR_WEAK && (op->opcode == IR_LOAD || !op->type.rank);
    return op->opcode == IR_VIEW || ir_form_of(op) == IR_FORM_CONTROL ||
           (ir_is_pure(op) && op->type.rank == 0);
}

// Says whether it is news.
static bool restrict_to(struct generator *g, const struct ir_op *op, bool stays_portable)
{
    bool was_portable = is_portable(g, op);
    value_of(g, op)->is_portable &= stays_portable;
    return was_portable && !stays_portable;
}

// The values that a control op's result may come from, and then the argument that carries it.
static void sources_of(const struct ir_op *op, int k, const struct ir_op **sources)
{
    const struct ir_region *body = op->regions[0];
    bool is_if = op->opcode == IR_IF;
    sources[0] = body->yields[k + !is_if];
    sources[1] = is_if ? op->regions[1]->yields[k] : op->operands[ir_first_carried_operand(op) + k];
    sources[2] = is_if ? op->results[k] : body->arguments[ir_first_carried_argument(op) + k];
}

// What decides which way a control op goes; for another op, its operands.
static int count_inputs(const struct ir_op *op)
{
    bool is_loop = op->opcode == IR_FOR || op->opcode == IR_LOOP;
    return is_loop ? ir_first_carried_operand(op) + 1 : op->operand_count;
}

static const struct ir_op *input_of(const struct ir_op *op, int k)
{
    bool is_loop = op->opcode == IR_FOR || op->opcode == IR_LOOP;
    return is_loop && k == ir_first_carried_operand(op) ? op->regions[0]->yields[0]
                                                        : op->operands[k];
}

static bool restrict_op(struct generator *g, const struct ir_op *op)
{
    bool stays = !op->region->owner || is_portable(g, op->region->owner);
    for (int k = 0; k < count_inputs(op); k++)
        stays &= is_portable(g, input_of(op, k)) && input_of(op, k)->opcode != IR_LOAD;
    bool has_changed = restrict_to(g, op, stays);
    for (int k = 0; k < op->result_count; k++) {
        const struct ir_op *sources[3];
        sources_of(op, k, sources);
        stays = is_portable(g, op) && is_portable(g, sources[0]) && is_portable(g, sources[1]);
        has_changed |= restrict_to(g, op->results[k], stays);
        has_changed |= restrict_to(g, sources[2], stays);
    }
    return has_changed;
}

static void find_portable(struct generator *g)
{
    for (int i = 0; i < g->op_count; i++) {
        const struct ir_op *op = g->ops[i];
        value_of(g, op)->is_portable = may_be_portable(op);
        for (int k = 0; k < op->result_count; k++)
            value_of(g, op->results[k])->is_portable = op->results[k]->type.rank == 0;
        for (int k = 0; ir_form_of(op) == IR_FORM_CONTROL && k < op->regions[0]->argument_count;
             k++)
            value_of(g, op->regions[0]->arguments[k])->is_portable =
                op->regions[0]->arguments[k]->type.rank == 0;
    }
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int i = 0; i < g->op_count; i++)
            has_changed |= restrict_op(g, g->ops[i]);
    }
}

static bool produce(struct generator *g, const struct ir_op *op)
{
    bool is_news = op && !value_of(g, op)->is_produced;
    if (is_news)
        value_of(g, op)->is_produced = true;
    return is_news;
}

static bool produce_inputs(struct generator *g, const struct ir_op *op)
{
    bool has_changed = false;
    for (int k = 0; k < op->result_count; k++) {
        const struct ir_op *sources[3];
        sources_of(op, k, sources);
        if (!value_of(g, op->results[k])->is_produced && !value_of(g, sources[2])->is_produced)
            continue;
        const struct ir_op *needed[] = {op, op->results[k], sources[0], sources[1], sources[2]};
        for (int i = 0; i < 5; i++)
            has_changed |= produce(g, needed[i]);
    }
    if (!value_of(g, op)->is_produced)
        return has_changed;
    for (int k = 0; k < count_inputs(op); k++)
        has_changed |= produce(g, input_of(op, k));
    return produce(g, op->region->owner) || has_changed;
}

static void find_produced(struct generator *g)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int i = g->op_count - 1; i >= 0; i--)
            has_changed |= produce_inputs(g, g->ops[i]);
    }
}

// By id: the values from which an operand of the tensor cores is made lane by lane.
static bool *find_operands(const struct generator *g)
{
    bool *feeds = ARENA_NEW(g->arena, bool, (size_t)g->f->op_count + 1);
    for (int i = g->op_count - 1; i >= 0; i--) {
        const struct ir_op *op = g->ops[i];
        if (op->opcode == IR_MMA && product_method(op, false) != BY_LANES)
            feeds[op->operands[0]->id] = feeds[op->operands[1]->id] = true;
        else if (feeds[op->id] && (ir_is_lanewise(op) || ir_form_of(op) == IR_FORM_SHAPE))
            for (int k = 0; k < op->operand_count; k++)
                feeds[op->operands[k]->id] = true;
    }
    return feeds;
}

bool suits_staging(const struct ir_op *load)
{
    struct section s = section_of(load);
    int size = dtype_size(s.type.dtype);
    const struct ir_op *padding = load->operands[1];
    return ir_is_constant(padding) && padding->attributes.bits == 0 &&
           size << s.align_bits >= VECTOR_BYTES && ir_lanes(s.type) * size >= LEAST_BYTES;
}

static void note_use(struct generator *g, const struct ir_op *value, const struct ir_op *user)
{
    struct staged *staged = value_of(g, value)->staged;
    if (!staged)
        return;
    while (user->region != staged->load->region)
        user = user->region->owner;
    if (!staged->first_user)
        staged->first_user = user;
    staged->last_user = user;
}

static void trace_uses(struct generator *g, const struct ir_op *op)
{
    struct value *value = value_of(g, op);
    if ((op->opcode == IR_RESHAPE || op->opcode == IR_PERMUTE) &&
        value_of(g, op->operands[0])->staged) {
        value->staged = value_of(g, op->operands[0])->staged;
        value->shared = shared_mapped(value_of(g, op->operands[0])->shared, bit_map_of(op));
        return;
    }
    for (int k = 0; k < op->operand_count; k++)
        note_use(g, op->operands[k], op);
}

// Loads that the operands of a product come from, unless a region yields them.
static bool find_candidates(struct generator *g)
{
    const bool *feeds = find_operands(g);
    bool streams = false;
    for (int i = 0; i < g->op_count; i++) {
        const struct ir_op *op = g->ops[i];
        struct value *value = value_of(g, op);
        if (op->opcode == IR_LOAD && feeds[op->id] && is_portable(g, op) && suits_staging(op)) {
            value->staged = ARENA_NEW(g->arena, struct staged, 1);
            value->staged->load = op;
            value->shared = shared_format(op->type, section_of(op).axis);
            streams |= value->repeats || g->program_loop;
        }
        trace_uses(g, op);
    }
    for (int i = 0; i < g->op_count; i++)
        for (int r = 0; r < 2 && g->ops[i]->regions[r]; r++)
            for (int k = 0; k < g->ops[i]->regions[r]->yield_count; k++) {
                struct staged *staged = value_of(g, g->ops[i]->regions[r]->yields[k])->staged;
                if (staged)
                    staged->is_refused = true;
            }
    return streams;
}

static struct batch *batch_for(struct generator *g, struct staged *staged)
{
    struct value *first = value_of(g, staged->first_user), *last = value_of(g, staged->last_user);
    for (struct batch *batch = first->begun; batch; batch = batch->next_begun)
        if (batch->count < MAX_BATCH && batch->members[0]->last_user == staged->last_user &&
            (batch->members[0]->map == NO_MAP) == (staged->map == NO_MAP))
            return batch;
    struct batch *batch = ARENA_NEW(g->arena, struct batch, 1);
    *batch = (struct batch){.next_begun = first->begun, .next_ended = last->ended};
    return first->begun = last->ended = batch;
}

// Loads of the same sections, in parts of the program that do not overlap, can go through one ring.
static bool may_follow(const struct generator *g, const struct batch *a, const struct batch *b)
{
    if (a->count != b->count || a->members[0]->load->region == b->members[0]->load->region ||
        value_of(g, a->members[0]->last_user)->end > value_of(g, b->members[0]->load)->position)
        return false;
    for (int i = 0; i < a->count; i++) {
        const struct staged *one = a->members[i], *other = b->members[i];
        if (one->load->operands[0] != other->load->operands[0] || one->map != other->map ||
            one->is_halved != other->is_halved || !ir_same_type(one->load->type, other->load->type))
            return false;
    }
    return true;
}

static struct ring *ring_for(struct generator *g, const struct batch *batch)
{
    for (int i = 0; i < g->ring_count; i++) {
        const struct batch *other = g->rings[i]->batches;
        while (other && may_follow(g, other, batch))
            other = other->next_in_ring;
        if (!other)
            return g->rings[i];
    }
    ARENA_PUSH(g->arena, g->rings, g->ring_count, ARENA_NEW(g->arena, struct ring, 1));
    return g->rings[g->ring_count - 1];
}

static void join_ring(struct generator *g, struct batch *batch)
{
    struct ring *ring = batch->ring = ring_for(g, batch);
    batch->next_in_ring = ring->batches;
    ring->batches = batch;
    ring->streams |= value_of(g, batch->members[0]->load)->repeats;
    ring->slot_bytes = 0;
    for (int i = 0; i < batch->count; i++) {
        batch->members[i]->offset = ring->slot_bytes;
        ring->slot_bytes += aligned_bytes(batch->members[i]->load->type);
        ring->is_paired |= batch->members[i]->is_halved;
    }
}

void ptx_choose_staged(struct generator *g)
{
    find_portable(g);
    bool streams = find_candidates(g);
    for (int i = 0; i < g->op_count; i++) {
        struct value *value = value_of(g, g->ops[i]);
        struct staged *staged = value->staged;
        if (staged && (!streams || staged->is_refused || !staged->first_user)) {
            value->staged = NULL;
        } else if (staged && staged->load == g->ops[i]) {
            ptx_map_load(g, staged);
            g->has_copying_threads |= staged->map == NO_MAP;
            staged->batch = batch_for(g, staged);
            staged->batch->members[staged->batch->count++] = staged;
            value->is_produced = true;
        }
    }
    for (int i = 0; i < g->op_count; i++) {
        const struct staged *staged = value_of(g, g->ops[i])->staged;
        if (staged && !staged->batch->ring)
            join_ring(g, staged->batch);
    }
    find_produced(g);
}
