// Chooses a layout for every tile.
//
// Products need theirs, and large accesses do best with theirs. From each in turn, the layout
// spreads to the values that can then be had without an exchange between threads.
#include "target/ptx/product.h"
#include "target/ptx/section.h"

#include <stdlib.h>

enum { MAX_LAZY_DEPTH = 48 }; // bounds the recursion, and the work that is repeated

struct link {
    const struct ir_op *to;
    const struct ir_op *shape; // the op whose bit map lies between the two, or NULL
    bool is_forward;
    struct link *next;
};

struct assigner {
    struct generator *g;
    struct link **links; // by id
    int *depths;         // by id, of lazy ops
    int tile_count, queue_count, queue_next;
    const struct ir_op **tiles, **queue;
};

static bool is_tile(const struct ir_op *op)
{
    return op->type.rank && op->opcode != IR_VIEW;
}

static void find_laziness(struct assigner *a, const struct ir_op *op)
{
    struct value *value = value_of(a->g, op);
    bool is_cheap = true, reads_stage = false;
    int depth = 0;
    for (int k = 0; k < op->operand_count; k++) {
        const struct ir_op *operand = op->operands[k];
        is_cheap &= !is_tile(operand) || value_of(a->g, operand)->is_cheap;
        reads_stage |= value_of(a->g, operand)->staged != NULL;
        depth = a->depths[operand->id] > depth ? a->depths[operand->id] : depth;
    }
    bool moves = ir_form_of(op) == IR_FORM_SHAPE && op->opcode != IR_SLICE;
    bool may_wait = moves || (is_cheap && (ir_is_lanewise(op) || ir_form_of(op) == IR_FORM_LEAF));
    may_wait &= !ir_must_run_once(op);
    value->is_lazy = value->staged || (may_wait && !reads_stage && depth < MAX_LAZY_DEPTH);
    value->is_cheap = value->staged || (value->is_lazy && is_cheap);
    a->depths[op->id] = value->is_lazy ? depth + 1 : 0;
}

static void add_link(struct assigner *a, const struct ir_op *from, struct link link)
{
    if (!is_tile(from) || !is_tile(link.to))
        return;
    link.next = a->links[from->id];
    a->links[from->id] = arena_copy(a->g->arena, &link, 1, sizeof link);
}

static void tie(struct assigner *a, const struct ir_op *one, const struct ir_op *other)
{
    add_link(a, one, (struct link){.to = other});
    add_link(a, other, (struct link){.to = one});
}

static void add_tile(struct assigner *a, const struct ir_op *op)
{
    if (is_tile(op))
        ARENA_PUSH(a->g->arena, a->tiles, a->tile_count, op);
    else
        value_of(a->g, op)->layout = layout_of_copies(0);
}

static void link_control(struct assigner *a, const struct ir_op *op)
{
    const struct ir_region *body = op->regions[0];
    for (int k = 0; k < body->argument_count; k++)
        add_tile(a, body->arguments[k]);
    for (int k = 0; k < op->result_count; k++) {
        const struct ir_op *result = op->results[k];
        add_tile(a, result);
        if (op->opcode == IR_IF) {
            tie(a, result, body->yields[k]);
            tie(a, result, op->regions[1]->yields[k]);
        } else {
            tie(a, result, op->operands[ir_first_carried_operand(op) + k]);
            tie(a, result, body->arguments[ir_first_carried_argument(op) + k]);
            tie(a, result, body->yields[1 + k]);
        }
    }
}

// A layout never spreads to a much larger tile, of which each thread would hold too much.
static void link_shape(struct assigner *a, const struct ir_op *op)
{
    for (int k = 0; k < op->operand_count; k++) {
        if (op->opcode != IR_SLICE && op->opcode != IR_REDUCE)
            add_link(a, op, (struct link){op->operands[k], op, false, NULL});
        if (op->opcode != IR_BROADCAST)
            add_link(a, op->operands[k], (struct link){op, op, true, NULL});
    }
}

static void link_op(struct assigner *a, const struct ir_op *op)
{
    add_tile(a, op);
    if (is_tile(op))
        find_laziness(a, op);
    if (ir_form_of(op) == IR_FORM_CONTROL)
        link_control(a, op);
    else if (ir_form_of(op) == IR_FORM_SHAPE || op->opcode == IR_REDUCE)
        link_shape(a, op);
    else if (op->opcode == IR_MMA)
        tie(a, op, op->operands[2]);
    else if (op->opcode != IR_STORE && op->opcode != IR_ASSUME)
        for (int k = 0; k < op->operand_count; k++)
            tie(a, op->opcode == IR_SCATTER ? op->operands[1] : op, op->operands[k]);
}

static void offer(struct assigner *a, const struct ir_op *op, struct layout layout)
{
    struct value *value = value_of(a->g, op);
    if (value->has_layout ||
        (op->opcode == IR_LOAD && !value->staged && !section_suits(a->g, op, layout)))
        return;
    value->has_layout = true;
    value->layout = layout;
    ARENA_PUSH(a->g->arena, a->queue, a->queue_count, op);
}

static void spread(struct assigner *a)
{
    while (a->queue_next < a->queue_count) {
        const struct ir_op *op = a->queue[a->queue_next++];
        const struct value *value = value_of(a->g, op);
        for (const struct link *link = a->links[op->id]; link; link = link->next) {
            struct layout layout = value->layout;
            if (link->shape) {
                struct bit_map map = bit_map_of(link->shape);
                layout = layout_mapped(layout, link->is_forward ? bit_map_inverse(map) : map);
            }
            if (!value->is_cheap || value->staged)
                offer(a, link->to, layout);
        }
    }
}

static const struct ir_op *tile_of(const struct ir_op *seed)
{
    return seed->opcode == IR_STORE ? seed->operands[1] : seed;
}

static bool is_section(const struct ir_op *op)
{
    return op->opcode == IR_LOAD || op->opcode == IR_STORE;
}

// The largest first; then accesses, of which narrow types need the longest runs.
static int compare_seeds(const void *left, const void *right)
{
    int64_t ranks[2];
    for (int k = 0; k < 2; k++) {
        const struct ir_op *op = *(const struct ir_op *const *)(k ? right : left);
        struct ir_type type = tile_of(op)->type;
        int64_t urgency =
            is_section(op) || op->opcode == IR_GATHER ? VECTOR_BYTES - dtype_size(type.dtype) : 0;
        ranks[k] = (ir_lanes(type) * VECTOR_BYTES + urgency) * IR_MAX_OPS - op->id;
    }
    return (ranks[0] < ranks[1]) - (ranks[0] > ranks[1]);
}

static void seed(struct assigner *a, const struct ir_op *op)
{
    struct ir_type type = tile_of(op)->type;
    int axis = type.rank - 1;
    while (axis > 0 && type.shape[axis] == 1)
        axis--;
    int run_bits = op->opcode == IR_GATHER ? ptx_pointer_run_bits(op, MAX_TILE_BITS)
                                           : ptx_run_bits(TG_F16, MAX_TILE_BITS);
    offer(a, tile_of(op),
          is_section(op) ? section_layout(a->g, op)
                         : layout_along(type, axis, run_bits, a->g->thread_bits));
    spread(a);
}

static void seed_products(struct assigner *a)
{
    const struct generator *g = a->g;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < g->op_count; i++) {
            const struct product *product = value_of(g, g->ops[i])->product;
            if (product && pass == 0 && product->carried) {
                const struct ir_op *loop = g->ops[i]->region->owner;
                int k = product->carried->attributes.index - ir_first_carried_argument(loop);
                offer(a, product->carried, product->sum);
                offer(a, loop->results[k], product->sum);
            }
            if (product && pass == 0)
                offer(a, g->ops[i], product->sum);
            else if (product && product->method != BY_LANES)
                offer(a, g->ops[i]->operands[0], product->fragments[0]);
        }
        spread(a);
    }
}

void ptx_assign_layouts(struct generator *g)
{
    struct assigner a = {.g = g,
                         .links = ARENA_NEW(g->arena, struct link *, (size_t)g->f->op_count + 1),
                         .depths = ARENA_NEW(g->arena, int, (size_t)g->f->op_count + 1)};
    for (int i = 0; i < g->op_count; i++) {
        link_op(&a, g->ops[i]);
        if (g->ops[i]->opcode == IR_STORE)
            ARENA_PUSH(g->arena, a.tiles, a.tile_count, g->ops[i]);
    }
    seed_products(&a);
    if (a.tile_count)
        qsort((void *)a.tiles, (size_t)a.tile_count, sizeof(struct ir_op *), compare_seeds);
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < a.tile_count; i++) {
            const struct value *value = value_of(g, tile_of(a.tiles[i]));
            if ((value->is_cheap && !value->staged) == pass)
                seed(&a, a.tiles[i]);
        }
}
