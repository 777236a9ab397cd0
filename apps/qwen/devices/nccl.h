// NCCL, which is opened when several GPUs are first asked for. Failures follow error.h.
#ifndef QWEN_NCCL_H
#define QWEN_NCCL_H

#include "error.h"

#include <tegula/interop.h>

// Gives a communicator for each of the first GPUs. They last as long as the process, as devices do:
// closing one would wait for every graph that it was captured in.
bool qwen_nccl_connect(int count, void **communicators);

// A foreign call whose data is a communicator. It sums its first tensor in place.
tg_status qwen_nccl_all_reduce(const tg_call_context *call);

#endif
