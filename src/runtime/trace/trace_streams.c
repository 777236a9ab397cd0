// Times commands for the trace, with a stamp before and after each. The schedule's lock guards it.
#include "device/stamp.h"
#include "runtime/handles/state.h"
#include "runtime/trace/trace.h"

#include <stdio.h>

struct timed_command {
    struct timed_command *next;
    uint64_t sequence, flow;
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

static struct stream *timed_streams; // all that ever had a timed command, linked by `next_timed`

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

// NULL if it cannot be timed, which must not keep it from running.
static struct timed_command *begin_timing(struct stream *stream, const char *name)
{
    static uint64_t flows;
    struct timed_command *timed = memory_allocate(sizeof *timed);
    if (!timed)
        return NULL;
    bool is_made = stamp_create(stream->device, &timed->stamps[0]) == TG_OK &&
                   stamp_create(stream->device, &timed->stamps[1]) == TG_OK;
    (void)snprintf(timed->name, sizeof timed->name, "%s", name);
    timed->sequence = stream->queued;
    timed->flow = ++flows;
    timed->submitted = observe_clock();
    if (!is_made || !enqueue_stamp(stream, timed, 0)) {
        destroy_timed(stream->device, timed);
        return NULL;
    }
    if (!stream->last_timed) {
        stream->next_timed = timed_streams;
        timed_streams = stream;
    }
    *(stream->last_timed && stream->timed ? &stream->last_timed->next : &stream->timed) = timed;
    return stream->last_timed = timed;
}

tg_status trace_enqueue(struct node *node, struct stream *stream)
{
    if (node->command.kind == COMMAND_NOTHING && !node->class->enqueue)
        return TG_OK;
    if (stream->device->info.is_cuda)
        trace_precede_driver();
    char name[SPAN_NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s%s%s", node->label ? node->label->text : "",
                   node->label ? ": " : "", node_name(node));
    struct range range = range_begin("queue", name);
    struct timed_command *timed =
        range.observers & OBSERVER_TRACE ? begin_timing(stream, range.subject) : NULL;
    tg_status status = node_enqueue(node, stream);
    if (timed && status == TG_OK) {
        timed->is_whole = enqueue_stamp(stream, timed, 1);
        range.flow = timed->flow;
    }
    range_end(&range);
    return status;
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

void trace_collect(struct stream *stream, tg_status status)
{
    while (stream->timed && stream->timed->sequence <= stream->completed) {
        struct timed_command *timed = stream->timed;
        stream->timed = timed->next;
        struct span span = {.stream = stream, .submitted = timed->submitted, .flow = timed->flow};
        if (status == TG_OK && timed->is_whole && measure(stream->device, timed, &span) == TG_OK)
            trace_add(timed->name, span);
        destroy_timed(stream->device, timed);
    }
}

// Streams join the list at its head and never leave.
void trace_wait(double seconds)
{
    schedule_lock();
    for (struct stream *stream = timed_streams; stream; stream = stream->next_timed) {
        struct point end = {stream, stream->timed ? stream->last_timed->sequence : 0};
        schedule_unlock();
        (void)point_wait(end, seconds);
        schedule_lock();
    }
    schedule_unlock();
}
