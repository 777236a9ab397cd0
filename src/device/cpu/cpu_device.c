// The processor as a device. Each stream is a queue with a thread that runs it in order.
// The thread starts with the first task, and ends once a stream that was put to rest is empty.
#include "base/fork.h"
#include "base/memory.h"
#include "device/cpu/workers.h"
#include "device/device.h"

#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <time.h>

enum { MAX_TASKS = 1 << 16 };

// It has happened once its stream has run that many tasks.
struct device_event {
    struct device_stream *stream;
    uint64_t tasks;
};

struct task {
    struct command command;
    struct device_event after; // waited for first, if it has a stream
};

struct device_stream {
    pthread_mutex_t lock;
    pthread_cond_t fed, advanced;
    struct task *ring; // task n is at n % capacity
    uint64_t capacity, queued, finished;
    uint64_t wake_at; // the least count of finished tasks that a thread waits for
    bool has_thread, may_rest;
    struct device_stream *next; // among all
};

static _Atomic(struct device_stream *) streams;

static size_t system_memory(void)
{
    struct sysinfo system;
    if (sysinfo(&system) != 0)
        return SIZE_MAX / 2;
    return (size_t)(system.totalram + system.totalswap) * system.mem_unit;
}

// The block's own address is kept just before the aligned part.
static tg_status allocate(struct device *device, size_t size, bool on_host, uint64_t *address)
{
    (void)on_host;
    // A system that overcommits would grant more than it has, and kill the process later.
    char *block =
        size > device->info.memory_bytes ? NULL : memory_allocate(size + DEVICE_ALIGNMENT);
    if (!block)
        return FAIL(TG_OUT_OF_MEMORY, "out of host memory: cannot allocate %zu bytes", size);
    char *aligned = block + DEVICE_ALIGNMENT - (uintptr_t)block % DEVICE_ALIGNMENT;
    memcpy(aligned - sizeof block, (void *)&block, sizeof block);
    *address = (uintptr_t)aligned;
    return TG_OK;
}

static void free_memory(struct device *device, uint64_t address, bool on_host)
{
    (void)device;
    (void)on_host;
    void *block;
    memcpy((void *)&block, address_pointer(address - sizeof block), sizeof block);
    memory_free(block);
}

static tg_status load(struct device_code *code, const struct image *image, const char *kernel_name)
{
    if (!image->host)
        return FAIL(TG_INVALID, "kernel '%s' was compiled for a GPU, not for a CPU", kernel_name);
    code->host = image->host;
    return TG_OK;
}

static void unload(struct device_code *code)
{
    code->host = NULL;
}

static tg_status event_wait(struct device *device, struct device_event *event, bool block)
{
    (void)device;
    struct device_stream *stream = event->stream;
    pthread_mutex_lock(&stream->lock);
    while (block && stream->finished < event->tasks) {
        if (event->tasks < stream->wake_at)
            stream->wake_at = event->tasks;
        pthread_cond_wait(&stream->advanced, &stream->lock);
    }
    bool happened = stream->finished >= event->tasks;
    pthread_mutex_unlock(&stream->lock);
    return happened ? TG_OK : TG_TIMEOUT;
}

static void fill(const struct command *command)
{
    char *to = address_pointer(command->fill.to);
    uint32_t pattern = command->fill.pattern;
    size_t count = command->fill.count;
    size_t pitch = command->fill.pitch;
    if (pitch == 1)
        memset(to, (int)pattern, count);
    else if (command->fill.width == 2)
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * pitch, &pattern, 2);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(to + i * pitch, &pattern, 4);
}

static tg_status run_command(const struct command *command, struct scratch *scratch)
{
    switch (command->kind) {
    case COMMAND_KERNEL:
        return workers_run(command->kernel.code->host, command->kernel.frame,
                           command->kernel.blocks, scratch);
    case COMMAND_COPY:
        memcpy(address_pointer(command->copy.to), address_pointer(command->copy.from),
               command->copy.size);
        return TG_OK;
    case COMMAND_FILL:
        fill(command);
        return TG_OK;
    case COMMAND_HOST:
    case COMMAND_FOREIGN:
        return command->call.function(command->call.data, NULL);
    default:
        return TG_OK;
    }
}

static void *serve(void *argument)
{
    struct device_stream *stream = argument;
    struct scratch scratch = {0};
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&stream->lock);
    while (stream->finished < stream->queued || !stream->may_rest) {
        if (stream->finished == stream->queued) {
            pthread_cond_wait(&stream->fed, &stream->lock);
            continue;
        }
        struct task task = stream->ring[stream->finished % stream->capacity];
        pthread_mutex_unlock(&stream->lock);

        if (task.after.stream)
            event_wait(NULL, &task.after, true);
        outcome_record(task.command.outcome, run_command(&task.command, &scratch));

        pthread_mutex_lock(&stream->lock);
        if (++stream->finished >= stream->wake_at) {
            stream->wake_at = UINT64_MAX;
            pthread_cond_broadcast(&stream->advanced);
        }
    }
    stream->has_thread = false;
    pthread_mutex_unlock(&stream->lock);
    memory_free(scratch.block);
    return NULL;
}

static void start_afresh(struct device_stream *stream)
{
    pthread_mutex_init(&stream->lock, NULL);
    pthread_cond_init(&stream->fed, NULL);
    pthread_cond_init(&stream->advanced, NULL);
    stream->wake_at = UINT64_MAX;
    stream->has_thread = false;
}

static tg_status stream_create(struct device *device, struct device_stream **created)
{
    (void)device;
    struct device_stream *stream = *created = memory_allocate(sizeof *stream);
    if (!stream)
        return FAIL_OUT_OF_MEMORY();
    start_afresh(stream);
    while (!atomic_compare_exchange_weak(&streams, &stream->next, stream))
        ;
    return TG_OK;
}

static void stream_rest(struct device_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    stream->may_rest = true;
    pthread_mutex_unlock(&stream->lock);
    pthread_cond_signal(&stream->fed);
}

static tg_status grow_ring(struct device_stream *stream)
{
    uint64_t capacity = stream->capacity ? 2 * stream->capacity : 64;
    struct task *ring = memory_allocate(capacity * sizeof *ring);
    if (!ring)
        return FAIL_OUT_OF_MEMORY();
    for (uint64_t n = stream->finished; n < stream->finished + stream->capacity; n++)
        ring[n % capacity] = stream->ring[n % stream->capacity];
    memory_free(stream->ring);
    stream->ring = ring;
    stream->capacity = capacity;
    return TG_OK;
}

static tg_status push(struct device_stream *stream, const struct task *task)
{
    // Only the feeder changes `queued`. One op may be many tasks, so the ring has its own bound.
    if (stream->queued > MAX_TASKS && stream->queued % (MAX_TASKS / 2) == 0)
        event_wait(NULL, &(struct device_event){stream, stream->queued - MAX_TASKS / 2}, true);
    pthread_mutex_lock(&stream->lock);
    bool full = stream->queued - stream->finished == stream->capacity;
    tg_status status = full ? grow_ring(stream) : TG_OK;
    if (status == TG_OK && !stream->has_thread)
        status = thread_start(serve, stream);
    if (status == TG_OK) {
        stream->ring[stream->queued++ % stream->capacity] = *task;
        stream->has_thread = true;
        stream->may_rest = false;
    }
    pthread_mutex_unlock(&stream->lock);
    pthread_cond_signal(&stream->fed);
    return status;
}

static tg_status enqueue(struct device *device, struct device_stream *stream,
                         const struct command *command)
{
    (void)device;
    return push(stream, &(struct task){.command = *command});
}

static tg_status stream_wait(struct device *device, struct device_stream *stream,
                             struct device_event *event)
{
    (void)device;
    return push(stream, &(struct task){.after = *event});
}

static tg_status event_create(struct device *device, struct device_event **event)
{
    (void)device;
    *event = memory_allocate(sizeof **event);
    return *event ? TG_OK : FAIL_OUT_OF_MEMORY();
}

static tg_status event_record(struct device *device, struct device_event *event,
                              struct device_stream *stream)
{
    (void)device;
    pthread_mutex_lock(&stream->lock);
    *event = (struct device_event){stream, stream->queued};
    pthread_mutex_unlock(&stream->lock);
    return TG_OK;
}

static void stream_drain(struct device *device, struct device_stream *stream)
{
    struct device_event end;
    event_record(device, &end, stream);
    event_wait(device, &end, true);
}

static const struct device_class cpu_class = {
    .allocate = allocate,
    .free = free_memory,
    .load = load,
    .unload = unload,
    .stream_create = stream_create,
    .stream_rest = stream_rest,
    .stream_drain = stream_drain,
    .stream_wait = stream_wait,
    .enqueue = enqueue,
    .event_create = event_create,
    .event_record = event_record,
    .event_wait = event_wait,
};

tg_status cpu_device_open(int index, struct device **opened)
{
    struct device *device = memory_allocate(sizeof *device);
    if (!device)
        return FAIL_OUT_OF_MEMORY();
    device->class = &cpu_class;
    device->info.index = index;
    device->info.processors = workers_count();
    device->info.memory_bytes = system_memory();
    (void)snprintf(device->info.name, sizeof device->info.name, "CPU %d", index);
    *opened = device;
    return TG_OK;
}

// Whether it will run one of its first so many tasks without a function of the caller's returning,
// which might wait for the thread that is forking.
static bool is_advancing(struct device_stream *stream, uint64_t tasks)
{
    pthread_mutex_lock(&stream->lock);
    bool is_busy = stream->finished < tasks;
    struct task task =
        is_busy ? stream->ring[stream->finished % stream->capacity] : (struct task){0};
    pthread_mutex_unlock(&stream->lock);
    if (task.after.stream)
        return is_advancing(task.after.stream, task.after.tasks) ||
               event_wait(NULL, &task.after, false) == TG_OK;
    return is_busy && task.command.kind != COMMAND_HOST && task.command.kind != COMMAND_FOREIGN;
}

// So that the child finds in its tensors what was submitted before the fork.
static void finish_before_fork(void)
{
    for (struct device_stream *stream = streams; stream; stream = stream->next) {
        struct device_event end;
        event_record(NULL, &end, stream);
        while (is_advancing(stream, end.tasks))
            nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    }
}

// The parent runs what is left. The child must not too, as memory may be shared between them.
static void drop_tasks_in_child(void)
{
    for (struct device_stream *stream = streams; stream; stream = stream->next) {
        for (; stream->finished < stream->queued; stream->finished++) {
            struct outcome *outcome =
                stream->ring[stream->finished % stream->capacity].command.outcome;
            if (outcome)
                outcome_record(outcome, FAIL(TG_UNAVAILABLE,
                                             "the op was waiting for a callback when this "
                                             "process was forked, so it runs only in the parent"));
        }
        start_afresh(stream);
    }
}

AT_FORK(FORK_RANK_CPU_STREAMS, finish_before_fork, NULL, drop_tasks_in_child)
