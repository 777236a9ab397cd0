// A trace of ops, streams, waits and compilations, for Perfetto (ui.perfetto.dev).
//
// Any thread may call these, but not from a callback. A process has one trace.
#ifndef TEGULA_TRACE_H
#define TEGULA_TRACE_H

#include <tegula/base.h>

// Starts recording, unless that has started already. Each command then costs two timed events.
TG_API tg_status tg_trace_start(void);

// Waits for the work that was recorded, writes the trace as JSON, and stops recording. The file is
// replaced whole or not at all; if it cannot be written, the trace is kept and recording goes on.
TG_API tg_status tg_trace_save(const char *path);

#endif
