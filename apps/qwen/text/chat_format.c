// See chat_format.h. This file learns what it can from a folder's template; prompt.c writes
// prompts.
#include "prompt.h"

#include "json.h"

#include <stdlib.h>
#include <string.h>

// The template is a string, or a list of named ones.
static bool read_listed_template(const json_t *settings, struct qwen_text *source)
{
    const json_t *listed = json_object_get(settings, "chat_template"), *text = listed;
    if (!listed || json_is_null(listed))
        return true;
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(listed, i), "name"));
        if (name && strcmp(name, "default") == 0)
            text = json_object_get(json_array_get(listed, i), "template");
    }
    if (!json_is_string(text))
        return QWEN_FAIL("'chat_template' must be a string, or a list with one named default");
    return qwen_text_append(source, json_string_value(text), json_string_length(text));
}

// Leaves `source` empty if the folder has no template.
static bool read_template(const char *folder, const json_t *settings, struct qwen_text *source)
{
    if (qwen_file_exists(folder, "chat_template.jinja"))
        return qwen_file_read_text(folder, "chat_template.jinja", source);
    return read_listed_template(settings, source) ||
           QWEN_FAIL("%s/tokenizer_config.json: %s", folder, qwen_error());
}

// A template starts the prompt with the token by naming it, or by spelling it out.
static bool find_beginning(const char *source, const json_t *settings,
                           struct qwen_chat_format *format)
{
    const json_t *token = json_object_get(settings, "bos_token");
    const char *content =
        json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
    if (!content || !*content)
        return true;
    const char *spelled = strstr(source, content);
    if (!strstr(source, "bos_token") && !(spelled && spelled < strstr(source, "<|im_start|>")))
        return true;
    format->beginning = qwen_tokenizer_find(format->tokenizer, content);
    return format->beginning >= 0 ||
           QWEN_FAIL("the chat template's bos_token, %s, is not an added token", content);
}

// Templates write a line's end either as itself or as an escape.
static void unescape_line_ends(char *source)
{
    char *to = source;
    for (const char *from = source; *from; from++) {
        bool is_escape = from[0] == '\\' && from[1] == 'n';
        *to++ = is_escape ? '\n' : *from;
        from += is_escape;
    }
    *to = '\0';
}

// A default is a whole system message inside one of the template's strings.
static bool find_default_system(const char *source, struct qwen_text *message)
{
    static const char opening[] = "<|im_start|>system\n";
    for (const char *at = strstr(source, opening); at; at = strstr(at, opening)) {
        at += strlen(opening);
        const char *end = strstr(at, "<|im_end|>");
        if (end && end < at + strcspn(at, "'\"{"))
            return qwen_text_append(message, at, end - at);
    }
    return true;
}

static bool study_template(char *source, const char *folder, struct qwen_chat_format *format)
{
    unescape_line_ends(source);
    if (!strstr(source, "<|im_start|>"))
        return QWEN_FAIL("%s: the chat template is not ChatML, the only one supported", folder);
    if (strstr(source, "<|im_start|>assistant\n<think>\n'"))
        format->thinking = QWEN_ALWAYS_THINKS;
    else
        format->thinking = strstr(source, "enable_thinking") ? QWEN_MAY_THINK : QWEN_NEVER_THINKS;
    format->has_tools &= strstr(source, "<args-json-object>") != NULL;
    return find_default_system(source, &format->default_system);
}

static bool read_format(const char *folder, struct qwen_chat_format *format)
{
    format->start = qwen_tokenizer_find(format->tokenizer, "<|im_start|>");
    format->end = qwen_tokenizer_find(format->tokenizer, "<|im_end|>");
    if (format->start < 0 || format->end < 0)
        return QWEN_FAIL("%s/tokenizer.json lacks ChatML's <|im_start|> or <|im_end|>", folder);
    if (qwen_tokenizer_find(format->tokenizer, "<think>") >= 0)
        format->thinking = QWEN_MAY_THINK;
    format->has_tools = qwen_tokenizer_find(format->tokenizer, "<tool_call>") >= 0 &&
                        qwen_tokenizer_find(format->tokenizer, "</tool_call>") >= 0;
    json_t *settings = NULL;
    if (qwen_file_exists(folder, "tokenizer_config.json") &&
        !(settings = qwen_json_load(folder, "tokenizer_config.json")))
        return false;
    struct qwen_text source = {0};
    bool ok = read_template(folder, settings, &source) &&
              (source.size == 0 || (study_template(source.bytes, folder, format) &&
                                    find_beginning(source.bytes, settings, format)));
    json_decref(settings);
    free(source.bytes);
    return ok;
}

struct qwen_chat_format *qwen_chat_format_load(const char *folder,
                                               const struct qwen_tokenizer *tokenizer)
{
    struct qwen_chat_format *format = qwen_allocate(1, sizeof *format);
    if (!format)
        return NULL;
    format->tokenizer = tokenizer;
    format->beginning = -1;
    if (read_format(folder, format))
        return format;
    qwen_chat_format_close(format);
    return NULL;
}

void qwen_chat_format_close(struct qwen_chat_format *format)
{
    if (format)
        free(format->default_system.bytes);
    free(format);
}

int32_t qwen_chat_format_end(const struct qwen_chat_format *format)
{
    return format->end;
}
