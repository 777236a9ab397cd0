// Text and tokens that grow. Each starts zeroed, and its owner frees the pointer in it.
#ifndef QWEN_LISTS_H
#define QWEN_LISTS_H

#include "error.h"

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct qwen_text {
    char *bytes; // followed by a zero, once anything was appended
    size_t size, capacity;
};

struct qwen_tokens {
    int32_t *ids;
    size_t count, capacity;
};

bool qwen_text_reserve(struct qwen_text *text, size_t size); // room for that many more bytes
bool qwen_text_append(struct qwen_text *text, const char *bytes, size_t size);
bool qwen_tokens_append(struct qwen_tokens *tokens, int32_t id);

// Drops a byte order mark, and the CR of each CRLF, from bytes that a zero follows. Gives their
// size.
size_t qwen_make_plain(char *bytes, size_t size);

// Reads the rest of a stream into empty text, and makes it plain. `name` is for the message of a
// failure.
bool qwen_text_read(struct qwen_text *text, FILE *stream, const char *name);

// As calloc, but it leaves a message when it fails.
void *qwen_allocate(size_t count, size_t size);

#ifdef __cplusplus
}
#endif

#endif
