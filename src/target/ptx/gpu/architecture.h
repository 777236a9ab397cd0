// What each PTX target has. Passes ask this table, and never for an architecture by name.
#ifndef TEGULA_TARGET_PTX_GPU_ARCHITECTURE_H
#define TEGULA_TARGET_PTX_GPU_ARCHITECTURE_H

#include <stdbool.h>

struct gpu_architecture {
    const char *name; // of the PTX target
    int version;      // of PTX, such as 71, unless a kernel needs a later one
    int format;       // a toolchain's format_version
    int first, last;  // the GPUs that run it
    int cuda;         // the oldest driver or assembler that takes all of it, such as 12040

    bool has_wgmma;
    bool has_fp8;           // conversions of e4m3 and e5m2
    bool has_fp8_mma_sync;  // else those operands are widened to f16
    bool has_wide_f64_mma;  // m16n8k8; else m8n8k4
    bool has_fast_f64;      // at half the rate of f32
    bool has_tf32_rounding; // to nearest, ties to even
    bool has_bf16_atomics;
    bool has_vector_atomics;
    bool has_stmatrix;
    bool has_tma; // with elect, try_wait and the proxy fences
    bool has_multicast;
    bool has_setmaxnreg;
    bool has_dependent_launch;
};

// The best that the GPU runs under that version of CUDA, or under any if that is 0; and that has
// the name, unless that is NULL. NULL if there is none.
const struct gpu_architecture *gpu_architecture_for(int sm, int cuda, const char *name);
const struct gpu_architecture *gpu_architecture_of_format(int format);

int gpu_shared_limit(int sm); // the bytes of shared memory that one block may have

#endif
