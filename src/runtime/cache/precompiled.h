// Kernels that were compiled ahead of time, and need no assembler to run.
#ifndef TEGULA_RUNTIME_CACHE_PRECOMPILED_H
#define TEGULA_RUNTIME_CACHE_PRECOMPILED_H

#include "runtime/cache/kernel_cache.h"

// Looks in the module, then in the cache folder, for `compiled->variant`; or, if not `exact`, for
// the closest variant that assumes no more. If there is one, sets the plan and the image.
tg_status precompiled_find(const struct loaded_kernel *kernel, bool exact,
                           struct compiled *compiled);

// Appends the record of a GPU's variant.
void precompiled_write(const struct loaded_kernel *kernel, const struct compiled *compiled,
                       struct buffer *record);

// Saves that record in a folder; NULL is the cache folder.
tg_status precompiled_save(const struct loaded_kernel *kernel, const struct compiled *compiled,
                           const char *folder);

#endif
