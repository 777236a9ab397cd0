// Memory that crosses to and from other libraries, bare or through DLPack.
#include "base/memory.h"
#include "dlpack/dlpack.h"
#include "runtime/memory/storage.h"

#include <string.h>
#include <tegula/op.h>

struct export
{
    struct DLManagedTensorVersioned managed;
    struct layout layout;
};

// Each has as many bits as our type. tf32 is stored as f32, and leaves as that.
static const uint8_t dlpack_codes[DTYPE_COUNT] = {
    [TG_BOOL] = 6,    [TG_I8] = 0,      [TG_I16] = 0,     [TG_I32] = 0,  [TG_I64] = 0,
    [TG_U8] = 1,      [TG_U16] = 1,     [TG_U32] = 1,     [TG_U64] = 1,  [TG_F16] = 2,
    [TG_BF16] = 4,    [TG_F32] = 2,     [TG_F64] = 2,     [TG_TF32] = 2, [TG_F8E4M3] = 10,
    [TG_F8E5M2] = 12, [TG_F8E8M0] = 14, [TG_F4E2M1] = 17, [TG_I4] = 0,   [TG_U4] = 1,
};

static tg_tensor borrow(const tg_foreign_memory *memory, const struct layout *layout)
{
    struct device *device;
    struct storage *storage = NULL;
    struct tensor *tensor = NULL;
    uintptr_t address = (uintptr_t)memory->data;
    tg_status status = device_get(memory->device, &device);
    if (status == TG_OK && memory->size > 0 && (!address || memory->size > UINTPTR_MAX - address))
        status = FAIL(TG_INVALID, "%zu bytes at %p cannot be borrowed", memory->size, memory->data);
    if (status == TG_OK)
        status = storage_borrow(device, memory, &storage);
    if (status == TG_OK)
        status = tensor_create(storage, layout, memory->is_read_only, &tensor);
    tg_tensor handle = tensor_handle(status, tensor);
    if (storage && memory->release && tg_check(handle) == TG_OK) {
        storage->release = memory->release;
        storage->owner = memory->owner;
    }
    object_release((struct object *)storage);
    return handle;
}

tg_tensor tg_borrow(const tg_foreign_memory *memory, tg_dtype dtype, tg_shape shape,
                    const int64_t *strides)
{
    struct layout layout;
    tg_status status = memory ? layout_row_major(dtype, &shape, &layout)
                              : FAIL(TG_INVALID, "tg_borrow: 'memory' is NULL");
    if (status != TG_OK)
        return tensor_handle(status, NULL);
    layout.address = (uintptr_t)memory->data;
    if (strides)
        memcpy(layout.strides, strides, (size_t)shape.rank * sizeof *strides);
    return borrow(memory, &layout);
}

static void delete_export(struct DLManagedTensorVersioned *managed)
{
    tensor_release(managed->manager);
    memory_free(managed);
}

static struct dlpack_tensor describe_export(const struct tensor *tensor, struct layout *layout)
{
    bool is_cuda = tensor->device->info.is_cuda;
    bool on_gpu = is_cuda && !tensor->storage->on_host;
    return (struct dlpack_tensor){
        .data = address_pointer(tensor->address),
        .device_type = on_gpu    ? DLPACK_CUDA
                       : is_cuda ? DLPACK_CUDA_HOST
                                 : DLPACK_CPU,
        .device_id = on_gpu ? tensor->device->info.index : 0,
        .rank = tensor->shape.rank,
        .code = dlpack_codes[tensor->dtype],
        .bits = (uint8_t)tg_dtype_bits(tensor->dtype),
        .lanes = 1,
        .extents = layout->shape.extents,
        .strides = layout->strides,
    };
}

tg_status tg_to_dlpack(tg_tensor tensor, struct DLManagedTensorVersioned **managed)
{
    if (!managed)
        return FAIL(TG_INVALID, "tg_to_dlpack: 'managed' is NULL");
    struct tensor *found;
    TRY(tg_sync(tg_touch(tensor)));
    TRY(tensor_get(tensor, &found));
    struct export *export = memory_allocate(sizeof *export);
    if (!export) {
        tensor_release(found);
        return FAIL_OUT_OF_MEMORY();
    }
    found->storage->is_exported = true;
    export->layout = tensor_layout(found);
    export->managed = (struct DLManagedTensorVersioned){
        .major = DLPACK_MAJOR,
        .minor = DLPACK_MINOR,
        .manager = found,
        .deleter = delete_export,
        .flags = found->read_only ? DLPACK_READ_ONLY : 0,
        .tensor = describe_export(found, &export->layout),
    };
    *managed = &export->managed;
    return TG_OK;
}

static tg_status import_dtype(const struct DLManagedTensorVersioned *managed, tg_dtype *dtype)
{
    const struct dlpack_tensor *tensor = &managed->tensor;
    bool is_packed = tensor->bits == 4 && !(managed->flags & DLPACK_PADDED);
    bool fits = is_packed ? tensor->lanes == 1 || tensor->lanes == 2
                          : tensor->lanes == 1 && tensor->bits >= 8;
    for (int i = TG_BOOL; fits && i < DTYPE_COUNT; i++) {
        *dtype = (tg_dtype)i;
        if (dlpack_codes[i] == tensor->code && tg_dtype_bits(*dtype) == tensor->bits)
            return TG_OK;
    }
    return FAIL(TG_INVALID, "DLPack's type of code %d, %d bits and %d lanes is not an element type",
                tensor->code, tensor->bits, tensor->lanes);
}

// An element of two 4-bit lanes is a pair along our last axis.
static tg_status split_pairs(struct layout *layout)
{
    int last = layout->shape.rank - 1;
    for (int axis = 0; axis < last; axis++)
        if (__builtin_mul_overflow(layout->strides[axis], 2, &layout->strides[axis]))
            return FAIL(TG_INVALID, "a stride of the DLPack tensor is too large for any memory");
    if (last >= 0)
        layout->shape.extents[last] *= 2;
    return TG_OK;
}

static tg_status import_layout(const struct DLManagedTensorVersioned *managed,
                               struct layout *layout)
{
    if (!managed)
        return FAIL(TG_INVALID, "tg_from_dlpack: 'managed' is NULL");
    if (managed->major != DLPACK_MAJOR)
        return FAIL(TG_INVALID, "the tensor is of DLPack %u, not 1.x", (unsigned)managed->major);
    const struct dlpack_tensor *tensor = &managed->tensor;
    if (tensor->rank > 0 && !tensor->extents)
        return FAIL(TG_INVALID, "the DLPack tensor has no shape");
    tg_dtype dtype = DTYPE_NONE;
    tg_shape shape = {.rank = tensor->rank};
    for (int axis = 0; axis < shape.rank && axis < TG_MAX_RANK; axis++)
        shape.extents[axis] = tensor->extents[axis];
    TRY(import_dtype(managed, &dtype));
    TRY(layout_row_major(dtype, &shape, layout));
    if (tensor->strides)
        memcpy(layout->strides, tensor->strides, (size_t)shape.rank * sizeof *tensor->strides);
    layout->address = (uintptr_t)tensor->data + tensor->byte_offset;
    return tensor->lanes == 2 ? split_pairs(layout) : TG_OK;
}

static tg_device import_device(const struct dlpack_tensor *tensor)
{
    if (tensor->device_type == DLPACK_CPU || tensor->device_type == DLPACK_CUDA_HOST)
        return tg_device_cpu(0);
    if (tensor->device_type == DLPACK_CUDA || tensor->device_type == DLPACK_CUDA_MANAGED)
        return tg_device_cuda(tensor->device_id);
    return (tg_device){handle_failure(FAIL(
        TG_INVALID, "DLPack's device type %d is neither the CPU nor CUDA", tensor->device_type))};
}

static void delete_import(void *owner)
{
    struct DLManagedTensorVersioned *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

// With no `owner`, the memory is stream-ordered.
static tg_tensor import(const struct DLManagedTensorVersioned *managed, void *owner)
{
    struct layout layout;
    int64_t low = 0;
    int64_t high = 0;
    tg_status status = import_layout(managed, &layout);
    if (status == TG_OK)
        status = layout_span(&layout, &low, &high);
    if (status != TG_OK)
        return tensor_handle(status, NULL);
    tg_foreign_memory memory = {
        .device = import_device(&managed->tensor),
        .data = address_pointer(layout.address + (uint64_t)low),
        .size = (size_t)(high - low),
        .is_read_only = (managed->flags & DLPACK_READ_ONLY) != 0,
        .release = owner ? delete_import : NULL,
        .owner = owner,
        .is_stream_ordered = !owner,
    };
    return borrow(&memory, &layout);
}

tg_tensor tg_from_dlpack(struct DLManagedTensorVersioned *managed)
{
    return import(managed, managed);
}

tg_tensor tg_from_dlpack_stream_ordered(const struct DLManagedTensorVersioned *managed)
{
    return import(managed, NULL);
}
