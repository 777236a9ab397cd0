// Computed constructors, conversions, strided copies and fills, and printing.
#include "base/dtype.h"
#include "launch/support.h"

#include <math.h>

static int64_t count_of(tg_tensor tensor)
{
    tg_tensor_info info;
    EXPECT_OK(tg_tensor_describe(tensor, &info));
    return info.count;
}

static tg_tensor counting(tg_dtype dtype, tg_shape shape)
{
    tg_tensor line =
        TENSOR(tg_arange(dtype, 0, (double)count_of(TENSOR(tg_empty(TG_U8, shape))), 1));
    return TENSOR(tg_reshape(line, shape));
}

static void ranges_have_their_ends(void **state)
{
    (void)state;
    EXPECT_VALUES(TENSOR(tg_arange(TG_I32, 5, -2, -3)), 5, 2, -1);
    EXPECT_VALUES(TENSOR(tg_arange(TG_F32, 0, 1, 0.25)), 0, 0.25, 0.5, 0.75);
    assert_int_equal(count_of(TENSOR(tg_arange(TG_F32, 3, 1, 1))), 0);
    EXPECT_FAILURE(tg_check(tg_arange(TG_F32, 0, 1, 0)), TG_INVALID, "step");
    EXPECT_FAILURE(tg_check(tg_arange(TG_F32, 0, 1e10, 1)), TG_INVALID, "2^31");
    EXPECT_VALUES(TENSOR(tg_linspace(TG_F64, -1, 1, 5)), -1, -0.5, 0, 0.5, 1);
    EXPECT_VALUES(TENSOR(tg_linspace(TG_F64, 2, 9, 1)), 2);
    assert_true(values_of(TENSOR(tg_linspace(TG_F64, 0, 1, 50)))[49] == 1);
    assert_int_equal(tg_check(tg_linspace(TG_F64, 0, 1, -1)), TG_INVALID);
    EXPECT_VALUES(TENSOR(tg_eye(TG_F16, 2, 3)), 1, 0, 0, 0, 1, 0);
    EXPECT_VALUES(TENSOR(tg_eye(TG_I4, 3, 2)), 1, 0, 0, 1, 0, 0);
}

struct moments {
    double mean, deviation, lowest, highest;
};

static struct moments moments_of(tg_tensor tensor)
{
    int64_t count = count_of(tensor);
    const double *values = values_of(tensor);
    struct moments found = {0, 0, INFINITY, -INFINITY};
    for (int64_t i = 0; i < count; i++) {
        found.mean += values[i] / (double)count;
        found.deviation += values[i] * values[i] / (double)count;
        found.lowest = fmin(found.lowest, values[i]);
        found.highest = fmax(found.highest, values[i]);
    }
    found.deviation = sqrt(found.deviation - found.mean * found.mean);
    return found;
}

static void random_tensors_have_their_distributions(void **state)
{
    (void)state;
    tg_shape shape = TG_SHAPE(250, 400);
    struct moments uniform = moments_of(TENSOR(tg_uniform(TG_F64, shape, -1, 3, 1)));
    assert_true(uniform.lowest >= -1 && uniform.highest < 3);
    assert_true(fabs(uniform.mean - 1) < 0.02 && fabs(uniform.deviation - 4 / sqrt(12)) < 0.02);
    struct moments dice = moments_of(TENSOR(tg_uniform(TG_I8, shape, -3, 3, 2)));
    assert_true(dice.lowest == -3 && dice.highest == 2 && fabs(dice.mean + 0.5) < 0.03);
    struct moments normal = moments_of(TENSOR(tg_normal(TG_F32, shape, 10, 2, 3)));
    assert_true(fabs(normal.mean - 10) < 0.03 && fabs(normal.deviation - 2) < 0.03);
    assert_true(normal.highest > 17 && normal.highest < 22);
    EXPECT_FAILURE(tg_check(tg_uniform(TG_F32, shape, 1, 0, 0)), TG_INVALID, "range");
    EXPECT_FAILURE(tg_check(tg_normal(TG_F32, shape, 0, NAN, 0)), TG_INVALID, "deviation");
}

static void a_seed_gives_the_same_on_any_device_and_shape(void **state)
{
    (void)state;
    tg_device device = tg_device_current();
    double first[3000];
    EXPECT_OK(tg_device_use(tg_device_cpu(1)));
    tg_tensor elsewhere = TENSOR(tg_uniform(TG_F64, TG_SHAPE(3000), 0, 1, 7));
    EXPECT_OK(tg_device_use(device));
    memcpy(first, values_of(elsewhere), sizeof first);
    assert_memory_equal(values_of(TENSOR(tg_uniform(TG_F64, TG_SHAPE(50, 70), 0, 1, 7))), first,
                        sizeof first);
    assert_true(values_of(TENSOR(tg_uniform(TG_F64, TG_SHAPE(3000), 0, 1, 8)))[0] != first[0]);
}

static void conversion_is_a_cast(void **state)
{
    (void)state;
    const float values[] = {0, 1, -1.5F, 2.5F, 0.3F, 7, -300, 1e6F};
    tg_tensor from = TENSOR(tg_empty(TG_F32, TG_SHAPE(2, 4)));
    EXPECT_OK(tg_sync(tg_write(from, values, sizeof values)));
    for (tg_dtype dtype = TG_BOOL; dtype <= TG_U4; dtype++) {
        tg_tensor narrow = TENSOR(tg_empty(dtype, TG_SHAPE(2, 4)));
        tg_tensor back = TENSOR(tg_empty(TG_F64, TG_SHAPE(2, 4)));
        EXPECT_OK(tg_sync(tg_then(tg_convert(narrow, from), tg_convert(back, narrow))));
        const double *found = values_of(back);
        for (int i = 0; i < COUNT_OF(values); i++)
            if (found[i] != dtype_decode(dtype, dtype_encode(dtype, values[i])))
                fail_msg("%g as %s is %g", values[i], tg_dtype_name(dtype), found[i]);
    }
    EXPECT_REFUSAL(tg_convert(TENSOR(tg_empty(TG_F16, TG_SHAPE(4, 2))), from), "[4][2]");
    EXPECT_REFUSAL(tg_convert(TENSOR(tg_reinterpret(from, TG_I32)), from), "'to'");
}

static void conversion_takes_any_rank(void **state)
{
    (void)state;
    tg_tensor one = TENSOR(tg_empty(TG_I32, TG_SCALAR));
    EXPECT_OK(tg_sync(tg_convert(one, TENSOR(tg_full(TG_F32, TG_SCALAR, 2.5)))));
    EXPECT_VALUES(one, 2);
    tg_shape none = TG_SHAPE(3, 0), cube = TG_SHAPE(2, 2, 2, 2, 2, 2, 2, 2);
    EXPECT_OK(tg_sync(tg_convert(TENSOR(tg_empty(TG_I32, none)), TENSOR(tg_empty(TG_F32, none)))));
    tg_tensor reversed =
        TENSOR(tg_permute(counting(TG_F32, cube), TG_SHAPE(7, 6, 5, 4, 3, 2, 1, 0)));
    tg_tensor to = TENSOR(tg_empty(TG_I32, cube));
    EXPECT_OK(tg_sync(tg_convert(to, reversed)));
    const double *values = values_of(to);
    for (int i = 0; i < 256; i++) {
        int mirrored = 0;
        for (int bit = 0; bit < 8; bit++)
            mirrored |= (i >> bit & 1) << (7 - bit);
        assert_true(values[i] == mirrored);
    }
}

static void copies_follow_both_strides(void **state)
{
    (void)state;
    tg_tensor whole = TENSOR(tg_full(TG_I32, TG_SHAPE(70, 130), -1));
    tg_tensor part = TENSOR(tg_permute(TENSOR(tg_slice(whole, 1, 1, 101)), TG_SHAPE(1, 0)));
    EXPECT_OK(tg_sync(tg_copy(part, counting(TG_I32, TG_SHAPE(100, 70)))));
    const double *values = values_of(whole);
    for (int row = 0; row < 70; row++)
        for (int column = 0; column < 130; column++)
            assert_true(values[row * 130 + column] ==
                        (column >= 1 && column <= 100 ? (column - 1) * 70 + row : -1));
}

static void packed_views_are_copied_and_filled(void **state)
{
    (void)state;
    tg_tensor whole = TENSOR(tg_zeros(TG_I4, TG_SHAPE(2, 6)));
    EXPECT_OK(tg_sync(tg_copy(TENSOR(tg_slice(whole, 1, 2, 6)), counting(TG_I4, TG_SHAPE(2, 4)))));
    EXPECT_OK(tg_sync(tg_fill(TENSOR(tg_slice(whole, 1, 0, 2)), -3)));
    EXPECT_VALUES(whole, -3, -3, 0, 1, 2, 3, -3, -3, 4, 5, 6, 7);
}

static void expect_text(tg_tensor tensor, const char *expected)
{
    char text[512] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    assert_non_null(stream);
    EXPECT_OK(tg_print(tensor, stream));
    fclose(stream);
    assert_string_equal(text, expected);
}

static void tensors_print(void **state)
{
    (void)state;
    expect_text(TENSOR(tg_permute(counting(TG_I32, TG_SHAPE(2, 3)), TG_SHAPE(1, 0))),
                "i32[3][2]\n[[0, 3],\n [1, 4],\n [2, 5]]\n");
    expect_text(TENSOR(tg_arange(TG_F32, 0, 1000, 0.5)),
                "f32[2000]\n[0, 0.5, 1, ..., 998.5, 999, 999.5]\n");
    expect_text(TENSOR(tg_ones(TG_BOOL, TG_SCALAR)), "bool\ntrue\n");
    expect_text(TENSOR(tg_full(TG_I4, TG_SHAPE(2), -8)), "i4[2]\n[-8, -8]\n");
    expect_text(TENSOR(tg_empty(TG_U8, TG_SHAPE(4, 0))), "u8[4][0]\n[]\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(ranges_have_their_ends),
        TEST(random_tensors_have_their_distributions),
        TEST(a_seed_gives_the_same_on_any_device_and_shape),
        TEST(conversion_is_a_cast),
        TEST(conversion_takes_any_rank),
        TEST(copies_follow_both_strides),
        TEST(packed_views_are_copied_and_filled),
        TEST(tensors_print),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
