// The trace: spans of time on the host's threads and on the devices' streams.
#ifndef TEGULA_RUNTIME_TRACE_TRACE_H
#define TEGULA_RUNTIME_TRACE_TRACE_H

#include "base/buffer.h"
#include "runtime/handles/stream.h"
#include "runtime/trace/observe.h"

enum { SPAN_NAME_SIZE = 256, MAX_SPANS = 1 << 20 };

struct span {
    const struct stream *stream; // or NULL, for a thread
    int thread;
    uint32_t name;        // where it begins among the names
    double start, length; // in microseconds; a GPU's are by its own clock
    double submitted;     // of a command, by the host's clock
    uint64_t flow;        // shared by a command and the range that queued it
};

struct trace {
    double start;
    struct buffer spans, names;
    uint64_t dropped; // for want of room
};

// Starts recording, and saves to `path` when the process exits.
void trace_until_exit(const char *path);

// The driver shuts down in an exit handler, which must not run before the trace's.
void trace_precede_driver(void);

// Any thread may call these. They do nothing unless there is a trace.
void trace_add_host(const char *name, double start, double end, uint64_t flow);
void trace_add(const char *name, struct span span);

// In the Trace Event Format.
void trace_write(const struct trace *trace, struct buffer *json);

// Shows the observers a command that is the stream's latest, and is queued between these two calls.
// They need the device's lock. `label` may be NULL. The second gives `status`.
struct traced_command {
    struct range range;
    struct timed_command *timed;
    char name[SPAN_NAME_SIZE];
};
void trace_begin_command(struct traced_command *traced, struct stream *stream, const char *label,
                         const char *name);
tg_status trace_end_command(struct traced_command *traced, tg_status status);

// Waits, for so long at each stream, until the commands that are being timed are in the trace.
void trace_wait(double seconds);

#endif
