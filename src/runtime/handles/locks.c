// The locks are taken in the order of the devices' numbers, so only one thread at a time has them
// all.
#include "runtime/handles/locks.h"

#include "base/fork.h"
#include "runtime/handles/state.h"
#include "runtime/handles/stream.h"

static struct {
    _Alignas(64) pthread_mutex_t mutex;
} locks[MAX_DEVICES];

static int locked_count; // by the thread that has them all

static void lock_all(void)
{
    pthread_mutex_lock(&locks[0].mutex);
    for (locked_count = 1; locked_count < devices_count(); locked_count++)
        pthread_mutex_lock(&locks[locked_count].mutex);
}

static void unlock_all(void)
{
    for (int i = locked_count - 1; i >= 0; i--)
        pthread_mutex_unlock(&locks[i].mutex);
}

int locked_devices(void)
{
    return locked_count;
}

HOT void device_lock(const struct device *device)
{
    object_defer_begin();
    if (device)
        pthread_mutex_lock(&locks[device->state->number].mutex);
    else
        lock_all();
}

HOT void device_unlock(const struct device *device)
{
    if (device)
        pthread_mutex_unlock(&locks[device->state->number].mutex);
    else
        unlock_all();
    object_defer_end(true);
}

// A callback that forks must not wait for the locks either. Its child can only exec or exit.
static void hold_for_fork(void)
{
    if (object_is_deferring())
        return;
    for (;;) {
        lock_all();
        devices_hold();
        if (devices_count() <= locked_count)
            break;
        devices_release();
        unlock_all();
    }
    for (int i = 0; i < devices_count(); i++)
        spin_lock(&device_numbered(i)->state->report_lock);
}

static void release_after_fork(void)
{
    if (object_is_deferring())
        return;
    for (int i = 0; i < devices_count(); i++)
        spin_unlock(&device_numbered(i)->state->report_lock);
    devices_release();
    unlock_all();
}

// The notifications that were asked for before the fork are the parent's to give.
static void resume_in_child(void)
{
    for (int i = 0; i < devices_count(); i++) {
        for (struct stream *stream = device_numbered(i)->state->streams; stream;
             stream = stream->next) {
            stream->watched = NULL;
            stream->has_watcher = false;
        }
    }
    release_after_fork();
}

AT_FORK(FORK_RANK_DEVICES, hold_for_fork, release_after_fork, resume_in_child)
