// How a model reads a conversation: in ChatML, or in Llama 3's format. Failures follow error.h.
//
// A format is immutable, so any number of threads may share it. It borrows its tokenizer.
#ifndef QWEN_CHAT_FORMAT_H
#define QWEN_CHAT_FORMAT_H

#include "tokenizer.h"

#ifdef __cplusplus
extern "C" {
#endif

enum qwen_role { QWEN_SYSTEM, QWEN_USER, QWEN_ASSISTANT };

struct qwen_message {
    enum qwen_role role;
    const char *text;
    size_t size;
};

// The folder's chat template is not run. It only tells the format, the first token, the default
// system message and how the model thinks. Without one the tokens tell the format, and a model that
// has <think> is taken to be Qwen3.
struct qwen_chat_format *qwen_chat_format_load(const char *folder,
                                               const struct qwen_tokenizer *tokenizer);
void qwen_chat_format_close(struct qwen_chat_format *format); // NULL is allowed

// The token that ends a message.
int32_t qwen_chat_format_end(const struct qwen_chat_format *format);

// Appends the prompt for the reply to some messages, of which the last is the user's. `thinks`
// matters only to a model that has the choice. Earlier replies lose their reasoning.
bool qwen_chat_format_prompt(const struct qwen_chat_format *format,
                             const struct qwen_message *messages, size_t count, bool thinks,
                             struct qwen_tokens *tokens);

#ifdef __cplusplus
}
#endif

#endif
