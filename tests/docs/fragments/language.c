// The fragments of docs/language.md.
#ifdef __TEGULA__
// clang-format off
kernel void fragments(mut f32 z[8], const f32 x[8], const int ids[N], const f32 values[N])
{
#include "locals.inc"
#include "where.inc"
    z[0] += reduce_sum(reduce_sum(t + zeros, 0), 1) + steps[1][0] + steps[1][1];
}
#include "segments.inc"
// clang-format on
#else
#include "common.h"
#include "language.tile.h"

int main(void)
{
    tg_tensor z = filled(TG_SHAPE(8), 0), ids = tg_arange(TG_I32, 0, 3, 1);
    must(tg_sync(fragments(tg_mut(z), filled(TG_SHAPE(8), 1), ids, filled(TG_SHAPE(3), 100))));
    expect_first(z, 100 + 64 + 8);
    must(tg_sync(positions(tg_mut(tg_zeros(TG_I32, TG_SHAPE(8))), ids)));
}
#endif
