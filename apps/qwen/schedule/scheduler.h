// Continuous batching: decides which tokens each step runs, and which pages they use. It knows
// nothing of the device. Failures follow error.h. A scheduler belongs to one thread at a time.
//
// Jobs start in the order in which they came. A step runs one token of each job that is generating,
// and fills the rest with chunks of prompts. When pages run out, the youngest job gives up its own,
// and later computes them again.
#ifndef QWEN_SCHEDULER_H
#define QWEN_SCHEDULER_H

#include "step.h"

// A step is planned while the one before it runs, so that the device never waits for the host.
enum { QWEN_STEPS_IN_FLIGHT = 2 };

struct qwen_schedule_counts {
    int running, waiting, free_pages;
    uint64_t preemptions;
};

// At most `sequences` jobs run at once, and a step has at most `step_tokens`, which is no fewer.
struct qwen_scheduler *qwen_scheduler_open(int pages, int sequences, int step_tokens);
void qwen_scheduler_close(struct qwen_scheduler *scheduler); // NULL is allowed

// Copies a prompt, which is to grow by up to `limit` tokens. Both are positive, and together they
// fit in the pages. The job's runs name its `owner`, which is not NULL.
struct qwen_job *qwen_scheduler_add(struct qwen_scheduler *scheduler, const int32_t *prompt,
                                    int length, int limit, void *owner);

// Ends a job at any time, even with steps in flight, and frees its pages.
void qwen_scheduler_remove(struct qwen_scheduler *scheduler, struct qwen_job *job);

// The next step, or NULL if nothing can run before one in flight is retired. Steps must run in this
// order. The tokens and pages of its runs last until the scheduler is next called.
const struct qwen_step *qwen_scheduler_plan(struct qwen_scheduler *scheduler);

// The oldest step in flight, or NULL. Record a token for each of its draws that still has an owner,
// or remove that job; then retire it.
const struct qwen_step *qwen_scheduler_oldest(const struct qwen_scheduler *scheduler);
void qwen_scheduler_record(struct qwen_scheduler *scheduler, struct qwen_job *job, int32_t token);
void qwen_scheduler_retire(struct qwen_scheduler *scheduler);

// Stops sharing what the cache holds, as a step has failed. Remove the running jobs too.
void qwen_scheduler_forget(struct qwen_scheduler *scheduler);

// The owner of the oldest job that runs; else, if `or_waiting`, of the oldest that waits; or NULL.
void *qwen_scheduler_first(const struct qwen_scheduler *scheduler, bool or_waiting);

int qwen_job_cached_tokens(const struct qwen_job *job); // of its prompt, found in shared pages
struct qwen_schedule_counts qwen_scheduler_counts(const struct qwen_scheduler *scheduler);

#endif
