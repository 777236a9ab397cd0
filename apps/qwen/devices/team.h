// Devices that run one model together, each with a share of its heads and of its MLPs. Every rank
// runs the same steps, and they meet only to add up their partial sums. Failures follow error.h.
//
// A team belongs to one thread at a time.
#ifndef QWEN_TEAM_H
#define QWEN_TEAM_H

#include "error.h"

#include <tegula/tegula.h>

enum { QWEN_MAX_DEVICES = TG_MAX_CPU_DEVICES };

// The first `size` devices of the current device's kind.
struct qwen_team *qwen_team_open(int size);
void qwen_team_close(struct qwen_team *team); // NULL is allowed

tg_device qwen_team_device(const struct qwen_team *team, int rank);

// Replaces a contiguous tensor with its sum over the ranks. All get the same bits.
tg_op qwen_all_reduce(struct qwen_team *team, int rank, tg_tensor tensor);

// Calls `work` for all the ranks at once, as a launch on one may wait for those on the others. Rank
// 0 runs on this thread. After a failure the ranks are out of step, so all later calls fail too.
bool qwen_team_run(struct qwen_team *team, bool (*work)(void *context, int rank), void *context);

#endif
