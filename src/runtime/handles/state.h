// What the runtime keeps for each device. The device's lock guards it, unless it says otherwise.
#ifndef TEGULA_RUNTIME_HANDLES_STATE_H
#define TEGULA_RUNTIME_HANDLES_STATE_H

#include "runtime/handles/blocks.h"
#include "runtime/handles/devices.h"
#include "runtime/handles/handle.h"

enum { POOL_BUCKETS = 251, POOL_STREAMS = 4 };

struct memory_pool {
    struct storage *buckets[POOL_BUCKETS]; // unused storage, by a hash of its capacity
    size_t in_use, peak;                   // as asked for
    size_t pooled, reserved;               // by capacity
};

// Host memory in which one launch in flight reports a failed check.
struct report {
    struct check_report *contents;
    struct report *next;
};

struct device_state {
    struct object object;
    struct device *device;
    int number;
    bool is_adopted; // it works in a context of the caller's

    struct stream *streams; // all that it ever had
    struct stream *shared_streams[POOL_STREAMS];
    int shared_count, next_shared;

    struct outcome unclaimed; // as a stream's, from those that have since had a new owner

    struct memory_pool pools[2];            // indexed by `on_host`
    struct storage *storages;               // all, but for the stream-ordered
    struct storage *pending_free;           // to be freed once their commands have run
    void (*collect)(struct device *device); // does that; set while `pending_free` is

    struct spin_lock report_lock; // guards these two
    struct report *spare_reports;
    struct report_batch *report_batches;
};

// Any thread may call these two. A report is zeroed when it is taken.
tg_status report_take(struct device *device, struct report **report);
void report_return(struct device *device, struct report *report);

#endif
