// Quantises two matrices to NVFP4 or MXFP8, and multiplies them with their scales. GPUs that have
// the formats use them; other devices compute the same products by conversion.
//
//   example_block_scaled nvfp4|mxfp8
#ifdef __TEGULA__
// clang-format off
// Each run of V elements in a row shares a scale, which brings its peak near `largest`.
kernel void quantise<type T, type S, int V, int BM = 16, int G = 4>(
    mut T q[M][K] at [m : BM][k : G * V], mut S scales[M][K / V] at [m : BM][g : G],
    const f32 x[M][K], f32 largest)
    requires(K % V == 0)
{
    auto runs = reshape<BM, G, V>(x[m : BM][k : G * V]);
    auto scale = (S)fmax(reduce_max(fabs(runs), 2) / largest, 1.0 / 512);
    scales[m : BM][g : G] = reshape<BM, G>(scale);
    q[m : BM][k : G * V] = (T)reshape<BM, G * V>(runs / (f32)scale);
}

// c = a times the transpose of b, so that both are packed along K.
kernel void multiply<type T, type S, int V, int BM = 128, int BN = 128, int G = 4>(
    mut f32 c[M][N] at [m : BM][n : BN], const T a[M][K], const S a_scales[M][K / V],
    const T b[N][K], const S b_scales[N][K / V])
    requires(K % V == 0)
{
    f32 acc[BM][BN] = 0;
    for (int g = 0; g < K / V; g += G)
        acc = mma_scaled(a[m : BM][g * V : G * V], a_scales[m : BM][g : G],
                         transpose(b[n : BN][g * V : G * V]), transpose(b_scales[n : BN][g : G]),
                         acc);
    c[m : BM][n : BN] = acc;
}
// clang-format on
#else
#include "block_scaled.tile.h"
#include "example.h"

#include <math.h>
#include <string.h>

enum { ROWS = 160, DEPTH = 256 };

struct format {
    const char *name;
    tg_dtype element, scale;
    int run;
    float largest;
    double tolerance; // of the error that quantising adds
};

// An f8e8m0 scale rounds down, so MXFP8 aims at half of f8e4m3's 448.
static const struct format formats[] = {
    {"nvfp4", TG_F4E2M1, TG_F8E4M3, 16, 6, 0.2},
    {"mxfp8", TG_F8E4M3, TG_F8E8M0, 32, 224, 0.06},
};

struct matrix {
    tg_tensor elements, scales;
    float original[ROWS][DEPTH], restored[ROWS][DEPTH];
};

static void read_as_f32(tg_tensor tensor, tg_shape shape, void *values, size_t size)
{
    tg_tensor wide = tg_empty(TG_F32, shape);
    must(tg_sync(tg_then(tg_convert(wide, tensor), tg_read(wide, values, size))));
    tg_release(wide);
}

static void make_matrix(const struct format *format, uint64_t seed, struct matrix *matrix)
{
    int runs = DEPTH / format->run;
    tg_tensor x = tg_normal(TG_F32, TG_SHAPE(ROWS, DEPTH), 0, 1, seed);
    matrix->elements = tg_empty(format->element, TG_SHAPE(ROWS, DEPTH));
    matrix->scales = tg_empty(format->scale, TG_SHAPE(ROWS, runs));
    tg_op op = quantise(tg_mut(matrix->elements), tg_mut(matrix->scales), x, format->largest);
    op = tg_generic(op, "V", format->run);
    must(tg_sync(tg_then(op, tg_read(x, matrix->original, sizeof matrix->original))));
    tg_release(x);

    static float scales[ROWS * DEPTH];
    read_as_f32(matrix->elements, TG_SHAPE(ROWS, DEPTH), matrix->restored, sizeof matrix->restored);
    read_as_f32(matrix->scales, TG_SHAPE(ROWS, runs), scales, sizeof(float) * ROWS * (size_t)runs);
    for (int row = 0; row < ROWS; row++)
        for (int k = 0; k < DEPTH; k++)
            matrix->restored[row][k] *= scales[row * runs + k / format->run];
}

// The distance of c from a times the transpose of b, relative to that product's size.
static double error_of(float c[ROWS][ROWS], float a[ROWS][DEPTH], float b[ROWS][DEPTH])
{
    double error = 0, size = 0;
    for (int m = 0; m < ROWS; m++) {
        for (int n = 0; n < ROWS; n++) {
            double sum = 0;
            for (int k = 0; k < DEPTH; k++)
                sum += (double)a[m][k] * b[n][k];
            error += (c[m][n] - sum) * (c[m][n] - sum);
            size += sum * sum;
        }
    }
    return sqrt(error / size);
}

int main(int argc, char **argv)
{
    const struct format *format = &formats[argc > 1 && strcmp(argv[1], "mxfp8") == 0];
    expect(argc == 1 || strcmp(argv[1], format->name) == 0, "nvfp4 or mxfp8");
    static struct matrix a, b;
    static float result[ROWS][ROWS];
    make_matrix(format, 1, &a);
    make_matrix(format, 2, &b);

    tg_tensor c = tg_empty(TG_F32, TG_SHAPE(ROWS, ROWS));
    tg_op op = multiply(tg_mut(c), a.elements, a.scales, b.elements, b.scales);
    must(tg_sync(tg_then(tg_generic(op, "V", format->run), tg_read(c, result, sizeof result))));

    double summing = error_of(result, a.restored, b.restored);
    double quantising = error_of(result, a.original, b.original);
    printf("%s: off by %.1e from the quantised inputs' product, by %.3f from the originals'\n",
           format->name, summing, quantising);
    expect(summing < 1e-5, "the product of the quantised inputs");
    expect(quantising < format->tolerance, "a product near that of the originals");

    tg_release(a.elements);
    tg_release(a.scales);
    tg_release(b.elements);
    tg_release(b.scales);
    tg_release(c);
    return 0;
}
#endif
