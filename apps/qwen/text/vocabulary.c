// Reads the vocabulary and its merges, and checks that they agree.
//
// The file spells each byte as one visible character: as itself if it is visible in Latin-1, and
// otherwise as the next unused character from U+0100.
#include "vocabulary.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { MAX_TOKENS = 1 << 24, SOFT_HYPHEN = 0xAD, AFTER_CONTROLS = 0x121, LAST_LETTER = 0x143 };

static int32_t letter_of_byte(unsigned char byte)
{
    if (byte <= ' ')
        return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return AFTER_CONTROLS + byte - 0x7F;
    return byte == SOFT_HYPHEN ? LAST_LETTER : byte;
}

// Gives -1 for a character that spells no byte.
static int byte_of_letter(int32_t letter)
{
    int byte = letter == LAST_LETTER      ? SOFT_HYPHEN
               : letter >= AFTER_CONTROLS ? letter - AFTER_CONTROLS + 0x7F
                                          : letter & 0xFF;
    return byte <= 0xFF && letter_of_byte(byte) == letter ? byte : -1;
}

// Turns a spelling into its bytes, in place. Characters that spell no byte stand for themselves.
static void unspell(struct qwen_token *token)
{
    size_t size = 0;
    for (size_t at = 0; at < token->size;) {
        int32_t letter;
        size_t width = utf8proc_iterate((uint8_t *)token->bytes + at, token->size - at, &letter);
        int byte = byte_of_letter(letter);
        if (byte >= 0) {
            token->bytes[size++] = (char)byte;
        } else {
            memmove(token->bytes + size, token->bytes + at, width);
            size += width;
        }
        at += width;
    }
    token->size = size;
    token->bytes[size] = '\0';
}

static int32_t find_spelling(const json_t *spellings, const char *spelling)
{
    const json_t *id = json_object_get(spellings, spelling);
    return id ? (int32_t)json_integer_value(id) : -1;
}

static bool check_options(const json_t *model)
{
    const char *type = json_string_value(json_object_get(model, "type"));
    if (type && strcmp(type, "BPE") != 0)
        return QWEN_FAIL("the model %s is not supported, only BPE", type);
    if (!json_is_object(json_object_get(model, "vocab")) ||
        !json_is_array(json_object_get(model, "merges")))
        return QWEN_FAIL("the model lacks its vocab or its merges");
    static const char *const unsupported[] = {"dropout", "byte_fallback",
                                              "continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < sizeof unsupported / sizeof *unsupported; i++) {
        const json_t *value = json_object_get(model, unsupported[i]);
        if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value))
            return QWEN_FAIL("the model's %s is not supported", unsupported[i]);
    }
    return true;
}

static bool count_id(const json_t *id, const char *name, int *count)
{
    json_int_t value = json_is_integer(id) ? json_integer_value(id) : -1;
    if (value < 0 || value >= MAX_TOKENS)
        return QWEN_FAIL("the token \"%s\" has no id from 0 to %d", name, MAX_TOKENS - 1);
    if (value >= *count)
        *count = (int)value + 1;
    return true;
}

static bool count_tokens(json_t *spellings, const json_t *added, int *count)
{
    for (void *at = json_object_iter(spellings); at; at = json_object_iter_next(spellings, at))
        if (!count_id(json_object_iter_value(at), json_object_iter_key(at), count))
            return false;
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *entry = json_array_get(added, i);
        const char *content = json_string_value(json_object_get(entry, "content"));
        if (!content || !*content)
            return QWEN_FAIL("added token %zu has no content", i);
        if (!count_id(json_object_get(entry, "id"), content, count))
            return false;
    }
    return true;
}

static bool set_token(struct qwen_vocabulary *vocabulary, int32_t id, const char *text)
{
    struct qwen_token *token = &vocabulary->tokens[id];
    if (token->bytes)
        return QWEN_FAIL("the token \"%s\" shares the id %d with another", text, id);
    token->size = strlen(text);
    token->bytes = strdup(text);
    return token->bytes || QWEN_FAIL("out of memory");
}

static bool read_spellings(json_t *spellings, struct qwen_vocabulary *vocabulary)
{
    for (void *at = json_object_iter(spellings); at; at = json_object_iter_next(spellings, at)) {
        int32_t id = (int32_t)json_integer_value(json_object_iter_value(at));
        if (!set_token(vocabulary, id, json_object_iter_key(at)))
            return false;
        unspell(&vocabulary->tokens[id]);
    }
    return true;
}

static bool read_byte_tokens(const json_t *model, struct qwen_vocabulary *vocabulary)
{
    for (int byte = 0; byte < 256; byte++) {
        uint8_t spelling[5] = {0};
        utf8proc_encode_char(letter_of_byte(byte), spelling);
        int32_t id = find_spelling(json_object_get(model, "vocab"), (char *)spelling);
        if (id < 0 && json_is_string(json_object_get(model, "unk_token")))
            return QWEN_FAIL("byte %d has no token, and an unk_token is not supported", byte);
        vocabulary->byte_tokens[byte] = id;
    }
    return true;
}

static bool read_added_token(const json_t *entry, const json_t *spellings,
                             struct qwen_vocabulary *vocabulary)
{
    const char *content = json_string_value(json_object_get(entry, "content"));
    static const char *const unsupported[] = {"single_word", "lstrip", "rstrip"};
    for (size_t i = 0; i < sizeof unsupported / sizeof *unsupported; i++)
        if (json_is_true(json_object_get(entry, unsupported[i])))
            return QWEN_FAIL("%s is not supported, and the token \"%s\" has it", unsupported[i],
                             content);
    int32_t id = (int32_t)json_integer_value(json_object_get(entry, "id"));
    int32_t listed = find_spelling(spellings, content);
    if (listed >= 0 && listed != id)
        return QWEN_FAIL("the token \"%s\" has two ids, %d and %d", content, listed, id);
    struct qwen_token *token = &vocabulary->tokens[id];
    if (listed == id) { // an added token stands for its text, not for the bytes that it spells
        free(token->bytes);
        token->bytes = NULL;
    }
    token->is_special = json_is_true(json_object_get(entry, "special"));
    vocabulary->added[vocabulary->added_count++] = id;
    return set_token(vocabulary, id, content);
}

static struct qwen_merge *merge_slot(const struct qwen_vocabulary *vocabulary, int32_t left,
                                     int32_t right)
{
    uint64_t hash = (((uint64_t)left << 32 | (uint64_t)right) * 0x9E3779B97F4A7C15U) >> 32;
    for (;; hash++) {
        struct qwen_merge *slot = &vocabulary->merges[hash & vocabulary->merge_mask];
        if (!slot->rank || (slot->left == left && slot->right == right))
            return slot;
    }
}

// A merge is written "a b" or ["a", "b"]. Sets `joined` to "ab", and `middle` to where b starts.
static bool join_merge(const json_t *entry, struct qwen_text *joined, size_t *middle)
{
    const char *left = json_string_value(entry), *right = left ? strchr(left, ' ') : NULL;
    if (right) {
        *middle = right++ - left;
    } else if (json_array_size(entry) == 2) {
        left = json_string_value(json_array_get(entry, 0));
        right = json_string_value(json_array_get(entry, 1));
        *middle = left ? strlen(left) : 0;
    }
    if (!left || !right)
        return QWEN_FAIL("it is not a pair of tokens");
    joined->size = 0;
    return qwen_text_append(joined, left, *middle) &&
           qwen_text_append(joined, right, strlen(right));
}

static bool read_merge(const json_t *entry, int32_t rank, const json_t *spellings,
                       struct qwen_text *joined, struct qwen_vocabulary *vocabulary)
{
    size_t middle;
    if (!join_merge(entry, joined, &middle))
        return false;
    struct qwen_merge merge = {
        .right = find_spelling(spellings, joined->bytes + middle),
        .result = find_spelling(spellings, joined->bytes),
        .rank = rank,
    };
    char first_of_right = joined->bytes[middle];
    joined->bytes[middle] = '\0'; // jansson 2.13 finds only keys that a zero ends
    merge.left = find_spelling(spellings, joined->bytes);
    joined->bytes[middle] = first_of_right;
    if (merge.left < 0 || merge.right < 0 || merge.result < 0)
        return QWEN_FAIL("\"%s\" or one of its parts is not in the vocab", joined->bytes);
    *merge_slot(vocabulary, merge.left, merge.right) = merge;
    return true;
}

static bool read_merges(const json_t *merges, const json_t *spellings,
                        struct qwen_vocabulary *vocabulary)
{
    size_t count = json_array_size(merges), slots = 1;
    while (slots <= 2 * count)
        slots *= 2;
    vocabulary->merge_mask = slots - 1;
    vocabulary->merges = qwen_allocate(slots, sizeof *vocabulary->merges);
    bool ok = vocabulary->merges != NULL;
    struct qwen_text joined = {0};
    for (size_t i = 0; ok && i < count; i++)
        ok =
            read_merge(json_array_get(merges, i), (int32_t)i + 1, spellings, &joined, vocabulary) ||
            QWEN_FAIL("merge %zu: %s", i, qwen_error());
    free(joined.bytes);
    return ok;
}

bool qwen_vocabulary_read(const json_t *file, struct qwen_vocabulary *vocabulary)
{
    const json_t *model = json_object_get(file, "model");
    const json_t *added = json_object_get(file, "added_tokens");
    json_t *spellings = json_object_get(model, "vocab");
    if (!check_options(model) || !count_tokens(spellings, added, &vocabulary->count))
        return false;
    vocabulary->tokens = qwen_allocate(vocabulary->count, sizeof *vocabulary->tokens);
    vocabulary->added = qwen_allocate(json_array_size(added), sizeof *vocabulary->added);
    if (!vocabulary->tokens || !vocabulary->added || !read_spellings(spellings, vocabulary) ||
        !read_byte_tokens(model, vocabulary))
        return false;
    for (size_t i = 0; i < json_array_size(added); i++)
        if (!read_added_token(json_array_get(added, i), spellings, vocabulary))
            return false;
    if (json_is_true(json_object_get(model, "ignore_merges")))
        vocabulary->whole_words = json_incref(spellings);
    return read_merges(json_object_get(model, "merges"), spellings, vocabulary);
}

void qwen_vocabulary_free(struct qwen_vocabulary *vocabulary)
{
    for (int id = 0; vocabulary->tokens && id < vocabulary->count; id++)
        free(vocabulary->tokens[id].bytes);
    free(vocabulary->tokens);
    free(vocabulary->added);
    free(vocabulary->merges);
    json_decref(vocabulary->whole_words);
}

const struct qwen_merge *qwen_vocabulary_merge(const struct qwen_vocabulary *vocabulary,
                                               int32_t left, int32_t right)
{
    return merge_slot(vocabulary, left, right);
}

bool qwen_vocabulary_whole_word(const struct qwen_vocabulary *vocabulary, const char *word,
                                size_t size, int32_t *id)
{
    *id = -1;
    if (!vocabulary->whole_words)
        return true;
    uint8_t *spelling = qwen_allocate(size + 1, 2);
    if (!spelling)
        return false;
    size_t length = 0;
    for (size_t i = 0; i < size; i++)
        length += utf8proc_encode_char(letter_of_byte(word[i]), spelling + length);
    *id = find_spelling(vocabulary->whole_words, (char *)spelling);
    free(spelling);
    return true;
}
