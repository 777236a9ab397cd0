#include "lang/address.h"

#include "ir/facts.h"

#include <string.h>

struct finder {
    struct lowering *l;
    const struct place *place;
    const struct node *node;
    unsigned options;
    bool is_checked, is_packed;
    bool pads_indices;          // single ones
    int32_t spans[TG_MAX_RANK]; // of each axis's section; 0 for an index
    int positions[TG_MAX_RANK]; // where in the value's shape a section stands, or the index tiles
                                // end
    struct ir_op *mask;         // of the `where`s around; or NULL
    struct address *address;
};

struct ir_op *exact_index(struct ir_function *f, struct ir_op *index)
{
    const wide far = (wide)1 << 40;
    if (index->facts.high > far)
        index = ir_binary_with(f, IR_MIN, index, far);
    if (index->facts.low < -far)
        index = ir_binary_with(f, IR_MAX, index, -far);
    return ir_convert(f, index, TG_I64);
}

// An index as an i32 that is inside a tensor just when the index is, as is a section from it.
static struct ir_op *short_index(struct ir_function *f, struct ir_op *index)
{
    if (index->facts.high > INT32_MAX)
        index = ir_binary_with(f, IR_MIN, index, INT32_MAX);
    if (index->facts.low < INT32_MIN)
        index = ir_binary_with(f, IR_MAX, index, INT32_MIN);
    return ir_convert(f, index, TG_I32);
}

struct ir_op *check_subscript(struct lowering *l, const struct place_axis *axis,
                              enum check_kind kind, struct ir_op *mask, struct ir_op *condition,
                              struct ir_op *const *values, const char *message)
{
    condition = ir_binary(l->f, IR_OR, ir_not(l->f, mask), condition);
    if (l->is_unchecked) {
        ir_assume(l->f, condition);
        return ir_bool(l->f, true);
    }
    return lower_check(l, axis->subscript ? axis->location : l->f->position, kind, condition,
                       values[0], values[1], message);
}

struct ir_op *require_even(struct lowering *l, const struct place *place, struct ir_op *number,
                           struct ir_op *mask)
{
    const struct place_axis *axis = &place->axes[place->rank - 1];
    const char *message = arena_format(
        l->arena, "a section of the 4-bit tensor '%s' must start and end on even elements",
        place->name);
    struct ir_op *is_even = ir_binary_with(l->f, IR_EQ, ir_binary_with(l->f, IR_AND, number, 1), 0);
    if (ir_is_integer(is_even, 0) && !l->unreached)
        source_error(l->arena, axis->subscript ? axis->location : l->f->position,
                     "use an even start and length", "%s", message);
    return check_subscript(l, axis, CHECK_ASSERTION, mask, is_even, (struct ir_op *[]){NULL, NULL},
                           message);
}

// `[i : i + 8]` is how Python would write `[i : 8]`.
static const char *advice_for_length(const struct lowering *l, const struct node *section)
{
    const struct node *length = section->b;
    if (length->kind == NODE_BINARY && length->operation == OPERATION_ADD &&
        strcmp(node_text(l, length->a), node_text(l, section->a)) == 0)
        return arena_format(l->arena, "a section is `[start : length]`: write `%s`",
                            node_text(l, length->b));
    return "make it a generic such as `<int B>`, or use window(a[s : n])";
}

static int32_t span_of(struct finder *s, int index)
{
    struct lowering *l = s->l;
    const struct place_axis *axis = &s->place->axes[index];
    if (axis->subscript && axis->subscript->kind != NODE_SECTION)
        return 0;
    if (axis->count) {
        if (!ir_is_constant(axis->count))
            lower_error(l, axis->subscript->b, advice_for_length(l, axis->subscript),
                        "a section's length must be a compile-time value, and `%s` is not",
                        node_text(l, axis->subscript->b));
        return extent_of(
            l, (struct value){.kind = VALUE_DATA, .op = axis->count, .node = axis->subscript->b});
    }
    if (s->is_checked && axis->start && !axis->is_moved)
        piece_offset(l, s->place, index);
    if (!axis->size)
        lower_error(l, axis->subscript ? axis->subscript : s->node,
                    "make the extent a generic such as `<int D>`, or take a section `[0 : B]`",
                    "the whole of axis %d of '%s' is taken, so its extent must be a positive "
                    "compile-time value",
                    index, s->place->name);
    return axis->size;
}

static void add_extent(struct finder *s, struct ir_type *shape, int32_t extent)
{
    if (shape->rank == TG_MAX_RANK)
        lower_error(s->l, s->node, "merge some axes", "this access passes the limit of rank %d",
                    TG_MAX_RANK);
    shape->shape[shape->rank++] = extent;
}

// Works out the value's shape. Returns whether there is a tile of indices.
static bool find_shape(struct finder *s)
{
    const struct place *place = s->place;
    struct ir_type *shape = &s->address->shape, indices = ir_scalar(TG_I32);
    *shape = ir_retype(common_shape(s->l, s->node, place->base->type, place->offset->type),
                       place->dtype);
    for (int k = 0; k < place->rank; k++)
        if (!(s->spans[k] = span_of(s, k)))
            indices = common_shape(s->l, place->axes[k].subscript, indices,
                                   place->axes[k].index.op->type);
    int indices_end = -1;
    for (int k = 0; k < place->rank; k++) {
        if (s->spans[k]) {
            s->positions[k] = shape->rank;
            add_extent(s, shape, s->spans[k]);
        } else if (place->axes[k].index.op->type.rank) {
            for (int axis = 0; axis < indices.rank && indices_end < 0; axis++)
                add_extent(s, shape, indices.shape[axis]);
            s->positions[k] = indices_end = indices_end < 0 ? shape->rank : indices_end;
        }
    }
    require_tile_size(s->l, s->node, *shape);
    return indices.rank > 0;
}

static void enable_if(struct finder *s, struct ir_op *condition)
{
    s->address->enabled = ir_binary(s->l->f, IR_AND, s->address->enabled, condition);
}

static struct ir_op *mask_or_true(const struct finder *s)
{
    return s->mask ? s->mask : ir_bool(s->l->f, true);
}

// From the axis's own indices to those of its part that exists.
static struct ir_op *position_of(struct ir_function *f, const struct place_axis *axis,
                                 struct ir_op *index)
{
    return short_index(f, axis->shift ? ir_binary(f, IR_SUB, exact_index(f, index), axis->shift)
                                      : index);
}

static struct ir_op *check_index(struct finder *s, int k, struct ir_op *index,
                                 struct ir_op *position)
{
    const struct place_axis *axis = &s->place->axes[k];
    const char *message = arena_format(
        s->l->arena, "index " CHECK_FIRST " is outside axis %d of %s'%s', %s " CHECK_SECOND, k,
        axis->is_clipped     ? "a window of "
        : axis->whole_extent ? "its segment of "
                             : "",
        s->place->name, axis->whole_extent ? "which ends at" : "whose extent is");
    return check_subscript(
        s->l, axis, CHECK_INDEX, mask_or_true(s), ir_within(s->l->f, position, axis->extent),
        (struct ir_op *[]){index, axis->whole_extent ? axis->extent : axis->length}, message);
}

static struct ir_op *start_of(struct finder *s, int k)
{
    struct ir_op *start = s->place->axes[k].index.op;
    start = start ? start : ir_integer(s->l->f, TG_I32, 0);
    if (s->is_packed && k == s->place->rank - 1 && s->spans[k]) {
        require_even(s->l, s->place, ir_integer(s->l->f, TG_I32, s->spans[k]), mask_or_true(s));
        enable_if(s, require_even(s->l, s->place, start, mask_or_true(s)));
    }
    return start;
}

static struct ir_op *section_start(struct finder *s, int k)
{
    struct ir_function *f = s->l->f;
    const struct place_axis *axis = &s->place->axes[k];
    int32_t span = s->spans[k] ? s->spans[k] : 1;
    bool is_owned = axis->start && s->is_checked;
    struct ir_op *index = start_of(s, k);
    if (is_owned && !axis->is_clipped)
        enable_if(s, check_piece(s->l, s->place, k, span, s->mask, &index));
    struct ir_op *position = position_of(f, axis, index);
    if (is_owned && axis->is_clipped) {
        struct ir_op *first = exact_index(f, ir_binary_with(f, IR_MAX, position, 0));
        struct ir_op *end =
            ir_binary(f, IR_MIN, ir_binary_with(f, IR_ADD, exact_index(f, position), span),
                      exact_index(f, axis->extent));
        struct ir_op *touches =
            ir_binary(f, IR_AND, mask_or_true(s), ir_binary(f, IR_LT, first, end));
        enable_if(s, check_window_piece(s->l, s->place, k, first, touches));
        enable_if(
            s, check_window_piece(s->l, s->place, k, ir_binary_with(f, IR_SUB, end, 1), touches));
    }
    if (s->spans[k] || s->pads_indices)
        return position;
    // A failed read may give any element that the program may read; one that stays a plain load is
    // faster.
    struct ir_op *is_inside = check_index(s, k, index, position);
    if (!axis->start && !(s->options & ADDRESS_WRITE))
        return ir_select(f, is_inside, position, ir_integer(f, TG_I32, 0));
    enable_if(s, is_inside);
    return position;
}

// A 4-bit tensor is viewed as the bytes that hold it.
static void find_section(struct finder *s)
{
    struct ir_function *f = s->l->f;
    const struct place *place = s->place;
    struct address *address = s->address;
    struct ir_op *extents[TG_MAX_RANK] = {0}, *strides[TG_MAX_RANK] = {0}, *offset = place->offset;
    address->box =
        (struct ir_type){.dtype = s->is_packed || place->dtype == TG_BOOL ? TG_U8 : place->dtype,
                         .rank = place->rank};
    for (int k = 0; k < place->rank; k++) {
        address->starts[k] = section_start(s, k);
        address->box.shape[k] = s->spans[k] ? s->spans[k] : 1;
        extents[k] = place->axes[k].extent;
        strides[k] = place->axes[k].stride;
        if (s->is_packed && k < place->rank - 1) {
            strides[k] = ir_binary_with(f, IR_SHR, strides[k], 1);
        } else if (s->is_packed) {
            address->starts[k] = ir_binary_with(f, IR_SHR, address->starts[k], 1);
            address->box.shape[k] /= 2;
            extents[k] = ir_binary_with(f, IR_SHR, extents[k], 1);
            offset = ir_binary_with(f, IR_SHR, offset, 1);
        }
    }
    address->view =
        ir_view(f, address->box.dtype, place->rank, place->base, offset, extents, strides);
    for (int k = 0; k < place->rank; k++)
        if (place->axes[k].whole_extent) {
            struct ir_op *last = ir_binary_with(f, IR_SUB, extents[k], address->box.shape[k]);
            struct ir_op *fits = ir_binary(f, IR_LE, address->starts[k], last);
            address->is_whole =
                address->is_whole ? ir_binary(f, IR_AND, address->is_whole, fits) : fits;
            extents[k] = place->axes[k].whole_extent;
        }
    if (address->is_whole)
        address->whole_view =
            ir_view(f, address->box.dtype, place->rank, place->base, offset, extents, strides);
}

// The elements of a subscript, shaped so that they broadcast to the value's shape.
static struct ir_op *spread(struct finder *s, int k, struct ir_op *index)
{
    struct ir_function *f = s->l->f;
    struct ir_type line = ir_retype(s->address->shape, TG_I32);
    if (!s->spans[k] && !index->type.rank)
        return index;
    int first = s->positions[k] - index->type.rank;
    for (int axis = 0; axis < line.rank; axis++)
        line.shape[axis] =
            axis >= first && axis < s->positions[k] ? index->type.shape[axis - first] : 1;
    if (!s->spans[k])
        return ir_reshape(f, index, line);
    int step = s->is_packed && s->options & ADDRESS_WRITE && k == s->place->rank - 1 ? 2 : 1;
    line.shape[s->positions[k]] = s->spans[k] / step;
    struct ir_op *elements =
        ir_binary_with(f, IR_MUL, ir_element_index(f, line, s->positions[k]), step);
    // An i32 sum that wraps is negative, and so outside the tensor, as the exact one is.
    if (index->type.dtype != TG_I32 || s->place->axes[k].shift)
        index = exact_index(f, index);
    return ir_binary(f, IR_ADD, index, ir_convert(f, elements, index->type.dtype));
}

// Checks the piece for each element that is in use, by giving the axis a subscript of those
// elements.
static struct ir_op *check_piece_by_elements(struct finder *s, int k, struct ir_op *mask,
                                             struct ir_op **index)
{
    struct place elements = *s->place;
    struct origin origin = {elements.axes[k].start->index,
                            spread(s, k, piece_offset(s->l, s->place, k)), NULL};
    elements.axes[k].index = (struct value){.kind = VALUE_DATA, .op = *index, .origins = &origin};
    return check_piece(s->l, &elements, k, 1, mask, index);
}

static struct ir_op *element_positions(struct finder *s, int k)
{
    struct ir_function *f = s->l->f;
    const struct place_axis *axis = &s->place->axes[k];
    bool is_owned = axis->start && s->is_checked;
    struct ir_op *index = spread(s, k, start_of(s, k)), *position = position_of(f, axis, index);
    bool is_padded =
        !s->spans[k] && (index->type.rank || s->pads_indices) && s->options & ADDRESS_PADDED;
    if (s->options & ADDRESS_ONLY)
        return position;
    struct ir_op *in_use =
        ir_binary(f, IR_AND, mask_or_true(s), ir_within(f, position, axis->extent));
    if (is_owned && axis->is_clipped) {
        enable_if(s, check_window_piece(s->l, s->place, k, position, in_use));
    } else if (is_owned) {
        enable_if(s, check_piece_by_elements(s, k, is_padded ? in_use : s->mask, &index));
        position = position_of(f, axis, index);
        if (is_padded) // where the index wrapped, start plus offset may be inside, yet unchecked
            enable_if(s, in_use);
    }
    enable_if(s, s->spans[k] || is_padded ? ir_within(f, position, axis->extent)
                                          : check_index(s, k, index, position));
    return position;
}

static void find_elements(struct finder *s)
{
    struct ir_function *f = s->l->f;
    struct ir_op *offsets = s->place->offset;
    for (int k = 0; k < s->place->rank; k++) {
        struct ir_op *position = ir_convert(f, element_positions(s, k), TG_I64);
        offsets =
            ir_binary(f, IR_ADD, offsets, ir_binary(f, IR_MUL, position, s->place->axes[k].stride));
    }
    s->address->offsets = s->is_packed && s->options & ADDRESS_WRITE
                              ? ir_binary_with(f, IR_SHR, offsets, 1)
                              : offsets;
}

void find_address(struct lowering *l, struct value target, unsigned options,
                  struct address *address)
{
    const struct place *place = target.place;
    struct finder s = {.l = l,
                       .place = place,
                       .node = target.node,
                       .options = options,
                       .address = address,
                       .is_checked = !l->is_unchecked && !(options & ADDRESS_ONLY),
                       .is_packed = dtype_in(place->dtype, DTYPES_PACKED)};
    *address = (struct address){0};
    bool has_index_tile = find_shape(&s);
    // `pad` covers single indices only if it has nothing else to cover.
    s.pads_indices = options & ADDRESS_PADDED && !has_index_tile;
    for (int k = 0; k < place->rank; k++)
        s.pads_indices &= !place->axes[k].count && !(s.spans[k] && place->axes[k].is_clipped);
    bool is_split = s.is_packed && (place->rank == 0 || !s.spans[place->rank - 1]);
    s.mask = l->mask && !(options & ADDRESS_ONLY) ? mask_for(l, target.node, address->shape) : NULL;
    if (s.is_packed && options & ADDRESS_WRITE &&
        (is_split ||
         (s.mask && s.mask->type.rank && s.mask->type.shape[s.mask->type.rank - 1] > 1)))
        lower_error(
            l, target.node, "write a section of even start and length on its last axis",
            "single elements of the 4-bit tensor '%s' cannot be written, as two share a byte",
            place->name);
    address->enabled = mask_or_true(&s);
    if (options & ADDRESS_BY_ELEMENTS || has_index_tile || is_split || !place->rank ||
        !address->shape.rank || address->enabled->type.rank)
        find_elements(&s);
    else
        find_section(&s);
}
