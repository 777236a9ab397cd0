// Tracks how far each stream has run, orders streams against each other, and retires their ops.
#include "runtime/handles/stream.h"

#include "base/memory.h"
#include "runtime/handles/state.h"

#include <time.h>

struct recorded_event {
    struct device_event *native;
    uint64_t sequence;
    int users; // the stream until the event is passed, and each thread that waits for it
    struct recorded_event *next;
};

atomic_bool devices_await_others;
void (*wait_observer)(bool has_ended);

static void event_release(struct stream *stream, struct recorded_event *event)
{
    if (--event->users == 0) {
        event->next = stream->spare_events;
        stream->spare_events = event;
    }
}

static tg_status add_spare_event(struct stream *stream)
{
    struct recorded_event *event = memory_allocate(sizeof *event);
    if (!event)
        return FAIL_OUT_OF_MEMORY();
    tg_status status = stream->device->class->event_create(stream->device, &event->native);
    if (status == TG_OK)
        stream->spare_events = event;
    else
        memory_free(event);
    return status;
}

// The first event at or after a point that has not been reached.
static tg_status find_event(struct point point, struct recorded_event **found)
{
    struct stream *stream = point.stream;
    if (stream->events && stream->last_event->sequence >= point.sequence) {
        *found =
            stream->last_event->sequence == point.sequence ? stream->last_event : stream->events;
        while ((*found)->sequence < point.sequence)
            *found = (*found)->next;
        return TG_OK;
    }
    if (!stream->spare_events)
        TRY(add_spare_event(stream));
    struct recorded_event *event = stream->spare_events;
    TRY(stream->device->class->event_record(stream->device, event->native, stream->native));
    stream->spare_events = event->next;
    *event =
        (struct recorded_event){.native = event->native, .sequence = stream->queued, .users = 1};
    *(stream->events ? &stream->last_event->next : &stream->events) = event;
    *found = stream->last_event = event;
    return TG_OK;
}

tg_status point_record_event(struct point point)
{
    struct recorded_event *event;
    return point_reached(point) ? TG_OK : find_event(point, &event);
}

// The stream has run that far; or else it is drained, and `status` says what went wrong.
static void advance(struct stream *stream, uint64_t sequence, tg_status status)
{
    if (sequence <= stream->completed)
        return;
    while (stream->events && stream->events->sequence <= sequence) {
        struct recorded_event *event = stream->events;
        stream->events = event->next;
        event_release(stream, event);
    }
    while (stream->pending && stream->pending->point.sequence <= sequence) {
        struct pending *pending = stream->pending;
        stream->pending = pending->next;
        stream->pending_count--;
        pending->retire(pending, status);
    }
    stream->completed = sequence; // only now, so whoever sees it also sees the ops' failures
    if (stream->device->state->pending_free)
        stream->device->state->collect(stream->device);
}

void devices_collect(void)
{
    if (!devices_await_others || !atomic_exchange(&devices_await_others, false))
        return;
    for (int i = 0; i < devices_count(); i++) {
        struct device *device = device_numbered(i);
        device_lock(device);
        if (device->state->pending_free)
            device->state->collect(device);
        device_unlock(device);
    }
}

// When the driver will not say what has run, only draining makes it safe to reuse memory.
static tg_status drain_on_failure(struct stream *stream, tg_status status)
{
    if (status != TG_OK && status != TG_TIMEOUT)
        stream->device->class->stream_drain(stream->device, stream->native);
    return status;
}

static tg_status look_at(struct stream *stream, const struct recorded_event *event, bool block)
{
    struct device *device = stream->device;
    return drain_on_failure(stream, device->class->event_wait(device, event->native, block));
}

// Each look costs a call to the driver, so the steps between them grow.
void stream_poll(struct stream *stream)
{
    for (long step = 1; stream->events; step *= 4) {
        const struct recorded_event *event = stream->events;
        for (long i = 1; i < step && event->next; i++)
            event = event->next;
        tg_status status = look_at(stream, event, false);
        if (status == TG_TIMEOUT)
            return;
        advance(stream, event->sequence, status);
    }
}

void device_poll(struct device *device)
{
    for (struct stream *stream = device->state->streams; stream; stream = stream->next) {
        struct point end = {stream, stream->queued};
        if (point_reached(end) || stream_is_captured(stream))
            continue;
        (void)point_record_event(end); // without it, less is learnt
        stream_poll(stream);
    }
}

tg_status stream_after_other(struct stream *stream, struct point point)
{
    struct point *waited = &stream->waited[point.stream->number % REMEMBERED_WAITS];
    if (waited->stream == point.stream && waited->sequence >= point.sequence)
        return TG_OK;
    struct recorded_event *event;
    TRY(find_event(point, &event));
    if (point.stream->device->class == stream->device->class)
        TRY(stream->device->class->stream_wait(stream->device, stream->native, event->native));
    else
        TRY(look_at(point.stream, event, true));
    *waited = (struct point){point.stream, event->sequence};
    return TG_OK;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static tg_status wait_for_event(struct stream *stream, const struct recorded_event *event,
                                double seconds)
{
    if (isinf(seconds))
        return look_at(stream, event, true);
    for (double start = seconds_now();;) {
        tg_status status = look_at(stream, event, false);
        double spent = seconds_now() - start;
        if (status != TG_TIMEOUT || spent >= seconds)
            return status;
        // Oversleeping costs an eighth of the wait at most, and never more than a millisecond.
        double pause = fmin(fmin(spent / 8, 1e-3), seconds - spent);
        nanosleep(&(struct timespec){.tv_nsec = (long)(pause * 1e9)}, NULL);
    }
}

static void observe_wait(double seconds, bool has_ended)
{
    if (wait_observer && seconds > 0)
        wait_observer(has_ended);
}

// Under the lock, which it gives up while it waits.
static tg_status wait_and_advance(struct point point, double seconds)
{
    struct stream *stream = point.stream;
    struct recorded_event *event = NULL;
    tg_status status = find_event(point, &event);
    if (event)
        event->users++;
    object_defer_begin(); // a destructor could overwrite the message
    device_unlock(stream->device);

    observe_wait(seconds, false);
    status = event ? wait_for_event(stream, event, seconds) : drain_on_failure(stream, status);
    observe_wait(seconds, true);

    device_lock(stream->device);
    object_defer_end(true);
    if (status != TG_TIMEOUT)
        advance(stream, event ? event->sequence : point.sequence, status);
    if (event)
        event_release(stream, event);
    return status;
}

tg_status point_wait(struct point point, double seconds)
{
    TRY(thread_may_lock());
    if (!point.stream)
        return TG_OK;
    device_lock(point.stream->device);
    tg_status status = point_reached(point) ? TG_OK : wait_and_advance(point, seconds);
    device_unlock(point.stream->device);
    devices_collect();
    return status;
}

tg_status stream_wait_all(struct stream *stream)
{
    device_lock(stream->device);
    bool is_captured = !stream->is_released && stream_is_captured(stream);
    // Others may have queued work on a stream whose native handle they hold.
    if (stream->kind != STREAM_SHARED && !stream->is_released && !is_captured)
        stream->queued++;
    struct point end = {stream, stream->queued};
    device_unlock(stream->device);
    if (is_captured)
        return FAIL(TG_INVALID, "a stream cannot be waited for while it is being captured");
    return point_wait(end, INFINITY);
}

struct stream *device_first_stream(const struct device *device)
{
    device_lock(device);
    struct stream *first = device->state->streams;
    device_unlock(device);
    return first;
}

tg_status device_wait(struct device *device)
{
    TRY(thread_may_lock());
    tg_status first_failure = TG_OK;
    for (struct stream *stream = device_first_stream(device); stream; stream = stream->next) {
        tg_status status = stream_wait_all(stream);
        if (first_failure == TG_OK)
            first_failure = status;
    }
    return first_failure;
}
