// Puts ops together. The smaller is always moved into the larger and checked against its index, so
// building an op of n parts takes about n log n steps, in whatever order.
#include "runtime/schedule/op.h"

#include <string.h>

struct composition {
    struct conflict_search search;
    struct op *larger, *smaller;
    bool is_larger_first;
    struct region_tree common; // the nodes of both
};

static enum visit stop(struct region_search *search, const void *item, int order)
{
    (void)search;
    (void)item;
    (void)order;
    return VISIT_STOP;
}

static tg_status add_node(struct region_tree *nodes, const struct node *node)
{
    return region_tree_add(nodes, region_of_bytes((uintptr_t)node, node->bytes), node, 0);
}

// Takes a node, or one of its accesses, which lie within it.
static bool has_node(struct region_tree *nodes, const void *within)
{
    return nodes->count > 0 &&
           region_tree_search(
               nodes, &(struct region_search){region_of_bytes((uintptr_t)within, 1), 0, stop});
}

static tg_status open_index(struct op *op)
{
    if (!op->index)
        op->index = memory_allocate(sizeof *op->index);
    return op->index ? TG_OK : FAIL_OUT_OF_MEMORY();
}

static tg_status index_nodes(struct op *op)
{
    TRY(open_index(op));
    for (int i = 0; !op->index->has_nodes && i < op->count; i++)
        TRY(add_node(&op->index->nodes, op->nodes[i]));
    op->index->has_nodes = true;
    return TG_OK;
}

static tg_status index_accesses(struct op *op)
{
    TRY(open_index(op));
    for (int i = 0; !op->index->has_accesses && i < op->count; i++)
        TRY(access_index_add(&op->index->accesses, op->nodes[i], 0));
    op->index->has_accesses = true;
    return TG_OK;
}

static tg_status find_common(struct composition *c)
{
    for (int i = 0; i < c->smaller->count; i++) {
        const struct node *node = c->smaller->nodes[i];
        if (!node->is_shared)
            continue;
        TRY(index_nodes(c->larger));
        if (has_node(&c->larger->index->nodes, node))
            TRY(add_node(&c->common, node));
    }
    return TG_OK;
}

// Work that both share runs once, and so conflicts with neither.
static enum visit visit_conflict(struct conflict_search *search, int order)
{
    (void)order;
    return has_node(&((struct composition *)search)->common, search->found) ? VISIT_KEEP
                                                                            : VISIT_STOP;
}

static tg_status check_independent(struct composition *c)
{
    c->search.visit = visit_conflict;
    for (int i = 0; i < c->smaller->count; i++) {
        const struct node *node = c->smaller->nodes[i];
        TRY(index_accesses(c->larger));
        if (has_node(&c->common, node) ||
            !access_index_search(&c->larger->index->accesses, node, &c->search))
            continue;
        const char *names[] = {c->search.access->name, c->search.found->name};
        return node_blame(
            node, FAIL(TG_INVALID,
                       "tg_join: the ops conflict, as '%s' of the first overlaps '%s' of the "
                       "second and one is written; order them with tg_then",
                       names[c->is_larger_first], names[!c->is_larger_first]));
    }
    return TG_OK;
}

static tg_status extend_index(struct composition *c)
{
    struct op_index *index = c->larger->index;
    for (int i = 0; index && i < c->smaller->count; i++) {
        const struct node *node = c->smaller->nodes[i];
        if (has_node(&c->common, node))
            continue;
        if (index->has_nodes)
            TRY(add_node(&index->nodes, node));
        if (index->has_accesses)
            TRY(access_index_add(&index->accesses, node, 0));
    }
    return TG_OK;
}

static tg_status append(struct composition *c)
{
    TRY(op_reserve(c->larger, 0, c->smaller->count));
    for (int i = 0; i < c->smaller->count; i++) {
        struct node *node = c->smaller->nodes[i];
        if (has_node(&c->common, node))
            node_release(node);
        else
            op_append(c->larger, node);
    }
    c->smaller->count = 0;
    return TG_OK;
}

static void move_start(struct op *op, int by)
{
    op->nodes += by;
    op->room_before += by;
    op->count -= by;
}

// The nodes before them close the gaps.
static void drop_common(struct op *op, struct region_tree *common)
{
    int end = 0;
    for (int left = common->count; left > 0; end++)
        left -= op->nodes[end]->is_shared && has_node(common, op->nodes[end]);
    for (int from = end - 1; from >= 0; from--) {
        if (op->nodes[from]->is_shared && has_node(common, op->nodes[from]))
            node_release(op->nodes[from]);
        else
            op->nodes[--end] = op->nodes[from];
    }
    move_start(op, end);
}

static tg_status prepend(struct composition *c)
{
    int count = c->smaller->count;
    TRY(op_reserve(c->larger, count, 0));
    drop_common(c->larger, &c->common);
    move_start(c->larger, -count);
    memcpy((void *)c->larger->nodes, (void *)c->smaller->nodes, (size_t)count * sizeof(void *));
    c->smaller->count = 0;
    return TG_OK;
}

static tg_status combine(struct composition *c, bool must_be_independent)
{
    TRY(find_common(c));
    if (must_be_independent)
        TRY(check_independent(c));
    TRY(extend_index(c));
    return c->is_larger_first ? append(c) : prepend(c);
}

static tg_op compose(tg_op first, tg_op second, bool must_be_independent)
{
    struct op *ops[2];
    tg_status status = op_take(first, &ops[0]);
    if (status != TG_OK) {
        tg_op failed = op_handle(status, NULL);
        (void)op_take(second, &ops[1]);
        op_release(ops[1]);
        return failed;
    }
    status = op_take(second, &ops[1]);
    if (status != TG_OK)
        return op_handle(status, ops[0]);
    bool is_larger_first = ops[0]->count >= ops[1]->count;
    struct composition c = {.larger = ops[!is_larger_first],
                            .smaller = ops[is_larger_first],
                            .is_larger_first = is_larger_first};
    tg_op result = op_handle(combine(&c, must_be_independent), c.larger);
    region_tree_release(&c.common);
    op_release(c.smaller);
    return result;
}

tg_op tg_then(tg_op first, tg_op second)
{
    return compose(first, second, false);
}

tg_op tg_join(tg_op one, tg_op other)
{
    return compose(one, other, true);
}

tg_op tg_chain(const tg_op *ops, int count)
{
    if (count < 0 || (count > 0 && !ops))
        return op_handle(FAIL(TG_INVALID, "tg_chain needs as many ops as its count"), NULL);
    tg_op chain = count > 0 ? ops[0] : tg_nothing();
    for (int i = 1; i < count; i++)
        chain = tg_then(chain, ops[i]);
    return chain;
}
