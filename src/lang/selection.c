// Subscripts of tiles. They become a list of steps, each on one axis, which a read does in order
// and a write undoes. The rank stays the same throughout.
#include "lang/address.h"

#include "lang/network.h"

struct step {
    int axis;
    int32_t start, size;   // of a slice
    struct ir_op *indices; // or else a row of places; one outside the tile names nothing
};

struct selection {
    struct ir_type shape; // of what is selected
    int step_count;
    struct step steps[TG_MAX_RANK];

    // Tiles of indices are the last step. Their axes are first moved together, and merged into one.
    int merged_count;
    const struct ir_op *given_indices; // one of them, as it was written
    int32_t order[TG_MAX_RANK];
    struct ir_op *mask;   // of the `where`s around, which count only with tiles of indices
    struct ir_op *inside; // under `pad`
};

struct subscript { // of one axis
    const struct node *node;
    struct ir_op *index; // or a section's start
    int32_t span;        // of a section; 0 for an index
    int position;        // in the selection's shape: of a section, or where the indices' axes end
    bool is_folded;      // if it is constant, that is by the optimiser's doing, as with `s - s`
};

static struct subscript lower_item(struct lowering *l, const struct node *item, int32_t extent)
{
    if (!item || (item->kind == NODE_SECTION && !item->a))
        return (struct subscript){item, ir_integer(l->f, TG_I32, 0), extent, 0, false};
    int reads = l->run_time_reads;
    bool is_section = item->kind == NODE_SECTION;
    struct ir_op *index =
        is_section ? scalar_of(l, lower_index(l, item->a)) : lower_index(l, item).op;
    bool is_folded = l->run_time_reads != reads;
    int32_t span = is_section ? extent_of(l, lower_expression(l, item->b)) : 0;
    return (struct subscript){item, index, span, 0, is_folded};
}

static void add_extent(struct lowering *l, struct ir_type *shape, int32_t extent)
{
    if (shape->rank == TG_MAX_RANK)
        lower_error(l, NULL, "merge some axes", "this access passes the limit of rank %d",
                    TG_MAX_RANK);
    shape->shape[shape->rank++] = extent;
}

// As for a tensor: tiles of indices broadcast together, in the place of the first.
static struct ir_type find_shape(struct lowering *l, struct subscript *subscripts, int rank)
{
    struct ir_type shape = ir_scalar(TG_BOOL), indices = shape;
    for (int k = 0; k < rank; k++)
        indices = common_shape(l, subscripts[k].node, indices, subscripts[k].index->type);
    for (int k = 0, end = -1; k < rank; k++) {
        if (subscripts[k].span) {
            add_extent(l, &shape, subscripts[k].span);
            subscripts[k].position = shape.rank;
        } else if (subscripts[k].index->type.rank) {
            for (int axis = 0; axis < indices.rank && end < 0; axis++)
                add_extent(l, &shape, indices.shape[axis]);
            subscripts[k].position = end = end < 0 ? shape.rank : end;
        }
    }
    require_tile_size(l, NULL, shape);
    return shape;
}

// Shapes something of a subscript's own shape so that it broadcasts to the selection's.
static struct ir_op *spread(struct ir_function *f, const struct selection *s,
                            const struct subscript *subscript, struct ir_op *op)
{
    struct ir_type shape = op->type;
    for (int axis = subscript->position; shape.rank && axis < s->shape.rank; axis++)
        shape.shape[shape.rank++] = 1;
    return ir_reshape(f, op, shape);
}

// A compile-time subscript inside the tile is a slice. One outside it is refused, unless padded.
static bool is_slice(struct lowering *l, const struct subscript *subscript, int32_t extent,
                     bool is_padded)
{
    if (!ir_is_constant(subscript->index) || subscript->index->type.rank)
        return false;
    int64_t first = (int64_t)ir_integer_value(exact_index(l->f, subscript->index));
    int64_t last = first + (subscript->span ? subscript->span - 1 : 0);
    if ((first < 0 || last >= extent) && !is_padded && !subscript->is_folded && !l->unreached)
        lower_error(l, subscript->node, "keep it inside the tile",
                    "element %lld is outside the tile's extent of %d",
                    (long long)(first < 0 ? first : last), extent);
    return first >= 0 && last < extent;
}

static void check_index(struct lowering *l, const struct node *node, const struct selection *s,
                        const struct subscript *subscript, int axis, int32_t extent)
{
    struct ir_function *f = l->f;
    struct ir_op *index = spread(f, s, subscript, subscript->index);
    struct ir_op *limit = ir_integer(f, index->type.dtype, extent);
    struct ir_op *mask = s->mask   ? s->mask
                         : l->mask ? mask_for(l, node, index->type)
                                   : ir_bool(f, true);
    struct place_axis site = {.subscript = subscript->node,
                              .location = lower_location(l, &subscript->node->first->location)};
    check_subscript(l, &site, CHECK_INDEX, mask, ir_within(f, index, limit),
                    (struct ir_op *[]){index, limit},
                    arena_format(l->arena,
                                 "index " CHECK_FIRST
                                 " is outside axis %d of '%s', whose extent is " CHECK_SECOND,
                                 axis, node_text(l, node->a)));
}

// The places that a run-time subscript names, as i32, with -1 for those outside.
static struct ir_op *places_of(struct ir_function *f, const struct subscript *subscript,
                               int32_t extent)
{
    struct ir_op *index = subscript->index;
    // An i32 sum that wraps is negative, and so outside the tile, as the exact one is.
    index = index->type.dtype == TG_I32 ? index : exact_index(f, index);
    if (subscript->span) {
        struct ir_op *row = ir_element_index(f, ir_tile(TG_I32, 1, &subscript->span), 0);
        index = ir_binary(f, IR_ADD, index, ir_convert(f, row, index->type.dtype));
    }
    return ir_select(f, ir_within(f, index, ir_integer(f, index->type.dtype, extent)),
                     ir_convert(f, index, TG_I32), ir_integer(f, TG_I32, -1));
}

static struct ir_op *as_row(struct ir_function *f, struct ir_op *op)
{
    return ir_reshape(f, op, ir_tile(TG_I32, 1, (int32_t[]){(int32_t)ir_element_count(op->type)}));
}

// Makes the last step, from the places on each axis that has a tile of indices.
static void merge_places(struct ir_function *f, struct selection *s, struct ir_type tile,
                         struct ir_op *const *places)
{
    int first = 0, count = 0;
    for (; !places[first]; first++)
        s->order[count++] = first;
    struct ir_op *merged = NULL, *is_outside = ir_bool(f, false);
    for (int k = first; k < tile.rank; k++) {
        if (!places[k])
            continue;
        s->order[count++] = k;
        merged = merged ? ir_binary(f, IR_ADD, ir_binary_with(f, IR_MUL, merged, tile.shape[k]),
                                    places[k])
                        : places[k];
        is_outside = ir_binary(f, IR_OR, is_outside, ir_binary_with(f, IR_LT, places[k], 0));
    }
    s->merged_count = count - first;
    for (int k = first; k < tile.rank; k++)
        if (!places[k])
            s->order[count++] = k;
    if (s->merged_count > 1)
        merged = ir_select(f, is_outside, ir_integer(f, TG_I32, -1), merged);
    s->steps[s->step_count++] = (struct step){.axis = first, .indices = as_row(f, merged)};
}

static void add_steps(struct lowering *l, const struct node *node, struct selection *s,
                      struct ir_type tile, const struct subscript *subscripts)
{
    struct ir_function *f = l->f;
    struct ir_op *tiles[TG_MAX_RANK] = {0};
    bool pads_indices = true; // `pad` covers single indices only if it has nothing else to cover
    for (int k = 0; k < tile.rank; k++)
        pads_indices &= !subscripts[k].index->type.rank &&
                        !(subscripts[k].span && subscripts[k].node && subscripts[k].node->a);
    for (int k = 0; k < tile.rank; k++) {
        const struct subscript *subscript = &subscripts[k];
        bool is_tile = subscript->index->type.rank;
        bool is_padded = s->inside && (subscript->span || is_tile || pads_indices);
        if (is_slice(l, subscript, tile.shape[k], is_padded)) {
            s->steps[s->step_count++] =
                (struct step){k, (int32_t)ir_integer_value(subscript->index),
                              subscript->span ? subscript->span : 1, NULL};
            continue;
        }
        struct ir_op *places = places_of(f, subscript, tile.shape[k]);
        if (is_padded)
            s->inside = ir_binary(f, IR_AND, s->inside,
                                  spread(f, s, subscript, ir_binary_with(f, IR_NE, places, -1)));
        else if (!subscript->span)
            check_index(l, node, s, subscript, k, tile.shape[k]);
        if (is_tile)
            tiles[k] = places;
        else
            s->steps[s->step_count++] = (struct step){.axis = k, .indices = as_row(f, places)};
    }
    if (s->step_count < tile.rank)
        merge_places(f, s, tile, tiles);
}

const struct selection *select_in_tile(struct lowering *l, const struct node *subscripts,
                                       struct value tile)
{
    struct ir_type type = shape_of(tile);
    if (subscripts->count > type.rank)
        lower_error(l, subscripts->items[type.rank], "remove a subscript",
                    "too many subscripts: `%s` has rank %d", node_text(l, subscripts->a),
                    type.rank);
    struct selection *s = ARENA_NEW(l->arena, struct selection, 1);
    struct subscript items[TG_MAX_RANK] = {0};
    l->steps += 2;
    for (int k = 0; k < type.rank; k++) {
        items[k] =
            lower_item(l, k < subscripts->count ? subscripts->items[k] : NULL, type.shape[k]);
        s->given_indices = items[k].index->type.rank ? items[k].index : s->given_indices;
    }
    s->shape = find_shape(l, items, type.rank);
    s->mask = s->given_indices && l->mask ? mask_for(l, subscripts, s->shape) : NULL;
    if (l->padded == subscripts)
        s->inside = s->mask ? s->mask : ir_bool(l->f, true);
    add_steps(l, subscripts, s, type, items);
    return s;
}

const struct ir_op *selection_indices(const struct selection *selection)
{
    return selection->given_indices;
}

// The one scalar that a tile holds at a row-major place, if a list or an assignment put it there.
// So an element of a table of constants is a constant.
static struct ir_op *element_at(struct ir_function *f, struct ir_op *tile, int32_t place)
{
    while (tile->type.rank) {
        struct ir_op *first = tile->operand_count ? tile->operands[0] : NULL;
        if (ir_is_constant(tile))
            return ir_constant(f, ir_scalar(tile->type.dtype), tile->attributes.bits);
        if (first && (tile->opcode == IR_RESHAPE ||
                      (tile->opcode == IR_BROADCAST && ir_element_count(first->type) == 1))) {
            place = tile->opcode == IR_RESHAPE ? place : 0;
            tile = first;
            continue;
        }
        if (!first || (tile->opcode != IR_SLICE && tile->opcode != IR_CONCAT))
            return NULL;
        int32_t at[TG_MAX_RANK] = {0};
        for (int k = tile->type.rank - 1; k >= 0; place /= tile->type.shape[k--])
            at[k] = place % tile->type.shape[k] + tile->attributes.axes[k];
        int axis = tile->attributes.index;
        bool is_second = tile->opcode == IR_CONCAT && at[axis] >= first->type.shape[axis];
        at[axis] -= is_second ? first->type.shape[axis] : 0;
        tile = tile->operands[is_second];
        for (int k = 0; k < tile->type.rank; k++)
            place = place * tile->type.shape[k] + at[k];
    }
    return tile;
}

// A slice of the least part of the tile that holds it, where the tile was joined from parts.
static struct ir_op *slice(struct ir_function *f, struct ir_op *tile, int axis, int start, int size)
{
    while (tile->opcode == IR_CONCAT && tile->attributes.index == axis) {
        int middle = tile->operands[0]->type.shape[axis];
        if (start < middle && start + size > middle)
            break;
        tile = tile->operands[start >= middle];
        start -= start >= middle ? middle : 0;
    }
    return ir_slice(f, tile, axis, start, size);
}

static bool is_merged(const struct selection *s, int k)
{
    return s->merged_count > 1 && k == s->step_count - 1;
}

static struct ir_op *merge_axes(struct ir_function *f, const struct selection *s, int axis,
                                struct ir_op *moved)
{
    struct ir_type type = moved->type;
    for (int k = axis + 1; k < axis + s->merged_count; k++) {
        type.shape[axis] *= type.shape[k];
        type.shape[k] = 1;
    }
    return ir_reshape(f, moved, type);
}

static struct ir_op *read_step(struct lowering *l, const struct selection *s, int k,
                               struct ir_op *tile)
{
    struct ir_function *f = l->f;
    const struct step *step = &s->steps[k];
    if (!step->indices)
        return slice(f, tile, step->axis, step->start, step->size);
    if (is_merged(s, k))
        tile = merge_axes(f, s, step->axis, ir_permute(f, tile, s->order));
    struct ir_type type = tile->type;
    type.shape[step->axis] = step->indices->type.shape[0];
    require_tile_size(l, NULL, type);
    return from_number(f, ir_take(f, as_number(f, tile), step->axis, step->indices), type.dtype);
}

static struct ir_op *read_part(struct lowering *l, const struct selection *s, struct ir_op *tile)
{
    struct ir_function *f = l->f;
    for (int k = 0; k < s->step_count; k++)
        tile = read_step(l, s, k, tile);
    struct ir_op *element = s->shape.rank ? NULL : element_at(f, tile, 0);
    tile = element ? element : ir_reshape(f, tile, s->shape);
    return s->mask ? ir_select(f, s->mask, tile, ir_real(f, tile->type.dtype, 0)) : tile;
}

struct value read_selection(struct lowering *l, const struct selection *selection,
                            struct value tile)
{
    struct value *parts = own_parts(l, &tile);
    for (int k = 0; k < part_count(tile); k++)
        parts[k] = data_value(read_part(l, selection, parts[k].op));
    tile.inside = selection->inside;
    tile.node = NULL;
    return tile;
}

static struct ir_op *put(struct ir_function *f, const struct step *step, enum ir_put kind,
                         struct ir_op *tile, struct ir_op *values, struct ir_op *mask)
{
    tg_dtype dtype = tile->type.dtype;
    if (kind == IR_PUT_SET)
        return from_number(f,
                           ir_put(f, kind, as_number(f, tile), step->axis, step->indices,
                                  as_number(f, values), mask),
                           dtype);
    tile = ir_convert(f, tile, working_type(dtype));
    values = ir_convert(f, values, working_type(dtype));
    return ir_convert(f, ir_put(f, kind, tile, step->axis, step->indices, values, mask), dtype);
}

static struct ir_op *put_by_index_tiles(struct ir_function *f, const struct selection *s,
                                        enum ir_put kind, struct ir_op *tile, struct ir_op *values)
{
    const struct step *step = &s->steps[s->step_count - 1];
    struct ir_op *moved = ir_permute(f, tile, s->order);
    tile = merge_axes(f, s, step->axis, moved);
    struct ir_type part = tile->type;
    part.shape[step->axis] = step->indices->type.shape[0];
    struct ir_op *mask = ir_broadcast(f, s->mask ? s->mask : ir_bool(f, true), s->shape);
    values = ir_reshape(f, values, part);
    tile = put(f, step, kind, tile, values, ir_reshape(f, mask, part));
    int32_t back[TG_MAX_RANK] = {0};
    for (int k = 0; k < tile->type.rank; k++)
        back[s->order[k]] = k;
    return ir_permute(f, ir_reshape(f, tile, moved->type), back);
}

// Joining would cut a wide tile into parts of odd widths, whose elements a GPU must move between
// threads. This keeps its shape.
static struct ir_op *replace_column(struct ir_function *f, struct ir_op *tile, int index,
                                    struct ir_op *column)
{
    struct ir_op *places = ir_element_index(f, tile->type, tile->type.rank - 1);
    struct ir_op *is_new = ir_broadcast(f, ir_binary_with(f, IR_EQ, places, index), tile->type);
    return ir_select(f, is_new, ir_broadcast(f, column, tile->type), tile);
}

static struct ir_op *write_from(struct lowering *l, const struct selection *s, int k,
                                enum ir_put kind, struct ir_op *tile, struct ir_op *values)
{
    struct ir_function *f = l->f;
    if (k == s->step_count)
        return ir_reshape(f, values, tile->type);
    if (s->merged_count && k == s->step_count - 1)
        return put_by_index_tiles(f, s, kind, tile, values);
    const struct step *step = &s->steps[k];
    struct ir_op *part = write_from(l, s, k + 1, kind, read_step(l, s, k, tile), values);
    if (step->indices)
        return put(f, step, IR_PUT_SET, tile, part, ir_bool(f, true));
    int axis = step->axis, end = step->start + step->size, extent = tile->type.shape[axis];
    enum { LEAST_COLUMNS = 16, LEAST_ROWS = 32 };
    if (step->size == 1 && axis == tile->type.rank - 1 && extent >= LEAST_COLUMNS &&
        ir_element_count(part->type) >= LEAST_ROWS)
        return replace_column(f, tile, step->start, part);
    if (step->start > 0)
        part = ir_concat(f, slice(f, tile, axis, 0, step->start), part, axis);
    return end < extent ? ir_concat(f, part, slice(f, tile, axis, end, extent - end), axis) : part;
}

struct value write_selection(struct lowering *l, const struct selection *selection,
                             struct value tile, struct value value, enum ir_put kind)
{
    struct value *parts = own_parts(l, &tile);
    for (int k = 0; k < part_count(tile); k++)
        parts[k] = data_value(write_from(l, selection, 0, kind, parts[k].op, part_of(value, k).op));
    return tile;
}
