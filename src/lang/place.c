// Makes places: subscripts, windows, and the memory behind pointers.
#include "lang/address.h"

#include "lang/builtins.h"

struct value place_value(struct lowering *l, const struct place *place)
{
    l->steps += 8; // a place is large
    return (struct value){.kind = VALUE_PLACE,
                          .place = arena_copy(l->arena, place, 1, sizeof *place)};
}

struct value lower_index(struct lowering *l, const struct node *node)
{
    bool in_subscript = l->in_subscript;
    l->in_subscript = true;
    struct value index = lower_number(l, node);
    l->in_subscript = in_subscript;
    index.op = integer_of(l, index);
    return index;
}

static void give_subscript(struct lowering *l, struct place_axis *axis,
                           const struct node *subscript)
{
    axis->subscript = subscript;
    axis->location = lower_location(l, subscript->kind == NODE_SECTION && subscript->a
                                           ? &subscript->a->first->location
                                           : &subscript->first->location);
    if (subscript->kind != NODE_SECTION) {
        axis->index = lower_index(l, subscript);
    } else if (subscript->a) {
        axis->index = lower_index(l, subscript->a);
        axis->index.op = scalar_of(l, axis->index);
        axis->count = scalar_of(l, lower_index(l, subscript->b));
    }
}

struct value subscript_place(struct lowering *l, const struct node *node, const struct place *base)
{
    struct place place = *base;
    for (int k = 0, axis = 0; k < node->count; k++) {
        while (axis < place.rank && place.axes[axis].subscript)
            axis++;
        if (axis == place.rank)
            lower_error(l, node->items[k], "remove a subscript",
                        "too many subscripts: `%s` has rank %d", node_text(l, node->a), k);
        give_subscript(l, &place.axes[axis], node->items[k]);
    }
    return place_value(l, &place);
}

struct value pointer_place(struct lowering *l, struct value pointer, const struct node *subscript)
{
    struct ir_function *f = l->f;
    if (!pointer.is_pointer)
        lower_error(l, pointer.node, "take an address with `&`", "`%s` is not a pointer",
                    node_text(l, pointer.node));
    if (!pointer.node->is_unsafe)
        lower_error(l, pointer.node, "put it in `unsafe { ... }`",
                    "an access through a pointer is allowed only in unsafe code");
    struct place place = {.name = node_text(l, pointer.node),
                          .kind = pointer.points_to_const ? PARAMETER_CONST : PARAMETER_MUT,
                          .dtype = pointer.dtype,
                          .access = {IR_CHAIN_SHARED, -1, IR_WEAK, IR_SCOPE_PROGRAM},
                          .base = pointer.op,
                          .offset = ir_integer(f, TG_I64, 0)};
    if (!subscript)
        return place_value(l, &place);

    struct place_axis axis = {0};
    give_subscript(l, &axis, subscript);
    if (!axis.index.op)
        lower_error(l, subscript, "write `[start : length]`", "a pointer has no extent for `[:]`");
    place.offset = ir_convert(f, axis.index.op, TG_I64);
    if (axis.count) {
        struct ir_type line = {
            TG_I32,
            1,
            {extent_of(
                l, (struct value){.kind = VALUE_DATA, .op = axis.count, .node = subscript->b})}};
        require_tile_size(l, subscript, line);
        place.offset =
            ir_binary(f, IR_ADD, place.offset, ir_convert(f, ir_element_index(f, line, 0), TG_I64));
    }
    common_shape(l, subscript, place.base->type, place.offset->type);
    return place_value(l, &place);
}

static struct ir_op *at_least_zero(struct ir_function *f, struct ir_op *a)
{
    return ir_binary_with(f, IR_MAX, a, 0);
}

// Moves the axis to `count` elements from its subscript's start. All sums are exact, in i64.
static void open_window(struct lowering *l, struct place *place, int index)
{
    struct ir_function *f = l->f;
    struct place_axis *axis = &place->axes[index];
    bool is_moved = !ir_is_integer(axis->index.op, 0);
    struct ir_op *start = exact_index(f, axis->index.op),
                 *count = at_least_zero(f, exact_index(f, axis->count));
    if (axis->start && !axis->is_moved && is_moved && !l->is_unchecked)
        piece_offset(l, place, index);
    if (dtype_in(place->dtype, DTYPES_PACKED) && index == place->rank - 1) {
        struct ir_op *is_even =
            require_even(l, place, ir_binary(f, IR_OR, start, count), ir_bool(f, true));
        count = ir_select(f, is_even, count, ir_integer(f, TG_I64, 0));
    }
    if (axis->shift)
        start = ir_binary(f, IR_SUB, start, axis->shift);
    struct ir_op *extent = ir_convert(f, axis->extent, TG_I64), *first = at_least_zero(f, start);
    struct ir_op *shift = ir_binary(f, IR_SUB, first, start);
    struct ir_op *length =
        ir_binary(f, IR_MIN, count, at_least_zero(f, ir_binary(f, IR_SUB, extent, start)));
    struct ir_op *inside = at_least_zero(f, ir_binary(f, IR_SUB, length, at_least_zero(f, shift)));
    // Bounding `first` keeps the offset from overflowing. Where it matters, the window is empty.
    struct ir_op *skipped =
        ir_is_integer(axis->stride, 1) ? first : ir_binary(f, IR_MIN, first, extent);

    place->offset =
        ir_binary(f, IR_ADD, place->offset, ir_binary(f, IR_MUL, skipped, axis->stride));
    axis->size = ir_is_constant(count) && ir_integer_value(count) <= INT32_MAX
                     ? (int32_t)ir_integer_value(count)
                     : 0;
    axis->length = ir_convert(f, ir_binary_with(f, IR_MIN, length, INT32_MAX), TG_I32);
    axis->extent = ir_convert(f, ir_binary_with(f, IR_MIN, inside, INT32_MAX), TG_I32);
    axis->shift = ir_is_integer(shift, 0) ? NULL : shift;
    if (axis->start)
        axis->piece_start = ir_binary(f, IR_SUB, ir_convert(f, axis->piece_start, TG_I64), first);
    axis->whole_extent = NULL;
    axis->is_clipped = true;
    axis->is_moved |= is_moved;
}

struct value builtin_window(struct lowering *l, const struct call *call)
{
    struct value target = call->arguments[0];
    if (target.kind != VALUE_PLACE || target.place->rank == 0)
        lower_error(l, target.node, "call it as `window(a[s : n])`",
                    "a window is made of a tensor's section");
    struct place place = *target.place;
    for (int index = 0; index < place.rank; index++) {
        struct place_axis *axis = &place.axes[index];
        if (axis->subscript && axis->subscript->kind != NODE_SECTION) {
            if (axis->index.op->type.rank)
                lower_error(l, axis->subscript, "index the window with it instead",
                            "a window cannot be made of a tile of indices");
            continue;
        }
        if (axis->count)
            open_window(l, &place, index);
        axis->subscript = NULL;
        axis->index = (struct value){0};
        axis->count = NULL;
    }
    return place_value(l, &place);
}

struct value address_of(struct lowering *l, struct value value)
{
    if (value.kind != VALUE_PLACE || dtype_in(value.place->dtype, DTYPES_PACKED))
        lower_error(l, value.node, "take the address of an element of a tensor, as in `&a[0]`",
                    "`%s` has no address", node_text(l, value.node));
    struct ir_function *f = l->f;
    struct place place = *value.place;
    for (struct place_axis *axis = place.axes; axis < place.axes + place.rank; axis++)
        if (!axis->subscript) {
            axis->subscript = value.node;
            axis->index = data_value(ir_integer(f, TG_I32, 0));
        }
    struct address address;
    value.place = &place;
    find_address(l, value, ADDRESS_BY_ELEMENTS | ADDRESS_ONLY, &address);
    struct ir_op *bytes =
        ir_binary_with(f, IR_MUL, ir_convert(f, address.offsets, TG_U64), dtype_size(place.dtype));
    return (struct value){.kind = VALUE_DATA,
                          .dtype = place.dtype,
                          .is_pointer = true,
                          .points_to_const = place.kind == PARAMETER_CONST || place.is_read_only,
                          .op = ir_binary(f, IR_ADD, place.base, bytes)};
}
