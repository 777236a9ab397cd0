// Ops that are submitted to a borrowed stream while its owner captures it as a CUDA graph.
// Any thread may call any of this, without the schedule's lock.
#ifndef TEGULA_RUNTIME_SCHEDULE_CAPTURED_H
#define TEGULA_RUNTIME_SCHEDULE_CAPTURED_H

#include "runtime/schedule/op.h"

// CUDA's default stream cannot be captured, so a launch on it asks the driver nothing.
static inline bool stream_is_captured(const struct stream *stream)
{
    return stream->kind == STREAM_BORROWED && stream->native &&
           stream->device->class->stream_is_captured(stream->device, stream->native);
}

static inline bool node_is_captured(const struct node *node)
{
    return node->chosen_stream &&
           stream_is_captured(((struct stream_handle *)node->chosen_stream)->stream);
}

// As op_submit, for an op whose first node is captured. The op lasts as long as the graph.
tg_status captured_submit(struct op *op, bool is_awaited);

// Waits for the replays of such graphs on the device, and gives the first failure among them, once.
tg_status captured_sync(struct device *device);

#endif
