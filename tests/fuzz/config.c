// A model's small files: the bytes stand as both configurations, and as the chat template. They are
// accepted if they serve as either.
#include "chat_format.h"
#include "fuzz/fuzz.h"
#include "model.h"

#include <stdlib.h>

static bool read_config(const char *bytes, size_t size)
{
    fuzz_write("config.json", bytes, size);
    fuzz_write("generation_config.json", bytes, size);
    struct qwen_config config;
    if (!qwen_config_read(fuzz_folder(), &config))
        return false;
    FUZZ_REQUIRE(config.hidden > 0 && config.intermediate > 0 && config.layers > 0);
    FUZZ_REQUIRE(config.head_size > 0 && config.heads % config.key_heads == 0);
    for (int i = 0; i < config.stop_token_count; i++)
        FUZZ_REQUIRE(config.stop_tokens[i] >= 0 && config.stop_tokens[i] < config.vocabulary);
    return true;
}

static bool read_template(const char *bytes, size_t size)
{
    static struct qwen_tokenizer *tokenizer;
    if (!tokenizer)
        tokenizer = qwen_tokenizer_load(TEGULA_SOURCE_DIR "/tests/qwen/text/qwen");
    FUZZ_REQUIRE(tokenizer);
    fuzz_write("chat_template.jinja", bytes, size);
    struct qwen_chat_format *format = qwen_chat_format_load(fuzz_folder(), tokenizer);
    if (!format)
        return false;
    const struct qwen_message messages[] = {
        {QWEN_USER, "a", 1}, {QWEN_ASSISTANT, bytes, size}, {QWEN_USER, "b", 1}};
    struct qwen_tokens tokens = {0};
    bool is_written = qwen_chat_format_prompt(format, messages, 3, size % 2, &tokens);
    free(tokens.ids);
    qwen_chat_format_close(format);
    return is_written;
}

bool fuzz_input(const char *bytes, size_t size)
{
    bool is_config = read_config(bytes, size);
    return read_template(bytes, size) || is_config;
}
