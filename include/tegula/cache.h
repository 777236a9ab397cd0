// Compiling before the first launch, and the kernels that are kept on disk.
//
// Any thread may call any of this, and any number of processes may share a cache folder.
#ifndef TEGULA_CACHE_H
#define TEGULA_CACHE_H

#include <tegula/kernel.h>

// The next three consume their launches, run none of them, and compile them in parallel.

// Compiles each launch for its own device.
TG_API tg_status tg_warm_up(const tg_op *launches, int count);

// Compiles for a GPU that need not be present, such as 90 for sm_90, into a folder; NULL is the
// cache folder. A program whose cache folder holds these files needs no assembler to run them.
TG_API tg_status tg_precompile(const tg_op *launches, int count, int architecture,
                               const char *folder);

// The same, but hands the bytes to `write`, on the calling thread. The bytes of any number of calls
// may be joined, and given to a module as its `precompiled`.
TG_API tg_status tg_precompile_to(const tg_op *launches, int count, int architecture,
                                  void (*write)(void *context, const void *bytes, size_t size),
                                  void *context);

// Consumes a launch, runs nothing, and hands `write` the text of `tegula emit --explain` for it, on
// the calling thread. The text is for people, and its wording may change. Architecture 0 is that of
// the launch's GPU, or 90 if it has none.
TG_API tg_status tg_explain(tg_op launch, int architecture,
                            void (*write)(void *context, const void *bytes, size_t size),
                            void *context);

// Writes the cache folder's path: TEGULA_CACHE_DIR, else `tegula` in XDG_CACHE_HOME or ~/.cache.
TG_API tg_status tg_cache_folder(char *path, size_t size);

typedef struct tg_cache_entry { // valid only during the visit
    const char *path;
    const char *kernel; // its name; "" if the entry is damaged
    int architecture;
    uint64_t size; // in bytes
    bool is_precompiled;
    bool is_damaged;
} tg_cache_entry;

TG_API tg_status tg_cache_list(void (*visit)(void *context, const tg_cache_entry *entry),
                               void *context);

// Removes every entry, precompiled ones included, and no other file.
TG_API tg_status tg_cache_clear(void);

// Counts since the process began.
typedef struct tg_cache_counts {
    uint64_t compiled;    // variants lowered from source
    uint64_t assembled;   // runs of the assembler
    uint64_t from_disk;   // runs of the assembler that the disk cache saved
    uint64_t precompiled; // variants that were found precompiled
    uint64_t spare[8];
} tg_cache_counts;

TG_API tg_cache_counts tg_cache_statistics(void);

#endif
