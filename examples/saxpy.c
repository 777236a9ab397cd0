// y = alpha x + y, in place, at a size that the pieces do not divide.
#ifdef __TEGULA__
// clang-format off
kernel void saxpy<type T, int B = 1024>(mut T y[N] at [i : B], const T x[N], T alpha)
{
    y[i : B] += alpha * x[i : B];
}
// clang-format on
#else
#include "example.h"
#include "saxpy.tile.h"

enum { COUNT = 5000 };

int main(void)
{
    tg_tensor x = tg_arange(TG_F32, 0, COUNT, 1);
    tg_tensor y = tg_ones(TG_F32, TG_SHAPE(COUNT));
    static float result[COUNT];

    must(tg_sync(tg_then(saxpy(tg_mut(y), x, 2), tg_read(y, result, sizeof result))));
    must(tg_print(y, stdout));
    for (int i = 0; i < COUNT; i++)
        expect(result[i] == (float)(2 * i + 1), "y[i] to be 2 i + 1");

    tg_release(x);
    tg_release(y);
    return 0;
}
#endif
