// The fragments of docs/kernels.md.
#ifdef __TEGULA__
#include "matmul.tile"
#include "saxpy.tile"
#else
#include "common.h"
#include "kernels.tile.h"

static void launch(tg_tensor y, tg_tensor x)
{
#include "launch.inc"
    must(status);
    expect_first(y, 2);
}

static void compile(tg_tensor y, tg_tensor x)
{
    const char *source =
        "kernel void saxpy(mut f32 y[8], const f32 x[8], f32 a) { y[:] += a * x[:]; }";
#include "module.inc"
    expect_first(y, 4);
}

static void warm_up(tg_kernel matmul)
{
    tg_cache_counts before = tg_cache_statistics();
#include "warm_up.inc"
    must(status);
    expect(tg_cache_statistics().compiled == before.compiled + 2, "two variants");
}

int main(void)
{
    tg_tensor x = filled(TG_SHAPE(8), 1), y = filled(TG_SHAPE(8), 0);
    launch(y, x);
    compile(y, x);
    warm_up(tg_module_kernel(kernels_module(), "matmul"));
}
#endif
