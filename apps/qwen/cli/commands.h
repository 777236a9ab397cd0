// What tegula-qwen can do. Failures follow error.h.
#ifndef QWEN_COMMANDS_H
#define QWEN_COMMANDS_H

#include "conversation.h"
#include "options.h"

bool qwen_converse(const struct qwen_options *options); // one prompt, or a chat
bool qwen_serve(const struct qwen_options *options);    // until SIGTERM or SIGINT

// main.c: these write to standard error.
bool qwen_load_with_progress(const char *folder, struct qwen_assistant *assistant);
void qwen_print_error(void);

#endif
