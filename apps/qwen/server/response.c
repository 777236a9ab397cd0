// See response.h. A chat's stream has an event for each token that adds something, and a
// completion's for every token. The whole object is just the one event that would come if nothing
// had been sent before the end.
#include "response.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <utf8proc.h>

struct qwen_response {
    const struct qwen_service *service;
    const struct qwen_completion *completion;
    struct qwen_order *order; // NULL once it is closed
    struct qwen_reader reader;
    uint64_t id;
    json_int_t created;
    int tokens, cached_tokens;
    json_t *logprobs;      // an entry for each token that is not yet sent, or NULL
    json_int_t characters; // of the tokens so far
    struct {
        size_t reasoning, answer, calls;
        bool role;
    } sent;
};

// With U+FFFD for each byte that is not part of a character.
static json_t *string_of(const char *bytes, size_t size)
{
    struct qwen_text text = {0};
    bool ok = qwen_text_append(&text, "", 0);
    for (size_t at = 0; ok && at < size;) {
        int32_t letter;
        ptrdiff_t width =
            utf8proc_iterate((const uint8_t *)bytes + at, (ptrdiff_t)(size - at), &letter);
        ok = width > 0 ? qwen_text_append(&text, bytes + at, (size_t)width)
                       : qwen_text_append(&text, "\xEF\xBF\xBD", 3);
        at += width > 0 ? (size_t)width : 1;
    }
    json_t *string = ok ? json_stringn(text.bytes, text.size) : NULL;
    free(text.bytes);
    return string;
}

json_t *qwen_error_object(const struct qwen_refusal *refusal)
{
    const char *field = refusal->field;
    return json_pack("{s{so ss so ss?}}", "error", "message",
                     string_of(qwen_error(), strlen(qwen_error())), "type",
                     refusal->status >= 500 ? "server_error" : "invalid_request_error", "param",
                     *field ? string_of(field, strlen(field)) : json_null(), "code", refusal->code);
}

bool qwen_write_json(json_t *value, bool is_event, struct qwen_text *output)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(9));
    bool ok = (text || QWEN_FAIL("out of memory")) &&
              (!is_event || qwen_text_append(output, "data: ", 6)) &&
              qwen_text_append(output, text, strlen(text)) &&
              qwen_text_append(output, "\n\n", is_event ? 2 : 1);
    free(text);
    json_decref(value);
    return ok;
}

struct qwen_response *qwen_response_open(const struct qwen_service *service,
                                         struct qwen_worker *worker,
                                         const struct qwen_completion *completion)
{
    struct qwen_response *r = qwen_allocate(1, sizeof *r);
    if (!r)
        return NULL;
    *r = (struct qwen_response){service, completion, .created = time(NULL),
                                .reader =
                                    qwen_reader_begin(service->format, &completion->stops,
                                                      completion->is_chat, completion->may_call)};
    if ((getentropy(&r->id, sizeof r->id) == 0 || QWEN_FAIL("no id: %s", strerror(errno))) &&
        (r->order = qwen_order_place(worker, &completion->task, completion->ignores_eos)))
        return r;
    free(r);
    return NULL;
}

static void close_order(struct qwen_response *r)
{
    if (r->order)
        r->cached_tokens = qwen_order_close(r->order);
    r->order = NULL;
}

void qwen_response_close(struct qwen_response *r)
{
    if (!r)
        return;
    close_order(r);
    qwen_reader_free(&r->reader);
    json_decref(r->logprobs);
    free(r);
}

// Log-probabilities.

static json_t *token_entry(const struct qwen_response *r, int32_t token, float logprob)
{
    size_t size;
    const char *bytes = qwen_tokenizer_bytes(r->reader.tokenizer, token, &size);
    json_t *numbers = json_array();
    for (size_t i = 0; i < size; i++)
        json_array_append_new(numbers, json_integer((unsigned char)bytes[i]));
    return json_pack("{so sf so}", "token", string_of(bytes, size), "logprob",
                     logprob > -9999 ? logprob : -9999.0, "bytes", numbers);
}

static bool note_logprobs(struct qwen_response *r, const struct qwen_choice *choice)
{
    json_t *entry = token_entry(r, choice->token, choice->logprob), *top = json_array();
    for (int i = 0; i < choice->alternative_count; i++)
        json_array_append_new(
            top, token_entry(r, choice->alternatives[i], choice->alternative_logprobs[i]));
    json_object_set_new(entry, "top_logprobs", top);
    r->logprobs = r->logprobs ? r->logprobs : json_array();
    return json_array_append_new(r->logprobs, entry) == 0 || QWEN_FAIL("out of memory");
}

// A character that spans tokens counts in the first of them.
static json_int_t count_characters(const json_t *bytes)
{
    json_int_t count = 0;
    for (size_t i = 0; i < json_array_size(bytes); i++)
        count += (json_integer_value(json_array_get(bytes, i)) & 0xC0) != 0x80;
    return count;
}

// Of tokens with one spelling, the likeliest stands.
static json_t *by_spelling(const json_t *entries)
{
    json_t *map = json_object();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *spelling = json_string_value(json_object_get(entry, "token"));
        if (!json_object_get(map, spelling))
            json_object_set(map, spelling, json_object_get(entry, "logprob"));
    }
    return map;
}

// The form of /v1/completions has a list for each field.
static json_t *as_columns(struct qwen_response *r, const json_t *entries)
{
    json_t *tokens = json_array(), *values = json_array(), *tops = json_array(),
           *offsets = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        json_array_append(tokens, json_object_get(entry, "token"));
        json_array_append(values, json_object_get(entry, "logprob"));
        json_array_append_new(tops, by_spelling(json_object_get(entry, "top_logprobs")));
        json_array_append_new(offsets, json_integer(r->characters));
        r->characters += count_characters(json_object_get(entry, "bytes"));
    }
    return json_pack("{so so so so}", "tokens", tokens, "token_logprobs", values, "top_logprobs",
                     tops, "text_offset", offsets);
}

static json_t *unsent_logprobs(struct qwen_response *r)
{
    if (!r->completion->task.wants_logprobs)
        return json_null();
    json_t *entries = r->logprobs ? r->logprobs : json_array();
    json_t *form =
        r->completion->is_chat ? json_pack("{sO}", "content", entries) : as_columns(r, entries);
    json_decref(entries);
    r->logprobs = NULL;
    return form;
}

// Choices.

static json_t *unsent_text(const struct qwen_growing_text *growing, size_t *sent)
{
    size_t start = *sent;
    *sent = growing->ready;
    return json_stringn(*sent > start ? growing->text.bytes + start : "", *sent - start);
}

static json_t *unsent_calls(struct qwen_response *r)
{
    json_t *calls = json_array();
    for (; r->sent.calls < json_array_size(r->reader.calls); r->sent.calls++) {
        json_t *call = json_pack(
            "{so ss sO}", "id", json_sprintf("call_%016" PRIx64 "%zu", r->id, r->sent.calls),
            "type", "function", "function", json_array_get(r->reader.calls, r->sent.calls));
        if (r->completion->streams)
            json_object_set_new(call, "index", json_integer((json_int_t)r->sent.calls));
        json_array_append_new(calls, call);
    }
    return calls;
}

static json_t *unsent_message(struct qwen_response *r)
{
    const struct qwen_reader *reader = &r->reader;
    json_t *message = r->sent.role ? json_object() : json_pack("{ss}", "role", "assistant");
    if (reader->answer.ready > r->sent.answer || !r->sent.role) {
        bool is_none = reader->answer.ready == 0 && reader->calls;
        json_object_set_new(message, "content",
                            is_none ? json_null() : unsent_text(&reader->answer, &r->sent.answer));
    }
    if (reader->reasoning.ready > r->sent.reasoning)
        json_object_set_new(message, "reasoning_content",
                            unsent_text(&reader->reasoning, &r->sent.reasoning));
    if (json_array_size(reader->calls) > r->sent.calls)
        json_object_set_new(message, "tool_calls", unsent_calls(r));
    r->sent.role = true;
    return message;
}

static bool has_unsent(const struct qwen_response *r)
{
    const struct qwen_reader *reader = &r->reader;
    return !r->completion->is_chat || !r->sent.role || r->logprobs ||
           reader->answer.ready > r->sent.answer || reader->reasoning.ready > r->sent.reasoning ||
           json_array_size(reader->calls) > r->sent.calls;
}

static json_t *unsent_choices(struct qwen_response *r, const char *reason)
{
    const struct qwen_completion *completion = r->completion;
    const char *key = !completion->is_chat ? "text" : completion->streams ? "delta" : "message";
    json_t *news =
        completion->is_chat ? unsent_message(r) : unsent_text(&r->reader.answer, &r->sent.answer);
    return json_pack("[{si so so ss?}]", "index", 0, key, news, "logprobs", unsent_logprobs(r),
                     "finish_reason", reason);
}

// What was found in the cache is known once the order is closed.
static json_t *usage(const struct qwen_response *r)
{
    int prompt = r->completion->task.prompt_length;
    json_t *details = r->order ? json_null() : json_pack("{si}", "cached_tokens", r->cached_tokens);
    return json_pack("{si si si so}", "prompt_tokens", prompt, "completion_tokens", r->tokens,
                     "total_tokens", prompt + r->tokens, "prompt_tokens_details", details);
}

static bool write_choices(struct qwen_response *r, json_t *choices, bool has_usage,
                          struct qwen_text *output)
{
    const struct qwen_completion *completion = r->completion;
    const char *kind = !completion->is_chat  ? "text_completion"
                       : completion->streams ? "chat.completion.chunk"
                                             : "chat.completion";
    json_t *id = json_sprintf("%scmpl-%016" PRIx64, completion->is_chat ? "chat" : "", r->id);
    return qwen_write_json(json_pack("{so ss sI ss so so}", "id", id, "object", kind, "created",
                                     r->created, "model", r->service->name, "choices", choices,
                                     "usage", has_usage ? usage(r) : json_null()),
                           completion->streams, output);
}

static bool finish(struct qwen_response *r, bool is_cut, struct qwen_text *output)
{
    static const char done[] = "data: [DONE]\n\n";
    const struct qwen_completion *completion = r->completion;
    close_order(r);
    if (!qwen_reader_finish(&r->reader))
        return false;
    const char *reason = is_cut && !r->reader.is_stopped ? "length"
                         : r->reader.calls               ? "tool_calls"
                                                         : "stop";
    if (!completion->streams)
        return write_choices(r, unsent_choices(r, reason), true, output);
    return write_choices(r, unsent_choices(r, reason), completion->shows_running_usage, output) &&
           (!completion->shows_usage || write_choices(r, json_array(), true, output)) &&
           qwen_text_append(output, done, strlen(done));
}

enum qwen_outcome qwen_response_advance(struct qwen_response *r, double seconds,
                                        struct qwen_text *output)
{
    const struct qwen_completion *completion = r->completion;
    struct qwen_choice choice;
    enum qwen_news news = qwen_order_next(r->order, seconds, &choice);
    if (news == QWEN_NO_NEWS || news == QWEN_ORDER_FAILED)
        return news == QWEN_NO_NEWS ? QWEN_UNFINISHED : QWEN_BROKEN;
    r->tokens += news != QWEN_NO_MORE;
    if (news == QWEN_TOKEN && (!qwen_reader_take(&r->reader, choice.token) ||
                               (completion->task.wants_logprobs && !note_logprobs(r, &choice))))
        return QWEN_BROKEN;
    if (news != QWEN_TOKEN || r->reader.is_stopped ||
        (r->reader.calls && !completion->may_call_again))
        return finish(r, news == QWEN_NO_MORE, output) ? QWEN_COMPLETE : QWEN_BROKEN;
    if (completion->streams && has_unsent(r) &&
        !write_choices(r, unsent_choices(r, NULL), completion->shows_running_usage, output))
        return QWEN_BROKEN;
    return QWEN_UNFINISHED;
}
