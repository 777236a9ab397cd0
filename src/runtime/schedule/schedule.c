// Submits ops: chooses each node's stream, makes it wait for what it conflicts with, and queues it.
#include "runtime/handles/state.h"
#include "runtime/memory/storage.h"
#include "runtime/schedule/captured.h"
#include "runtime/schedule/streams.h"
#include "runtime/trace/trace.h"

#include <string.h>

enum {
    MAX_TAILS = 16,
    OPS_PER_EVENT = 64, // spreads the cost of an event, and of looking at one
    MAX_PENDING = 4096, // on one stream; a caller that is further ahead waits
};

struct submission {
    struct device *device;         // for nodes that have none
    const struct device *locked;   // that one, or EVERY_DEVICE
    struct point tails[MAX_TAILS]; // the op's latest command on each stream that it uses
    int tail_count;
    struct point barrier; // of the latest node that keeps its place
    struct stream *latest;
    bool must_outlast; // the device reads a node of the op, or writes to one, as it runs
};

// Following the work that a node depends on saves an event and a wait.
static inline tg_status follow_tensors(const struct node *node, struct device *device,
                                       struct stream **stream)
{
    for (int i = 0; i < node->access_count; i++) {
        const struct access *access = &node->accesses[i];
        if (!access->tensor)
            continue;
        *stream = storage_busy_stream(access->tensor->storage, access->mode != ACCESS_READ);
        if (*stream && (*stream)->device == device && (*stream)->kind == STREAM_SHARED)
            return TG_OK;
    }
    return stream_pick(device, stream);
}

static tg_status choose_stream(const struct submission *submission, const struct node *node,
                               struct stream **stream)
{
    if (node->chosen_stream) {
        *stream = ((struct stream_handle *)node->chosen_stream)->stream;
        return TG_OK;
    }
    *stream = submission->latest;
    if (*stream && (!node->device || (*stream)->device == node->device))
        return TG_OK;
    struct device *device = node->device ? node->device : submission->device;
    for (int i = 0; i < submission->tail_count; i++) {
        *stream = submission->tails[i].stream;
        if ((*stream)->device == device)
            return TG_OK;
    }
    return follow_tensors(node, device, stream);
}

static tg_status find_tail(struct submission *submission, struct stream *stream,
                           struct point **tail)
{
    for (int i = 0; i < submission->tail_count; i++) {
        *tail = &submission->tails[i];
        if ((*tail)->stream == stream)
            return TG_OK;
    }
    // With no room, the new tail waits for an old one and stands for both.
    if (submission->tail_count == MAX_TAILS)
        TRY(stream_after(stream, submission->tails[--submission->tail_count]));
    *tail = &submission->tails[submission->tail_count++];
    **tail = (struct point){stream, 0};
    return TG_OK;
}

static tg_status after_all_tails(const struct submission *submission, struct stream *stream)
{
    for (int i = 0; i < submission->tail_count; i++)
        TRY(stream_after(stream, submission->tails[i]));
    return TG_OK;
}

// Makes the node the stream's latest command, after all that it conflicts with. It stays so even if
// queueing it fails, as some of its work may be queued by then.
static inline tg_status order_node(const struct node *node, struct stream *stream)
{
    struct point point = {stream, ++stream->queued};
    const struct access *end = &node->accesses[node->access_count];
    for (const struct access *access = node->accesses; access < end; access++)
        if (access->tensor)
            TRY(storage_use(access->tensor->storage, access->mode != ACCESS_READ, point));
    return TG_OK;
}

__attribute__((noinline)) static tg_status enqueue_observed(struct node *node,
                                                            struct stream *stream)
{
    if (node->command.kind == COMMAND_NOTHING && !node->class->enqueue)
        return TG_OK;
    struct traced_command traced;
    trace_begin_command(&traced, stream, node->label ? node->label->text : NULL, node_name(node));
    return trace_end_command(&traced, node_enqueue(node, stream));
}

static tg_status run_node(struct node *node, struct stream *stream)
{
    TRY(order_node(node, stream));
    tg_status status =
        observers_now() ? enqueue_observed(node, stream) : node_enqueue(node, stream);
    enum command_kind kind = node->command.kind;
    if (kind == COMMAND_HOST || (kind == COMMAND_FOREIGN && !stream->device->info.is_cuda))
        stream->last_call = stream->queued;
    if (status == TG_OK)
        node->point = (struct point){stream, stream->queued};
    return status;
}

// The node may last long after it is queued, so it gives up what it needs no more.
static void lighten(struct node *node)
{
    for (int i = 0; i < node->access_count && !node->is_shared; i++) {
        tensor_release(node->accesses[i].tensor);
        node->accesses[i].tensor = NULL;
    }
    object_release(node->chosen_stream);
    node->chosen_stream = NULL;
}

// A GPU's driver copies a command as it is queued, and code is unloaded only when it is idle.
static bool is_spent_once_queued(const struct node *node, const struct device *device)
{
    enum command_kind kind = node->command.kind;
    return device->info.is_cuda && kind != COMMAND_HOST && kind != COMMAND_FOREIGN &&
           !node->report && !node->class->enqueue;
}

static tg_status queue_node(struct submission *submission, struct node *node)
{
    struct stream *stream;
    struct point *tail;
    TRY(choose_stream(submission, node, &stream));
    TRY(find_tail(submission, stream, &tail));
    if (node->is_barrier)
        TRY(after_all_tails(submission, stream));
    else if (submission->barrier.stream)
        TRY(stream_after(stream, submission->barrier));
    if (node->point.stream) { // another consumer has run it
        TRY(stream_after(stream, node->point));
        stream->queued++;
    } else {
        TRY(run_node(node, stream));
    }
    tail->sequence = stream->queued;
    if (node->is_barrier)
        submission->barrier = *tail;
    submission->latest = stream;
    submission->must_outlast |= !is_spent_once_queued(node, stream->device);
    return TG_OK;
}

static void retire_op(struct pending *pending, tg_status status)
{
    struct op *op = (struct op *)(void *)((char *)pending - offsetof(struct op, pending));
    for (int i = 0; status == TG_OK && i < op->count; i++)
        status = node_status(op->nodes[i]);
    outcome_record(&op->outcome, status);
    if (op->is_abandoned)
        op_abandon(op);
    atomic_store_explicit(&op->has_ended, true, memory_order_release);
    op_release(op);
}

static tg_status queue_op(struct submission *submission, struct op *op, bool is_awaited)
{
    for (int i = 0; i < op->count; i++)
        if (op->nodes[i]->class->admit && !op->nodes[i]->point.stream)
            TRY(op->nodes[i]->class->admit(op->nodes[i]));
    for (int i = 0; i < op->count; i++)
        TRY(queue_node(submission, op->nodes[i]));
    struct stream *stream = submission->latest;
    if (submission->tail_count > 1) {
        TRY(after_all_tails(submission, stream));
        stream->queued++;
    }
    op->pending = (struct pending){{stream, stream->queued}, retire_op, NULL};
    for (int i = 0; i < op->count; i++) {
        taint_outputs(op, op->nodes[i]);
        lighten(op->nodes[i]);
    }
    if (!is_awaited && !submission->must_outlast) {
        op_release(op);
        return TG_OK;
    }
    if (is_awaited)
        TRY(point_record_event(op->pending.point));

    op->is_abandoned = !is_awaited;
    stream_add_pending(&op->pending);
    if (is_awaited)
        object_retain(&op->object);
    return TG_OK;
}

// What is left to do once the lock is given up.
struct upkeep {
    bool has_polled;
    struct point backlog; // to wait for, if the caller has run too far ahead of the stream
};

__attribute__((noinline)) static void catch_up(struct stream *stream, bool wants_event,
                                               struct upkeep *upkeep)
{
    stream->ops_since_poll = 0;
    stream_poll(stream);
    upkeep->has_polled = true;
    if (wants_event) // for the next poll, if it can be had
        (void)point_record_event((struct point){stream, stream->queued});
    if (stream->pending_count > MAX_PENDING)
        upkeep->backlog = (struct point){stream, (stream->completed + stream->queued) / 2};
}

// Retires ops and events now and then.
static inline void keep_up(struct stream *stream, struct upkeep *upkeep)
{
    bool wants_event =
        stream->pending || stream->device->state->pending_free || devices_await_others;
    if ((wants_event || stream->events) && stream->ops_since_poll++ >= OPS_PER_EVENT)
        catch_up(stream, wants_event, upkeep);
}

static inline void finish_upkeep(const struct upkeep *upkeep)
{
    if (upkeep->backlog.stream)
        (void)point_wait(upkeep->backlog, INFINITY); // a failure is the earlier ops' to report
    else if (upkeep->has_polled)
        devices_collect();
}

static bool keeps_to(const struct node *node, const struct device *device)
{
    if (node->device ? node->device != device : node->is_shared)
        return false;
    // A node with a device has no stream of another, and one without is not shared here.
    if (!node->device && node->chosen_stream &&
        ((struct stream_handle *)node->chosen_stream)->stream->device != device)
        return false;
    for (int i = 0; i < node->access_count; i++)
        if (node->accesses[i].tensor && node->accesses[i].tensor->device != device)
            return false;
    return true;
}

static bool reaches_others(const struct op *op)
{
    for (int i = 0; i < op->count; i++) {
        const struct node *node = op->nodes[i];
        for (int k = 0; k < node->access_count; k++)
            if (node->accesses[k].tensor &&
                storage_reaches_others(node->accesses[k].tensor->storage))
                return true;
    }
    return false;
}

static void lock_for(const struct op *op, struct submission *submission)
{
    bool is_local = true;
    for (int i = 0; is_local && i < op->count; i++)
        is_local = keeps_to(op->nodes[i], submission->device);
    submission->locked = is_local ? submission->device : EVERY_DEVICE;
    device_lock(submission->locked);
    if (is_local && !reaches_others(op))
        return;
    if (is_local) {
        device_unlock(submission->locked);
        device_lock(submission->locked = EVERY_DEVICE);
    }
    for (int i = 0; i < op->count; i++) {
        const struct node *node = op->nodes[i];
        for (int k = 0; k < node->access_count; k++)
            if (node->accesses[k].tensor)
                storage_note_crossing(node->accesses[k].tensor->storage, is_local);
    }
}

tg_status op_submit(struct op *op, bool is_awaited)
{
    TRY(thread_may_lock());
    if (op->count < 1) {
        op->has_ended = true;
        if (!is_awaited)
            op_release(op);
        return TG_OK;
    }
    if (node_is_captured(op->nodes[0]))
        return captured_submit(op, is_awaited);
    struct submission submission; // its tails are too many to clear for each launch
    submission.tail_count = 0;
    submission.barrier = (struct point){0};
    submission.latest = NULL;
    submission.must_outlast = false;
    submission.device = op->nodes[0]->device;
    if (!submission.device)
        TRY(op_device(op, &submission.device));
    for (int i = 0; i < op->count; i++)
        TRY(node_prepare(op->nodes[i]));

    lock_for(op, &submission);
    tg_status status = queue_op(&submission, op, is_awaited);
    struct upkeep upkeep = {0};
    for (int i = 0; status == TG_OK && i < submission.tail_count; i++)
        keep_up(submission.tails[i].stream, &upkeep);
    device_unlock(submission.locked);

    // An op that failed midway is about to be destroyed, so the part that was queued must end.
    for (int i = 0; status != TG_OK && i < submission.tail_count; i++) {
        const struct stream *stream = submission.tails[i].stream;
        stream->device->class->stream_drain(stream->device, stream->native);
    }
    finish_upkeep(&upkeep);
    return status;
}

void op_abandon(struct op *op)
{
    op->is_abandoned = true;
    if (op->outcome.status == TG_OK)
        return;
    struct outcome *unclaimed = &op->pending.point.stream->unclaimed;
    failures_add(op);
    if (unclaimed->status != TG_OK)
        return;
    unclaimed->status = op->outcome.status;
    unclaimed->message = op->outcome.message;
    op->outcome.message = NULL;
}

// The first successful wait copies; any other returns only when that is done.
static void deliver(struct node *node)
{
    spin_lock(&node->lock);
    struct tensor *staged = node->staged;
    if (staged)
        memcpy(node->destination, address_pointer(staged->address), tensor_size(staged));
    node->staged = NULL;
    spin_unlock(&node->lock);
    tensor_release(staged);
}

tg_status op_wait(struct op *op, double seconds)
{
    tg_status status = op->has_ended ? TG_OK : point_wait(op->pending.point, seconds);
    if (op->has_ended)
        status = outcome_status(&op->outcome);
    if (status == TG_OK && op->read_taints.count > 0)
        status = taints_check(op, seconds);
    if (status == TG_TIMEOUT && op->outcome.status != TG_TIMEOUT)
        return FAIL(TG_TIMEOUT, "the op is still running");
    for (int i = 0; status == TG_OK && i < op->count; i++) {
        if (!op->nodes[i]->destination)
            continue;
        TRY(device_check(op->nodes[i]->device));
        deliver(op->nodes[i]);
    }
    return status;
}

tg_status tg_sync(tg_op op)
{
    struct op *taken;
    TRY(op_take(op, &taken));
    tg_status status = op_submit(taken, true);
    if (status == TG_OK)
        status = op_wait(taken, INFINITY);
    op_release(taken);
    return status;
}

__attribute__((noinline)) static tg_status submit_object(struct object *object)
{
    struct op *taken;
    TRY(op_wrap(object, &taken));
    tg_status status = TG_OK;
    for (int i = 0; i < taken->count; i++)
        if (taken->nodes[i]->destination)
            status = FAIL(TG_INVALID, "tg_submit: a tg_read needs a wait; use tg_sync or tg_async");
    if (status == TG_OK)
        status = op_submit(taken, false);
    if (status != TG_OK)
        op_release(taken);
    return status;
}

// Under the device's lock: whether the node's tensors need no more than ordering, on that device.
static inline bool is_plain(const struct node *node)
{
    const struct access *end = &node->accesses[node->access_count];
    for (const struct access *access = node->accesses; access < end; access++) {
        const struct storage *storage = access->tensor ? access->tensor->storage : NULL;
        if (storage && (storage->device != node->device || storage->is_aliased ||
                        storage->has_crossed || storage->taints.count > 0))
            return false;
    }
    return true;
}

// What op_submit does for one prepared node that is spent once queued, which needs no op.
static tg_status submit_alone(struct node *node)
{
    struct device *device = node->device;
    device_lock(device);
    if (!is_plain(node)) {
        device_unlock(device);
        return submit_object(&node->object);
    }
    struct stream *stream = NULL;
    struct upkeep upkeep = {0};
    tg_status status = TG_OK;
    if (node->chosen_stream)
        stream = ((struct stream_handle *)node->chosen_stream)->stream;
    else
        status = follow_tensors(node, device, &stream);
    if (status == TG_OK)
        status = order_node(node, stream);
    if (status == TG_OK)
        status = node_enqueue(node, stream);
    if (status == TG_OK)
        keep_up(stream, &upkeep);
    device_unlock(device);
    finish_upkeep(&upkeep);
    node_destroy(&node->object); // the only reference is this one
    return status;
}

HOT tg_status tg_submit(tg_op op)
{
    struct object *object;
    TRY(op_take_object(op, &object));
    struct node *node = node_of(object);
    if (!node || node->is_shared || !node->device || node->destination || object_is_deferring() ||
        observers_now() || node_is_captured(node))
        return submit_object(object);
    tg_status status = node_prepare(node);
    if (status == TG_OK)
        return is_spent_once_queued(node, node->device) ? submit_alone(node)
                                                        : submit_object(object);
    node_destroy(object);
    return status;
}
