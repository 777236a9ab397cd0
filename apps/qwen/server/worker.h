// The engine on a thread of its own. Other threads place orders, and collect their tokens at their
// own pace: the engine never waits for them. Failures follow error.h.
#ifndef QWEN_WORKER_H
#define QWEN_WORKER_H

#include "conversation.h"
#include "engine.h"

// Borrows both. Up to `queue` orders may wait, beyond those that the engine can run.
struct qwen_worker *qwen_worker_start(const struct qwen_assistant *assistant,
                                      struct qwen_engine *engine, int queue);
void qwen_worker_stop(struct qwen_worker *worker); // once all orders are closed; NULL is allowed

enum { QWEN_LATENCY_BUCKETS = 12 };
extern const double qwen_latency_bounds[QWEN_LATENCY_BUCKETS]; // in seconds; the last is infinite

struct qwen_worker_statistics {
    struct qwen_statistics engine;
    uint64_t first_tokens[QWEN_LATENCY_BUCKETS]; // those that came within each bound
    double first_token_seconds;                  // in all
};

struct qwen_worker_statistics qwen_worker_statistics(struct qwen_worker *worker);

// Borrows the task's prompt. Fails if the queue is full.
struct qwen_order *qwen_order_place(struct qwen_worker *worker, const struct qwen_task *task,
                                    bool ignores_eos);

enum qwen_news { QWEN_NO_NEWS, QWEN_TOKEN, QWEN_END_TOKEN, QWEN_NO_MORE, QWEN_ORDER_FAILED };

// Waits up to `seconds` for the next token. An end token is the last.
enum qwen_news qwen_order_next(struct qwen_order *order, double seconds,
                               struct qwen_choice *choice);

// Cancels what is left of it, and gives how many of the prompt's tokens were found in the cache.
int qwen_order_close(struct qwen_order *order);

#endif
