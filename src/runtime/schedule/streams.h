// Each device's pool of streams.
#ifndef TEGULA_RUNTIME_SCHEDULE_STREAMS_H
#define TEGULA_RUNTIME_SCHEDULE_STREAMS_H

#include "runtime/handles/stream.h"

// Under the device's lock: a stream for work that depends on nothing.
tg_status stream_pick(struct device *device, struct stream **stream);

#endif
