// Many sequences at once, on token ids: continuous batching over a paged cache, in which prompts
// share their prefixes. Failures follow error.h.
//
// An engine belongs to one thread at a time, and must be closed before its model.
#ifndef QWEN_ENGINE_H
#define QWEN_ENGINE_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { QWEN_MAX_SEQUENCES = 1024 };

// 0 gives the default.
struct qwen_limits {
    int context;      // tokens in a prompt and its reply: the model's limit, or the cache's if less
    int sequences;    // that run at once, while the others wait: 256 on a GPU, and 16 on a CPU
    int cache_tokens; // rounded up to pages of 64: by default from the device's free memory
};

// Compiles the kernels and captures the graphs. It borrows the model.
struct qwen_engine *qwen_engine_open(const struct qwen_model *model, struct qwen_limits limits);
void qwen_engine_close(struct qwen_engine *engine); // cancels what is left; NULL is allowed

// With the defaults filled in. Any thread may ask.
struct qwen_limits qwen_engine_limits(const struct qwen_engine *engine);

// Log-probabilities are the model's own, before penalties and the temperature.
struct qwen_choice {
    int32_t token;
    float logprob;
    int alternative_count; // the likeliest tokens, best first
    int32_t alternatives[QWEN_MAX_ALTERNATIVES];
    float alternative_logprobs[QWEN_MAX_ALTERNATIVES];
};

struct qwen_task {
    const int32_t *prompt;
    int prompt_length;
    int limit;                     // the most tokens to make; 0 for as many as fit
    int token_count;               // only ids below this are drawn; 0 allows all
    struct qwen_sampling sampling; // zeroed, it is greedy; qwen_model_config has the makers' advice
    struct qwen_filters filters;   // likewise
    bool wants_logprobs;
    int alternatives; // with log-probabilities, at most QWEN_MAX_ALTERNATIVES
    // Both are called from the engine's functions, and may not call them. The first gets each
    // token, and returns whether to go on; stop tokens are its to notice. The second, which may be
    // NULL, is called once, last, with the message of a failure or NULL.
    bool (*on_token)(void *context, const struct qwen_choice *choice);
    void (*on_end)(void *context, int cached_tokens, const char *error);
    void *context;
};

// Copies the task and queues it. The ticket is valid until the task ends.
struct qwen_ticket *qwen_engine_submit(struct qwen_engine *engine, const struct qwen_task *task);
void qwen_engine_cancel(struct qwen_engine *engine, struct qwen_ticket *ticket); // ends it at once

// Waits for one step, and gives out its tokens. Returns false if there was nothing to do. A failure
// goes to the tasks that it hit.
bool qwen_engine_step(struct qwen_engine *engine);

struct qwen_statistics {
    int running, waiting; // tasks
    int pages, free_pages;
    uint64_t steps, preemptions;
    uint64_t prompt_tokens, cached_tokens; // of the tasks that have had a token
    uint64_t generated_tokens;
};

struct qwen_statistics qwen_engine_statistics(const struct qwen_engine *engine);

#ifdef __cplusplus
}
#endif

#endif
