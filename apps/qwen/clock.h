// A clock that only goes forward.
#ifndef QWEN_CLOCK_H
#define QWEN_CLOCK_H

#include <time.h>

static inline double qwen_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
