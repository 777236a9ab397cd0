// Dropout with no stored mask: each element's fate depends only on the seed and its position, so
// any cut into pieces, and a backward pass, draw the same numbers again.
#ifdef __TEGULA__
// clang-format off
kernel void dropout<type T, int B>(mut T y[N] at [i : B], const T x[N], f32 rate, u64 seed)
{
    auto kept = random(seed, i + iota<B>()) >= rate;
    y[i : B] = (T)(kept ? x[i : B] / (1 - rate) : 0);
}
// clang-format on
#else
#include "dropout.tile.h"
#include "example.h"

#include <math.h>

enum { COUNT = 100000 };

static void run(int piece, uint64_t seed, float *result)
{
    tg_tensor x = tg_full(TG_F32, TG_SHAPE(COUNT), 3), y = tg_empty(TG_F32, TG_SHAPE(COUNT));
    tg_op op = dropout(tg_partition(y, TG_SHAPE(piece)), x, 0.25F, seed);
    must(tg_sync(tg_then(op, tg_read(y, result, COUNT * sizeof *result))));
    tg_release(x);
    tg_release(y);
}

int main(void)
{
    static float first[COUNT], again[COUNT], other[COUNT];
    run(1024, 7, first);
    run(256, 7, again);
    run(1024, 8, other);

    int dropped = 0, changed = 0;
    for (int i = 0; i < COUNT; i++) {
        expect(first[i] == 0 || first[i] == 4, "what is kept to be scaled");
        expect(again[i] == first[i], "the same mask from the same seed");
        dropped += first[i] == 0;
        changed += other[i] != first[i];
    }
    printf("%d of %d were dropped; another seed changes %d\n", dropped, COUNT, changed);
    expect(fabs((double)dropped / COUNT - 0.25) < 0.01, "a quarter to be dropped");
    expect(changed > COUNT / 4, "another mask from another seed");
    return 0;
}
#endif
