// Which back end compiles for an architecture. Any thread may call these.
#ifndef TEGULA_RUNTIME_BACKEND_H
#define TEGULA_RUNTIME_BACKEND_H

#include "runtime/handles/backend_names.h"

// Bits of a variant's flags that force a GPU's back end for one launch.
enum { VARIANT_BY_PTX = 1 << 28, VARIANT_BY_TILEIR = 1 << 29 };

// Fails if TEGULA_BACKEND names a back end that cannot compile for it. 0 is a CPU.
tg_status backend_check_choice(int architecture);

// The one that is forced for this kind of device, or else the fastest that works here.
const struct target *backend_choose(int architecture, uint32_t variant_flags);

// The one that takes a kernel on which `failed` gave `status`, as it wrote or assembled the code.
// NULL if `failed` was forced, or if the fault is not the kernel's.
const struct target *backend_fallback(const struct target *failed, uint32_t variant_flags,
                                      tg_status status);

// Readies it, or fails with the cause and the remedy. If the toolchain has no program, what it
// emits is the image.
tg_status backend_open(const struct target *target, int architecture, struct toolchain *toolchain);

// Whether a GPU's precompiled kernel is of a back end that may run now.
bool backend_admits(const struct plan *plan);

#endif
