// The threads that run a kernel's blocks, shared by all CPU devices.
#ifndef TEGULA_DEVICE_CPU_WORKERS_H
#define TEGULA_DEVICE_CPU_WORKERS_H

#include "base/image.h"

// One thread's working memory, kept from launch to launch. Starts zeroed.
struct scratch {
    void *block;
    size_t size;
};

// How many threads can work on one launch, its caller included.
int workers_count(void);

// Runs a whole launch on this thread and any idle workers. Any number of threads may call it.
tg_status workers_run(const struct host_code *code, const uint64_t *frame, uint32_t blocks,
                      struct scratch *scratch);

#endif
