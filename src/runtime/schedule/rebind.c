// Gives a graph new tensors and scalars. The nodes that change are copied and prepared afresh, so
// every check is repeated, and nothing is touched until all have passed.
#include "base/memory.h"
#include "runtime/schedule/graph.h"
#include "runtime/schedule/stream.h"

struct change {
    const tg_binding *binding;
    struct tensor *from, *to; // NULL for a scalar
    bool is_used;
};

struct rebinding {
    struct graph *graph;
    struct change *changes;
    int change_count;
    struct recording *before, *after;
};

static tg_status read_binding(const tg_binding *binding, struct change *change)
{
    change->binding = binding;
    if (binding->kind == TG_BIND_INTEGER || binding->kind == TG_BIND_REAL)
        return binding->name ? TG_OK : FAIL(TG_INVALID, "a scalar's name is NULL");
    if (binding->kind != TG_BIND_TENSOR)
        return FAIL(TG_INVALID, "a binding is of no known kind");
    TRY(tensor_get(binding->from, &change->from));
    TRY(tensor_get(binding->to, &change->to));
    if (change->from->dtype != change->to->dtype)
        return FAIL(TG_INVALID, "a tensor of %s cannot replace one of %s",
                    tg_dtype_name(change->to->dtype), tg_dtype_name(change->from->dtype));
    return TG_OK;
}

static bool concerns(const struct change *change, const struct tensor *tensor)
{
    return change->from && tensor &&
           (tensors_same_view(change->from, tensor) || tensors_overlap(change->from, tensor));
}

// The view of `to` that stands where the access's tensor stood in `from`.
static tg_status follow(const struct change *change, const struct access *access,
                        struct tensor **moved)
{
    const struct tensor *view = access->tensor;
    const struct tensor *from = change->from;
    if (tensors_same_view(from, view)) {
        *moved = tensor_retain(change->to);
        return TG_OK;
    }
    if (!from->contiguous || !change->to->contiguous ||
        !shapes_equal(&from->shape, &change->to->shape) || view->low < from->low ||
        view->high > from->high)
        return FAIL(TG_INVALID,
                    "'%s' overlaps the tensor to replace, but cannot follow it: it must lie within "
                    "it, and both tensors must be contiguous and of one shape",
                    access->name);
    struct layout layout = tensor_layout(view);
    layout.address += change->to->address - from->address;
    return tensor_create(change->to->storage, &layout, change->to->read_only, moved);
}

static tg_status make_own(struct rebinding *rebinding, int index)
{
    struct node **node = &rebinding->after->nodes[index];
    if (!*node)
        *node = node_copy(rebinding->before->nodes[index]);
    return *node ? TG_OK : TG_OUT_OF_MEMORY;
}

// Changes are matched against the old node, so that two tensors can swap.
static tg_status apply_change(struct rebinding *rebinding, struct change *change, int index)
{
    struct node *old = rebinding->before->nodes[index];
    struct node *const *changed = &rebinding->after->nodes[index];
    if (!change->from && old->class->bind_scalar &&
        old->class->bind_scalar(old, change->binding, false)) {
        TRY(make_own(rebinding, index));
        old->class->bind_scalar(*changed, change->binding, true);
        change->is_used = true;
    }
    for (int i = 0; i < old->access_count; i++) {
        if (!concerns(change, old->accesses[i].tensor))
            continue;
        struct tensor *moved;
        TRY(make_own(rebinding, index));
        TRY(follow(change, &old->accesses[i], &moved));
        tensor_release((*changed)->accesses[i].tensor);
        (*changed)->accesses[i].tensor = moved;
        change->is_used = true;
    }
    return TG_OK;
}

static tg_status rebind_node(struct rebinding *rebinding, int index)
{
    struct node *old = rebinding->before->nodes[index];
    for (int i = 0; i < rebinding->change_count; i++)
        TRY(apply_change(rebinding, &rebinding->changes[i], index));
    struct node *node = rebinding->after->nodes[index];
    if (!node) {
        object_retain(&old->object);
        rebinding->after->nodes[index] = old;
        return TG_OK;
    }
    TRY(graph_prepare_node(rebinding->graph, node, index));
    if (node->plan != old->plan) {
        tg_status status = node->class->explain_new_plan(node, old);
        return FAIL(status, "%s, so node %d would need another specialisation; capture anew",
                    tg_error(), index);
    }
    if (node->command.kind != old->command.kind)
        return FAIL(TG_INVALID, "node %d would change between empty and not; capture anew", index);
    return TG_OK;
}

static bool is_changed(const struct rebinding *rebinding, int index)
{
    return rebinding->after->nodes[index] != rebinding->before->nodes[index];
}

static tg_status check_edges(const struct rebinding *rebinding, int index)
{
    struct node *const *nodes = rebinding->after->nodes;
    for (int other = 0; other < rebinding->after->count; other++) {
        int earlier = other < index ? other : index;
        int later = other < index ? index : other;
        const struct access *pair[2];
        if (earlier != later && !graph_orders(rebinding->graph, earlier, later) &&
            nodes_conflict(nodes[earlier], nodes[later], pair))
            return FAIL(TG_INVALID,
                        "'%s' of node %d would conflict with '%s' of node %d, and the graph has no "
                        "edge between them; capture anew",
                        pair[0]->name, earlier, pair[1]->name, later);
    }
    return TG_OK;
}

static tg_status make_recording(struct rebinding *rebinding)
{
    int count = rebinding->before->count;
    TRY(recording_create(count, &rebinding->after));
    for (int i = 0; i < count; i++)
        TRY(rebind_node(rebinding, i));
    for (int i = 0; i < rebinding->change_count; i++) {
        const struct change *change = &rebinding->changes[i];
        if (!change->is_used)
            return change->from ? FAIL(TG_INVALID, "the graph does not use the tensor to replace")
                                : FAIL(TG_INVALID, "no launch in the graph has a scalar '%s'",
                                       change->binding->name);
    }
    for (int i = 0; i < count; i++)
        if (is_changed(rebinding, i))
            TRY(check_edges(rebinding, i));
    return recording_finish(rebinding->after);
}

// Gives the device the changed nodes of `recording` below `*end`, and stops `*end` at a failure.
static tg_status update_nodes(const struct rebinding *rebinding, const struct recording *recording,
                              int *end)
{
    const struct graph *graph = rebinding->graph;
    for (int i = 0; graph->native && i < *end; i++) {
        if (!is_changed(rebinding, i))
            continue;
        tg_status status =
            graph->device->class->graph_update(graph->native, i, &recording->nodes[i]->command);
        if (status != TG_OK) {
            *end = i;
            return status;
        }
    }
    return TG_OK;
}

// On success, `after` becomes the recording that the graph gave up.
static tg_status install(struct rebinding *rebinding)
{
    struct graph *graph = rebinding->graph;
    int end = rebinding->after->count;
    schedule_lock();
    tg_status status = update_nodes(rebinding, rebinding->after, &end);
    if (status == TG_OK) {
        spin_lock(&graph->current_lock);
        graph->current = rebinding->after;
        spin_unlock(&graph->current_lock);
        rebinding->after = rebinding->before;
    } else {
        struct outcome failure = {0};
        outcome_record(&failure, status);
        graph->is_broken |= update_nodes(rebinding, rebinding->before, &end) != TG_OK;
        outcome_status(&failure);
        outcome_clear(&failure);
    }
    schedule_unlock();
    return status;
}

static tg_status rebind(struct rebinding *rebinding, const tg_binding *bindings, int count)
{
    if (count < 0 || (count > 0 && !bindings))
        return FAIL(TG_INVALID, "the list of bindings is malformed");
    rebinding->changes = memory_allocate((size_t)count * sizeof *rebinding->changes);
    if (!rebinding->changes)
        return FAIL_OUT_OF_MEMORY();
    rebinding->change_count = count;
    for (int i = 0; i < count; i++)
        TRY(read_binding(&bindings[i], &rebinding->changes[i]));

    pthread_mutex_lock(&rebinding->graph->rebind_lock);
    rebinding->before = rebinding->graph->current;
    tg_status status = make_recording(rebinding);
    if (status == TG_OK)
        status = install(rebinding);
    pthread_mutex_unlock(&rebinding->graph->rebind_lock);
    return status;
}

tg_status tg_rebind(tg_graph graph, const tg_binding *bindings, int count)
{
    struct rebinding rebinding = {0};
    TRY(schedule_admits());
    TRY(graph_get(graph, &rebinding.graph));
    tg_status status = rebind(&rebinding, bindings, count);
    for (int i = 0; i < rebinding.change_count; i++) {
        tensor_release(rebinding.changes[i].from);
        tensor_release(rebinding.changes[i].to);
    }
    memory_free(rebinding.changes);
    object_release((struct object *)rebinding.after);
    object_release(&rebinding.graph->object);
    return status;
}

tg_status tg_rebind_tensor(tg_graph graph, tg_tensor from, tg_tensor to)
{
    return tg_rebind(graph, &(tg_binding){.kind = TG_BIND_TENSOR, .from = from, .to = to}, 1);
}

tg_status tg_rebind_integer(tg_graph graph, const char *name, int64_t value)
{
    return tg_rebind(graph, &(tg_binding){.kind = TG_BIND_INTEGER, .name = name, .integer = value},
                     1);
}

tg_status tg_rebind_real(tg_graph graph, const char *name, double value)
{
    return tg_rebind(graph, &(tg_binding){.kind = TG_BIND_REAL, .name = name, .real = value}, 1);
}
