// Watches one launch, whose programs run one after another, for stray accesses and for races.
#ifndef TEGULA_TARGET_CPU_SANITIZER_H
#define TEGULA_TARGET_CPU_SANITIZER_H

#include "ir/ir.h"
#include "target/cpu/step.h"

// A struct ir_memory that outlives the IR.
struct watched_memory {
    int32_t name; // in the program's texts
    int slot, rank;
    tg_dtype dtype;
    bool is_written;
};

// What one op does to each element that it touches.
struct access {
    int32_t site; // its place in the source, in the program's texts
    int32_t size;
    bool reads, writes;
    bool is_atomic; // with respect to other programs
    bool acquires, releases;
};

struct access access_of(const struct ir_op *op, tg_dtype dtype, int32_t site);

// `acquires` is whether any access of the kernel does. NULL if memory runs out.
struct sanitizer *sanitizer_new(const struct watched_memory *memories, int count,
                                const struct host_launch *launch, bool acquires);
void sanitizer_free(struct sanitizer *sanitizer);

// Whether the element is aligned and belongs to an argument that allows the access. If not, the
// launch has failed, and the access must not be made.
bool sanitizer_admits(const struct machine *machine, const struct access *access, uint64_t address);

// Records an access that was admitted, and fails the launch if it races with an earlier one.
void sanitizer_record(const struct machine *machine, const struct access *access, uint64_t address);

#endif
