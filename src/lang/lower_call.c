// Calls: binds a helper's generics and parameters, and inlines it.
#include "lang/builtins.h"

struct frame frame_new(struct lowering *l, const struct function *function,
                       const struct location *caller)
{
    struct frame frame = {function, ARENA_NEW(l->arena, struct value, (size_t)function->slot_count),
                          caller, NULL};
    l->steps += function->slot_count / 4;
    for (int slot = FRAME_RETURNED; slot < FRAME_FIRST_SYMBOL; slot++)
        frame.values[slot] = data_value(ir_bool(l->f, false));
    return frame;
}

void frame_name_instance(struct lowering *l)
{
    const struct function *function = l->frame.function;
    int count = l->has_guesses ? 0 : function->generic_count;
    if (function->in_prelude || (function->is_kernel && count == 0))
        return;
    struct instance *instance =
        arena_allocate(l->arena, 1, sizeof *instance + (size_t)count * sizeof *instance->generics);
    instance->name = function->name;
    instance->caller = l->frame.caller;
    for (const struct formal_generic *formal = function->generics; count > 0; formal++, count--) {
        struct value value = l->frame.values[formal->symbol->slot];
        struct instance_generic generic = {.name = formal->symbol->name};
        if (value.kind == VALUE_TYPE)
            generic.word = value.record                ? value.record->text
                           : value.dtype == DTYPE_NONE ? "auto"
                                                       : tg_dtype_name(value.dtype);
        else if (value.kind != VALUE_DATA || !ir_is_constant(value.op))
            continue;
        else if (formal->kind == GENERIC_BOOL)
            generic.word = ir_is_integer(value.op, 0) ? "false" : "true";
        else
            generic.number = (int32_t)value.op->attributes.bits;
        instance->generics[instance->generic_count++] = generic;
    }
    l->frame.instance = instance;
}

struct value lower_generic(struct lowering *l, const struct formal_generic *generic,
                           struct value value)
{
    if (generic->kind == GENERIC_TYPE)
        return (struct value){.kind = VALUE_TYPE, .dtype = type_of(l, value)};
    int32_t number =
        constant_of(l, value, arena_format(l->arena, "the generic '%.80s'", generic->symbol->name));
    return data_value(ir_integer(l->f, generic->kind == GENERIC_BOOL ? TG_BOOL : TG_I32, number));
}

// The lengths of a tile, or of a view's axes that have no subscript. Gives their count.
int value_lengths(struct lowering *l, struct value value, struct ir_op **lengths)
{
    int rank = 0;
    if (value.kind != VALUE_PLACE) {
        for (struct ir_type shape = shape_of(read_object(l, value)); rank < shape.rank; rank++)
            lengths[rank] = ir_integer(l->f, TG_I32, shape.shape[rank]);
        return rank;
    }
    for (const struct place_axis *axis = value.place->axes;
         axis < value.place->axes + value.place->rank; axis++)
        if (!axis->subscript)
            lengths[rank++] = axis->length;
    return rank;
}

// The slot of a generic or extent that `node` names alone, if it has no value yet.
static struct value *unbound(const struct frame *frame, const struct node *node)
{
    bool is_open = node->kind == NODE_NAME && node->symbol->kind >= SYMBOL_GENERIC &&
                   node->symbol->kind <= SYMBOL_EXTENT &&
                   frame->values[node->symbol->slot].kind == VALUE_VOID;
    return is_open ? &frame->values[node->symbol->slot] : NULL;
}

// In the caller's frame: reads the argument if it must be, and infers what it can for the callee's.
static struct value infer_from(struct lowering *l, const struct frame *callee,
                               const struct formal *formal, struct value argument)
{
    bool is_auto =
        formal->type->kind == NODE_TYPE && formal->type->dtype == DTYPE_NONE && !formal->rank;
    if (formal->kind == PARAMETER_ATOMIC ||
        (formal->kind == PARAMETER_MUT && argument.kind == VALUE_PLACE)) {
        if (argument.kind != VALUE_PLACE || argument.place->kind != formal->kind)
            lower_error(l, argument.node, "pass a tensor with the same qualifier",
                        "'%s' of '%s' needs %s tensor", formal->symbol->name,
                        callee->function->name,
                        formal->kind == PARAMETER_MUT ? "a `mut`" : "an `atomic`");
    } else {
        argument = is_auto || formal->kind == PARAMETER_CONST ? bound_value(l, argument)
                                                              : read_object(l, argument);
    }
    if (argument.kind != VALUE_PLACE && argument.kind != VALUE_DATA &&
        argument.kind != VALUE_STRUCT)
        return is_auto && argument.kind != VALUE_VOID ? argument : read_value(l, argument);

    struct value *type = unbound(callee, formal->type);
    tg_dtype dtype = argument.place        ? argument.place->dtype
                     : argument.is_pointer ? argument.dtype
                     : argument.op         ? argument.op->type.dtype
                                           : DTYPE_NONE;
    if (type)
        *type = (struct value){.kind = VALUE_TYPE,
                               .dtype = dtype,
                               .record = argument.record,
                               .members = argument.members};
    struct ir_op *lengths[TG_MAX_RANK];
    int rank = value_lengths(l, argument, lengths);
    if (rank != formal->rank && !is_auto &&
        (argument.place || (rank && formal->rank) ||
         (rank && ir_element_count(shape_of(argument)) > 1)))
        lower_error(l, argument.node, "pass a value of that rank, or declare the parameter `auto`",
                    "'%s' of '%s' has rank %d, but this has rank %d", formal->symbol->name,
                    callee->function->name, formal->rank, rank);
    for (int axis = 0; axis < rank && axis < formal->rank; axis++) {
        const struct node *extent = formal->axes[axis].extent;
        struct value *slot = unbound(callee, extent);
        if (slot && (extent->symbol->kind == SYMBOL_EXTENT || ir_is_constant(lengths[axis])))
            *slot = data_value(lengths[axis]);
    }
    return argument;
}

static void require_in_helper(struct lowering *l, const struct node *node, struct ir_op *condition,
                              const char *message)
{
    if (ir_is_integer(condition, 0))
        lower_error(l, node, "pass arguments that meet it", "%s", message);
    lower_check(l, lower_location(l, node->location), CHECK_ASSERTION, condition, NULL, NULL,
                message);
}

static struct value bind_view(struct lowering *l, const struct formal *formal,
                              struct value argument, tg_dtype dtype)
{
    const char *name = formal->symbol->name;
    if (dtype != DTYPE_NONE && dtype != argument.place->dtype)
        lower_error(l, formal->type, "make the helper generic: `<type T>`",
                    "'%s' holds %s, but is given %s", name, tg_dtype_name(dtype),
                    tg_dtype_name(argument.place->dtype));
    struct ir_op *lengths[TG_MAX_RANK];
    value_lengths(l, argument, lengths);
    for (int axis = 0; axis < formal->rank; axis++) {
        const struct node *extent = formal->axes[axis].extent;
        struct value wanted = data_value(integer_of(l, lower_expression(l, extent)));
        require_in_helper(l, extent,
                          ir_binary(l->f, IR_EQ, ir_convert(l->f, scalar_of(l, wanted), TG_I64),
                                    ir_convert(l->f, lengths[axis], TG_I64)),
                          arena_format(l->arena,
                                       "axis %d of '%s' is given another extent than `%s`", axis,
                                       name, node_text(l, extent)));
    }
    struct place place = *argument.place;
    place.is_read_only |= formal->symbol->is_const;
    return place_value(l, &place);
}

// In the callee's frame.
static struct value bind_argument(struct lowering *l, const struct formal *formal,
                                  struct value argument)
{
    struct value model = lower_expression(l, formal->type);
    if (argument.kind == VALUE_PLACE && !model.record)
        return bind_view(l, formal, argument, model.dtype);
    argument.is_literal &= !formal->symbol->is_assigned;
    bool is_auto = model.dtype == DTYPE_NONE && !model.record;
    if (is_auto && !formal->rank)
        return argument;

    struct ir_type shape = {.rank = formal->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = extent_of(l, lower_expression(l, formal->axes[axis].extent));
    require_tile_size(l, formal->type, shape);
    if (is_auto)
        model = argument.record ? argument : data_value(argument.op);
    model.is_pointer = formal->kind == PARAMETER_POINTER || formal->kind == PARAMETER_CONST_POINTER;
    model.points_to_const = formal->kind == PARAMETER_CONST_POINTER;
    model = zero_of(l, model, shape);
    if (formal->kind == PARAMETER_MUT && !model.record && !argument.record &&
        !ir_same_type(model.op->type, argument.op->type))
        lower_error(l, formal->type, "pass a local of that type, or declare it `mut auto`",
                    "'%s' is %s, but is given a local of %s", formal->symbol->name,
                    ir_type_text(l->arena, model.op->type),
                    ir_type_text(l->arena, argument.op->type));
    return convert_like(l, argument, model);
}

static void require_counts(struct lowering *l, const struct function *function,
                           const struct call *call)
{
    if (call->count != function->formal_count)
        lower_error(
            l, call->node,
            arena_format(l->arena, "call it as `%s`",
                         source_between(l->arena, function->name_token, function->body_token - 1)),
            "'%s' takes %d arguments, but is given %d", function->name, function->formal_count,
            call->count);
    if (call->generic_count > function->generic_count)
        lower_error(l, call->node, "remove some", "'%s' takes %d generics, but is given %d",
                    function->name, function->generic_count, call->generic_count);
}

static void bind_defaults(struct lowering *l, const struct function *function,
                          const struct frame *outer, const struct node *node)
{
    for (int k = 0; k < function->generic_count; k++) {
        const struct formal_generic *generic = &function->generics[k];
        struct value *slot = &l->frame.values[generic->symbol->slot];
        if (slot->kind == VALUE_VOID && generic->fallback)
            *slot = lower_generic(l, generic, lower_expression(l, generic->fallback));
        if (slot->kind == VALUE_VOID) {
            l->frame = *outer;
            lower_error(l, node, arena_format(l->arena, "give it: `%s<...>(...)`", function->name),
                        "the generic '%s' of '%s' cannot be inferred", generic->symbol->name,
                        function->name);
        }
    }
}

struct value inline_call(struct lowering *l, const struct function *function,
                         const struct call *call)
{
    require_counts(l, function, call);
    struct frame outer = l->frame,
                 frame = frame_new(l, function, lower_location(l, call->node->location));
    for (int k = 0; k < call->generic_count; k++)
        frame.values[function->generics[k].symbol->slot] =
            lower_generic(l, &function->generics[k], call->generics[k]);
    bool all_literal = true;
    for (int is_literal = 0; is_literal < 2;
         is_literal++) // a literal gives a type only if nothing else does
        for (int k = 0; k < call->count; k++)
            if (call->arguments[k].is_literal == is_literal) {
                struct value argument =
                    infer_from(l, &frame, &function->formals[k], call->arguments[k]);
                frame.values[function->formals[k].symbol->slot] = argument;
                all_literal &=
                    is_literal || (argument.op && !dtype_is_float(argument.op->type.dtype));
            }

    l->frame = frame;
    frame_name_instance(l);
    bind_defaults(l, function, &outer, call->node);
    if (function->generic_count > 0)
        frame_name_instance(l);
    for (int k = 0; k < function->formal_count; k++) {
        struct value *value = &frame.values[function->formals[k].symbol->slot];
        *value = bind_argument(l, &function->formals[k], *value);
    }
    for (int k = 0; k < function->requirement_count; k++) {
        const struct node *condition = function->requirements[k];
        require_in_helper(
            l, condition, truth_of(l, lower_expression(l, condition)),
            arena_format(l->arena, "'%s' requires `%s`", function->name, node_text(l, condition)));
    }
    lower_statement(l, function->body);
    struct value result = frame.values[FRAME_RESULT];
    if (function->result && !function->body->never_ends &&
        !ir_is_integer(frame.values[FRAME_RETURNED].op, 1))
        source_error(l->arena, lower_location(l, &function->body->last->location),
                     "return a value on every path",
                     "'%s' can reach its end without returning a value", function->name);
    l->frame = outer;
    for (int k = 0; call->locals && k < call->count; k++)
        if (call->locals[k])
            assign_target(l, call->locals[k], frame.values[function->formals[k].symbol->slot]);
    if (function->in_prelude && result.op && result.op->type.dtype == TG_F64)
        result.is_literal = all_literal;
    return result;
}

// Arguments are read in order, but for those that the callee takes as memory.
static bool wants_memory(const struct symbol *callee, int index)
{
    if (callee->builtin)
        return index == 0 && callee->builtin->flags & BUILTIN_PLACE;
    if (index < 0 || index >= callee->function->formal_count)
        return false;
    enum parameter_kind kind = callee->function->formals[index].kind;
    return kind == PARAMETER_MUT || kind == PARAMETER_ATOMIC;
}

// A `mut` parameter takes memory, or a local that it assigns when the helper returns.
static struct value lower_mut_argument(struct lowering *l, const struct call *call, int index)
{
    const struct node *node = call->node->items[call->generic_count + index];
    const struct target *target = lower_target(l, node);
    if (target->value.kind == VALUE_PLACE)
        return target->value;
    const struct node *root = node_root(node);
    if (root->kind != NODE_NAME)
        lower_error(l, node, "pass a variable, or a `mut` tensor",
                    "`%s` cannot be assigned, so it cannot be given as `mut`", node_text(l, node));
    for (int k = 0; k < index; k++)
        if (call->locals[k] && node_root(call->locals[k]->node)->symbol == root->symbol)
            lower_error(l, node, "copy it into another variable", "'%s' is given twice as `mut`",
                        root->symbol->name);
    call->locals[index] = target;
    return read_object(l, target->value);
}

static struct value lower_argument(struct lowering *l, const struct call *call, int index)
{
    const struct symbol *callee = call->node->symbol;
    const struct node *node = call->node->items[call->generic_count + index], *padded = l->padded;
    if (!wants_memory(callee, index))
        return bound_value(l, lower_expression(l, node));
    if (callee->function && callee->function->formals[index].kind == PARAMETER_MUT)
        return lower_mut_argument(l, call, index);
    l->padded = call->builtin && call->builtin->lower == builtin_pad ? node : NULL;
    struct value value = lower_expression(l, node);
    l->padded = padded;
    return value;
}

// Calls a built-in on each member of its first argument, and of any other struct.
static struct value lower_memberwise(struct lowering *l, const struct call *call)
{
    struct value result = call->arguments[0], *members = own_parts(l, &result);
    struct call one = *call;
    one.arguments = ARENA_NEW(l->arena, struct value, (size_t)call->count);
    for (int member = 0; member < part_count(result); member++) {
        for (int k = 0; k < call->count; k++) {
            if (call->arguments[k].record)
                require_same_struct(l, call->arguments[k].node, result, call->arguments[k]);
            one.arguments[k] = part_of(call->arguments[k], member);
        }
        members[member] = call->builtin->lower(l, &one);
    }
    return result;
}

struct value lower_call(struct lowering *l, const struct node *node)
{
    struct value *values = ARENA_NEW(l->arena, struct value, (size_t)node->count + 1);
    const struct builtin *builtin = node->symbol->builtin;
    struct call call = {.node = node,
                        .builtin = builtin,
                        .generic_count = node->generic_count,
                        .count = node->count - node->generic_count,
                        .generics = values,
                        .arguments = values + node->generic_count,
                        .locals = ARENA_NEW(l->arena, const struct target *, (size_t)node->count)};
    for (int k = 0; k < call.generic_count; k++)
        call.generics[k] = bound_value(l, lower_expression(l, node->items[k]));
    for (int k = 0; k < call.count; k++)
        call.arguments[k] = lower_argument(l, &call, k);
    if (!builtin)
        return call_helper(l, node->symbol->function, &call);

    const char *fix = arena_format(l->arena, "call it as `%s`", builtin->usage);
    if (call.count < builtin->fewest || call.count > builtin->most)
        lower_error(l, node, fix, "'%s' takes %s%d arguments, but is given %d", builtin->name,
                    builtin->fewest == builtin->most ? ""
                    : call.count < builtin->fewest   ? "at least "
                                                     : "at most ",
                    call.count < builtin->fewest ? builtin->fewest : builtin->most, call.count);
    if (builtin->generic_count < 0 ? call.generic_count == 0
                                   : call.generic_count != builtin->generic_count)
        lower_error(l, node, fix, "'%s' needs its generics, in `<` and `>`", builtin->name);
    if (call.generic_count > TG_MAX_RANK)
        lower_error(l, node, "merge some axes", "this passes the limit of rank %d", TG_MAX_RANK);
    return builtin->flags & BUILTIN_MEMBERWISE && call.arguments[0].kind == VALUE_STRUCT
               ? lower_memberwise(l, &call)
               : builtin->lower(l, &call);
}
