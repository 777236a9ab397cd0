// Opening modules, and finding their kernels and variables. Any thread may call any of this.
#ifndef TEGULA_RUNTIME_LAUNCH_MODULE_H
#define TEGULA_RUNTIME_LAUNCH_MODULE_H

#include "runtime/cache/loaded.h"

#include <tegula/kernel.h>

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
