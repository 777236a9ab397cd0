// Working with other libraries: their memory, streams, contexts and calls.
// Any thread may call any of this.
#ifndef TEGULA_INTEROP_H
#define TEGULA_INTEROP_H

#include <tegula/tensor.h>

typedef struct tg_foreign_memory {
    tg_device device;
    void *data;
    size_t size; // in bytes; no view can leave it
    bool is_read_only;
    // Optional. It is called once, inside some later Tegula call, when no tensor, op or graph uses
    // the memory any more. It is not called if tg_borrow fails.
    void (*release)(void *owner);
    void *owner;
    // The lender orders this memory's uses itself, by running them all on one stream, and keeps it
    // valid until they have run, as PyTorch's allocator does. Borrowing then takes no lock, uses
    // through other borrowings are not ordered, and `release` does not wait for the device.
    bool is_stream_ordered;
    uint64_t spare[4];
} tg_foreign_memory;

// A tensor that starts at `memory->data`; row-major if `strides` is NULL. Memory that is borrowed
// twice is seen to overlap, and its uses are ordered. Work that another library has queued on it is
// not seen: wait for that, or submit tg_on(tg_touch(tensor), stream) with that library's stream.
TG_API tg_tensor tg_borrow(const tg_foreign_memory *memory, tg_dtype dtype, tg_shape shape,
                           const int64_t *strides);

// Wraps a CUstream of the device's context, which must outlive the handle and any op that has yet
// to be submitted to it. Releasing the handle waits for the stream's ops. For CU_STREAM_PER_THREAD
// it uses CUDA's default stream, which is ordered with every thread's.
TG_API tg_stream tg_stream_borrow(tg_device device, void *cuda_stream);

// The CUstream; NULL on a CPU.
TG_API tg_status tg_stream_native(tg_stream stream, void **cuda_stream);

// The device that works in a CUcontext, which must outlive all use of Tegula. tg_device_cuda uses
// the primary context, as the CUDA runtime and PyTorch do.
TG_API tg_device tg_device_borrow(void *cuda_context);

// DLPack 1.x; dlpack.h defines the struct.
struct DLManagedTensorVersioned;

// Waits for the tensor's ops, and exports it. The memory lives until the deleter is called.
TG_API tg_status tg_to_dlpack(tg_tensor tensor, struct DLManagedTensorVersioned **managed);

// Borrows the memory as tg_foreign_memory's `is_stream_ordered` says, and keeps nothing of
// `managed`.
TG_API tg_tensor tg_from_dlpack_stream_ordered(const struct DLManagedTensorVersioned *managed);

// Borrows the memory, and calls the deleter when done. On failure the caller still owns `managed`.
TG_API tg_tensor tg_from_dlpack(struct DLManagedTensorVersioned *managed);

typedef struct tg_use {
    tg_tensor tensor;
    bool writes;
} tg_use;

typedef struct tg_call_context {
    void *data;
    void *stream;                  // the CUstream for a foreign call's work; else NULL
    const tg_tensor_info *tensors; // one for each use, as now bound
} tg_call_context;

// A function of the caller's, with all the tensors that it touches. It is bound by the same rules
// as tg_callback's, but that a foreign call may use CUDA.
typedef struct tg_call {
    const char *name; // for messages; it is copied
    tg_status (*function)(const tg_call_context *context);
    void *data;
    void (*release)(void *data); // optional; called once when the op is gone, or cannot be made
    const tg_use *uses;
    int use_count;
    uint64_t spare[4];
} tg_call;

// An op on the device of the first tensor, or else the current one. On a GPU the function is called
// when the op is submitted, captured or rebound, with the context current, and must only queue work
// on the stream. On a CPU it is called at each run, in order, and does the work itself.
TG_API tg_op tg_foreign(const tg_call *call);

// As tg_callback, for a function that reads or writes tensors that the host can address.
TG_API tg_op tg_host_call(const tg_call *call);

#endif
