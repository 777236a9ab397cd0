// Routes and limits, on libmicrohttpd. Each connection has a thread, which parses its request,
// waits for its tokens and writes them, so a slow client holds up only itself.
#include "response.h"
#include "server.h"

#include <errno.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { IDLE_SECONDS = 60, READERS = 4, STREAM_BLOCK = 16 << 10 };
enum { SPARE_CONNECTIONS = 64 }; // which are told 503; any more are closed

// A client that is still sending would miss its refusal, so this much of a body is read and
// dropped.
enum { MAX_DROPPED = 4 * QWEN_MAX_BODY };

static const double seconds_between_looks = 0.1; // at whether the client is still there

enum route { CHAT, COMPLETION, MODELS, MODEL, HEALTH, METRICS, ROUTES };

static const struct {
    const char *path, *method;
} routes[ROUTES] = {
    {"/v1/chat/completions", "POST"}, {"/v1/completions", "POST"}, {"/v1/models", "GET"},
    {"/v1/models/", "GET"},           {"/health", "GET"},          {"/metrics", "GET"},
};

// One request, from its headers to the end of its response.
struct exchange {
    struct qwen_server *server;
    struct MHD_Connection *connection;
    enum route route;
    struct qwen_refusal
        refusal; // with a status of 0 while all is well; its message is the thread's
    size_t received;
    struct qwen_text body;
    struct qwen_completion completion;
    struct qwen_response *response;
    enum qwen_outcome outcome;
    struct qwen_text output;
    size_t written;
    bool is_counted; // among the server's replies
};

#define REFUSE(x, number, name, ...) \
    ((x)->refusal = (struct qwen_refusal){number, name, ""}, qwen_set_error(__VA_ARGS__))

// Sending.

static enum MHD_Result send_response(struct exchange *x, int status, const char *type,
                                     struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", routes[x->route].method);
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE) {
        MHD_add_response_header(response, "Retry-After", "1");
        MHD_add_response_header(response, "Connection", "close");
    }
    x->server->statuses[(status >= 400) + (status >= 500)]++;
    enum MHD_Result result = MHD_queue_response(x->connection, (unsigned)status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_output(struct exchange *x, int status, const char *type)
{
    return send_response(
        x, status, type,
        MHD_create_response_from_buffer(x->output.size, x->output.bytes, MHD_RESPMEM_MUST_COPY));
}

static enum MHD_Result send_json(struct exchange *x, int status, json_t *value)
{
    x->output.size = 0;
    return qwen_write_json(value, false, &x->output) ? send_output(x, status, "application/json")
                                                     : MHD_NO;
}

static enum MHD_Result send_refusal(struct exchange *x)
{
    return send_json(x, x->refusal.status, qwen_error_object(&x->refusal));
}

// Completions.

static bool has_left(const struct exchange *x)
{
    struct pollfd client = {
        MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        POLLRDHUP, 0};
    return poll(&client, 1, 0) > 0;
}

// Gives false if the client leaves first. Time spent here is not the client's idleness.
static bool await_output(struct exchange *x)
{
    x->output.size = x->written = 0;
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    while (x->output.size == 0 && x->outcome == QWEN_UNFINISHED && !has_left(x))
        x->outcome = qwen_response_advance(x->response, seconds_between_looks, &x->output);
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)IDLE_SECONDS);
    if (x->outcome == QWEN_BROKEN)
        x->refusal = (struct qwen_refusal){.status = MHD_HTTP_INTERNAL_SERVER_ERROR};
    return x->output.size > 0 || x->outcome != QWEN_UNFINISHED;
}

static ssize_t read_stream(void *context, uint64_t position, char *buffer, size_t room)
{
    (void)position;
    struct exchange *x = context;
    if (x->written == x->output.size) {
        if (x->outcome != QWEN_UNFINISHED)
            return MHD_CONTENT_READER_END_OF_STREAM;
        if (!await_output(x) ||
            (x->outcome == QWEN_BROKEN &&
             !qwen_write_json(qwen_error_object(&x->refusal), true, &x->output)))
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t size = x->output.size - x->written < room ? x->output.size - x->written : room;
    memcpy(buffer, x->output.bytes + x->written, size);
    x->written += size;
    return (ssize_t)size;
}

static bool read_body(struct exchange *x)
{
    while (sem_wait(&x->server->readers) != 0)
        continue;
    bool ok =
        qwen_request_read(&x->server->service, x->route == CHAT, x->body.size ? x->body.bytes : "",
                          x->body.size, &x->completion, &x->refusal);
    sem_post(&x->server->readers);
    free(x->body.bytes);
    x->body = (struct qwen_text){0};
    return ok;
}

static enum MHD_Result complete(struct exchange *x)
{
    struct qwen_server *server = x->server;
    if (!read_body(x))
        return send_refusal(x);
    x->is_counted = true;
    server->replies++; // before the look at `is_draining`, so that a stop sees one or the other
    if (server->is_draining)
        qwen_set_error("the server is shutting down");
    else
        x->response = qwen_response_open(&server->service, server->worker, &x->completion);
    if (!x->response) {
        x->refusal.status = MHD_HTTP_SERVICE_UNAVAILABLE;
        return send_refusal(x);
    }
    if (x->completion.streams)
        return send_response(x, MHD_HTTP_OK, "text/event-stream",
                             MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK,
                                                               read_stream, x, NULL));
    if (!await_output(x))
        return MHD_NO;
    return x->outcome == QWEN_BROKEN ? send_refusal(x)
                                     : send_output(x, MHD_HTTP_OK, "application/json");
}

// The other routes.

static json_t *describe_model(const struct qwen_server *server)
{
    return json_pack("{ss ss sI ss si}", "id", server->service.name, "object", "model", "created",
                     (json_int_t)server->started, "owned_by", "tegula", "max_model_len",
                     server->service.context);
}

static enum MHD_Result respond(struct exchange *x)
{
    if (x->refusal.status)
        return send_refusal(x);
    switch (x->route) {
    case MODELS:
        return send_json(
            x, MHD_HTTP_OK,
            json_pack("{ss s[o]}", "object", "list", "data", describe_model(x->server)));
    case MODEL:
        return send_json(x, MHD_HTTP_OK, describe_model(x->server));
    case HEALTH:
        return send_json(x, MHD_HTTP_OK, json_pack("{ss}", "status", "ok"));
    case METRICS:
        x->output.bytes = qwen_metrics(x->server, &x->output.size);
        return x->output.bytes ? send_output(x, MHD_HTTP_OK, "text/plain; version=0.0.4") : MHD_NO;
    default:
        return complete(x);
    }
}

// Receiving.

static const char *header(const struct exchange *x, const char *name)
{
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

// Its time does not tell how much of a guess was right.
static bool shows_key(const struct exchange *x)
{
    static const char scheme[] = "Bearer ";
    const char *given = header(x, "Authorization"), *key = x->server->key;
    if (!given || strncasecmp(given, scheme, strlen(scheme)) != 0)
        return false;
    given += strlen(scheme);
    size_t size = strlen(key), difference = strlen(given) ^ size;
    for (size_t i = 0; given[i]; i++)
        difference |= (unsigned char)(given[i] ^ key[i % size]);
    return difference == 0;
}

static enum route find_route(const char *path)
{
    for (int route = 0; route < ROUTES; route++)
        if (route == MODEL ? strncmp(path, routes[route].path, strlen(routes[route].path)) == 0
                           : strcmp(path, routes[route].path) == 0)
            return route;
    return ROUTES;
}

static void check_headers(struct exchange *x, const char *path, const char *method)
{
    struct qwen_server *server = x->server;
    bool is_spare =
        MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    x->route = find_route(path);
    if (is_spare)
        REFUSE(x, 503, NULL, "the server has its limit of %d connections",
               server->most_connections);
    else if (server->is_draining)
        REFUSE(x, 503, NULL, "the server is shutting down");
    else if (server->key && x->route != HEALTH && !shows_key(x))
        REFUSE(x, 401, "invalid_api_key", "send the API key as 'Authorization: Bearer KEY'");
    else if (x->route == ROUTES)
        REFUSE(x, 404, NULL, "there is no route %.100s", path);
    else if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, routes[x->route].method) != 0)
        REFUSE(x, 405, NULL, "%s takes %s", routes[x->route].path, routes[x->route].method);
    else if (x->route == MODEL && !qwen_service_is_named(&server->service, path))
        REFUSE(x, 404, "model_not_found", "only %s is served here", server->service.name);
}

static void check_size(struct exchange *x, unsigned long long size)
{
    if (!x->refusal.status && size > QWEN_MAX_BODY)
        REFUSE(x, 413, NULL, "the body has more than %d bytes", QWEN_MAX_BODY);
}

static enum MHD_Result begin(struct exchange *x, const char *path, const char *method)
{
    const char *length = header(x, "Content-Length");
    unsigned long long size = length ? strtoull(length, NULL, 10) : 0;
    check_headers(x, path, method);
    check_size(x, size);
    return x->refusal.status && (size > MAX_DROPPED || header(x, "Expect")) ? send_refusal(x)
                                                                            : MHD_YES;
}

static enum MHD_Result handle(void *server, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *size, void **context)
{
    (void)version;
    struct exchange *x = *context;
    if (!x) {
        *context = x = calloc(1, sizeof *x);
        if (!x)
            return MHD_NO;
        x->server = server;
        x->connection = connection;
        return begin(x, path, method);
    }
    if (*size == 0)
        return respond(x);
    check_size(x, x->received += *size);
    bool ok =
        x->refusal.status ? x->received <= MAX_DROPPED : qwen_text_append(&x->body, data, *size);
    *size = 0;
    return ok ? MHD_YES : MHD_NO;
}

static void end_exchange(void *unused, struct MHD_Connection *connection, void **context,
                         enum MHD_RequestTerminationCode cause)
{
    (void)unused, (void)connection, (void)cause;
    struct exchange *x = *context;
    if (!x)
        return;
    qwen_response_close(x->response);
    x->server->replies -= x->is_counted;
    free(x->completion.prompt.ids);
    free(x->body.bytes);
    free(x->output.bytes);
    free(x);
    *context = NULL;
}

// A connection past the limit is marked by a context that is not NULL.
static void count_connection(void *context, struct MHD_Connection *connection, void **mark,
                             enum MHD_ConnectionNotificationCode event)
{
    (void)connection;
    struct qwen_server *server = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED)
        server->connections -= !*mark;
    else if (server->connections < server->most_connections)
        server->connections++;
    else
        *mark = server;
}

// The usual soft limit on descriptors is 1,024. A hard limit that is too low lowers the server's.
static void claim_descriptors(struct qwen_server *server)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max < (rlim_t)server->most_connections + 4 * SPARE_CONNECTIONS)
        server->most_connections = (int)(limit.rlim_max / 2);
}

bool qwen_server_start(struct qwen_server *server, int socket)
{
    if (listen(socket, SOMAXCONN) != 0) {
        qwen_set_error("cannot listen: %s", strerror(errno));
        close(socket);
        return false;
    }
    claim_descriptors(server);
    sem_init(&server->readers, 0, READERS);
    server->started = time(NULL);
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        handle, server, MHD_OPTION_LISTEN_SOCKET, socket, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)(server->most_connections + SPARE_CONNECTIONS), MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED, end_exchange, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, count_connection, server, MHD_OPTION_END);
    return server->daemon || QWEN_FAIL("cannot start the HTTP server");
}

// It goes on listening while it drains, so that a new client hears why at once.
void qwen_server_stop(struct qwen_server *server)
{
    server->is_draining = true;
    while (server->replies > 0)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    MHD_stop_daemon(server->daemon);
    sem_destroy(&server->readers);
}
