// A GGUF file's metadata, as the JSON files of a Hugging Face folder. Failures follow error.h.
#ifndef QWEN_GGUF_DOCUMENTS_H
#define QWEN_GGUF_DOCUMENTS_H

#include "gguf.h"
#include "json.h"

#define GGUF_EMBEDDING "token_embd.weight"
#define GGUF_ROPE_FACTORS "rope_freqs.weight"

// Each is for the caller to json_decref.
json_t *qwen_gguf_config(const struct gguf *file);
json_t *qwen_gguf_generation_config(const struct gguf *file);
json_t *qwen_gguf_tokenizer(const struct gguf *file);
json_t *qwen_gguf_tokenizer_config(const struct gguf *file);

// The value of a key that is one number or one string of UTF-8; else NULL, with no message.
json_t *qwen_gguf_value(const struct gguf *file, const char *key);

// The ids of the tokens that end a reply, as a list.
json_t *qwen_gguf_stop_tokens(const struct gguf *file);

#endif
