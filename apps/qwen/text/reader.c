// See reader.h. Only the tags' own tokens count as tags, never text that spells one. A call that is
// cut short, or is not JSON with a name, becomes part of the answer, so that nothing is lost.
#include "reader.h"

#include <stdlib.h>
#include <string.h>

struct qwen_reader qwen_reader_begin(const struct qwen_chat_format *format,
                                     const struct qwen_stops *stops, bool is_chat, bool may_call)
{
    const struct qwen_tokenizer *tokenizer = format->tokenizer;
    bool thinks = is_chat && format->thinking != QWEN_NEVER_THINKS;
    return (struct qwen_reader){
        .tokenizer = tokenizer,
        .stops = stops,
        .think = thinks ? qwen_tokenizer_find(tokenizer, "<think>") : -1,
        .end_think = thinks ? qwen_tokenizer_find(tokenizer, "</think>") : -1,
        .call = may_call ? qwen_tokenizer_find(tokenizer, "<tool_call>") : -1,
        .end_call = may_call ? qwen_tokenizer_find(tokenizer, "</tool_call>") : -1,
        .place =
            thinks && format->thinking == QWEN_ALWAYS_THINKS ? QWEN_IN_REASONING : QWEN_IN_ANSWER,
    };
}

void qwen_reader_free(struct qwen_reader *reader)
{
    free(reader->reasoning.text.bytes);
    free(reader->answer.text.bytes);
    free(reader->call_text.bytes);
    json_decref(reader->calls);
}

static struct qwen_text *current_text(struct qwen_reader *reader)
{
    return reader->place == QWEN_IN_ANSWER      ? &reader->answer.text
           : reader->place == QWEN_IN_REASONING ? &reader->reasoning.text
                                                : &reader->call_text;
}

// The size of the text without the line ends that close it, as far as they are not yet final.
static size_t before_line_ends(const struct qwen_growing_text *growing)
{
    size_t size = growing->text.size;
    while (size > growing->ready && growing->text.bytes[size - 1] == '\n')
        size--;
    return size;
}

// The first place, from `ready` on, where a stop string stands or, unless `whole`, may begin.
static size_t find_stop(const struct qwen_reader *reader, bool whole)
{
    const struct qwen_text *text = &reader->answer.text;
    for (size_t at = reader->answer.ready; at < text->size; at++) {
        for (int i = 0; i < reader->stops->count; i++) {
            size_t size = strlen(reader->stops->strings[i]), left = text->size - at;
            if ((size <= left || !whole) &&
                memcmp(text->bytes + at, reader->stops->strings[i], size < left ? size : left) == 0)
                return at;
        }
    }
    return text->size;
}

static void settle(struct qwen_reader *reader)
{
    struct qwen_growing_text *answer = &reader->answer;
    reader->reasoning.ready = before_line_ends(&reader->reasoning);
    size_t stop = find_stop(reader, true);
    if (stop < answer->text.size) {
        answer->ready = answer->text.size = stop;
        reader->is_stopped = true;
        return;
    }
    size_t ready = find_stop(reader, false);
    size_t trimmed = reader->call >= 0 ? before_line_ends(answer) : ready;
    answer->ready = trimmed < ready ? trimmed : ready;
}

static bool move_to(struct qwen_reader *reader, int place)
{
    bool ok = qwen_decode_end(&reader->decoder, current_text(reader));
    reader->place = place;
    reader->skips_line_ends = place != QWEN_IN_CALL;
    return ok;
}

static json_t *parse_call(const struct qwen_text *text)
{
    json_t *parsed = json_loadb(text->bytes ? text->bytes : "", text->size, 0, NULL), *call = NULL;
    json_t *name = json_object_get(parsed, "name"), *given = json_object_get(parsed, "arguments");
    if (json_is_string(name) && (!given || json_is_object(given))) {
        char *arguments = given ? json_dumps(given, JSON_REAL_PRECISION(15)) : strdup("{}");
        call = json_pack("{sOss}", "name", name, "arguments", arguments);
        free(arguments);
    }
    json_decref(parsed);
    return call;
}

static bool close_call(struct qwen_reader *reader, bool has_end_tag)
{
    struct qwen_text *text = &reader->call_text, *answer = &reader->answer.text;
    if (!move_to(reader, QWEN_IN_ANSWER))
        return false;
    json_t *call = parse_call(text);
    size_t size = text->size;
    text->size = 0;
    if (call) {
        answer->size = before_line_ends(&reader->answer);
        reader->calls = reader->calls ? reader->calls : json_array();
        return json_array_append_new(reader->calls, call) == 0 || QWEN_FAIL("out of memory");
    }
    reader->skips_line_ends = false;
    return qwen_decode(reader->tokenizer, &reader->decoder, reader->call, answer) &&
           (size == 0 || qwen_text_append(answer, text->bytes, size)) &&
           (!has_end_tag ||
            qwen_decode(reader->tokenizer, &reader->decoder, reader->end_call, answer));
}

static bool take_text(struct qwen_reader *reader, int32_t token)
{
    struct qwen_text *text = current_text(reader);
    size_t start = text->size;
    if (qwen_tokenizer_is_special(reader->tokenizer, token))
        return true;
    if (!qwen_decode(reader->tokenizer, &reader->decoder, token, text))
        return false;
    if (reader->skips_line_ends && text->size > start) {
        size_t skipped = strspn(text->bytes + start, "\n");
        text->size -= skipped;
        memmove(text->bytes + start, text->bytes + start + skipped, text->size - start + 1);
        reader->skips_line_ends = text->size == start;
    }
    return true;
}

static bool take(struct qwen_reader *reader, int32_t token)
{
    bool is_answering = reader->place == QWEN_IN_ANSWER;
    if (token == reader->think && is_answering && reader->answer.text.size == 0)
        return move_to(reader, QWEN_IN_REASONING);
    if (token == reader->end_think && reader->place == QWEN_IN_REASONING)
        return move_to(reader, QWEN_IN_ANSWER);
    if (token == reader->call && is_answering)
        return move_to(reader, QWEN_IN_CALL);
    if (token == reader->end_call && reader->place == QWEN_IN_CALL)
        return close_call(reader, true);
    return take_text(reader, token);
}

bool qwen_reader_take(struct qwen_reader *reader, int32_t token)
{
    if (!take(reader, token))
        return false;
    settle(reader);
    return true;
}

bool qwen_reader_finish(struct qwen_reader *reader)
{
    if (reader->is_stopped)
        return true;
    if (!(reader->place == QWEN_IN_CALL ? close_call(reader, false)
                                        : move_to(reader, QWEN_IN_ANSWER)))
        return false;
    settle(reader);
    reader->answer.ready = reader->answer.text.size;
    return true;
}
