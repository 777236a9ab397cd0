// A launch as a node: it records its arguments when made, and binds and compiles when prepared,
// since modifiers come in between and a graph may rebind it later.
//
// Access i is parameter i. A launch whose variant is cached takes no lock and allocates nothing.
#include "runtime/launch.h"

#include "lang/bind.h"
#include "runtime/backend.h"
#include "runtime/launch_options.h"

#include <string.h>

enum { MAX_HINT_SETTINGS = 16, DESCRIPTION_SIZE = 3 + 3 * TG_MAX_RANK };

// An argument, but for its tensor.
struct given {
    tg_argument_kind kind;
    tg_dtype dtype; // of a stand-in
    bool has_piece;
    union {
        tg_shape shape; // a partition's piece, or a stand-in's
        uint64_t bits;  // a scalar, as tg_argument holds it
    };
};

struct launch {
    struct node node;
    struct loaded_kernel *kernel; // holds a reference to its owner
    struct compiled *compiled;    // by the last `prepare` of this node, or of its original
    launch_adapter *adapter;
    uint32_t flags; // from here to the frame is the request, which a repeat must match
    bool has_grid, has_stand_in;
    int hint_count;
    tg_shape grid;
    struct hint_setting hints[MAX_HINT_SETTINGS];
    struct given given[]; // one for each parameter; then the generics, then the frame
};

// What bind.h is asked, and the room that the request points into.
struct binding {
    struct launch_request request;
    int32_t hints[HINT_COUNT];
    struct variant variant;
    struct argument arguments[MAX_PARAMETERS];
    struct layout layouts[MAX_PARAMETERS];
};

static const struct node_class launch_class;

static int64_t *generics_of(struct launch *launch)
{
    return (int64_t *)(void *)&launch->given[launch->kernel->kernel->parameter_count];
}

static uint64_t *frame_of(struct launch *launch)
{
    return (uint64_t *)&generics_of(launch)[launch->kernel->kernel->generic_count];
}

static struct argument scalar_argument(const struct given *given)
{
    enum argument_kind kind = given->kind == TG_ARGUMENT_REAL     ? ARGUMENT_REAL
                              : given->kind == TG_ARGUMENT_SIGNED ? ARGUMENT_SIGNED
                                                                  : ARGUMENT_UNSIGNED;
    return (struct argument){.kind = kind, .unsigned_value = given->bits};
}

static struct argument layout_argument(const struct layout *layout)
{
    return (struct argument){.kind = ARGUMENT_TENSOR,
                             .dtype = layout->dtype,
                             .shape = &layout->shape,
                             .strides = layout->strides,
                             .address = layout->address};
}

static tg_status gather_arguments(const struct launch *launch, struct binding *binding)
{
    for (int i = 0; i < launch->kernel->kernel->parameter_count; i++) {
        const struct tensor *tensor = launch->node.accesses[i].tensor;
        const struct given *given = &launch->given[i];
        if (tensor) {
            binding->arguments[i] =
                (struct argument){.kind = ARGUMENT_TENSOR,
                                  .dtype = tensor->dtype,
                                  .shape = &tensor->shape,
                                  .strides = tensor->strides,
                                  .piece = given->has_piece ? &given->shape : NULL,
                                  .address = tensor->address};
        } else if (given->kind == TG_ARGUMENT_LIKE) {
            TRY(layout_row_major(given->dtype, &given->shape, &binding->layouts[i]));
            binding->arguments[i] = layout_argument(&binding->layouts[i]);
        } else {
            binding->arguments[i] = scalar_argument(given);
        }
    }
    return TG_OK;
}

__attribute__((noinline)) static tg_status adapt_arguments(struct launch *launch,
                                                           struct binding *binding)
{
    const struct access *accesses = launch->node.accesses;
    for (int i = 0; i < launch->node.access_count; i++)
        if (accesses[i].tensor)
            binding->layouts[i] = tensor_layout(accesses[i].tensor);
    TRY(launch->adapter(binding->layouts, generics_of(launch)));
    for (int i = 0; i < launch->node.access_count; i++)
        if (accesses[i].tensor)
            binding->arguments[i] = layout_argument(&binding->layouts[i]);
    return TG_OK;
}

// A hint for this architecture beats one for all, whichever came first.
static void gather_hints(const struct launch *launch, int architecture, int32_t *hints)
{
    memset(hints, 0, HINT_COUNT * sizeof *hints);
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < launch->hint_count; i++)
            if (launch->hints[i].architecture == (pass == 0 ? 0 : architecture))
                hints[launch->hints[i].hint] = launch->hints[i].value;
}

static tg_status bind(struct launch *launch, int architecture, struct binding *binding)
{
    const struct loaded_module *module = launch->kernel->owner;
    TRY(gather_arguments(launch, binding));
    if (launch->adapter)
        TRY(adapt_arguments(launch, binding));
    if (launch->hint_count > 0)
        gather_hints(launch, architecture, binding->hints);
    bool sanitize = module->sanitize && architecture == 0;
    binding->request =
        (struct launch_request){.arguments = binding->arguments,
                                .generics = generics_of(launch),
                                .hints = launch->hint_count > 0 ? binding->hints : NULL,
                                .grid = launch->has_grid ? &launch->grid : NULL,
                                .architecture = architecture,
                                .flags = launch->flags | (sanitize ? VARIANT_SANITIZED : 0),
                                .module = module->module};
    return bind_arguments(launch->kernel->kernel, &binding->request, &binding->variant,
                          frame_of(launch));
}

// A rebound launch keeps its code while that is still right, even if better could be had.
static struct compiled *earlier_code(const struct launch *launch, struct variant *variant)
{
    if (!launch->compiled)
        return NULL;
    const struct variant *earlier = &launch->compiled->variant;
    uint32_t flags = variant->flags;
    variant->flags |= earlier->flags & (IR_KEEP_CHECKS | IR_HUGE_GRID);
    if (bind_variant_covers(launch->kernel->kernel, earlier, variant))
        return launch->compiled;
    variant->flags = flags;
    return NULL;
}

static tg_status check_against(struct launch *launch, struct compiled *compiled,
                               struct binding *binding, bool *again)
{
    const struct kernel *kernel = launch->kernel->kernel;
    const struct plan *plan = compiled->plan;
    uint64_t *frame = frame_of(launch);
    TRY(bind_grid(kernel, &binding->request, plan, &binding->variant, frame, again));
    if (*again || plan->step_count == 0 || guard_cache_has(&compiled->passed, frame))
        return TG_OK;
    TRY(bind_guard(kernel, plan, &binding->variant, frame, again));
    if (!*again)
        guard_cache_add(&compiled->passed, frame);
    return TG_OK;
}

static tg_status select_code(struct launch *launch, int architecture, bool will_run,
                             struct launch_variants *variants)
{
    struct loaded_kernel *kernel = launch->kernel;
    struct binding binding;
    TRY(bind(launch, architecture, &binding));
    variants->kernel = kernel;
    variants->count = 0;
    for (bool again = true; again;) {
        struct compiled *compiled = earlier_code(launch, &binding.variant);
        if (!compiled)
            compiled = kernel_cache_find(kernel, &binding.variant);
        if (!compiled && will_run && !kernel->owner->is_builtin)
            TRY(backend_check_choice(architecture));
        if (!compiled)
            TRY(kernel_cache_compile(kernel, &binding.variant, &compiled));
        variants->compiled[variants->count++] = compiled;
        TRY(check_against(launch, compiled, &binding, &again));
    }
    return TG_OK;
}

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

static tg_status prepare_afresh(struct node *node)
{
    struct launch *launch = (struct launch *)node;
    if (launch->has_stand_in)
        return FAIL(TG_INVALID, "%s: a launch with a tg_like_argument can be compiled, but not run",
                    launch->kernel->kernel->name);
    TRY(check_ownership(launch));
    struct launch_variants variants;
    const tg_device_info *device = &node->device->info;
    TRY(select_code(launch, device->architecture, true, &variants));
    struct compiled *compiled = variants.compiled[variants.count - 1];
    uint64_t *frame = frame_of(launch);
    node->command.kind = frame[SLOT_PROGRAMS] > 0 ? COMMAND_KERNEL : COMMAND_NOTHING;
    if (node->command.kind == COMMAND_KERNEL) {
        TRY(kernel_cache_load(launch->kernel, compiled, node->device, &node->command.kernel.code));
        node->command.kernel.frame = frame;
        node->command.kernel.blocks = bind_block_count(compiled->plan, frame, device->processors);
    }
    launch->compiled = compiled;
    node->plan = compiled->plan;
    return TG_OK;
}

static tg_status prepare(struct node *node)
{
    struct launch *launch = (struct launch *)node;
    if (launch->adapter || launch->compiled) // these bind by more than their request
        return prepare_afresh(node);
    uint64_t *frame = frame_of(launch);
    struct launch_image image = {node, &launch->flags,
                                 (size_t)((char *)frame - (char *)&launch->flags), frame,
                                 (size_t)launch->kernel->kernel->slot_count * sizeof *frame};
    launch->compiled = repeats_find(&launch->kernel->repeats, &image);
    if (launch->compiled) {
        node->plan = launch->compiled->plan;
        return TG_OK;
    }
    TRY(prepare_afresh(node));
    repeats_add(&launch->kernel->repeats, &image, launch->compiled);
    return TG_OK;
}

tg_status launch_compile(struct node *node, int architecture, struct launch_variants *variants)
{
    return select_code((struct launch *)node, architecture, false, variants);
}

tg_status launch_warm_up(struct node *node)
{
    struct launch_variants variants;
    const struct device_code *code;
    TRY(select_code((struct launch *)node, node->device->info.architecture, true, &variants));
    return kernel_cache_load(variants.kernel, variants.compiled[variants.count - 1], node->device,
                             &code);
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

static bool bind_scalar(struct node *node, const tg_binding *binding, bool apply)
{
    struct launch *launch = (struct launch *)node;
    const struct kernel *kernel = launch->kernel->kernel;
    const char *name = binding->name;
    size_t length = strlen(kernel->name);
    if (strncmp(name, kernel->name, length) == 0 && name[length] == '.')
        name += length + 1;
    for (int i = 0; i < kernel->declared_count && !launch->kernel->owner->is_builtin; i++) {
        const struct parameter *parameter = &kernel->parameters[i];
        if (parameter->kind != PARAMETER_SCALAR || strcmp(parameter->name, name) != 0)
            continue;
        if (apply) {
            tg_argument value = binding->kind == TG_BIND_REAL
                                    ? tg_real_argument(binding->real)
                                    : tg_signed_argument(binding->integer);
            launch->given[i] = (struct given){.kind = value.kind, .bits = value.as.unsigned_value};
        }
        return true;
    }
    return false;
}

static void destroy(struct node *node)
{
    struct loaded_module *module = ((struct launch *)node)->kernel->owner;
    if (!module->is_lasting)
        object_release(&module->object);
}

static const struct node_class launch_class = {
    .prepare = prepare, .copied = copied, .bind_scalar = bind_scalar, .destroy = destroy};

// The tensor arguments' handles, which are looked up together.
struct tensor_list {
    int count;
    int parameters[MAX_PARAMETERS];
    uint64_t ids[MAX_PARAMETERS];
};

static inline tg_status list_tensor(const struct kernel *kernel, int index, tg_tensor handle,
                                    bool is_pieces, struct tensor_list *list)
{
    const struct parameter *parameter = &kernel->parameters[index];
    if (parameter->kind != PARAMETER_SCALAR && is_pieces != (parameter->kind == PARAMETER_MUT))
        return FAIL(TG_INVALID, "%s: '%s' is %s", kernel->name, parameter->name,
                    is_pieces ? "not `mut`, so it takes a bare tensor"
                              : "`mut`, so it takes tg_mut or tg_partition, not a bare tensor");
    list->parameters[list->count] = index;
    list->ids[list->count++] = handle.id;
    return TG_OK;
}

static tg_status record_tensors(struct launch *launch, const struct tensor_list *list)
{
    struct object *objects[MAX_PARAMETERS];
    int got = handle_get_many(list->ids, list->count, HANDLE_TENSOR, objects);
    for (int i = 0; i < list->count; i++) {
        struct access *access = &launch->node.accesses[list->parameters[i]];
        tg_status status = TG_OK;
        if (i < got)
            access->tensor = (struct tensor *)objects[i];
        else
            status = tensor_get((tg_tensor){list->ids[i]}, &access->tensor);
        if (status != TG_OK)
            return FAIL(status, "%s: '%s': %s", launch->kernel->kernel->name, access->name,
                        tg_error());
    }
    return TG_OK;
}

static tg_status record_argument(struct launch *launch, int index, const tg_argument *argument,
                                 struct tensor_list *tensors)
{
    const struct kernel *kernel = launch->kernel->kernel;
    struct given *given = &launch->given[index];
    given->kind = argument->kind;
    switch (argument->kind) {
    case TG_ARGUMENT_TENSOR:
        return list_tensor(kernel, index, argument->as.tensor, false, tensors);
    case TG_ARGUMENT_PIECES:
        given->has_piece = argument->as.pieces.has_piece;
        if (given->has_piece)
            given->shape = argument->as.pieces.piece;
        return list_tensor(kernel, index, argument->as.pieces.tensor, true, tensors);
    case TG_ARGUMENT_SIGNED:
    case TG_ARGUMENT_UNSIGNED:
    case TG_ARGUMENT_REAL:
        given->bits = argument->as.unsigned_value;
        return TG_OK;
    case TG_ARGUMENT_LIKE:
        given->dtype = argument->as.like.dtype;
        given->shape = argument->as.like.shape;
        launch->has_stand_in = true;
        return TG_OK;
    }
    return FAIL(TG_INVALID, "%s: the argument for '%s' is of no known kind", kernel->name,
                launch->node.accesses[index].name);
}

static tg_status record_variable(struct launch *launch, int index)
{
    struct loaded_module *module = launch->kernel->owner;
    int which = launch->kernel->kernel->parameters[index].variable;
    if (!launch->has_stand_in)
        return module_get_variable(module, which, launch->node.device,
                                   &launch->node.accesses[index].tensor);
    const struct module_variable *variable = &module->module->variables[which];
    launch->given[index] = (struct given){
        .kind = TG_ARGUMENT_LIKE, .dtype = variable->dtype, .shape = variable->shape};
    return TG_OK;
}

static tg_status record(struct launch *launch, const tg_argument *arguments)
{
    static const enum access_mode modes[] = {
        [PARAMETER_SCALAR] = ACCESS_READ,        [PARAMETER_CONST] = ACCESS_READ,
        [PARAMETER_MUT] = ACCESS_WRITE,          [PARAMETER_ATOMIC] = ACCESS_ATOMIC,
        [PARAMETER_CONST_POINTER] = ACCESS_READ, [PARAMETER_POINTER] = ACCESS_WRITE,
    };
    const struct kernel *kernel = launch->kernel->kernel;
    for (int i = 0; i < kernel->generic_count; i++)
        generics_of(launch)[i] = GENERIC_UNSET;
    for (int i = 0; i < kernel->parameter_count; i++)
        launch->node.accesses[i] =
            (struct access){NULL, modes[kernel->parameters[i].kind], kernel->parameters[i].name};
    struct tensor_list tensors; // not zeroed, for speed
    tensors.count = 0;
    for (int i = 0; i < kernel->declared_count; i++)
        TRY(record_argument(launch, i, &arguments[i], &tensors));
    TRY(record_tensors(launch, &tensors));
    // Precompiling must work even where no device does.
    if (!launch->has_stand_in)
        TRY(node_find_device(&launch->node));
    for (int i = kernel->declared_count; i < kernel->parameter_count; i++)
        TRY(record_variable(launch, i));
    return TG_OK;
}

tg_op launch_create(struct loaded_kernel *kernel, const tg_argument *arguments, int count,
                    launch_adapter *adapter)
{
    const struct kernel *declared = kernel->kernel;
    if (count != declared->declared_count || (count > 0 && !arguments))
        return op_from_node(FAIL(TG_INVALID, "%s takes %d arguments, but was given %d",
                                 declared->signature, declared->declared_count,
                                 arguments ? count : 0),
                            NULL);
    size_t size = sizeof(struct launch) + (size_t)declared->parameter_count * sizeof(struct given) +
                  (size_t)(declared->generic_count + declared->slot_count) * sizeof(uint64_t);
    struct node *node = node_create(&launch_class, size, declared->parameter_count);
    if (!node)
        return op_from_node(TG_OUT_OF_MEMORY, NULL);
    struct launch *launch = (struct launch *)node;
    retain_module(kernel);
    launch->kernel = kernel;
    launch->adapter = adapter;
    node->is_barrier = declared->is_unsafe;
    return op_from_node(record(launch, arguments), node);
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

// Appends up to DESCRIPTION_SIZE numbers, and forgets the generics that the tensor settles.
static int64_t *describe_tensor(const struct parameter *parameter, const struct argument *argument,
                                int64_t *generics, int64_t *next)
{
    const tg_shape *shape = argument->shape, *piece = argument->piece;
    *next++ = argument->dtype;
    *next++ = argument->address % 16 == 0;
    *next++ = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) {
        *next++ = shape->extents[axis];
        *next++ = shape->extents[axis] > 1 ? argument->strides[axis] : 0;
        *next++ = piece ? piece->extents[axis] : 0;
    }
    if (parameter->generic >= 0)
        generics[parameter->generic] = GENERIC_UNSET;
    for (int axis = 0; axis < parameter->rank && !parameter_is_pointer(parameter); axis++)
        if (parameter->axes[axis].generic >= 0)
            generics[parameter->axes[axis].generic] = GENERIC_UNSET;
    return next;
}

tg_status launch_digest(struct node *node, struct digest *digest)
{
    struct launch *launch = (struct launch *)node;
    const struct kernel *kernel = launch->kernel->kernel;
    struct binding binding;
    TRY(gather_arguments(launch, &binding));
    gather_hints(launch, node->device->info.architecture, binding.hints);
    int64_t numbers[MAX_GENERICS + (MAX_PARAMETERS + 1) * DESCRIPTION_SIZE];
    memcpy(numbers, generics_of(launch), (size_t)kernel->generic_count * sizeof *numbers);
    int64_t *next = &numbers[kernel->generic_count];
    for (int i = 0; i < kernel->parameter_count; i++)
        if (binding.arguments[i].kind == ARGUMENT_TENSOR)
            next = describe_tensor(&kernel->parameters[i], &binding.arguments[i], numbers, next);
    *next++ = launch->flags | (launch->kernel->owner->sanitize ? VARIANT_SANITIZED : 0);
    for (int hint = 0; hint < HINT_COUNT; hint++)
        *next++ = binding.hints[hint];
    for (int axis = 0; axis < launch->grid.rank && axis < TG_MAX_RANK; axis++)
        *next++ = launch->grid.extents[axis];
    *digest = digest_add(digest_add_text(launch->kernel->owner->digest, kernel->name), numbers,
                         (size_t)(next - numbers) * sizeof *numbers);
    return TG_OK;
}

tg_status launch_set_generic(struct node *node, const char *name, bool is_type, int64_t value)
{
    return bind_generic(launch_kernel(node), name, is_type, value,
                        generics_of((struct launch *)node));
}

static tg_op set_generic(tg_op op, const char *caller, const char *name, bool is_type,
                         int64_t value)
{
    struct node *node;
    tg_status status = launch_take(op, caller, &node);
    if (status == TG_OK)
        status = launch_set_generic(node, name ? name : "", is_type, value);
    return op_from_node(status, node);
}

tg_op tg_generic(tg_op launch, const char *name, int64_t value)
{
    return set_generic(launch, __func__, name, false, value);
}

tg_op tg_generic_type(tg_op launch, const char *name, tg_dtype dtype)
{
    return set_generic(launch, __func__, name, true, dtype);
}

tg_status launch_set_hint(struct node *node, const char *name, int64_t value)
{
    struct launch *launch = (struct launch *)node;
    struct hint_setting setting;
    TRY(bind_parse_hint(name, value, &setting));
    int place = 0;
    while (place < launch->hint_count &&
           (launch->hints[place].hint != setting.hint ||
            launch->hints[place].architecture != setting.architecture))
        place++;
    if (place == MAX_HINT_SETTINGS)
        return FAIL(TG_INVALID, "a launch takes up to %d hints", MAX_HINT_SETTINGS);
    launch->hints[place] = setting;
    launch->hint_count += place == launch->hint_count;
    return TG_OK;
}

tg_op tg_hint(tg_op launch, const char *name, int64_t value)
{
    struct node *node;
    tg_status status = launch_take(launch, __func__, &node);
    if (status == TG_OK)
        status = launch_set_hint(node, name ? name : "", value);
    return op_from_node(status, node);
}

tg_op tg_grid(tg_op launch, tg_shape grid)
{
    struct node *node;
    tg_status status = launch_take(launch, __func__, &node);
    if (status == TG_OK) {
        ((struct launch *)node)->grid = grid;
        ((struct launch *)node)->has_grid = true;
    }
    return op_from_node(status, node);
}

tg_op launch_with_flags(tg_op launch, uint32_t flags)
{
    struct node *node;
    tg_status status = launch_take(launch, __func__, &node);
    if (status == TG_OK)
        ((struct launch *)node)->flags |= flags;
    return op_from_node(status, node);
}

tg_op launch_with_traits(tg_op launch, const struct ir_traits *traits)
{
    return launch_with_flags(launch, kernel_cache_traits_flags(traits));
}
