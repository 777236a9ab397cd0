// Matrices in safetensors: dense, AWQ's, and FP8 with a scale for each block.
#ifndef QWEN_QUANTIZED_H
#define QWEN_QUANTIZED_H

#include "safetensors.h"
#include "stored.h"

#include <jansson.h>

// What config.json says of its matrices; NULL for dense. A form that is not supported is an error.
bool qwen_read_quantization(const json_t *config, const struct qwen_encoding **encoding);

// A checkpoint may leave any of its modules dense.
bool qwen_is_quantized(struct safetensors *files, const char *module,
                       const struct qwen_encoding *encoding);

// Finds the tensors of a module whose encoding, rows and columns are set.
bool qwen_find_quantized(struct safetensors *files, const char *module, struct qwen_stored *stored);

#endif
