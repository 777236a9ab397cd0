// Makes, reuses and waits for streams, and reports the failures that nobody waited for.
#include "runtime/schedule/streams.h"

#include "runtime/handles/state.h"
#include "runtime/schedule/captured.h"

#include <tegula/interop.h>

enum { CUDA_STREAM_PER_THREAD = 2 };

static atomic_int stream_count;

// Forgets the failure, and gives it unless `status` is a failure already.
static tg_status claim(struct outcome *unclaimed, tg_status status)
{
    if (status == TG_OK)
        status = outcome_status(unclaimed);
    outcome_clear(unclaimed);
    return status;
}

tg_status tg_device_sync(tg_device device)
{
    struct device *found;
    TRY(device_get(device, &found));
    TRY(thread_may_lock());
    tg_status status = device_wait(found);
    device_lock(found);
    status = claim(&found->state->unclaimed, status);
    for (struct stream *stream = found->state->streams; stream; stream = stream->next) {
        status = claim(&stream->unclaimed, status);
        failures_forget(stream, true);
    }
    device_unlock(found);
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
    struct stream *stream = ((struct stream_handle *)object)->stream;
    struct device *device = stream->device;
    device_lock(device);
    stream->is_released = true;
    struct point end = {stream, stream->queued};
    if (device->class->stream_rest)
        device->class->stream_rest(stream->native);
    device_unlock(device);
    if (stream->kind == STREAM_BORROWED) // its owner may destroy it next
        (void)point_wait(end, INFINITY); // a failure is the ops' to report
    memory_free(object);
}

// Nobody waits for a released stream, so only a look shows that its work has ended.
static bool is_free(struct stream *stream, unsigned kind)
{
    if (!stream->is_released || stream->kind != kind)
        return false;
    struct point end = {stream, stream->queued};
    if (kind == STREAM_OWNED && point_record_event(end) == TG_OK)
        stream_poll(stream);
    return point_reached(end);
}

// The failures of its last owner are no concern of the next.
static void hand_on(struct stream *stream)
{
    stream->is_released = false;
    for (int i = 0; i < REMEMBERED_WAITS; i++)
        stream->waited[i] = (struct point){0};
    outcome_record(&stream->device->state->unclaimed, claim(&stream->unclaimed, TG_OK));
    failures_disown(stream);
}

static tg_status open_stream(struct device *device, unsigned kind, struct stream **opened)
{
    for (*opened = device->state->streams; *opened; *opened = (*opened)->next) {
        if (is_free(*opened, kind)) {
            hand_on(*opened);
            return TG_OK;
        }
    }
    return add_stream(device, kind, opened);
}

static tg_status create_stream(tg_device on, unsigned kind, void *native, uint64_t *id)
{
    struct device *device;
    TRY(device_get(on, &device));
    TRY(thread_may_lock());
    if (kind == STREAM_BORROWED && !device->info.is_cuda)
        return FAIL(TG_INVALID, "tg_stream_borrow: %s has no CUDA streams", device->info.name);
    struct stream_handle *handle = memory_allocate(sizeof *handle);
    if (!handle)
        return FAIL_OUT_OF_MEMORY();
    device_lock(device);
    tg_status status = open_stream(device, kind, &handle->stream);
    if (status == TG_OK && kind == STREAM_BORROWED)
        handle->stream->native = native;
    device_unlock(device);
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
    // That handle is another stream in each thread, so it would order nothing between them. CUDA's
    // default stream follows all of those, and they follow it.
    if ((uintptr_t)cuda_stream == CUDA_STREAM_PER_THREAD)
        cuda_stream = NULL;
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
    TRY(thread_may_lock());
    struct object *object;
    TRY(handle_get(stream.id, HANDLE_STREAM, &object));
    struct stream *found = ((struct stream_handle *)object)->stream;
    tg_status status = waits ? stream_wait_all(found) : TG_OK;
    if (found->unclaimed.status != TG_OK) {
        device_lock(found->device);
        status = claim(&found->unclaimed, status);
        failures_forget(found, false);
        device_unlock(found->device);
    }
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
