// Follows one piece of the compiler's work through its stages: for TEGULA_TIMINGS, TEGULA_DUMP, the
// trace and a profiler. One thread uses each. It holds no memory, so a compilation may unwind.
//
// What cannot be dumped is reported on standard error, and the work goes on.
#ifndef TEGULA_RUNTIME_TRACE_STAGES_H
#define TEGULA_RUNTIME_TRACE_STAGES_H

#include "lang/module.h"
#include "runtime/trace/observe.h"
#include "target/target.h"

#include <limits.h>

struct stages {
    struct ir_observer observer; // for ir_prepare_observed
    struct range range;
    bool is_timed;
    double latest, total; // when the stage under way began; and those before it, in microseconds
    int dump_count;
    char subject[256];
    char timings[2048];
    char folder[PATH_MAX]; // "" if nothing is dumped
};

// Work of one stage, such as "check" and a file's name.
void stages_begin(struct stages *stages, const char *verb, const char *subject);

void stages_begin_kernel(struct stages *stages, const struct kernel *kernel,
                         const struct variant *variant, const struct toolchain *toolchain);

// Each ends a stage. The second runs `emit` first; the last takes what `assemble` made.
void stages_pass(struct stages *stages, const char *name);
void stages_emit(struct stages *stages, const struct toolchain *toolchain,
                 struct ir_function *function, struct buffer *code);
void stages_assembled(struct stages *stages, const char *name, const struct image *image);

// Ends the stage that failed with the thread's message, after which `next` takes the kernel.
void stages_fall_back(struct stages *stages, const struct target *next);

// Keeps the thread's message.
void stages_end(struct stages *stages);

#endif
