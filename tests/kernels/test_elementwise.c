// Element-wise kernels against plain C.
#include "samples.h"

#include <math.h>

static double activated(tg_activation activation, double x)
{
    double inner = sqrt(2 / M_PI) * (x + 0.044715 * x * x * x);
    double results[] = {x,
                        fmax(x, 0),
                        x * erfc(-x / M_SQRT2) / 2,
                        x * (1 + tanh(inner)) / 2,
                        x / (1 + exp(-x)),
                        1 / (1 + exp(-x)),
                        tanh(x)};
    return results[activation];
}

static void each_operation(void **state)
{
    (void)state;
    tg_op (*const functions[])(tg_tensor, tg_tensor, tg_tensor) = {
        tg_add, tg_subtract, tg_multiply, tg_divide, tg_minimum, tg_maximum};
    const tg_dtype types[] = {TG_F64, TG_BF16, TG_I32};
    for (size_t t = 0; t < COUNT(types); t++) {
        tg_shape shape = TG_SHAPE(3, 1001);
        struct sample x = sample_uniform(types[t], shape, -99, 99);
        struct sample y = sample_uniform(types[t], shape, 1, 50);
        for (size_t f = 0; f < COUNT(functions); f++) {
            struct sample z = sample_output(types[t], shape);
            assert_runs(functions[f](z.tensor, x.tensor, y.tensor));
            for (int64_t i = 0; i < z.count; i++) {
                double a = x.values[i], b = y.values[i];
                double results[] = {a + b, a - b, a * b, a / b, fmin(a, b), fmax(a, b)};
                z.values[i] = types[t] == TG_I32 ? trunc(results[f]) : results[f];
            }
            assert_holds(z, 0, sample_epsilon(types[t]));
        }
    }
}

static void each_activation(void **state)
{
    (void)state;
    tg_shape shape = TG_SHAPE(2500);
    struct sample x = sample_uniform(TG_F32, shape, -12, 12);
    struct sample gate = sample_normal(TG_F16, shape), up = sample_normal(TG_F16, shape);
    for (tg_activation activation = TG_ACTIVATION_IDENTITY; activation <= TG_ACTIVATION_TANH;
         activation++) {
        struct sample y = sample_output(TG_F32, shape), z = sample_output(TG_F16, shape);
        assert_runs(tg_join(tg_activate(y.tensor, x.tensor, activation),
                            tg_gated(z.tensor, gate.tensor, up.tensor, activation)));
        for (int64_t i = 0; i < y.count; i++) {
            y.values[i] = activated(activation, x.values[i]);
            z.values[i] = activated(activation, gate.values[i]) * up.values[i];
        }
        assert_holds(y, 1e-7, 2e-6);
        assert_holds(z, 1e-7, sample_epsilon(TG_F16));
    }
}

static void narrow_gelu_keeps_its_tail(void **state)
{
    (void)state;
    const tg_dtype types[] = {TG_F16, TG_BF16};
    const double least_gaps[] = {0x1p-24, 0x1p-133};
    for (size_t t = 0; t < COUNT(types); t++) {
        struct sample x = sample_uniform(types[t], TG_SHAPE(20000), -16, 8);
        struct sample y = sample_output(types[t], TG_SHAPE(20000));
        assert_runs(tg_activate(y.tensor, x.tensor, TG_ACTIVATION_GELU));
        for (int64_t i = 0; i < y.count; i++)
            y.values[i] = activated(TG_ACTIVATION_GELU, x.values[i]);
        assert_holds(y, least_gaps[t], 0.7 * sample_epsilon(types[t]));
    }
}

static void check_sum(tg_tensor z, tg_tensor x, tg_tensor y)
{
    struct sample sum = sample_of(z);
    tg_tensor_info info;
    assert_int_equal(tg_tensor_describe(z, &info), TG_OK);
    struct sample a = sample_of(tg_broadcast(x, info.shape));
    struct sample b = sample_of(tg_broadcast(y, info.shape));
    assert_runs(tg_add(z, x, y));
    for (int64_t i = 0; i < sum.count; i++)
        sum.values[i] = (float)(a.values[i] + b.values[i]);
    assert_holds(sum, 0, 0);
}

static tg_tensor normal(tg_shape shape)
{
    return sample_normal(TG_F32, shape).tensor;
}

static void any_layout(void **state)
{
    (void)state;
    tg_shape box = TG_SHAPE(3, 5, 70), deep = TG_SHAPE(2, 3, 2, 3, 2, 3);
    check_sum(tg_zeros(TG_F32, box), normal(box), normal(TG_SHAPE(70)));
    check_sum(tg_zeros(TG_F32, box), normal(TG_SHAPE(3, 1, 1)), normal(TG_SHAPE(5, 1)));
    check_sum(tg_slice(normal(TG_SHAPE(3, 5, 80)), 2, 1, 71), normal(box), normal(TG_SCALAR));
    check_sum(tg_zeros(TG_F32, TG_SCALAR), normal(TG_SCALAR), normal(TG_SCALAR));
    tg_tensor reversed = tg_permute(normal(TG_SHAPE(3, 2, 3, 2, 3, 2)), TG_SHAPE(5, 4, 3, 2, 1, 0));
    check_sum(tg_zeros(TG_F32, deep), normal(deep), sample_keep(reversed));
}

static void in_place(void **state)
{
    (void)state;
    tg_shape shape = TG_SHAPE(3, 5, 70);
    struct sample z = sample_spaced(sample_normal(TG_F32, shape)), x = sample_normal(TG_F32, shape);
    assert_runs(tg_subtract(z.tensor, z.tensor, x.tensor));
    assert_runs(tg_activate(z.tensor, z.tensor, TG_ACTIVATION_RELU));
    assert_runs(tg_subtract(z.tensor, x.tensor, z.tensor));
    for (int64_t i = 0; i < z.count; i++)
        z.values[i] = x.values[i] - fmax(z.values[i] - x.values[i], 0);
    assert_holds(z, 1e-6, 0);
}

static void check_gradients(tg_activation activation, tg_dtype dtype, tg_shape shape)
{
    struct sample gate = sample_uniform(dtype, shape, -9, 9), x = sample_normal(dtype, shape);
    struct sample dz = sample_normal(dtype, shape), alone = sample_output(dtype, shape);
    struct sample dgate = sample_output(dtype, shape), dx = sample_output(dtype, shape);
    if (shape.rank > 1) {
        gate = sample_spaced(gate);
        dx = sample_spaced(dx);
    }
    assert_runs(tg_activate_backward(alone.tensor, dz.tensor, gate.tensor, activation));
    assert_runs(
        tg_gated_backward(dgate.tensor, dx.tensor, dz.tensor, gate.tensor, x.tensor, activation));
    for (int64_t i = 0; i < x.count; i++) {
        double at = gate.values[i], nudge = 1e-7;
        double slope =
            (activated(activation, at + nudge) - activated(activation, at - nudge)) / (2 * nudge);
        alone.values[i] = dz.values[i] * slope;
        dgate.values[i] = dz.values[i] * slope * x.values[i];
        dx.values[i] = dz.values[i] * activated(activation, at);
    }
    assert_holds(alone, 1e-5, sample_epsilon(dtype));
    assert_holds(dgate, 2e-5, sample_epsilon(dtype));
    assert_holds(dx, 1e-5, 1e-5 + sample_epsilon(dtype));
}

static void gradients(void **state)
{
    (void)state;
    for (tg_activation activation = TG_ACTIVATION_IDENTITY; activation <= TG_ACTIVATION_TANH;
         activation++)
        check_gradients(activation, TG_F32, TG_SHAPE(2500));
    check_gradients(TG_ACTIVATION_SILU, TG_BF16, TG_SHAPE(2, 3, 70));
    check_gradients(TG_ACTIVATION_GELU, TG_F16, TG_SHAPE(5, 2051));
    check_gradients(TG_ACTIVATION_SILU, TG_F32, TG_SHAPE(0, 8));
}

static void empty_and_large(void **state)
{
    (void)state;
    const tg_shape shapes[] = {TG_SHAPE(0), TG_SHAPE(4, 0), TG_SHAPE(0, 4),
                               TG_SHAPE(on_gpu() ? 4099 : 67, 2051)};
    for (size_t i = 0; i < COUNT(shapes); i++)
        check_sum(tg_zeros(TG_F32, shapes[i]), normal(shapes[i]), normal(shapes[i]));
}

static void misuse_is_refused(void **state)
{
    (void)state;
    tg_tensor z = normal(TG_SHAPE(8)), x = normal(TG_SHAPE(8));
    tg_tensor whole = sample_output(TG_I32, TG_SHAPE(8)).tensor;
    assert_fails(tg_add(z, x, normal(TG_SHAPE(7))), "broadcast");
    assert_fails(tg_add(z, x, whole), "i32");
    assert_fails(tg_add(z, sample_keep(tg_slice(z, 0, 0, 1)), x), "overlap");
    assert_fails(tg_add((tg_tensor){0}, x, x), "handle");
    assert_fails(tg_add(sample_keep(tg_read_only(z)), x, x), "read-only");
    assert_fails(tg_activate(z, x, (tg_activation)7), "no such activation");
    assert_fails(tg_activate(sample_output(TG_I32, TG_SHAPE(8)).tensor, whole, TG_ACTIVATION_GELU),
                 "tg_activate: 'x' is i32, and must be f16, bf16 or f32");
    assert_fails(tg_activate_backward(z, x, normal(TG_SHAPE(2, 4)), TG_ACTIVATION_GELU),
                 "x, dx, dy must have one shape, and have [2][4], [8], [8]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAMPLES_TEST(each_operation),    SAMPLES_TEST(each_activation),
        SAMPLES_TEST(any_layout),        SAMPLES_TEST(empty_and_large),
        SAMPLES_TEST(misuse_is_refused), SAMPLES_TEST(narrow_gelu_keeps_its_tail),
        SAMPLES_TEST(in_place),          SAMPLES_TEST(gradients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
