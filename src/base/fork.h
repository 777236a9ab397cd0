// What a file does about fork, so that the child finds its data whole and its locks free.
//
// Before a fork the handlers run from the highest rank down, so a lock has a higher rank than any
// that its holder may take.
#ifndef TEGULA_BASE_FORK_H
#define TEGULA_BASE_FORK_H

#include <pthread.h>

#define FORK_RANK_LEAF 101
#define FORK_RANK_CPU_STREAMS 102
#define FORK_RANK_DEVICES 103

// Once in a file. Any of the functions may be NULL.
#define AT_FORK(rank, before, in_parent, in_child)                   \
    __attribute__((constructor(rank))) static void watch_forks(void) \
    {                                                                \
        pthread_atfork((before), (in_parent), (in_child));           \
    }

#endif
