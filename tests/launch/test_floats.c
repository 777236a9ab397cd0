// What the host computes of floats agrees with the device: whatever the caller's floating-point
// mode, and for the checks that a precompiled kernel's plan leaves to the launch.
#include "base/file.h"
#include "base/odd_float_mode.h"
#include "launch/support.h"

#include <math.h>

static const char source[] =
    "kernel void step(mut f32 z[N] at [i : 4], f64 a, f64 b) { z[i + (a * b > 0 ? 4 : 0)] = 1; }\n"
    "kernel void fold(mut f64 z[3]) { z[0] = 1e-300 * 1e-10; z[1] = 1.0 / 3; z[2] = 0.3; }\n"
    "kernel void scale(mut f32 z[1], f32 a) { z[0] *= a; }\n";

// NAN_RECORDS is what release 0.1.0 precompiled of this, for sm_90 by the ptx back end and with z
// of 4 elements. Its code has no check of its own.
#define NAN_RECORDS TEGULA_SOURCE_DIR "/tests/launch/nan_index.precompiled"
static const char nan_source[] =
    "kernel void plain(mut f32 z[N] at [i], f32 a, f32 b)\n"
    "{ z[i + (signbit(a - b) ? 0 : 100000000)] = 1; }\n"
    "[[no_device_checks]] kernel void strict(mut f32 z[N] at [i], f32 a, f32 b)\n"
    "{ z[i + (signbit(a - b) ? 0 : 100000000)] = 1; }\n";

static tg_op launch(tg_module module, const char *name, tg_argument z, int count, double a,
                    double b)
{
    tg_argument arguments[] = {z, tg_real_argument(a), tg_real_argument(b)};
    return tg_launch(KEEP(tg_kernel, tg_module_kernel(module, name)), arguments, count);
}

static tg_argument output(tg_tensor tensor)
{
    return tg_pieces_argument(tg_mut(tensor));
}

static tg_status spoil_mode(void *unused)
{
    (void)unused;
    odd_float_mode_enter();
    return TG_OK;
}

static tg_status mend_mode(void *unused)
{
    (void)unused;
    fesetenv(FE_DFL_ENV);
    return TG_OK;
}

static void the_callers_mode_changes_nothing(void **state)
{
    (void)state;
    tg_tensor memory = TENSOR(tg_zeros(TG_F32, TG_SHAPE(8)));
    tg_tensor folded = TENSOR(tg_zeros(TG_F64, TG_SHAPE(3)));
    tg_tensor scaled = TENSOR(tg_full(TG_F32, TG_SHAPE(1), 1));
    tg_tensor half = TENSOR(tg_slice(memory, 0, 0, 4));

    spoil_mode(NULL);
    tg_module module = KEEP(tg_module, tg_module_compile(source, NULL));
    tg_tensor filled = TENSOR(tg_full(TG_F32, TG_SHAPE(1), 1e-40));
    tg_status stepped = tg_sync(launch(module, "step", output(half), 3, 1e-300, 1e-10));
    tg_status rest = tg_sync(tg_then(launch(module, "fold", output(folded), 1, 0, 0),
                                     launch(module, "scale", output(scaled), 2, 1e-40, 0)));
    int rounding = fegetround();
    mend_mode(NULL);

    assert_int_equal(rounding, FE_UPWARD);
    assert_int_equal(stepped, TG_CHECK_FAILED);
    EXPECT_OK(rest);
    EXPECT_VALUES(memory, 0);
    EXPECT_VALUES(folded, 1e-300 * 1e-10, 1.0 / 3, 0.3);
    EXPECT_VALUES(scaled, 1e-40f);
    EXPECT_VALUES(filled, 1e-40f);
}

static void a_callbacks_mode_does_not_reach_the_next_kernel(void **state)
{
    (void)state;
    if (on_gpu()) // only on a CPU do callbacks and kernels share a thread
        skip();
    tg_module module = KEEP(tg_module, tg_module_compile(source, NULL));
    tg_tensor z = TENSOR(tg_full(TG_F32, TG_SHAPE(1), 0x1p-100));
    tg_op scaling = launch(module, "scale", output(z), 2, 0x1p-40, 0);
    EXPECT_OK(tg_sync(
        tg_then(tg_callback(spoil_mode, NULL), tg_then(scaling, tg_callback(mend_mode, NULL)))));
    EXPECT_VALUES(z, 0x1p-140);
}

static void discard(void *context, const void *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
}

static tg_status prepare(tg_module module, const char *name, double a, double b)
{
    tg_op op = launch(module, name, tg_like_argument(TG_F32, TG_SHAPE(4)), 3, a, b);
    return tg_precompile_to(&op, 1, 90, discard, NULL);
}

static void a_stored_plan_is_not_trusted_with_a_nan(void **state)
{
    (void)state;
    struct buffer records = {0};
    EXPECT_OK(file_read(NAN_RECORDS, SIZE_MAX, &records));
    tg_module_options options = {.precompiled = records.bytes, .precompiled_size = records.size};
    tg_module module = KEEP(tg_module, tg_module_compile(nan_source, &options));
    buffer_release(&records);
    setenv("TEGULA_BACKEND", "ptx", 1);
    tg_cache_counts before = tg_cache_statistics();
    EXPECT_OK(prepare(module, "plain", 1, 2));
    EXPECT_OK(prepare(module, "strict", 1, 2));
    EXPECT_FAILURE(prepare(module, "plain", 2, 1), TG_CHECK_FAILED, "leaves the program's piece");
    EXPECT_FAILURE(prepare(module, "strict", INFINITY, INFINITY), TG_CHECK_FAILED,
                   "<source>:4:5: error: the launch cannot make this check");
    assert_int_equal(tg_cache_statistics().precompiled, before.precompiled + 2);
    assert_int_equal(tg_cache_statistics().compiled, before.compiled);

    EXPECT_OK(prepare(module, "plain", INFINITY, INFINITY)); // by a variant that keeps the check
    assert_int_equal(tg_cache_statistics().compiled, before.compiled + 1);
    unsetenv("TEGULA_BACKEND");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_callers_mode_changes_nothing),
        TEST(a_callbacks_mode_does_not_reach_the_next_kernel),
        TEST(a_stored_plan_is_not_trusted_with_a_nan),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
