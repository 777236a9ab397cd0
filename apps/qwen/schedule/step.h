// A step: the batch of tokens that the model runs at once. The scheduler makes it, and the model
// reads it.
#ifndef QWEN_STEP_H
#define QWEN_STEP_H

#include <stdbool.h>
#include <stdint.h>

enum { QWEN_PAGE = 64 }; // tokens in a page of the cache

static inline int qwen_pages_for(int tokens)
{
    return tokens / QWEN_PAGE + (tokens % QWEN_PAGE > 0);
}

// Stands for a token that only the device knows yet: the one drawn for this run of the step before.
static inline int32_t qwen_pending_token(int run)
{
    return -1 - run;
}

// `count` tokens of one sequence, from `position`. Those before them are in the cache.
struct qwen_run {
    const int32_t *tokens; // of the whole sequence
    const int32_t *pages;  // likewise
    int page_count;
    int position, count;
    void *owner; // NULL once the sequence has gone
};

struct qwen_step {
    struct qwen_run *runs;
    int run_count;
    int draw_count; // the first runs reach the ends of their sequences, and need logits
};

#endif
