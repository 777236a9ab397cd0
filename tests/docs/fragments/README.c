// The README's kernel and its launch.
#ifdef __TEGULA__
#include "matmul.tile"
#else
#include "README.tile.h"
#include "common.h"

int main(void)
{
    tg_tensor a = filled(TG_SHAPE(3, 5), 2), b = filled(TG_SHAPE(5, 4), 3);
    tg_tensor c = filled(TG_SHAPE(3, 4), 0);
#include "launch.inc"
    expect_first(c, 30);
}
#endif
