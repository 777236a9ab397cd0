// Times commands for the trace, with a stamp before and after each. The device's lock guards it.
#include "device/stamp.h"
#include "runtime/handles/state.h"
#include "runtime/trace/trace.h"

#include <stdio.h>

struct timed_command {
    struct pending pending;
    uint64_t flow;
    double submitted;
    struct stamp stamps[2];
    struct command commands[2]; // that set them
    bool is_whole;              // both stamps were queued
    char name[SPAN_NAME_SIZE];
};

// A GPU tells only the time between two stamps, and as a float. So each command is measured from
// the end of the one collected before it.
static struct {
    struct stamp stamp;
    double time;
} references[MAX_DEVICES];

static bool enqueue_stamp(struct stream *stream, struct timed_command *timed, int which)
{
    struct device *device = stream->device;
    timed->commands[which] = stamp_command(&timed->stamps[which]);
    return device->class->enqueue(device, stream->native, &timed->commands[which]) == TG_OK;
}

static void destroy_timed(struct device *device, struct timed_command *timed)
{
    for (int i = 0; i < COUNT_OF(timed->stamps); i++)
        stamp_destroy(device, &timed->stamps[i]);
    memory_free(timed);
}

static tg_status measure(struct device *device, struct timed_command *timed, struct span *span)
{
    double gap = 0, length = 0;
    TRY(stamp_interval(device, &timed->stamps[0], &timed->stamps[1], &length));
    span->length = 1e6 * length;
    span->start = 1e-3 * (double)timed->stamps[0].nanoseconds;
    if (!device->info.is_cuda)
        return TG_OK;
    int number = device_number(device);
    struct stamp old = references[number].stamp;
    if (old.event)
        TRY(stamp_interval(device, &old, &timed->stamps[0], &gap));
    span->start = references[number].time + 1e6 * gap;
    references[number].time = span->start + span->length;
    references[number].stamp = timed->stamps[1];
    timed->stamps[1] = old;
    return TG_OK;
}

static void retire_timed(struct pending *pending, tg_status status)
{
    struct timed_command *timed = (struct timed_command *)pending;
    const struct stream *stream = pending->point.stream;
    struct span span = {.stream = stream, .submitted = timed->submitted, .flow = timed->flow};
    if (status == TG_OK && timed->is_whole && measure(stream->device, timed, &span) == TG_OK)
        trace_add(timed->name, span);
    destroy_timed(stream->device, timed);
}

// NULL if it cannot be timed, which must not keep it from running.
static struct timed_command *begin_timing(struct stream *stream, const char *name)
{
    static _Atomic uint64_t flows;
    struct timed_command *timed = memory_allocate(sizeof *timed);
    if (!timed)
        return NULL;
    bool is_made = stamp_create(stream->device, &timed->stamps[0]) == TG_OK &&
                   stamp_create(stream->device, &timed->stamps[1]) == TG_OK;
    (void)snprintf(timed->name, sizeof timed->name, "%s", name);
    timed->flow = ++flows;
    timed->submitted = observe_clock();
    if (!is_made || !enqueue_stamp(stream, timed, 0)) {
        destroy_timed(stream->device, timed);
        return NULL;
    }
    timed->pending = (struct pending){{stream, stream->queued}, retire_timed, NULL};
    stream_add_pending(&timed->pending);
    stream->last_timed = stream->queued;
    return timed;
}

void trace_begin_command(struct traced_command *traced, struct stream *stream, const char *label,
                         const char *name)
{
    if (stream->device->info.is_cuda)
        trace_precede_driver();
    (void)snprintf(traced->name, sizeof traced->name, "%s%s%s", label ? label : "",
                   label ? ": " : "", name);
    traced->range = range_begin("queue", traced->name);
    traced->timed =
        traced->range.observers & OBSERVER_TRACE ? begin_timing(stream, traced->name) : NULL;
}

tg_status trace_end_command(struct traced_command *traced, tg_status status)
{
    struct timed_command *timed = traced->timed;
    if (timed && status == TG_OK) {
        timed->is_whole = enqueue_stamp(timed->pending.point.stream, timed, 1);
        traced->range.flow = timed->flow;
    }
    range_end(&traced->range);
    return status;
}

void trace_wait(double seconds)
{
    for (int i = 0; i < devices_count(); i++) {
        const struct device *device = device_numbered(i);
        for (struct stream *stream = device_first_stream(device); stream; stream = stream->next) {
            device_lock(device);
            struct point end = {stream, stream->last_timed};
            device_unlock(device);
            (void)point_wait(end, seconds);
        }
    }
}
