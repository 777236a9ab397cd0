// The types of GGUF's tensors.
#ifndef QWEN_GGUF_BLOCKS_H
#define QWEN_GGUF_BLOCKS_H

#include "weights/stored.h"

// By the number that files give it. One that is not supported is an error that names it.
const struct qwen_encoding *qwen_gguf_encoding(uint32_t type);

#endif
