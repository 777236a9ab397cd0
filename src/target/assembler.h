// Finding and running one of NVIDIA's assemblers. Any thread may call these.
#ifndef TEGULA_TARGET_ASSEMBLER_H
#define TEGULA_TARGET_ASSEMBLER_H

#include "target/process.h"
#include "target/target.h"

struct assembler {
    const char *name, *description;
    const char *variable; // of the environment: its path. With _TIMEOUT after it: its time limit
    const char *install_remedy, *failure_remedy;
    int oldest_version; // such as 1303

    // Optional: fails if the copy in the toolchain, of that version, cannot serve it.
    tg_status (*examine)(struct toolchain *toolchain, int version);
};

// Fills in the toolchain's program and identity. A variable that holds only the assembler's name
// is as one that is not set: the usual places are searched.
tg_status assembler_find(const struct assembler *assembler, struct toolchain *toolchain);

// Runs it with one option, for what it prints.
tg_status assembler_ask(const struct assembler *assembler, const struct toolchain *toolchain,
                        const char *option, struct process_result *result);

// `options` holds up to 8, and ends with NULL. `result` is left with what it printed.
tg_status assembler_run(const struct assembler *assembler, const struct toolchain *toolchain,
                        const char *const *options, const struct buffer *code, struct buffer *cubin,
                        struct process_result *result);

#endif
