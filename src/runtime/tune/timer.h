// The parts of an op that time other parts, by the device's own clock.
#ifndef TEGULA_RUNTIME_TUNE_TIMER_H
#define TEGULA_RUNTIME_TUNE_TIMER_H

#include "device/stamp.h"

#include <tegula/handle.h>

// Sets the stamp after the parts before it, and before those after it.
tg_op timer_stamp(struct device *device, struct stamp *stamp);

// A tensor to fill before the first stamp, or a zeroed handle on a CPU. That empties the GPU's L2
// cache, and keeps the GPU busy while the host queues the rest, so the host's time is left out.
tg_status timer_l2_flush(struct device *device, tg_tensor *l2_flush);

#endif
