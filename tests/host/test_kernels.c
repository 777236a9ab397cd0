// The ownership rules, as launches of real kernels meet them.
#include "kernels.tile.h"
#include "support.h"

// The op must be refused by each of the three routes.
#define assert_always_refused(op, text)                           \
    do {                                                          \
        assert_refused(tg_sync(op), text);                        \
        assert_refused(tg_wait(tg_async(op)), text);              \
        assert_refused(tg_sync(tg_replay(tg_capture(op))), text); \
    } while (0)

static tg_tensor matrix(tg_tensor tensor, int64_t columns)
{
    return keep(tg_reshape(tensor, TG_SHAPE(-1, columns)));
}

static void a_transposed_view_has_its_own_extents(void **state)
{
    (void)state;
    tg_tensor x = keep(tg_permute(matrix(counting(1024), 16), TG_SHAPE(1, 0)));
    tg_tensor z = filled(64, -1);
    assert_fails(tg_sync(take_row(tg_mut(z), x, 20)), TG_CHECK_FAILED, "20");
    assert_holds(keep(tg_slice(z, 0, 0, 2)), -1, -1);
    assert_ok(tg_sync(take_row(tg_mut(z), x, 15)));
    assert_holds(keep(tg_slice(z, 0, 62, 64)), 1007, 1023);
}

static void an_edge_tile_does_not_spill(void **state)
{
    (void)state;
    static int32_t found[140][140];
    tg_tensor all = matrix(filled(140L * 140, 7), 140);
    tg_tensor inner = keep(tg_slice(keep(tg_slice(all, 0, 4, 104)), 1, 4, 104));
    assert_ok(tg_sync(tg_then(paint(tg_partition(inner, TG_SHAPE(64, 64)), 1),
                              tg_read(all, found, sizeof found))));
    for (int i = 0; i < 140; i++)
        for (int j = 0; j < 140; j++)
            assert_int_equal(found[i][j], i >= 4 && i < 104 && j >= 4 && j < 104 ? 1 : 7);
}

static void inputs_may_be_freed_in_flight(void **state)
{
    (void)state;
    tg_tensor z = filled(3, 0);
    tg_tensor x = tg_full(TG_I32, TG_SHAPE(3), 1);
    assert_ok(tg_sync(step(tg_mut(z), x, 0)));
    tg_release(tg_async(tg_then(gate(), step(tg_mut(z), x, 0))));
    tg_release(x);
    tg_tensor successor = filled(3, 8);
    gate_open();
    assert_holds(successor, 8, 8, 8);
    assert_holds(z, 4, 4, 4);
}

static void a_graph_keeps_its_inputs(void **state)
{
    (void)state;
    tg_tensor z = filled(2, 0);
    tg_tensor x = tg_full(TG_I32, TG_SHAPE(2), 1);
    tg_graph graph = KEEP(tg_graph, tg_capture(step(tg_mut(z), x, 0)));
    tg_release(x);
    filled(2, 8);
    assert_ok(tg_sync(tg_then(tg_replay(graph), tg_replay(graph))));
    assert_holds(z, 4, 4);
}

static void an_output_may_not_alias_an_input(void **state)
{
    (void)state;
    tg_tensor z = counting(8);
    tg_tensor repeated = keep(tg_broadcast(filled(1, 0), TG_SHAPE(8)));
    assert_always_refused(pick(tg_mut(z), z, 0), "'z'");
    assert_always_refused(take_row(tg_mut(z), matrix(z, 4), 0), "overlaps 'x'");
    assert_always_refused(step(tg_mut(repeated), z, 0), "overlap itself");
    assert_always_refused(step(tg_mut(keep(tg_read_only(z))), repeated, 0), "read-only");
    assert_always_refused(tally(z, filled(8, 0), z), "overlaps 'x'");
    assert_always_refused(tally(keep(tg_read_only(z)), z, repeated), "read-only");
    assert_holds(z, 0, 1, 2, 3, 4, 5, 6, 7);
}

static void disjoint_slices_and_shared_atomics_are_accepted(void **state)
{
    (void)state;
    tg_tensor all = counting(6);
    tg_tensor pairs = matrix(all, 2);
    assert_ok(tg_sync(step(tg_mut(keep(tg_select(pairs, 1, 0))), keep(tg_select(pairs, 1, 1)), 0)));
    assert_holds(all, 1, 1, 9, 3, 17, 5);
    tg_tensor sums = filled(2, 0);
    assert_ok(tg_sync(tally(sums, sums, filled(2, 3))));
    assert_holds(sums, 6, 6);
}

static void a_buffer_imported_twice_is_refused(void **state)
{
    (void)state;
    tg_tensor_info info = describe(filled(4, 0));
    tg_foreign_memory memory = {.device = info.device, .data = info.data, .size = info.size};
    tg_tensor one = keep(tg_borrow(&memory, TG_I32, TG_SHAPE(4), NULL));
    tg_tensor other = keep(tg_borrow(&memory, TG_I32, TG_SHAPE(4), NULL));
    assert_always_refused(step(tg_mut(one), other, 0), "overlaps 'x'");
}

static void a_refused_launch_stops_its_whole_op(void **state)
{
    (void)state;
    tg_tensor z = filled(2, 1);
    tg_tensor halves = keep(tg_zeros(TG_F16, TG_SHAPE(2)));
    assert_always_refused(tg_then(tg_fill(z, 0), step(tg_mut(z), halves, 0)), "'x'");
    assert_ok(tg_device_use(tg_device_cpu(1)));
    assert_always_refused(step(tg_mut(z), filled(2, 0), 0), "another device");
    assert_holds(z, 1, 1);
}

static void alignment_is_not_assumed(void **state)
{
    (void)state;
    tg_tensor x = counting(129);
    for (int start = 0; start < 2; start++) {
        int32_t found[128];
        tg_tensor z = filled(128, 0);
        tg_op op = step(tg_mut(z), keep(tg_slice(x, 0, start, start + 128)), 0);
        assert_ok(tg_sync(tg_then(op, tg_read(z, found, sizeof found))));
        for (int i = 0; i < 128; i++)
            assert_int_equal(found[i], start + i);
    }
}

static void only_a_true_repeat_skips_its_checks(void **state)
{
    (void)state;
    tg_tensor z = filled(1, -1);
    tg_tensor x = counting(64);
    for (int i = 0; i < 6; i++) {
        assert_ok(tg_sync(pick(tg_mut(z), x, i / 2)));
        assert_holds(z, i / 2);
        assert_fails(tg_sync(pick(tg_mut(z), x, 64)), TG_CHECK_FAILED, "64");
    }
    // Each view takes the place in memory of the one before.
    for (int extent = 64; extent > 0; extent--) {
        tg_tensor view = tg_slice(x, 0, 0, extent);
        assert_int_equal(tg_sync(pick(tg_mut(z), view, 32)), extent > 32 ? TG_OK : TG_CHECK_FAILED);
        tg_release(view);
    }
}

static void a_repeat_on_other_memory_is_still_judged_by_address(void **state)
{
    (void)state;
    tg_tensor all = counting(16);
    tg_tensor quarters[4];
    for (int i = 0; i < 4; i++)
        quarters[i] = keep(tg_slice(all, 0, 4L * i, 4L * i + 4));
    assert_ok(tg_submit(step(tg_mut(quarters[0]), quarters[1], 0)));
    assert_ok(tg_submit(step(tg_mut(quarters[2]), quarters[3], 0)));
    assert_refused(tg_submit(step(tg_mut(quarters[1]), quarters[1], 0)), "overlaps 'x'");
    assert_refused(tg_submit(step(tg_mut(keep(tg_read_only(quarters[1]))), quarters[0], 0)),
                   "read-only");
    assert_holds(all, 4, 8, 12, 16, 4, 5, 6, 7, 36, 40, 44, 48, 12, 13, 14, 15);
}

static void a_check_of_an_address_is_never_skipped(void **state)
{
    (void)state;
    tg_tensor all = filled(8, 0);
    tg_tensor first = keep(tg_slice(all, 0, 0, 4)), second = keep(tg_slice(all, 0, 4, 8));
    assert_ok(tg_sync(tg_grid(on_a_line_unsafe(first), TG_SHAPE(1))));
    assert_fails(tg_sync(tg_grid(on_a_line_unsafe(second), TG_SHAPE(1))), TG_CHECK_FAILED, "64");
}

// More forms than are remembered, so each is forgotten and its place reused.
static void forms_are_never_confused(void **state)
{
    (void)state;
    tg_tensor z = filled(1, -1);
    tg_tensor x = counting(1024);
    for (int round = 0; round < 2; round++) {
        for (int64_t stride = 1; stride < 600; stride += 1 + round) {
            tg_tensor view = tg_strided(x, 0, TG_SHAPE(2), &stride);
            assert_ok(tg_submit(pick(tg_mut(z), view, 1)));
            tg_release(view);
            assert_holds(z, (int32_t)stride);
        }
    }
}

static void a_repeat_has_the_same_modifiers(void **state)
{
    (void)state;
    tg_tensor all = filled(4, 0);
    tg_tensor z = matrix(all, 2);
    for (int round = 0; round < 2; round++) {
        assert_ok(tg_submit(paint(tg_partition(z, TG_SHAPE(1, 2)), 1)));
        assert_holds(all, 1, 1, 1, 1);
        assert_ok(tg_submit(tg_fill(all, 0)));
        assert_ok(tg_submit(tg_grid(paint(tg_partition(z, TG_SHAPE(1, 2)), 1), TG_SHAPE(1, 1))));
        assert_holds(all, 1, 1, 0, 0);
        assert_ok(tg_submit(tg_grid(paint(tg_partition(z, TG_SHAPE(2, 1)), 1), TG_SHAPE(1, 1))));
        assert_holds(all, 1, 1, 1, 0);
        assert_refused(tg_submit(tg_generic(paint(tg_partition(z, TG_SHAPE(1, 2)), 1), "BM", 2)),
                       "BM");
    }
}

static void a_shared_launch_that_is_submitted_twice_runs_once(void **state)
{
    (void)state;
    tg_tensor z = filled(1, 1);
    tg_op op = step(tg_mut(z), filled(1, 0), 0);
    tg_op again = tg_share(op);
    assert_ok(tg_submit(op));
    assert_refused(tg_submit(tg_hint(tg_share(again), "warps", 4)), "shared");
    assert_ok(tg_submit(again));
    assert_holds(z, 3);
}

static void a_rebound_graph_repeats_its_checks(void **state)
{
    (void)state;
    tg_tensor z = filled(1, -1);
    tg_tensor x = counting(64);
    tg_graph graph = KEEP(tg_graph, tg_capture(pick(tg_mut(z), x, 0)));
    assert_fails(tg_rebind_integer(graph, "j", -1), TG_CHECK_FAILED, "-1");
    assert_refused(tg_rebind_real(graph, "j", 0.5), "'j'");
    assert_ok(tg_sync(tg_replay(graph)));
    assert_holds(z, 0);
    assert_ok(tg_rebind_integer(graph, "pick.j", 48));
    assert_ok(tg_sync(tg_replay(graph)));
    assert_holds(z, 48);
    assert_fails(tg_rebind_tensor(graph, x, counting(32)), TG_CHECK_FAILED, "48");
    assert_refused(tg_rebind_tensor(graph, x, keep(tg_select(matrix(counting(128), 2), 1, 0))),
                   "another specialisation");
}

static void a_failed_check_blames_only_its_op(void **state)
{
    (void)state;
    tg_tensor x = counting(4);
    tg_tensor z = filled(2, 0);
    tg_tensor indices = filled(2, 0);
    tg_graph graph = KEEP(tg_graph, tg_capture(look_up(tg_mut(z), x, indices)));
    tg_future futures[6];
    for (int i = 0; i < COUNT_OF(futures); i++) {
        tg_op op = i < 3 ? look_up(tg_mut(z), x, indices) : tg_replay(graph);
        futures[i] =
            KEEP(tg_future, tg_async(tg_then(tg_fill(indices, i % 3 == 1 ? 900 + i : 3), op)));
    }
    assert_ok(tg_wait(futures[5]));
    assert_fails(tg_wait(futures[4]), TG_CHECK_FAILED, "904");
    assert_ok(tg_wait(futures[3]));
    assert_ok(tg_wait(futures[2]));
    assert_fails(tg_wait(futures[1]), TG_CHECK_FAILED, "901");
    assert_ok(tg_wait(futures[0]));
    assert_holds(z, 3, 3);
}

static void strided_views_are_read_written_and_filled(void **state)
{
    (void)state;
    tg_tensor all = counting(6);
    tg_tensor columns = keep(tg_permute(matrix(all, 3), TG_SHAPE(1, 0)));
    assert_holds(columns, 0, 3, 1, 4, 2, 5);
    assert_holds(keep(tg_strided(all, 5, TG_SHAPE(3), (int64_t[]){-2})), 5, 3, 1);
    assert_ok(tg_sync(tg_write(columns, (int32_t[]){1, 2, 3, 4, 5, 6}, 24)));
    assert_ok(tg_sync(tg_fill(keep(tg_select(columns, 0, 1)), 0)));
    assert_holds(all, 1, 0, 5, 2, 0, 6);
}

static void labels_name_parts_in_errors(void **state)
{
    (void)state;
    tg_tensor z = filled(1, 0), x = counting(4), wrong = filled(1, 9);
    assert_fails(tg_sync(tg_label(pick(tg_mut(z), x, 4), "loss")), TG_CHECK_FAILED, "loss: ");
    assert_refused(tg_sync(tg_label(tg_copy(z, x), "batch")), "batch: tg_copy");
    tg_op parts = tg_then(tg_fill(z, 0), tg_label(look_up(tg_mut(z), x, wrong), "inner"));
    tg_op both = tg_label(parts, "outer");
    tg_graph graph = KEEP(tg_graph, tg_capture(both));
    assert_fails(tg_sync(tg_replay(graph)), TG_CHECK_FAILED, "inner: ");
    assert_fails(tg_sync(tg_label(look_up(tg_mut(z), x, wrong), "eager")), TG_CHECK_FAILED,
                 "eager: ");
    assert_refused(tg_rebind_tensor(graph, z, keep(tg_read_only(wrong))), "outer: ");
    assert_refused(tg_sync(tg_label(tg_fill(z, 0), "")), "from 1 to 127 bytes");
}

static void a_label_picks_one_launch_to_rebind(void **state)
{
    (void)state;
    tg_tensor a = filled(1, 0), b = filled(1, 0), x = counting(4);
    tg_graph graph =
        KEEP(tg_graph, tg_capture(TG_CHAIN(tg_label(pick(tg_mut(a), x, 1), "layer.0"),
                                           tg_label(pick(tg_mut(b), x, 1), "layer.1"))));
    assert_ok(tg_rebind_integer(graph, "layer.1.j", 3));
    assert_ok(
        tg_rebind(graph, &(tg_binding){.from = x, .to = filled(4, 7), .label = "layer.0"}, 1));
    assert_ok(tg_sync(tg_replay(graph)));
    assert_holds(a, 7);
    assert_holds(b, 3);
    assert_refused(tg_rebind_integer(graph, "layer.j", 0), "scalar 'layer.j'");
    assert_refused(tg_rebind(graph, &(tg_binding){.from = x, .to = x, .label = "layer.0"}, 1),
                   "no part with the label 'layer.0' uses");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(a_transposed_view_has_its_own_extents),
        HOST_TEST(an_edge_tile_does_not_spill),
        HOST_TEST(inputs_may_be_freed_in_flight),
        HOST_TEST(a_graph_keeps_its_inputs),
        HOST_TEST(an_output_may_not_alias_an_input),
        HOST_TEST(disjoint_slices_and_shared_atomics_are_accepted),
        HOST_TEST(a_buffer_imported_twice_is_refused),
        HOST_TEST(a_refused_launch_stops_its_whole_op),
        HOST_TEST(alignment_is_not_assumed),
        HOST_TEST(only_a_true_repeat_skips_its_checks),
        HOST_TEST(a_repeat_on_other_memory_is_still_judged_by_address),
        HOST_TEST(a_check_of_an_address_is_never_skipped),
        HOST_TEST(forms_are_never_confused),
        HOST_TEST(a_repeat_has_the_same_modifiers),
        HOST_TEST(a_shared_launch_that_is_submitted_twice_runs_once),
        HOST_TEST(a_rebound_graph_repeats_its_checks),
        HOST_TEST(a_failed_check_blames_only_its_op),
        HOST_TEST(strided_views_are_read_written_and_filled),
        HOST_TEST(labels_name_parts_in_errors),
        HOST_TEST(a_label_picks_one_launch_to_rebind),
    };
    return RUN_ON_EVERY_DEVICE(tests);
}
