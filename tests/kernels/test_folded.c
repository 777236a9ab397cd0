// MXFP8 with many rows: folded where that loses next to nothing, and exact everywhere else.
#include "samples.h"

#include <math.h>
#include <string.h>

enum { ROWS = 1030, RUN = 32, DEPTH = 2 * RUN };

static bool can_fold(void)
{
    tg_device_info info;
    const char *backend;
    assert_int_equal(tg_device_describe(tg_device_default(), &info), TG_OK);
    assert_int_equal(tg_device_backend(tg_device_default(), &backend), TG_OK);
    return info.architecture == 90 && !strcmp(backend, "ptx");
}

struct operand {
    int64_t rows, depth;
    double *codes, *scales;
};

static struct operand zeros(int64_t rows, int64_t depth)
{
    struct operand o = {rows, depth, sample_of(tg_zeros(TG_F32, TG_SHAPE(rows, depth))).values,
                        sample_of(tg_full(TG_F32, TG_SHAPE(rows, depth / RUN), 1)).values};
    return o;
}

static double value_at(struct operand o, int64_t row, int64_t k)
{
    return o.codes[row * o.depth + k] * o.scales[(row * o.depth + k) / RUN];
}

static struct sample product(tg_dtype output, tg_dtype type, struct operand a, struct operand b,
                             bool is_spaced, const tg_gemm_options *options)
{
    struct sample c = sample_output(output, TG_SHAPE(a.rows, b.rows));
    for (int64_t i = 0; i < c.count; i++) {
        c.values[i] = 0;
        for (int64_t k = 0; k < a.depth; k++)
            c.values[i] += value_at(a, i / b.rows, k) * value_at(b, i % b.rows, k);
    }
    struct sample given[] = {sample_from(type, TG_SHAPE(a.rows, a.depth), a.codes),
                             sample_from(TG_F8E8M0, TG_SHAPE(a.rows, a.depth / RUN), a.scales),
                             sample_from(type, TG_SHAPE(b.rows, b.depth), b.codes),
                             sample_from(TG_F8E8M0, TG_SHAPE(b.rows, b.depth / RUN), b.scales)};
    for (size_t i = 0; i < COUNT(given) && is_spaced; i++)
        given[i] = sample_spaced(given[i]);
    assert_runs(tg_gemm_scaled_with(c.tensor, given[0].tensor, given[1].tensor, given[2].tensor,
                                    given[3].tensor, options));
    return c;
}

// A row of two runs, each of which has one code that is not 0.
struct row {
    double codes[2], scales[2];
};

struct hostile_case {
    struct row left, right;
    bool is_folded;
    tg_dtype type, output;
};

static void set_last_row(struct operand o, struct row row)
{
    for (int64_t run = 0; run < 2; run++) {
        o.codes[(o.rows - 1) * DEPTH + run * RUN] = row.codes[run];
        o.scales[(o.rows - 1) * 2 + run] = row.scales[run];
    }
}

// The first result is a code that folding rounds to 0, so it shows which way the product went.
static void check_case(struct hostile_case p)
{
    struct operand a = zeros(ROWS, DEPTH), b = zeros(8, DEPTH);
    tg_dtype type = p.type ? p.type : TG_F8E4M3;
    a.codes[RUN] = 256;
    a.codes[RUN + 1] = type == TG_F8E4M3 ? 0x1p-9 : 0x1p-16;
    a.scales[1] = 0.25;
    b.codes[RUN + 1] = 1;
    set_last_row(a, p.left);
    set_last_row(b, p.right);
    struct sample c = product(p.output ? p.output : TG_BF16, type, a, b, false, NULL);
    if (p.is_folded && can_fold())
        c.values[0] = 0;
    assert_holds(c, 0, 0);
}

static void folds_only_where_little_is_lost(void **state)
{
    (void)state;
    const struct row second = {{0, 1}, {1, 1}}, wild = {{1, 448}, {1, 0x1p-20}};
    const struct hostile_case cases[] = {
        {{{1, 256}, {1, 0x1p-5}}, second, true, 0, 0},
        {{{1, 240}, {1, 0x1p-5}}, second, false, 0, 0}, // just too small a run
        {{{0, 0}, {0x1p-127, 0x1p-127}}, {{1, 0}, {1, 0x1p-127}}, true, 0, 0},
        {wild, second, false, 0, 0},
        {second, wild, false, 0, 0},
        {{{1, 0x3p-9}, {1, 0.5}}, second, false, 0, 0},
        {{{1, 0}, {1, NAN}}, second, false, 0, 0},
        {second, {{0, 0}, {NAN, 1}}, false, 0, 0},
        {{{NAN, 1}, {1, 1}}, second, false, 0, 0},
        {{{448, 0}, {0x1p115, 1}}, {{256, 0}, {0x1p-115, 0x1p-115}}, false, 0, 0},
        {second, second, false, 0, TG_F32},
        {{{1, 256}, {1, 0x1p-12}}, second, true, TG_F8E5M2, 0},
        {{{1, 224}, {1, 0x1p-12}}, second, false, TG_F8E5M2, 0},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        check_case(cases[i]);
}

// As the MX specification has it: the greatest magnitude in a run gets a code from 256 up.
static struct operand quantized(int64_t rows, int64_t depth)
{
    struct operand o = zeros(rows, depth);
    double *values = sample_normal(TG_F32, TG_SHAPE(rows, depth)).values;
    for (int64_t run = 0; run < rows * depth / RUN; run++) {
        double *own = values + run * RUN, peak = 0;
        for (int i = 0; i < RUN; i++)
            peak = fmax(peak, fabs(own[i]));
        double scale = exp2(floor(log2(peak)) - 8);
        for (int i = 0; i < RUN; i++)
            own[i] /= scale;
        o.scales[run] = ldexp(scale, -(int)(run * RUN / depth % 3));
    }
    o.codes = sample_from(TG_F8E4M3, TG_SHAPE(rows, depth), values).values;
    return o;
}

static void check_normal(int64_t rows, int64_t columns, int64_t depth, bool is_wild)
{
    struct operand a = quantized(rows, depth), b = quantized(columns, depth);
    if (is_wild)
        b.scales[columns * depth / RUN - 1] *= 0x1p-9;
    struct sample bias = sample_normal(TG_F16, TG_SHAPE(columns));
    tg_gemm_options options = {
        .scale = 0.5F, .bias = bias.tensor, .activation = TG_ACTIVATION_RELU, .splits = 1};
    struct sample c = product(TG_F16, TG_F8E4M3, a, b, columns % 2, &options);
    for (int64_t i = 0; i < c.count; i++)
        c.values[i] = fmax(0.5 * c.values[i] + bias.values[i % columns], 0);
    assert_holds(c, is_wild ? 1e-3 : 5e-4 * sqrt((double)depth), sample_epsilon(TG_F16));
}

static void normal_numbers(void **state)
{
    (void)state;
    for (int is_wild = 0; is_wild < 2; is_wild++) {
        check_normal(ROWS, 19, 96, is_wild);
        if (on_gpu()) {
            check_normal(2100, 2056, 160, is_wild);
            check_normal(ROWS, 24, 8288, is_wild);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {SAMPLES_TEST(folds_only_where_little_is_lost),
                                       SAMPLES_TEST(normal_numbers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
