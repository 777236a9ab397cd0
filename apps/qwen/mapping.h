// A file of weights, mapped into memory for reading.
#ifndef QWEN_MAPPING_H
#define QWEN_MAPPING_H

#include "lists.h"

struct qwen_mapping {
    const uint8_t *bytes;
    size_t size; // at least 8
};

bool qwen_map(const char *path, struct qwen_mapping *mapping); // the message gives only the cause
void qwen_unmap(struct qwen_mapping mapping);                  // a zeroed one is allowed

// Gives back the memory behind some of the bytes. They stay valid, and are read again if used.
void qwen_evict(const void *bytes, size_t size);

#endif
