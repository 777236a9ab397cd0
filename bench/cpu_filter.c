// A 3 by 3 filter with clamped edges on the CPU back end, beside the plain loop that a C programmer
// would write. The loop has one thread, so the figures are the CPU time of all threads, and each is
// the least of several turns.
#ifdef __TEGULA__
// clang-format off
kernel void filter<int BM = 16, int BN = 128>(mut f32 y[H][W] at [m : BM][n : BN],
                                              const f32 x[H][W], const f32 taps[3][3])
{
    f32 sum[BM][BN] = 0;
    for (int i = 0; i < 3; i++) {
        auto rows = clamp(m + i - 1 + iota<BM, 1>(), 0, H - 1);
        for (int j = 0; j < 3; j++)
            sum += taps[i][j] * x[rows][clamp(n + j - 1 + iota<1, BN>(), 0, W - 1)];
    }
    y[m : BM][n : BN] = sum;
}
// clang-format on
#else
#include "cpu_filter.tile.h"

#include "../examples/example.h"

#include <math.h>
#include <time.h>

enum { SIDE = 2048, TURNS = 15 };

static float x[SIDE][SIDE], taps[3][3], expected[SIDE][SIDE], found[SIDE][SIDE];

static double cpu_milliseconds(void)
{
    return 1e3 * (double)clock() / CLOCKS_PER_SEC;
}

static int clamp(int index, int extent)
{
    return index < 0 ? 0 : index < extent ? index : extent - 1;
}

__attribute__((noinline)) static void filter_by_loop(int height, int width)
{
    for (int m = 0; m < height; m++) {
        for (int n = 0; n < width; n++) {
            float sum = 0;
            for (int i = 0; i < 3; i++)
                for (int j = 0; j < 3; j++)
                    sum += taps[i][j] * x[clamp(m + i - 1, height)][clamp(n + j - 1, width)];
            expected[m][n] = sum;
        }
    }
}

static void compare(tg_tensor output, tg_tensor image, tg_tensor weights, int rows, int columns)
{
    double least[2] = {INFINITY, INFINITY};
    for (int turn = 0; turn < TURNS; turn++) {
        double start = cpu_milliseconds();
        must(tg_sync(filter(tg_partition(output, TG_SHAPE(rows, columns)), image, weights)));
        double middle = cpu_milliseconds();
        filter_by_loop(SIDE, SIDE);
        least[0] = fmin(least[0], middle - start);
        least[1] = fmin(least[1], cpu_milliseconds() - middle);
    }
    must(tg_sync(tg_read(output, found, sizeof found)));
    for (int i = 0; i < SIDE * SIDE; i++)
        expect(fabsf(found[i / SIDE][i % SIDE] - expected[i / SIDE][i % SIDE]) < 1e-5F,
               "the loop's result");
    printf("tiles of %2d x %3d: %6.1f ms; the loop: %6.1f ms\n", rows, columns, least[0], least[1]);
}

int main(void)
{
    must(tg_device_use(tg_device_cpu(0)));
    tg_scope scope = tg_scope_begin();
    tg_tensor image = tg_uniform(TG_F32, TG_SHAPE(SIDE, SIDE), -1, 1, 1);
    tg_tensor weights = tg_uniform(TG_F32, TG_SHAPE(3, 3), -1, 1, 2);
    tg_tensor output = tg_empty(TG_F32, TG_SHAPE(SIDE, SIDE));
    must(tg_sync(tg_join(tg_read(image, x, sizeof x), tg_read(weights, taps, sizeof taps))));
    static const int tiles[][2] = {{8, 8},   {1, 128}, {8, 32},  {16, 16},
                                   {24, 24}, {32, 32}, {16, 128}};
    for (size_t i = 0; i < sizeof tiles / sizeof *tiles; i++)
        compare(output, image, weights, tiles[i][0], tiles[i][1]);
    return tg_release(scope);
}
#endif
