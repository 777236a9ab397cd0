// A tokenizer.json. One that loads then encodes a sample and its own text, and decodes them.
#include "tokenizer.h"

#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { MOST_TEXT = 200 };

static void require_utf8(const struct qwen_text *text)
{
    for (size_t at = 0; at < text->size;) {
        int32_t character;
        ptrdiff_t width = utf8proc_iterate((const uint8_t *)text->bytes + at,
                                           (ptrdiff_t)(text->size - at), &character);
        FUZZ_REQUIRE(width > 0);
        at += (size_t)width;
    }
}

static void encode_and_decode(const struct qwen_tokenizer *tokenizer, const char *bytes,
                              size_t size, enum qwen_markup markup)
{
    struct qwen_tokens tokens = {0};
    struct qwen_text text = {0};
    struct qwen_decoder decoder = {0};
    bool is_encoded = qwen_encode(tokenizer, bytes, size, markup, &tokens);
    for (size_t i = 0; is_encoded && i < tokens.count; i++) {
        FUZZ_REQUIRE(tokens.ids[i] >= 0 && tokens.ids[i] < qwen_tokenizer_count(tokenizer));
        FUZZ_REQUIRE(qwen_decode(tokenizer, &decoder, tokens.ids[i], &text));
    }
    for (int32_t id = -1; id < 20; id++)
        FUZZ_REQUIRE(qwen_decode(tokenizer, &decoder, id, &text));
    FUZZ_REQUIRE(qwen_decode_end(&decoder, &text));
    require_utf8(&text);
    free(tokens.ids);
    free(text.bytes);
}

bool fuzz_input(const char *bytes, size_t size)
{
    static const char sample[] =
        "<|im_start|>abab  a's 12\r\n\xC3\xA9 e\xCC\x81 \xF0\x9F\x99\x82<x>";
    fuzz_write("tokenizer.json", bytes, size);
    struct qwen_tokenizer *tokenizer = qwen_tokenizer_load(fuzz_folder());
    if (!tokenizer)
        return false;
    encode_and_decode(tokenizer, sample, strlen(sample), QWEN_MARKUP_ALL);
    encode_and_decode(tokenizer, bytes, size < MOST_TEXT ? size : MOST_TEXT, QWEN_MARKUP_ORDINARY);
    qwen_tokenizer_close(tokenizer);
    return true;
}
