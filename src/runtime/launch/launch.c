// A launch as a node: it records its arguments when made, and binds and compiles when prepared,
// since modifiers come in between and a graph may rebind it later.
#include "runtime/handles/handle_table.h"
#include "runtime/launch/launch_cache.h"
#include "runtime/launch/launch_node.h"

#include <string.h>

static const struct node_class launch_class;

// Raw pointers may overlap anything, so the overlap test must not see them.
__attribute__((noinline)) static tg_status check_unsafe_ownership(struct launch *launch)
{
    const struct kernel *kernel = launch->kernel->kernel;
    struct access checked[MAX_PARAMETERS];
    struct node view = {.class = &launch_class, .device = launch->node.device, .accesses = checked};
    for (int i = 0; i < kernel->parameter_count; i++) {
        const struct access *access = &launch->node.accesses[i];
        if (!parameter_is_pointer(&kernel->parameters[i]))
            checked[view.access_count++] = *access;
        else if (access->mode == ACCESS_WRITE && access->tensor && access->tensor->read_only)
            return FAIL(TG_INVALID, "'%s' may be written, but its tensor is read-only",
                        access->name);
    }
    return node_check_overlap(&view);
}

static tg_status check_ownership(struct launch *launch)
{
    const struct kernel *kernel = launch->kernel->kernel;
    tg_status status =
        kernel->is_unsafe ? check_unsafe_ownership(launch) : node_check_overlap(&launch->node);
    return status == TG_OK ? TG_OK : FAIL(status, "%s: %s", kernel->name, tg_error());
}

// The one validation of a launch, whether it is submitted, captured, rebound or tuned.
HOT static tg_status prepare(struct node *node)
{
    struct launch *launch = (struct launch *)node;
    if (launch->has_placeholder)
        return FAIL(TG_INVALID, "%s: a launch with a tg_like_argument can be compiled, but not run",
                    launch->kernel->kernel->name);
    TRY(check_ownership(launch));
    // An adapted launch, and a rebound one, bind by more than their request.
    return launch->adapter || launch->compiled ? launch_bind(launch) : launch_cache_bind(launch);
}

static void retain_module(const struct loaded_kernel *kernel)
{
    if (!kernel->owner->is_lasting)
        object_retain(&kernel->owner->object);
}

static void copied(struct node *node, const struct node *original)
{
    (void)original;
    retain_module(((struct launch *)node)->kernel);
}

static bool bind_scalar(struct node *node, const char *name, const tg_binding *binding)
{
    struct launch *launch = (struct launch *)node;
    const struct kernel *kernel = launch->kernel->kernel;
    for (int i = 0; i < kernel->declared_count && !launch->kernel->owner->is_builtin; i++) {
        const struct parameter *parameter = &kernel->parameters[i];
        if (parameter->kind != PARAMETER_SCALAR || strcmp(parameter->name, name) != 0)
            continue;
        if (binding) {
            tg_argument value = binding->kind == TG_BIND_REAL
                                    ? tg_real_argument(binding->real)
                                    : tg_signed_argument(binding->integer);
            launch->given[i] =
                (struct stored_argument){.kind = value.kind, .bits = value.as.unsigned_value};
        }
        return true;
    }
    return false;
}

static tg_status admit_new_plan(const struct node *node, const struct node *original)
{
    const struct kernel *kernel = launch_kernel(node);
    struct variant before = ((const struct launch *)original)->compiled->variant;
    const struct variant *after = &((const struct launch *)node)->compiled->variant;
    variant_coarsen(kernel, &before);
    return variant_covers(kernel, &before, after)
               ? TG_OK
               : variant_explain_uncovered(kernel, &before, after);
}

HOT static void destroy(struct node *node)
{
    struct loaded_module *module = ((struct launch *)node)->kernel->owner;
    if (!module->is_lasting)
        object_release(&module->object);
}

static const char *name_launch(const struct node *node)
{
    return launch_kernel(node)->name;
}

static const struct node_class launch_class = {.prepare = prepare,
                                               .copied = copied,
                                               .bind_scalar = bind_scalar,
                                               .admit_new_plan = admit_new_plan,
                                               .destroy = destroy,
                                               .name = name_launch};

static struct access access_of(const struct parameter *parameter)
{
    static const uint8_t modes[] = {
        [PARAMETER_SCALAR] = ACCESS_READ,        [PARAMETER_CONST] = ACCESS_READ,
        [PARAMETER_MUT] = ACCESS_WRITE,          [PARAMETER_ATOMIC] = ACCESS_ATOMIC,
        [PARAMETER_CONST_POINTER] = ACCESS_READ, [PARAMETER_POINTER] = ACCESS_WRITE,
    };
    return (struct access){NULL, modes[parameter->kind], parameter->name};
}

static bool takes_pieces(const struct parameter *parameter)
{
    return parameter->kind == PARAMETER_MUT || parameter->kind == PARAMETER_SCALAR;
}

static inline bool record_tensor(struct access *access, tg_tensor handle)
{
    const struct handle_slot *slot = handle_find(handle.id, HANDLE_TENSOR);
    if (slot)
        access->tensor = tensor_retain((struct tensor *)slot->object);
    return slot != NULL;
}

// Needs the handles' lock. A tensor for a scalar is left for the binding to refuse.
static inline bool record_argument(struct launch *launch, const struct parameter *parameter,
                                   const tg_argument *argument, struct stored_argument *given,
                                   struct access *access)
{
    *access = access_of(parameter);
    given->kind = argument->kind;
    given->has_piece = false;
    if (argument->kind == TG_ARGUMENT_TENSOR)
        return parameter->kind != PARAMETER_MUT && record_tensor(access, argument->as.tensor);
    if (argument->kind == TG_ARGUMENT_PIECES) {
        given->has_piece = argument->as.pieces.has_piece;
        if (given->has_piece)
            given->shape = argument->as.pieces.piece;
        return takes_pieces(parameter) && record_tensor(access, argument->as.pieces.tensor);
    }
    if (argument->kind == TG_ARGUMENT_LIKE) {
        given->dtype = argument->as.like.dtype;
        given->shape = argument->as.like.shape;
        launch->has_placeholder = true;
        return true;
    }
    given->bits = argument->as.unsigned_value;
    return argument->kind >= TG_ARGUMENT_SIGNED && argument->kind <= TG_ARGUMENT_REAL;
}

// Why record_argument would not take it.
__attribute__((cold)) static tg_status refuse_argument(const struct kernel *kernel, int index,
                                                       const tg_argument *argument)
{
    const struct parameter *parameter = &kernel->parameters[index];
    bool is_pieces = argument->kind == TG_ARGUMENT_PIECES;
    if (!is_pieces && argument->kind != TG_ARGUMENT_TENSOR)
        return FAIL(TG_INVALID, "%s: the argument for '%s' is of no known kind", kernel->name,
                    parameter->name);
    if (is_pieces ? !takes_pieces(parameter) : parameter->kind == PARAMETER_MUT)
        return FAIL(TG_INVALID, "%s: '%s' is %s", kernel->name, parameter->name,
                    is_pieces ? "not `mut`, so it takes a bare tensor"
                              : "`mut`, so it takes tg_mut or tg_partition, not a bare tensor");
    tg_tensor tensor = is_pieces ? argument->as.pieces.tensor : argument->as.tensor;
    tg_status status = handle_refuse(tensor.id, HANDLE_TENSOR);
    return FAIL(status, "%s: '%s': %s", kernel->name, parameter->name, tg_error());
}

static tg_status record_variable(struct launch *launch, int index)
{
    struct loaded_module *module = launch->kernel->owner;
    launch->node.accesses[index] = access_of(&launch->kernel->kernel->parameters[index]);
    launch->node.access_count++;
    launch->given[index] = (struct stored_argument){.kind = TG_ARGUMENT_TENSOR};
    int which = launch->kernel->kernel->parameters[index].variable;
    if (!launch->has_placeholder)
        return module_get_variable(module, which, launch->node.device,
                                   &launch->node.accesses[index].tensor);
    const struct module_variable *variable = &module->module->variables[which];
    launch->given[index] = (struct stored_argument){
        .kind = TG_ARGUMENT_LIKE, .dtype = variable->dtype, .shape = variable->shape};
    return TG_OK;
}

// For a launch with placeholders, module variables, or no one device among its tensors.
__attribute__((noinline)) static tg_status complete(struct launch *launch)
{
    const struct kernel *kernel = launch->kernel->kernel;
    if (!launch->has_placeholder) // precompiling must work even where no device does
        TRY(node_find_device(&launch->node));
    for (int i = kernel->declared_count; i < kernel->parameter_count; i++)
        TRY(record_variable(launch, i));
    return TG_OK;
}

// The node counts an access only once it is filled in. One hold of the handles' lock serves both
// the tensors and the op.
static inline tg_op record(struct launch *launch, const tg_argument *arguments, int count)
{
    const struct kernel *kernel = launch->kernel->kernel;
    const struct parameter *parameters = kernel->parameters;
    struct node *node = &launch->node;
    struct access *accesses = node->accesses;
    struct device *device = NULL;
    bool is_mixed = false;
    int i = 0;
    spin_lock(&handle_table.lock);
    for (; i < count &&
           record_argument(launch, &parameters[i], &arguments[i], &launch->given[i], &accesses[i]);
         i++) {
        if (accesses[i].tensor) {
            is_mixed |= device && device != accesses[i].tensor->device;
            device = accesses[i].tensor->device;
        }
    }
    node->access_count = i;
    if (i == kernel->parameter_count && device && !is_mixed && !launch->has_placeholder) {
        node->device = device;
        return (tg_op){handle_create_and_unlock(HANDLE_OP, &node->object)};
    }
    spin_unlock(&handle_table.lock);
    return op_from_node(i < count ? refuse_argument(kernel, i, &arguments[i]) : complete(launch),
                        node);
}

HOT tg_op launch_create(struct loaded_kernel *kernel, const tg_argument *arguments, int count,
                        launch_adapter *adapter)
{
    const struct kernel *declared = kernel->kernel;
    if (count != declared->declared_count || (count > 0 && !arguments))
        return op_from_node(FAIL(TG_INVALID, "%s takes %d arguments, but was given %d",
                                 declared->signature, declared->declared_count,
                                 arguments ? count : 0),
                            NULL);
    size_t size = sizeof(struct launch) +
                  (size_t)declared->parameter_count * sizeof(struct stored_argument) +
                  (size_t)(declared->generic_count + declared->slot_count) * sizeof(uint64_t);
    struct node *node = node_allocate(&launch_class, size, offsetof(struct launch, grid),
                                      declared->parameter_count);
    if (!node)
        return op_from_node(TG_OUT_OF_MEMORY, NULL);
    struct launch *launch = (struct launch *)node;
    retain_module(kernel);
    launch->kernel = kernel;
    launch->adapter = adapter;
    node->is_barrier = declared->is_unsafe;
    for (int i = 0; i < declared->generic_count; i++)
        generics_of(launch)[i] = GENERIC_UNSET;
    return record(launch, arguments, count);
}

static tg_op launch_by_handle(tg_kernel handle, const tg_argument *arguments, int count,
                              bool may_be_unsafe)
{
    struct loaded_kernel *kernel;
    tg_status status = module_get_kernel(handle, &kernel);
    if (status != TG_OK)
        return op_from_node(status, NULL);
    tg_op op;
    if (kernel->kernel->is_unsafe && !may_be_unsafe)
        op = op_from_node(FAIL(TG_INVALID, "'%s' is an unsafe kernel, so it needs tg_launch_unsafe",
                               kernel->kernel->name),
                          NULL);
    else
        op = launch_create(kernel, arguments, count, NULL);
    object_release(&kernel->owner->object);
    return op;
}

tg_op tg_launch(tg_kernel kernel, const tg_argument *arguments, int count)
{
    return launch_by_handle(kernel, arguments, count, false);
}

tg_op tg_launch_unsafe(tg_kernel kernel, const tg_argument *arguments, int count)
{
    return launch_by_handle(kernel, arguments, count, true);
}

tg_status launch_take(tg_op op, const char *caller, struct node **node)
{
    *node = NULL;
    return op_take_node(op, &launch_class, caller, node);
}

const struct kernel *launch_kernel(const struct node *node)
{
    return ((const struct launch *)node)->kernel->kernel;
}
