// A reply in OpenAI's forms: one object, or a stream of server-sent events. Failures follow
// error.h.
#ifndef QWEN_RESPONSE_H
#define QWEN_RESPONSE_H

#include "request.h"
#include "worker.h"

// Places the order, and borrows the service and the completion. Fails if the queue is full.
struct qwen_response *qwen_response_open(const struct qwen_service *service,
                                         struct qwen_worker *worker,
                                         const struct qwen_completion *completion);
void qwen_response_close(struct qwen_response *response); // at any time; NULL is allowed

enum qwen_outcome { QWEN_UNFINISHED, QWEN_COMPLETE, QWEN_BROKEN };

// Waits up to `seconds` for a token, and appends what can now be sent: a stream's next events, or
// the whole object at the end.
enum qwen_outcome qwen_response_advance(struct qwen_response *response, double seconds,
                                        struct qwen_text *output);

// Appends the value, which it consumes, as it is or as an event. NULL stands for a lack of memory.
bool qwen_write_json(json_t *value, bool is_event, struct qwen_text *output);

// With the thread's message.
json_t *qwen_error_object(const struct qwen_refusal *refusal);

#endif
