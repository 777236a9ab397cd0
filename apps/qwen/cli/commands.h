// What tegula-qwen can do. Failures follow error.h.
#ifndef QWEN_COMMANDS_H
#define QWEN_COMMANDS_H

#include "assistant.h"
#include "json.h"
#include "options.h"

bool qwen_converse(const struct qwen_options *options); // one prompt, or a chat
bool qwen_serve(const struct qwen_options *options);    // until SIGTERM or SIGINT

// Gives the folder or the GGUF file that --model names.
bool qwen_locate(const char *name, char path[QWEN_PATH_SIZE]);

// main.c
bool qwen_load_with_progress(const struct qwen_options *options, struct qwen_assistant *assistant);
struct qwen_model *qwen_random_model(const struct qwen_options *options);
void qwen_print_error(void);

#endif
