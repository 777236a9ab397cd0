// Loading an assistant in parts. With `is_raw`, its format is that of text to go on from.
#ifndef QWEN_ASSISTANT_H
#define QWEN_ASSISTANT_H

#include "conversation.h"

// Loads the tokenizer and the format into a zeroed assistant. Close it either way.
bool qwen_assistant_load_text(const char *source, bool is_raw, struct qwen_assistant *assistant);

// As qwen_assistant_load, on so many devices, or with 0 on the current one.
bool qwen_assistant_load_as(const char *source, bool is_raw, int devices, qwen_progress *progress,
                            void *context, struct qwen_assistant *assistant);

// Checks all but the weights, which need not be there.
bool qwen_check_source(const char *source, bool is_raw);

#endif
