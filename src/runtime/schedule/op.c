// Makes ops, takes them from their handles, and shares, places and labels them.
//
// Most ops are one node, and their handles name that node itself until a `struct op` is needed.
#include "runtime/schedule/op.h"

#include "base/memory.h"
#include "runtime/handles/leaks.h"

#include <sched.h>
#include <string.h>

enum { MAX_NODES = 1 << 24 };

static void free_list(struct op *op)
{
    if (op->nodes - op->room_before != op->inline_nodes)
        memory_free((void *)(op->nodes - op->room_before));
}

static void destroy_op(struct object *object)
{
    struct op *op = (struct op *)object;
    for (int i = 0; i < op->count; i++)
        node_release(op->nodes[i]);
    free_list(op);
    if (op->index) {
        access_index_release(&op->index->accesses);
        region_tree_release(&op->index->nodes);
        memory_free(op->index);
    }
    outcome_clear(&op->outcome);
    outcome_clear(&op->verdict);
    block_free(op, sizeof *op);
}

static tg_status op_create(struct op **created)
{
    struct op *op = *created =
        block_allocate_partly(sizeof *op, offsetof(struct op, read_taints.items));
    if (!op)
        return TG_OUT_OF_MEMORY;
    object_init(&op->object, destroy_op);
    op->nodes = op->inline_nodes;
    op->room_after = INLINE_NODES;
    return TG_OK;
}

// The end that is short of room gets as much again as there are nodes.
tg_status op_reserve(struct op *op, int before, int after)
{
    if (before <= op->room_before && after <= op->room_after)
        return TG_OK;
    if (op->count + before + after > MAX_NODES)
        return FAIL(TG_INVALID, "an op may have no more than %d parts", MAX_NODES);
    before = before > op->room_before ? 2 * before + op->count : op->room_before;
    after = after > op->room_after ? 2 * after + op->count : op->room_after;
    size_t places = (size_t)before + (size_t)op->count + (size_t)after;
    struct node **list = (struct node **)memory_resize(NULL, places * sizeof(void *));
    if (!list)
        return FAIL_OUT_OF_MEMORY();
    memcpy((void *)&list[before], (void *)op->nodes, (size_t)op->count * sizeof(void *));
    free_list(op);
    op->nodes = &list[before];
    op->room_before = before;
    op->room_after = after;
    return TG_OK;
}

tg_status op_wrap(struct object *object, struct op **op)
{
    struct node *node = node_of(object);
    *op = (struct op *)object;
    if (!node)
        return TG_OK;
    tg_status status = op_create(op);
    if (status == TG_OK)
        op_append(*op, node);
    else
        node_release(node);
    return status;
}

void op_await_sharers(struct object *object)
{
    const struct node *node = node_of(object);
    while (atomic_load_explicit(&object->references, memory_order_acquire) > 1 &&
           !(node && node->is_shared))
        sched_yield();
}

tg_status op_take(tg_op handle, struct op **op)
{
    struct object *object;
    *op = NULL;
    TRY(op_take_object(handle, &object));
    return op_wrap(object, op);
}

tg_op op_handle(tg_status status, struct op *op)
{
    if (status == TG_OK)
        return (tg_op){handle_create(HANDLE_OP, &op->object)};
    tg_op failed = {handle_failure(status)};
    op_release(op);
    return failed;
}

tg_op op_from_node(tg_status status, struct node *node)
{
    if (status == TG_OK)
        return (tg_op){handle_create(HANDLE_OP, &node->object)};
    tg_op failed = {handle_failure(status)};
    node_release(node);
    return failed;
}

static struct node *only_node(struct object *object)
{
    const struct op *op = (struct op *)object;
    if (node_of(object))
        return node_of(object);
    return op->count == 1 ? op->nodes[0] : NULL;
}

tg_status op_take_node(tg_op op, const struct node_class *class, const char *caller,
                       struct node **node)
{
    struct object *taken;
    *node = NULL;
    TRY(op_take_object(op, &taken));
    struct node *only = only_node(taken);
    if (!only || only->class != class || only->is_shared) {
        object_release(taken);
        return FAIL(TG_INVALID, "%s takes one kernel launch, before it is composed or shared",
                    caller);
    }
    if (taken != &only->object) {
        ((struct op *)taken)->count = 0;
        object_release(taken);
    }
    *node = only;
    return TG_OK;
}

tg_status op_device(const struct op *op, struct device **device)
{
    for (int i = 0; i < op->count; i++) {
        *device = op->nodes[i]->device;
        if (*device)
            return TG_OK;
    }
    return device_current(device);
}

tg_op tg_nothing(void)
{
    struct op *op;
    tg_status status = op_create(&op);
    return op_handle(status, op);
}

tg_op tg_refuse(const char *message)
{
    return op_handle(FAIL(TG_INVALID, "%s", message ? message : "the op was refused"), NULL);
}

static tg_op share_node(struct node *node)
{
    node->is_shared = true;
    return op_from_node(TG_OK, node);
}

tg_op tg_share(tg_op op)
{
    struct object *object;
    struct op *copy = NULL;
    tg_status status = handle_get(op.id, HANDLE_OP, &object);
    if (status == TG_OK && node_of(object))
        return share_node(node_of(object));
    const struct op *original = (struct op *)object;
    if (status == TG_OK)
        status = op_create(&copy);
    if (status == TG_OK)
        status = op_reserve(copy, 0, original->count);
    for (int i = 0; status == TG_OK && i < original->count; i++) {
        struct node *node = original->nodes[i];
        op_append(copy, node);
        node->is_shared = true;
        object_retain(&node->object);
    }
    object_release(object);
    return op_handle(status, copy);
}

// Shared work is not this op's to place.
static tg_status place_on(const struct op *op, struct stream_handle *handle)
{
    const struct device *device = handle->stream->device;
    bool fits = op->count == 0;
    for (int i = 0; i < op->count; i++) {
        struct node *node = op->nodes[i];
        if (node->device && node->device != device)
            continue;
        fits = true;
        if (!node->is_shared && !node->chosen_stream) {
            object_retain(&handle->object);
            node->chosen_stream = &handle->object;
        }
    }
    if (!fits)
        return FAIL(TG_INVALID, "tg_on: the op has no work for the stream's device, %s",
                    device->info.name);
    return TG_OK;
}

tg_op tg_on(tg_op op, tg_stream stream)
{
    struct op *taken;
    struct object *handle = NULL;
    tg_status status = op_take(op, &taken);
    if (status == TG_OK)
        status = handle_get(stream.id, HANDLE_STREAM, &handle);
    if (status == TG_OK)
        status = place_on(taken, (struct stream_handle *)handle);
    tg_op result = op_handle(status, taken);
    object_release(handle);
    return result;
}

static tg_status label_nodes(const struct op *op, const char *text)
{
    if (!text || !*text || strnlen(text, TG_MAX_LABEL + 1) > TG_MAX_LABEL)
        return FAIL(TG_INVALID, "tg_label: a label has from 1 to %d bytes", TG_MAX_LABEL);
    struct label *label = label_create(text);
    if (!label)
        return FAIL_OUT_OF_MEMORY();
    for (int i = 0; i < op->count; i++) {
        if (op->nodes[i]->is_shared || op->nodes[i]->label)
            continue;
        object_retain(&label->object);
        op->nodes[i]->label = label;
    }
    object_release(&label->object);
    return TG_OK;
}

tg_op tg_label(tg_op op, const char *label)
{
    struct op *taken;
    tg_status status = op_take(op, &taken);
    if (status != TG_OK && label)
        status_set("%s: %s", label, tg_error());
    return op_handle(status == TG_OK ? label_nodes(taken, label) : status, taken);
}

static void describe_dropped(struct object *object, struct buffer *text)
{
    const struct op *op = (struct op *)object;
    int count = node_of(object) ? 1 : op->count;
    if (count == 0) {
        buffer_print(text, "tg_nothing");
        return;
    }
    const struct node *first = node_of(object) ? node_of(object) : op->nodes[0];
    if (first->label)
        buffer_print(text, "%s: ", first->label->text);
    buffer_print(text, "%s", node_name(first));
    if (count > 1)
        buffer_print(text, ", and %d more after it", count - 1);
}

__attribute__((constructor)) static void describe_leaks(void)
{
    leak_describers[HANDLE_OP] = describe_dropped;
}
