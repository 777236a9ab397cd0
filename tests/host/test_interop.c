// Borrowed memory, streams and contexts; DLPack; foreign calls.
#include "support.h"

#include "device/cuda/driver.h"
#include "dlpack/dlpack.h"

static void count_release(void *counter)
{
    count_call(counter);
}

// The whole of another tensor's memory, as a stranger would lend it.
static tg_tensor lend(tg_tensor owner, atomic_int *releases)
{
    tg_tensor_info info = describe(owner);
    tg_foreign_memory memory = {.device = info.device,
                                .data = info.data,
                                .size = info.size,
                                .release = count_release,
                                .owner = releases};
    return tg_borrow(&memory, info.dtype, info.shape, NULL);
}

static void borrowed_memory_is_released_after_its_last_use(void **state)
{
    (void)state;
    atomic_int releases = 0;
    tg_tensor result = filled(2, 0);
    tg_tensor borrowed = lend(filled(2, 5), &releases);
    tg_future future = KEEP(tg_future, tg_async(tg_then(gate(), tg_copy(result, borrowed))));
    tg_release(borrowed);
    assert_int_equal(releases, 0);
    gate_open();
    assert_ok(tg_wait(future));
    assert_int_equal(releases, 1);
    assert_holds(result, 5, 5);
}

static void a_borrowed_view_keeps_to_its_extent(void **state)
{
    (void)state;
    atomic_int releases = 0;
    tg_tensor_info info = describe(filled(4, 0));
    tg_foreign_memory memory = {.device = info.device,
                                .data = info.data,
                                .size = info.size,
                                .is_read_only = true,
                                .release = count_release,
                                .owner = &releases};
    assert_refused(tg_check(tg_borrow(&memory, TG_I32, TG_SHAPE(5), NULL)), "memory has 16");
    assert_refused(tg_check(tg_borrow(&memory, TG_I32, TG_SHAPE(2, 2), (int64_t[]){100, 1})),
                   "memory has 16");
    assert_int_equal(releases, 0);
    tg_tensor frozen = tg_borrow(&memory, TG_I32, TG_SHAPE(4), NULL);
    assert_refused(tg_sync(tg_fill(frozen, 1)), "read-only");
    tg_release(frozen);
    assert_int_equal(releases, 1);
    memory.data = NULL;
    assert_refused(tg_check(tg_borrow(&memory, TG_I32, TG_SHAPE(4), NULL)), "cannot be borrowed");
}

static void one_buffer_is_seen_through_two_handles(void **state)
{
    (void)state;
    static atomic_int releases;
    tg_tensor owner = filled(2, 0);
    tg_tensor result = filled(2, 0);
    tg_tensor one = keep(lend(owner, &releases));
    tg_tensor other = keep(lend(owner, &releases));
    assert_refused(tg_sync(tg_copy(one, other)), "overlaps");
    assert_refused(tg_sync(tg_join(tg_fill(one, 1), tg_fill(other, 2))), "conflict");

    tg_stream stream = KEEP(tg_stream, tg_stream_create(tg_device_current()));
    assert_ok(tg_submit(tg_then(gate(), tg_fill(one, 3))));
    tg_future copy = KEEP(tg_future, tg_async(tg_on(tg_copy(result, other), stream)));
    assert_int_equal(tg_wait_for(copy, 0.02), TG_TIMEOUT);
    gate_open();
    assert_holds(result, 3, 3);
}

static void stream_ordered_memory_is_released_at_once(void **state)
{
    (void)state;
    atomic_int releases = 0;
    tg_tensor owner = filled(2, 0);
    tg_tensor_info info = describe(owner);
    tg_foreign_memory memory = {.device = info.device,
                                .data = info.data,
                                .size = info.size,
                                .release = count_release,
                                .owner = &releases,
                                .is_stream_ordered = true};
    tg_stream stream = KEEP(tg_stream, tg_stream_create(info.device));
    tg_tensor borrowed = tg_borrow(&memory, TG_I32, TG_SHAPE(2), NULL);
    assert_refused(tg_sync(tg_copy(borrowed, owner)), "overlaps");
    assert_ok(tg_sync(tg_touch(owner))); // as the lender, the test orders the uses
    assert_ok(tg_submit(tg_on(tg_then(gate(), tg_fill(borrowed, 3)), stream)));
    tg_release(borrowed);
    assert_int_equal(releases, 1);
    gate_open();
    assert_ok(tg_stream_sync(stream));
    assert_holds(owner, 3, 3);
}

static void dlpack_goes_both_ways(void **state)
{
    (void)state;
    struct DLManagedTensorVersioned *managed;
    tg_tensor original = tg_full(TG_I32, TG_SHAPE(1, 3), 4);
    tg_tensor frozen = tg_read_only(original);
    assert_ok(tg_to_dlpack(frozen, &managed));
    tg_release(frozen);
    tg_release(original);
    assert_int_equal(managed->major, 1);
    assert_int_equal(managed->tensor.device_type, on_gpu() ? DLPACK_CUDA : DLPACK_CPU);
    assert_int_equal(managed->tensor.extents[1], 3);
    assert_int_equal(managed->tensor.strides[0], 3);

    tg_tensor imported = tg_from_dlpack(managed);
    assert_true(describe(imported).is_read_only);
    assert_holds(imported, 4, 4, 4);
    assert_int_equal(memory_figures().in_use, 12);
    tg_release(imported);
    assert_int_equal(memory_figures().in_use, 0);

    for (int dtype = TG_BOOL; dtype <= TG_U4; dtype++) {
        assert_ok(tg_to_dlpack(keep(tg_empty((tg_dtype)dtype, TG_SHAPE(2))), &managed));
        assert_int_equal(describe(keep(tg_from_dlpack(managed))).dtype,
                         dtype == TG_TF32 ? TG_F32 : dtype);
    }
}

static void a_strangers_dlpack_is_checked(void **state)
{
    (void)state;
    int32_t values[] = {1, 2, 3, 4};
    struct DLManagedTensorVersioned managed = {
        .major = 1,
        .tensor = {values, DLPACK_CPU, 0, 1, 0, 32, 1, (int64_t[]){2}, (int64_t[]){-2}, 12},
    };
    tg_tensor reversed = tg_from_dlpack(&managed);
    tg_tensor last = tg_select(reversed, 0, 1);
    assert_holds(last, 2);
    tg_release(last);
    tg_release(reversed);

    managed.tensor =
        (struct dlpack_tensor){values, DLPACK_CPU, 0, 1, 17, 4, 2, (int64_t[]){16}, NULL, 0};
    tg_tensor pairs = tg_from_dlpack(&managed);
    assert_int_equal(describe(pairs).count, 32);
    tg_release(pairs);

    managed.tensor.device_type = 7;
    assert_refused(tg_check(tg_from_dlpack(&managed)), "device type 7");
    managed.tensor.code = 5;
    assert_refused(tg_check(tg_from_dlpack(&managed)), "not an element type");
    managed.major = 2;
    assert_refused(tg_check(tg_from_dlpack(&managed)), "not 1.x");
}

static void a_foreign_call_runs_in_all_three_modes(void **state)
{
    (void)state;
    tg_tensor x = filled(2, 1);
    tg_tensor y = filled(2, 0);
    assert_ok(tg_sync(foreign_copy(y, x)));
    assert_holds(y, 1, 1);
    tg_release(tg_async(tg_then(tg_fill(x, 2), foreign_copy(y, x))));
    assert_holds(y, 2, 2);

    tg_graph graph = KEEP(tg_graph, tg_capture(tg_then(tg_fill(x, 3), foreign_copy(y, x))));
    assert_holds(y, 2, 2);
    assert_ok(tg_sync(tg_replay(graph)));
    assert_holds(y, 3, 3);
    tg_tensor z = filled(2, 0);
    assert_ok(tg_rebind_tensor(graph, y, z));
    assert_ok(tg_sync(tg_replay(graph)));
    assert_holds(z, 3, 3);
}

static tg_status refuse(const tg_call_context *context)
{
    (void)context;
    return TG_UNAVAILABLE;
}

static void a_foreign_call_fails_by_name_and_is_released(void **state)
{
    (void)state;
    atomic_int releases = 0;
    tg_call call = {
        .name = "gemm", .function = refuse, .data = &releases, .release = count_release};
    assert_fails(tg_sync(tg_foreign(&call)), TG_UNAVAILABLE, "'gemm' failed");
    assert_int_equal(releases, 1);
    tg_graph graph = tg_capture(tg_foreign(&call));
    assert_fails(tg_sync(tg_replay(graph)), TG_UNAVAILABLE, "'gemm' failed");
    tg_release(graph);
    assert_int_equal(releases, 2);
    call.function = NULL;
    assert_refused(tg_sync(tg_foreign(&call)), "NULL");
    assert_int_equal(releases, 3);
}

static void borrow_a_cuda_stream(void)
{
    tg_device_info info;
    void *native = NULL;
    void *reported = NULL;
    tg_tensor x = filled(2, 0);
    assert_ok(tg_device_describe(tg_device_current(), &info));
    assert_int_equal(tg_device_borrow(info.context).id, tg_device_current().id);
    assert_ok(tg_sync(tg_touch(x)));

    assert_ok(CUDA(cuStreamCreate, &native, CUDA_STREAM_NON_BLOCKING));
    tg_stream stream = tg_stream_borrow(tg_device_current(), native);
    assert_ok(tg_stream_native(stream, &reported));
    assert_ptr_equal(reported, native);
    assert_ok(tg_submit(tg_on(gate(), stream)));
    assert_ok(CUDA(cuMemsetD32Async, (uintptr_t)describe(x).data, 6, 2, native));
    assert_ok(tg_submit(tg_on(tg_touch(x), stream)));
    tg_future after = KEEP(tg_future, tg_async(tg_touch(x)));
    assert_int_equal(tg_wait_for(after, 0.02), TG_TIMEOUT);
    gate_open();
    assert_holds(x, 6, 6);
    tg_release(stream);
    assert_ok(CUDA(cuStreamDestroy_v2, native));
}

static void streams_and_contexts_are_borrowed_on_a_gpu(void **state)
{
    (void)state;
    assert_refused(tg_check(tg_device_borrow(NULL)), "NULL");
    if (on_gpu())
        borrow_a_cuda_stream();
    else
        assert_refused(tg_check(tg_stream_borrow(tg_device_current(), NULL)), "no CUDA streams");
}

static void the_stream_of_each_thread_is_borrowed_as_the_default_one(void **state)
{
    (void)state;
    if (!on_gpu())
        skip();
    void *native = (void *)2; // CU_STREAM_PER_THREAD
    tg_stream stream = KEEP(tg_stream, tg_stream_borrow(tg_device_current(), native));
    assert_ok(tg_stream_native(stream, &native));
    assert_null(native);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(borrowed_memory_is_released_after_its_last_use),
        HOST_TEST(a_borrowed_view_keeps_to_its_extent),
        HOST_TEST(one_buffer_is_seen_through_two_handles),
        HOST_TEST(stream_ordered_memory_is_released_at_once),
        HOST_TEST(dlpack_goes_both_ways),
        HOST_TEST(a_strangers_dlpack_is_checked),
        HOST_TEST(a_foreign_call_runs_in_all_three_modes),
        HOST_TEST(a_foreign_call_fails_by_name_and_is_released),
        HOST_TEST(streams_and_contexts_are_borrowed_on_a_gpu),
        HOST_TEST(the_stream_of_each_thread_is_borrowed_as_the_default_one),
    };
    return RUN_ON_EVERY_DEVICE(tests);
}
