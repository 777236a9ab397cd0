// Composing and ordering ops, and waiting for them.
#include "support.h"

#include <poll.h>

static tg_stream new_stream(void)
{
    return KEEP(tg_stream, tg_stream_create(tg_device_current()));
}

static tg_status fail_call(void *unused)
{
    (void)unused;
    return TG_IO_ERROR;
}

static void ops_are_lazy_and_refused_whole(void **state)
{
    (void)state;
    tg_tensor x = counting(4);
    tg_release(tg_fill(x, 9));
    tg_op overlapping = tg_copy(keep(tg_slice(x, 0, 0, 2)), keep(tg_slice(x, 0, 1, 3)));
    assert_refused(tg_sync(tg_then(tg_fill(x, 9), overlapping)), "overlaps 'from'");
    assert_refused(tg_sync(tg_copy(x, filled(3, 0))), "i32[4], but 'from' is i32[3]");
    assert_refused(tg_sync(tg_write(x, "abc", 3)), "takes 16");
    assert_holds(x, 0, 1, 2, 3);
}

static void joining_a_conflict_is_an_error(void **state)
{
    (void)state;
    tg_tensor x = filled(4, 0);
    tg_tensor low = keep(tg_slice(x, 0, 0, 2));
    tg_tensor high = keep(tg_slice(x, 0, 2, 4));
    assert_ok(tg_sync(tg_join(tg_fill(low, 1), tg_fill(high, 2))));
    assert_ok(tg_sync(tg_join(tg_copy(filled(4, 0), x), tg_copy(filled(4, 0), x))));
    assert_refused(tg_sync(tg_join(tg_fill(low, 3), tg_copy(filled(4, 0), x))), "conflict");
    assert_holds(x, 1, 1, 2, 2);
}

static void conflicts_run_in_order_across_streams(void **state)
{
    (void)state;
    enum { READERS = 20 }; // more than a storage remembers
    tg_tensor x = filled(2, 0);
    tg_tensor copies[READERS];
    tg_stream streams[READERS + 2];
    for (int i = 0; i < COUNT_OF(streams); i++)
        streams[i] = new_stream();
    for (int i = 0; i < READERS; i++)
        copies[i] = filled(2, 0);
    assert_ok(tg_submit(tg_on(tg_fill(x, 1), streams[READERS])));
    for (int i = 0; i < READERS; i++) {
        tg_op copy = tg_copy(copies[i], x);
        assert_ok(tg_submit(tg_on(i == 0 ? tg_then(gate(), copy) : copy, streams[i])));
    }
    tg_future overwrite = KEEP(tg_future, tg_async(tg_on(tg_fill(x, 2), streams[READERS + 1])));
    assert_fails(tg_wait_for(overwrite, 0.02), TG_TIMEOUT, "still running");
    gate_open();
    assert_holds(x, 2, 2);
    for (int i = 0; i < READERS; i++)
        assert_holds(copies[i], 1, 1);
}

static void one_op_may_span_many_streams(void **state)
{
    (void)state;
    atomic_int calls = 0;
    tg_op all = tg_nothing();
    for (int i = 0; i < 20; i++) {
        tg_op part = tg_then(tg_fill(filled(1, 0), i), tg_callback(count_call, &calls));
        all = tg_join(all, tg_on(part, new_stream()));
    }
    assert_ok(tg_sync(all));
    assert_int_equal(calls, 20);
}

static void independent_work_does_not_wait(void **state)
{
    (void)state;
    tg_tensor x = filled(2, 0);
    tg_tensor y = filled(2, 0);
    assert_ok(tg_device_sync(tg_device_current()));
    tg_future held = KEEP(tg_future, tg_async(tg_then(gate(), tg_fill(x, 1))));
    assert_ok(tg_sync(tg_fill(y, 2)));
    assert_false(tg_poll(held));
    gate_open();
    assert_ok(tg_wait(held));
    assert_true(tg_poll(held));
}

static void the_callers_buffers_are_touched_only_in_calls(void **state)
{
    (void)state;
    int32_t source[] = {1, 2};
    int32_t awaited[] = {0, 0};
    int32_t abandoned[] = {0, 0};
    int32_t failed[] = {0, 0};
    tg_tensor x = filled(2, 0);
    tg_op write = tg_write(x, source, sizeof source);
    source[0] = 9;
    tg_future future = KEEP(tg_future, tg_async(tg_then(write, tg_read(x, awaited, 8))));
    tg_release(tg_async(tg_read(x, abandoned, 8)));
    assert_fails(tg_sync(tg_then(tg_callback(fail_call, NULL), tg_read(x, failed, 8))), TG_IO_ERROR,
                 "'callback' failed");
    assert_refused(tg_submit(tg_read(x, failed, 8)), "needs a wait");
    assert_ok(tg_device_sync(tg_device_current()));
    assert_int_equal(awaited[0] + abandoned[0] + failed[0], 0);
    assert_ok(tg_wait(future));
    assert_int_equal(awaited[0], 1);
    awaited[0] = 7;
    assert_ok(tg_wait(future));
    assert_int_equal(awaited[0], 7);
}

static void memory_freed_in_flight_stays_intact(void **state)
{
    (void)state;
    tg_tensor result = filled(3, 0);
    tg_tensor input = tg_full(TG_I32, TG_SHAPE(3), 5);
    tg_release(tg_async(tg_then(gate(), tg_copy(result, input))));
    tg_release(input);
    tg_tensor successor = filled(3, 8);
    gate_open();
    assert_holds(successor, 8, 8, 8);
    assert_holds(result, 5, 5, 5);
}

static void a_shared_op_runs_once(void **state)
{
    (void)state;
    atomic_int calls = 0;
    tg_tensor x = filled(1, 0);
    tg_tensor a = filled(1, 0);
    tg_tensor b = filled(1, 0);
    tg_tensor c = filled(1, 0);
    tg_op source = tg_then(tg_callback(count_call, &calls), tg_fill(x, 6));
    tg_op later = tg_on(tg_then(tg_share(source), tg_copy(c, x)), new_stream());
    tg_op first = tg_then(tg_share(source), tg_copy(a, x));
    assert_ok(tg_submit(tg_join(first, tg_then(source, tg_copy(b, x)))));
    assert_ok(tg_sync(later));
    assert_int_equal(calls, 1);
    assert_holds(a, 6);
    assert_holds(b, 6);
    assert_holds(c, 6);

    tg_op failing = tg_callback(fail_call, NULL);
    assert_int_equal(tg_sync(tg_share(failing)), TG_IO_ERROR);
    assert_int_equal(tg_sync(failing), TG_IO_ERROR);
}

static void an_unclaimed_failure_is_reported_once(void **state)
{
    (void)state;
    tg_stream stream = new_stream();
    assert_ok(tg_submit(tg_on(tg_callback(fail_call, NULL), stream)));
    assert_ok(tg_sync(tg_on(tg_fill(filled(1, 0), 1), stream)));
    assert_fails(tg_stream_sync(stream), TG_IO_ERROR, "'callback' failed");
    assert_ok(tg_stream_sync(stream));
    assert_ok(tg_submit(tg_on(tg_callback(fail_call, NULL), stream)));
    assert_ok(tg_sync(tg_on(tg_touch(filled(1, 0)), stream)));
    assert_int_equal(tg_stream_check(stream), TG_IO_ERROR);
    assert_ok(tg_stream_check(stream));

    tg_future dropped = tg_async(tg_callback(fail_call, NULL));
    assert_ok(tg_device_sync(tg_device_current()));
    tg_release(dropped);
    assert_fails(tg_device_sync(tg_device_current()), TG_IO_ERROR, "'callback' failed");
}

static tg_status release_and_sync(void *tensor)
{
    tg_release(*(tg_tensor *)tensor);
    return tg_sync(tg_nothing());
}

static void a_callback_may_release_but_not_wait(void **state)
{
    (void)state;
    tg_tensor x = tg_zeros(TG_I32, TG_SHAPE(2));
    assert_refused(tg_sync(tg_callback(release_and_sync, &x)), "may not");
    assert_int_equal(memory_figures().in_use, 0);
}

static void a_future_has_a_file_descriptor(void **state)
{
    (void)state;
    tg_future future = KEEP(tg_future, tg_async(gate()));
    struct pollfd watched = {.events = POLLIN};
    assert_ok(tg_future_fd(future, &watched.fd));
    assert_int_equal(poll(&watched, 1, 10), 0);
    gate_open();
    assert_int_equal(poll(&watched, 1, 60000), 1);
    assert_true(tg_poll(future));

    assert_ok(tg_future_fd(KEEP(tg_future, tg_async(tg_nothing())), &watched.fd));
    assert_int_equal(poll(&watched, 1, 0), 1);
}

struct notice {
    sem_t given;
    tg_status status, inner_status;
    tg_tensor tensor;
};

static void take_notice(tg_status status, void *data)
{
    struct notice *notice = data;
    notice->status = status;
    notice->inner_status = tg_sync(tg_fill(notice->tensor, 3));
    sem_post(&notice->given);
}

static void a_notice_outlives_its_future(void **state)
{
    (void)state;
    struct notice notice = {.tensor = filled(1, 0)};
    sem_init(&notice.given, 0, 0);
    tg_future future = tg_async(tg_then(gate(), tg_callback(fail_call, NULL)));
    assert_ok(tg_future_notify(future, take_notice, &notice));
    assert_refused(tg_future_notify(future, take_notice, &notice), "already");
    tg_release(future);
    gate_open();
    sem_wait(&notice.given);
    assert_int_equal(notice.status, TG_IO_ERROR);
    assert_int_equal(notice.inner_status, TG_OK);
    assert_holds(notice.tensor, 3);

    assert_ok(tg_future_notify(KEEP(tg_future, tg_async(tg_nothing())), take_notice, &notice));
    assert_int_equal(sem_trywait(&notice.given), 0);
}

static void data_moves_between_devices(void **state)
{
    (void)state;
    tg_tensor here = counting(3);
    tg_tensor back = filled(3, 0);
    tg_stream stream = new_stream();
    assert_ok(tg_device_use(tg_device_cpu(1)));
    tg_tensor there = filled(3, 7);
    assert_ok(tg_submit(tg_copy(there, here)));
    assert_ok(tg_submit(tg_fill(keep(tg_slice(there, 0, 0, 1)), 5)));
    assert_ok(tg_submit(tg_copy(back, there)));
    assert_holds(back, 5, 1, 2);
    assert_refused(tg_sync(tg_on(tg_fill(there, 0), stream)), "no work for the stream's device");
    assert_refused(tg_check(tg_device_cpu(TG_MAX_CPU_DEVICES)), "no CPU device");
    assert_int_equal(tg_check(tg_device_cuda(1000)), TG_UNAVAILABLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(ops_are_lazy_and_refused_whole),
        HOST_TEST(joining_a_conflict_is_an_error),
        HOST_TEST(conflicts_run_in_order_across_streams),
        HOST_TEST(one_op_may_span_many_streams),
        HOST_TEST(independent_work_does_not_wait),
        HOST_TEST(the_callers_buffers_are_touched_only_in_calls),
        HOST_TEST(memory_freed_in_flight_stays_intact),
        HOST_TEST(a_shared_op_runs_once),
        HOST_TEST(an_unclaimed_failure_is_reported_once),
        HOST_TEST(a_callback_may_release_but_not_wait),
        HOST_TEST(a_future_has_a_file_descriptor),
        HOST_TEST(a_notice_outlives_its_future),
        HOST_TEST(data_moves_between_devices),
    };
    return RUN_ON_EVERY_DEVICE(tests);
}
