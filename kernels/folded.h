// MXFP8 on Hopper, by folding its scales into its codes. folded.tile has the method.
#ifndef TEGULA_KERNELS_FOLDED_H
#define TEGULA_KERNELS_FOLDED_H

#include "tiling.h"

// The arguments of tg_gemm_scaled_with.
struct scaled {
    tg_tensor c, a, a_scales, b, b_scales;
    tg_gemm_options options;
};

bool folding_suits(const struct scaled *s, const struct product *product);

// `run` codes share a scale.
tg_op folded_product(const struct scaled *s, const struct product *product, int run);

#endif
