// What comes before BPE: the file's normaliser, and the rules that cut text into words.
#ifndef QWEN_SPLITTER_H
#define QWEN_SPLITTER_H

#include "error.h"

#include <jansson.h>

// Reads `normalizer` and `pre_tokenizer` of tokenizer.json. The result is immutable.
struct qwen_splitter *qwen_splitter_read(const json_t *file);
void qwen_splitter_free(struct qwen_splitter *splitter); // NULL is allowed

typedef bool qwen_word_visitor(void *context, const char *word, size_t size);

// Gives each word to `visit`, in order, until it fails. Text that is not UTF-8 is an error.
bool qwen_split(const struct qwen_splitter *splitter, const char *text, size_t size,
                qwen_word_visitor *visit, void *context);

#endif
