// See chat_format.h. This file learns what it can from a folder's template; prompt.c writes
// prompts.
#include "prompt.h"

#include "source.h"

#include <stdlib.h>
#include <string.h>

static const struct markers {
    const char *start, *end_of_role, *end;
    const char *system; // what opens a system message
} dialects[] = {
    [QWEN_CHATML] = {"<|im_start|>", NULL, "<|im_end|>", "<|im_start|>system\n"},
    [QWEN_LLAMA3] = {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>",
                     "<|start_header_id|>system<|end_header_id|>\n\n"},
};

struct template
{
    json_t *settings;        // tokenizer_config.json
    struct qwen_text source; // empty if there is none
    enum qwen_dialect dialect;
};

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

// A template starts the prompt with the token by naming it, or by spelling it out.
static bool find_beginning(const char *source, const json_t *settings,
                           struct qwen_chat_format *format)
{
    const json_t *token = json_object_get(settings, "bos_token");
    const char *content =
        json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
    if (!content || !*content)
        return true;
    int32_t id = qwen_tokenizer_find(format->tokenizer, content);
    const char *spelled = id < 0 ? NULL : strstr(source, content);
    if (!strstr(source, "bos_token") &&
        !(spelled && spelled < strstr(source, dialects[format->dialect].start)))
        return true;
    format->beginning = id;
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

// The names are only for the message.
static bool find_dialect(const char *source, enum qwen_dialect *dialect)
{
    static const char *const others[][2] = {
        {"<|im_sep|>", "Phi-4's"},           {"[INST]", "Llama 2's or Mistral's"},
        {"<start_of_turn>", "Gemma's"},      {"<\uFF5CUser\uFF5C>", "DeepSeek's"},
        {"<|user|>", "Zephyr's or Phi-3's"}, {"### Instruction", "Alpaca's"},
    };
    *dialect = strstr(source, dialects[QWEN_LLAMA3].start) ? QWEN_LLAMA3 : QWEN_CHATML;
    if (strstr(source, dialects[*dialect].start) && !strstr(source, others[0][0]))
        return true;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (strstr(source, others[i][0]))
            return QWEN_FAIL("the chat template is %s, with %s", others[i][1], others[i][0]);
    return QWEN_FAIL("the chat template is of an unknown format");
}

// The caller frees the template even if this fails.
static bool read_template(const char *folder, struct template *t)
{
    if (!(t->settings = qwen_source_read(folder, QWEN_TOKENIZER_CONFIG)))
        return false;
    if (qwen_file_exists(folder, "chat_template.jinja")) {
        if (!qwen_file_read_text(folder, "chat_template.jinja", &t->source))
            return false;
    } else if (!read_listed_template(t->settings, &t->source)) {
        return qwen_source_blame(folder, QWEN_TOKENIZER_CONFIG);
    }
    if (t->source.size == 0)
        return true;
    unescape_line_ends(t->source.bytes);
    return find_dialect(t->source.bytes, &t->dialect) ||
           QWEN_FAIL("%s: %s, not ChatML or Llama 3's; --raw completes text without it", folder,
                     qwen_error());
}

static void free_template(struct template *template)
{
    json_decref(template->settings);
    free(template->source.bytes);
}

bool qwen_check_template(const char *source, bool *has_template)
{
    struct template template = {0};
    bool ok = read_template(source, &template);
    *has_template = template.source.size > 0;
    free_template(&template);
    return ok;
}

// A default is a whole system message inside one of the template's strings.
static bool find_default_system(const char *source, struct qwen_chat_format *format)
{
    const struct markers *markers = &dialects[format->dialect];
    for (const char *at = strstr(source, markers->system); at; at = strstr(at, markers->system)) {
        at += strlen(markers->system);
        const char *end = strstr(at, markers->end);
        if (end && end < at + strcspn(at, "'\"{"))
            return qwen_text_append(&format->default_system, at, end - at);
    }
    return true;
}

static bool study_template(const char *source, struct qwen_chat_format *format)
{
    if (format->dialect == QWEN_LLAMA3) {
        if (strstr(source, "Cutting Knowledge Date"))
            format->dating = strstr(source, "strftime_now") ? QWEN_TODAY : QWEN_FIXED_DATE;
    } else if (strstr(source, "<|im_start|>assistant\n<think>\n'")) {
        format->thinking = QWEN_ALWAYS_THINKS;
    } else {
        format->thinking = strstr(source, "enable_thinking") ? QWEN_MAY_THINK : QWEN_NEVER_THINKS;
    }
    format->has_tools &= strstr(source, "<args-json-object>") != NULL;
    return find_default_system(source, format);
}

static bool find_markers(enum qwen_dialect dialect, struct qwen_chat_format *format)
{
    const struct markers *markers = &dialects[dialect];
    const struct qwen_tokenizer *tokenizer = format->tokenizer;
    bool is_chatml = dialect == QWEN_CHATML;
    format->dialect = dialect;
    format->start = qwen_tokenizer_find(tokenizer, markers->start);
    format->end_of_role = is_chatml ? -1 : qwen_tokenizer_find(tokenizer, markers->end_of_role);
    format->end = qwen_tokenizer_find(tokenizer, markers->end);
    format->beginning = is_chatml ? -1 : qwen_tokenizer_beginning(tokenizer);
    if (is_chatml && qwen_tokenizer_find(tokenizer, "<think>") >= 0)
        format->thinking = QWEN_MAY_THINK;
    format->has_tools = is_chatml && qwen_tokenizer_find(tokenizer, "<tool_call>") >= 0 &&
                        qwen_tokenizer_find(tokenizer, "</tool_call>") >= 0;
    return (format->start >= 0 && format->end >= 0 && (is_chatml || format->end_of_role >= 0)) ||
           QWEN_FAIL("the tokenizer lacks %s %s or %s; --raw completes text without them",
                     is_chatml ? "ChatML's" : "Llama 3's", markers->start, markers->end);
}

static bool read_format(const char *folder, struct qwen_chat_format *format)
{
    struct template t = {0};
    if (qwen_tokenizer_find(format->tokenizer, dialects[QWEN_CHATML].start) < 0 &&
        qwen_tokenizer_find(format->tokenizer, dialects[QWEN_LLAMA3].start) >= 0)
        t.dialect = QWEN_LLAMA3; // unless a template says otherwise
    bool ok = read_template(folder, &t) &&
              (find_markers(t.dialect, format) || qwen_source_blame(folder, QWEN_TOKENIZER)) &&
              (t.source.size == 0 || (study_template(t.source.bytes, format) &&
                                      find_beginning(t.source.bytes, t.settings, format)));
    free_template(&t);
    return ok;
}

struct qwen_chat_format *qwen_raw_format(const struct qwen_tokenizer *tokenizer)
{
    struct qwen_chat_format *format = qwen_allocate(1, sizeof *format);
    if (format)
        *format = (struct qwen_chat_format){
            tokenizer,         QWEN_RAW,  .start = -1,
            .end_of_role = -1, .end = -1, .beginning = qwen_tokenizer_beginning(tokenizer)};
    return format;
}

struct qwen_chat_format *qwen_chat_format_load(const char *folder,
                                               const struct qwen_tokenizer *tokenizer)
{
    struct qwen_chat_format *format = qwen_raw_format(tokenizer);
    if (format && read_format(folder, format))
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
