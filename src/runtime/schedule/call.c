// Ops that call the caller's own functions: callbacks, host calls and foreign calls.
#include "base/memory.h"
#include "runtime/schedule/node.h"

#include <string.h>
#include <tegula/interop.h>

enum { MAX_USES = 1 << 16 };

// What all the copies of a node share.
struct callee {
    struct object object;
    tg_status (*function)(const tg_call_context *context);
    tg_status (*plain_function)(void *data); // in its place, for tg_callback
    void (*release)(void *data);
    void *data;
    enum command_kind kind;
    char name[];
};

struct call_node {
    struct node node;
    struct callee *callee;
    tg_tensor_info tensors[];
};

static tg_status run_call(void *data, void *native_stream)
{
    const struct call_node *call = data;
    const struct callee *callee = call->callee;
    tg_call_context context = {callee->data, native_stream, call->tensors};
    status_set("%s", "");
    object_defer_begin();
    tg_status status =
        callee->function ? callee->function(&context) : callee->plain_function(callee->data);
    object_defer_end(false);
    if (status == TG_OK)
        return TG_OK;
    status_set("'%s' failed with status %d%s%s", callee->name, (int)status,
               tg_error()[0] ? ": " : "", tg_error());
    return (unsigned)status <= TG_INTERNAL_ERROR ? status : TG_DEVICE_ERROR;
}

static tg_status prepare_call(struct node *node)
{
    struct call_node *call = (struct call_node *)node;
    const struct callee *callee = call->callee;
    bool runs_on_host = callee->kind == COMMAND_HOST || !node->device->info.is_cuda;
    for (int i = 0; i < node->access_count; i++) {
        const struct access *access = &node->accesses[i];
        TRY(device_check(access->tensor->device));
        tensor_describe(access->tensor, &call->tensors[i]);
        if (access->mode != ACCESS_READ && access->tensor->read_only)
            return FAIL(TG_INVALID, "'%s' writes its tensor %d, which is read-only", callee->name,
                        i);
        if (runs_on_host && !call->tensors[i].is_host)
            return FAIL(TG_INVALID, "'%s' runs on the host, but its tensor %d is in GPU memory",
                        callee->name, i);
    }
    node->command = (struct command){.kind = callee->kind, .call = {run_call, call}};
    return TG_OK;
}

static void copied_call(struct node *node, const struct node *original)
{
    (void)original;
    object_retain(&((struct call_node *)node)->callee->object);
}

static void destroy_call(struct node *node)
{
    object_release(&((struct call_node *)node)->callee->object);
}

static const char *name_call(const struct node *node)
{
    return ((const struct call_node *)node)->callee->name;
}

static void destroy_callee(struct object *object)
{
    struct callee *callee = (struct callee *)object;
    if (callee->release)
        callee->release(callee->data);
    memory_free(callee);
}

static struct callee *create_callee(const tg_call *call, enum command_kind kind)
{
    const char *name = call->name ? call->name : "call";
    size_t name_size = strlen(name) + 1;
    struct callee *callee = memory_allocate(sizeof *callee + name_size);
    if (!callee) {
        if (call->release)
            call->release(call->data);
        return NULL;
    }
    object_init(&callee->object, destroy_callee);
    callee->function = call->function;
    callee->release = call->release;
    callee->data = call->data;
    callee->kind = kind;
    memcpy(callee->name, name, name_size);
    return callee;
}

static tg_status create_call(struct callee *callee, const tg_call *call, struct node **created)
{
    static const struct node_class call_class = {
        .prepare = prepare_call, .copied = copied_call, .destroy = destroy_call, .name = name_call};
    if (!callee->function && !callee->plain_function)
        return FAIL(TG_INVALID, "the function of '%s' is NULL", callee->name);
    if (call->use_count < 0 || call->use_count > MAX_USES || (call->use_count > 0 && !call->uses))
        return FAIL(TG_INVALID, "'%s' must list from 0 to %d uses", callee->name, MAX_USES);
    size_t size = sizeof(struct call_node) + (size_t)call->use_count * sizeof(tg_tensor_info);
    struct node *node = *created = node_create(&call_class, size, call->use_count);
    if (!node)
        return TG_OUT_OF_MEMORY;
    object_retain(&callee->object);
    ((struct call_node *)node)->callee = callee;
    node->is_barrier = callee->kind == COMMAND_HOST;
    for (int i = 0; i < call->use_count; i++) {
        node->accesses[i].mode = call->uses[i].writes ? ACCESS_WRITE : ACCESS_READ;
        node->accesses[i].name = callee->name;
        TRY(tensor_get(call->uses[i].tensor, &node->accesses[i].tensor));
    }
    if (call->use_count > 0)
        node->device = node->accesses[0].tensor->device;
    else if (callee->kind == COMMAND_FOREIGN)
        TRY(device_current(&node->device));
    return TG_OK;
}

static tg_op call_op(const tg_call *call, enum command_kind kind, tg_status (*plain)(void *))
{
    if (!call)
        return op_from_node(FAIL(TG_INVALID, "the call is NULL"), NULL);
    struct callee *callee = create_callee(call, kind);
    if (!callee)
        return op_from_node(FAIL_OUT_OF_MEMORY(), NULL);
    callee->plain_function = plain;
    struct node *node = NULL;
    tg_status status = create_call(callee, call, &node);
    tg_op op = op_from_node(status, node);
    object_release(&callee->object);
    return op;
}

tg_op tg_callback(tg_status (*function)(void *data), void *data)
{
    return call_op(&(tg_call){.name = "callback", .data = data}, COMMAND_HOST, function);
}

tg_op tg_host_call(const tg_call *call)
{
    return call_op(call, COMMAND_HOST, NULL);
}

tg_op tg_foreign(const tg_call *call)
{
    return call_op(call, COMMAND_FOREIGN, NULL);
}
