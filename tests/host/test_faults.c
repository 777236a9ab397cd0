// Fails the n-th allocation or driver call, for every n. Each run must give an error or the right
// result, and leave nothing behind.
#include "kernels.tile.h"
#include "support.h"

#include "base/status.h"
#include "dlpack/dlpack.h"
#include "runtime/handles/handle.h"

#include <poll.h>

// Constructors may fail, so a scenario only notes its handles.
static uint64_t held[64];
static int held_count;

#define HOLD(type, handle) ((type){held[held_count++] = (handle).id})

static tg_tensor hold(tg_tensor tensor)
{
    return HOLD(tg_tensor, tensor);
}

static tg_tensor pair_of(int value)
{
    return hold(tg_full(TG_I32, TG_SHAPE(2), value));
}

// A fault may strike an op that nobody waits for, which only tg_device_sync tells.
static tg_status expect(tg_tensor tensor, int32_t value)
{
    int32_t found[2] = {0};
    TRY(tg_sync(tg_read(tensor, found, sizeof found)));
    TRY(tg_device_sync(tg_device_current()));
    assert_int_equal(found[0], value);
    assert_int_equal(found[1], value);
    return TG_OK;
}

static tg_status ops_and_futures(void)
{
    static atomic_int calls;
    tg_tensor x = pair_of(0);
    tg_tensor y = pair_of(0);
    tg_stream stream = HOLD(tg_stream, tg_stream_create(tg_device_current()));
    tg_op write = tg_write(x, (int32_t[]){4, 4}, 8);
    TRY(tg_submit(tg_then(tg_share(HOLD(tg_op, write)), tg_callback(count_call, &calls))));
    tg_op copy = tg_copy(hold(tg_slice(y, 0, 0, 2)), hold(tg_read_only(x)));
    tg_op both = tg_join(tg_on(tg_then(write, copy), stream), tg_fill(pair_of(0), 1));
    tg_future future = HOLD(tg_future, tg_async(both));
    struct pollfd watched = {.events = POLLIN};
    TRY(tg_future_fd(future, &watched.fd));
    assert_int_equal(poll(&watched, 1, 60000), 1);
    TRY(tg_wait_for(future, 60));
    return expect(y, 4);
}

static tg_status graphs(void)
{
    static atomic_int calls;
    tg_tensor x = pair_of(0);
    tg_tensor y = pair_of(0);
    tg_tensor other = pair_of(0);
    tg_tensor host = hold(tg_host_empty(TG_I32, TG_SHAPE(2)));
    tg_op op = tg_then(tg_fill(x, 5), tg_then(tg_copy(host, x), tg_callback(count_call, &calls)));
    tg_graph graph = HOLD(tg_graph, tg_capture(tg_then(op, foreign_copy(y, x))));
    TRY(tg_sync(tg_replay(graph)));
    tg_status rebound = tg_rebind_tensor(graph, x, other);
    TRY(tg_sync(tg_then(tg_fill(x, 0), tg_replay(graph))));
    TRY(expect(other, rebound == TG_OK ? 5 : 0));
    TRY(expect(x, rebound == TG_OK ? 0 : 5));
    TRY(expect(y, 5));
    return rebound;
}

static tg_status interop(void)
{
    struct DLManagedTensorVersioned *managed;
    TRY(tg_to_dlpack(pair_of(6), &managed));
    tg_tensor imported = hold(tg_from_dlpack(managed));
    if (tg_check(imported) != TG_OK)
        managed->deleter(managed);
    return expect(imported, 6);
}

static tg_status launches(void)
{
    tg_tensor z = pair_of(1);
    tg_tensor x = pair_of(1);
    TRY(tg_submit(step(tg_mut(z), x, 1)));
    tg_graph graph = HOLD(tg_graph, tg_capture(step(tg_mut(z), x, 0)));
    TRY(tg_rebind_integer(graph, "c", 2));
    tg_tensor result = pair_of(0);
    TRY(tg_sync(tg_then(tg_replay(graph), look_up(tg_mut(result), z, x))));
    return expect(result, 18);
}

static void settle(void)
{
    while (held_count > 0)
        (void)tg_handle_release(held[--held_count]); // an op may have been consumed
    (void)tg_device_sync(tg_device_current());       // it may hold this run's fault
    assert_int_equal(check_nothing_is_left(NULL), 0);
    assert_ok(tg_device_trim(tg_device_current()));
    assert_int_equal(memory_figures().reserved + memory_figures().pinned, 0);
}

static void fail_each_point(tg_status (*scenario)(void))
{
    int errors = 0;
    for (long n = 1, left = 0; left == 0; n++) {
        fault_arm(n);
        tg_status status = scenario();
        left = fault_arm(0);
        if (left > 0)
            assert_ok(status);
        errors += status != TG_OK;
        settle();
    }
    assert_true(errors > 0);

    size_t handles = handle_count();
    assert_ok(scenario());
    settle();
    assert_int_equal(handle_count(), handles);
    if (mock_driver())
        assert_int_equal(mock_driver()->allocations + mock_driver()->graphs, 0);
}

static void faults_in_ops_and_futures(void **state)
{
    (void)state;
    fail_each_point(ops_and_futures);
}

static void faults_in_graphs(void **state)
{
    (void)state;
    fail_each_point(graphs);
}

static void faults_in_interop(void **state)
{
    (void)state;
    fail_each_point(interop);
}

static void faults_in_launches(void **state)
{
    (void)state;
    fail_each_point(launches);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(faults_in_ops_and_futures),
        HOST_TEST(faults_in_graphs),
        HOST_TEST(faults_in_interop),
        HOST_TEST(faults_in_launches),
    };
    // The mock driver cannot run the last.
    return run_on_every_device(tests, (size_t)COUNT_OF(tests) - !can_run_kernels());
}
