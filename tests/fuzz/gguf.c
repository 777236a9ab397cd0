// A GGUF file, read as a whole assistant is. It is tried as it is, and then as a header with room
// for its tensors after it, so that mutations go where the structure is.
#include "chat_format.h"
#include "fuzz/fuzz.h"
#include "model.h"

#include <stdlib.h>
#include <string.h>
#include <tegula/device.h>

enum { DATA_SIZE = 192 << 10, FILLING = 0x3C };

static bool read_text(const char *path)
{
    struct qwen_tokenizer *tokenizer = qwen_tokenizer_load(path);
    struct qwen_chat_format *format = tokenizer ? qwen_chat_format_load(path, tokenizer) : NULL;
    struct qwen_tokens tokens = {0};
    bool is_read =
        format && qwen_chat_format_prompt(format, &(struct qwen_message){QWEN_USER, "ab c", 4}, 1,
                                          false, &tokens);
    for (size_t i = 0; i < tokens.count; i++)
        FUZZ_REQUIRE(tokens.ids[i] >= 0 && tokens.ids[i] < qwen_tokenizer_count(tokenizer));
    free(tokens.ids);
    qwen_chat_format_close(format);
    qwen_tokenizer_close(tokenizer);
    return is_read;
}

static bool read_model(const char *path)
{
    struct qwen_model *model = qwen_model_load(path, NULL, NULL);
    qwen_model_close(model);
    return model != NULL;
}

bool fuzz_input(const char *bytes, size_t size)
{
    FUZZ_REQUIRE(tg_device_use(tg_device_cpu(0)) == TG_OK);
    const char *path = fuzz_write("model.gguf", bytes, size);
    bool has_text = read_text(path);
    if (read_model(path))
        return has_text;
    char *longer = malloc(size + DATA_SIZE);
    FUZZ_REQUIRE(longer);
    memset(mempcpy(longer, bytes, size), FILLING, DATA_SIZE);
    path = fuzz_write("model.gguf", longer, size + DATA_SIZE);
    free(longer);
    return read_model(path) && has_text;
}
