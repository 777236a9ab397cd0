// Loads all of a model. Parsing a large tokenizer takes about as long as uploading a small model,
// so the two overlap, once it is known that the model can hold a chat.
#include "assistant.h"

#include "text/prompt.h"
#include "weights/weights.h"

#include <pthread.h>
#include <stdio.h>

struct text_loader {
    const char *source;
    bool is_raw;
    struct qwen_assistant *assistant;
    char error[1024]; // as messages belong to a thread
};

bool qwen_assistant_load_text(const char *source, bool is_raw, struct qwen_assistant *assistant)
{
    return (assistant->tokenizer = qwen_tokenizer_load(source)) &&
           (assistant->format = is_raw ? qwen_raw_format(assistant->tokenizer)
                                       : qwen_chat_format_load(source, assistant->tokenizer));
}

static void *load_text(void *context)
{
    struct text_loader *loader = context;
    if (!qwen_assistant_load_text(loader->source, loader->is_raw, loader->assistant))
        snprintf(loader->error, sizeof loader->error, "%s", qwen_error());
    return NULL;
}

static bool check_count(const char *source, const struct qwen_tokenizer *tokenizer, int rows)
{
    int tokens = qwen_tokenizer_count(tokenizer);
    return tokens <= rows || QWEN_FAIL("%s: the tokenizer has %d tokens, but the model only %d",
                                       source, tokens, rows);
}

// Without a template only the tokens tell the format, so then they come first.
bool qwen_assistant_load_as(const char *source, bool is_raw, int devices, qwen_progress *progress,
                            void *context, struct qwen_assistant *assistant)
{
    *assistant = (struct qwen_assistant){0};
    struct text_loader loader = {source, is_raw, .assistant = assistant};
    struct qwen_config config;
    bool overlaps = is_raw;
    if (!qwen_config_read(source, &config) || (!is_raw && !qwen_check_template(source, &overlaps)))
        return false;
    pthread_t thread;
    overlaps = overlaps && pthread_create(&thread, NULL, load_text, &loader) == 0;
    if (!overlaps)
        load_text(&loader);
    if (overlaps || assistant->format)
        assistant->model = qwen_model_load_on(source, devices, progress, context);
    if (overlaps)
        pthread_join(thread, NULL);
    if (!assistant->format)
        qwen_set_error("%s", loader.error);
    else if (assistant->model && check_count(source, assistant->tokenizer, config.vocabulary))
        return true;
    qwen_assistant_close(assistant);
    return false;
}

bool qwen_assistant_load(const char *folder, qwen_progress *progress, void *context,
                         struct qwen_assistant *assistant)
{
    return qwen_assistant_load_as(folder, false, 0, progress, context, assistant);
}

bool qwen_check_source(const char *source, bool is_raw)
{
    struct qwen_config config;
    struct qwen_assistant assistant = {0};
    bool ok = qwen_config_read(source, &config) &&
              qwen_assistant_load_text(source, is_raw, &assistant) &&
              check_count(source, assistant.tokenizer, config.vocabulary);
    qwen_assistant_close(&assistant);
    return ok;
}

void qwen_assistant_close(struct qwen_assistant *assistant)
{
    qwen_chat_format_close(assistant->format);
    qwen_tokenizer_close(assistant->tokenizer);
    qwen_model_close(assistant->model);
    *assistant = (struct qwen_assistant){0};
}

bool qwen_assistant_ends_reply(const struct qwen_assistant *assistant, int32_t token)
{
    const struct qwen_config *config = qwen_model_config(assistant->model);
    for (int i = 0; i < config->stop_token_count; i++)
        if (token == config->stop_tokens[i])
            return true;
    return token == qwen_chat_format_end(assistant->format);
}
