// Built-ins that make tiles, or move their elements about.
#include "lang/builtins.h"

struct ir_op *tile_argument(struct lowering *l, const struct call *call, int index, int rank)
{
    struct value value = read_number_value(l, call->arguments[index]);
    if (value.op->type.rank < rank)
        lower_error(l, value.node, "use reshape to add axes",
                    "'%s' needs a tile of rank %d or more, and this has rank %d",
                    call->builtin->name, rank, value.op->type.rank);
    return value.op;
}

static struct ir_type shape_of_generics(struct lowering *l, const struct call *call)
{
    struct ir_type shape = {TG_I32, call->generic_count, {0}};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = extent_of(l, call->generics[axis]);
    require_tile_size(l, call->node, shape);
    return shape;
}

// The value in a new shape. It is still a pointer, a literal or a start plus an offset if it was.
static struct value moved(struct lowering *l, struct value value, struct ir_type shape,
                          struct ir_op *(*move)(struct ir_function *, struct ir_op *,
                                                struct ir_type))
{
    const struct origin *origins = NULL;
    for (const struct origin *old = value.origins; old; old = old->next) {
        struct origin origin = {old->start,
                                move(l->f, ir_broadcast(l->f, old->offset, value.op->type), shape),
                                origins};
        origins = arena_copy(l->arena, &origin, 1, sizeof origin);
    }
    value.origins = origins;
    value.op = move(l->f, value.op, shape);
    return value;
}

struct value builtin_iota(struct lowering *l, const struct call *call)
{
    struct ir_type shape = shape_of_generics(l, call),
                   line = {TG_I32, 1, {(int32_t)ir_element_count(shape)}};
    return data_value(ir_reshape(l->f, ir_element_index(l->f, line, 0), shape));
}

struct value builtin_reshape(struct lowering *l, const struct call *call)
{
    struct ir_type shape = shape_of_generics(l, call);
    struct value value = read_value(l, call->arguments[0]);
    if (ir_element_count(value.op->type) != ir_element_count(shape))
        lower_error(l, call->node, "keep the count of elements, or use broadcast",
                    "cannot reshape %s to %s", tile_text(l, value.op->type), tile_text(l, shape));
    return moved(l, value, shape, ir_reshape);
}

struct value builtin_broadcast(struct lowering *l, const struct call *call)
{
    struct ir_type shape = shape_of_generics(l, call), both;
    struct value value = read_value(l, call->arguments[0]);
    if (!ir_broadcast_shape(value.op->type, shape, &both) || !ir_same_shape(both, shape))
        lower_error(l, call->node, "from the last axis back, extents must be equal or 1",
                    "cannot broadcast %s to %s", tile_text(l, value.op->type), tile_text(l, shape));
    return moved(l, value, shape, ir_broadcast);
}

struct value builtin_transpose(struct lowering *l, const struct call *call)
{
    struct ir_op *tile = tile_argument(l, call, 0, 2);
    int32_t axes[TG_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    axes[tile->type.rank - 2]++;
    axes[tile->type.rank - 1]--;
    return data_value(ir_permute(l->f, tile, axes));
}

struct value builtin_permute(struct lowering *l, const struct call *call)
{
    struct ir_op *tile = tile_argument(l, call, 0, 1);
    int32_t axes[TG_MAX_RANK] = {0};
    unsigned seen = 0;
    for (int k = 0; k < call->generic_count; k++) {
        axes[k] = axis_of(l, call->generics[k], tile->type.rank);
        seen |= 1U << axes[k];
    }
    if (call->generic_count != tile->type.rank || seen + 1 != 1U << tile->type.rank)
        lower_error(l, call->node, "list each axis once",
                    "these are not a permutation of the tile's %d axes", tile->type.rank);
    return data_value(ir_permute(l->f, tile, axes));
}

struct value builtin_concat(struct lowering *l, const struct call *call)
{
    struct ir_op *a = tile_argument(l, call, 0, 1), *b = tile_argument(l, call, 1, 1);
    int axis = axis_of(l, call->arguments[2], a->type.rank);
    struct ir_type joined = a->type;
    joined.shape[axis] = b->type.shape[axis];
    if (!ir_same_shape(joined, b->type))
        lower_error(l, call->node, "they must agree on every other axis",
                    "cannot join %s and %s along axis %d", tile_text(l, a->type),
                    tile_text(l, b->type), axis);
    joined.shape[axis] += a->type.shape[axis];
    require_tile_size(l, call->node, joined);
    tg_dtype dtype = common_type(data_value(a), data_value(b)).dtype;
    a = ir_convert(l->f, a, dtype);
    return data_value(ir_concat(l->f, a, ir_convert(l->f, b, dtype), axis));
}

struct value builtin_bitcast(struct lowering *l, const struct call *call)
{
    tg_dtype to = type_of(l, call->generics[0]);
    struct value value = read_number_value(l, call->arguments[0]);
    if (value.is_literal && value.op->type.dtype == TG_F64 && tg_dtype_bits(to) == 32)
        value.op = ir_convert(l->f, value.op, TG_F32);
    tg_dtype from = value.op->type.dtype;
    if (tg_dtype_bits(from) != tg_dtype_bits(to) || from == TG_BOOL || to == TG_BOOL)
        lower_error(l, call->node,
                    "use types of the same width other than bool, or pack and unpack",
                    "cannot bitcast %s to %s", tg_dtype_name(from), tg_dtype_name(to));
    return data_value(ir_bitcast(l->f, value.op, to));
}

// Checks that the tile's last axis, of elements `from`, holds whole elements `to`.
static void require_whole(struct lowering *l, const struct call *call, struct ir_type type,
                          tg_dtype to)
{
    int32_t *last = &type.shape[type.rank - 1], bits = *last * tg_dtype_bits(type.dtype);
    if (type.dtype == TG_BOOL || to == TG_BOOL || bits % tg_dtype_bits(to))
        lower_error(l, call->node,
                    "use a type other than bool, and a last axis that holds whole elements",
                    "cannot %s a last axis of %d %s as %s", call->builtin->name, *last,
                    tg_dtype_name(type.dtype), tg_dtype_name(to));
    *last = bits / tg_dtype_bits(to);
    require_tile_size(l, call->node, type);
}

struct value builtin_pack(struct lowering *l, const struct call *call)
{
    struct ir_op *tile = tile_argument(l, call, 0, 1);
    require_whole(l, call, tile->type, TG_U8);
    return data_value(ir_pack(l->f, tile));
}

struct value builtin_unpack(struct lowering *l, const struct call *call)
{
    tg_dtype to = type_of(l, call->generics[0]);
    struct ir_op *bytes = tile_argument(l, call, 0, 1);
    if (bytes->type.dtype != TG_U8)
        lower_error(l, call->node, "pack it first", "'unpack' needs u8, and is given %s",
                    tg_dtype_name(bytes->type.dtype));
    require_whole(l, call, bytes->type, to);
    return data_value(ir_unpack(l->f, bytes, to));
}

struct value builtin_extent(struct lowering *l, const struct call *call)
{
    struct ir_op *lengths[TG_MAX_RANK];
    int rank = value_lengths(l, bound_value(l, call->arguments[0]), lengths);
    return data_value(lengths[axis_of(l, call->arguments[1], rank)]);
}

struct value builtin_rank(struct lowering *l, const struct call *call)
{
    struct ir_op *lengths[TG_MAX_RANK];
    return data_value(
        ir_integer(l->f, TG_I32, value_lengths(l, bound_value(l, call->arguments[0]), lengths)));
}
