// Lets a read report the failure of an op that nobody waits for, if what it reads depends on that
// op.
//
// An op that may fail taints what it writes, and a taint passes from any op's inputs to its
// outputs. A taint goes once its op has ended well, or the failure has been claimed. Ops of one
// stream that each depend on the one before form a chain, for which one taint serves.
#ifndef TEGULA_RUNTIME_SCHEDULE_TAINT_H
#define TEGULA_RUNTIME_SCHEDULE_TAINT_H

#include "runtime/memory/storage.h"

struct op;
struct node;

// Under the locks with which the op has just been queued: for each node, in order.
void taint_outputs(struct op *op, const struct node *node);

// These need the lock of the stream's device.
void failures_add(const struct op *op); // one that has failed, and that nobody waits for
void failures_disown(struct stream *stream);
void failures_forget(struct stream *stream, bool of_every_owner);

// For an op that has ended: the failure of any op on which its reads depend. It takes the locks.
tg_status taints_check(struct op *op, double seconds);

#endif
