// tegula-qwen --serve
#include "commands.h"
#include "server/server.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OTHER_CONNECTIONS = 64 }; // beyond those that wait for replies

static sem_t stop;

static void note_signal(int number)
{
    (void)number;
    signal(SIGTERM, SIG_DFL); // so that a second one, of either kind, ends the program at once
    signal(SIGINT, SIG_DFL);
    sem_post(&stop);
}

static void catch_signals(void)
{
    struct sigaction catching = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sem_init(&stop, 0, 0);
    sigaction(SIGTERM, &catching, NULL);
    sigaction(SIGINT, &catching, NULL);
    signal(SIGPIPE, SIG_IGN);
}

static bool load(const struct qwen_options *options, struct qwen_assistant *assistant)
{
    if (!options->size)
        return qwen_load_with_progress(options, assistant);
    return qwen_assistant_load_text(options->source, options->is_raw, assistant) &&
           (assistant->model = qwen_random_model(options));
}

// The last part of --model, unless a name is given.
static bool choose_name(const struct qwen_options *options, char name[PATH_MAX])
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", options->model);
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/'; size--)
        path[size - 1] = '\0';
    bool is_dots = !basename(path)[strspn(basename(path), ".")];
    if (is_dots && !realpath(options->model, path))
        return QWEN_FAIL("%s: %s", options->model, strerror(errno));
    snprintf(name, PATH_MAX, "%s", options->name ? options->name : basename(path));
    json_t *as_json = json_string(name);
    bool is_text = as_json != NULL;
    json_decref(as_json);
    return is_text || QWEN_FAIL("the model's name is not UTF-8: give it one with --name");
}

static struct qwen_service service_of(const struct qwen_options *options,
                                      const struct qwen_assistant *assistant, const char *name,
                                      int context)
{
    const struct qwen_config *config = qwen_model_config(assistant->model);
    return (struct qwen_service){name,
                                 assistant->format,
                                 context,
                                 .token_count = options->size
                                                    ? config->vocabulary
                                                    : qwen_tokenizer_count(assistant->tokenizer),
                                 .limit = options->limit,
                                 .thinks = options->thinks,
                                 .sampling = qwen_options_sampling(options, config->sampling),
                                 .filters = qwen_options_filters(options, config->filters)};
}

static void run(struct qwen_server *server, const char *host, int port, struct qwen_limits limits)
{
    bool has_colon = strchr(host, ':') != NULL;
    fprintf(stderr, "Context %d tokens, cache %d tokens, %d sequences at once, %d connections\n",
            limits.context, limits.cache_tokens, limits.sequences, server->most_connections);
    fprintf(stderr, "Serving %s at http://%s%s%s:%d/v1\n", server->service.name,
            has_colon ? "[" : "", host, has_colon ? "]" : "", port);
    while (sem_wait(&stop) != 0)
        continue;
    fputs("Finishing the replies in progress\n", stderr);
    qwen_server_stop(server);
}

bool qwen_serve(const struct qwen_options *options)
{
    char name[PATH_MAX];
    int port = options->port,
        socket = choose_name(options, name) ? qwen_bind(options->host, &port) : -1;
    if (socket < 0)
        return false;
    struct qwen_assistant assistant = {0};
    struct qwen_limits limits = {options->context, options->sequences, options->cache_tokens};
    struct qwen_engine *engine =
        load(options, &assistant) ? qwen_engine_open(assistant.model, limits) : NULL;
    struct qwen_server server = {
        .key = options->key,
        .worker = engine ? qwen_worker_start(&assistant, engine, options->queue) : NULL};
    bool ok = server.worker != NULL;
    if (ok) {
        limits = qwen_engine_limits(engine);
        server.service = service_of(options, &assistant, name, limits.context);
        server.most_connections = limits.sequences + options->queue + OTHER_CONNECTIONS;
        catch_signals();
        ok = qwen_server_start(&server, socket);
    } else {
        close(socket);
    }
    if (ok)
        run(&server, options->host, port, limits);
    qwen_worker_stop(server.worker);
    qwen_engine_close(engine);
    qwen_assistant_close(&assistant);
    return ok;
}
