// Quantised tensors: making them, and multiplying by weights that are stored so.
//
// A value is (code - zero) * scale. `codes` is [N][K], of u4, i4, u8, i8, f8e4m3 or f8e5m2. Each
// group of V codes along K has its own scale and zero, so `scales` and `zeros` are [N][K / V], of
// one type: f16, bf16 or f32. V is K, or a power of two from 16.
//
// `zeros` may be a zeroed handle. The zero is then 8 for u4, 128 for u8, and else 0.
#ifndef TEGULA_KERNELS_QUANTIZED_H
#define TEGULA_KERNELS_QUANTIZED_H

#include <tegula/kernels/gemm.h>

// c[M][N] = a[M][K] times the transpose of those values, where `a` is f16, bf16 or f32. A weight
// may be rounded to the type of `a`. `options` may be NULL.
//
// Without zeros it also takes f4e2m1 codes, and f8e8m0 or f8e4m3 scales, as in MXFP4 and NVFP4.
//
// It is fastest when the scales have the type of `a`, and lie column by column: as the transpose of
// a contiguous [K / V][N].
TG_API tg_op tg_gemm_quantized(tg_tensor c, tg_tensor a, tg_tensor codes, tg_tensor scales,
                               tg_tensor zeros, const tg_gemm_options *options);

// Rounds x[N][K], of f16, bf16 or f32, to the nearest codes. Without zeros, a group's greatest
// magnitude gets the greatest code. With them, the codes are integers, and span the group's values
// and 0. A group with NaN or an infinity gets a scale that is not finite.
//
// For tg_gemm_scaled, `scales` may also have one row for each 128 rows of x, and the last block of
// 128 x 128 may be short on either side.
TG_API tg_op tg_quantize(tg_tensor codes, tg_tensor scales, tg_tensor zeros, tg_tensor x);

#endif
