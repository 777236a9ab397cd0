// Ranges, and the observers that the environment asks for.
#include "runtime/trace/observe.h"

#include "runtime/trace/trace.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

atomic_uint observers;

#ifdef TEGULA_NVTX
#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t domain;

static void create_domain(void)
{
    domain = nvtxDomainCreateA("Tegula");
}

static void nvtx_push(const char *text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    nvtxDomainRangePushEx(domain, &(nvtxEventAttributes_t){.version = NVTX_VERSION,
                                                           .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                                           .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                                           .message.ascii = text});
}

static void nvtx_pop(void)
{
    nvtxDomainRangePop(domain);
}

// A profiler names its library here for NVTX to load.
static bool nvtx_is_wanted(void)
{
    const char *library = secure_getenv("NVTX_INJECTION64_PATH");
    return library && *library;
}
#else
#define nvtx_push(text) (void)(text)
#define nvtx_pop() (void)0
#define nvtx_is_wanted() false
#endif

static void observe_wait(bool has_ended)
{
    static _Thread_local struct range range;
    if (has_ended)
        range_end(&range);
    else
        range = range_begin("wait", NULL);
}

__attribute__((constructor)) static void start_observing(void)
{
    wait_observer = observe_wait;
    if (nvtx_is_wanted())
        observers |= OBSERVER_NVTX;
    const char *path = secure_getenv("TEGULA_TRACE");
    if (path && *path)
        trace_until_exit(path);
}

double observe_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static const char *name_range(const struct range *range, char name[SPAN_NAME_SIZE])
{
    (void)snprintf(name, SPAN_NAME_SIZE, "%s%s%s", range->verb, range->subject ? " " : "",
                   range->subject ? range->subject : "");
    return name;
}

struct range range_begin(const char *verb, const char *subject)
{
    struct range range = {.verb = verb, .subject = subject, .observers = observers_now()};
    char name[SPAN_NAME_SIZE];
    if (range.observers & OBSERVER_NVTX)
        nvtx_push(name_range(&range, name));
    if (range.observers & OBSERVER_TRACE)
        range.start = observe_clock();
    return range;
}

void range_end(const struct range *range)
{
    char name[SPAN_NAME_SIZE];
    if (range->observers & OBSERVER_TRACE)
        trace_add_host(name_range(range, name), range->start, observe_clock(), range->flow);
    if (range->observers & OBSERVER_NVTX)
        nvtx_pop();
}
