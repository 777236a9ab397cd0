// Each device has a lock. It guards the device's streams, its pools and its storages' records of
// their uses, and the order in which ops take it is their order of submission.
//
// Work that touches two devices takes the locks of all. A thread never holds some and waits for
// more.
#ifndef TEGULA_RUNTIME_HANDLES_LOCKS_H
#define TEGULA_RUNTIME_HANDLES_LOCKS_H

#include "runtime/handles/devices.h"
#include "runtime/handles/handle.h"

#define EVERY_DEVICE ((const struct device *)NULL)

void device_lock(const struct device *device);
void device_unlock(const struct device *device); // then destroys what was released under the lock

int locked_devices(void); // under EVERY_DEVICE: how many that is, as more may have opened since

// Refuses a thread that is inside a callback, which must not wait for a lock.
static inline tg_status thread_may_lock(void)
{
    if (object_is_deferring())
        return FAIL(TG_INVALID, "a callback or a foreign call may not allocate tensors, "
                                "or run or wait for ops");
    return TG_OK;
}

#endif
