// Text to tokens and back, as a folder's tokenizer.json says. Failures follow error.h.
//
// A tokenizer is immutable, so any number of threads may share it.
#ifndef QWEN_TOKENIZER_H
#define QWEN_TOKENIZER_H

#include "lists.h"

#ifdef __cplusplus
extern "C" {
#endif

struct qwen_tokenizer *qwen_tokenizer_load(const char *folder);
void qwen_tokenizer_close(struct qwen_tokenizer *tokenizer); // NULL is allowed

// One more than the highest id.
int qwen_tokenizer_count(const struct qwen_tokenizer *tokenizer);

// The id of an added token, such as "<|im_end|>"; -1 if there is none.
int32_t qwen_tokenizer_find(const struct qwen_tokenizer *tokenizer, const char *content);

// The token that the model expects before any text, such as Llama 3's; -1 if there is none.
int32_t qwen_tokenizer_beginning(const struct qwen_tokenizer *tokenizer);

// Whether the file marks the token as special: one that controls the model, and is not shown.
bool qwen_tokenizer_is_special(const struct qwen_tokenizer *tokenizer, int32_t id);

// The bytes that a token stands for, which need not be whole characters.
const char *qwen_tokenizer_bytes(const struct qwen_tokenizer *tokenizer, int32_t id, size_t *size);

// Which added tokens a text may name. The others' spellings are text like any other.
enum qwen_markup {
    QWEN_MARKUP_NONE,     // for what a user wrote
    QWEN_MARKUP_ORDINARY, // all but the special ones, for what the model wrote
    QWEN_MARKUP_ALL,
};

// Appends the tokens of UTF-8 text, and no others before or after them.
bool qwen_encode(const struct qwen_tokenizer *tokenizer, const char *text, size_t size,
                 enum qwen_markup markup, struct qwen_tokens *tokens);

// The start of a character that the next token may complete. It starts zeroed.
struct qwen_decoder {
    unsigned char pending[4];
    int pending_size;
};

// Appends the whole characters that one more token completes. Bytes that cannot be part of a
// character become U+FFFD, and an id that has no token gives nothing.
bool qwen_decode(const struct qwen_tokenizer *tokenizer, struct qwen_decoder *decoder, int32_t id,
                 struct qwen_text *text);

// Appends U+FFFD if the tokens ended inside a character.
bool qwen_decode_end(struct qwen_decoder *decoder, struct qwen_text *text);

#ifdef __cplusplus
}
#endif

#endif
