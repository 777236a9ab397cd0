// The socket that the server listens on. It is bound before the model loads, so that a port in use
// is reported at once.
#include "server.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool bind_to(int descriptor, struct addrinfo *address, int *port)
{
    char service[NI_MAXSERV];
    socklen_t size = address->ai_addrlen;
    if (setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(descriptor, address->ai_addr, size) != 0 ||
        getsockname(descriptor, address->ai_addr, &size) != 0 ||
        getnameinfo(address->ai_addr, size, NULL, 0, service, sizeof service, NI_NUMERICSERV) != 0)
        return false;
    *port = (int)strtol(service, NULL, 10);
    return true;
}

int qwen_bind(const char *host, int *port)
{
    char service[NI_MAXSERV];
    snprintf(service, sizeof service, "%d", *port);
    struct addrinfo *address;
    int code = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &address);
    if (code != 0) {
        qwen_set_error("cannot listen on %s: %s", host, gai_strerror(code));
        return -1;
    }
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0 || !bind_to(descriptor, address, port)) {
        qwen_set_error("cannot listen on port %d of %s: %s", *port, host, strerror(errno));
        if (descriptor >= 0)
            close(descriptor);
        descriptor = -1;
    }
    freeaddrinfo(address);
    return descriptor;
}
