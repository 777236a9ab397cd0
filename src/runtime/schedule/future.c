// Futures, and the threads that notify when their ops end.
//
// A stream has a watcher only while some future on it has a notification to give, so a program that
// only waits starts no thread.
#include "base/memory.h"
#include "runtime/schedule/op.h"

#include <errno.h>
#include <float.h>
#include <sys/eventfd.h>
#include <tegula/future.h>
#include <unistd.h>

struct notification {
    void (*function)(tg_status status, void *data);
    void *data;
};

struct future {
    struct object object;
    struct op *op;
    atomic_bool is_observed; // its status has reached the caller

    // The device's lock guards the rest.
    int fd; // or -1
    struct notification notification;
    bool is_watched, had_notification;
    struct future *next_watched;
};

// Whose lock guards the future. An op of no parts has none of its own.
static const struct device *device_of(const struct future *future)
{
    const struct stream *stream = future->op->pending.point.stream;
    return stream ? stream->device : EVERY_DEVICE;
}

static void destroy_future(struct object *object)
{
    struct future *future = (struct future *)object;
    struct op *op = future->op;
    if (!future->is_observed && (!op->has_ended || op->outcome.status != TG_OK)) {
        device_lock(device_of(future));
        op_abandon(op);
        device_unlock(device_of(future));
    }
    if (future->fd >= 0)
        close(future->fd);
    op_release(op);
    block_free(future, sizeof *future);
}

static tg_status start(struct op *op, struct future **started)
{
    struct future *future = block_allocate(sizeof *future);
    if (!future)
        return TG_OUT_OF_MEMORY;
    tg_status status = op_submit(op, true);
    if (status != TG_OK) {
        block_free(future, sizeof *future);
        return status;
    }
    object_init(&future->object, destroy_future);
    future->op = op;
    future->fd = -1;
    *started = future;
    return TG_OK;
}

tg_future tg_async(tg_op op)
{
    struct op *taken;
    struct future *future = NULL;
    tg_status status = op_take(op, &taken);
    if (status == TG_OK)
        status = start(taken, &future);
    if (status == TG_OK)
        return (tg_future){handle_create(HANDLE_FUTURE, &future->object)};
    tg_future failed = {handle_failure(status)};
    op_release(taken);
    return failed;
}

static tg_status future_get(tg_future handle, struct future **future)
{
    struct object *object;
    tg_status status = handle_get(handle.id, HANDLE_FUTURE, &object);
    *future = (struct future *)object;
    return status;
}

tg_status tg_wait_for(tg_future future, double seconds)
{
    if (isnan(seconds))
        return FAIL(TG_INVALID, "tg_wait_for: the time limit is not a number");
    struct future *found;
    TRY(future_get(future, &found));
    tg_status status = op_wait(found->op, fmax(seconds, 0));
    if (found->op->has_ended && status == found->op->outcome.status)
        found->is_observed = true;
    object_release(&found->object);
    return status;
}

tg_status tg_wait(tg_future future)
{
    return tg_wait_for(future, INFINITY);
}

bool tg_poll(tg_future future)
{
    struct future *found;
    if (future_get(future, &found) != TG_OK)
        return true;
    if (!found->op->has_ended)
        (void)point_wait(found->op->pending.point, 0); // a failure ends the op, and is its status
    bool has_ended = found->op->has_ended;
    object_release(&found->object);
    return has_ended;
}

// Under the lock: removes the earliest watched future whose op has ended, if there is one.
static struct future *take_ended(struct stream *stream, struct point *earliest)
{
    struct future **first = &stream->watched;
    for (struct future **link = first; *link; link = &(*link)->next_watched)
        if ((*link)->op->pending.point.sequence < (*first)->op->pending.point.sequence)
            first = link;
    struct future *future = *first;
    // An earlier op may come to be watched during the wait, so that is for the oldest in flight.
    *earliest = stream->pending ? stream->pending->point : (struct point){0};
    if (!future || !future->op->has_ended)
        return NULL;
    *first = future->next_watched;
    future->is_watched = false;
    return future;
}

static void give_notification(struct future *future, int fd, struct notification notification)
{
    if (fd >= 0)
        eventfd_write(fd, 1);
    if (notification.function) {
        future->is_observed = true;
        notification.function(outcome_status(&future->op->outcome), notification.data);
    }
}

static void *watch_stream(void *argument)
{
    struct stream *stream = argument;
    // The CUDA driver would spin; a finite limit makes the wait sleep instead.
    double patience = stream->device->info.is_cuda ? DBL_MAX : INFINITY;
    for (bool is_needed = true; is_needed;) {
        struct point earliest;
        device_lock(stream->device);
        struct future *ended = take_ended(stream, &earliest);
        int fd = ended ? ended->fd : -1;
        struct notification notification = ended ? ended->notification : (struct notification){0};
        is_needed = stream->has_watcher = stream->watched != NULL;
        device_unlock(stream->device);
        if (ended) {
            give_notification(ended, fd, notification);
            object_release(&ended->object);
        } else {
            (void)point_wait(earliest, patience); // a failure ends the ops, and is their status
        }
    }
    return NULL;
}

// Under the lock, for an op that has not ended.
static tg_status watch(struct future *future)
{
    struct stream *stream = future->op->pending.point.stream;
    if (future->is_watched)
        return TG_OK;
    if (!stream->has_watcher)
        TRY(thread_start(watch_stream, stream));
    stream->has_watcher = true;
    object_retain(&future->object);
    future->is_watched = true;
    future->next_watched = stream->watched;
    stream->watched = future;
    return TG_OK;
}

static tg_status open_fd(struct future *future)
{
    bool has_ended = future->op->has_ended;
    if (!has_ended)
        TRY(watch(future));
    future->fd = fault_point() ? -1 : eventfd(has_ended, EFD_CLOEXEC | EFD_NONBLOCK);
    if (future->fd < 0)
        return FAIL(TG_IO_ERROR, "cannot open a file descriptor for the future (error %d)", errno);
    return TG_OK;
}

tg_status tg_future_fd(tg_future future, int *fd)
{
    if (!fd)
        return FAIL(TG_INVALID, "tg_future_fd: 'fd' is NULL");
    struct future *found;
    TRY(thread_may_lock());
    TRY(future_get(future, &found));
    device_lock(device_of(found));
    tg_status status = found->fd < 0 ? open_fd(found) : TG_OK;
    *fd = found->fd;
    device_unlock(device_of(found));
    object_release(&found->object);
    return status;
}

// Under the lock. Sets `*is_due` if the op has ended, and the caller is to give the notification.
static tg_status set_notification(struct future *future, struct notification notification,
                                  bool *is_due)
{
    if (future->had_notification)
        return FAIL(TG_INVALID, "tg_future_notify: this future has a function already");
    *is_due = future->op->has_ended;
    if (!*is_due) {
        TRY(watch(future));
        future->notification = notification;
    }
    future->had_notification = true;
    return TG_OK;
}

tg_status tg_future_notify(tg_future future, void (*function)(tg_status status, void *data),
                           void *data)
{
    if (!function)
        return FAIL(TG_INVALID, "tg_future_notify: 'function' is NULL");
    struct future *found;
    TRY(thread_may_lock());
    TRY(future_get(future, &found));
    struct notification notification = {function, data};
    bool is_due = false;
    device_lock(device_of(found));
    tg_status status = set_notification(found, notification, &is_due);
    device_unlock(device_of(found));
    if (is_due)
        give_notification(found, -1, notification);
    object_release(&found->object);
    return status;
}
