// A GPU as a device. Its streams and events are the driver's own handles.
#include "device/cuda/context.h"

tg_status context_enter(const struct device *device, bool *pushed)
{
    void *current = NULL;
    *pushed = false;
    TRY(device_check(device));
    TRY(cuda_status(cuda_driver.cuCtxGetCurrent(&current), "cuCtxGetCurrent"));
    if (current == device->info.context)
        return TG_OK;
    // A thread with no context keeps the first GPU's, as under the CUDA runtime.
    if (!current && device->info.index == 0)
        return cuda_status(cuda_driver.cuCtxSetCurrent(device->info.context), "cuCtxSetCurrent");
    TRY(cuda_status(cuda_driver.cuCtxPushCurrent_v2(device->info.context), "cuCtxPushCurrent"));
    *pushed = true;
    return TG_OK;
}

tg_status context_leave(bool pushed, tg_status status)
{
    void *popped;
    if (pushed)
        cuda_driver.cuCtxPopCurrent_v2(&popped);
    return status;
}

static tg_status allocate_in_context(size_t size, bool on_host, uint64_t *address)
{
    void *pointer = NULL;
    tg_status status = on_host ? CUDA(cuMemHostAlloc, &pointer, size, CUDA_HOST_PORTABLE_AND_MAPPED)
                               : CUDA(cuMemAlloc_v2, address, size);
    if (on_host)
        *address = (uintptr_t)pointer;
    if (status == TG_OUT_OF_MEMORY)
        status_set("out of %s memory: cannot allocate %zu bytes", on_host ? "pinned host" : "GPU",
                   size);
    return status;
}

// An op takes its scratch memory as it is made, which may be during another library's capture.
static tg_status allocate(struct device *device, size_t size, bool on_host, uint64_t *address)
{
    bool pushed;
    TRY(context_enter(device, &pushed));
    int mode = cuda_capture_relax(device);
    tg_status status = allocate_in_context(size, on_host, address);
    cuda_capture_restore(device, mode);
    return context_leave(pushed, status);
}

static void free_memory(struct device *device, uint64_t address, bool on_host)
{
    bool pushed;
    if (context_enter(device, &pushed) != TG_OK)
        return;
    int mode = cuda_capture_relax(device);
    if (on_host)
        cuda_driver.cuMemFreeHost(address_pointer(address));
    else
        cuda_driver.cuMemFree_v2(address);
    cuda_capture_restore(device, mode);
    context_leave(pushed, TG_OK);
}

static tg_status stream_create(struct device *device, struct device_stream **stream)
{
    RETURN_IN_CONTEXT(device, CUDA(cuStreamCreate, (void **)stream, CUDA_STREAM_NON_BLOCKING));
}

// If this fails the context is lost, and runs nothing more.
static void stream_drain(struct device *device, struct device_stream *stream)
{
    bool pushed;
    if (context_enter(device, &pushed) != TG_OK)
        return;
    cuda_driver.cuStreamSynchronize(stream);
    context_leave(pushed, TG_OK);
}

static tg_status drain(struct device *device)
{
    RETURN_IN_CONTEXT(device, cuda_status(cuda_driver.cuCtxSynchronize(), "cuCtxSynchronize"));
}

static tg_status stream_wait(struct device *device, struct device_stream *stream,
                             struct device_event *event)
{
    RETURN_IN_CONTEXT(device, CUDA(cuStreamWaitEvent, stream, event, 0));
}

static tg_status fill(const struct command *command, void *stream)
{
    uint64_t to = command->fill.to;
    uint32_t pattern = command->fill.pattern;
    size_t count = command->fill.count;
    switch (command->fill.pitch) {
    case 1:
        return CUDA(cuMemsetD8Async, to, (unsigned char)pattern, count, stream);
    case 2:
        return CUDA(cuMemsetD16Async, to, (unsigned short)pattern, count, stream);
    case 4:
        return CUDA(cuMemsetD32Async, to, pattern, count, stream);
    default:
        return CUDA(cuMemsetD2D32Async, to, command->fill.pitch, pattern, 1, count, stream);
    }
}

void cuda_run_host_command(void *command)
{
    const struct command *host = command;
    outcome_record(host->outcome, host->call.function(host->call.data, NULL));
}

static tg_status enqueue_in_context(const struct command *command, void *stream)
{
    switch (command->kind) {
    case COMMAND_KERNEL:
        return cuda_kernel_launch(command, stream);
    case COMMAND_COPY:
        return CUDA(cuMemcpyAsync, command->copy.to, command->copy.from, command->copy.size,
                    stream);
    case COMMAND_FILL:
        return fill(command, stream);
    case COMMAND_HOST:
        return CUDA(cuLaunchHostFunc, stream, cuda_run_host_command, (void *)command);
    case COMMAND_FOREIGN:
        return command->call.function(command->call.data, stream);
    default:
        return TG_OK;
    }
}

HOT static tg_status enqueue(struct device *device, struct device_stream *stream,
                             const struct command *command)
{
    RETURN_IN_CONTEXT(device, enqueue_in_context(command, stream));
}

static tg_status event_create(struct device *device, struct device_event **event)
{
    RETURN_IN_CONTEXT(device, CUDA(cuEventCreate, (void **)event, CUDA_EVENT_NO_TIMING));
}

static tg_status event_record(struct device *device, struct device_event *event,
                              struct device_stream *stream)
{
    RETURN_IN_CONTEXT(device, CUDA(cuEventRecord, event, stream));
}

static tg_status query(struct device_event *event)
{
    int result = fault_point() ? CUDA_INJECTED_FAULT : cuda_driver.cuEventQuery(event);
    return result == CUDA_NOT_READY ? TG_TIMEOUT : cuda_status(result, "cuEventQuery");
}

static tg_status event_wait(struct device *device, struct device_event *event, bool block)
{
    RETURN_IN_CONTEXT(device, block ? CUDA(cuEventSynchronize, event) : query(event));
}

static const struct device_class cuda_class = {
    .allocate = allocate,
    .free = free_memory,
    .load = cuda_code_load,
    .unload = cuda_code_unload,
    .stream_create = stream_create,
    .stream_drain = stream_drain,
    .stream_wait = stream_wait,
    .enqueue = enqueue,
    .event_create = event_create,
    .event_record = event_record,
    .event_wait = event_wait,
    .stream_is_captured = cuda_stream_is_captured,
    .capture_watch = cuda_capture_watch,
    .capture_relax = cuda_capture_relax,
    .capture_restore = cuda_capture_restore,
    .drain = drain,
    .graph_create = cuda_graph_create,
    .graph_add = cuda_graph_add,
    .graph_finish = cuda_graph_finish,
    .graph_can_update = cuda_graph_can_update,
    .graph_update = cuda_graph_update,
    .graph_launch = cuda_graph_launch,
    .graph_destroy = cuda_graph_destroy,
};

static tg_status describe(int gpu, tg_device_info *info)
{
    int major = 0;
    int minor = 0;
    TRY(CUDA(cuDeviceGetName, info->name, (int)sizeof info->name - 1, gpu));
    TRY(CUDA(cuDeviceGetAttribute, &major, CUDA_ATTRIBUTE_MAJOR, gpu));
    TRY(CUDA(cuDeviceGetAttribute, &minor, CUDA_ATTRIBUTE_MINOR, gpu));
    TRY(CUDA(cuDeviceGetAttribute, &info->processors, CUDA_ATTRIBUTE_MULTIPROCESSORS, gpu));
    TRY(CUDA(cuDeviceTotalMem_v2, &info->memory_bytes, gpu));
    TRY(CUDA(cuDriverGetVersion, &info->driver_version));
    info->is_cuda = true;
    info->index = gpu; // a CUdevice is its ordinal
    info->architecture = 10 * major + minor;
    return TG_OK;
}

// Takes the primary context if `context` is NULL.
static tg_status open_in(int gpu, void *context, struct device **opened)
{
    struct device *device = memory_allocate(sizeof *device);
    if (!device)
        return FAIL_OUT_OF_MEMORY();
    device->class = &cuda_class;
    device->info.context = context;
    tg_status status = describe(gpu, &device->info);
    if (status == TG_OK && !context)
        status = CUDA(cuDevicePrimaryCtxRetain, &device->info.context, gpu);
    if (status != TG_OK) {
        memory_free(device);
        return FAIL(status, "GPU %d cannot be used: %s", gpu, tg_error());
    }
    *opened = device;
    return TG_OK;
}

static tg_status require_gpu(int index)
{
    int count;
    TRY(cuda_device_count(&count));
    if (count == 0)
        return FAIL(TG_UNAVAILABLE, "this machine has no NVIDIA GPU, or no driver for it");
    if (index < 0 || index >= count)
        return FAIL(TG_UNAVAILABLE, "there is no GPU %d: this machine has %d", index, count);
    return TG_OK;
}

tg_status cuda_device_open(int index, struct device **device)
{
    int gpu = 0;
    TRY(require_gpu(index));
    TRY(CUDA(cuDeviceGet, &gpu, index));
    return open_in(gpu, NULL, device);
}

static tg_status find_gpu(void *context, int *gpu)
{
    TRY(require_gpu(0));
    TRY(CUDA(cuCtxPushCurrent_v2, context));
    return context_leave(true, CUDA(cuCtxGetDevice, gpu));
}

tg_status cuda_device_adopt(void *context, struct device **device)
{
    int gpu = 0;
    TRY(find_gpu(context, &gpu));
    return open_in(gpu, context, device);
}

tg_status cuda_primary_index(void *context, int *index)
{
    int gpu = 0;
    int active = 0;
    unsigned flags;
    void *primary = NULL;
    TRY(find_gpu(context, &gpu));
    TRY(CUDA(cuDevicePrimaryCtxGetState, gpu, &flags, &active));
    if (active) {
        TRY(CUDA(cuDevicePrimaryCtxRetain, &primary, gpu));
        cuda_driver.cuDevicePrimaryCtxRelease_v2(gpu);
    }
    *index = primary == context ? gpu : -1;
    return TG_OK;
}
