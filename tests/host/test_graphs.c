// Capturing, replaying and rebinding graphs of copies, fills and calls.
#include "support.h"

static tg_graph capture(tg_op op)
{
    return KEEP(tg_graph, tg_capture(op));
}

static void edges_come_from_reads_and_writes(void **state)
{
    (void)state;
    tg_tensor source = filled(2, 0);
    tg_tensor both = filled(4, 0);
    tg_tensor result = filled(4, 0);
    tg_op op = tg_fill(source, 3);
    op = tg_then(op, tg_copy(keep(tg_slice(both, 0, 0, 2)), source));
    op = tg_then(op, tg_copy(keep(tg_slice(both, 0, 2, 4)), source));
    op = tg_then(op, tg_copy(result, both));
    op = tg_then(op, tg_fill(source, 4));
    tg_graph graph = capture(op);
    tg_graph_info info;
    assert_ok(tg_graph_describe(graph, &info));
    assert_int_equal(info.nodes, 5);
    assert_int_equal(info.edges, 6);
    assert_int_equal(info.depth, 3);
    assert_holds(result, 0, 0, 0, 0);
    assert_ok(tg_wait(KEEP(tg_future, tg_async(tg_replay(graph)))));
    assert_holds(result, 3, 3, 3, 3);
    assert_holds(source, 4, 4);
    assert_refused(tg_sync(tg_join(tg_replay(graph), tg_fill(both, 0))), "conflict");
}

static void a_graph_outlives_its_buffers(void **state)
{
    (void)state;
    tg_tensor result = filled(2, 0);
    tg_tensor input = tg_full(TG_I32, TG_SHAPE(2), 5);
    tg_graph graph = tg_capture(tg_copy(result, input));
    tg_release(input);
    tg_tensor successor = filled(2, 8);
    tg_op replay = tg_replay(graph);
    tg_release(graph);
    assert_ok(tg_sync(replay));
    assert_holds(result, 5, 5);
    assert_holds(successor, 8, 8);
}

static void every_kind_of_fill_is_captured(void **state)
{
    (void)state;
    double found[3];
    tg_tensor x = keep(tg_zeros(TG_F64, TG_SHAPE(3)));
    tg_tensor half = keep(tg_zeros(TG_I16, TG_SHAPE(2)));
    tg_op op = tg_join(tg_fill(x, 0.1), tg_join(tg_fill(half, 1), tg_fill(filled(0, 0), 1)));
    assert_ok(tg_sync(tg_then(tg_replay(capture(op)), tg_read(x, found, sizeof found))));
    assert_true(found[0] == 0.1 && found[2] == 0.1);
    assert_holds(keep(tg_reinterpret(half, TG_I32)), 0x10001);
    assert_ok(tg_sync(tg_replay(capture(tg_nothing()))));
}

static void some_ops_cannot_be_captured(void **state)
{
    (void)state;
    int32_t value = 0;
    tg_tensor x = filled(1, 0);
    assert_refused(tg_check(tg_capture(tg_read(x, &value, 4))), "cannot be captured");
    assert_refused(tg_check(tg_capture(tg_write(x, &value, 4))), "cannot be captured");
    assert_refused(tg_check(tg_capture(tg_replay(capture(tg_fill(x, 1))))), "cannot be captured");
    tg_op shared = tg_fill(x, 1);
    assert_refused(tg_check(tg_capture(tg_share(shared))), "all its consumers");
    tg_op other_consumer = tg_share(shared);
    capture(tg_join(shared, other_consumer));
    assert_ok(tg_device_use(tg_device_cpu(1)));
    assert_refused(tg_sync(tg_replay(tg_capture(tg_copy(filled(1, 0), x)))), "one device");
}

// Doubles its host tensor's one element, and fails if that was 13.
static tg_status double_it(const tg_call_context *context)
{
    int32_t *value = context->tensors[0].data;
    *value *= 2;
    return *value == 26 ? TG_CHECK_FAILED : TG_OK;
}

static void host_tensors_and_calls_serve_in_graphs(void **state)
{
    (void)state;
    tg_tensor x = filled(1, 0);
    tg_tensor host = keep(tg_host_empty(TG_I32, TG_SHAPE(1)));
    tg_call call = {"double", double_it, .uses = &(tg_use){host, true}, .use_count = 1};
    tg_graph graph =
        capture(tg_then(tg_copy(host, x), tg_then(tg_host_call(&call), tg_copy(x, host))));
    tg_future replays[3];
    for (int i = 0; i < 3; i++)
        replays[i] = KEEP(tg_future, tg_async(tg_then(tg_fill(x, 12 + i), tg_replay(graph))));
    assert_ok(tg_wait(replays[2]));
    assert_fails(tg_wait(replays[1]), TG_CHECK_FAILED, "'double' failed");
    assert_ok(tg_wait(replays[0]));
    assert_int_equal(*(int32_t *)describe(host).data, 28);

    tg_tensor other = keep(tg_host_empty(TG_I32, TG_SHAPE(1)));
    assert_ok(tg_rebind_tensor(graph, host, other));
    assert_ok(tg_sync(tg_replay(graph)));
    assert_int_equal(*(int32_t *)describe(other).data, 56);
}

static void rebinding_moves_tensors_and_their_views(void **state)
{
    (void)state;
    tg_tensor a = counting(4);
    tg_tensor b = filled(4, 7);
    tg_tensor tail = filled(2, 0);
    tg_graph graph = capture(tg_then(tg_copy(tail, keep(tg_slice(a, 0, 2, 4))), tg_fill(b, 9)));
    tg_op stale = tg_replay(graph);
    tg_binding swap[] = {{TG_BIND_TENSOR, .from = a, .to = b},
                         {TG_BIND_TENSOR, .from = b, .to = a}};
    assert_ok(tg_rebind(graph, swap, 2));
    assert_refused(tg_sync(stale), "was rebound");
    assert_ok(tg_sync(tg_replay(graph)));
    assert_holds(tail, 7, 7);
    assert_holds(a, 9, 9, 9, 9);
}

static void rebinding_spares_replays_in_flight(void **state)
{
    (void)state;
    tg_tensor first = filled(1, 0);
    tg_tensor second = filled(1, 0);
    tg_graph graph = capture(tg_fill(first, 1));
    assert_ok(tg_sync(tg_then(tg_replay(graph), tg_fill(first, 0))));
    assert_ok(tg_submit(tg_then(gate(), tg_replay(graph))));
    assert_ok(tg_rebind_tensor(graph, first, second));
    gate_open();
    assert_holds(first, 1);
    assert_holds(second, 0);
}

// A GPU sets 8 bytes with two 2-D memset nodes.
static void a_fill_of_8_bytes_is_rebound(void **state)
{
    (void)state;
    tg_tensor first = filled(4, 0), second = filled(6, 0), copy = filled(4, 0);
    tg_tensor wide = keep(tg_reinterpret(first, TG_I64));
    tg_graph graph = capture(tg_then(tg_fill(wide, 5), tg_fill(copy, 1)));
    assert_ok(tg_submit(tg_replay(graph)));
    assert_ok(tg_rebind_tensor(graph, wide, keep(tg_reinterpret(second, TG_I64))));
    assert_ok(tg_rebind_tensor(graph, copy, first));
    assert_holds(first, 5, 0, 5, 0);
    assert_ok(tg_sync(tg_replay(graph)));
    assert_holds(second, 5, 0, 5, 0, 5, 0);
    assert_holds(first, 1, 1, 1, 1);
}

static void a_refused_rebinding_changes_nothing(void **state)
{
    (void)state;
    tg_tensor a = filled(2, 1);
    tg_tensor b = filled(2, 0);
    tg_tensor c = filled(2, 0);
    tg_graph graph = capture(tg_then(tg_copy(b, a), tg_fill(c, 2)));
    assert_refused(tg_rebind_tensor(graph, a, c), "no edge");
    assert_refused(tg_rebind_tensor(graph, a, b), "overlaps");
    assert_refused(tg_rebind_tensor(graph, a, filled(3, 0)), "i32[3]");
    assert_refused(tg_rebind_tensor(graph, c, keep(tg_zeros(TG_U8, TG_SHAPE(2)))),
                   "cannot replace");
    assert_refused(tg_rebind_tensor(graph, c, keep(tg_read_only(filled(2, 0)))), "read-only");
    assert_refused(tg_rebind_tensor(graph, c, filled(0, 0)), "empty");
    assert_refused(tg_rebind_tensor(graph, keep(tg_slice(c, 0, 0, 1)), filled(1, 0)),
                   "cannot follow");
    assert_refused(tg_rebind_tensor(graph, filled(2, 0), a), "does not use");
    assert_refused(tg_rebind_integer(graph, "n", 1), "scalar 'n'");
    assert_ok(tg_sync(tg_replay(graph)));
    assert_holds(b, 1, 1);
    assert_holds(c, 2, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(edges_come_from_reads_and_writes),
        HOST_TEST(a_graph_outlives_its_buffers),
        HOST_TEST(every_kind_of_fill_is_captured),
        HOST_TEST(some_ops_cannot_be_captured),
        HOST_TEST(host_tensors_and_calls_serve_in_graphs),
        HOST_TEST(rebinding_moves_tensors_and_their_views),
        HOST_TEST(rebinding_spares_replays_in_flight),
        HOST_TEST(a_fill_of_8_bytes_is_rebound),
        HOST_TEST(a_refused_rebinding_changes_nothing),
    };
    return RUN_ON_EVERY_DEVICE(tests);
}
