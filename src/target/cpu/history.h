// What programs have done to memory so far in a launch, and which of it is ordered before the
// running program. Programs must come in order, each whole.
#ifndef TEGULA_TARGET_CPU_HISTORY_H
#define TEGULA_TARGET_CPU_HISTORY_H

#include "target/cpu/sanitizer.h"

// An earlier access that a new one races with.
struct rival {
    bool exists;
    uint32_t program;
    int32_t site;
    bool writes, is_atomic;
};

// NULL if memory runs out. Without `acquires`, no access is ordered before another program's.
struct history *history_new(uint32_t program_count, bool acquires);
void history_free(struct history *history);

// Adds an aligned access. Returns false if memory runs out.
bool history_add(struct history *history, uint32_t program, const struct access *access,
                 uint64_t address, struct rival *rival);

#endif
