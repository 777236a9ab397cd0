// A kernel's entry: turns a variant into the values of its generics, extents, parameters and
// starts.
#include "lang/lower.h"

#include "ir/rewrite.h"
#include "lang/hints.h"
#include "lang/segments.h"

#include <string.h>

struct entry {
    struct lowering *l;
    const struct kernel *kernel;
    const uint8_t *classes;   // by slot, from the first parameter's
    struct segment *segments; // by grid axis; zero where it has none
};

size_t variant_size(const struct kernel *kernel)
{
    return offsetof(struct variant, data) + sizeof(int64_t) * (size_t)kernel->generic_count +
           (size_t)(kernel->slot_count - SLOT_FIRST_PARAMETER);
}

void lowering_start(struct lowering *l, struct arena *arena, const struct module *module,
                    const struct function *function, const struct location *location)
{
    *l = (struct lowering){
        .arena = arena,
        .f = ir_function_new(arena, function->name, location),
        .module = module,
        .variables = ARENA_NEW(arena, struct value, (size_t)module->unit->variable_count)};
    l->frame = frame_new(l, function, NULL);
}

// One that is unset and has no default stays void, which is an error where it is used.
void lower_generics(struct lowering *l, const struct kernel *kernel, const int64_t *generics)
{
    for (int k = 0; k < kernel->generic_count; k++) {
        const struct formal_generic *generic = &kernel->function->generics[k];
        struct value *value = &l->frame.values[generic->symbol->slot];
        if (generics[k] != GENERIC_UNSET && generic->kind == GENERIC_TYPE)
            *value = (struct value){.kind = VALUE_TYPE, .dtype = (tg_dtype)generics[k]};
        else if (generics[k] != GENERIC_UNSET)
            *value = data_value(
                ir_integer(l->f, generic->kind == GENERIC_BOOL ? TG_BOOL : TG_I32, generics[k]));
        else if (generic->fallback)
            *value = lower_generic(l, generic, lower_expression(l, generic->fallback));
    }
}

static void lower_hint(struct lowering *l, const struct attribute *attribute, int architecture)
{
    int value =
        attribute->value ? constant_of(l, lower_expression(l, attribute->value), "a hint") : 1;
    if (bind_hint(attribute->name, value, architecture, l->f->plan->hints) != TG_OK)
        source_error(l->arena, attribute->location,
                     "a kernel takes hints, [[fast_math]], [[no_device_checks]] and [[unchecked]]",
                     "%s", tg_error());
    if (!attribute->value && !strstr(attribute->name, "persistent"))
        source_error(l->arena, attribute->location,
                     arena_format(l->arena, "write `%s(n)`", attribute->name),
                     "this hint needs a value");
}

// The launch's hints beat the source's, and the source's for this architecture beat its others.
static bool lower_attributes(struct lowering *l, const struct variant *variant)
{
    const struct function *function = l->frame.function;
    bool fast_math = false;
    for (int is_specific = 0; is_specific < 2; is_specific++)
        for (int k = 0; k < function->attribute_count; k++) {
            const struct attribute *attribute = &function->attributes[k];
            bool *flag = strcmp(attribute->name, "fast_math") == 0   ? &fast_math
                         : strcmp(attribute->name, "unchecked") == 0 ? &l->is_unchecked
                         : strcmp(attribute->name, "no_device_checks") == 0
                             ? &l->f->plan->no_device_checks
                             : NULL;
            if (flag && attribute->value)
                lower_error(l, attribute->value, "remove it", "[[%s]] takes no value",
                            attribute->name);
            if (flag)
                *flag = true;
            else if ((strstr(attribute->name, "::") != NULL) == is_specific)
                lower_hint(l, attribute, variant->architecture);
        }
    for (int k = 0; k < HINT_COUNT; k++)
        if (variant->hints[k])
            l->f->plan->hints[k] = variant->hints[k];
    if (variant->flags & VARIANT_SANITIZED) // the sanitizer takes each block for one program
        l->f->plan->hints[HINT_PERSISTENT] = 0;
    if (!l->f->optimize)
        l->f->plan->no_device_checks = false;
    return fast_math;
}

static struct ir_op *slot_value(const struct entry *e, int slot, tg_dtype dtype,
                                struct ir_facts facts)
{
    return ir_leaf(e->l->f, IR_PARAMETER, dtype, slot, &facts);
}

static struct ir_op *extent_value(const struct entry *e, int slot)
{
    enum slot_class kind = (enum slot_class)e->classes[slot - SLOT_FIRST_PARAMETER];
    int zeros = kind == CLASS_BY_16 ? 4 : kind == CLASS_BY_8 ? 3 : 0;
    return slot_value(e, slot, TG_I32,
                      (struct ir_facts){kind != CLASS_EMPTY && kind != CLASS_ANY,
                                        kind == CLASS_EMPTY ? 0 : INT32_MAX, zeros});
}

static struct ir_op *stride_value(const struct entry *e, int slot, tg_dtype dtype)
{
    enum slot_class kind = (enum slot_class)e->classes[slot - SLOT_FIRST_PARAMETER];
    if (kind == CLASS_UNIT)
        return ir_integer(e->l->f, TG_I64, 1);
    int elements = slot_class_alignment(kind) * 8 / tg_dtype_bits(dtype);
    int zeros = elements ? __builtin_ctz((unsigned)elements) : 0;
    if (kind == CLASS_ANY)
        return ir_leaf(e->l->f, IR_PARAMETER, TG_I64, slot, NULL);
    return slot_value(e, slot, TG_I64,
                      (struct ir_facts){1 + (dtype_in(dtype, DTYPES_PACKED) && !zeros),
                                        ((wide)1 << 38) - 1, zeros});
}

static struct ir_op *base_value(const struct entry *e, int slot, tg_dtype dtype)
{
    int bytes = slot_class_alignment(e->classes[slot - SLOT_FIRST_PARAMETER]);
    int zeros = __builtin_ctz((unsigned)(bytes ? bytes : dtype_size(dtype)));
    return slot_value(e, slot, TG_U64, (struct ir_facts){0, UINT64_MAX, zeros});
}

static struct ir_op *scalar_value(const struct entry *e, int slot, tg_dtype dtype)
{
    if (e->classes[slot - SLOT_FIRST_PARAMETER] != CLASS_MODERATE)
        return ir_leaf(e->l->f, IR_PARAMETER, dtype, slot, NULL);
    return slot_value(e, slot, dtype,
                      (struct ir_facts){dtype_encode(dtype, 1 / IR_MODERATE),
                                        dtype_encode(dtype, IR_MODERATE), 0});
}

static tg_dtype parameter_dtype(const struct entry *e, int index)
{
    const struct parameter *parameter = &e->kernel->parameters[index];
    if (parameter->generic < 0)
        return parameter->dtype;
    return type_of(e->l, lower_expression(e->l, e->kernel->function->formals[index].type));
}

static void note_memory(const struct entry *e, int index, int rank, tg_dtype dtype)
{
    struct ir_function *f = e->l->f;
    const struct parameter *parameter = &e->kernel->parameters[index];
    bool is_written =
        parameter->kind != PARAMETER_CONST && parameter->kind != PARAMETER_CONST_POINTER;
    ARENA_PUSH(
        f->arena, f->memories, f->memory_count,
        ((struct ir_memory){parameter->name, index, parameter->slot, rank, dtype, is_written}));
}

// Scalars, pointers and extents come first, as a tensor's extents may be expressions of them.
static void lower_scalars(const struct entry *e)
{
    struct lowering *l = e->l;
    const struct kernel *kernel = e->kernel;
    for (int k = 0; k < kernel->extent_count; k++) {
        const struct extent *extent = &kernel->extents[k];
        int slot = kernel->parameters[extent->parameter].slot + 1 + 2 * extent->axis;
        l->frame.values[kernel->function->extents[k]->slot] = data_value(extent_value(e, slot));
    }
    for (int k = 0; k < kernel->declared_count; k++) {
        const struct parameter *parameter = &kernel->parameters[k];
        const struct formal *formal = &kernel->function->formals[k];
        struct value *value = &l->frame.values[formal->symbol->slot];
        tg_dtype dtype = parameter_dtype(e, k);
        if (parameter->kind == PARAMETER_SCALAR) {
            *value = data_value(scalar_value(e, parameter->slot, dtype));
        } else if (parameter->kind >= PARAMETER_CONST_POINTER) {
            if (dtype_in(dtype, DTYPES_PACKED))
                lower_error(l, formal->type, "point to u8, and unpack",
                            "a pointer cannot point to a 4-bit element");
            *value = (struct value){.kind = VALUE_DATA,
                                    .dtype = dtype,
                                    .is_pointer = true,
                                    .points_to_const = parameter->kind == PARAMETER_CONST_POINTER,
                                    .op = base_value(e, parameter->slot, dtype)};
            note_memory(e, k, 1, dtype);
        }
    }
}

// The extent as the signature writes it, which the launch checks against the tensor's own.
static struct ir_op *lower_extent(const struct entry *e, int index, int axis)
{
    struct lowering *l = e->l;
    const struct parameter *parameter = &e->kernel->parameters[index];
    if (parameter->variable >= 0)
        return ir_integer(l->f, TG_I32,
                          l->module->variables[parameter->variable].shape.extents[axis]);
    const struct node *node = e->kernel->function->formals[index].axes[axis].extent;
    struct value value = lower_number(l, node);
    if (parameter->axes[axis].extent >= 0)
        return value.op;
    value.op = integer_of(l, value);
    struct ir_op *wanted = ir_convert(l->f, scalar_of(l, value), TG_I64);
    int slot = parameter->slot + 1 + 2 * axis;
    struct ir_op *actual = extent_value(e, slot);
    if (ir_is_constant(wanted) &&
        (ir_integer_value(wanted) < 0 || ir_integer_value(wanted) > INT32_MAX))
        lower_error(l, node, NULL, "an extent must lie between 0 and the limit of 2^31 - 1");
    lower_check(l, &node->first->location, CHECK_REQUIREMENT,
                ir_binary(l->f, IR_EQ, ir_convert(l->f, actual, TG_I64), wanted), actual, wanted,
                arena_format(l->arena,
                             "axis %d of '%s' has extent " CHECK_FIRST
                             ", but `%s` is " CHECK_SECOND,
                             axis, parameter->name, parameter->axes[axis].text));
    return ir_is_constant(wanted) ? ir_convert(l->f, wanted, TG_I32) : actual;
}

struct ir_op *program_count(struct lowering *l, int axis)
{
    return ir_leaf(l->f, IR_PARAMETER, TG_I32, SLOT_GRID + axis,
                   &(struct ir_facts){1, INT32_MAX, 0});
}

struct ir_op *program_id(struct lowering *l, int axis)
{
    return ir_leaf(l->f, IR_PROGRAM_ID, TG_I32, axis, &(struct ir_facts){0, INT32_MAX - 1, 0});
}

static struct ir_op *plain_start(struct ir_function *f, int grid_axis, int32_t size)
{
    // The launch sees to it that the last piece ends within the limit on an axis.
    struct ir_op *id = ir_leaf(f, IR_PROGRAM_ID, TG_I32, grid_axis,
                               &(struct ir_facts){0, INT32_MAX / size - 1, 0});
    return ir_binary_with(f, IR_MUL, id, size);
}

// To a program, an axis of a `mut` ends where its segment does.
static struct ir_op *segment_start(const struct entry *e, const struct formal_axis *cut,
                                   int grid_axis, int32_t size, struct place *place, int k)
{
    struct lowering *l = e->l;
    struct segment *segment = &e->segments[grid_axis];
    if (!segment->start)
        *segment = find_segment(l, cut, place, k, size, program_id(l, grid_axis));
    l->frame.values[cut->segment->slot] = data_value(segment->number);
    if (place->kind == PARAMETER_MUT) {
        place->axes[k].whole_extent = place->axes[k].extent;
        place->axes[k].extent = segment->end;
    }
    return segment->start;
}

static void lower_cut(const struct entry *e, int index, int k, struct place *place)
{
    struct lowering *l = e->l;
    struct ir_function *f = l->f;
    const struct formal_axis *cut = &e->kernel->function->formals[index].axes[k];
    int grid_axis = e->kernel->parameters[index].axes[k].grid_axis;
    int32_t size =
        cut->piece ? constant_of(l, lower_expression(l, cut->piece), "the size of a piece") : 1;
    if (size < 1)
        lower_error(l, cut->piece, "use a size of 1 or more",
                    "the size of a piece must be positive, and this is %d", size);
    if (size % 2 && dtype_in(place->dtype, DTYPES_PACKED) && k == place->rank - 1)
        source_error(l->arena, &cut->cut_token[1].location, "use an even size",
                     "the pieces of the 4-bit tensor '%s' must be even on its last axis",
                     place->name);
    ARENA_PUSH(l->arena, f->plan->cuts, f->plan->cut_count,
               ((struct plan_cut){index, k, grid_axis, size}));

    struct value start = data_value(cut->offsets ? segment_start(e, cut, grid_axis, size, place, k)
                                                 : plain_start(f, grid_axis, size));
    start.origins =
        arena_copy(l->arena, &(struct origin){cut->start->index, ir_integer(f, TG_I32, 0), NULL}, 1,
                   sizeof(struct origin));
    l->frame.values[cut->start->slot] = start;
    struct place_axis *axis = &place->axes[k];
    axis->piece_start = start.op;
    if (!cut->offsets)
        ir_assume(f, ir_binary(f, IR_LT, start.op, axis->extent));
    if (place->kind == PARAMETER_MUT) {
        axis->start = cut->start;
        axis->piece_size = size;
        axis->piece_text = cut->piece ? node_text(l, cut->piece) : NULL;
    }
}

static void lower_tensor(const struct entry *e, int index, struct place *place)
{
    struct lowering *l = e->l;
    const struct parameter *parameter = &e->kernel->parameters[index];
    tg_dtype dtype = parameter_dtype(e, index);
    if (parameter->kind == PARAMETER_ATOMIC && dtype_in(dtype, DTYPES_PACKED))
        lower_error(l, NULL, "make it u8, and pack", "the 4-bit tensor '%s' cannot be atomic",
                    parameter->name);
    // Pointers may lead anywhere, so beside them all writable memory keeps one order.
    bool is_apart = parameter->kind == PARAMETER_MUT && !e->kernel->function->reaches_unsafe;
    int chain = parameter->kind == PARAMETER_CONST ? IR_CHAIN_NONE
                : is_apart                         ? l->f->chain_count++
                                                   : IR_CHAIN_SHARED;
    *place = (struct place){.name = parameter->name,
                            .kind = parameter->kind,
                            .dtype = dtype,
                            .access = {.chain = chain, .parameter = index},
                            .base = base_value(e, parameter->slot, dtype),
                            .offset = ir_integer(l->f, TG_I64, 0),
                            .rank = parameter->rank};
    note_memory(e, index, place->rank, dtype);
    for (int k = 0; k < place->rank; k++) {
        struct place_axis *axis = &place->axes[k];
        axis->extent = axis->length = lower_extent(e, index, k);
        axis->size = ir_is_constant(axis->extent) ? (int32_t)ir_integer_value(axis->extent) : 0;
        axis->stride = stride_value(e, parameter->slot + 2 + 2 * k, dtype);
    }
}

// Gathers up to two run-time integers that the condition names, for its message.
static void name_values(struct lowering *l, const struct node *node, struct buffer *message,
                        struct ir_op **values)
{
    if (!node)
        return;
    struct value value = node->kind == NODE_NAME && node->symbol->kind < SYMBOL_CONSTANT
                             ? l->frame.values[node->symbol->slot]
                             : (struct value){0};
    if (value.op && dtype_is_integer(value.op->type.dtype) && value.op != values[0] && !values[1]) {
        buffer_print(message, "%s %s is %s", values[0] ? " and" : ", but", node->symbol->name,
                     values[0] ? CHECK_SECOND : CHECK_FIRST);
        values[values[0] != NULL] = value.op;
    }
    name_values(l, node->a, message, values);
    name_values(l, node->b, message, values);
    for (int k = 0; k < node->count; k++)
        name_values(l, node->items[k], message, values);
}

static void lower_requirement(struct lowering *l, const struct node *node)
{
    if (node->kind == NODE_BINARY && node->operation == OPERATION_BOTH) {
        lower_requirement(l, node->a);
        lower_requirement(l, node->b);
        return;
    }
    struct value condition = {
        .kind = VALUE_DATA, .op = truth_of(l, lower_expression(l, node)), .node = node};
    struct buffer message = {.arena = l->arena};
    struct ir_op *values[2] = {0};
    buffer_print(&message, "'%s' requires `%s`", l->f->name, node_text(l, node));
    name_values(l, node, &message, values);
    lower_check(l, &node->first->location, CHECK_REQUIREMENT, scalar_of(l, condition), values[0],
                values[1], buffer_text(&message));
}

// Requirements hold for a launch of no programs too, so they come before all that knows of
// programs.
static void lower_signature(const struct entry *e)
{
    struct lowering *l = e->l;
    const struct kernel *kernel = e->kernel;
    const struct function *function = kernel->function;
    struct place *places = ARENA_NEW(l->arena, struct place, (size_t)kernel->parameter_count);
    // The launch computes no branches, which the builder turns into selects only when optimising.
    bool optimize = l->f->optimize;
    l->f->optimize = true;
    lower_scalars(e);
    for (int k = 0; k < kernel->parameter_count; k++) {
        const struct parameter *parameter = &kernel->parameters[k];
        if (parameter->kind == PARAMETER_SCALAR || parameter->kind >= PARAMETER_CONST_POINTER)
            continue;
        lower_tensor(e, k, &places[k]);
        *(parameter->variable < 0 ? &l->frame.values[function->formals[k].symbol->slot]
                                  : &l->variables[parameter->variable]) =
            (struct value){.kind = VALUE_PLACE, .place = &places[k]};
    }
    for (int k = 0; k < function->requirement_count; k++)
        lower_requirement(l, function->requirements[k]);
    l->f->optimize = optimize;

    for (int k = 0; k < kernel->declared_count; k++)
        for (int axis = 0; axis < places[k].rank; axis++)
            if (kernel->parameters[k].axes[axis].cut != CUT_WHOLE)
                lower_cut(e, k, axis, &places[k]);
    for (int axis = 0; axis < l->f->plan->grid_rank && kernel->needs_grid; axis++)
        ir_assume(l->f, ir_binary(l->f, IR_LT, program_id(l, axis), program_count(l, axis)));
}

// Every program runs the signature's code, and runs it before the tensors are cut into pieces.
static void refuse_effect(struct ir_op *op, void *arena)
{
    bool reads = ir_form_of(op) == IR_FORM_READ && op->attributes.access.chain != IR_CHAIN_NONE;
    bool acts =
        ir_form_of(op) == IR_FORM_WRITE && op->opcode != IR_CHECK && op->opcode != IR_ASSUME;
    if (reads || acts)
        source_error(arena, op->location, "call the helper in the kernel's body",
                     "code that a kernel's signature runs cannot %s",
                     op->opcode == IR_PRINT ? "print" : "touch memory that the kernel may write");
}

// On a grid axis with segments, the spare programs do nothing.
static void lower_body(const struct entry *e, int grid_axis)
{
    struct ir_function *f = e->l->f;
    if (grid_axis == TG_MAX_RANK) {
        lower_statement(e->l, e->kernel->function->body);
        return;
    }
    const struct segment *segment = &e->segments[grid_axis];
    struct ir_op *branch =
        segment->start ? ir_begin_if(f, ir_binary(f, IR_LT, segment->start, segment->end)) : NULL;
    lower_body(e, grid_axis + 1);
    if (branch)
        ir_end(f, branch);
}

void lower_kernel(struct lowering *l, const struct kernel *kernel, const struct variant *variant)
{
    struct ir_function *f = l->f;
    f->optimize = !(variant->flags & VARIANT_UNOPTIMIZED);
    f->plan->grid_rank = kernel->needs_grid ? variant->grid_rank : kernel->grid_rank;
    l->has_open_grid = kernel->needs_grid;
    lower_generics(l, kernel, variant->data);
    frame_name_instance(l);
    bool fast_math = lower_attributes(l, variant);
    struct segment segments[TG_MAX_RANK] = {0};
    struct entry entry = {l, kernel, (const uint8_t *)(variant->data + kernel->generic_count),
                          segments};
    lower_signature(&entry);
    ir_walk(f->body, refuse_effect, l->arena);
    f->fast_math = fast_math;
    lower_body(&entry, 0);
    ir_prune(f);
}

struct ir_function *module_lower(struct arena *arena, const struct module *module,
                                 const struct kernel *kernel, const struct variant *variant)
{
    struct lowering l;
    lowering_start(&l, arena, module, kernel->function, kernel->location);
    lower_kernel(&l, kernel, variant);
    return l.f;
}
