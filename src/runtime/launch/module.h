// A module as the runtime holds it: its checked source, and all that was compiled from it.
// Any thread may call any of this.
#ifndef TEGULA_RUNTIME_LAUNCH_MODULE_H
#define TEGULA_RUNTIME_LAUNCH_MODULE_H

#include "lang/module.h"
#include "runtime/cache/digest.h"
#include "runtime/launch/repeats.h"
#include "runtime/memory/tensor.h"

#include <pthread.h>
#include <tegula/kernel.h>

enum { KERNEL_BUCKETS = 32 };

struct loaded_kernel {
    struct loaded_module *owner;
    const struct kernel *kernel;
    size_t key_size;                 // of its variants
    struct compiled *_Atomic latest; // that was found; only a guess at the next
    struct repeats repeats;
    struct compiled *_Atomic buckets[KERNEL_BUCKETS];
    struct compilation *under_way; // under the owner's lock
};

struct loaded_module {
    struct object object;
    struct module *module;
    struct digest digest; // of its texts and defines, but not of its files' names
    struct buffer precompiled;
    bool is_builtin; // the library's own, which TEGULA_BACKEND and TEGULA_SANITIZE leave alone
    bool is_lasting; // it is never destroyed, so launches need not count their references
    bool sanitize;
    pthread_mutex_t lock;
    pthread_cond_t compilation_ended;
    struct tensor *_Atomic *variables; // MAX_DEVICES for each
    struct loaded_kernel kernels[];
};

static inline bool parameter_is_pointer(const struct parameter *parameter)
{
    return parameter->kind == PARAMETER_POINTER || parameter->kind == PARAMETER_CONST_POINTER;
}

// The module that `*state` remembers, or NULL. It lasts for ever, so these give no reference.
static inline struct loaded_module *module_remembered(void **state)
{
    return __atomic_load_n(state, __ATOMIC_ACQUIRE);
}

// Makes the module, unless another thread has by now. `precompiled` may be NULL.
tg_status module_open_once(void **state, const struct module_options *options,
                           const void *precompiled, size_t precompiled_size, bool is_builtin,
                           struct loaded_module **module);

// Gives a new reference to the kernel's owner.
tg_status module_get_kernel(tg_kernel handle, struct loaded_kernel **kernel);

// A new reference to a variable's tensor on a device, which is made and filled on first use.
tg_status module_get_variable(struct loaded_module *module, int index, struct device *device,
                              struct tensor **tensor);

#endif
