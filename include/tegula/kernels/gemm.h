// Matrix products. They sum in f32.
//
// The two operands have one type: f16, bf16, tf32, f32, f8e4m3 or f8e5m2. The output may have any
// float type. They may also be i8, whose sums are exact, into i32, f32, f16 or bf16.
// For a transposed operand, pass a view from tg_permute: it costs no copy.
#ifndef TEGULA_KERNELS_GEMM_H
#define TEGULA_KERNELS_GEMM_H

#include <tegula/kernels/elementwise.h>

// c[M][N] = a[M][K] b[K][N]; or with a leading batch axis, which b may lack.
TG_API tg_op tg_gemm(tg_tensor c, tg_tensor a, tg_tensor b);

// Starts zeroed.
typedef struct tg_gemm_options {
    float scale;    // 0 means 1
    tg_tensor bias; // [N], of c's type; a zeroed handle for none
    tg_activation activation;
    int splits; // the parts of K that are summed apart, without a batch axis; 0 chooses
    uint64_t spare[8];
} tg_gemm_options;

// c = activation(scale * a b + bias). `options` may be NULL.
TG_API tg_op tg_gemm_with(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options);

// Each run of rows of a[M][K] times its own matrix of b[G][K][N], as in a mixture of experts.
// Group g is the rows from ends[g - 1], or 0, up to ends[g]; `ends` is i32, and must not decrease.
// Rows of c after the last group become 0.
TG_API tg_op tg_gemm_grouped(tg_tensor c, tg_tensor a, tg_tensor b, tg_tensor ends);

// c[M][N] = a[M][K] times the transpose of b[N][K], each run of V elements along K first multiplied
// by its scale, of [M][K / V] and [N][K / V].
//
// With FP8 scales, V is a power of two up to 128. MXFP8 is f8e4m3 with f8e8m0 scales and V = 32;
// NVFP4 is f4e2m1 with f8e4m3 scales and V = 16. On Hopper, into 16 bits or fewer, a value of
// MXFP8 may move by 2^-13 of the greatest in its run.
//
// With f32 scales, the operands are FP8 or i8, and V is K or a power of two from 32. `b_scales` may
// instead have one row for each 128 rows of b, and the last block of 128 x 128 may be short on
// either side. Where V is K, either tensor of scales may be [1][1]. Scales are fastest column by
// column: as the transpose of a contiguous [K / V][M].
TG_API tg_op tg_gemm_scaled(tg_tensor c, tg_tensor a, tg_tensor a_scales, tg_tensor b,
                            tg_tensor b_scales);
TG_API tg_op tg_gemm_scaled_with(tg_tensor c, tg_tensor a, tg_tensor a_scales, tg_tensor b,
                                 tg_tensor b_scales, const tg_gemm_options *options);

// y[M] = a[M][K] x[K]. Each may have its own type, of up to 32 bits.
TG_API tg_op tg_gemv(tg_tensor y, tg_tensor a, tg_tensor x);

#endif
