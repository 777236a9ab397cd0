// Finding and running NVIDIA's assembler, tileiras. Any thread may call these.
#ifndef TEGULA_TARGET_TILEIR_ASSEMBLER_H
#define TEGULA_TARGET_TILEIR_ASSEMBLER_H

#include "target/target.h"

// Fills in the program, identity and format version for the toolchain's architecture.
tg_status assembler_find(struct toolchain *toolchain);

tg_status assembler_run(const struct toolchain *toolchain, const struct buffer *code,
                        struct buffer *cubin);

#endif
