// Streams, and what is known of their progress.
//
// One lock, the schedule's, guards every stream and every storage's record of its uses; the order
// in which ops take it is their order of submission. A launch records no event. Events, here
// called marks, are recorded only when something has to wait, and now and then to retire ops.
#ifndef TEGULA_RUNTIME_SCHEDULE_STREAM_H
#define TEGULA_RUNTIME_SCHEDULE_STREAM_H

#include "runtime/schedule/node.h"

#include <math.h>

enum { REMEMBERED_WAITS = 8 };

// It lasts for ever, so a point never dangles; a released one is reused.
struct stream {
    struct device *device;
    struct device_stream *native;
    struct stream *next; // of the device
    int number;
    enum { STREAM_SHARED, STREAM_OWNED, STREAM_BORROWED } kind;
    bool is_released;

    uint64_t queued;    // commands
    uint64_t completed; // how many of them are known to have run
    uint64_t last_call; // the latest that calls the host, and so may take any time
    struct mark *marks, *last_mark, *spare_marks;
    struct point waited[REMEMBERED_WAITS]; // for other streams, by their numbers

    struct op *pending, *last_pending; // in flight, oldest first
    int pending_count, ops_since_poll;
    struct outcome unclaimed; // the first failure of an op that nobody waits for

    struct future *watched; // those with a notice to give
    bool has_watcher;

    struct timed_command *timed, *last_timed; // in flight; the last stays set once they have run
    struct stream *next_timed;
};

// What a tg_stream names.
struct stream_handle {
    struct object object;
    struct stream *stream;
};

// Refuses a thread that is inside a callback, which must not wait for the lock.
static inline tg_status schedule_admits(void)
{
    if (object_is_deferring())
        return FAIL(TG_INVALID, "a callback or a foreign call may not allocate tensors, "
                                "or run or wait for ops");
    return TG_OK;
}

void schedule_lock(void);
void schedule_unlock(void); // then destroys what was released under the lock

// These need the lock.

static inline bool point_reached(struct point point)
{
    return !point.stream || point.sequence <= point.stream->completed;
}

// A stream of the device's pool for work that depends on nothing.
tg_status stream_pick(struct device *device, struct stream **stream);

tg_status stream_after_other(struct stream *stream, struct point point);

// Makes what is queued next wait for `point`. If that is on another kind of device, it waits here.
static inline tg_status stream_after(struct stream *stream, struct point point)
{
    return point.stream == stream || point_reached(point) ? TG_OK
                                                          : stream_after_other(stream, point);
}

static inline tg_status node_enqueue(struct node *node, struct stream *stream)
{
    struct device *device = stream->device;
    if (node->class->enqueue)
        return node->class->enqueue(node, stream->native);
    if (node->command.kind == COMMAND_NOTHING)
        return TG_OK;
    return device->class->enqueue(device, stream->native, &node->command);
}

// Makes sure that an event follows the point at once, or soon after.
tg_status point_mark(struct point point);

// Retires most of the ops that have ended, without waiting.
void stream_poll(struct stream *stream);
void device_poll(struct device *device); // also marks the end of each stream

// These take the lock.

// Waits for the point and retires the ops up to it. TG_TIMEOUT sets no message. A finite wait
// sleeps between looks; one of INFINITY leaves the waiting to the device.
tg_status point_wait(struct point point, double seconds);

// Waits for all that is queued on the device.
tg_status device_wait(struct device *device);

#endif
