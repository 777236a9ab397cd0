// Assembles PTX with NVIDIA's ptxas, where the driver is not to do it. Any thread may call this.
#ifndef TEGULA_TARGET_PTX_PTXAS_H
#define TEGULA_TARGET_PTX_PTXAS_H

#include "target/assembler.h"

// `said` is left with its account of registers, spills and whatever it could not make fast.
tg_status ptxas_run(const struct toolchain *toolchain, const struct buffer *code,
                    struct buffer *cubin, struct process_result *said);

#endif
