// The record in which a cubin is stored, on disk or in a program. docs/kernels.md gives the layout.
#ifndef TEGULA_RUNTIME_CACHE_STORED_H
#define TEGULA_RUNTIME_CACHE_STORED_H

#include "base/image.h"
#include "lang/module.h"
#include "runtime/cache/digest.h"

struct stored_kernel {
    struct digest key;
    int architecture;
    const char *name;
    uint32_t threads, shared_bytes;
    const char *cubin;
    size_t cubin_size;

    // A precompiled kernel also has all of these; the assembler's cached output has none.
    const struct plan *plan;
    const struct variant *variant;
    int generic_count, class_count;
};

// The record of an image alone. It points into the image.
struct stored_kernel stored_from_image(struct digest key, int architecture, const char *name,
                                       const struct image *image);

// Makes an image, which owns a copy of the cubin.
tg_status stored_to_image(const struct stored_kernel *stored, struct image *image);

void stored_write(const struct stored_kernel *stored, struct buffer *bytes); // appends

// The size of the record that the bytes begin with, in any version; 0 if they begin with none.
size_t stored_size(const char *bytes, size_t size);

// Whether a record of stored_size bytes claims this key.
bool stored_has_key(const char *bytes, struct digest key);

// Reads one whole record. The result points into `bytes` and `arena`. One that is damaged, or of an
// unknown version, is TG_INVALID.
tg_status stored_read(struct arena *arena, const char *bytes, size_t size,
                      struct stored_kernel *stored);

#endif
