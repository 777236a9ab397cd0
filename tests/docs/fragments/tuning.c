// The fragment of docs/tuning.md.
#ifdef __TEGULA__
#include "matmul.tile"
#else
#include "common.h"
#include "tuning.tile.h"

int main(void)
{
    must(tg_device_use(tg_device_cpu(0))); // a GPU would compile for long
    tg_tensor a = filled(TG_SHAPE(3, 5), 2), b = filled(TG_SHAPE(5, 4), 3);
    tg_tensor c = filled(TG_SHAPE(3, 4), 0);
#include "search.inc"
    must(status);
    expect_first(c, 30);
}
#endif
