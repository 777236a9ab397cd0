// Tracks how far each stream has run, orders streams against each other, and retires their ops.
#include "runtime/schedule/stream.h"

#include "base/memory.h"
#include "runtime/handles/state.h"
#include "runtime/memory/storage.h"
#include "runtime/schedule/captured.h"
#include "runtime/trace/trace.h"

#include <pthread.h>
#include <tegula/interop.h>
#include <time.h>

struct mark {
    struct device_event *event;
    uint64_t sequence;
    int users; // the stream until the mark is passed, and each thread that waits for it
    struct mark *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int stream_count;

HOT void schedule_lock(void)
{
    object_defer_begin();
    pthread_mutex_lock(&lock);
}

HOT void schedule_unlock(void)
{
    pthread_mutex_unlock(&lock);
    object_defer_end(true);
}

static void mark_release(struct stream *stream, struct mark *mark)
{
    if (--mark->users == 0) {
        mark->next = stream->spare_marks;
        stream->spare_marks = mark;
    }
}

static tg_status add_spare_mark(struct stream *stream)
{
    struct mark *mark = memory_allocate(sizeof *mark);
    if (!mark)
        return FAIL_OUT_OF_MEMORY();
    tg_status status = stream->device->class->event_create(stream->device, &mark->event);
    if (status == TG_OK)
        stream->spare_marks = mark;
    else
        memory_free(mark);
    return status;
}

// The first mark at or after a point that has not been reached.
static tg_status find_mark(struct point point, struct mark **found)
{
    struct stream *stream = point.stream;
    if (stream->marks && stream->last_mark->sequence >= point.sequence) {
        *found = stream->last_mark->sequence == point.sequence ? stream->last_mark : stream->marks;
        while ((*found)->sequence < point.sequence)
            *found = (*found)->next;
        return TG_OK;
    }
    if (!stream->spare_marks)
        TRY(add_spare_mark(stream));
    struct mark *mark = stream->spare_marks;
    TRY(stream->device->class->event_record(stream->device, mark->event, stream->native));
    stream->spare_marks = mark->next;
    *mark = (struct mark){.event = mark->event, .sequence = stream->queued, .users = 1};
    *(stream->marks ? &stream->last_mark->next : &stream->marks) = mark;
    *found = stream->last_mark = mark;
    return TG_OK;
}

tg_status point_mark(struct point point)
{
    struct mark *mark;
    return point_reached(point) ? TG_OK : find_mark(point, &mark);
}

// The stream has run that far; or else it is drained, and `status` says what went wrong.
static void advance(struct stream *stream, uint64_t sequence, tg_status status)
{
    if (sequence <= stream->completed)
        return;
    stream->completed = sequence;
    while (stream->marks && stream->marks->sequence <= sequence) {
        struct mark *mark = stream->marks;
        stream->marks = mark->next;
        mark_release(stream, mark);
    }
    while (stream->pending && stream->pending->point.sequence <= sequence) {
        struct op *op = stream->pending;
        stream->pending = op->next_pending;
        stream->pending_count--;
        op_retire(op, status);
    }
    trace_collect(stream, status);
    storage_collect();
}

// When the driver will not say what has run, only draining makes it safe to reuse memory.
static tg_status drain_on_failure(struct stream *stream, tg_status status)
{
    if (status != TG_OK && status != TG_TIMEOUT)
        stream->device->class->stream_drain(stream->device, stream->native);
    return status;
}

static tg_status look_at(struct stream *stream, const struct mark *mark, bool block)
{
    struct device *device = stream->device;
    return drain_on_failure(stream, device->class->event_wait(device, mark->event, block));
}

// Each look costs a call to the driver, so the steps between them grow.
void stream_poll(struct stream *stream)
{
    for (long step = 1; stream->marks; step *= 4) {
        const struct mark *mark = stream->marks;
        for (long i = 1; i < step && mark->next; i++)
            mark = mark->next;
        tg_status status = look_at(stream, mark, false);
        if (status == TG_TIMEOUT)
            return;
        advance(stream, mark->sequence, status);
    }
}

void device_poll(struct device *device)
{
    for (struct stream *stream = device->state->streams; stream; stream = stream->next) {
        (void)point_mark((struct point){stream, stream->queued}); // without it, less is learnt
        stream_poll(stream);
    }
}

tg_status stream_after_other(struct stream *stream, struct point point)
{
    struct point *waited = &stream->waited[point.stream->number % REMEMBERED_WAITS];
    if (waited->stream == point.stream && waited->sequence >= point.sequence)
        return TG_OK;
    struct mark *mark;
    TRY(find_mark(point, &mark));
    if (point.stream->device->class == stream->device->class)
        TRY(stream->device->class->stream_wait(stream->device, stream->native, mark->event));
    else
        TRY(look_at(point.stream, mark, true));
    *waited = (struct point){point.stream, mark->sequence};
    return TG_OK;
}

static tg_status wait_for_mark(struct stream *stream, const struct mark *mark, double seconds)
{
    if (isinf(seconds))
        return look_at(stream, mark, true);
    for (double start = observe_clock();;) {
        tg_status status = look_at(stream, mark, false);
        double spent = 1e-6 * (observe_clock() - start);
        if (status != TG_TIMEOUT || spent >= seconds)
            return status;
        // Oversleeping costs an eighth of the wait at most, and never more than a millisecond.
        double pause = fmin(fmin(spent / 8, 1e-3), seconds - spent);
        nanosleep(&(struct timespec){.tv_nsec = (long)(pause * 1e9)}, NULL);
    }
}

tg_status point_wait(struct point point, double seconds)
{
    TRY(schedule_admits());
    schedule_lock();
    if (point_reached(point)) {
        schedule_unlock();
        return TG_OK;
    }
    struct stream *stream = point.stream;
    struct mark *mark = NULL;
    tg_status status = find_mark(point, &mark);
    if (mark)
        mark->users++;
    pthread_mutex_unlock(&lock);

    struct range range = seconds > 0 ? range_begin("wait", NULL) : (struct range){0};
    status = mark ? wait_for_mark(stream, mark, seconds) : drain_on_failure(stream, status);
    range_end(&range);

    pthread_mutex_lock(&lock);
    if (status != TG_TIMEOUT)
        advance(stream, mark ? mark->sequence : point.sequence, status);
    if (mark)
        mark_release(stream, mark);
    schedule_unlock();
    return status;
}

static tg_status stream_wait_all(struct stream *stream)
{
    schedule_lock();
    if (!stream->is_released && stream_is_captured(stream)) {
        schedule_unlock();
        return FAIL(TG_INVALID, "a stream cannot be waited for while it is being captured");
    }
    // Others may have queued work on a stream whose native handle they hold.
    if (stream->kind != STREAM_SHARED && !stream->is_released)
        stream->queued++;
    struct point end = {stream, stream->queued};
    schedule_unlock();
    return point_wait(end, INFINITY);
}

// Streams join the list at its head and never leave, so it can be walked without the lock.
static struct stream *first_stream(const struct device *device)
{
    schedule_lock();
    struct stream *first = device->state->streams;
    schedule_unlock();
    return first;
}

tg_status device_wait(struct device *device)
{
    TRY(schedule_admits());
    tg_status first_failure = TG_OK;
    for (struct stream *stream = first_stream(device); stream; stream = stream->next) {
        tg_status status = stream_wait_all(stream);
        if (first_failure == TG_OK)
            first_failure = status;
    }
    return first_failure;
}

// Forgets the stream's unclaimed failure, and gives it unless `status` is a failure already.
static tg_status claim_failure(struct stream *stream, tg_status status)
{
    schedule_lock();
    if (status == TG_OK)
        status = outcome_status(&stream->unclaimed);
    outcome_clear(&stream->unclaimed);
    schedule_unlock();
    return status;
}

tg_status tg_device_sync(tg_device device)
{
    struct device *found;
    TRY(device_get(device, &found));
    TRY(schedule_admits());
    tg_status status = device_wait(found);
    for (struct stream *stream = first_stream(found); stream; stream = stream->next)
        status = claim_failure(stream, status);
    return status == TG_OK ? captured_sync(found) : status;
}

static tg_status add_stream(struct device *device, unsigned kind, struct stream **added)
{
    struct stream *stream = memory_allocate(sizeof *stream);
    if (!stream)
        return FAIL_OUT_OF_MEMORY();
    tg_status status =
        kind == STREAM_BORROWED ? TG_OK : device->class->stream_create(device, &stream->native);
    if (status != TG_OK) {
        memory_free(stream);
        return status;
    }
    stream->device = device;
    stream->kind = kind;
    stream->number = stream_count++;
    stream->next = device->state->streams;
    *added = device->state->streams = stream;
    return TG_OK;
}

tg_status stream_pick(struct device *device, struct stream **stream)
{
    struct device_state *state = device->state;
    for (int i = 0; i < state->shared_count; i++) {
        *stream = state->shared_streams[i];
        if ((*stream)->completed == (*stream)->queued)
            return TG_OK;
    }
    if (state->shared_count < POOL_STREAMS) {
        TRY(add_stream(device, STREAM_SHARED, stream));
        state->shared_streams[state->shared_count++] = *stream;
        return TG_OK;
    }
    for (int i = 0; i < POOL_STREAMS; i++) {
        state->next_shared = (state->next_shared + 1) % POOL_STREAMS;
        *stream = state->shared_streams[state->next_shared];
        if ((*stream)->last_call <= (*stream)->completed)
            break;
    }
    return TG_OK;
}

static void destroy_stream_handle(struct object *object)
{
    struct stream_handle *handle = (struct stream_handle *)object;
    schedule_lock();
    handle->stream->is_released = true;
    struct point end = {handle->stream, handle->stream->queued};
    schedule_unlock();
    if (end.stream->kind == STREAM_BORROWED) // its owner may destroy it next
        (void)point_wait(end, INFINITY);     // a failure is the ops' to report
    memory_free(handle);
}

static tg_status open_stream(struct device *device, unsigned kind, struct stream **opened)
{
    for (struct stream *stream = device->state->streams; stream; stream = stream->next) {
        if (stream->is_released && stream->kind == kind && stream->completed == stream->queued) {
            stream->is_released = false;
            for (int i = 0; i < REMEMBERED_WAITS; i++)
                stream->waited[i] = (struct point){0};
            *opened = stream;
            return TG_OK;
        }
    }
    return add_stream(device, kind, opened);
}

static tg_status create_stream(tg_device on, unsigned kind, void *native, uint64_t *id)
{
    struct device *device;
    TRY(device_get(on, &device));
    TRY(schedule_admits());
    if (kind == STREAM_BORROWED && !device->info.is_cuda)
        return FAIL(TG_INVALID, "tg_stream_borrow: %s has no CUDA streams", device->info.name);
    struct stream_handle *handle = memory_allocate(sizeof *handle);
    if (!handle)
        return FAIL_OUT_OF_MEMORY();
    schedule_lock();
    tg_status status = open_stream(device, kind, &handle->stream);
    if (status == TG_OK && kind == STREAM_BORROWED)
        handle->stream->native = native;
    schedule_unlock();
    if (status != TG_OK) {
        memory_free(handle);
        return status;
    }
    object_init(&handle->object, destroy_stream_handle);
    *id = handle_create(HANDLE_STREAM, &handle->object);
    return TG_OK;
}

tg_stream tg_stream_create(tg_device device)
{
    uint64_t id = 0;
    tg_status status = create_stream(device, STREAM_OWNED, NULL, &id);
    return (tg_stream){status == TG_OK ? id : handle_failure(status)};
}

tg_stream tg_stream_borrow(tg_device device, void *cuda_stream)
{
    uint64_t id = 0;
    tg_status status = create_stream(device, STREAM_BORROWED, cuda_stream, &id);
    return (tg_stream){status == TG_OK ? id : handle_failure(status)};
}

tg_status tg_stream_native(tg_stream stream, void **cuda_stream)
{
    if (!cuda_stream)
        return FAIL(TG_INVALID, "tg_stream_native: 'cuda_stream' is NULL");
    struct object *object;
    TRY(handle_get(stream.id, HANDLE_STREAM, &object));
    const struct stream *found = ((struct stream_handle *)object)->stream;
    *cuda_stream = found->device->info.is_cuda ? found->native : NULL;
    object_release(object);
    return TG_OK;
}

static tg_status report_stream(tg_stream stream, bool waits)
{
    TRY(schedule_admits());
    struct object *object;
    TRY(handle_get(stream.id, HANDLE_STREAM, &object));
    struct stream *found = ((struct stream_handle *)object)->stream;
    tg_status status = waits ? stream_wait_all(found) : TG_OK;
    if (found->unclaimed.status != TG_OK)
        status = claim_failure(found, status);
    object_release(object);
    return status;
}

tg_status tg_stream_sync(tg_stream stream)
{
    return report_stream(stream, true);
}

tg_status tg_stream_check(tg_stream stream)
{
    return report_stream(stream, false);
}
