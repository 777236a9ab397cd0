// Makes tensors, and checks that each lies within its memory.
#include "runtime/memory/tensor.h"

#include "runtime/handles/leaks.h"
#include "runtime/memory/storage.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <tegula/op.h>

// Far more than any memory, and little enough that sums of offsets cannot overflow.
#define MAX_ELEMENTS ((int64_t)1 << 56)

struct shape_text shape_text(const tg_shape *shape)
{
    struct shape_text result = {"[]"};
    size_t length = 0;
    for (int axis = 0; axis < shape->rank && axis < TG_MAX_RANK; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length,
                                   "[%" PRId64 "]", shape->extents[axis]);
    return result;
}

static void describe_leak(struct object *object, struct buffer *text)
{
    const struct tensor *tensor = (struct tensor *)object;
    buffer_print(text, "%s%s", tg_dtype_name(tensor->dtype), shape_text(&tensor->shape).text);
}

__attribute__((constructor)) static void describe_leaks(void)
{
    leak_describers[HANDLE_TENSOR] = describe_leak;
}

bool shapes_equal(const tg_shape *one, const tg_shape *other)
{
    return one->rank == other->rank &&
           memcmp(one->extents, other->extents, (size_t)one->rank * sizeof one->extents[0]) == 0;
}

static tg_status check_shape(tg_dtype dtype, const tg_shape *shape)
{
    if (tg_dtype_bits(dtype) == 0)
        return FAIL(TG_INVALID, "%d is not an element type", (int)dtype);
    if (shape->rank < 0 || shape->rank > TG_MAX_RANK)
        return FAIL(TG_INVALID, "a rank of %d is outside 0 to %d", shape->rank, TG_MAX_RANK);
    wide product = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t extent = shape->extents[axis];
        if (extent < 0 || extent > INT32_MAX)
            return FAIL(TG_INVALID, "axis %d has extent %" PRId64 ", outside 0 to 2^31 - 1", axis,
                        extent);
        product *= extent > 0 ? extent : 1;
        if (product > MAX_ELEMENTS)
            return FAIL(TG_INVALID, "the shape %s is too large for any memory",
                        shape_text(shape).text);
    }
    return TG_OK;
}

static tg_status check_packing(const struct layout *layout)
{
    int last = layout->shape.rank - 1;
    bool whole_bytes =
        last >= 0 && layout->strides[last] == 1 && layout->shape.extents[last] % 2 == 0;
    for (int axis = 0; axis < last; axis++)
        if (layout->shape.extents[axis] > 1 && layout->shape.extents[last] > 0 &&
            layout->strides[axis] % 2 != 0)
            whole_bytes = false;
    if (!whole_bytes)
        return FAIL(TG_INVALID,
                    "%s is packed in pairs along the last axis, which must be contiguous, of even "
                    "extent, and start on an even element",
                    tg_dtype_name(layout->dtype));
    return TG_OK;
}

tg_status layout_row_major(tg_dtype dtype, const tg_shape *shape, struct layout *layout)
{
    TRY(check_shape(dtype, shape));
    *layout = (struct layout){.dtype = dtype, .shape.rank = shape->rank};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        layout->shape.extents[axis] = shape->extents[axis];
        layout->strides[axis] = stride;
        stride *= shape->extents[axis] > 0 ? shape->extents[axis] : 1;
    }
    return TG_OK;
}

static int64_t count_elements(const tg_shape *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->extents[axis];
    return count;
}

tg_status layout_span(const struct layout *layout, int64_t *low, int64_t *high)
{
    TRY(check_shape(layout->dtype, &layout->shape));
    if (dtype_in(layout->dtype, DTYPES_PACKED))
        TRY(check_packing(layout));
    wide first = 0;
    wide end = 1;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        int64_t stride = layout->strides[axis];
        int64_t steps = layout->shape.extents[axis] > 0 ? layout->shape.extents[axis] - 1 : 0;
        *(stride < 0 ? &first : &end) += (wide)stride * steps;
        if (stride < -MAX_ELEMENTS || stride > MAX_ELEMENTS || end - first > MAX_ELEMENTS)
            return FAIL(TG_INVALID, "a stride of %" PRId64 " is too large for any memory", stride);
    }
    int bits = count_elements(&layout->shape) > 0 ? tg_dtype_bits(layout->dtype) : 0;
    *low = (int64_t)(first * bits / 8);
    *high = (int64_t)(end * bits / 8);
    return TG_OK;
}

static bool is_row_major(const struct tensor *tensor)
{
    int64_t stride = 1;
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        if (tensor->shape.extents[axis] != 1 && tensor->strides[axis] != stride)
            return tensor->count == 0;
        stride *= tensor->shape.extents[axis];
    }
    return true;
}

static void destroy_tensor(struct object *object)
{
    struct tensor *tensor = (struct tensor *)object;
    object_release(&tensor->storage->object);
    block_free(tensor, sizeof *tensor);
}

tg_status tensor_create(struct storage *storage, const struct layout *layout, bool read_only,
                        struct tensor **created)
{
    int64_t low;
    int64_t high;
    TRY(layout_span(layout, &low, &high));
    wide offset = (wide)layout->address - storage->address;
    if (offset + low < 0 || offset + high > (wide)storage->size)
        return FAIL(TG_INVALID,
                    "a view of %s%s spans bytes %" PRId64 " to %" PRId64 ", but its memory has %zu",
                    tg_dtype_name(layout->dtype), shape_text(&layout->shape).text,
                    (int64_t)(offset + low), (int64_t)(offset + high), storage->size);
    if (layout->address % (unsigned)dtype_size(layout->dtype) != 0)
        return FAIL(TG_INVALID, "a tensor of %s must start at a multiple of %d bytes",
                    tg_dtype_name(layout->dtype), dtype_size(layout->dtype));

    struct tensor *tensor = block_allocate(sizeof *tensor);
    if (!tensor)
        return TG_OUT_OF_MEMORY;
    object_init(&tensor->object, destroy_tensor);
    object_retain(&storage->object);
    tensor->storage = storage;
    tensor->device = storage->device;
    tensor->address = layout->address;
    tensor->low = layout->address + (uint64_t)low;
    tensor->high = layout->address + (uint64_t)high;
    tensor->dtype = layout->dtype;
    tensor->read_only = read_only;
    tensor->shape.rank = layout->shape.rank;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        tensor->shape.extents[axis] = layout->shape.extents[axis];
        tensor->strides[axis] = layout->strides[axis];
    }
    tensor->count = count_elements(&tensor->shape);
    tensor->contiguous = is_row_major(tensor);
    tensor->self_overlaps = !tensor->contiguous && tensor_find_self_overlap(tensor);
    tensor->layout_id = tensor_find_layout_id(tensor);
    *created = tensor;
    return TG_OK;
}

tg_status tensor_allocate(struct device *device, tg_dtype dtype, const tg_shape *shape,
                          bool on_host, struct tensor **tensor)
{
    struct layout layout;
    int64_t low;
    int64_t high;
    struct storage *storage;
    TRY(layout_row_major(dtype, shape, &layout));
    TRY(layout_span(&layout, &low, &high));
    TRY(storage_allocate(device, (size_t)high, on_host, &storage));
    layout.address = storage->address;
    tg_status status = tensor_create(storage, &layout, false, tensor);
    object_release(&storage->object);
    return status;
}

tg_tensor tensor_handle(tg_status status, struct tensor *tensor)
{
    if (status != TG_OK)
        return (tg_tensor){handle_failure(status)};
    return (tg_tensor){handle_create(HANDLE_TENSOR, &tensor->object)};
}

struct layout tensor_layout(const struct tensor *tensor)
{
    struct layout layout = {tensor->address, tensor->dtype, tensor->shape, {0}};
    memcpy(layout.strides, tensor->strides, sizeof layout.strides);
    return layout;
}

size_t tensor_size(const struct tensor *tensor)
{
    return (size_t)tensor->count * (size_t)tg_dtype_bits(tensor->dtype) / 8;
}

void tensor_describe(const struct tensor *tensor, tg_tensor_info *info)
{
    *info = (tg_tensor_info){
        .data = address_pointer(tensor->address),
        .device = {tensor->device->id},
        .dtype = tensor->dtype,
        .shape = tensor->shape,
        .count = tensor->count,
        .size = tensor_size(tensor),
        .is_contiguous = tensor->contiguous,
        .is_read_only = tensor->read_only,
        .is_host = tensor->storage->on_host || !tensor->device->info.is_cuda,
    };
    memcpy(info->strides, tensor->strides, sizeof info->strides);
}

tg_status tg_tensor_describe(tg_tensor tensor, tg_tensor_info *info)
{
    if (!info)
        return FAIL(TG_INVALID, "tg_tensor_describe: 'info' is NULL");
    struct tensor *found;
    TRY(tensor_get(tensor, &found));
    tensor_describe(found, info);
    tensor_release(found);
    return TG_OK;
}

static tg_tensor allocate_here(tg_dtype dtype, const tg_shape *shape, bool on_host)
{
    struct device *device;
    struct tensor *tensor = NULL;
    tg_status status = device_current(&device);
    if (status == TG_OK)
        status = tensor_allocate(device, dtype, shape, on_host, &tensor);
    return tensor_handle(status, tensor);
}

tg_tensor tg_empty(tg_dtype dtype, tg_shape shape)
{
    return allocate_here(dtype, &shape, false);
}

tg_tensor tg_host_empty(tg_dtype dtype, tg_shape shape)
{
    return allocate_here(dtype, &shape, true);
}

tg_tensor tg_full(tg_dtype dtype, tg_shape shape, double value)
{
    tg_tensor tensor = tg_empty(dtype, shape);
    tg_status status = tg_submit(tg_fill(tensor, value));
    if (status == TG_OK)
        return tensor;
    tg_tensor failed = tensor_handle(status, NULL);
    tg_release(tensor);
    return failed;
}

tg_tensor tg_zeros(tg_dtype dtype, tg_shape shape)
{
    return tg_full(dtype, shape, 0);
}

tg_tensor tg_ones(tg_dtype dtype, tg_shape shape)
{
    return tg_full(dtype, shape, 1);
}
