// A kernel's recent launches. One that repeats another, with tensors of the same layouts and the
// same scalars and modifiers, binds as that one did, but for its addresses. Any thread may call
// this.
#ifndef TEGULA_RUNTIME_LAUNCH_LAUNCH_CACHE_H
#define TEGULA_RUNTIME_LAUNCH_LAUNCH_CACHE_H

#include "runtime/cache/loaded.h"

struct launch;

// Does what launch_bind does, from memory if the launch is a repeat.
tg_status launch_cache_bind(struct launch *launch);

void launch_cache_release(struct loaded_kernel *kernel);

#endif
