#include "target/ptx/gpu/architecture.h"

#include "base/memory.h"

#include <limits.h>
#include <string.h>

#define SINCE_SM_90                                                                    \
    .first = 90, .has_fp8 = true, .has_wide_f64_mma = true, .has_tf32_rounding = true, \
    .has_bf16_atomics = true, .has_stmatrix = true, .has_tma = true, .has_dependent_launch = true
#define HOPPER                                                                               \
    SINCE_SM_90, .last = 90, .has_wgmma = true, .has_fast_f64 = true, .has_multicast = true, \
                 .has_setmaxnreg = true

// The best first.
static const struct gpu_architecture architectures[] = {
    {"sm_90a", 80, .format = 90, HOPPER, .cuda = 12010, .has_vector_atomics = true},
    {"sm_90a", 80, .format = 901, HOPPER},
    {"sm_90", 80, .format = 900, SINCE_SM_90, .last = INT_MAX, .cuda = 12040,
     .has_vector_atomics = true, .has_fp8_mma_sync = true},
    {"sm_89", 81, .format = 89, .first = 89, .last = INT_MAX, .cuda = 12040, .has_fp8 = true,
     .has_fp8_mma_sync = true},
    {"sm_80", 71, .format = 80, .first = 80, .last = INT_MAX},
};

const struct gpu_architecture *gpu_architecture_for(int sm, int cuda, const char *name)
{
    for (int i = 0; i < COUNT_OF(architectures); i++) {
        const struct gpu_architecture *a = &architectures[i];
        if (sm >= a->first && sm <= a->last && (!cuda || cuda >= a->cuda) &&
            (!name || strcmp(name, a->name) == 0))
            return a;
    }
    return NULL;
}

const struct gpu_architecture *gpu_architecture_of_format(int format)
{
    int i = 0;
    while (i < COUNT_OF(architectures) - 1 && architectures[i].format != format)
        i++;
    return &architectures[i];
}

int gpu_shared_limit(int sm)
{
    int kibibytes = sm == 80 || sm == 87 ? 163 : sm >= 90 && sm < 120 ? 227 : 99;
    return kibibytes << 10;
}
