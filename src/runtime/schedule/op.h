// An op: nodes in an order that is right to run them in, and, once submitted, their progress.
#ifndef TEGULA_RUNTIME_SCHEDULE_OP_H
#define TEGULA_RUNTIME_SCHEDULE_OP_H

#include "runtime/schedule/conflicts.h"
#include "runtime/schedule/taint.h"

enum { INLINE_NODES = 2 };

// For composing. Each part is made when it is first needed, and then kept up.
struct op_index {
    struct access_index accesses;
    struct region_tree nodes; // by their own addresses
    bool has_accesses, has_nodes;
};

struct op {
    struct object object;
    struct node **nodes; // each is listed once, and holds a reference
    int count;
    int room_before, room_after; // for more nodes
    struct node *inline_nodes[INLINE_NODES];
    struct op_index *index; // or NULL

    struct pending pending; // its point is after all its nodes; set when it is submitted
    bool is_abandoned;      // nobody will wait for it; under the device's lock
    atomic_bool has_ended;  // and then `outcome` is final
    struct outcome outcome;

    uint64_t chain;                // see taint.h; 0 if it cannot fail
    struct spin_lock verdict_lock; // guards the next two
    bool has_verdict;
    struct outcome verdict;    // on `read_taints`
    struct taints read_taints; // of what the host reads; only their count starts zeroed
};

static inline void op_release(struct op *op) // takes NULL too
{
    object_release((struct object *)op);
}

// Makes room for that many more nodes at the start, and at the end.
tg_status op_reserve(struct op *op, int before, int after);

static inline void op_append(struct op *op, struct node *node) // takes over the reference
{
    op->nodes[op->count++] = node;
    op->room_after--;
}

// Waits for any other thread that is inside tg_share with the object's handle.
__attribute__((cold)) void op_await_sharers(struct object *object);

// Consumes the handle, and gives what it names: an op, or the one node of an op.
static inline tg_status op_take_object(tg_op handle, struct object **object)
{
    TRY(handle_take(handle.id, HANDLE_OP, object));
    if (atomic_load_explicit(&(*object)->references, memory_order_acquire) > 1)
        op_await_sharers(*object);
    return TG_OK;
}

// Either of those as an op. It takes over the reference, even if it fails.
tg_status op_wrap(struct object *object, struct op **op);

// Both of the above. The caller then has the op to itself.
tg_status op_take(tg_op handle, struct op **op);

// A handle that takes over the op; or, if `status` is a failure, releases it and carries that.
tg_op op_handle(tg_status status, struct op *op);

// The device of its first node that has one, or else the current one.
tg_status op_device(const struct op *op, struct device **device);

// Prepares and queues it. With `is_awaited` an event follows it at once; without, success takes
// over the reference.
tg_status op_submit(struct op *op, bool is_awaited);

// Waits, fills the buffers of its reads, and gives its status.
tg_status op_wait(struct op *op, double seconds);

// Under the device's lock: leaves the op's failure, if any, for tg_device_sync to report.
void op_abandon(struct op *op);

#endif
