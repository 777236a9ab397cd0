// See conversation.h. The messages are the truth: each turn formats them afresh, and keeps as much
// of the cache as agrees with the result. That is all of it, but for what the format rewrites, such
// as the reasoning of the last reply.
#include "conversation.h"

#include "clock.h"

#include <stdlib.h>
#include <string.h>

struct qwen_conversation {
    const struct qwen_assistant *assistant;
    struct qwen_sequence *sequence;
    int capacity;
    struct qwen_message *messages; // which own their text
    size_t count;
};

static bool remember(struct qwen_conversation *conversation, enum qwen_role role, const char *text,
                     size_t size)
{
    struct qwen_message *messages =
        reallocarray(conversation->messages, conversation->count + 1, sizeof *messages);
    if (!messages)
        return QWEN_FAIL("out of memory");
    conversation->messages = messages;
    struct qwen_text copy = {0};
    if (!qwen_text_append(&copy, text, size))
        return false;
    messages[conversation->count++] = (struct qwen_message){role, copy.bytes, size};
    return true;
}

static void keep_messages(struct qwen_conversation *conversation, size_t count)
{
    while (conversation->count > count)
        free((char *)conversation->messages[--conversation->count].text);
}

struct qwen_conversation *qwen_conversation_open(const struct qwen_assistant *assistant,
                                                 int capacity, const char *system)
{
    struct qwen_conversation *conversation = qwen_allocate(1, sizeof *conversation);
    if (!conversation)
        return NULL;
    conversation->assistant = assistant;
    conversation->capacity = capacity;
    conversation->sequence = qwen_sequence_open(assistant->model, capacity);
    if (conversation->sequence &&
        (!system || remember(conversation, QWEN_SYSTEM, system, strlen(system))))
        return conversation;
    qwen_conversation_close(conversation);
    return NULL;
}

void qwen_conversation_close(struct qwen_conversation *conversation)
{
    if (!conversation)
        return;
    keep_messages(conversation, 0);
    free(conversation->messages);
    qwen_sequence_close(conversation->sequence);
    free(conversation);
}

void qwen_conversation_clear(struct qwen_conversation *conversation)
{
    bool has_system = conversation->count > 0 && conversation->messages[0].role == QWEN_SYSTEM;
    keep_messages(conversation, has_system ? 1 : 0);
}

void qwen_conversation_set_filters(struct qwen_conversation *conversation,
                                   struct qwen_filters filters)
{
    qwen_sequence_set_filters(conversation->sequence, filters);
}

static size_t first_turn(const struct qwen_conversation *conversation)
{
    return conversation->messages[0].role == QWEN_SYSTEM;
}

// Without the first turns, which are not forgotten until there is a reply.
static bool write_prompt(const struct qwen_conversation *conversation, bool thinks, int dropped,
                         struct qwen_tokens *prompt)
{
    size_t first = first_turn(conversation), skipped = 2 * (size_t)dropped;
    struct qwen_message *start = conversation->messages + skipped, hidden = *start;
    if (first)
        *start = conversation->messages[0];
    prompt->count = 0;
    bool ok = qwen_chat_format_prompt(conversation->assistant->format, start,
                                      conversation->count - skipped, thinks, prompt);
    *start = hidden;
    return ok;
}

static bool fit_prompt(const struct qwen_conversation *conversation,
                       const struct qwen_request *request, struct qwen_tokens *prompt, int *dropped)
{
    int turns = (int)(conversation->count - first_turn(conversation)) / 2;
    int room = conversation->capacity / 8 + 1;
    if (request->limit > 0 && request->limit < room)
        room = request->limit;
    for (size_t most = (size_t)(conversation->capacity - room);; ++*dropped) {
        if (!write_prompt(conversation, request->thinks, *dropped, prompt))
            return false;
        if (prompt->count <= most || !request->drops_old_turns || *dropped == turns)
            return true;
        most = (size_t)conversation->capacity / 2;
    }
}

static void drop_turns(struct qwen_conversation *conversation, int turns)
{
    size_t first = first_turn(conversation), count = 2 * (size_t)turns;
    struct qwen_message *messages = conversation->messages + first;
    for (size_t i = 0; i < count; i++)
        free((char *)messages[i].text);
    conversation->count -= count;
    memmove(messages, messages + count, (conversation->count - first) * sizeof *messages);
}

// Makes the sequence equal to the prompt. Its last token always runs, to give the next scores.
static bool run_prompt(struct qwen_conversation *conversation, const struct qwen_tokens *prompt,
                       struct qwen_reply *reply)
{
    if (prompt->count == 0)
        return QWEN_FAIL("the prompt is empty: there is no token to go on from");
    if (prompt->count >= (size_t)conversation->capacity)
        return QWEN_FAIL("the prompt has %zu tokens, which leaves no room in a context of %d",
                         prompt->count, conversation->capacity);
    const int32_t *cached = qwen_sequence_tokens(conversation->sequence);
    int length = qwen_sequence_length(conversation->sequence), count = (int)prompt->count, kept = 0;
    while (kept < length && kept < count - 1 && cached[kept] == prompt->ids[kept])
        kept++;
    reply->prompt_tokens = count;
    reply->cached_tokens = kept;
    qwen_sequence_truncate(conversation->sequence, kept);
    return qwen_sequence_append(conversation->sequence, prompt->ids + kept, count - kept);
}

struct turn {
    const struct qwen_assistant *assistant;
    const struct qwen_request *request;
    struct qwen_reply *reply;
    struct qwen_decoder decoder;
    struct qwen_text text;
    size_t shown; // bytes of the text
    double start;
    bool has_failed;
};

static bool show_new_text(struct turn *turn)
{
    const struct qwen_request *request = turn->request;
    size_t start = turn->shown;
    turn->shown = turn->text.size;
    return !request->on_text ||
           request->on_text(request->context, turn->text.bytes + start, turn->shown - start);
}

static bool take_token(void *context, int32_t token)
{
    struct turn *turn = context;
    struct qwen_reply *reply = turn->reply;
    double elapsed = qwen_seconds() - turn->start;
    if (reply->reply_tokens++ == 0)
        reply->prompt_seconds = elapsed;
    reply->reply_seconds = elapsed - reply->prompt_seconds;
    if (qwen_assistant_ends_reply(turn->assistant, token)) {
        reply->ending = QWEN_FINISHED;
        return false;
    }
    const struct qwen_tokenizer *tokenizer = turn->assistant->tokenizer;
    turn->has_failed = !qwen_tokenizer_is_special(tokenizer, token) &&
                       !qwen_decode(tokenizer, &turn->decoder, token, &turn->text);
    if (!turn->has_failed && show_new_text(turn))
        return true;
    reply->ending = QWEN_STOPPED;
    return false;
}

static bool generate_reply(struct qwen_conversation *conversation, struct turn *turn)
{
    int room = conversation->capacity - turn->reply->prompt_tokens, limit = turn->request->limit;
    bool is_limited = limit > 0 && limit <= room;
    turn->reply->ending = is_limited ? QWEN_AT_LIMIT : QWEN_CONTEXT_FULL;
    struct qwen_generation generation = {
        .sampling = turn->request->sampling,
        .limit = is_limited ? limit : room,
        .token_count = qwen_tokenizer_count(turn->assistant->tokenizer),
        .on_token = take_token,
        .context = turn,
    };
    // Room for a reply of usual length, so that tokens cause no allocation.
    if (!qwen_text_reserve(&turn->text, 8 * (size_t)generation.limit) ||
        !qwen_sequence_generate(conversation->sequence, &generation) || turn->has_failed)
        return false;
    if (turn->reply->ending == QWEN_STOPPED)
        return true;
    if (!qwen_decode_end(&turn->decoder, &turn->text))
        return false;
    if (turn->text.size > turn->shown)
        show_new_text(turn);
    return true;
}

bool qwen_conversation_ask(struct qwen_conversation *conversation,
                           const struct qwen_request *request, struct qwen_reply *reply)
{
    *reply = (struct qwen_reply){0};
    const struct qwen_assistant *assistant = conversation->assistant;
    struct turn turn = {assistant, request, reply, .start = qwen_seconds()};
    struct qwen_tokens prompt = {0};
    size_t count_before = conversation->count;
    bool ok = remember(conversation, QWEN_USER, request->text, request->size) &&
              fit_prompt(conversation, request, &prompt, &reply->dropped_turns) &&
              run_prompt(conversation, &prompt, reply) && generate_reply(conversation, &turn) &&
              remember(conversation, QWEN_ASSISTANT, turn.text.bytes, turn.text.size);
    free(prompt.ids);
    free(turn.text.bytes);
    if (!ok) {
        keep_messages(conversation, count_before);
        return false;
    }
    drop_turns(conversation, reply->dropped_turns);
    reply->text = conversation->messages[conversation->count - 1].text;
    reply->size = turn.text.size;
    return true;
}
