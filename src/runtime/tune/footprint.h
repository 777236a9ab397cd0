// What a variant needs of a GPU's multiprocessor, judged from its tiles without compiling it.
#ifndef TEGULA_RUNTIME_TUNE_FOOTPRINT_H
#define TEGULA_RUNTIME_TUNE_FOOTPRINT_H

#include "runtime/launch/module.h"

struct footprint {
    int64_t register_bytes; // the most that one loop carries, or one product gives
    int64_t operand_bytes;  // of the largest product, which one stage of shared memory holds
    int64_t loaded_bytes;   // of the largest load
};

// Fails as compiling would if the kernel cannot be lowered for the variant.
tg_status footprint_of(const struct loaded_kernel *kernel, const struct variant *variant,
                       struct footprint *footprint);

// Whether it may run without spilling, under those hints. It errs toward yes.
bool footprint_fits(const struct footprint *footprint, const int32_t hints[HINT_COUNT]);

#endif
