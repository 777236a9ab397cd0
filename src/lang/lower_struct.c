// Structs. One is held as its members, and a tile of them as a tile for each member.
#include "lang/lower.h"

int part_count(struct value value)
{
    return value.record ? value.record->count : 1;
}

struct value part_of(struct value value, int index)
{
    struct value part = value.record ? value.members[index] : value;
    part.node = value.node;
    return part;
}

struct value *own_parts(struct lowering *l, struct value *value)
{
    if (!value->record)
        return value;
    l->steps += value->record->count;
    value->members =
        arena_copy(l->arena, value->members, (size_t)value->record->count, sizeof *value);
    return value->members;
}

struct ir_type shape_of(struct value value)
{
    return part_of(value, 0).op->type;
}

struct value broadcast_parts(struct lowering *l, struct value value, struct ir_type shape)
{
    struct value *parts = own_parts(l, &value);
    for (int k = 0; k < part_count(value); k++)
        if (!ir_same_shape(parts[k].op->type, shape)) {
            parts[k].op = ir_broadcast(l->f, parts[k].op, shape);
            parts[k].origins = NULL;
        }
    return value;
}

struct value zero_of(struct lowering *l, struct value type, struct ir_type shape)
{
    struct value *parts = own_parts(l, &type);
    for (struct value *part = parts; part < parts + part_count(type); part++) {
        shape.dtype = part->is_pointer ? TG_U64 : part->op ? part->op->type.dtype : part->dtype;
        *part = (struct value){.kind = VALUE_DATA,
                               .dtype = part->dtype,
                               .is_pointer = part->is_pointer,
                               .points_to_const = part->points_to_const,
                               .op = ir_constant(l->f, shape, 0)};
    }
    type.kind = type.record ? VALUE_STRUCT : VALUE_DATA;
    return type;
}

struct value lower_struct_type(struct lowering *l, const struct node *node)
{
    const struct node *record = node->record;
    if (record->count == 0)
        lower_error(l, node, "define it first", "unknown type '%.80s'", record->text);
    struct value *members = ARENA_NEW(l->arena, struct value, (size_t)record->count);
    for (int k = 0; k < record->count; k++)
        members[k] = (struct value){.kind = VALUE_TYPE,
                                    .dtype = type_of(l, lower_expression(l, record->items[k]->b))};
    return (struct value){.kind = VALUE_TYPE, .record = record, .members = members};
}

int member_of(struct lowering *l, const struct node *node, struct value value)
{
    if (value.kind != VALUE_STRUCT)
        lower_error(l, node,
                    "only a struct has members: use extent(x, axis), transpose(t) or a cast",
                    "`%s` is not a struct", node_text(l, value.node));
    int index = member_index(value.record, lower_charge_text(l, node->text));
    if (index >= 0)
        return index;
    struct buffer fix = {.arena = l->arena};
    for (int k = 0; k < value.record->count; k++)
        buffer_print(&fix, "%s%.40s", k ? ", " : "write one of ", value.record->items[k]->text);
    lower_error(l, node, buffer_text(&fix), "`%s` has no member '%s'", value.record->text,
                node->text);
}

static const char *kind_text(struct value value)
{
    return value.kind == VALUE_STRUCT ? value.record->text : value.place ? "a view" : "a number";
}

void require_same_struct(struct lowering *l, const struct node *node, struct value a,
                         struct value b)
{
    if (a.record != b.record || a.kind != b.kind)
        lower_error(l, node, "make one with a compound literal, as in `(struct s){a, b}`",
                    "expected %s, found %s", kind_text(a), kind_text(b));
}
