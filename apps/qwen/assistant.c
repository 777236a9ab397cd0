// Loads all of a folder. Parsing a large tokenizer takes about as long as uploading a small
// model, so the two overlap.
#include "conversation.h"

#include <jansson.h>
#include <pthread.h>
#include <stdio.h>

struct text_loader {
    const char *folder;
    struct qwen_assistant *assistant;
    char error[1024]; // as messages belong to a thread
};

static void *load_text(void *context)
{
    struct text_loader *loader = context;
    struct qwen_assistant *assistant = loader->assistant;
    assistant->tokenizer = qwen_tokenizer_load(loader->folder);
    if (assistant->tokenizer)
        assistant->format = qwen_chat_format_load(loader->folder, assistant->tokenizer);
    snprintf(loader->error, sizeof loader->error, "%s", qwen_error());
    return NULL;
}

static bool check_text(const struct text_loader *loader)
{
    const struct qwen_assistant *assistant = loader->assistant;
    if (!assistant->format)
        return QWEN_FAIL("%s", loader->error);
    int tokens = qwen_tokenizer_count(assistant->tokenizer);
    int rows = qwen_model_config(assistant->model)->vocabulary;
    return tokens <= rows || QWEN_FAIL("%s: the tokenizer has %d tokens, but the model only %d",
                                       loader->folder, tokens, rows);
}

bool qwen_assistant_load(const char *folder, qwen_progress *progress, void *context,
                         struct qwen_assistant *assistant)
{
    *assistant = (struct qwen_assistant){0};
    struct text_loader loader = {.folder = folder, .assistant = assistant};
    json_object_seed(0); // before two threads race to do it
    pthread_t thread;
    bool has_thread = pthread_create(&thread, NULL, load_text, &loader) == 0;
    assistant->model = qwen_model_load(folder, progress, context);
    if (has_thread)
        pthread_join(thread, NULL);
    else if (assistant->model)
        load_text(&loader);
    if (assistant->model && check_text(&loader))
        return true;
    qwen_assistant_close(assistant);
    return false;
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
