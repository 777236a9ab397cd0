// NVIDIA's Tile IR assembler, and the versions of its bytecode. Any thread may call these.
#ifndef TEGULA_TARGET_TILEIR_BUILDER_TILEIRAS_H
#define TEGULA_TARGET_TILEIR_BUILDER_TILEIRAS_H

#include "target/target.h"

enum {
    FORMAT_13_2 = 1302,
    FORMAT_13_3 = 1303,
    FORMAT_13_4 = 1304,
    FORMAT_13_5 = 1305,
    FORMAT_OLDEST = FORMAT_13_2,
    FORMAT_NEWEST = FORMAT_13_5,
};

// Finds one for the toolchain's architecture, and fills in its program, identity and format.
tg_status tileiras_find(struct toolchain *toolchain);

tg_status tileiras_run(const struct toolchain *toolchain, const struct buffer *code,
                       struct buffer *cubin);

#endif
