// What the launchers that `tegula gen` writes call. Programs call the launchers instead.
//
// The layouts are versioned, so that launchers keep working with later libraries.
#ifndef TEGULA_EMBEDDED_H
#define TEGULA_EMBEDDED_H

#include <tegula/kernel.h>

#define TG_EMBEDDED_VERSION 1

typedef struct tg_embedded_file {
    const char *name;
    const char *text;
    size_t size;
    int include_count;
    const int *includes; // for each #include line that took effect, the file that it named
} tg_embedded_file;

// It and all that it points to must have static storage.
typedef struct tg_embedded_module {
    int version; // as a number: the TG_EMBEDDED_VERSION that it was written for
    int file_count;
    const tg_embedded_file *files; // the module, then what it includes
    int define_count;
    const char *const *defines;
    const void *precompiled; // from tg_precompile_to, or NULL
    size_t precompiled_size;
    void **state; // a pointer that starts NULL and is the library's from then on
} tg_embedded_module;

// The first of these calls, from any thread, opens the module, which then stays open.

// As tg_launch_unsafe, for the kernel at that position in the source.
TG_API tg_op tg_embedded_launch(const tg_embedded_module *module, int kernel,
                                const tg_argument *arguments, int count);

// A new handle, which shares its variables and compiled kernels with the launchers.
TG_API tg_module tg_embedded_open(const tg_embedded_module *module);

#endif
