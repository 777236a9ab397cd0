// Encodings and conversions of the element types.
#include "base/dtype.h"
#include "base/memory.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void names_round_trip(void **state)
{
    (void)state;
    for (tg_dtype dtype = TG_BOOL; dtype <= TG_U4; dtype++)
        assert_int_equal(dtype_named(tg_dtype_name(dtype), strlen(tg_dtype_name(dtype))), dtype);
    assert_int_equal(dtype_named("f3", 2), DTYPE_NONE);
    assert_string_equal(tg_dtype_name((tg_dtype)-1), "invalid");
    assert_int_equal(tg_dtype_bits((tg_dtype)99), 0);
    assert_int_equal(dtype_integer(16, false), TG_U16);
    assert_int_equal(dtype_integer(64, true), TG_I64);
}

static void known_values_encode(void **state)
{
    (void)state;
    static const struct {
        tg_dtype dtype;
        double value;
        uint64_t bits;
    } cases[] = {
        {TG_F16, 1, 0x3c00},
        {TG_F16, -0.0, 0x8000},
        {TG_F16, 65519.9, 0x7bff},
        {TG_F16, 65520, 0x7c00},
        {TG_F16, 0x1p-24, 1},
        {TG_F16, 1e-320, 0},
        {TG_BF16, -2, 0xc000},
        {TG_BF16, 1e300, 0x7f80},
        {TG_TF32, 1 + 0x1p-10, 0x3f802000},
        {TG_F8E4M3, 448, 0x7e},
        {TG_F8E4M3, -INFINITY, 0xfe},
        {TG_F8E4M3, NAN, 0x7f},
        {TG_F8E5M2, 1e9, 0x7b},
        {TG_F4E2M1, 5, 6},
        {TG_F4E2M1, -100, 15},
        {TG_F4E2M1, NAN, 7},
        {TG_F8E8M0, 7.9, 129},
        {TG_F8E8M0, 0, 0},
        {TG_F8E8M0, INFINITY, 254},
        {TG_I8, -200, 0x80},
        {TG_I8, -1.9, 0xff},
        {TG_U8, -1, 0},
        {TG_I32, NAN, 0},
        {TG_I64, 0x1p63, INT64_MAX},
        {TG_U64, 1e30, UINT64_MAX},
        {TG_I4, 9, 7},
        {TG_BOOL, NAN, 1},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(dtype_encode(cases[i].dtype, cases[i].value), cases[i].bits);
}

// Each value is exact, and what lies between two neighbours goes to the nearer, or to the even one.
static void narrow_floats_round_to_nearest_even(void **state)
{
    (void)state;
    static const struct {
        tg_dtype dtype;
        uint64_t largest, step;
    } types[] = {{TG_F16, 0x7bff, 1},  {TG_BF16, 0x7f7f, 1}, {TG_TF32, 0x7f7fe000, 0x2000},
                 {TG_F8E4M3, 0x7e, 1}, {TG_F8E5M2, 0x7b, 1}, {TG_F4E2M1, 7, 1}};
    for (int i = 0; i < COUNT_OF(types); i++) {
        tg_dtype dtype = types[i].dtype;
        for (uint64_t low = 0, high; low < types[i].largest; low = high) {
            high = low + types[i].step;
            double middle = (dtype_decode(dtype, low) + dtype_decode(dtype, high)) / 2;
            assert_int_equal(dtype_encode(dtype, dtype_decode(dtype, high)), high);
            assert_int_equal(dtype_encode(dtype, nextafter(middle, 0)), low);
            assert_int_equal(dtype_encode(dtype, nextafter(middle, INFINITY)), high);
            assert_int_equal(dtype_encode(dtype, middle), low / types[i].step % 2 ? high : low);
        }
    }
}

static void special_values_decode(void **state)
{
    (void)state;
    assert_true(dtype_decode(TG_F16, 0xfc00) == -INFINITY);
    assert_true(dtype_decode(TG_F8E5M2, 0x7c) == INFINITY);
    assert_true(isnan(dtype_decode(TG_F8E4M3, 0xff)));
    assert_true(isnan(dtype_decode(TG_F8E8M0, 0xff)));
    assert_true(dtype_decode(TG_F8E8M0, 0) == 0x1p-127);
    assert_true(dtype_decode(TG_F4E2M1, 15) == -6);
    assert_true(dtype_decode(TG_I4, 8) == -8);
}

static void integers_wrap_and_round_once(void **state)
{
    (void)state;
    assert_int_equal(dtype_convert(TG_I8, TG_U32, 0xff), UINT32_MAX);
    assert_int_equal(dtype_convert(TG_U8, TG_I32, 0xff), 255);
    assert_int_equal(dtype_convert(TG_I32, TG_I4, 0x19), 9);
    assert_int_equal(dtype_convert(TG_I32, TG_BOOL, 256), 1);
    assert_true(dtype_lowest(TG_I64) == INT64_MIN && dtype_highest(TG_U64) == UINT64_MAX);
    // By way of a double, this would fall on a tie and round down.
    uint64_t above_tie = (UINT64_C(1) << 60) + (UINT64_C(1) << 36) + 1;
    assert_true(dtype_decode(TG_F32, dtype_convert(TG_U64, TG_F32, above_tie)) == 0x1p60 + 0x1p37);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_round_trip),
        cmocka_unit_test(known_values_encode),
        cmocka_unit_test(narrow_floats_round_to_nearest_even),
        cmocka_unit_test(special_values_decode),
        cmocka_unit_test(integers_wrap_and_round_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
