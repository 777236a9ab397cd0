// Which back end compiles for an architecture. Any thread may call these.
#ifndef TEGULA_RUNTIME_BACKEND_H
#define TEGULA_RUNTIME_BACKEND_H

#include "target/target.h"

// Fails if TEGULA_BACKEND names a back end that cannot compile for it. 0 is a CPU.
tg_status backend_check_choice(int architecture);

// Finds the back end and its assembler, or fails with the cause and the remedy.
tg_status backend_open(int architecture, struct toolchain *toolchain);

#endif
