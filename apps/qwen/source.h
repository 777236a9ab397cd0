// Where a model comes from: a Hugging Face folder, or one GGUF file. A GGUF file's metadata is
// translated into the JSON that a folder would hold, so that one reader checks both.
#ifndef QWEN_SOURCE_H
#define QWEN_SOURCE_H

#include "json.h"

enum qwen_document {
    QWEN_CONFIG,
    QWEN_TOKENIZER,
    QWEN_GENERATION_CONFIG, // from here on, one that is absent reads as empty
    QWEN_TOKENIZER_CONFIG,
};

bool qwen_source_is_gguf(const char *source);

// The document's object, for the caller to json_decref.
json_t *qwen_source_read(const char *source, enum qwen_document document);

// Puts the name of the document's file before the last error, and gives false.
bool qwen_source_blame(const char *source, enum qwen_document document);

#endif
