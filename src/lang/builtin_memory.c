// Built-ins on memory: padding, atomics, and views of pointers.
#include "lang/builtins.h"

#include "base/memory.h"

static struct value place_argument(struct lowering *l, const struct call *call)
{
    if (call->arguments[0].kind != VALUE_PLACE)
        lower_error(l, call->arguments[0].node,
                    arena_format(l->arena, "call it as `%s`", call->builtin->usage),
                    "'%s' needs a subscripted tensor, not a value", call->builtin->name);
    return call->arguments[0];
}

struct value builtin_pad(struct lowering *l, const struct call *call)
{
    struct value part = call->arguments[0];
    struct ir_op *inside = part.inside;
    part.inside = NULL;
    if (inside)
        return select_values(l, inside, part, convert_like(l, call->arguments[1], part));
    return data_value(read_place(l, place_argument(l, call), &call->arguments[1], NULL));
}

// The order and scope that follow the call's other arguments. `refused` is a set of orders.
static struct ir_access ordering(struct lowering *l, const struct call *call, unsigned refused)
{
    struct ir_access access = {.order = IR_RELAXED, .scope = IR_SCOPE_DEVICE};
    for (int k = call->builtin->fewest; k < call->count; k++) {
        struct value argument = call->arguments[k];
        if (!call->node->is_unsafe)
            lower_error(l, argument.node, "put it in `unsafe { ... }`",
                        "a memory order or scope is allowed only in unsafe code");
        int number = constant_of(l, argument, "a memory order or scope");
        if (number >= IR_RELAXED && number <= IR_ACQUIRE_RELEASE && !(refused >> number & 1))
            access.order = (enum ir_order)number;
        else if (number >= MEMORY_SCOPE_BASE && number <= MEMORY_SCOPE_BASE + IR_SCOPE_SYSTEM)
            access.scope = (enum ir_scope)(number - MEMORY_SCOPE_BASE);
        else
            lower_error(l, argument.node,
                        "a load may acquire, a store may release, and an update may do both",
                        "`%s` is not an order or scope that '%s' takes",
                        node_text(l, argument.node), call->builtin->name);
    }
    return access;
}

struct value builtin_atomic(struct lowering *l, const struct call *call)
{
    static const char *const names[] = {[IR_ATOMIC_ADD] = "atomic_add",
                                        [IR_ATOMIC_MIN] = "atomic_min",
                                        [IR_ATOMIC_MAX] = "atomic_max",
                                        [IR_ATOMIC_AND] = "atomic_and",
                                        [IR_ATOMIC_OR] = "atomic_or",
                                        [IR_ATOMIC_XOR] = "atomic_xor",
                                        [IR_ATOMIC_EXCHANGE] = "atomic_exchange",
                                        [IR_ATOMIC_COMPARE_EXCHANGE] = "atomic_compare_exchange"};
    enum ir_atomic kind = IR_ATOMIC_ADD;
    for (int k = 0; k < COUNT_OF(names); k++)
        kind = call_is(call, names[k]) ? (enum ir_atomic)k : kind;
    struct value target = place_argument(l, call);
    tg_dtype dtype = target.place->dtype;
    struct ir_op *expected = kind == IR_ATOMIC_COMPARE_EXCHANGE
                                 ? convert_implicitly(l, call->arguments[1], dtype)
                                 : NULL;
    struct value value =
        data_value(convert_implicitly(l, call->arguments[call->builtin->fewest - 1], dtype));
    if (call_is(call, "atomic_sub"))
        value = lower_elementwise(l, call->node, IR_NEG, 1, &value);
    struct ir_access access = ordering(l, call, 0);
    return data_value(update_place(l, target, kind, value.op, expected, &access));
}

struct value builtin_atomic_load(struct lowering *l, const struct call *call)
{
    struct ir_access access = ordering(l, call, 1U << IR_RELEASE | 1U << IR_ACQUIRE_RELEASE);
    return data_value(read_place(l, place_argument(l, call), NULL, &access));
}

struct value builtin_atomic_store(struct lowering *l, const struct call *call)
{
    struct ir_access access = ordering(l, call, 1U << IR_ACQUIRE | 1U << IR_ACQUIRE_RELEASE);
    write_place(l, place_argument(l, call), call->arguments[1], &access);
    return (struct value){0};
}

static struct ir_op *scalar_integer(struct lowering *l, struct value value, tg_dtype dtype)
{
    value = (struct value){.kind = VALUE_DATA, .op = integer_of(l, value), .node = value.node};
    return ir_convert(l->f, scalar_of(l, value), dtype);
}

struct value builtin_view(struct lowering *l, const struct call *call)
{
    struct ir_function *f = l->f;
    bool has_strides = call_is(call, "strided_view");
    if (has_strides && call->count % 2 == 0)
        lower_error(l, call->node, "give the extents, then as many strides",
                    "'strided_view' needs one stride for each extent");
    struct value pointer = read_value(l, call->arguments[0]);
    pointer.op = scalar_of(l, pointer);
    struct place place = *pointer_place(l, pointer, NULL).place;
    place.rank = (call->count - 1) / (has_strides ? 2 : 1);
    struct ir_op *stride = ir_integer(f, TG_I64, 1);
    for (int k = place.rank - 1; k >= 0; k--) {
        struct place_axis *axis = &place.axes[k];
        axis->extent = axis->length =
            ir_binary_with(f, IR_MAX, scalar_integer(l, call->arguments[1 + k], TG_I32), 0);
        axis->size = ir_is_constant(axis->extent) ? (int32_t)ir_integer_value(axis->extent) : 0;
        axis->stride =
            has_strides ? scalar_integer(l, call->arguments[1 + place.rank + k], TG_I64) : stride;
        stride = ir_binary(f, IR_MUL, stride,
                           ir_convert(f, ir_binary_with(f, IR_MAX, axis->extent, 1), TG_I64));
    }
    return place_value(l, &place);
}

struct value builtin_join_tokens(struct lowering *l, const struct call *call)
{
    (void)call;
    ir_build(l->f, IR_FENCE, ir_scalar(DTYPE_NONE), NULL, 0, NULL);
    return (struct value){0};
}
