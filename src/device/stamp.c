// Timed events on a GPU; the monotonic clock on a CPU.
#include "device/stamp.h"

#include "device/cuda/context.h"

#include <time.h>

tg_status stamp_create(struct device *device, struct stamp *stamp)
{
    if (!device->info.is_cuda)
        return TG_OK;
    RETURN_IN_CONTEXT(device, CUDA(cuEventCreate, &stamp->event, 0));
}

void stamp_destroy(struct device *device, struct stamp *stamp)
{
    bool pushed;
    if (!stamp->event || context_enter(device, &pushed) != TG_OK)
        return;
    cuda_driver.cuEventDestroy_v2(stamp->event);
    stamp->event = NULL;
    context_leave(pushed, TG_OK);
}

static tg_status set_stamp(void *data, void *native_stream)
{
    struct stamp *stamp = data;
    if (stamp->event)
        return CUDA(cuEventRecord, stamp->event, native_stream);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    stamp->nanoseconds = now.tv_sec * 1000000000 + now.tv_nsec;
    return TG_OK;
}

struct command stamp_command(struct stamp *stamp)
{
    return (struct command){.kind = COMMAND_FOREIGN, .call = {set_stamp, stamp}};
}

static tg_status elapsed(const struct stamp *start, const struct stamp *end, double *seconds)
{
    float milliseconds = 0;
    TRY(CUDA(cuEventElapsedTime, &milliseconds, start->event, end->event));
    *seconds = milliseconds * 1e-3;
    return TG_OK;
}

tg_status stamp_interval(struct device *device, const struct stamp *start, const struct stamp *end,
                         double *seconds)
{
    if (!device->info.is_cuda) {
        *seconds = (double)(end->nanoseconds - start->nanoseconds) * 1e-9;
        return TG_OK;
    }
    RETURN_IN_CONTEXT(device, elapsed(start, end, seconds));
}
