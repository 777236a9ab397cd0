// See source.h.
#include "source.h"

#include "gguf/documents.h"

#include <sys/stat.h>

static const char *const names[] = {
    [QWEN_CONFIG] = "config.json",
    [QWEN_TOKENIZER] = "tokenizer.json",
    [QWEN_GENERATION_CONFIG] = "generation_config.json",
    [QWEN_TOKENIZER_CONFIG] = "tokenizer_config.json",
};

bool qwen_source_is_gguf(const char *source)
{
    struct stat about;
    return stat(source, &about) == 0 && S_ISREG(about.st_mode);
}

static json_t *translate(const char *path, enum qwen_document document)
{
    static json_t *(*const translators[])(const struct gguf *) = {
        [QWEN_CONFIG] = qwen_gguf_config,
        [QWEN_TOKENIZER] = qwen_gguf_tokenizer,
        [QWEN_GENERATION_CONFIG] = qwen_gguf_generation_config,
        [QWEN_TOKENIZER_CONFIG] = qwen_gguf_tokenizer_config,
    };
    struct gguf *file = qwen_gguf_open(path);
    json_t *root = file ? translators[document](file) : NULL;
    if (file && !root)
        qwen_source_blame(path, document);
    qwen_gguf_close(file);
    return root;
}

json_t *qwen_source_read(const char *source, enum qwen_document document)
{
    if (qwen_source_is_gguf(source))
        return translate(source, document);
    if (document >= QWEN_GENERATION_CONFIG && !qwen_file_exists(source, names[document]))
        return qwen_json_made(json_object());
    return qwen_json_load(source, names[document]);
}

bool qwen_source_blame(const char *source, enum qwen_document document)
{
    if (qwen_source_is_gguf(source))
        return QWEN_FAIL("%s: %s", source, qwen_error());
    return QWEN_FAIL("%s/%s: %s", source, names[document], qwen_error());
}
