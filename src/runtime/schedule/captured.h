// Ops that are submitted to a borrowed stream while its owner captures it as a CUDA graph.
// Any thread may call any of this, without the device's lock.
#ifndef TEGULA_RUNTIME_SCHEDULE_CAPTURED_H
#define TEGULA_RUNTIME_SCHEDULE_CAPTURED_H

#include "runtime/schedule/op.h"

// Another consumer of a shared node may be giving up its stream, under the lock.
static inline bool node_is_captured(const struct node *node)
{
    bool is_shared = node->is_shared;
    if (is_shared)
        device_lock(node->device);
    const struct stream_handle *chosen = (struct stream_handle *)node->chosen_stream;
    bool is_captured = chosen && stream_is_captured(chosen->stream);
    if (is_shared)
        device_unlock(node->device);
    return is_captured;
}

// As op_submit, for an op whose first node is captured. The op lasts as long as the graph.
tg_status captured_submit(struct op *op, bool is_awaited);

// Waits for the replays of such graphs on the device, and gives the first failure among them, once.
tg_status captured_sync(struct device *device);

#endif
