// The one interface to the back ends. Any thread may call any of it.
#ifndef TEGULA_TARGET_TARGET_H
#define TEGULA_TARGET_TARGET_H

#include "base/image.h"
#include "ir/passes.h"

// A back end that is ready to compile for one architecture.
struct toolchain {
    const struct target *target;
    int architecture; // such as 90; 0 for a CPU
    struct ir_traits traits;
    bool sanitize;      // the caller sets it, after opening; only the cpu back end heeds it
    int format_version; // of what `emit` writes, such as 1305
    char program[4096]; // the assembler's path, if there is one
    char identity[256]; // its version: all about it that could change its output
};

struct target {
    const char *name;

    // Fills in the toolchain, or fails with the cause and the remedy. It may be slow.
    tg_status (*open)(int architecture, struct toolchain *toolchain);

    // The same for `emit` alone, which needs no assembler: the newest format. NULL if emit is.
    tg_status (*open_for_emit)(int architecture, struct toolchain *toolchain);

    // A back end for a GPU has these two. `emit` takes the result of ir_prepare, runs inside
    // arena_try, and records in the plan the hints that it chose; `assemble` is the slow step,
    // which is worth caching by its input. It needs a toolchain that has a program.
    void (*emit)(const struct toolchain *toolchain, struct ir_function *function,
                 struct buffer *code);
    tg_status (*assemble)(const struct toolchain *toolchain, const struct buffer *code,
                          struct image *image);

    // A back end for the host has this instead. It runs inside arena_try; the image outlives that.
    void (*build)(const struct toolchain *toolchain, struct ir_function *function,
                  struct image *image);
};

extern const struct target cpu_target, ptx_target, tileir_target;

// As ptx_target's open_for_emit, for a driver of that version of CUDA, such as 12040; 0 is any.
tg_status ptx_open(int architecture, int cuda, struct toolchain *toolchain);

#endif
