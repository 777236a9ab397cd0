// The benchmark of batches, and what it shares with that of one sequence.
#ifndef QWEN_BENCH_H
#define QWEN_BENCH_H

#include "weights/weights.h"

// Checks batches of several sizes, up to `most` sequences, and prints their speed.
bool qwen_bench_batches(const struct qwen_model *model, int most);

// Measures how fast a kernel that only reads can go, in bytes a second, and prints that.
bool qwen_bench_begin(const struct qwen_model *model, double *bandwidth);

// What Qwen3's makers advise.
static inline struct qwen_sampling qwen_bench_sampling(uint64_t seed)
{
    return (struct qwen_sampling){0.6F, 20, 0.95F, seed};
}

#endif
