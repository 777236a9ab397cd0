// See tokenizer.h. Added tokens are found first; the text between them is split into words, and
// each word is merged on its own.
#include "tokenizer.h"

#include "source.h"
#include "splitter.h"
#include "vocabulary.h"

#include <stdlib.h>
#include <string.h>

struct qwen_tokenizer {
    struct qwen_splitter *splitter;
    struct qwen_vocabulary vocabulary;
    int32_t beginning;
};

// The token that a post-processor's template puts first, or -1.
static int32_t find_beginning(const struct qwen_tokenizer *tokenizer, const json_t *processor)
{
    const json_t *first = json_array_get(json_object_get(processor, "single"), 0);
    const json_t *steps = json_object_get(processor, "processors");
    const char *content =
        json_string_value(json_object_get(json_object_get(first, "SpecialToken"), "id"));
    int32_t id = content ? qwen_tokenizer_find(tokenizer, content) : -1;
    for (size_t i = 0; id < 0 && i < json_array_size(steps); i++)
        id = find_beginning(tokenizer, json_array_get(steps, i));
    return id;
}

static bool read_tokenizer(const json_t *file, struct qwen_tokenizer *tokenizer)
{
    if (!qwen_vocabulary_read(file, &tokenizer->vocabulary))
        return false;
    const char *decoder =
        json_string_value(json_object_get(json_object_get(file, "decoder"), "type"));
    if (decoder && strcmp(decoder, "ByteLevel") != 0)
        return QWEN_FAIL("the decoder %s is not supported", decoder);
    tokenizer->beginning = find_beginning(tokenizer, json_object_get(file, "post_processor"));
    tokenizer->splitter = qwen_splitter_read(file);
    return tokenizer->splitter != NULL;
}

struct qwen_tokenizer *qwen_tokenizer_load(const char *folder)
{
    json_t *file = qwen_source_read(folder, QWEN_TOKENIZER);
    struct qwen_tokenizer *tokenizer = file ? qwen_allocate(1, sizeof *tokenizer) : NULL;
    if (tokenizer && !read_tokenizer(file, tokenizer)) {
        qwen_source_blame(folder, QWEN_TOKENIZER);
        qwen_tokenizer_close(tokenizer);
        tokenizer = NULL;
    }
    json_decref(file);
    return tokenizer;
}

void qwen_tokenizer_close(struct qwen_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    qwen_splitter_free(tokenizer->splitter);
    qwen_vocabulary_free(&tokenizer->vocabulary);
    free(tokenizer);
}

int qwen_tokenizer_count(const struct qwen_tokenizer *tokenizer)
{
    return tokenizer->vocabulary.count;
}

int32_t qwen_tokenizer_beginning(const struct qwen_tokenizer *tokenizer)
{
    return tokenizer->beginning;
}

static const struct qwen_token *token_of(const struct qwen_tokenizer *tokenizer, int32_t id)
{
    static const struct qwen_token absent;
    return id >= 0 && id < tokenizer->vocabulary.count ? &tokenizer->vocabulary.tokens[id]
                                                       : &absent;
}

bool qwen_tokenizer_is_special(const struct qwen_tokenizer *tokenizer, int32_t id)
{
    return token_of(tokenizer, id)->is_special;
}

const char *qwen_tokenizer_bytes(const struct qwen_tokenizer *tokenizer, int32_t id, size_t *size)
{
    const struct qwen_token *token = token_of(tokenizer, id);
    *size = token->size;
    return token->bytes ? token->bytes : "";
}

// The longest added token that the text starts with, or -1.
static int32_t match_added(const struct qwen_vocabulary *vocabulary, const char *text, size_t size,
                           enum qwen_markup markup)
{
    int32_t found = -1;
    size_t longest = 0;
    for (int i = 0; markup != QWEN_MARKUP_NONE && i < vocabulary->added_count; i++) {
        const struct qwen_token *token = &vocabulary->tokens[vocabulary->added[i]];
        if ((markup == QWEN_MARKUP_ALL || !token->is_special) && token->size > longest &&
            token->size <= size && memcmp(text, token->bytes, token->size) == 0) {
            found = vocabulary->added[i];
            longest = token->size;
        }
    }
    return found;
}

int32_t qwen_tokenizer_find(const struct qwen_tokenizer *tokenizer, const char *content)
{
    int32_t id = match_added(&tokenizer->vocabulary, content, strlen(content), QWEN_MARKUP_ALL);
    return token_of(tokenizer, id)->size == strlen(content) ? id : -1;
}

struct encoding {
    const struct qwen_vocabulary *vocabulary;
    struct qwen_tokens *tokens;
};

static bool encode_word(void *context, const char *word, size_t size)
{
    struct encoding *encoding = context;
    return qwen_encode_word(encoding->vocabulary, word, size, encoding->tokens);
}

bool qwen_encode(const struct qwen_tokenizer *tokenizer, const char *text, size_t size,
                 enum qwen_markup markup, struct qwen_tokens *tokens)
{
    struct encoding encoding = {&tokenizer->vocabulary, tokens};
    size_t start = 0;
    for (size_t at = 0; at < size;) {
        int32_t id = match_added(&tokenizer->vocabulary, text + at, size - at, markup);
        if (id < 0) {
            at++;
            continue;
        }
        if (!qwen_split(tokenizer->splitter, text + start, at - start, encode_word, &encoding) ||
            !qwen_tokens_append(tokens, id))
            return false;
        start = at += token_of(tokenizer, id)->size;
    }
    return qwen_split(tokenizer->splitter, text + start, size - start, encode_word, &encoding);
}

// The bytes in a character that starts with this one; 0 if none does.
static int character_width(unsigned char first)
{
    return first < 0x80   ? 1
           : first < 0xC2 ? 0
           : first < 0xE0 ? 2
           : first < 0xF0 ? 3
           : first < 0xF5 ? 4
                          : 0;
}

// The second byte is what rules out overlong forms, surrogates and what lies past U+10FFFF.
static bool continues(const struct qwen_decoder *decoder, unsigned char byte)
{
    unsigned char first = decoder->pending_size == 1 ? decoder->pending[0] : 0;
    unsigned char lowest = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    unsigned char highest = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    return byte >= lowest && byte <= highest;
}

static bool decode_byte(struct qwen_decoder *decoder, unsigned char byte, struct qwen_text *text)
{
    if (!continues(decoder, byte) && !qwen_decode_end(decoder, text))
        return false;
    decoder->pending[decoder->pending_size++] = byte;
    int width = character_width(decoder->pending[0]);
    if (width == 0)
        return qwen_decode_end(decoder, text);
    if (decoder->pending_size < width)
        return true;
    decoder->pending_size = 0;
    return qwen_text_append(text, (char *)decoder->pending, width);
}

bool qwen_decode(const struct qwen_tokenizer *tokenizer, struct qwen_decoder *decoder, int32_t id,
                 struct qwen_text *text)
{
    const struct qwen_token *token = token_of(tokenizer, id);
    for (size_t i = 0; i < token->size; i++)
        if (!decode_byte(decoder, token->bytes[i], text))
            return false;
    return true;
}

bool qwen_decode_end(struct qwen_decoder *decoder, struct qwen_text *text)
{
    static const char replacement[] = "\xEF\xBF\xBD";
    bool is_cut = decoder->pending_size > 0;
    decoder->pending_size = 0;
    return !is_cut || qwen_text_append(text, replacement, strlen(replacement));
}
