// Tensors and their views. Any thread may call any of this.
//
// Each function that returns a tensor returns a new handle for the caller to release, and consumes
// nothing. A constructor returns at once; its fill is ordered before the tensor's first use.
#ifndef TEGULA_TENSOR_H
#define TEGULA_TENSOR_H

#include <tegula/handle.h>

// Row-major tensors on this thread's current device. An axis holds up to 2^31 - 1 elements.
TG_API tg_tensor tg_empty(tg_dtype dtype, tg_shape shape);
TG_API tg_tensor tg_zeros(tg_dtype dtype, tg_shape shape);
TG_API tg_tensor tg_ones(tg_dtype dtype, tg_shape shape);
TG_API tg_tensor tg_full(tg_dtype dtype, tg_shape shape, double value);

// A tensor in pinned host memory, which both the host and the current device can address.
// The host may touch it whenever no op that uses it is in flight; see tg_touch.
TG_API tg_tensor tg_host_empty(tg_dtype dtype, tg_shape shape);

// Views share their tensor's memory. One that would leave it is refused.

// The elements from `start` up to, not including, `stop` on one axis.
TG_API tg_tensor tg_slice(tg_tensor tensor, int axis, int64_t start, int64_t stop);

// One index on one axis, which drops out.
TG_API tg_tensor tg_select(tg_tensor tensor, int axis, int64_t index);

// The same elements in row-major order; one extent may be -1. Refused if it would need a copy.
TG_API tg_tensor tg_reshape(tg_tensor tensor, tg_shape shape);

// Axis i of the view is axis `axes.extents[i]` of the tensor: TG_SHAPE(1, 0) transposes.
TG_API tg_tensor tg_permute(tg_tensor tensor, tg_shape axes);

// Repeats the tensor to fill `shape`, as NumPy does.
TG_API tg_tensor tg_broadcast(tg_tensor tensor, tg_shape shape);

// Any layout within the span of `tensor`. `offset` and `strides` count elements from its first.
TG_API tg_tensor tg_strided(tg_tensor tensor, int64_t offset, tg_shape shape,
                            const int64_t *strides);

// The same bytes as another type. If the sizes differ, the last axis grows or shrinks.
TG_API tg_tensor tg_reinterpret(tg_tensor tensor, tg_dtype dtype);

// A view through which nothing can be written, nor through its own views.
TG_API tg_tensor tg_read_only(tg_tensor tensor);

typedef struct tg_tensor_info {
    void *data; // the first element, in the device's memory unless is_host
    tg_device device;
    tg_dtype dtype;
    tg_shape shape;
    int64_t strides[TG_MAX_RANK]; // in elements
    int64_t count;                // of elements
    size_t size;                  // of the elements in bytes, as tg_read and tg_write take them
    bool is_contiguous, is_read_only;
    bool is_host; // the host can address it
    uint64_t spare[2];
} tg_tensor_info;

TG_API tg_status tg_tensor_describe(tg_tensor tensor, tg_tensor_info *info);

// What a kernel's `mut` parameter takes. It is a plain value, and needs no release.
typedef struct tg_pieces {
    tg_tensor tensor;
    bool has_piece;
    tg_shape piece;
} tg_pieces;

// The tensor cut into pieces of this shape, one for each program.
static inline tg_pieces tg_partition(tg_tensor tensor, tg_shape piece)
{
    tg_pieces pieces = {tensor, true, piece};
    return pieces;
}

// The tensor cut into pieces of the kernel's own size.
static inline tg_pieces tg_mut(tg_tensor tensor)
{
    tg_pieces pieces = {tensor, false, {0, {0}}};
    return pieces;
}

#endif
