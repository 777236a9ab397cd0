// Questions about tensors and devices, for choosing tile sizes.
#include "support.h"

#include <limits.h>
#include <string.h>

tg_tensor_info kernels_describe(tg_tensor tensor)
{
    tg_tensor_info info;
    return tg_tensor_describe(tensor, &info) == TG_OK ? info : (tg_tensor_info){0};
}

tg_device_info kernels_device(tg_tensor tensor)
{
    tg_device_info info;
    tg_status status = tg_device_describe(kernels_describe(tensor).device, &info);
    return status == TG_OK ? info : (tg_device_info){0};
}

bool kernels_use_ptx(tg_tensor tensor)
{
    const char *name = NULL;
    return tg_device_backend(kernels_describe(tensor).device, &name) == TG_OK &&
           strcmp(name, "ptx") == 0;
}

int64_t kernels_extent(tg_tensor tensor, int axis)
{
    tg_shape shape = kernels_describe(tensor).shape;
    if (axis < 0)
        axis += shape.rank;
    return axis >= 0 && axis < shape.rank ? shape.extents[axis] : 0;
}

int kernels_tile_size(int64_t count, int least, int most)
{
    int size = least;
    while (size < count && size < most)
        size *= 2;
    return size;
}

int64_t kernels_ceil_div(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

tg_shape kernels_tile(tg_tensor matrix, int elements)
{
    int columns = kernels_tile_size(kernels_extent(matrix, 1), 16, elements);
    return TG_SHAPE(elements / columns, columns);
}

tg_shape kernels_row_shape(tg_tensor tensor)
{
    tg_shape shape = kernels_describe(tensor).shape;
    uint64_t rows = 1; // can wrap only beside an extent of 0
    for (int axis = 0; axis < shape.rank - 1; axis++)
        rows *= (uint64_t)shape.extents[axis];
    return TG_SHAPE((int64_t)rows, shape.rank ? shape.extents[shape.rank - 1] : 1);
}

tg_shape kernels_flat_shape(const tg_tensor *tensors, int count)
{
    int64_t elements = kernels_describe(tensors[0]).count;
    bool is_flat = elements <= INT_MAX / 2;
    for (int i = 0; i < count; i++)
        is_flat &= kernels_describe(tensors[i]).is_contiguous;
    return is_flat ? TG_SHAPE(1, elements) : kernels_row_shape(tensors[0]);
}

bool kernels_same_shape(tg_tensor one, tg_tensor other)
{
    tg_shape a = kernels_describe(one).shape, b = kernels_describe(other).shape;
    return a.rank == b.rank && !memcmp(a.extents, b.extents, (size_t)a.rank * sizeof *a.extents);
}

bool kernels_same_view(tg_tensor one, tg_tensor other)
{
    tg_tensor_info a = kernels_describe(one), b = kernels_describe(other);
    bool is_same = a.count && a.data == b.data && a.device.id == b.device.id &&
                   a.dtype == b.dtype && a.shape.rank == b.shape.rank;
    for (int axis = 0; is_same && axis < a.shape.rank; axis++)
        is_same = a.shape.extents[axis] == b.shape.extents[axis] &&
                  (a.strides[axis] == b.strides[axis] || a.shape.extents[axis] == 1);
    return is_same;
}

tg_tensor kernels_scratch(tg_tensor neighbor, tg_dtype dtype, tg_shape shape)
{
    if (tg_check(neighbor) != TG_OK)
        return tg_read_only(neighbor); // a handle that carries the same error
    tg_device current = tg_device_current();
    tg_device_use(kernels_describe(neighbor).device);
    tg_tensor scratch = tg_empty(dtype, shape);
    tg_device_use(current);
    return scratch;
}
