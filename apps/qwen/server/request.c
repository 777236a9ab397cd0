// See request.h.
#include "fields.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_COMPLETION = 16 }; // the tokens that /v1/completions makes unless it is told

static const char *last_part(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

bool qwen_service_is_named(const struct qwen_service *service, const char *name)
{
    return strcmp(last_part(name), last_part(service->name)) == 0;
}

static bool take_model(struct qwen_fields *fields, const struct qwen_service *service)
{
    const char *name = service->name;
    if (!qwen_take_string(fields, "model", &name))
        return false;
    if (qwen_service_is_named(service, name))
        return true;
    fields->refusal->status = 404;
    fields->refusal->code = "model_not_found";
    return QWEN_REFUSE(fields, "model", "must be %s, the only one served here", service->name);
}

static bool take_seed(struct qwen_fields *fields, uint64_t *seed)
{
    const json_t *given = qwen_take(fields, "seed");
    if (!given)
        return getentropy(seed, sizeof *seed) == 0 || QWEN_FAIL("no seed: %s", strerror(errno));
    *seed = (uint64_t)json_integer_value(given);
    return json_is_integer(given) || QWEN_REFUSE(fields, "seed", "must be an integer");
}

static bool is_given(const struct qwen_fields *fields, const char *name)
{
    const json_t *value = json_object_get(fields->object, name);
    return value && !json_is_null(value);
}

static bool take_sampling(struct qwen_fields *fields, struct qwen_task *task)
{
    struct qwen_sampling *sampling = &task->sampling;
    struct qwen_filters *filters = &task->filters;
    // Who asks for any of these wants draws, even from a model that is greedy by default.
    if (sampling->temperature == 0 &&
        (is_given(fields, "top_p") || is_given(fields, "top_k") || is_given(fields, "min_p")))
        sampling->temperature = 1;
    bool ok =
        qwen_take_real(fields, "temperature", 0, 100, &sampling->temperature) &&
        qwen_take_real(fields, "top_p", 0, 1, &sampling->top_p) &&
        qwen_take_count(fields, "top_k", -1, INT_MAX, &sampling->top_k) &&
        qwen_take_real(fields, "min_p", 0, 1, &filters->min_p) &&
        qwen_take_real(fields, "repetition_penalty", 0.01, 100, &filters->repetition_penalty) &&
        qwen_take_real(fields, "presence_penalty", -2, 2, &filters->presence_penalty) &&
        qwen_take_real(fields, "frequency_penalty", -2, 2, &filters->frequency_penalty) &&
        take_seed(fields, &sampling->seed);
    if (sampling->top_k < 0)
        sampling->top_k = 0;
    return ok;
}

static bool take_stops(struct qwen_fields *fields, struct qwen_stops *stops)
{
    const json_t *given = qwen_take(fields, "stop");
    size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *stop = json_is_array(given) ? json_array_get(given, i) : given;
        size_t size = json_string_length(stop);
        if (i == QWEN_MAX_STOPS || size == 0 || size > QWEN_MAX_STOP_SIZE ||
            strlen(json_string_value(stop)) != size)
            return QWEN_REFUSE(fields, "stop", "must be up to %d strings of 1 to %d bytes",
                               QWEN_MAX_STOPS, QWEN_MAX_STOP_SIZE);
        memcpy(stops->strings[stops->count++], json_string_value(stop), size + 1);
    }
    return true;
}

static bool take_logprobs(struct qwen_fields *fields, bool is_chat, struct qwen_task *task)
{
    if (!is_chat) {
        if (json_is_false(json_object_get(fields->object, "logprobs")))
            qwen_take(fields, "logprobs");
        task->wants_logprobs = is_given(fields, "logprobs");
        return qwen_take_count(fields, "logprobs", 0, QWEN_MAX_ALTERNATIVES, &task->alternatives);
    }
    return qwen_take_flag(fields, "logprobs", &task->wants_logprobs) &&
           qwen_take_count(fields, "top_logprobs", 0, QWEN_MAX_ALTERNATIVES, &task->alternatives) &&
           (task->wants_logprobs || task->alternatives == 0 ||
            QWEN_REFUSE(fields, "top_logprobs", "needs 'logprobs' to be true"));
}

static bool take_streaming(struct qwen_fields *fields, struct qwen_completion *completion)
{
    struct qwen_fields options;
    return qwen_take_flag(fields, "stream", &completion->streams) &&
           qwen_fields_within(fields, "stream_options", -1, qwen_take(fields, "stream_options"),
                              &options) &&
           qwen_take_flag(&options, "include_usage", &completion->shows_usage) &&
           qwen_take_flag(&options, "continuous_usage_stats", &completion->shows_running_usage) &&
           qwen_take_only(&options, "include_obfuscation", "false") &&
           qwen_refuse_the_rest(&options);
}

// What clients often send, at a value that asks for nothing; and what only labels a request.
static bool take_the_inert(struct qwen_fields *fields)
{
    static const char *const usual[][2] = {
        {"n", "1"},           {"best_of", "1"},
        {"echo", "false"},    {"suffix", "\"\""},
        {"logit_bias", "{}"}, {"response_format", "{\"type\": \"text\"}"},
        {"store", "false"},   {"modalities", "[\"text\"]"},
    };
    static const char *const labels[] = {"user", "metadata", "safety_identifier",
                                         "prompt_cache_key"};
    const char *tier = "auto";
    if (!qwen_take_string(fields, "service_tier", &tier))
        return false;
    if (strcmp(tier, "auto") != 0 && strcmp(tier, "default") != 0)
        return QWEN_REFUSE(fields, "service_tier", "is supported only as \"auto\" or \"default\"");
    for (size_t i = 0; i < sizeof labels / sizeof *labels; i++)
        qwen_take(fields, labels[i]);
    for (size_t i = 0; i < sizeof usual / sizeof *usual; i++)
        if (!qwen_take_only(fields, usual[i][0], usual[i][1]))
            return false;
    return true;
}

static bool take_prompt(struct qwen_fields *fields, const struct qwen_service *service,
                        struct qwen_tokens *tokens)
{
    const struct qwen_chat_format *format = service->format;
    const json_t *prompt = qwen_take(fields, "prompt");
    if (!qwen_refuse_the_rest(fields))
        return false;
    if (json_array_size(prompt) == 1 && !json_is_integer(json_array_get(prompt, 0)))
        prompt = json_array_get(prompt, 0);
    if (json_is_string(prompt) &&
        ((format->beginning >= 0 && !qwen_tokens_append(tokens, format->beginning)) ||
         !qwen_encode(format->tokenizer, json_string_value(prompt), json_string_length(prompt),
                      QWEN_MARKUP_NONE, tokens)))
        return false;
    for (size_t i = 0; i < json_array_size(prompt); i++) {
        const json_t *id = json_array_get(prompt, i);
        if (!json_is_integer(id) || json_integer_value(id) < 0 ||
            json_integer_value(id) >= service->token_count)
            return QWEN_REFUSE(fields, "prompt", "must be one string, or one list of ids below %d",
                               service->token_count);
        if (!qwen_tokens_append(tokens, (int32_t)json_integer_value(id)))
            return false;
    }
    return tokens->count > 0 ||
           QWEN_REFUSE(fields, "prompt", "must be a string or a list of ids, and not empty");
}

// A limit that the client gave must fit. One that it did not give is only a ceiling.
static bool fit_context(struct qwen_fields *fields, const struct qwen_service *service,
                        struct qwen_completion *completion)
{
    struct qwen_task *task = &completion->task;
    size_t length = completion->prompt.count;
    if (length + (size_t)(task->limit ? task->limit : 1) > (size_t)service->context) {
        fields->refusal->code = "context_length_exceeded";
        return QWEN_REFUSE(fields, completion->is_chat ? "messages" : "prompt",
                           "has %zu tokens, which leaves no room for %d more in a context of %d",
                           length, task->limit ? task->limit : 1, service->context);
    }
    task->prompt = completion->prompt.ids;
    task->prompt_length = (int)length;
    if (!task->limit)
        task->limit = service->limit || completion->is_chat ? service->limit : USUAL_COMPLETION;
    return true;
}

// A request that gives both is held to both.
static bool take_limit(struct qwen_fields *fields, int *limit)
{
    int other = 0;
    bool ok = qwen_take_count(fields, "max_tokens", 1, INT_MAX, limit) &&
              qwen_take_count(fields, "max_completion_tokens", 1, INT_MAX, &other);
    if (other && (!*limit || other < *limit))
        *limit = other;
    return ok;
}

static bool take_all(struct qwen_fields *fields, const struct qwen_service *service,
                     struct qwen_completion *completion)
{
    struct qwen_task *task = &completion->task;
    return take_model(fields, service) && take_the_inert(fields) && take_sampling(fields, task) &&
           take_stops(fields, &completion->stops) && take_streaming(fields, completion) &&
           take_logprobs(fields, completion->is_chat, task) &&
           qwen_take_flag(fields, "ignore_eos", &completion->ignores_eos) &&
           take_limit(fields, &task->limit) &&
           (completion->is_chat ? qwen_take_chat(fields, service, completion)
                                : take_prompt(fields, service, &completion->prompt)) &&
           fit_context(fields, service, completion);
}

// jansson's own limit is fixed when it is built.
static bool is_too_deep(const char *body, size_t size)
{
    int depth = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < size && depth <= QWEN_MAX_DEPTH; i++) {
        if (body[i] == '"')
            is_in_string = !is_in_string;
        else if (is_in_string)
            i += body[i] == '\\';
        else
            depth += (body[i] == '[' || body[i] == '{') - (body[i] == ']' || body[i] == '}');
    }
    return depth > QWEN_MAX_DEPTH;
}

static json_t *parse(const char *body, size_t size)
{
    size_t mark = size >= 3 && memcmp(body, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    if (is_too_deep(body, size)) {
        qwen_set_error("the body is nested more than %d deep", QWEN_MAX_DEPTH);
        return NULL;
    }
    json_error_t error;
    json_t *root =
        json_loadb(body + mark, size - mark, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (json_is_object(root))
        return root;
    if (root)
        qwen_set_error("the body is not a JSON object");
    else
        qwen_set_error("the body is not JSON: at byte %d, %s", error.position, error.text);
    json_decref(root);
    return NULL;
}

bool qwen_request_read(const struct qwen_service *service, bool is_chat, const char *body,
                       size_t size, struct qwen_completion *completion,
                       struct qwen_refusal *refusal)
{
    *refusal = (struct qwen_refusal){.status = 400};
    *completion = (struct qwen_completion){
        is_chat,
        .task = {.token_count = service->token_count, service->sampling, service->filters}};
    struct qwen_fields fields = {parse(body, size), json_array(), refusal, ""};
    bool ok = fields.object && take_all(&fields, service, completion);
    json_decref(fields.object);
    json_decref(fields.taken);
    return ok;
}
