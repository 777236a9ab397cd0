// Declarations, assignments, and subscripts of tiles.
#include "lang/lower.h"

struct value convert_like(struct lowering *l, struct value value, struct value model)
{
    value = read_value(l, value);
    struct value result = model;
    if (!model.is_pointer) {
        result =
            lower_cast(l, (struct value){.kind = VALUE_TYPE, .dtype = model.op->type.dtype}, value);
        result.op = convert_implicitly(l, value, model.op->type.dtype);
    } else if (value.is_pointer && value.dtype == model.dtype &&
               (model.points_to_const || !value.points_to_const)) {
        result.op = value.op;
    } else {
        lower_error(l, value.node, "cast it", "`%s` is not a pointer to %s%s",
                    node_text(l, value.node), model.points_to_const ? "" : "writable ",
                    tg_dtype_name(model.dtype));
    }
    if (!ir_same_shape(result.op->type, model.op->type))
        result.origins = NULL;
    result.op = fit_shape(l, value.node, result.op, model.op->type);
    return result;
}

// Joins items [first, end) of a list along axis 0; those that are missing are zeros.
static struct ir_op *join_items(struct lowering *l, const struct node *list, struct value model,
                                int first, int end);

static struct value initialise(struct lowering *l, const struct node *node, struct value model)
{
    struct ir_type type = model.op->type;
    if (!node)
        return model;
    if (node->kind != NODE_LIST || type.rank == 0)
        return convert_like(l, lower_expression(l, node), model);
    if (node->count > type.shape[0])
        lower_error(l, node,
                    type.rank > 1 ? "give each axis its own braces"
                                  : "remove some, or make the tile longer",
                    "this list has %d items, for an axis of %d", node->count, type.shape[0]);
    struct value item = model;
    item.op = ir_constant(l->f, ir_tile(type.dtype, type.rank - 1, type.shape + 1), 0);
    model.op = join_items(l, node, item, 0, type.shape[0]);
    return model;
}

static struct ir_op *join_items(struct lowering *l, const struct node *list, struct value model,
                                int first, int end)
{
    struct ir_type type = {model.op->type.dtype, model.op->type.rank + 1, {end - first}};
    for (int axis = 1; axis < type.rank; axis++)
        type.shape[axis] = model.op->type.shape[axis - 1];
    if (first >= list->count)
        return ir_constant(l->f, type, 0);
    if (end - first == 1)
        return ir_reshape(l->f, initialise(l, list->items[first], model).op, type);
    int half = 1;
    while (2 * half < end - first)
        half *= 2;
    struct ir_op *low = join_items(l, list, model, first, first + half);
    return ir_concat(l->f, low, join_items(l, list, model, first + half, end), 0);
}

static struct value infer(struct lowering *l, const struct node *node)
{
    if (!node->b || node->count)
        lower_error(l, node, "write `auto name = value`, or name its type",
                    "`auto` needs an initialiser, and takes no extents");
    struct value value = lower_expression(l, node->b);
    value = value.kind == VALUE_PLACE ? bound_value(l, value) : read_value(l, value);
    value.is_literal &= node->is_literal;
    return value;
}

struct value lower_declaration(struct lowering *l, const struct node *node)
{
    struct value value = lower_expression(l, node->a);
    if (value.dtype == DTYPE_NONE) {
        value = infer(l, node);
    } else {
        if (node->count > TG_MAX_RANK)
            lower_error(l, node, "merge some axes", "this passes the limit of rank %d",
                        TG_MAX_RANK);
        struct ir_type type = {value.is_pointer ? TG_U64 : value.dtype, node->count, {0}};
        for (int axis = 0; axis < type.rank; axis++)
            type.shape[axis] = extent_of(l, lower_expression(l, node->items[axis]));
        require_tile_size(l, node, type);
        value.kind = VALUE_DATA;
        value.op = ir_constant(l->f, type, 0);
        value = initialise(l, node->b, value);
    }
    bool is_counted = value.op && !value.op->type.rank && !dtype_is_float(value.op->type.dtype);
    if (node->is_literal && (!node->b || !value.op || (is_counted && !ir_is_constant(value.op))))
        lower_error(l, node, "give it one, or make it an ordinary variable",
                    "the constant '%s' needs a compile-time value", node->symbol->name);
    return value;
}

struct box { // of a tile
    int32_t starts[TG_MAX_RANK];
    struct ir_type type; // of the tile's rank
};

static struct ir_op *replace_box(struct ir_function *f, struct ir_op *tile, const struct box *box,
                                 int axis, struct ir_op *part)
{
    if (axis == tile->type.rank)
        return part;
    int start = box->starts[axis], end = start + box->type.shape[axis],
        extent = tile->type.shape[axis];
    struct ir_op *result =
        replace_box(f, ir_slice(f, tile, axis, start, end - start), box, axis + 1, part);
    if (start > 0)
        result = ir_concat(f, ir_slice(f, tile, axis, 0, start), result, axis);
    return end < extent ? ir_concat(f, result, ir_slice(f, tile, axis, end, extent - end), axis)
                        : result;
}

static int32_t tile_start(struct lowering *l, const struct node *node)
{
    struct value start = lower_number(l, node);
    if (!ir_is_constant(integer_of(l, start)))
        lower_error(l, node,
                    "work on the whole tile, choosing lanes by `iota<n>() == j ? a : b`; or use a "
                    "literal, a `constexpr` or a generic such as `<int B>`",
                    "a tile's subscript must be a compile-time value, and `%s` is not",
                    node_text(l, node));
    return constant_of(l, start, "a tile's subscript");
}

// With `update`, gives the tile with that in the place of the slice, and leaves the slice there.
struct value slice_tile(struct lowering *l, const struct node *subscripts, struct ir_op *tile,
                        struct value *update)
{
    if (subscripts->count > tile->type.rank)
        lower_error(l, subscripts->items[tile->type.rank], "remove a subscript",
                    "too many subscripts: `%s` has rank %d", node_text(l, subscripts->a),
                    tile->type.rank);
    struct box box = {.type = tile->type};
    struct ir_type shape = ir_scalar(tile->type.dtype);
    for (int axis = 0; axis < tile->type.rank; axis++) {
        const struct node *item = axis < subscripts->count ? subscripts->items[axis] : NULL;
        bool is_index = item && item->kind != NODE_SECTION;
        if (is_index || (item && item->a)) {
            box.starts[axis] = tile_start(l, is_index ? item : item->a);
            box.type.shape[axis] = is_index ? 1 : extent_of(l, lower_expression(l, item->b));
        }
        if (box.starts[axis] < 0 ||
            box.starts[axis] > tile->type.shape[axis] - box.type.shape[axis])
            lower_error(l, item, "keep it inside the tile",
                        "element %lld is outside the tile's extent of %d",
                        (long long)box.starts[axis] +
                            (box.starts[axis] < 0 ? 0 : box.type.shape[axis] - 1),
                        tile->type.shape[axis]);
        if (!is_index)
            shape.shape[shape.rank++] = box.type.shape[axis];
    }
    if (update) {
        *update = convert_like(l, *update, data_value(ir_constant(l->f, shape, 0)));
        return data_value(replace_box(l->f, tile, &box, 0, ir_reshape(l->f, update->op, box.type)));
    }
    for (int axis = 0; axis < tile->type.rank; axis++)
        tile = ir_slice(l->f, tile, axis, box.starts[axis], box.type.shape[axis]);
    return data_value(ir_reshape(l->f, tile, shape));
}

// On an atomic tensor, `+=` and its kin are one atomic step, as in C.
static struct value assign_atomically(struct lowering *l, const struct node *node,
                                      struct value target, struct value value)
{
    enum ir_opcode opcode = operations[node->operation].opcode;
    if (opcode != IR_ADD && opcode != IR_SUB && opcode != IR_AND && opcode != IR_OR &&
        opcode != IR_XOR)
        lower_error(l, node, "use atomic_compare_exchange in a loop",
                    "`%s=` is not an atomic operation", operations[node->operation].text);
    struct value operand = data_value(convert_implicitly(l, value, target.place->dtype));
    struct ir_op *change =
        opcode == IR_SUB ? lower_lanewise(l, node, IR_NEG, 1, &operand).op : operand.op;
    enum ir_atomic kind = opcode == IR_AND   ? IR_ATOMIC_AND
                          : opcode == IR_OR  ? IR_ATOMIC_OR
                          : opcode == IR_XOR ? IR_ATOMIC_XOR
                                             : IR_ATOMIC_ADD;
    struct value old = data_value(update_place(l, target, kind, change, NULL, NULL));
    return node->is_postfix ? old : lower_operator(l, node, old, operand);
}

static struct value assign_place(struct lowering *l, const struct node *node, struct value target,
                                 struct value value)
{
    if (node->a->kind == NODE_NAME && target.place->rank)
        lower_error(l, node->a, "subscript the elements to write, as in `z[i : B]` or `z[:]`",
                    "'%s' is a tensor, and cannot be assigned as a whole", node->a->symbol->name);
    if (node->operation != OPERATION_NONE && target.place->kind == PARAMETER_ATOMIC)
        return assign_atomically(l, node, target, value);
    struct value old = value;
    if (node->operation != OPERATION_NONE) {
        old = read_value(l, target);
        value = lower_operator(l, node, old, value);
        value.node = node;
    }
    write_place(l, target, value, NULL);
    return data_value(node->is_postfix ? old.op
                                       : convert_implicitly(l, value, target.place->dtype));
}

struct value lower_assignment(struct lowering *l, const struct node *node)
{
    struct value value = read_value(l, lower_expression(l, node->b));
    struct value target = lower_expression(l, node->a);
    if (target.kind == VALUE_PLACE)
        return assign_place(l, node, target, value);

    const struct node *name = node->a->kind == NODE_SUBSCRIPT ? node->a->a : node->a;
    if (name->kind != NODE_NAME || target.kind != VALUE_DATA)
        lower_error(l, node->a, "assign to a variable, or to a subscripted tensor or tile",
                    "`%s` cannot be assigned", node_text(l, node->a));
    struct value *variable = &l->frame.values[name->symbol->slot];
    if (name->symbol->is_const)
        lower_error(l, name, "drop the `const`, or use another variable",
                    "'%s' is const, and is read-only", name->symbol->name);
    if (node->operation != OPERATION_NONE) {
        value = lower_operator(l, node, target, value);
        value.node = node;
    }
    if (name == node->a)
        value = *variable = convert_like(l, value, *variable);
    else
        *variable = slice_tile(l, node->a, variable->op, &value);
    return node->is_postfix ? target : value;
}
