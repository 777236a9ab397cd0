// The messages and the tools of a chat. All their text is text, an assistant's too: it comes from
// the client, so none of it can become a token that controls the model.
#include "fields.h"

#include <stdlib.h>
#include <string.h>

static bool is(const char *string, const char *word)
{
    return string && strcmp(string, word) == 0;
}

static bool is_word(const json_t *value, const char *word)
{
    return is(json_string_value(value), word) && json_string_length(value) == strlen(word);
}

// A copy of the text that lasts as long as the request's JSON.
static const json_t *kept(struct qwen_fields *fields, const struct qwen_text *text)
{
    json_t *copy = json_stringn(text->size ? text->bytes : "", text->size);
    if (json_array_append_new(fields->taken, copy) == 0)
        return copy;
    qwen_set_error("out of memory");
    return NULL;
}

static bool join_part(struct qwen_fields *message, json_t *parts, int index, struct qwen_text *text)
{
    struct qwen_fields part;
    if (!qwen_fields_within(message, "content", index, json_array_get(parts, index), &part) ||
        !qwen_take_only(&part, "type", "\"text\""))
        return false;
    const json_t *piece = qwen_take(&part, "text");
    if (!json_is_string(piece))
        return QWEN_REFUSE(&part, "text", "must be a string");
    return qwen_refuse_the_rest(&part) && (index == 0 || qwen_text_append(text, "\n", 1)) &&
           qwen_text_append(text, json_string_value(piece), json_string_length(piece));
}

static const json_t *join_parts(struct qwen_fields *message, json_t *parts)
{
    struct qwen_text text = {0};
    bool ok = true;
    for (int i = 0; ok && i < (int)json_array_size(parts); i++)
        ok = join_part(message, parts, i, &text);
    const json_t *joined = ok ? kept(message, &text) : NULL;
    free(text.bytes);
    return joined;
}

static bool take_content(struct qwen_fields *fields, struct qwen_message *message)
{
    json_t *given = qwen_take(fields, "content");
    const json_t *content = given;
    if (json_is_array(given) && !(content = join_parts(fields, given)))
        return false;
    message->text = content ? json_string_value(content) : "";
    message->size = json_string_length(content);
    return json_is_string(content) || (!content && message->role == QWEN_ASSISTANT) ||
           QWEN_REFUSE(fields, "content", "must be a string, or a list of parts of text");
}

static bool read_call(struct qwen_fields *message, json_t *calls, int index, struct qwen_call *call)
{
    struct qwen_fields entry, function;
    if (!qwen_fields_within(message, "tool_calls", index, json_array_get(calls, index), &entry) ||
        !qwen_take_only(&entry, "type", "\"function\"") ||
        !qwen_fields_within(&entry, "function", -1, qwen_take(&entry, "function"), &function) ||
        !qwen_take_string(&function, "name", &call->name) ||
        !qwen_take_string(&function, "arguments", &call->arguments))
        return false;
    return (call->name && call->arguments) ||
           QWEN_REFUSE(&entry, "function", "needs a name and arguments");
}

static bool take_reply(struct qwen_fields *fields, const struct qwen_chat_format *format,
                       struct qwen_turn *turn)
{
    json_t *listed = qwen_take(fields, "tool_calls");
    size_t count = json_array_size(listed);
    if (listed && !json_is_array(listed))
        return QWEN_REFUSE(fields, "tool_calls", "must be a list");
    if (count > 0 && !format->has_tools)
        return QWEN_REFUSE(fields, "tool_calls", "is not supported by this model");
    struct qwen_call *calls = qwen_allocate(count, sizeof *calls);
    turn->calls = calls;
    turn->call_count = count;
    for (size_t i = 0; calls && i < count; i++)
        if (!read_call(fields, listed, (int)i, &calls[i]))
            return false;
    return calls && qwen_take_only(fields, "annotations", "[]") &&
           qwen_take_string(fields, "reasoning", &turn->reasoning) &&
           qwen_take_string(fields, "reasoning_content", &turn->reasoning);
}

// A chat format has no place for the name of a speaker or the id of a call, which only label a
// message.
static bool read_turn(struct qwen_fields *fields, const struct qwen_chat_format *format,
                      struct qwen_turn *turn)
{
    const char *role = NULL, *label;
    if (!qwen_take_string(fields, "role", &role) || !qwen_take_string(fields, "name", &label) ||
        !qwen_take_string(fields, "tool_call_id", &label))
        return false;
    turn->is_tool_result = is(role, "tool") && format->has_tools;
    if (is(role, "system") || is(role, "developer"))
        turn->message.role = QWEN_SYSTEM;
    else if (is(role, "user") || turn->is_tool_result)
        turn->message.role = QWEN_USER;
    else if (is(role, "assistant"))
        turn->message.role = QWEN_ASSISTANT;
    else
        return QWEN_REFUSE(fields, "role", "must be system, developer, user or assistant%s",
                           format->has_tools ? ", or tool" : "");
    return take_content(fields, &turn->message) &&
           (turn->message.role != QWEN_ASSISTANT || take_reply(fields, format, turn)) &&
           qwen_refuse_the_rest(fields);
}

static int append_json(const char *bytes, size_t size, void *text)
{
    return qwen_text_append(text, bytes, size) ? 0 : -1;
}

static bool list_tool(struct qwen_fields *fields, json_t *tool, int index, struct qwen_text *list)
{
    struct qwen_fields entry;
    const json_t *function = json_object_get(tool, "function");
    if (!qwen_fields_within(fields, "tools", index, tool, &entry))
        return false;
    if (!is_word(json_object_get(tool, "type"), "function"))
        return QWEN_REFUSE(&entry, "type", "is supported only as \"function\"");
    if (!json_is_string(json_object_get(function, "name")))
        return QWEN_REFUSE(&entry, "function.name", "must be a string");
    if (json_is_true(json_object_get(function, "strict")))
        return QWEN_REFUSE(&entry, "function.strict", "is supported only as false");
    return qwen_text_append(list, "\n", 1) &&
           json_dump_callback(tool, append_json, list, JSON_REAL_PRECISION(15)) == 0;
}

// Leaves the list empty if the model is to call none.
static bool take_tools(struct qwen_fields *fields, const struct qwen_chat_format *format,
                       struct qwen_text *list)
{
    json_t *tools = qwen_take(fields, "tools"), *choice = qwen_take(fields, "tool_choice");
    if (choice && !is_word(choice, "auto") && !is_word(choice, "none"))
        return QWEN_REFUSE(fields, "tool_choice", "is supported only as \"auto\" or \"none\"");
    if (tools && !json_is_array(tools))
        return QWEN_REFUSE(fields, "tools", "must be a list");
    if (json_array_size(tools) == 0 || is_word(choice, "none"))
        return true;
    if (!format->has_tools)
        return QWEN_REFUSE(fields, "tools", "is not supported by this model");
    for (int i = 0; i < (int)json_array_size(tools); i++)
        if (!list_tool(fields, json_array_get(tools, i), i, list))
            return false;
    return true;
}

static bool take_thinking(struct qwen_fields *fields, const struct qwen_service *service,
                          bool *thinks)
{
    static const char *const name = "chat_template_kwargs";
    struct qwen_fields options;
    const char *effort = NULL;
    bool always = service->format->thinking == QWEN_ALWAYS_THINKS;
    bool never = service->format->thinking == QWEN_NEVER_THINKS;
    *thinks = always || (service->thinks && !never);
    if (!qwen_take_string(fields, "reasoning_effort", &effort))
        return false;
    if (effort && (!is(effort, "none") || always))
        return QWEN_REFUSE(fields, "reasoning_effort", "is %s",
                           always ? "not supported by this model" : "supported only as \"none\"");
    *thinks &= !effort;
    if (!qwen_fields_within(fields, name, -1, qwen_take(fields, name), &options) ||
        !qwen_take_flag(&options, "enable_thinking", thinks))
        return false;
    if (*thinks ? never : always)
        return QWEN_REFUSE(&options, "enable_thinking", "cannot be %s for this model",
                           *thinks ? "true" : "false");
    return qwen_refuse_the_rest(&options);
}

bool qwen_take_chat(struct qwen_fields *fields, const struct qwen_service *service,
                    struct qwen_completion *completion)
{
    json_t *messages = qwen_take(fields, "messages");
    size_t count = json_array_size(messages);
    if (service->format->dialect == QWEN_RAW)
        return QWEN_REFUSE(fields, "messages", "is not supported with --raw: use /v1/completions");
    if (count == 0)
        return QWEN_REFUSE(fields, "messages", "must be a list of at least one message");
    struct qwen_turn *turns = qwen_allocate(count, sizeof *turns);
    struct qwen_dialogue dialogue = {turns, count, NULL, false};
    struct qwen_text tools = {0};
    completion->may_call_again = true;
    bool ok = turns && qwen_take_flag(fields, "parallel_tool_calls", &completion->may_call_again) &&
              take_thinking(fields, service, &dialogue.thinks) &&
              take_tools(fields, service->format, &tools);
    for (size_t i = 0; ok && i < count; i++) {
        struct qwen_fields message;
        ok =
            qwen_fields_within(fields, "messages", (int)i, json_array_get(messages, i), &message) &&
            read_turn(&message, service->format, &turns[i]);
    }
    dialogue.tools = tools.bytes;
    completion->may_call = tools.size > 0;
    ok = ok && qwen_refuse_the_rest(fields) &&
         qwen_write_prompt(service->format, &dialogue, &completion->prompt);
    for (size_t i = 0; turns && i < count; i++)
        free((void *)turns[i].calls);
    free(turns);
    free(tools.bytes);
    return ok;
}
