// Reductions along an axis against plain C.
#include "samples.h"

#include <math.h>

enum { SUM, MEAN, MAX, MIN, KINDS };

static tg_op (*const functions[KINDS])(tg_tensor, tg_tensor, int) = {tg_reduce_sum, tg_reduce_mean,
                                                                     tg_reduce_max, tg_reduce_min};

static double reduced(int kind, const double *values, int64_t count, int64_t stride)
{
    double result = kind == MAX ? -INFINITY : kind == MIN ? INFINITY : 0;
    for (int64_t k = 0; k < count; k++) {
        double value = values[k * stride];
        result = kind <= MEAN || isnan(value + result) ? result + value
                 : kind == MAX                         ? fmax(result, value)
                                                       : fmin(result, value);
    }
    return kind == MEAN ? result / (double)count : result;
}

static void check(int kind, struct sample x, tg_dtype dtype, tg_shape shape, int axis)
{
    int64_t count = shape.extents[axis], inner = 1;
    for (int k = axis + 1; k < shape.rank; k++)
        inner *= shape.extents[k];
    tg_shape kept = shape;
    kept.extents[axis] = 1;
    struct sample y = sample_spaced(sample_output(dtype, kept));
    assert_runs(kind % 2
                    ? functions[kind](y.tensor, x.tensor, axis - shape.rank)
                    : functions[kind](sample_keep(tg_select(y.tensor, axis, 0)), x.tensor, axis));
    for (int64_t i = 0; i < y.count; i++)
        y.values[i] = reduced(kind, x.values + i / inner * count * inner + i % inner, count, inner);
    double rounding = dtype == TG_F64 ? 1e-13 : 1e-6;
    assert_holds(y, 0, kind <= MEAN ? rounding + sample_epsilon(dtype) : 0);
}

// The values have one sign, so that padding with 0 would show, and no sum cancels.
static void along_each_axis(void **state)
{
    (void)state;
    tg_shape shape = TG_SHAPE(5, 67, 131);
    struct sample low = sample_uniform(TG_BF16, shape, -2, -1);
    struct sample high = sample_spaced(sample_uniform(TG_F32, shape, 1, 2));
    for (int axis = 0; axis < shape.rank; axis++)
        for (int kind = 0; kind < KINDS; kind++)
            check(kind, kind % 2 ? high : low, kind == MAX ? TG_BF16 : TG_F32, shape, axis);
}

static void long_axes_are_split(void **state)
{
    (void)state;
    tg_shape row = TG_SHAPE(on_gpu() ? 9000001 : 100001), columns = TG_SHAPE(30001, 3);
    check(SUM, sample_uniform(TG_F64, row, 1, 2), TG_F64, row, 0);
    check(MAX, sample_uniform(TG_F16, row, -2, -1), TG_F16, row, 0);
    check(MEAN, sample_uniform(TG_F16, columns, 1, 2), TG_F16, columns, 0);
}

static void empty_axes_and_nan(void **state)
{
    (void)state;
    tg_shape empty = TG_SHAPE(3, 0), pairs = TG_SHAPE(2, 2);
    struct sample none = sample_normal(TG_F32, empty);
    for (int kind = 0; kind < KINDS; kind++) {
        check(kind, sample_from(TG_F32, pairs, (double[]){1, NAN, 2, 3}), TG_F32, pairs, 1);
        check(kind, none, TG_F32, empty, kind <= MEAN);
    }
}

static void misuse_is_refused(void **state)
{
    (void)state;
    tg_tensor x = sample_normal(TG_F32, TG_SHAPE(3, 4)).tensor;
    tg_tensor y = sample_output(TG_F32, TG_SHAPE(3)).tensor;
    assert_fails(tg_reduce_sum(y, x, 0), "tg_reduce_sum: 'y' must have the shape");
    assert_fails(tg_reduce_mean(y, x, -3), "no axis -3");
    assert_fails(tg_reduce_max(y, sample_normal(TG_F32, TG_SHAPE(3, 0)).tensor, 1), "is empty");
    assert_fails(tg_reduce_min(y, sample_output(TG_I32, TG_SHAPE(3, 4)).tensor, 1), "'x' is i32");
    assert_fails(tg_reduce_sum(y, (tg_tensor){0}, 0), "handle");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAMPLES_TEST(along_each_axis), SAMPLES_TEST(long_axes_are_split),
        SAMPLES_TEST(empty_axes_and_nan), SAMPLES_TEST(misuse_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
