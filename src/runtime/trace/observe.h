// Tells those who watch what the host is doing: the trace, and a profiler that takes NVTX ranges.
// Any thread may call any of this.
#ifndef TEGULA_RUNTIME_OBSERVE_H
#define TEGULA_RUNTIME_OBSERVE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum observer { OBSERVER_TRACE = 1, OBSERVER_NVTX = 2 };

extern atomic_uint observers __attribute__((visibility("hidden")));

static inline unsigned observers_now(void)
{
    return atomic_load_explicit(&observers, memory_order_relaxed);
}

double observe_clock(void); // monotonic, in microseconds

// Something that one thread does for a while. Ranges nest; their strings must outlast them.
struct range {
    const char *verb, *subject;
    unsigned observers; // when it began
    double start;
    uint64_t flow; // if set, the trace draws an arrow to the command with the same
};

// `subject` may be NULL. Neither function changes the thread's message.
struct range range_begin(const char *verb, const char *subject);
void range_end(const struct range *range);

#endif
