// Views: other layouts over a tensor's memory.
#include "runtime/memory/tensor.h"

#include <inttypes.h>

// A view in the making. It starts as a copy of its base.
struct view {
    const char *caller;
    struct tensor *base;
    struct layout layout;
    bool read_only;
};

static tg_status view_begin(tg_tensor tensor, struct view *view)
{
    TRY(tensor_get(tensor, &view->base));
    view->layout = tensor_layout(view->base);
    view->read_only = view->base->read_only;
    return TG_OK;
}

static tg_tensor view_end(struct view *view, tg_status status)
{
    struct tensor *tensor = NULL;
    if (status == TG_OK)
        status = tensor_create(view->base->storage, &view->layout, view->read_only, &tensor);
    if (status != TG_OK && view->base)
        status_set("%s: %s", view->caller, tg_error());
    tg_tensor handle = tensor_handle(status, tensor);
    tensor_release(view->base);
    return handle;
}

// Returns the view of `tensor` that `change` makes of a local called `view`.
#define RETURN_VIEW(tensor, change)                 \
    struct view view = {.caller = __func__};        \
    tg_status status = view_begin((tensor), &view); \
    return view_end(&view, status == TG_OK ? (change) : status)

static tg_status move_start(struct layout *layout, int64_t elements)
{
    wide bits = (wide)elements * tg_dtype_bits(layout->dtype);
    if (bits % 8 != 0)
        return FAIL(TG_INVALID, "a view of %s must start on an even element",
                    tg_dtype_name(layout->dtype));
    layout->address += (uint64_t)(bits / 8);
    return TG_OK;
}

static tg_status check_axis(const struct view *view, int axis)
{
    if (axis < 0 || axis >= view->layout.shape.rank)
        return FAIL(TG_INVALID, "a tensor of rank %d has no axis %d", view->layout.shape.rank,
                    axis);
    return TG_OK;
}

static tg_status slice(struct view *view, int axis, int64_t start, int64_t stop)
{
    TRY(check_axis(view, axis));
    struct layout *layout = &view->layout;
    if (start < 0 || start > stop || stop > layout->shape.extents[axis])
        return FAIL(TG_INVALID,
                    "%" PRId64 " to %" PRId64 " is not within axis %d, of extent %" PRId64, start,
                    stop, axis, layout->shape.extents[axis]);
    layout->shape.extents[axis] = stop - start;
    bool is_empty = start == stop || view->base->count == 0;
    return is_empty ? TG_OK : move_start(layout, start * layout->strides[axis]);
}

tg_tensor tg_slice(tg_tensor tensor, int axis, int64_t start, int64_t stop)
{
    RETURN_VIEW(tensor, slice(&view, axis, start, stop));
}

static tg_status select_index(struct view *view, int axis, int64_t index)
{
    TRY(check_axis(view, axis));
    struct layout *layout = &view->layout;
    if (index < 0 || index >= layout->shape.extents[axis])
        return FAIL(TG_INVALID, "index %" PRId64 " is not within axis %d, of extent %" PRId64,
                    index, axis, layout->shape.extents[axis]);
    TRY(slice(view, axis, index, index + 1));
    layout->shape.rank--;
    for (int i = axis; i < layout->shape.rank; i++) {
        layout->shape.extents[i] = layout->shape.extents[i + 1];
        layout->strides[i] = layout->strides[i + 1];
    }
    return TG_OK;
}

tg_tensor tg_select(tg_tensor tensor, int axis, int64_t index)
{
    RETURN_VIEW(tensor, select_index(&view, axis, index));
}

// Deals out the base's axes, from the last, joining those that follow each other in memory.
static bool restride(const struct tensor *base, struct layout *layout)
{
    int source = base->shape.rank - 1;
    int64_t run = 1; // the elements that are left at `stride`
    int64_t stride = 1;
    for (int axis = layout->shape.rank - 1; axis >= 0; axis--) {
        int64_t extent = layout->shape.extents[axis];
        for (; run % extent != 0; source--) {
            if (base->shape.extents[source] == 1)
                continue;
            if (run == 1)
                stride = base->strides[source];
            else if (base->strides[source] != stride * run)
                return false;
            run *= base->shape.extents[source];
        }
        layout->strides[axis] = stride;
        stride *= extent;
        run /= extent;
    }
    return true;
}

static tg_status reshape(struct view *view, tg_shape shape)
{
    const struct tensor *base = view->base;
    const tg_shape asked = shape;
    int inferred = -1;
    for (int axis = 0; axis < shape.rank && axis < TG_MAX_RANK && inferred < 0; axis++)
        if (shape.extents[axis] == -1)
            inferred = axis;
    if (inferred >= 0)
        shape.extents[inferred] = 1;
    TRY(layout_row_major(base->dtype, &shape, &view->layout));
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.extents[axis];
    if (inferred >= 0 ? count == 0 || base->count % count != 0 : count != base->count)
        return FAIL(TG_INVALID, "%" PRId64 " elements cannot take the shape %s", base->count,
                    shape_text(&asked).text);
    if (inferred >= 0)
        shape.extents[inferred] = base->count / count;
    TRY(layout_row_major(base->dtype, &shape, &view->layout));
    view->layout.address = base->address;
    if (!base->contiguous && !restride(base, &view->layout))
        return FAIL(TG_INVALID, "this view of shape %s cannot take the shape %s without a copy",
                    shape_text(&base->shape).text, shape_text(&shape).text);
    return TG_OK;
}

tg_tensor tg_reshape(tg_tensor tensor, tg_shape shape)
{
    RETURN_VIEW(tensor, reshape(&view, shape));
}

static tg_status permute(struct view *view, const tg_shape *axes)
{
    const struct tensor *base = view->base;
    if (axes->rank != base->shape.rank)
        return FAIL(TG_INVALID, "%d axes were given for a tensor of rank %d", axes->rank,
                    base->shape.rank);
    bool seen[TG_MAX_RANK] = {0};
    for (int i = 0; i < axes->rank; i++) {
        int64_t axis = axes->extents[i];
        if (axis < 0 || axis >= axes->rank || seen[axis])
            return FAIL(TG_INVALID, "%s does not name each axis once", shape_text(axes).text);
        seen[axis] = true;
        view->layout.shape.extents[i] = base->shape.extents[axis];
        view->layout.strides[i] = base->strides[axis];
    }
    return TG_OK;
}

tg_tensor tg_permute(tg_tensor tensor, tg_shape axes)
{
    RETURN_VIEW(tensor, permute(&view, &axes));
}

static tg_status broadcast(struct view *view, const tg_shape *shape)
{
    const struct tensor *base = view->base;
    TRY(layout_row_major(base->dtype, shape, &view->layout));
    view->layout.address = base->address;
    int added = shape->rank - base->shape.rank;
    bool fits = added >= 0;
    for (int axis = 0; fits && axis < shape->rank; axis++) {
        int64_t extent = axis < added ? 1 : base->shape.extents[axis - added];
        bool is_kept = axis >= added && extent == shape->extents[axis];
        view->layout.strides[axis] = is_kept ? base->strides[axis - added] : 0;
        fits = is_kept || extent == 1;
    }
    if (!fits)
        return FAIL(TG_INVALID, "the shape %s does not broadcast to %s",
                    shape_text(&base->shape).text, shape_text(shape).text);
    return TG_OK;
}

tg_tensor tg_broadcast(tg_tensor tensor, tg_shape shape)
{
    RETURN_VIEW(tensor, broadcast(&view, &shape));
}

static tg_status lay_out(struct view *view, int64_t offset, const tg_shape *shape,
                         const int64_t *strides)
{
    const struct tensor *base = view->base;
    struct layout *layout = &view->layout;
    TRY(layout_row_major(base->dtype, shape, layout));
    for (int axis = 0; strides && axis < shape->rank; axis++)
        layout->strides[axis] = strides[axis];
    int64_t low;
    int64_t high;
    TRY(layout_span(layout, &low, &high));
    wide start = base->address + (wide)offset * tg_dtype_bits(base->dtype) / 8;
    if (start + low < base->low || start + high > base->high)
        return FAIL(TG_INVALID, "the view of shape %s leaves the %" PRIu64 " bytes of its tensor",
                    shape_text(shape).text, base->high - base->low);
    layout->address = base->address;
    return move_start(layout, offset);
}

tg_tensor tg_strided(tg_tensor tensor, int64_t offset, tg_shape shape, const int64_t *strides)
{
    RETURN_VIEW(tensor, lay_out(&view, offset, &shape, strides));
}

static bool rescale(int64_t *elements, int from_bits, int to_bits)
{
    int64_t bits = *elements * from_bits;
    *elements = bits / to_bits;
    return bits % to_bits == 0;
}

static tg_status reinterpret(struct view *view, tg_dtype dtype)
{
    struct layout *layout = &view->layout;
    int from = tg_dtype_bits(layout->dtype);
    int to = tg_dtype_bits(dtype);
    int last = layout->shape.rank - 1;
    layout->dtype = dtype;
    if (from == to || to == 0) // making the view refuses an invalid type
        return TG_OK;
    if (last < 0 || (layout->strides[last] != 1 && layout->shape.extents[last] > 1))
        return FAIL(TG_INVALID, "a type of another size needs a contiguous last axis");
    layout->strides[last] = 1;
    bool fits = rescale(&layout->shape.extents[last], from, to);
    for (int axis = 0; axis < last; axis++)
        if (!rescale(&layout->strides[axis], from, to) && layout->shape.extents[axis] > 1)
            fits = false;
    if (!fits)
        return FAIL(TG_INVALID, "the rows of %s%s are not whole elements of %s",
                    tg_dtype_name(view->base->dtype), shape_text(&view->base->shape).text,
                    tg_dtype_name(dtype));
    return TG_OK;
}

tg_tensor tg_reinterpret(tg_tensor tensor, tg_dtype dtype)
{
    RETURN_VIEW(tensor, reinterpret(&view, dtype));
}

tg_tensor tg_read_only(tg_tensor tensor)
{
    struct view view = {.caller = __func__};
    tg_status status = view_begin(tensor, &view);
    view.read_only = true;
    return view_end(&view, status);
}
