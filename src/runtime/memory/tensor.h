// A tensor is an immutable view of counted storage. Any thread may call any of this.
#ifndef TEGULA_RUNTIME_MEMORY_TENSOR_H
#define TEGULA_RUNTIME_MEMORY_TENSOR_H

#include "base/dtype.h"
#include "runtime/handles/blocks.h"
#include "runtime/handles/devices.h"
#include "runtime/handles/handle.h"

#include <tegula/tensor.h>

struct tensor {
    struct object object;
    uint64_t layout_id; // tensors with the same have one type, shape, strides and alignment
    struct storage *storage;
    struct device *device;
    uint64_t address;   // of the first element
    uint64_t low, high; // the bytes that it spans; equal if it is empty
    int64_t count;      // of elements
    tg_dtype dtype;
    bool read_only;
    bool contiguous;    // row-major, with no gaps
    bool self_overlaps; // two of its elements may be one in memory
    tg_shape shape;
    int64_t strides[TG_MAX_RANK]; // in elements, also for 4-bit types
};

// Where a view lies.
struct layout {
    uint64_t address;
    tg_dtype dtype;
    tg_shape shape;
    int64_t strides[TG_MAX_RANK];
};

// Each of these gives a new reference.
static inline tg_status tensor_get(tg_tensor handle, struct tensor **tensor)
{
    struct object *object;
    tg_status status = handle_get(handle.id, HANDLE_TENSOR, &object);
    *tensor = (struct tensor *)object;
    return status;
}

tg_status tensor_allocate(struct device *device, tg_dtype dtype, const tg_shape *shape,
                          bool on_host, struct tensor **tensor);
// Refuses a layout that is malformed or leaves the storage.
tg_status tensor_create(struct storage *storage, const struct layout *layout, bool read_only,
                        struct tensor **tensor);

static inline struct tensor *tensor_retain(struct tensor *tensor)
{
    object_retain(&tensor->object);
    return tensor;
}

static inline void tensor_release(struct tensor *tensor) // takes NULL too
{
    object_release((struct object *)tensor);
}

// A handle that takes over the reference; or, if `status` is a failure, one that carries it.
tg_tensor tensor_handle(tg_status status, struct tensor *tensor);

// Checks the type and shape, and fills in a row-major layout at address 0.
tg_status layout_row_major(tg_dtype dtype, const tg_shape *shape, struct layout *layout);

// The bytes that a layout spans, from its address: `*low` is at most 0. Both are 0 if it is empty.
tg_status layout_span(const struct layout *layout, int64_t *low, int64_t *high);

struct layout tensor_layout(const struct tensor *tensor);
size_t tensor_size(const struct tensor *tensor); // of its elements, in bytes
void tensor_describe(const struct tensor *tensor, tg_tensor_info *info);

bool tensors_overlap_within_spans(const struct tensor *one, const struct tensor *other);

static inline bool tensor_spans_meet(const struct tensor *one, const struct tensor *other)
{
    return one->low < other->high && other->low < one->high;
}

// Whether they may share a byte, judged by address. Disjoint slices along any axis do not.
static inline bool tensors_overlap(const struct tensor *one, const struct tensor *other)
{
    return tensor_spans_meet(one, other) && tensors_overlap_within_spans(one, other);
}

// Whether two elements of a non-empty tensor may be one, from its shape and strides.
bool tensor_find_self_overlap(const struct tensor *tensor);

uint64_t tensor_find_layout_id(const struct tensor *tensor);

bool tensors_same_view(const struct tensor *one, const struct tensor *other);
bool shapes_equal(const tg_shape *one, const tg_shape *other);

// Such as "[2][3]".
struct shape_text {
    char text[TG_MAX_RANK * 22 + 1];
};
struct shape_text shape_text(const tg_shape *shape);

#endif
