// Declarations, initialisers and compound literals.
#include "lang/lower.h"

static struct value convert_members(struct lowering *l, struct value value, struct value model)
{
    require_same_struct(l, value.node, model, read_object(l, value));
    struct value *members = own_parts(l, &model);
    for (int k = 0; k < part_count(model); k++)
        members[k] = convert_like(l, part_of(value, k), members[k]);
    return model;
}

struct value convert_like(struct lowering *l, struct value value, struct value model)
{
    if (model.record)
        return convert_members(l, value, model);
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

// Sets the members that a list names, or counts to. With `grows`, tiles make a tile of structs.
static struct value initialise_members(struct lowering *l, const struct node *list,
                                       struct value model, bool grows)
{
    struct value *members = own_parts(l, &model);
    struct ir_type shape = shape_of(model);
    for (int k = 0, next = 0; k < list->count; k++, next++) {
        const struct node *item = list->items[k];
        if (item->kind == NODE_DESIGNATED) {
            next = member_of(l, item, model);
            item = item->b;
        }
        if (next == part_count(model))
            lower_error(l, item, "remove it", "`%s` has only %d members", model.record->text, next);
        struct value value = read_number_value(l, lower_expression(l, item));
        if (grows)
            shape = common_shape(l, item, shape, value.op->type);
        members[next] = convert_like(l, value, broadcast_parts(l, members[next], shape));
    }
    return broadcast_parts(l, model, shape);
}

// Joins items [first, end) of a list along axis 0; those that are missing are zeros.
static struct value join_items(struct lowering *l, const struct node *list, struct value model,
                               int first, int end);

static struct value initialise(struct lowering *l, const struct node *node, struct value model)
{
    struct ir_type type = shape_of(model);
    if (!node || (node->kind == NODE_LIST && model.record && node->count == 1 &&
                  node->items[0]->kind == NODE_LITERAL && !node->items[0]->bits))
        return model; // C's `{0}`
    if (node->kind == NODE_LIST && model.record &&
        (type.rank == 0 || (node->count && node->items[0]->kind == NODE_DESIGNATED)))
        return initialise_members(l, node, model, false);
    if (node->kind != NODE_LIST || type.rank == 0)
        return convert_like(l, lower_expression(l, node), model);
    if (node->count > type.shape[0])
        lower_error(l, node,
                    type.rank > 1 ? "give each axis its own braces"
                                  : "remove some, or make the tile longer",
                    "this list has %d items, for an axis of %d", node->count, type.shape[0]);
    return join_items(l, node, model, 0, type.shape[0]);
}

static struct value join_items(struct lowering *l, const struct node *list, struct value model,
                               int first, int end)
{
    struct ir_type type = shape_of(model);
    type.shape[0] = end - first;
    struct value joined = zero_of(l, model, type), low, high = {0};
    if (first >= list->count)
        return joined;
    int half = 1;
    while (2 * half < end - first)
        half *= 2;
    if (end - first == 1) {
        low = initialise(l, list->items[first],
                         zero_of(l, model, ir_tile(type.dtype, type.rank - 1, type.shape + 1)));
    } else {
        low = join_items(l, list, model, first, first + half);
        high = join_items(l, list, model, first + half, end);
    }
    struct value *parts = own_parts(l, &joined);
    for (int k = 0; k < part_count(joined); k++)
        parts[k].op = end - first == 1
                          ? ir_reshape(l->f, part_of(low, k).op, type)
                          : ir_concat(l->f, part_of(low, k).op, part_of(high, k).op, 0);
    return joined;
}

struct value lower_compound(struct lowering *l, const struct node *node)
{
    struct value type = lower_expression(l, node->a);
    if (!type.record)
        lower_error(l, node, "write a cast, or declare a tile", "`%s` is not a struct",
                    node_text(l, node->a));
    return initialise_members(l, node->b, zero_of(l, type, ir_scalar(DTYPE_NONE)), true);
}

static struct value infer(struct lowering *l, const struct node *node)
{
    if (!node->b || node->count)
        lower_error(l, node, "write `auto name = value`, or name its type",
                    "`auto` needs an initialiser, and takes no extents");
    struct value value = lower_expression(l, node->b);
    value = value.kind == VALUE_PLACE ? bound_value(l, value) : read_object(l, value);
    value.is_literal &= node->is_literal;
    return value;
}

struct value lower_declaration(struct lowering *l, const struct node *node)
{
    struct value value = lower_expression(l, node->a);
    if (value.dtype == DTYPE_NONE && !value.record) {
        value = infer(l, node);
    } else {
        if (node->count > TG_MAX_RANK)
            lower_error(l, node, "merge some axes", "this passes the limit of rank %d",
                        TG_MAX_RANK);
        struct ir_type type = {.rank = node->count};
        for (int axis = 0; axis < type.rank; axis++)
            type.shape[axis] = extent_of(l, lower_expression(l, node->items[axis]));
        require_tile_size(l, node, type);
        value = initialise(l, node->b, zero_of(l, value, type));
    }
    bool is_counted = value.op && !value.op->type.rank && !dtype_is_float(value.op->type.dtype);
    if (node->is_literal && (!node->b || value.place || (is_counted && !ir_is_constant(value.op))))
        lower_error(l, node, "give it one, or make it an ordinary variable",
                    "the constant '%s' needs a compile-time value", node->symbol->name);
    return value;
}
