// Matrix products against sums in f64.
#include "samples.h"

#include <math.h>

static void multiply(double *c, const double *a, const double *b, int64_t rows, int64_t columns,
                     int64_t depth)
{
    for (int64_t m = 0; m < rows; m++) {
        for (int64_t n = 0; n < columns; n++)
            c[m * columns + n] = 0;
        for (int64_t k = 0; k < depth; k++)
            for (int64_t n = 0; n < columns; n++)
                c[m * columns + n] += a[m * depth + k] * b[k * columns + n];
    }
}

// Tensor cores keep fewer bits of a sum of FP8 products than f32 has.
static void assert_product(struct sample c, tg_dtype output, tg_dtype input, int64_t depth)
{
    double noise = tg_dtype_bits(input) <= 8 ? 2e-3 : 2e-5;
    assert_holds(c, noise * sqrt((double)depth), sample_epsilon(output));
}

struct product {
    tg_dtype output, input;
    int64_t rows, columns, depth;
    bool transposes_a, transposes_b;
};

static void check_product(struct product p)
{
    struct sample a = sample_normal(p.input, TG_SHAPE(p.rows, p.depth));
    struct sample b = sample_normal(p.input, TG_SHAPE(p.depth, p.columns));
    struct sample c = sample_output(p.output, TG_SHAPE(p.rows, p.columns));
    multiply(c.values, a.values, b.values, p.rows, p.columns, p.depth);
    assert_runs(
        tg_gemm(c.tensor, sample_laid_out(a, p.transposes_a), sample_laid_out(b, p.transposes_b)));
    assert_product(c, p.output, p.input, p.depth);
}

static void each_type_and_layout(void **state)
{
    (void)state;
    static const struct product products[] = {
        {TG_F16, TG_F16, 131, 67, 75, false, false},
        {TG_BF16, TG_BF16, 136, 72, 200, false, true},
        {TG_F32, TG_F16, 72, 136, 88, true, false},
        {TG_F32, TG_TF32, 40, 48, 72, true, true},
        {TG_F32, TG_F32, 33, 70, 41, false, false},
        {TG_BF16, TG_F8E4M3, 80, 48, 272, false, true},
        {TG_F32, TG_F8E5M2, 1, 24, 130, false, false},
        {TG_F16, TG_F16, 8, 64, 4112, false, true},
        {TG_BF16, TG_BF16, 1, 1025, 40, false, true},
        {TG_F16, TG_F16, 259, 257, 35, true, true},
        {TG_BF16, TG_BF16, 6, 264, 200, true, false},
        {TG_F16, TG_F16, 128, 128, 0, false, false},
        {TG_F16, TG_F16, 0, 16, 16, false, false},
        {TG_F16, TG_F16, 16, 0, 16, false, false},
    };
    for (size_t i = 0; i < COUNT(products); i++)
        check_product(products[i]);
}

// `b` has a matrix for each of the batch, or else is one that they share.
static void check_strided(int64_t batch, int64_t rows, int64_t depth, bool is_shared, int splits)
{
    enum { N = 21 };
    struct sample a = sample_spaced(sample_normal(TG_F16, TG_SHAPE(batch, rows, depth)));
    struct sample b = sample_spaced(
        sample_normal(TG_F16, is_shared ? TG_SHAPE(depth, N) : TG_SHAPE(batch, depth, N)));
    struct sample c = sample_spaced(sample_output(TG_F32, TG_SHAPE(batch, rows, N)));
    for (int64_t i = 0; i < batch; i++)
        multiply(c.values + i * rows * N, a.values + i * rows * depth,
                 b.values + (is_shared ? 0 : i * depth * N), rows, N, depth);
    if (batch == 1) {
        a.tensor = sample_keep(tg_select(a.tensor, 0, 0));
        c.tensor = sample_keep(tg_select(c.tensor, 0, 0));
    }
    assert_runs(tg_gemm_with(c.tensor, a.tensor, b.tensor, &(tg_gemm_options){.splits = splits}));
    assert_product(c, TG_F32, TG_F16, depth);
}

static void strided_and_empty_batches(void **state)
{
    (void)state;
    check_strided(1, 11, 135, true, 0);
    check_strided(1, 11, 135, true, 2);
    check_strided(1, 11, 0, true, 2);
    check_strided(3, 11, 135, false, 0);
    check_strided(3, 11, 135, true, 0);
    check_strided(0, 11, 135, false, 0);
    check_strided(0, 11, 135, true, 0);
    check_strided(3, 0, 135, false, 0);
    check_strided(3, 11, 0, false, 0);
}

static void each_large_tile(void **state)
{
    (void)state;
    if (!on_gpu())
        skip();
    check_product((struct product){TG_F16, TG_F16, 4000, 4104, 136, false, false});
    check_product((struct product){TG_BF16, TG_BF16, 2040, 2056, 136, false, true});
    for (int64_t size = 96; size <= 192; size += size == 96 ? 64 : 32) { // for tiles of odd sides
        check_product((struct product){TG_F16, TG_F16, size - 3, 130 * 128, 136, false, true});
        check_product((struct product){TG_F16, TG_F16, 125, 130 * size - 8, 136, false, false});
    }
    check_product((struct product){TG_BF16, TG_F8E4M3, 1536, 1520, 272, false, true});
    for (int64_t rows = 37; rows <= 105; rows += 68) // narrow tiles, which pad little
        check_product((struct product){TG_BF16, TG_BF16, rows, 8000, 1032, false, true});
}

// The library keeps these for large products. They go round their rings, and are stored through one
// buffer where that leaves room for a stage.
static void tiles_of_odd_sides(void **state)
{
    (void)state;
    enum { K = 328 };
    static const int sides[][2] = {{176, 256}, {256, 144}, {128, 240}};
    tg_module module = tg_module_load(TEGULA_SOURCE_DIR "/kernels/gemm.tile", NULL);
    tg_kernel kernel = tg_module_kernel(module, "gemm");
    for (size_t i = 0; i < COUNT(sides); i++) {
        int64_t rows = sides[i][0] - 3, columns = sides[i][1] + 8;
        struct sample a = sample_normal(TG_BF16, TG_SHAPE(rows, K));
        struct sample b = sample_normal(TG_BF16, TG_SHAPE(K, columns));
        struct sample c = sample_output(TG_BF16, TG_SHAPE(rows, columns));
        multiply(c.values, a.values, b.values, rows, columns, K);
        const tg_argument arguments[] = {tg_pieces_argument(tg_mut(c.tensor)),
                                         tg_tensor_argument(a.tensor),
                                         tg_tensor_argument(sample_laid_out(b, true))};
        tg_op launch = tg_hint(tg_launch(kernel, arguments, COUNT(arguments)), "warps", 8);
        assert_runs(tg_generic(tg_generic(launch, "BM", sides[i][0]), "BN", sides[i][1]));
        assert_product(c, TG_BF16, TG_BF16, K);
    }
    tg_release(kernel);
    tg_release(module);
}

static void check_options(int64_t batch, int splits, bool biased)
{
    enum { M = 70, N = 88, K = 200 };
    bool is_batched = batch > 1;
    struct sample a = sample_normal(TG_F16, is_batched ? TG_SHAPE(batch, M, K) : TG_SHAPE(M, K));
    struct sample b = sample_normal(TG_F16, is_batched ? TG_SHAPE(batch, K, N) : TG_SHAPE(K, N));
    struct sample c = sample_output(TG_F16, is_batched ? TG_SHAPE(batch, M, N) : TG_SHAPE(M, N));
    struct sample bias = sample_normal(TG_F16, TG_SHAPE(N));
    for (int64_t i = 0; i < batch; i++)
        multiply(c.values + i * M * N, a.values + i * M * K, b.values + i * K * N, M, N, K);
    for (int64_t i = 0; i < c.count; i++) {
        double x = 0.25 * c.values[i] + (biased ? bias.values[i % N] : 0);
        c.values[i] = x / (1 + exp(-x));
    }
    tg_gemm_options options = {.scale = 0.25F,
                               .bias = biased ? bias.tensor : (tg_tensor){0},
                               .activation = TG_ACTIVATION_SILU,
                               .splits = splits};
    assert_runs(tg_gemm_with(c.tensor, a.tensor, b.tensor, &options));
    assert_product(c, TG_F16, TG_F16, K);
}

static void batches_splits_and_epilogues(void **state)
{
    (void)state;
    check_options(1, 0, true);
    check_options(3, 0, false);
    check_options(1, 3, true);
    check_options(1, 7, false); // more parts than steps
}

// An odd count of columns makes every tensor strided.
static void check_groups(int64_t rows, int64_t columns, int64_t depth, const double *ends,
                         int64_t groups)
{
    struct sample a = sample_normal(TG_BF16, TG_SHAPE(rows, depth));
    struct sample b = sample_normal(TG_BF16, TG_SHAPE(groups, depth, columns));
    struct sample c = sample_output(TG_BF16, TG_SHAPE(rows, columns));
    if (columns % 2) {
        a = sample_spaced(a);
        b = sample_spaced(b);
        c = sample_spaced(c);
    }
    for (int64_t i = 0; i < c.count; i++)
        c.values[i] = 0;
    for (int64_t g = 0, start = 0; g < groups; start = (int64_t)ends[g++])
        multiply(c.values + start * columns, a.values + start * depth,
                 b.values + g * depth * columns, (int64_t)ends[g] - start, columns, depth);
    assert_runs(tg_gemm_grouped(c.tensor, a.tensor, b.tensor,
                                sample_from(TG_I32, TG_SHAPE(groups), ends).tensor));
    assert_product(c, TG_BF16, TG_BF16, depth);
}

static void groups_of_any_size(void **state)
{
    (void)state;
    check_groups(600, 72, 80, (double[]){0, 5, 5, 128, 131, 132, 460}, 7);
    check_groups(23, 72, 80, (double[]){1, 1, 20, 23}, 4);
    check_groups(23, 21, 35, (double[]){1, 1, 20, 22}, 4);
    check_groups(23, 72, 0, (double[]){20, 23}, 2);
    check_groups(23, 0, 80, (double[]){20, 23}, 2);
    check_groups(0, 72, 80, (double[]){0}, 1);
    check_groups(3, 72, 80, (double[]){0}, 0);
}

static void integers_are_exact(void **state)
{
    (void)state;
    enum { M = 20, N = 40, K = 2064 };
    struct sample a = sample_uniform(TG_I8, TG_SHAPE(M, K), 100, 127);
    struct sample b = sample_uniform(TG_I8, TG_SHAPE(K, N), -128, -100);
    struct sample c = sample_output(TG_I32, TG_SHAPE(M, N));
    multiply(c.values, a.values, b.values, M, N, K);
    assert_runs(tg_gemm(c.tensor, a.tensor, sample_laid_out(b, true)));
    assert_holds(c, 0, 0);
    assert_fails(tg_gemm_with(c.tensor, a.tensor, b.tensor, &(tg_gemm_options){.scale = 2}),
                 "tg_gemm: an i32 'c' takes no scale");
}

static void batches_of_tiny_products(void **state)
{
    (void)state;
    enum { B = 5, M = 24, N = 32, K = 40 };
    struct sample a = sample_normal(TG_BF16, TG_SHAPE(B, M, K));
    struct sample b = sample_normal(TG_BF16, TG_SHAPE(B, K, N));
    struct sample c = sample_output(TG_BF16, TG_SHAPE(B, M, N));
    for (int64_t i = 0; i < B; i++)
        multiply(c.values + i * M * N, a.values + i * M * K, b.values + i * K * N, M, N, K);
    assert_runs(tg_gemm(c.tensor, a.tensor, b.tensor));
    assert_product(c, TG_BF16, TG_BF16, K);
}

static void check_vector(int64_t rows, int64_t depth, bool transposed)
{
    struct sample a = sample_normal(TG_BF16, TG_SHAPE(rows, depth));
    struct sample x = sample_normal(TG_F32, TG_SHAPE(depth)),
                  y = sample_output(TG_F32, TG_SHAPE(rows));
    multiply(y.values, a.values, x.values, rows, 1, depth);
    if (depth % 2) {
        a = sample_spaced(a);
        x = sample_spaced(x);
        y = sample_spaced(y);
    }
    assert_runs(tg_gemv(y.tensor, sample_laid_out(a, transposed), x.tensor));
    assert_product(y, TG_F32, TG_BF16, depth);
}

static void matrix_times_vector(void **state)
{
    (void)state;
    check_vector(37, 601, false);
    check_vector(on_gpu() ? 2560 : 5, 9728, false);
    check_vector(130, 70, true);
    check_vector(9, 0, false);
    check_vector(0, 16, false);
}

static void mismatches_are_refused(void **state)
{
    (void)state;
    tg_tensor a = sample_normal(TG_F16, TG_SHAPE(8, 16)).tensor,
              b = sample_normal(TG_F16, TG_SHAPE(16, 8)).tensor;
    tg_tensor c = sample_output(TG_F16, TG_SHAPE(8, 8)).tensor;
    tg_tensor bias = sample_normal(TG_F16, TG_SHAPE(9)).tensor;
    assert_fails(tg_gemm(c, a, a), "'b'");
    assert_fails(tg_gemm(c, a, sample_normal(TG_BF16, TG_SHAPE(16, 8)).tensor), "'b'");
    assert_fails(tg_gemm_with(c, a, b, &(tg_gemm_options){.bias = bias}), "'bias'");
    assert_fails(tg_gemm_with(c, a, b, &(tg_gemm_options){.splits = -2}), "'splits' is -2");
    assert_fails(tg_gemm_with(c, a, b, &(tg_gemm_options){.activation = 7}),
                 "tg_gemm: there is no such activation");
    assert_fails(tg_gemm((tg_tensor){0}, a, b), "handle");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAMPLES_TEST(each_type_and_layout),      SAMPLES_TEST(each_large_tile),
        SAMPLES_TEST(tiles_of_odd_sides),        SAMPLES_TEST(batches_splits_and_epilogues),
        SAMPLES_TEST(groups_of_any_size),        SAMPLES_TEST(integers_are_exact),
        SAMPLES_TEST(batches_of_tiny_products),  SAMPLES_TEST(matrix_times_vector),
        SAMPLES_TEST(strided_and_empty_batches), SAMPLES_TEST(mismatches_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
