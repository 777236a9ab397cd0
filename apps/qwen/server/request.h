// The body of a request to /v1/chat/completions or /v1/completions, checked and turned into a task.
// Failures follow error.h. Any number of threads may read requests at once.
#ifndef QWEN_REQUEST_H
#define QWEN_REQUEST_H

#include "engine.h"
#include "text/reader.h"

enum { QWEN_MAX_BODY = 4 << 20, QWEN_MAX_DEPTH = 64 };

// What is served, and what a request gets where it is silent.
struct qwen_service {
    const char *name;
    const struct qwen_chat_format *format;
    int context, token_count;
    int limit; // of a reply; 0 for the route's own
    bool thinks;
    struct qwen_sampling sampling;
    struct qwen_filters filters;
};

// Why a request is refused, beside the message.
struct qwen_refusal {
    int status;       // of HTTP
    const char *code; // or NULL
    char field[96];   // or empty
};

struct qwen_completion {
    bool is_chat, streams, ignores_eos;
    bool may_call, may_call_again;
    bool shows_usage, shows_running_usage; // in a stream
    struct qwen_task task;                 // without its callbacks
    struct qwen_tokens prompt;             // the task's; the caller frees it, even after a failure
    struct qwen_stops stops;
};

bool qwen_request_read(const struct qwen_service *service, bool is_chat, const char *body,
                       size_t size, struct qwen_completion *completion,
                       struct qwen_refusal *refusal);

// A name is the model's whatever stands before its last slash.
bool qwen_service_is_named(const struct qwen_service *service, const char *name);

#endif
