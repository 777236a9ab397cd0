// Failures are rare, so each stream keeps a plain list of them, which taints are looked up in.
#include "runtime/schedule/taint.h"

#include "runtime/schedule/op.h"

enum { MAX_FAILURES = 1024 }; // on a stream; the oldest gives way

struct failure {
    struct failure *_Atomic next;
    uint64_t chain, sequence;
    struct outcome outcome;
    bool was_read, is_disowned;
};

// The earliest that the taint stands for, or NULL.
static struct failure *find_failure(const struct taint *taint, bool unread_only)
{
    struct failure *found = NULL;
    for (struct failure *failure = taint->last.stream->failures; failure; failure = failure->next)
        if ((taint->is_merged ? failure->chain >= taint->chain : failure->chain == taint->chain) &&
            failure->sequence <= taint->last.sequence && !(unread_only && failure->was_read))
            found = failure;
    return found;
}

// A program that has read of a failure and writes the tensor again is starting afresh.
static void drop_spent(struct taints *taints, bool is_written)
{
    int kept = 0;
    for (int i = 0; i < taints->count; i++)
        if (!point_reached(taints->items[i].last) || find_failure(&taints->items[i], is_written))
            taints->items[kept++] = taints->items[i];
    taints->count = kept;
}

static void absorb(struct taint *taint, struct taint more)
{
    taint->is_merged |= more.is_merged || more.chain != taint->chain;
    if (taint->chain > more.chain)
        taint->chain = more.chain;
    if (taint->last.sequence < more.last.sequence)
        taint->last.sequence = more.last.sequence;
}

// Two of one stream become one. Failing that one is lost, and left to tg_device_sync.
static void make_room(struct taints *taints)
{
    struct taint *items = taints->items;
    int gone = 0;
    for (int i = 1; i < taints->count && gone == 0; i++) {
        for (int k = 0; k < i && gone == 0; k++) {
            if (items[k].last.stream == items[i].last.stream) {
                absorb(&items[k], items[i]);
                gone = i;
            }
        }
    }
    items[gone] = items[--taints->count];
}

static void add_taint(struct taints *taints, struct taint taint)
{
    for (struct taint *known = taints->items; known < &taints->items[taints->count]; known++) {
        if (known->last.stream == taint.last.stream &&
            (known->chain == taint.chain || (known->is_merged && known->chain < taint.chain))) {
            absorb(known, taint);
            return;
        }
    }
    if (taints->count == MAX_TAINTS)
        make_room(taints);
    taints->items[taints->count++] = taint;
}

static void add_taints(struct taints *taints, const struct taints *more)
{
    for (int i = 0; i < more->count; i++)
        add_taint(taints, more->items[i]);
}

static uint64_t *end_of_chain(struct stream *stream, uint64_t chain)
{
    return &stream->chain_ends[chain * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CHAIN_BITS)];
}

// The op extends a chain whose last op it depends on, or else begins one.
static void join_chain(struct op *op, const struct taints *inputs)
{
    struct point point = op->pending.point;
    op->chain = point.sequence;
    for (const struct taint *taint = inputs->items; taint < &inputs->items[inputs->count]; taint++)
        if (taint->last.stream == point.stream && !taint->is_merged &&
            *end_of_chain(point.stream, taint->chain) == taint->last.sequence)
            op->chain = taint->chain;
    *end_of_chain(point.stream, op->chain) = point.sequence;
}

// On a CPU even a copy fails, in the child of a fork that came before it.
static bool may_fail(const struct node *node)
{
    enum command_kind kind = node->command.kind;
    bool is_work = kind != COMMAND_NOTHING || node->class->enqueue;
    return node->report || kind == COMMAND_HOST ||
           (is_work && !node->point.stream->device->info.is_cuda);
}

static bool replaces_all(const struct node *node, const struct access *access)
{
    enum command_kind kind = node->command.kind;
    return (kind == COMMAND_COPY || kind == COMMAND_FILL) && access->mode == ACCESS_WRITE &&
           access->tensor->high - access->tensor->low == access->tensor->storage->size;
}

static void gather_inputs(const struct node *node, struct taints *taints)
{
    bool is_touch = node->command.kind == COMMAND_NOTHING && !node->class->enqueue;
    taints->count = 0;
    for (int i = 0; i < node->access_count; i++) {
        const struct access *access = &node->accesses[i];
        struct taints *own = access->tensor ? &access->tensor->storage->taints : NULL;
        if (!own || own->count == 0)
            continue;
        if (replaces_all(node, access))
            own->count = 0;
        drop_spent(own, access->mode != ACCESS_READ && !is_touch);
        add_taints(taints, own);
    }
}

void taint_outputs(struct op *op, const struct node *node)
{
    struct taints taints;
    gather_inputs(node, &taints);
    if (node->is_host_read)
        add_taints(&op->read_taints, &taints);
    if (may_fail(node)) {
        if (op->chain == 0)
            join_chain(op, &taints);
        add_taint(&taints, (struct taint){op->pending.point, op->chain, false});
    }
    for (int i = 0; taints.count > 0 && i < node->access_count; i++)
        if (node->accesses[i].tensor && node->accesses[i].mode != ACCESS_READ)
            node->accesses[i].tensor->storage->taints = taints;
}

static void forget(struct failure *_Atomic *link)
{
    struct failure *failure = *link;
    *link = failure->next;
    outcome_clear(&failure->outcome);
    memory_free(failure);
}

// Without memory for it, only tg_device_sync reports the failure.
void failures_add(const struct op *op)
{
    struct stream *stream = op->pending.point.stream;
    struct failure *failure = memory_allocate(sizeof *failure);
    if (!failure)
        return;
    *failure = (struct failure){
        .next = stream->failures, .chain = op->chain, .sequence = op->pending.point.sequence};
    outcome_record(&failure->outcome, outcome_status(&op->outcome));
    stream->failures = failure;
    struct failure *_Atomic *link = &stream->failures;
    for (int i = 0; *link && i < MAX_FAILURES; i++)
        link = &(*link)->next;
    if (*link)
        forget(link);
}

void failures_disown(struct stream *stream)
{
    for (struct failure *failure = stream->failures; failure; failure = failure->next)
        failure->is_disowned = true;
}

void failures_forget(struct stream *stream, bool of_every_owner)
{
    while (stream->failures && (of_every_owner || !stream->failures->is_disowned))
        forget(&stream->failures);
}

static tg_status check_taint(const struct taint *taint)
{
    tg_status status = TG_OK;
    device_lock(taint->last.stream->device);
    const struct failure *first = find_failure(taint, false);
    if (first) {
        status = outcome_status(&first->outcome);
        status_set("the tensor depends on an earlier op that failed: %s", tg_error());
    }
    for (struct failure *unread; first && (unread = find_failure(taint, true));)
        unread->was_read = true;
    device_unlock(taint->last.stream->device);
    return status;
}

// The commands have run, but their ops may not be retired yet. The first verdict stands, so that
// each wait gives the same.
tg_status taints_check(struct op *op, double seconds)
{
    const struct taints *taints = &op->read_taints;
    for (int i = 0; i < taints->count; i++)
        if (!point_reached(taints->items[i].last))
            TRY(point_wait(taints->items[i].last, seconds));
    TRY(thread_may_lock());
    tg_status status = TG_OK;
    for (int i = taints->count - 1; i >= 0; i--) {
        tg_status found = check_taint(&taints->items[i]);
        status = found == TG_OK ? status : found;
    }
    spin_lock(&op->verdict_lock);
    if (!op->has_verdict)
        outcome_record(&op->verdict, status);
    op->has_verdict = true;
    spin_unlock(&op->verdict_lock);
    return outcome_status(&op->verdict);
}
