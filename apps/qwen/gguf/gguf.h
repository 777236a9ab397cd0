// A GGUF file, mapped into memory: its metadata and its tensors. Failures follow error.h.
#ifndef QWEN_GGUF_H
#define QWEN_GGUF_H

#include "weights/stored.h"

enum { GGUF_MAX_KEYS = 4096, GGUF_MAX_TENSORS = 65536, GGUF_MAX_ITEMS = 1 << 22 };
enum { GGUF_MAX_HEADER = 256 << 20, GGUF_MAX_RANK = 4, GGUF_MAX_NAME = 64 };

// Checks all but the tensors' bytes, so the start of a file will do for its metadata.
struct gguf *qwen_gguf_open(const char *path);
void qwen_gguf_close(struct gguf *file); // NULL is allowed

// The items of a key that are yet to be read. A value that is not an array is one item.
struct gguf_items {
    const uint8_t *next;
    uint32_t type;
    size_t count;
};

struct gguf_string {
    const char *bytes; // with no zero after them
    size_t size;
};

struct gguf_items qwen_gguf_find(const struct gguf *file, const char *key); // none, if it is absent

// Each takes the next item, or gives false if there is none of that kind. A bool is a number.
bool qwen_gguf_next_string(struct gguf_items *items, struct gguf_string *string);
bool qwen_gguf_next_number(struct gguf_items *items, double *number);

bool qwen_gguf_string_is(struct gguf_string string, const char *text);

struct gguf_tensor {
    char name[GGUF_MAX_NAME + 1];
    const struct qwen_encoding *encoding;
    int64_t extents[GGUF_MAX_RANK]; // innermost first, and 1 for the axes that it lacks
    uint64_t offset, size;
    bool is_used; // the caller's to set
};

struct gguf_tensor *qwen_gguf_tensor(const struct gguf *file,
                                     const char *name);                     // NULL if it is absent
const struct gguf_tensor *qwen_gguf_unused_tensor(const struct gguf *file); // likewise

// Valid until the file is closed. Fails if the file is cut short.
const uint8_t *qwen_gguf_bytes(const struct gguf *file, const struct gguf_tensor *tensor);

#endif
