// How a product reaches its output. A kernel that sums all of K applies tg_gemm_options itself.
// One that splits K writes its parts to a scratch tensor, and a second launch adds them and does
// so.
#ifndef TEGULA_KERNELS_EPILOGUE_H
#define TEGULA_KERNELS_EPILOGUE_H

#include "call.h"
#include "tiling.h"

struct epilogue {
    tg_tensor sums, bias; // the kernel's arguments: its output [parts][M][N], and what it applies
    float scale;
    struct call *call;
    tg_tensor c;
    tg_gemm_options options;
    bool is_split;
};

tg_gemm_options epilogue_options(const tg_gemm_options *options); // with a scale; takes NULL
bool epilogue_has_work(const tg_gemm_options *options);

// Refuses an output or options that do not suit a times the transpose of b.
tg_op epilogue_check(const char *function, tg_tensor c, tg_tensor a, tg_tensor b,
                     const tg_gemm_options *options);

struct epilogue epilogue_begin(struct call *call, tg_tensor c, const tg_gemm_options *options,
                               struct tiling tiling);
tg_op epilogue_end(const struct epilogue *epilogue, tg_op launch); // also ends the call

#endif
