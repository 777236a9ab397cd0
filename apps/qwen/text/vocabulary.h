// Byte-level BPE: the bytes of each token, and the merges that turn a word's bytes into tokens.
#ifndef QWEN_VOCABULARY_H
#define QWEN_VOCABULARY_H

#include "lists.h"

#include <jansson.h>

struct qwen_token {
    char *bytes; // NULL if no token has this id
    size_t size;
    bool is_special;
};

struct qwen_merge {
    int32_t left, right, result;
    int32_t rank; // from 1, and the lowest goes first; 0 in an empty slot
};

struct qwen_vocabulary {
    struct qwen_token *tokens; // by id
    int count;
    int32_t *added; // the ids of the tokens that no merge makes
    int added_count;
    int32_t byte_tokens[256];  // -1 for a byte that has none
    struct qwen_merge *merges; // a hash table with open addressing
    size_t merge_mask;
    json_t *whole_words; // spelling to id, if a word that is a token skips the merges
};

// Reads `model` and `added_tokens` of tokenizer.json into a zeroed vocabulary. Free it either way.
bool qwen_vocabulary_read(const json_t *file, struct qwen_vocabulary *vocabulary);
void qwen_vocabulary_free(struct qwen_vocabulary *vocabulary);

// The merge of two neighbours, whose rank is 0 if there is none.
const struct qwen_merge *qwen_vocabulary_merge(const struct qwen_vocabulary *vocabulary,
                                               int32_t left, int32_t right);

// Sets `id` to the token that the word becomes without merging, or to -1.
bool qwen_vocabulary_whole_word(const struct qwen_vocabulary *vocabulary, const char *word,
                                size_t size, int32_t *id);

// Appends a word's tokens. As in the `tokenizers` library, a byte with no token is left out.
bool qwen_encode_word(const struct qwen_vocabulary *vocabulary, const char *word, size_t size,
                      struct qwen_tokens *tokens);

#endif
