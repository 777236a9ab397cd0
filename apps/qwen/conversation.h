// The engine on text: an assistant, and conversations with it. Failures follow error.h.
//
// An assistant is immutable, so any number of threads may share it. A conversation belongs to one
// thread at a time, and must be closed before its assistant.
#ifndef QWEN_CONVERSATION_H
#define QWEN_CONVERSATION_H

#include "chat_format.h"
#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

struct qwen_assistant {
    struct qwen_model *model;
    struct qwen_tokenizer *tokenizer;
    struct qwen_chat_format *format;
};

// Loads a Hugging Face folder, as qwen_model_load does. After a failure there is nothing to close.
bool qwen_assistant_load(const char *folder, qwen_progress *progress, void *context,
                         struct qwen_assistant *assistant);
void qwen_assistant_close(struct qwen_assistant *assistant);

// Whether the token is one of the model's stop tokens, or ends a message. For engine.h and model.h,
// which leave that to their callers.
bool qwen_assistant_ends_reply(const struct qwen_assistant *assistant, int32_t token);

// A conversation of at most `capacity` tokens. `system` is copied; NULL is the model's default.
struct qwen_conversation *qwen_conversation_open(const struct qwen_assistant *assistant,
                                                 int capacity, const char *system);
void qwen_conversation_close(struct qwen_conversation *conversation); // NULL is allowed

// Forgets all but the system message.
void qwen_conversation_clear(struct qwen_conversation *conversation);

// As qwen_sequence_set_filters.
void qwen_conversation_set_filters(struct qwen_conversation *conversation,
                                   struct qwen_filters filters);

struct qwen_request {
    const char *text; // the user's message, in UTF-8
    size_t size;
    bool thinks; // for a model that has the choice
    int limit;   // the most tokens in the reply; 0 for as many as fit
    struct qwen_sampling sampling;
    // Gets the reply in whole characters, and returns whether to go on. It is called for each
    // token, even one that completes none. It may be NULL.
    bool (*on_text)(void *context, const char *text, size_t size);
    void *context;
    // Whether the oldest turns may be forgotten, to keep an eighth of the context for the reply, or
    // its limit if that is less. They then go until half is free, so that the cache lasts some
    // turns.
    bool drops_old_turns;
};

enum qwen_ending { QWEN_FINISHED, QWEN_STOPPED, QWEN_AT_LIMIT, QWEN_CONTEXT_FULL };

struct qwen_reply {
    const char *text; // valid until its turn is forgotten, or the conversation is closed
    size_t size;
    enum qwen_ending ending;
    int prompt_tokens;     // of the whole conversation
    int cached_tokens;     // those among them that did not have to be run again
    int reply_tokens;      // with the one that ends it
    double prompt_seconds; // until the reply's first token
    double reply_seconds;  // from its first token to its last
    int dropped_turns;     // each a user's message and its reply
};

// Adds the user's message and the reply to it, however that ends. A failure, such as a prompt that
// leaves no room for a reply, adds neither.
bool qwen_conversation_ask(struct qwen_conversation *conversation,
                           const struct qwen_request *request, struct qwen_reply *reply);

#ifdef __cplusplus
}
#endif

#endif
