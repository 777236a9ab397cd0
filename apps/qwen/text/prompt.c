// See prompt.h. In ChatML a message is `<|im_start|>ROLE\nTEXT<|im_end|>\n`, and for Llama 3 it is
// `<|start_header_id|>ROLE<|end_header_id|>\n\nTEXT<|eot_id|>`. The markers go in as ids and never
// as text, so that no message can forge one.
#include "prompt.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <utf8proc.h>

// All the text between two markers is encoded as one, since a word may span its pieces.
struct writer {
    const struct qwen_chat_format *format;
    struct qwen_tokens *tokens;
    struct qwen_text text;
    enum qwen_markup markup;
    bool ok;
};

static void write_bytes(struct writer *w, const char *bytes, size_t size)
{
    w->ok = w->ok && (size == 0 || qwen_text_append(&w->text, bytes, size));
}

static void write_text(struct writer *w, const char *text)
{
    write_bytes(w, text, strlen(text));
}

static void flush(struct writer *w)
{
    w->ok = w->ok && (w->text.size == 0 || qwen_encode(w->format->tokenizer, w->text.bytes,
                                                       w->text.size, w->markup, w->tokens));
    w->text.size = 0;
    w->markup = QWEN_MARKUP_NONE;
}

static void write_token(struct writer *w, int32_t id)
{
    flush(w);
    w->ok = w->ok && qwen_tokens_append(w->tokens, id);
}

// A tag is text to a tokenizer that has no token for it.
static void write_tag(struct writer *w, const char *tag)
{
    int32_t id = qwen_tokenizer_find(w->format->tokenizer, tag);
    if (id < 0)
        write_text(w, tag);
    else
        write_token(w, id);
}

static void open_message(struct writer *w, enum qwen_role role)
{
    static const char *const roles[] = {"system", "user", "assistant"};
    write_token(w, w->format->start);
    write_text(w, roles[role]);
    if (w->format->dialect == QWEN_LLAMA3)
        write_token(w, w->format->end_of_role);
    write_text(w, w->format->dialect == QWEN_LLAMA3 ? "\n\n" : "\n");
}

static void close_message(struct writer *w)
{
    write_token(w, w->format->end);
    if (w->format->dialect == QWEN_CHATML)
        write_text(w, "\n");
}

// As Python's str.isspace, which a template's `trim` uses.
static bool is_space(int32_t letter)
{
    const utf8proc_property_t *about = utf8proc_get_property(letter);
    return about->category == UTF8PROC_CATEGORY_ZS || about->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
           about->bidi_class == UTF8PROC_BIDI_CLASS_B || about->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

static struct qwen_message trimmed(struct qwen_message message)
{
    size_t start = 0, end = 0;
    for (size_t at = 0; at < message.size;) {
        int32_t letter;
        ptrdiff_t width = utf8proc_iterate((const uint8_t *)message.text + at,
                                           (ptrdiff_t)(message.size - at), &letter);
        if (width < 0)
            return message; // encoding will refuse it
        start = end == 0 ? at : start;
        at += (size_t)width;
        end = is_space(letter) ? end : at;
    }
    message.text += start;
    message.size = end ? end - start : 0;
    return message;
}

static void write_content(struct writer *w, struct qwen_message message)
{
    if (w->format->dialect == QWEN_LLAMA3 && message.size > 0)
        message = trimmed(message);
    write_bytes(w, message.text, message.size);
}

// The month is spelled here, since the caller's locale must not change a prompt.
static void write_dates(struct writer *w)
{
    struct tm day = {.tm_mday = 26, .tm_mon = 6, .tm_year = 124};
    char text[96];
    if (w->format->dating == QWEN_TODAY)
        localtime_r(&(time_t){time(NULL)}, &day);
    snprintf(text, sizeof text,
             "Cutting Knowledge Date: December 2023\nToday Date: %02d %.3s %d\n\n", day.tm_mday,
             &"JanFebMarAprMayJunJulAugSepOctNovDec"[3 * day.tm_mon], 1900 + day.tm_year);
    write_text(w, text);
}

// These are the words that the models were trained on.
static void write_tools(struct writer *w, const char *tools)
{
    write_text(w, "# Tools\n\nYou may call one or more functions to assist with the user query.\n\n"
                  "You are provided with function signatures within <tools></tools> XML tags:\n"
                  "<tools>");
    write_text(w, tools);
    write_text(w, "\n</tools>\n\nFor each function call, return a json object with function name "
                  "and arguments within ");
    write_tag(w, "<tool_call>");
    write_tag(w, "</tool_call>");
    write_text(w, " XML tags:\n");
    write_tag(w, "<tool_call>");
    write_text(w, "\n{\"name\": <function-name>, \"arguments\": <args-json-object>}\n");
    write_tag(w, "</tool_call>");
}

// Gives the count of turns that it took.
static size_t write_system(struct writer *w, const struct qwen_dialogue *dialogue)
{
    const struct qwen_text *usual = &w->format->default_system;
    bool is_given = dialogue->count > 0 && dialogue->turns->message.role == QWEN_SYSTEM;
    struct qwen_message system =
        is_given ? dialogue->turns->message
                 : (struct qwen_message){QWEN_SYSTEM, usual->bytes, usual->size};
    if (!is_given && system.size == 0 && !dialogue->tools && !w->format->dating)
        return 0;
    open_message(w, QWEN_SYSTEM);
    if (w->format->dating)
        write_dates(w);
    write_content(w, system);
    if (dialogue->tools) {
        write_text(w, is_given || system.size > 0 ? "\n\n" : "");
        write_tools(w, dialogue->tools);
    }
    close_message(w);
    return is_given;
}

static struct qwen_message after_line_ends(struct qwen_message message)
{
    for (; message.size > 0 && *message.text == '\n'; message.size--)
        message.text++;
    return message;
}

static struct qwen_message without_reasoning(struct qwen_message reply)
{
    static const char closing[] = "</think>";
    for (const char *found; (found = memmem(reply.text, reply.size, closing, strlen(closing)));) {
        reply.size -= (size_t)(found - reply.text) + strlen(closing);
        reply.text = found + strlen(closing);
        reply = after_line_ends(reply);
    }
    return reply;
}

static void write_reasoning(struct writer *w, const char *reasoning)
{
    reasoning += strspn(reasoning, "\n");
    size_t size = strlen(reasoning);
    while (size > 0 && reasoning[size - 1] == '\n')
        size--;
    write_tag(w, "<think>");
    write_text(w, "\n");
    write_bytes(w, reasoning, size);
    write_text(w, "\n");
    write_tag(w, "</think>");
    write_text(w, "\n\n");
}

static void write_call(struct writer *w, struct qwen_call call)
{
    write_tag(w, "<tool_call>");
    write_text(w, "\n{\"name\": \"");
    write_text(w, call.name);
    write_text(w, "\", \"arguments\": ");
    write_text(w, call.arguments);
    write_text(w, "}\n");
    write_tag(w, "</tool_call>");
}

static void write_reply(struct writer *w, const struct qwen_turn *turn, bool keeps_reasoning)
{
    bool thinks = w->format->thinking != QWEN_NEVER_THINKS;
    struct qwen_message reply = thinks ? without_reasoning(turn->message) : turn->message;
    bool has_text = reply.size > 0;
    if (thinks && keeps_reasoning && turn->reasoning && *turn->reasoning) {
        write_reasoning(w, turn->reasoning);
        reply = after_line_ends(reply);
    }
    w->markup = turn->markup;
    write_content(w, reply);
    for (size_t i = 0; i < turn->call_count; i++) {
        write_text(w, has_text || i > 0 ? "\n" : "");
        write_call(w, turn->calls[i]);
    }
}

// The results of tools in a row share one message.
static void write_turns(struct writer *w, const struct qwen_turn *turns, size_t count)
{
    size_t answering = count; // the first turn after the user's last
    for (size_t i = 0; i < count; i++)
        if (turns[i].message.role == QWEN_USER && !turns[i].is_tool_result)
            answering = i + 1;
    for (size_t i = 0; i < count; i++) {
        const struct qwen_turn *turn = &turns[i];
        if (!(turn->is_tool_result && i > 0 && turn[-1].is_tool_result))
            open_message(w, turn->message.role);
        if (turn->message.role == QWEN_ASSISTANT) {
            write_reply(w, turn, i >= answering);
        } else if (turn->is_tool_result) {
            write_tag(w, "<tool_response>");
            write_text(w, "\n");
            write_bytes(w, turn->message.text, turn->message.size);
            write_text(w, "\n");
            write_tag(w, "</tool_response>");
        } else {
            write_content(w, turn->message);
        }
        if (turn->is_tool_result && i + 1 < count && turn[1].is_tool_result)
            write_text(w, "\n");
        else
            close_message(w);
    }
}

static void write_dialogue(struct writer *w, const struct qwen_dialogue *dialogue)
{
    size_t taken = write_system(w, dialogue);
    write_turns(w, dialogue->turns + taken, dialogue->count - taken);
    open_message(w, QWEN_ASSISTANT);
    if (w->format->thinking == QWEN_ALWAYS_THINKS) {
        write_tag(w, "<think>");
        write_text(w, "\n");
    } else if (w->format->thinking == QWEN_MAY_THINK && !dialogue->thinks) {
        write_reasoning(w, "");
    }
}

bool qwen_write_prompt(const struct qwen_chat_format *format, const struct qwen_dialogue *dialogue,
                       struct qwen_tokens *tokens)
{
    struct writer w = {format, tokens, .ok = true};
    if (format->beginning >= 0)
        write_token(&w, format->beginning);
    if (format->dialect == QWEN_RAW)
        write_content(&w, dialogue->turns[dialogue->count - 1].message);
    else
        write_dialogue(&w, dialogue);
    flush(&w);
    free(w.text.bytes);
    return w.ok;
}

bool qwen_chat_format_prompt(const struct qwen_chat_format *format,
                             const struct qwen_message *messages, size_t count, bool thinks,
                             struct qwen_tokens *tokens)
{
    if (count == 0 || messages[count - 1].role != QWEN_USER)
        return QWEN_FAIL("a prompt must end with a user's message");
    struct qwen_turn *turns = qwen_allocate(count, sizeof *turns);
    for (size_t i = 0; turns && i < count; i++)
        turns[i] = (struct qwen_turn){messages[i], .markup = QWEN_MARKUP_ORDINARY};
    bool ok = turns && qwen_write_prompt(
                           format, &(struct qwen_dialogue){turns, count, NULL, thinks}, tokens);
    free(turns);
    return ok;
}
