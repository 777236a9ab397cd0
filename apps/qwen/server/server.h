// The HTTP server. Failures follow error.h.
#ifndef QWEN_SERVER_H
#define QWEN_SERVER_H

#include "request.h"
#include "worker.h"

#include <semaphore.h>
#include <stdatomic.h>

struct qwen_server {
    struct qwen_service service;
    struct qwen_worker *worker;
    const char *key;      // that clients must show, or NULL
    int most_connections; // the next are told 503

    // These start zeroed.
    struct MHD_Daemon *daemon;
    sem_t readers; // bounds the bodies that are parsed at once
    int64_t started;
    atomic_int connections, replies;
    atomic_bool is_draining;
    atomic_ullong statuses[3]; // the responses of class 2, 4 and 5
};

// A socket bound to the address, or -1. The port may be 0, and is then set to a free one.
int qwen_bind(const char *host, int *port);

// Takes the socket, and answers on threads of its own.
bool qwen_server_start(struct qwen_server *server, int socket);

// Takes no more requests, lets the replies in progress finish, and closes.
void qwen_server_stop(struct qwen_server *server);

// metrics.c: in the text format of Prometheus, for the caller to free.
char *qwen_metrics(struct qwen_server *server, size_t *size);

#endif
