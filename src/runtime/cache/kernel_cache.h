// The compiled variants of each kernel. They last as long as its module. Any thread may call these.
#ifndef TEGULA_RUNTIME_CACHE_KERNEL_CACHE_H
#define TEGULA_RUNTIME_CACHE_KERNEL_CACHE_H

#include "ir/passes.h"
#include "runtime/cache/check_cache.h"
#include "runtime/cache/loaded.h"

// Immutable once it is in the cache, but for `codes` and `passed`.
struct compiled {
    struct compiled *next;
    const struct plan *plan;
    struct device_code *_Atomic codes[MAX_DEVICES];
    struct check_cache passed;
    struct variant variant;
    struct image image;
    struct arena arena; // of the plan
};

// Takes no lock. NULL if the variant was not compiled yet.
struct compiled *kernel_cache_find(struct loaded_kernel *kernel, const struct variant *variant);

// Compiles the variant, or waits for the thread that is compiling it. A failure is not kept.
tg_status kernel_cache_compile(struct loaded_kernel *kernel, const struct variant *variant,
                               struct compiled **compiled);

// The code on a device, which is loaded on first use.
tg_status kernel_cache_load(const struct loaded_kernel *kernel, struct compiled *compiled,
                            struct device *device, const struct device_code **code);

void kernel_cache_release(struct loaded_kernel *kernel);

// The bits of a variant's flags that put these traits in place of the back end's.
uint32_t kernel_cache_traits_flags(const struct ir_traits *traits);

#endif
