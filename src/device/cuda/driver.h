// The part of the CUDA driver's ABI that Tegula uses, declared here so that it builds with no
// toolkit. Functions go by their versioned names, which fix their prototypes for good.
#ifndef TEGULA_DEVICE_CUDA_DRIVER_H
#define TEGULA_DEVICE_CUDA_DRIVER_H

#include "base/memory.h"
#include "base/status.h"

enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_NOT_READY = 600,
    CUDA_INJECTED_FAULT = 999, // the driver's "unknown error"

    CUDA_ATTRIBUTE_MULTIPROCESSORS = 16,
    CUDA_ATTRIBUTE_MAJOR = 75,
    CUDA_ATTRIBUTE_MINOR = 76,
    CUDA_FUNCTION_MAX_DYNAMIC_SHARED = 8,
    CUDA_HOST_PORTABLE_AND_MAPPED = 3,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_EVENT_NO_TIMING = 2,
    CUDA_CAPTURE_RELAXED = 2,
    CUDA_MEMORY_UNIFIED = 4,
};

struct cuda_kernel_node {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra;
    void *kernel, *context;
};

struct cuda_copy_side {
    size_t x, y, z, level;
    int memory_type;
    void *host;
    uint64_t address;
    void *array, *reserved;
    size_t pitch, height;
};

struct cuda_copy_node {
    struct cuda_copy_side from, to;
    size_t width, height, depth;
};

struct cuda_fill_node {
    uint64_t to;
    size_t pitch;
    unsigned value, element_size;
    size_t width, height;
};

struct cuda_host_node {
    void (*function)(void *data);
    void *data;
};

// The parameters that begin each function that adds a node.
#define CUDA_NEW_NODE void **node, void *graph, void *const *after, size_t after_count

// clang-format off
#define CUDA_FUNCTIONS(X) \
    X(cuInit, unsigned flags) \
    X(cuDriverGetVersion, int *version) \
    X(cuGetErrorString, int result, const char **text) \
    X(cuDeviceGetCount, int *count) \
    X(cuDeviceGet, int *device, int index) \
    X(cuDeviceGetName, char *name, int size, int device) \
    X(cuDeviceGetAttribute, int *value, int attribute, int device) \
    X(cuDeviceTotalMem_v2, size_t *size, int device) \
    X(cuDevicePrimaryCtxRetain, void **context, int device) \
    X(cuDevicePrimaryCtxRelease_v2, int device) \
    X(cuDevicePrimaryCtxGetState, int device, unsigned *flags, int *active) \
    X(cuCtxGetCurrent, void **context) \
    X(cuCtxSetCurrent, void *context) \
    X(cuCtxPushCurrent_v2, void *context) \
    X(cuCtxPopCurrent_v2, void **context) \
    X(cuCtxGetDevice, int *device) \
    X(cuMemAlloc_v2, uint64_t *address, size_t size) \
    X(cuMemFree_v2, uint64_t address) \
    X(cuMemHostAlloc, void **pointer, size_t size, unsigned flags) \
    X(cuMemFreeHost, void *pointer) \
    X(cuMemcpyAsync, uint64_t to, uint64_t from, size_t size, void *stream) \
    X(cuMemsetD8Async, uint64_t to, unsigned char value, size_t count, void *stream) \
    X(cuMemsetD16Async, uint64_t to, unsigned short value, size_t count, void *stream) \
    X(cuMemsetD32Async, uint64_t to, unsigned value, size_t count, void *stream) \
    X(cuMemsetD2D32Async, uint64_t to, size_t pitch, unsigned value, size_t width, size_t height, \
      void *stream) \
    X(cuModuleLoadData, void **module, const void *image) \
    X(cuModuleGetFunction, void **function, void *module, const char *name) \
    X(cuModuleUnload, void *module) \
    X(cuFuncSetAttribute, void *function, int attribute, int value) \
    X(cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, \
      void **parameters, void **extra) \
    X(cuLaunchHostFunc, void *stream, void (*function)(void *), void *data) \
    X(cuStreamCreate, void **stream, unsigned flags) \
    X(cuStreamDestroy_v2, void *stream) \
    X(cuStreamSynchronize, void *stream) \
    X(cuStreamWaitEvent, void *stream, void *event, unsigned flags) \
    X(cuStreamBeginCapture_v2, void *stream, int mode) \
    X(cuStreamEndCapture, void *stream, void **graph) \
    X(cuEventCreate, void **event, unsigned flags) \
    X(cuEventRecord, void *event, void *stream) \
    X(cuEventDestroy_v2, void *event) \
    X(cuEventElapsedTime, float *milliseconds, void *start, void *end) \
    X(cuEventQuery, void *event) \
    X(cuEventSynchronize, void *event) \
    X(cuGraphCreate, void **graph, unsigned flags) \
    X(cuGraphDestroy, void *graph) \
    X(cuGraphAddEmptyNode, CUDA_NEW_NODE) \
    X(cuGraphAddKernelNode_v2, CUDA_NEW_NODE, const struct cuda_kernel_node *kernel) \
    X(cuGraphAddMemcpyNode, CUDA_NEW_NODE, const struct cuda_copy_node *copy, void *context) \
    X(cuGraphAddMemsetNode, CUDA_NEW_NODE, const struct cuda_fill_node *fill, void *context) \
    X(cuGraphAddHostNode, CUDA_NEW_NODE, const struct cuda_host_node *host) \
    X(cuGraphAddChildGraphNode, CUDA_NEW_NODE, void *child) \
    X(cuGraphInstantiateWithFlags, void **executable, void *graph, unsigned long long flags) \
    X(cuGraphExecKernelNodeSetParams_v2, void *executable, void *node, \
      const struct cuda_kernel_node *kernel) \
    X(cuGraphExecMemcpyNodeSetParams, void *executable, void *node, \
      const struct cuda_copy_node *copy, void *context) \
    X(cuGraphExecMemsetNodeSetParams, void *executable, void *node, \
      const struct cuda_fill_node *fill, void *context) \
    X(cuGraphExecHostNodeSetParams, void *executable, void *node, \
      const struct cuda_host_node *host) \
    X(cuGraphExecChildGraphNodeSetParams, void *executable, void *node, void *child) \
    X(cuGraphExecDestroy, void *executable) \
    X(cuGraphLaunch, void *executable, void *stream)
// clang-format on

struct cuda_driver {
#define CUDA_MEMBER(name, ...) int (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
    CUDA_FUNCTIONS(CUDA_MEMBER)
#undef CUDA_MEMBER
};

// Filled in once cuda_device_count has found a GPU.
extern struct cuda_driver cuda_driver;

// Sets the message for a result that is a failure, and gives its status.
tg_status cuda_failure(int result, const char *function);

static inline tg_status cuda_status(int result, const char *function)
{
    return result == CUDA_OK ? TG_OK : cuda_failure(result, function);
}

// Calls the driver, past a fault point, and gives a status.
#define CUDA(name, ...) \
    cuda_status(fault_point() ? CUDA_INJECTED_FAULT : cuda_driver.name(__VA_ARGS__), #name)

#endif
