// What a launch accepts and refuses, and that a refusal writes nothing.
#include "kernels.tile.h"
#include "launch/support.h"

static tg_tensor floats(int64_t count, double value)
{
    return TENSOR(tg_full(TG_F32, TG_SHAPE(count), value));
}

static tg_tensor integers(tg_shape shape)
{
    return TENSOR(tg_full(TG_I32, shape, -1));
}

static tg_kernel kernel_named(const char *name)
{
    return KEEP(tg_kernel, tg_module_kernel(KEEP(tg_module, kernels_module()), name));
}

static void wrong_types_ranks_and_extents_are_refused(void **state)
{
    (void)state;
    tg_tensor z = floats(8, 5), x = floats(8, 1), halves = TENSOR(tg_ones(TG_F16, TG_SHAPE(8)));
    EXPECT_REFUSAL(add(tg_mut(z), x, halves), "'y' must have element type f32, but has f16");
    EXPECT_REFUSAL(scale(tg_mut(z), halves, 2), "'x' has T = f16, but 'y' has T = f32");
    EXPECT_REFUSAL(add(tg_mut(z), TENSOR(tg_reshape(x, TG_SHAPE(2, 4))), x),
                   "'x' must have rank 1, but has rank 2");
    EXPECT_REFUSAL(add(tg_mut(z), x, floats(9, 1)), "'y' has N = 9 on axis 0, but 'z' has N = 8");
    EXPECT_REFUSAL(take_row(tg_mut(z), TENSOR(tg_ones(TG_F32, TG_SHAPE(2, 4))), 0),
                   "'x' has C = 4, but 'y' has C = 8");
    EXPECT_REFUSAL(flatten(tg_mut(z), TENSOR(tg_ones(TG_F32, TG_SHAPE(2, 5)))), "'x'");
    EXPECT_VALUES(z, 5);
}

static void a_refusal_stops_the_whole_op(void **state)
{
    (void)state;
    tg_tensor z = floats(8, 5), x = floats(8, 1);
    EXPECT_REFUSAL(tg_then(add(tg_mut(z), x, x), add(tg_mut(z), x, floats(9, 1))), "'y'");
    EXPECT_VALUES(z, 5);
}

static void an_output_may_not_alias(void **state)
{
    (void)state;
    tg_tensor y = floats(8, 5), x = floats(8, 1), view = TENSOR(tg_reshape(y, TG_SHAPE(2, 4)));
    EXPECT_REFUSAL(flatten(tg_mut(y), view), "'y'");
    tg_argument arguments[] = {tg_pieces_argument(tg_mut(y)), tg_tensor_argument(view)};
    EXPECT_REFUSAL(tg_launch(kernel_named("flatten"), arguments, 2), "'x'");
    EXPECT_FAILURE(tg_check(tg_capture(flatten(tg_mut(y), view))), TG_INVALID, "'y'");
    EXPECT_FAILURE(tg_wait(KEEP(tg_future, tg_async(flatten(tg_mut(y), view)))), TG_INVALID, "'y'");

    tg_tensor repeated = TENSOR(tg_strided(y, 0, TG_SHAPE(8), (int64_t[]){0}));
    EXPECT_REFUSAL(add(tg_mut(repeated), x, x), "'z'");
    EXPECT_REFUSAL(add(tg_mut(TENSOR(tg_read_only(y))), x, x), "'z'");
    EXPECT_VALUES(y, 5);
}

static void a_transposed_view_keeps_its_bounds(void **state)
{
    (void)state;
    tg_tensor x = TENSOR(tg_reshape(TENSOR(tg_arange(TG_F32, 0, 1024, 1)), TG_SHAPE(64, 16)));
    tg_tensor transposed = TENSOR(tg_permute(x, TG_SHAPE(1, 0))), y = floats(64, -1);
    EXPECT_FAILURE(tg_sync(take_row(tg_mut(y), transposed, 20)), TG_CHECK_FAILED, "kernels.tile:");
    EXPECT_VALUES(y, -1);
    EXPECT_OK(tg_sync(take_row(tg_mut(y), transposed, 15)));
    const double *values = values_of(y);
    for (int i = 0; i < 64; i++)
        assert_true(values[i] == 16 * i + 15);
}

static void an_edge_tile_does_not_spill(void **state)
{
    (void)state;
    tg_tensor whole = TENSOR(tg_zeros(TG_F32, TG_SHAPE(160, 160)));
    tg_tensor part = TENSOR(tg_slice(TENSOR(tg_slice(whole, 0, 4, 104)), 1, 8, 108));
    EXPECT_OK(tg_sync(paint(tg_partition(part, TG_SHAPE(64, 64)), 1)));
    const double *values = values_of(whole);
    for (int row = 0; row < 160; row++)
        for (int column = 0; column < 160; column++)
            assert_true(values[row * 160 + column] ==
                        (row >= 4 && row < 104 && column >= 8 && column < 108));
}

static void alignment_is_never_assumed(void **state)
{
    (void)state;
    tg_tensor x = TENSOR(tg_arange(TG_F32, 0, 300, 1));
    for (int start = 0; start < 2; start++) {
        tg_tensor y = floats(300, -1);
        EXPECT_OK(tg_sync(scale(tg_mut(TENSOR(tg_slice(y, 0, start, start + 256))),
                                TENSOR(tg_slice(x, 0, start, start + 256)), 2)));
        const double *values = values_of(y);
        for (int i = 0; i < 300; i++)
            assert_true(values[i] == (i >= start && i < start + 256 ? 2 * i : -1));
    }
}

static void inputs_may_have_any_strides(void **state)
{
    (void)state;
    tg_tensor x = TENSOR(tg_arange(TG_F32, 0, 8, 1)), z = floats(4, -1);
    tg_tensor backward = TENSOR(tg_strided(x, 7, TG_SHAPE(4), (int64_t[]){-2}));
    tg_tensor repeated = TENSOR(tg_strided(x, 3, TG_SHAPE(4), (int64_t[]){0}));
    EXPECT_OK(tg_sync(add(tg_mut(z), backward, repeated)));
    EXPECT_VALUES(z, 10, 8, 6, 4);
}

static void partitions_must_match_the_kernel(void **state)
{
    (void)state;
    tg_tensor z = floats(8, 5), x = floats(8, 1), y = integers(TG_SHAPE(2, 4));
    EXPECT_REFUSAL(add(tg_partition(z, TG_SHAPE(2, 4)), x, x), "partition has rank 2");
    EXPECT_REFUSAL(add(tg_partition(z, TG_SHAPE(0)), x, x), "'z' has size 0");
    EXPECT_REFUSAL(tg_generic(add(tg_partition(z, TG_SHAPE(4)), x, x), "B", 8),
                   "'z' has B = 4, but the launch gives B = 8");
    EXPECT_REFUSAL(rows(tg_partition(y, TG_SHAPE(2, 4))), "pieces have size 1");
    EXPECT_REFUSAL(rows(tg_partition(y, TG_SHAPE(1, 2))), "axis 1 of 'y' whole");
    EXPECT_REFUSAL(pair(tg_mut(integers(TG_SHAPE(8))), tg_mut(integers(TG_SHAPE(17)))),
                   "'b' has 3 pieces on axis 0 of the grid, but 'a' has 2");
    EXPECT_VALUES(y, -1);
    EXPECT_OK(tg_sync(rows(tg_partition(y, TG_SHAPE(1, 4)))));
    EXPECT_VALUES(y, 0, 0, 0, 0, 1);
}

static void the_last_piece_counts_toward_the_limit(void **state)
{
    (void)state;
    tg_argument longest = tg_like_argument(TG_F32, TG_SHAPE(INT32_MAX));
    tg_op op = tg_launch(kernel_named("add"), (tg_argument[]){longest, longest, longest}, 3);
    EXPECT_FAILURE(tg_warm_up(&op, 1), TG_INVALID, "last piece of 'z'");
}

static void a_grid_may_be_a_prefix_or_empty(void **state)
{
    (void)state;
    tg_tensor y = integers(TG_SHAPE(3, 4));
    EXPECT_REFUSAL(tg_grid(rows(tg_mut(y)), TG_SHAPE(4)), "'y' has only 3 pieces");
    EXPECT_REFUSAL(tg_grid(rows(tg_mut(y)), TG_SHAPE(1, 1)), "grid has rank 2");
    EXPECT_REFUSAL(tg_grid(rows(tg_mut(y)), TG_SHAPE(-1)), "-1 programs");
    EXPECT_OK(tg_sync(tg_grid(rows(tg_mut(y)), TG_SHAPE(0))));
    EXPECT_OK(tg_sync(add(tg_mut(floats(0, 0)), floats(0, 0), floats(0, 0))));
    EXPECT_VALUES(y, -1);
    EXPECT_OK(tg_sync(tg_grid(rows(tg_mut(y)), TG_SHAPE(2))));
    EXPECT_VALUES(y, 0, 0, 0, 0, 1, 1, 1, 1, -1);
}

static void a_module_variable_outlives_its_launches(void **state)
{
    (void)state;
    tg_module module = KEEP(tg_module, kernels_module());
    EXPECT_REFUSAL(visit(), "tg_grid");
    EXPECT_REFUSAL(tg_grid(visit(), TG_SHAPE(INT32_MAX, INT32_MAX, INT32_MAX)), "2^63");
    EXPECT_OK(tg_sync(tg_then(tg_grid(visit(), TG_SHAPE(3, 5)), tg_grid(visit(), TG_SHAPE(7)))));
    int64_t visits = 0;
    EXPECT_OK(
        tg_sync(tg_read(TENSOR(tg_module_variable(module, "visits")), &visits, sizeof visits)));
    assert_int_equal(visits, (INT64_C(1) << 53) + 1 + 22);
    EXPECT_FAILURE(tg_check(tg_module_variable(module, "calls")), TG_INVALID, "'calls'");
}

static void scalars_arrive_exactly_or_are_refused(void **state)
{
    (void)state;
    tg_tensor y = TENSOR(tg_zeros(TG_F64, TG_SHAPE(6)));
    EXPECT_OK(tg_sync(scalars(tg_mut(y), true, -128, 255, UINT64_C(1) << 63, 2049, 0.1F)));
    EXPECT_VALUES(y, 1, -128, 255, 0x1p63, 2048, 0.1F);

    const struct {
        int index;
        tg_argument argument;
        const char *message;
    } cases[] = {
        {1, tg_signed_argument(2), "'a' has type bool, which cannot hold 2"},
        {2, tg_signed_argument(-129), "'b' has type i8, which cannot hold -129"},
        {4, tg_signed_argument(-1), "'d' has type u64, which cannot hold -1"},
        {3, tg_real_argument(1), "'c' is a scalar of type u8, but was given a real"},
        {5, tg_tensor_argument(floats(1, 0)),
         "'e' is a scalar of type f16, but was given a tensor"},
        {0, tg_tensor_argument(y), "'y' is `mut`"},
        {0, tg_signed_argument(0), "'y' takes a tensor"},
        {6, {0}, "'f' is of no known kind"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        tg_argument arguments[7] = {tg_pieces_argument(tg_mut(y))};
        for (int k = 1; k < 7; k++)
            arguments[k] = tg_signed_argument(0);
        arguments[cases[i].index] = cases[i].argument;
        EXPECT_REFUSAL(tg_launch(kernel_named("scalars"), arguments, 7), cases[i].message);
    }
    EXPECT_REFUSAL(tg_launch(kernel_named("scalars"), NULL, 0), "takes 7 arguments");
}

static void generics_are_given_or_defaulted(void **state)
{
    (void)state;
    tg_tensor y = integers(TG_SHAPE(3));
    EXPECT_REFUSAL(generics(tg_mut(y), 1), "'A' has no value");
    EXPECT_REFUSAL(tg_generic(generics(tg_mut(y), 1), "Z", 1), "no generic 'Z'");
    EXPECT_REFUSAL(tg_generic(generics(tg_mut(y), 1), "T", 1), "'T' takes a type");
    EXPECT_REFUSAL(tg_generic(generics(tg_mut(y), 1), "FLAG", 2), "cannot hold 2");
    EXPECT_REFUSAL(tg_generic(generics(tg_mut(y), 40000), "A", 1), "i16, which cannot hold 40000");
    EXPECT_REFUSAL(tg_generic(tg_nothing(), "A", 1), "tg_generic");
    EXPECT_OK(tg_sync(tg_generic(generics(tg_mut(y), -300), "A", 7)));
    EXPECT_VALUES(y, 7, 2, -300);
    tg_op op = tg_generic(tg_generic(generics(tg_mut(y), 2.5), "A", 7), "FLAG", true);
    EXPECT_OK(tg_sync(tg_generic_type(op, "T", TG_F64)));
    EXPECT_VALUES(y, -7, 8, 2);
}

static void hints_are_checked_and_change_no_result(void **state)
{
    (void)state;
    tg_tensor z = floats(100000, 0), x = floats(100000, 1);
    EXPECT_REFUSAL(tg_hint(add(tg_mut(z), x, x), "wraps", 4), "no hint 'wraps'");
    EXPECT_REFUSAL(tg_hint(add(tg_mut(z), x, x), "sm_80::warps", 3), "power of two");
    tg_op op = tg_hint(tg_hint(add(tg_mut(z), x, x), "persistent", 1), "sm_90::occupancy", 2);
    EXPECT_OK(tg_sync(op));
    EXPECT_VALUES(z, 2);
}

static void the_device_survives_a_failed_check(void **state)
{
    (void)state;
    tg_tensor y = floats(1, 0), x = floats(4, 3), index = integers(TG_SHAPE(1));
    EXPECT_FAILURE(tg_sync(look_up(tg_mut(y), x, index)), TG_CHECK_FAILED, "kernels.tile:");
    EXPECT_OK(tg_sync(tg_then(tg_fill(index, 3), look_up(tg_mut(y), x, index))));
    EXPECT_VALUES(y, 3);
}

static void an_earlier_pass_excuses_no_other_launch(void **state)
{
    (void)state;
    tg_tensor y = floats(5, 0);
    for (int round = 0; round < 2; round++) {
        for (int extent = 3; extent < 8; extent++) {
            tg_tensor x = floats(extent, 1);
            for (int offset = -1; offset < 6; offset++) {
                for (int programs = 1; programs <= 5; programs++) {
                    tg_op op = tg_grid(from_offset(tg_mut(y), x, offset), TG_SHAPE(programs));
                    bool fits = offset >= 0 && offset + programs <= extent;
                    EXPECT_FAILURE(tg_submit(op), fits ? TG_OK : TG_CHECK_FAILED, "kernels.tile:");
                }
            }
        }
    }
    EXPECT_VALUES(y, 1);
}

static void rebinding_repeats_the_checks(void **state)
{
    (void)state;
    tg_tensor x = TENSOR(tg_eye(TG_F32, 2, 2)), y = floats(2, -1);
    tg_graph graph = KEEP(tg_graph, tg_capture(take_row(tg_mut(y), x, 0)));
    EXPECT_FAILURE(tg_rebind_integer(graph, "row", -1), TG_CHECK_FAILED, "kernels.tile:");
    EXPECT_OK(tg_sync(tg_replay(graph)));
    EXPECT_VALUES(y, 1, 0);
    EXPECT_OK(tg_rebind_integer(graph, "take_row.row", 1));
    EXPECT_OK(tg_sync(tg_replay(graph)));
    EXPECT_VALUES(y, 0, 1);
}

static void a_module_variable_is_rebound_only_to_its_own_shape(void **state)
{
    (void)state;
    tg_module module =
        KEEP(tg_module,
             tg_module_compile("atomic f32 table[3]; kernel void k() { table[:] += 1; }", NULL));
    tg_op launch = tg_launch(KEEP(tg_kernel, tg_module_kernel(module, "k")), NULL, 0);
    tg_graph graph = KEEP(tg_graph, tg_capture(tg_grid(launch, TG_SHAPE(1))));
    tg_tensor table = TENSOR(tg_module_variable(module, "table"));
    tg_tensor whole = TENSOR(tg_zeros(TG_F32, TG_SHAPE(6)));
    EXPECT_FAILURE(tg_rebind_tensor(graph, table, TENSOR(tg_slice(whole, 0, 0, 2))), TG_INVALID,
                   "'table' has extent 3 on axis 0, but its tensor has 2");
    EXPECT_FAILURE(tg_rebind_tensor(graph, table, whole), TG_INVALID, "its tensor has 6");
    EXPECT_OK(tg_rebind_tensor(graph, table, TENSOR(tg_slice(whole, 0, 0, 3))));
    EXPECT_OK(tg_sync(tg_replay(graph)));
    EXPECT_VALUES(whole, 1, 1, 1, 0);
}

static void rebinding_keeps_code_that_assumes_less(void **state)
{
    (void)state;
    tg_tensor y = floats(64, 0), aligned = floats(64, 3);
    tg_tensor shifted = TENSOR(tg_slice(floats(65, 4), 0, 1, 65));
    tg_graph general = KEEP(tg_graph, tg_capture(scale(tg_mut(y), shifted, 2)));
    EXPECT_OK(tg_rebind_tensor(general, shifted, aligned));
    EXPECT_OK(tg_sync(tg_replay(general)));
    EXPECT_VALUES(y, 6);
    tg_graph special = KEEP(tg_graph, tg_capture(scale(tg_mut(y), aligned, 2)));
    EXPECT_FAILURE(tg_rebind_tensor(special, aligned, shifted), TG_INVALID,
                   "scale: its code assumes that the address of 'x' is a multiple of 16 bytes, "
                   "so node 0 would need another specialisation");
}

static void rebinding_may_lose_an_alignment_to_8_bytes(void **state)
{
    (void)state;
    tg_tensor y = TENSOR(tg_zeros(TG_F16, TG_SHAPE(64))), all = TENSOR(tg_arange(TG_F16, 0, 80, 1));
    tg_tensor x = TENSOR(tg_slice(all, 0, 4, 68));
    tg_graph graph = KEEP(tg_graph, tg_capture(scale(tg_mut(y), x, 2)));
    for (const int *start = (int[]){8, 12, 2, 1, 4, 0}; *start; start++) {
        tg_tensor next = TENSOR(tg_slice(all, 0, *start, *start + 64));
        EXPECT_OK(tg_rebind_tensor(graph, x, next));
        EXPECT_OK(tg_sync(tg_replay(graph)));
        assert_true(values_of(y)[0] == 2 * *start && values_of(y)[63] == 2 * (*start + 63));
        x = next;
    }
}

static void pointers_need_the_unsafe_launcher_and_may_overlap(void **state)
{
    (void)state;
    tg_tensor x = TENSOR(tg_arange(TG_F32, 1, 3, 1));
    tg_argument arguments[] = {tg_tensor_argument(x), tg_tensor_argument(x)};
    EXPECT_REFUSAL(tg_launch(kernel_named("shift"), arguments, 2), "tg_launch_unsafe");
    EXPECT_REFUSAL(tg_grid(shift_unsafe(TENSOR(tg_read_only(x)), x), TG_SHAPE(1)), "'to'");
    EXPECT_OK(tg_sync(tg_grid(tg_launch_unsafe(kernel_named("shift"), arguments, 2), TG_SHAPE(1))));
    EXPECT_VALUES(x, 2, 2);
}

static void bad_handles_name_their_parameter(void **state)
{
    (void)state;
    tg_tensor z = floats(8, 5), x = floats(8, 1), gone = tg_ones(TG_F32, TG_SHAPE(8));
    tg_release(gone);
    EXPECT_REFUSAL(add(tg_mut(z), x, gone), "'y'");
    EXPECT_REFUSAL(add(tg_mut(z), tg_ones(TG_F32, TG_SHAPE(-1)), x), "'x'");
    tg_argument like = tg_like_argument(TG_F32, TG_SHAPE(8));
    EXPECT_REFUSAL(tg_launch(kernel_named("add"), (tg_argument[]){like, like, like}, 3), "not run");
    EXPECT_VALUES(z, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(wrong_types_ranks_and_extents_are_refused),
        TEST(a_refusal_stops_the_whole_op),
        TEST(an_output_may_not_alias),
        TEST(a_transposed_view_keeps_its_bounds),
        TEST(an_edge_tile_does_not_spill),
        TEST(alignment_is_never_assumed),
        TEST(inputs_may_have_any_strides),
        TEST(partitions_must_match_the_kernel),
        TEST(the_last_piece_counts_toward_the_limit),
        TEST(a_grid_may_be_a_prefix_or_empty),
        TEST(a_module_variable_outlives_its_launches),
        TEST(scalars_arrive_exactly_or_are_refused),
        TEST(generics_are_given_or_defaulted),
        TEST(hints_are_checked_and_change_no_result),
        TEST(the_device_survives_a_failed_check),
        TEST(an_earlier_pass_excuses_no_other_launch),
        TEST(rebinding_repeats_the_checks),
        TEST(a_module_variable_is_rebound_only_to_its_own_shape),
        TEST(rebinding_keeps_code_that_assumes_less),
        TEST(rebinding_may_lose_an_alignment_to_8_bytes),
        TEST(pointers_need_the_unsafe_launcher_and_may_overlap),
        TEST(bad_handles_name_their_parameter),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
