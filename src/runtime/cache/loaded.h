// A module as the runtime holds it: its checked source, and all that was compiled from it.
#ifndef TEGULA_RUNTIME_CACHE_LOADED_H
#define TEGULA_RUNTIME_CACHE_LOADED_H

#include "lang/module.h"
#include "runtime/cache/digest.h"
#include "runtime/memory/tensor.h"

enum { KERNEL_BUCKETS = 32, LAUNCH_CACHE_BITS = 6 };

struct loaded_kernel {
    struct loaded_module *owner;
    const struct kernel *kernel;
    size_t key_size;                 // of its variants
    struct compiled *_Atomic latest; // that was found; only a guess at the next
    struct cached_launch *launches[1 << LAUNCH_CACHE_BITS]; // see launch/launch_cache.h
    struct compiled *_Atomic buckets[KERNEL_BUCKETS];
};

struct loaded_module {
    struct object object;
    struct module *module;
    struct digest digest; // of its texts and defines, but not of its files' names
    struct buffer precompiled;
    bool is_builtin; // the library's own, which TEGULA_BACKEND and TEGULA_SANITIZE leave alone
    bool is_lasting; // it is never destroyed, so launches need not count their references
    bool sanitize;
    struct tensor *_Atomic *variables; // MAX_DEVICES for each
    struct loaded_kernel kernels[];
};

#endif
