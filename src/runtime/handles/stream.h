// Streams, and what is known of their progress.
//
// A launch records no event. Events are recorded only when something has to wait, and now and then
// to retire ops.
#ifndef TEGULA_RUNTIME_HANDLES_STREAM_H
#define TEGULA_RUNTIME_HANDLES_STREAM_H

#include "runtime/handles/locks.h"

#include <math.h>

enum { REMEMBERED_WAITS = 8, CHAIN_BITS = 4 };

// A place in a stream's order: after that many commands.
struct point {
    struct stream *stream;
    uint64_t sequence;
};

// Something to do, under the device's lock, once a stream has reached a point.
struct pending {
    struct point point;
    void (*retire)(struct pending *pending, tg_status status); // the status is the stream's
    struct pending *next;
};

// It lasts for ever, so a point never dangles; a released one is reused.
struct stream {
    struct device *device;
    struct device_stream *native;
    struct stream *next; // of the device
    int number;
    enum { STREAM_SHARED, STREAM_OWNED, STREAM_BORROWED } kind;
    bool is_released;

    uint64_t queued;            // commands
    _Atomic uint64_t completed; // how many of them are known to have run; needs no lock to read
    uint64_t last_call;         // the latest that calls the host, and so may take any time
    struct recorded_event *events, *last_event, *spare_events;
    struct point waited[REMEMBERED_WAITS]; // for other streams, by their numbers

    struct pending *pending, *last_pending; // in flight, oldest first
    int pending_count, ops_since_poll;
    struct outcome unclaimed;         // the first failure of an op that nobody waits for
    struct failure *_Atomic failures; // all of those, latest first: see schedule/taint.h
    uint64_t chain_ends[1 << CHAIN_BITS];

    struct future *watched; // those with a notification to give
    bool has_watcher;

    uint64_t last_timed; // the latest command that is timed for the trace
};

// What a tg_stream names.
struct stream_handle {
    struct object object;
    struct stream *stream;
};

// CUDA's default stream cannot be captured, so a launch on it asks the driver nothing.
static inline bool stream_is_captured(const struct stream *stream)
{
    return stream->kind == STREAM_BORROWED && stream->native &&
           stream->device->class->stream_is_captured(stream->device, stream->native);
}

static inline bool point_reached(struct point point)
{
    return !point.stream || point.sequence <= point.stream->completed;
}

// These need the locks of their streams' devices.

static inline void stream_add_pending(struct pending *pending) // whose point is the stream's end
{
    struct stream *stream = pending->point.stream;
    *(stream->pending ? &stream->last_pending->next : &stream->pending) = pending;
    stream->last_pending = pending;
    stream->pending_count++;
}

tg_status stream_after_other(struct stream *stream, struct point point);

// Makes what is queued next wait for `point`. If that is on another kind of device, it waits here.
static inline tg_status stream_after(struct stream *stream, struct point point)
{
    return point.stream == stream || point_reached(point) ? TG_OK
                                                          : stream_after_other(stream, point);
}

// Makes sure that an event follows the point at once, or soon after.
tg_status point_record_event(struct point point);

// Retires most of the ops that have ended, without waiting.
void stream_poll(struct stream *stream);
void device_poll(struct device *device); // also records an event at the end of each stream

// These take the locks.

// Waits for the point and retires the ops up to it. TG_TIMEOUT sets no message. A finite wait
// sleeps between looks; one of INFINITY leaves the waiting to the device.
tg_status point_wait(struct point point, double seconds);

// Waits for all that is queued on the device.
tg_status device_wait(struct device *device);
tg_status stream_wait_all(struct stream *stream);

// Streams join the list at its head and never leave, so it can be walked without the lock.
struct stream *device_first_stream(const struct device *device);

// Set while some memory of one device, before it is freed, waits for a stream of another.
extern __attribute__((visibility("hidden"))) atomic_bool devices_await_others;
void devices_collect(void); // frees such memory, if its commands have run

// If set, it is called before and after a wait that may block.
extern __attribute__((visibility("hidden"))) void (*wait_observer)(bool has_ended);

#endif
