// Chooses a layout for every tile.
//
// Products need theirs, and large accesses do best with theirs. From each in turn, the layout
// spreads to the values that can then be had without an exchange between threads.
#include "target/ptx/choose/choices.h"

#include <stdlib.h>

enum { MAX_UNPACKED = 8 };

struct link {
    const struct ir_op *to;
    const struct ir_op *shape; // the op whose bit map lies between the two, or NULL
    bool is_forward;
    struct link *next;
};

struct assigner {
    struct choices *c;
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
    struct choice *choice = choice_of(a->c, op);
    bool is_cheap = true, reads_stage = false;
    int depth = 0;
    for (int k = 0; k < op->operand_count; k++) {
        const struct ir_op *operand = op->operands[k];
        is_cheap &= !is_tile(operand) || choice_of(a->c, operand)->is_cheap;
        reads_stage |= choice_of(a->c, operand)->staged != NULL;
        depth = a->depths[operand->id] > depth ? a->depths[operand->id] : depth;
    }
    bool moves = ir_form_of(op) == IR_FORM_SHAPE && op->opcode != IR_SLICE;
    is_cheap &= !reads_stage;
    bool may_wait =
        moves || (is_cheap && (ir_is_elementwise(op) || ir_form_of(op) == IR_FORM_LEAF));
    may_wait &= !ir_must_run_once(op);
    choice->is_lazy = choice->staged || (may_wait && depth < MAX_LAZY_DEPTH);
    choice->is_cheap = choice->staged || (choice->is_lazy && is_cheap);
    a->depths[op->id] = choice->is_lazy ? depth + 1 : 0;
}

static void add_link(struct assigner *a, const struct ir_op *from, struct link link)
{
    if (!is_tile(from) || !is_tile(link.to))
        return;
    link.next = a->links[from->id];
    a->links[from->id] = arena_copy(a->c->k->arena, &link, 1, sizeof link);
}

static void tie(struct assigner *a, const struct ir_op *one, const struct ir_op *other)
{
    add_link(a, one, (struct link){.to = other});
    add_link(a, other, (struct link){.to = one});
}

static void add_tile(struct assigner *a, const struct ir_op *op)
{
    if (is_tile(op))
        ARENA_PUSH(a->c->k->arena, a->tiles, a->tile_count, op);
    else
        choice_of(a->c, op)->layout = layout_of_copies(0);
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

// Whether it repeats each element a few times in a row, as when a byte is taken apart.
static bool unpacks(const struct ir_op *broadcast)
{
    struct ir_type from = broadcast->operands[0]->type, to = broadcast->type;
    return from.rank && dtype_is_integer(to.dtype) && to.shape[to.rank - 1] <= MAX_UNPACKED &&
           ir_element_count(from) * to.shape[to.rank - 1] == ir_element_count(to) &&
           from.shape[to.rank - 1] == 1;
}

// Whether it gives both of each pair their combination, as a step of a sort does.
static bool is_butterfly(const struct ir_op *op)
{
    const struct ir_op *reduce = op->operands[0];
    return op->opcode == IR_BROADCAST && reduce->opcode == IR_REDUCE &&
           op->type.shape[reduce->attributes.index] == 2 &&
           ir_same_shape(op->type, reduce->operands[0]->type);
}

// A layout never spreads to a much larger tile, of which each thread would hold too much.
static void link_shape(struct assigner *a, const struct ir_op *op)
{
    if (is_butterfly(op))
        tie(a, op, op->operands[0]->operands[0]);
    for (int k = 0; k < op->operand_count; k++) {
        if (op->opcode != IR_SLICE && op->opcode != IR_REDUCE)
            add_link(a, op, (struct link){op->operands[k], op, false, NULL});
        if (op->opcode != IR_BROADCAST || unpacks(op))
            add_link(a, op->operands[k], (struct link){op, op, true, NULL});
    }
}

// The row passes through shared memory, so its layout is apart from that of the places.
static void link_subscript(struct assigner *a, const struct ir_op *op)
{
    tie(a, op->operands[1], op->opcode == IR_TAKE ? op : op->operands[2]);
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
    else if (op->opcode == IR_TAKE || op->opcode == IR_PUT)
        link_subscript(a, op);
    else if (op->opcode == IR_MMA)
        tie(a, op, op->operands[2]);
    else if (op->opcode != IR_STORE && op->opcode != IR_ASSUME &&
             !(op->opcode == IR_GATHER && choice_of(a->c, op)->staged))
        for (int k = 0; k < op->operand_count; k++)
            tie(a, op->opcode == IR_SCATTER ? op->operands[1] : op, op->operands[k]);
}

static void offer(struct assigner *a, const struct ir_op *op, struct layout layout)
{
    struct choice *choice = choice_of(a->c, op);
    if (choice->has_layout || (op->opcode == IR_LOAD && !choice->staged &&
                               !section_suits(op, layout, a->c->k->thread_bits)))
        return;
    choice->has_layout = true;
    choice->layout = layout;
    ARENA_PUSH(a->c->k->arena, a->queue, a->queue_count, op);
}

static void spread(struct assigner *a)
{
    while (a->queue_next < a->queue_count) {
        const struct ir_op *op = a->queue[a->queue_next++];
        const struct choice *choice = choice_of(a->c, op);
        for (const struct link *link = a->links[op->id]; link; link = link->next) {
            struct layout layout = choice->layout;
            if (link->shape) {
                struct bit_map map = bit_map_of(link->shape);
                layout = layout_mapped(layout, link->is_forward ? bit_map_inverse(map) : map);
            }
            if (!choice->is_cheap || choice->staged)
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

static bool has_pointers(const struct ir_op *op)
{
    return op->opcode == IR_GATHER || op->opcode == IR_ATOMIC;
}

// The largest first, bytes as if unpacked; then atomics; then other accesses, of which narrow types
// need the longest runs.
static int compare_seeds(const void *left, const void *right)
{
    int64_t ranks[2];
    for (int k = 0; k < 2; k++) {
        const struct ir_op *op = *(const struct ir_op *const *)(k ? right : left);
        struct ir_type type = tile_of(op)->type;
        int64_t urgency = op->opcode == IR_ATOMIC ? VECTOR_BYTES
                          : is_section(op) || has_pointers(op)
                              ? VECTOR_BYTES - dtype_size(type.dtype)
                              : 0;
        bool may_unpack = op->opcode == IR_LOAD && type.dtype == TG_U8;
        ranks[k] = (ir_element_count(type) * (may_unpack ? MAX_UNPACKED : 1) * 2 * VECTOR_BYTES +
                    urgency) *
                       IR_MAX_OPS -
                   op->id;
    }
    return (ranks[0] < ranks[1]) - (ranks[0] > ranks[1]);
}

static void seed(struct assigner *a, const struct ir_op *op)
{
    struct ir_type type = tile_of(op)->type;
    int axis = type.rank - 1;
    while (axis > 0 && type.shape[axis] == 1)
        axis--;
    int run_bits =
        has_pointers(op) ? pointer_run_bits(op, MAX_TILE_BITS) : vector_bits(TG_F16, MAX_TILE_BITS);
    offer(a, tile_of(op),
          is_section(op) ? section_layout(op, a->c->k->thread_bits)
                         : layout_along(type, axis, run_bits, a->c->k->thread_bits));
    spread(a);
}

static void seed_sum(struct assigner *a, const struct ir_op *mma, const struct product *p)
{
    struct layout layout = layout_mapped(p->sum, p->to_source);
    const struct ir_op *loop = mma->region->owner;
    for (int k = 0; loop && loop->opcode != IR_IF && k < loop->result_count; k++)
        if (mma->region->yields[1 + k] == mma) {
            offer(a, mma->region->arguments[ir_first_carried_argument(loop) + k], layout);
            offer(a, loop->results[k], layout);
        }
    offer(a, mma, layout);
}

// An operand is best computed where the instructions take it, unless many warps need each element.
static void seed_operands(struct assigner *a, const struct ir_op *mma, const struct product *p)
{
    bool is_shared = layout_owners(p->fragments[1], a->c->k->thread_bits).mask;
    int count = p->instruction == USES_FMA ? 0 : p->instruction == USES_WGMMA || is_shared ? 1 : 2;
    for (int k = 0; k < count; k++)
        offer(a, product_source(a->c, mma, k), product_source_layout(a->c, mma, k));
}

static void seed_products(struct assigner *a)
{
    const struct choices *c = a->c;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < c->op_count; i++) {
            const struct product *product = choice_of(c, c->ops[i])->product;
            if (product)
                (pass ? seed_operands : seed_sum)(a, c->ops[i], product);
        }
        spread(a);
    }
}

// The axis, if the op takes one index of just that axis; else -1.
static int sliced_axis(const struct ir_op *op)
{
    for (int axis = 0; op->opcode == IR_SLICE && axis < op->type.rank; axis++) {
        struct ir_type whole = op->operands[0]->type;
        if (op->type.shape[axis] == 1 &&
            ir_element_count(op->type) * whole.shape[axis] == ir_element_count(whole))
            return axis;
    }
    return -1;
}

// Where a tile is taken apart along an axis again and again, each thread should hold all of that.
static void seed_slices(struct assigner *a)
{
    enum { MANY = 8, MAX_REGISTERS = 128 };
    const struct ir_op *first = NULL;
    int count = 0;
    for (int i = 0; i < a->c->op_count && count < MANY; i++) {
        const struct ir_op *op = a->c->ops[i];
        if (sliced_axis(op) < 0 || op->operands[0]->type.shape[sliced_axis(op)] < MANY)
            continue;
        bool is_alike = first && sliced_axis(op) == sliced_axis(first) &&
                        ir_same_shape(op->operands[0]->type, first->operands[0]->type);
        count = is_alike ? count + 1 : 1;
        first = is_alike ? first : op;
    }
    if (count < MANY || ir_element_count(first->type) < 1 << WARP_BITS)
        return;
    struct layout rest = layout_along(first->type, first->type.rank - 1, 0, a->c->k->thread_bits);
    struct layout layout = layout_mapped(rest, bit_map_of(first));
    if (layout_registers(layout) > MAX_REGISTERS)
        return;
    for (int i = 0; i < a->c->op_count; i++) {
        const struct ir_op *op = a->c->ops[i];
        if (sliced_axis(op) == sliced_axis(first) &&
            ir_same_shape(op->operands[0]->type, first->operands[0]->type))
            offer(a, op->operands[0], layout);
    }
    spread(a);
}

void choose_layouts(struct choices *c)
{
    struct assigner a = {.c = c,
                         .links =
                             ARENA_NEW(c->k->arena, struct link *, (size_t)c->k->f->op_count + 1),
                         .depths = ARENA_NEW(c->k->arena, int, (size_t)c->k->f->op_count + 1)};
    for (int i = 0; i < c->op_count; i++) {
        link_op(&a, c->ops[i]);
        if (c->ops[i]->opcode == IR_STORE)
            ARENA_PUSH(c->k->arena, a.tiles, a.tile_count, c->ops[i]);
    }
    seed_products(&a);
    seed_slices(&a);
    if (a.tile_count)
        qsort((void *)a.tiles, (size_t)a.tile_count, sizeof(struct ir_op *), compare_seeds);
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < a.tile_count; i++) {
            const struct choice *choice = choice_of(c, tile_of(a.tiles[i]));
            if ((choice->is_cheap && !choice->staged) == pass)
                seed(&a, a.tiles[i]);
        }
}
