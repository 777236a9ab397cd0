// Starts, keeps and saves the trace.
#include "runtime/trace/trace.h"

#include "base/file.h"
#include "base/fork.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tegula/trace.h>
#include <unistd.h>

#define SECONDS_AT_EXIT 1.0 // for each stream: a process may exit with work that never ends

static pthread_mutex_t control_lock = PTHREAD_MUTEX_INITIALIZER; // of starting and saving
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;         // the last to be taken
static bool is_open;                                             // changes under both
static struct trace trace;

static struct {
    char *path;
    pid_t process; // a child of fork leaves the file to its parent
} at_exit;

void trace_add(const char *name, struct span span)
{
    pthread_mutex_lock(&lock);
    if (is_open && trace.spans.size == MAX_SPANS * sizeof span) {
        trace.dropped++;
    } else if (is_open) {
        span.name = (uint32_t)trace.names.size;
        buffer_append(&trace.names, name, strnlen(name, SPAN_NAME_SIZE - 1));
        buffer_byte(&trace.names, 0);
        buffer_append(&trace.spans, &span, sizeof span);
    }
    pthread_mutex_unlock(&lock);
}

void trace_add_host(const char *name, double start, double end, uint64_t flow)
{
    trace_add(name, (struct span){
                        .thread = gettid(), .start = start, .length = end - start, .flow = flow});
}

static void set_open(bool open)
{
    pthread_mutex_lock(&lock);
    buffer_release(&trace.spans);
    buffer_release(&trace.names);
    trace = (struct trace){.start = observe_clock()};
    is_open = open;
    pthread_mutex_unlock(&lock);
}

tg_status tg_trace_start(void)
{
    TRY(thread_may_lock());
    pthread_mutex_lock(&control_lock);
    if (!is_open)
        set_open(true);
    observers |= OBSERVER_TRACE;
    pthread_mutex_unlock(&control_lock);
    return TG_OK;
}

static tg_status write_file(const char *path)
{
    struct buffer json = {0};
    pthread_mutex_lock(&lock);
    bool is_whole = !trace.spans.failed && !trace.names.failed;
    if (is_whole)
        trace_write(&trace, &json);
    pthread_mutex_unlock(&lock);
    tg_status status = is_whole ? buffer_status(&json) : FAIL_OUT_OF_MEMORY();
    if (status == TG_OK)
        status = file_replace(path, json.bytes, json.size);
    buffer_release(&json);
    return status;
}

// A trace of a device that failed is still worth having, and the failure is the ops' to report.
static tg_status save_open(const char *path, double seconds)
{
    observers &= ~(unsigned)OBSERVER_TRACE;
    trace_wait(seconds);
    tg_status status = write_file(path);
    if (status == TG_IO_ERROR)
        observers |= OBSERVER_TRACE;
    else
        set_open(false);
    return status;
}

tg_status tg_trace_save(const char *path)
{
    TRY(thread_may_lock());
    if (!path)
        return FAIL(TG_INVALID, "tg_trace_save: 'path' is NULL");
    pthread_mutex_lock(&control_lock);
    tg_status status = is_open ? save_open(path, INFINITY)
                               : FAIL(TG_INVALID, "there is no trace to save; call tg_trace_start");
    pthread_mutex_unlock(&control_lock);
    return status;
}

// Nobody is left to take a status, so a failure is printed for whoever set TEGULA_TRACE.
static void save_at_exit(void)
{
    if (getpid() != at_exit.process || object_is_deferring() ||
        pthread_mutex_trylock(&control_lock) != 0)
        return;
    if (is_open && at_exit.path && save_open(at_exit.path, SECONDS_AT_EXIT) != TG_OK)
        (void)fprintf(stderr, "tegula: TEGULA_TRACE: %s\n", tg_error());
    memory_free(at_exit.path);
    at_exit.path = NULL;
    pthread_mutex_unlock(&control_lock);
}

// The path is made absolute, as the process may change its folder.
void trace_until_exit(const char *path)
{
    struct buffer whole = {0};
    char folder[PATH_MAX];
    if (path[0] != '/' && getcwd(folder, sizeof folder))
        buffer_print(&whole, "%s/", folder);
    buffer_print(&whole, "%s", path);
    if (whole.failed || atexit(save_at_exit) != 0) {
        buffer_release(&whole);
        return;
    }
    at_exit.path = whole.bytes;
    at_exit.process = getpid();
    (void)tg_trace_start(); // which only a callback is refused
}

void trace_precede_driver(void)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;
    if (at_exit.process && !atomic_flag_test_and_set(&is_done))
        (void)atexit(save_at_exit); // handlers run last to first
}

static void hold_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void release_after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

static void resume_in_child(void)
{
    control_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    release_after_fork();
}

AT_FORK(FORK_RANK_LEAF, hold_for_fork, release_after_fork, resume_in_child)
