// The cache folder: the assembler's outputs, of which the least used go when it is full, and
// precompiled kernels, which stay. Each file is one stored kernel, replaced whole.
#ifndef TEGULA_RUNTIME_CACHE_DISK_CACHE_H
#define TEGULA_RUNTIME_CACHE_DISK_CACHE_H

#include "runtime/cache/stored.h"

// The cache only saves time, so whatever goes wrong in these two is a miss and no error.
bool disk_cache_find(struct digest key, struct image *image);
void disk_cache_store(const struct stored_kernel *stored);

// Saves one precompiled record in a folder; NULL is the cache folder.
tg_status disk_cache_save_precompiled(const char *folder, struct digest key, struct digest variant,
                                      const struct buffer *record);

// Appends the cache folder's precompiled records that have this key.
void disk_cache_gather_precompiled(struct digest key, struct buffer *records);

#endif
