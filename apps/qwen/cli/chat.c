// One prompt, or a chat. Replies go to standard output, and all else to standard error.
#include "commands.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_CONTEXT = 8192 };

struct chat {
    struct qwen_conversation *conversation;
    struct qwen_request request; // but for the text
    size_t bytes_per_token;
};

static const char help[] = "/clear  forgets the conversation\n"
                           "/exit   leaves, as Ctrl-D does\n"
                           "/help   shows this\n"
                           "Ctrl-C stops a reply, and a line that ends in \\ goes on.\n";

static atomic_bool is_interrupted;

static void note_interrupt(int number)
{
    (void)number;
    is_interrupted = true;
}

static bool show_text(void *context, const char *text, size_t size)
{
    (void)context;
    return fwrite(text, 1, size, stdout) == size && fflush(stdout) == 0 && !is_interrupted;
}

static void show_speed(const struct chat *chat, const struct qwen_reply *reply)
{
    static const char *const endings[] = {
        [QWEN_FINISHED] = "",
        [QWEN_STOPPED] = "; stopped",
        [QWEN_AT_LIMIT] = "; cut by --max-tokens",
        [QWEN_CONTEXT_FULL] = "; the context is full",
    };
    int fresh = reply->prompt_tokens - reply->cached_tokens;
    fprintf(stderr, "[prompt: %d tokens, %d cached, %.1f tokens/s; reply: %d tokens",
            reply->prompt_tokens, reply->cached_tokens, fresh / reply->prompt_seconds,
            reply->reply_tokens);
    if (reply->reply_tokens > 1) {
        double rate = (reply->reply_tokens - 1) / reply->reply_seconds;
        fprintf(stderr, ", %.1f tokens/s, %.1f GB/s", rate,
                rate * (double)chat->bytes_per_token / 1e9);
    }
    fprintf(stderr, "%s]\n", endings[reply->ending]);
}

// Ctrl-C is caught only here, and only once: at any other time it ends the program.
static bool answer(struct chat *chat, const char *text, size_t size)
{
    struct sigaction catching = {.sa_handler = note_interrupt,
                                 .sa_flags = SA_RESTART | SA_RESETHAND};
    struct sigaction before;
    struct qwen_reply reply;
    chat->request.text = text;
    chat->request.size = size;
    is_interrupted = false;
    sigaction(SIGINT, &catching, &before);
    bool ok = qwen_conversation_ask(chat->conversation, &chat->request, &reply);
    sigaction(SIGINT, &before, NULL);
    if (!ok)
        return false;
    if (putchar('\n') == EOF || fflush(stdout) != 0 || ferror(stdout))
        return QWEN_FAIL("cannot write the reply: %s", strerror(errno));
    show_speed(chat, &reply);
    if (reply.dropped_turns > 0)
        fprintf(stderr, "[forgot %d earlier turn%s to make room]\n", reply.dropped_turns,
                reply.dropped_turns > 1 ? "s" : "");
    return true;
}

static bool answer_prompt(struct chat *chat, const char *prompt)
{
    if (strcmp(prompt, "-") != 0)
        return answer(chat, prompt, strlen(prompt));
    struct qwen_text text = {0};
    bool ok = qwen_text_read(&text, stdin, "standard input") && answer(chat, text.bytes, text.size);
    free(text.bytes);
    return ok;
}

// Reads a line, and more while they end in a backslash.
static bool read_message(bool is_terminal, struct qwen_text *message)
{
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true, goes_on = true;
    message->size = 0;
    while (ok && goes_on) {
        if (is_terminal)
            fputs(message->size ? ". " : "> ", stderr);
        ssize_t size = getline(&line, &capacity, stdin);
        if (size < 0)
            break;
        size = (ssize_t)qwen_make_plain(line, (size_t)size);
        size -= size > 0 && line[size - 1] == '\n';
        goes_on = size > 0 && line[size - 1] == '\\';
        if (goes_on)
            line[size - 1] = '\n';
        ok = qwen_text_append(message, line, size);
    }
    free(line);
    return ok && (!ferror(stdin) || QWEN_FAIL("standard input: %s", strerror(errno)));
}

static bool is_command(const struct qwen_text *message, const char *command)
{
    size_t size = strlen(command);
    return strncmp(message->bytes, command, size) == 0 &&
           size + strspn(message->bytes + size, " \t") == message->size;
}

// At a terminal a refused message is only reported, as the user can try another.
static bool hold_chat(struct chat *chat)
{
    bool is_terminal = isatty(STDIN_FILENO), ok = true;
    if (is_terminal)
        fputs("Ctrl-C stops a reply, /help lists the commands, and /exit leaves.\n", stderr);
    struct qwen_text message = {0};
    while (ok && !feof(stdin)) {
        ok = read_message(is_terminal, &message);
        if (!ok || message.size == 0)
            continue;
        if (is_command(&message, "/exit"))
            break;
        if (is_command(&message, "/help")) {
            fputs(help, stderr);
        } else if (is_command(&message, "/clear")) {
            qwen_conversation_clear(chat->conversation);
        } else if (!answer(chat, message.bytes, message.size)) {
            ok = is_terminal;
            if (ok)
                qwen_print_error();
        }
    }
    if (is_terminal)
        fputc('\n', stderr);
    free(message.bytes);
    return ok;
}

bool qwen_converse(const struct qwen_options *options)
{
    struct qwen_assistant assistant;
    if (!qwen_load_with_progress(options, &assistant))
        return false;
    const struct qwen_config *config = qwen_model_config(assistant.model);
    int capacity = config->max_context < DEFAULT_CONTEXT ? config->max_context : DEFAULT_CONTEXT;
    if (options->context)
        capacity = options->context;
    struct chat chat = {
        .conversation = qwen_conversation_open(&assistant, capacity, options->system),
        .request = {.thinks = options->thinks,
                    .limit = options->limit,
                    .sampling = qwen_options_sampling(options, config->sampling),
                    .on_text = show_text,
                    .drops_old_turns = true},
        .bytes_per_token = qwen_model_bytes_per_token(assistant.model),
    };
    if (chat.conversation)
        qwen_conversation_set_filters(chat.conversation,
                                      qwen_options_filters(options, config->filters));
    bool ok = chat.conversation &&
              (options->prompt ? answer_prompt(&chat, options->prompt) : hold_chat(&chat));
    qwen_conversation_close(chat.conversation);
    qwen_assistant_close(&assistant);
    return ok;
}
