// The runtime never sees another library's graph replayed. So an op in one records no use of its
// tensors, waits on the host for their earlier uses, and is kept until the graph is destroyed, with
// its code, its scratch memory and its reports.
#include "runtime/schedule/captured.h"

#include "base/fork.h"
#include "base/memory.h"
#include "runtime/handles/state.h"
#include "runtime/memory/storage.h"

#include <pthread.h>

struct kept_op {
    struct op *op;
    struct device *device;
    atomic_bool is_dropped; // by its graph, on a thread of the driver's
    struct kept_op *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kept_op *kept;

static bool has_failed(const struct node *node)
{
    return node->outcome.status != TG_OK || (node->report && node->report->contents->claim != 0);
}

static bool is_spent(const struct kept_op *entry)
{
    if (!entry->is_dropped)
        return false;
    for (int i = 0; i < entry->op->count; i++)
        if (has_failed(entry->op->nodes[i]))
            return false;
    return true;
}

// Releases the ops whose graphs are gone, but for those with a failure yet to report.
static void collect(void)
{
    struct kept_op *spent = NULL;
    pthread_mutex_lock(&lock);
    for (struct kept_op **link = &kept, *entry; (entry = *link);) {
        if (!is_spent(entry)) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        entry->next = spent;
        spent = entry;
    }
    pthread_mutex_unlock(&lock);
    while (spent) {
        struct kept_op *entry = spent;
        spent = entry->next;
        op_release(entry->op);
        memory_free(entry);
    }
}

// It takes a reference of its own.
static tg_status keep(struct op *op, const struct stream *stream)
{
    struct kept_op *entry = memory_allocate(sizeof *entry);
    if (!entry)
        return FAIL_OUT_OF_MEMORY();
    struct device *device = stream->device;
    tg_status status = device->class->capture_watch(device, stream->native, &entry->is_dropped);
    if (status != TG_OK) {
        memory_free(entry);
        return status;
    }
    object_retain(&op->object);
    entry->op = op;
    entry->device = device;
    pthread_mutex_lock(&lock);
    entry->next = kept;
    kept = entry;
    pthread_mutex_unlock(&lock);
    return TG_OK;
}

// What was queued on a stream before its capture began is its owner's to order.
static tg_status await_uses(const struct storage *storage, bool writes)
{
    struct point points[1 + MAX_READERS];
    int count = 0;
    device_lock(EVERY_DEVICE);
    for (int i = -1; i < (writes ? storage->read_count : 0); i++) {
        struct point point = i < 0 ? storage->write : storage->reads[i];
        if (!point_reached(point) && !stream_is_captured(point.stream))
            points[count++] = point;
    }
    device_unlock(EVERY_DEVICE);
    for (int i = 0; i < count; i++)
        TRY(point_wait(points[i], INFINITY));
    return TG_OK;
}

static tg_status ready_node(struct node *node, const struct stream *stream)
{
    const struct stream_handle *chosen = (struct stream_handle *)node->chosen_stream;
    if (!chosen || chosen->stream != stream || node->is_shared)
        return FAIL(TG_INVALID, "an op on a stream that is being captured must keep to that "
                                "stream, and share no part");
    TRY(node_prepare(node));
    for (int i = 0; i < node->access_count; i++)
        if (node->accesses[i].tensor)
            TRY(await_uses(node->accesses[i].tensor->storage,
                           node->accesses[i].mode != ACCESS_READ));
    return TG_OK;
}

static tg_status record(struct op *op, struct stream *stream)
{
    collect();
    for (int i = 0; i < op->count; i++)
        TRY(ready_node(op->nodes[i], stream));
    TRY(keep(op, stream));
    tg_status status = TG_OK;
    device_lock(stream->device);
    for (int i = 0; i < op->count; i++) {
        struct node *node = op->nodes[i];
        if (status == TG_OK)
            status = node_enqueue(node, stream);
        object_release(node->chosen_stream); // the graph may outlast the stream
        node->chosen_stream = NULL;
    }
    device_unlock(stream->device);
    return status;
}

tg_status captured_submit(struct op *op, bool is_awaited)
{
    if (is_awaited)
        return FAIL(TG_INVALID, "an op cannot be waited for on a stream that is being captured");
    struct stream *stream = ((struct stream_handle *)op->nodes[0]->chosen_stream)->stream;
    struct device *device = stream->device;
    int mode = device->class->capture_relax(device);
    tg_status status = record(op, stream);
    device->class->capture_restore(device, mode);
    if (status == TG_OK)
        op_release(op);
    return status;
}

static bool keeps_any(const struct device *device)
{
    pthread_mutex_lock(&lock);
    const struct kept_op *entry = kept;
    while (entry && entry->device != device)
        entry = entry->next;
    pthread_mutex_unlock(&lock);
    return entry != NULL;
}

// The list has the latest op first, so the failure that stays is the earliest op's.
static tg_status claim_failures(const struct device *device)
{
    tg_status status = TG_OK;
    pthread_mutex_lock(&lock);
    for (const struct kept_op *entry = kept; entry; entry = entry->next) {
        for (int i = entry->op->count - 1; i >= 0 && entry->device == device; i--) {
            struct node *node = entry->op->nodes[i];
            if (!has_failed(node))
                continue;
            status = node_status(node);
            outcome_clear(&node->outcome);
            if (node->report)
                *node->report->contents = (struct check_report){0};
        }
    }
    pthread_mutex_unlock(&lock);
    return status;
}

tg_status captured_sync(struct device *device)
{
    if (!device->class->drain || !keeps_any(device))
        return TG_OK;
    TRY(device->class->drain(device));
    struct outcome outcome = {0}; // keeps the message while ops are released
    outcome_record(&outcome, claim_failures(device));
    collect();
    tg_status status = outcome_status(&outcome);
    outcome_clear(&outcome);
    return status;
}

static void hold_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void release_after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

// The ops have their reports in pinned memory, which a child does not get.
static void resume_in_child(void)
{
    kept = NULL;
    release_after_fork();
}

AT_FORK(FORK_RANK_LEAF, hold_for_fork, release_after_fork, resume_in_child)
