// Takes part in a capture that another library has begun on its own stream.
#include "device/cuda/context.h"

enum { CAPTURE_NONE = 0, USER_OBJECT_NO_DESTRUCTOR_SYNC = 1 };

bool cuda_stream_is_captured(struct device *device, struct device_stream *stream)
{
    bool pushed;
    int status = CAPTURE_NONE;
    if (context_enter(device, &pushed) == TG_OK)
        cuda_driver.cuStreamIsCapturing(stream, &status); // if it fails, so will the launch
    context_leave(pushed, TG_OK);
    return status != CAPTURE_NONE;
}

static int exchange_mode(const struct device *device, int mode)
{
    bool pushed;
    if (context_enter(device, &pushed) == TG_OK)
        cuda_driver.cuThreadExchangeStreamCaptureMode(&mode);
    context_leave(pushed, TG_OK);
    return mode;
}

int cuda_capture_relax(struct device *device)
{
    return exchange_mode(device, CUDA_CAPTURE_RELAXED);
}

void cuda_capture_restore(struct device *device, int mode)
{
    exchange_mode(device, mode);
}

// What the graph owns. Its flag stays NULL if the graph does not take it.
struct watch {
    atomic_bool *flag;
};

static void raise_flag(void *context)
{
    struct watch *watch = context;
    if (watch->flag)
        *watch->flag = true;
    memory_free(watch);
}

static tg_status watch_in_context(void *stream, atomic_bool *is_dropped)
{
    int state;
    void *graph = NULL, *object = NULL;
    TRY(CUDA(cuStreamGetCaptureInfo_v2, stream, &state, NULL, &graph, NULL, NULL));
    if (!graph)
        return FAIL(TG_INVALID, "the stream's capture has already failed");
    struct watch *watch = memory_allocate(sizeof *watch);
    if (!watch)
        return FAIL_OUT_OF_MEMORY();
    tg_status status =
        CUDA(cuUserObjectCreate, &object, watch, raise_flag, 1, USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (status != TG_OK) {
        memory_free(watch);
        return status;
    }
    status = CUDA(cuGraphRetainUserObject, graph, object, 1, 0);
    if (status == TG_OK)
        watch->flag = is_dropped;
    cuda_driver.cuUserObjectRelease(object, 1);
    return status;
}

tg_status cuda_capture_watch(struct device *device, struct device_stream *stream,
                             atomic_bool *is_dropped)
{
    RETURN_IN_CONTEXT(device, watch_in_context(stream, is_dropped));
}
