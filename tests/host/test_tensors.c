// Handles, tensors, views, the overlap test and the memory pool.
#include "support.h"

#include "runtime/memory/tensor.h"

#include <stdlib.h>

static void stale_handles_are_errors(void **state)
{
    (void)state;
    tg_tensor old = tg_zeros(TG_I32, TG_SHAPE(2));
    assert_ok(tg_release(old));
    tg_tensor successor = filled(2, 7);
    assert_refused(tg_release(old), "already released");
    assert_refused(tg_sync(tg_fill(old, 1)), "already released");
    assert_refused(tg_check((tg_tensor){0}), "not a handle");
    assert_refused(tg_sync((tg_op){successor.id}), "not a valid op");
    assert_ok(tg_release((tg_tensor){0}));

    tg_op op = tg_touch(successor);
    assert_ok(tg_sync(op));
    assert_refused(tg_sync(op), "consumed");
    assert_holds(successor, 7, 7);
}

static void a_failed_constructor_carries_its_error(void **state)
{
    (void)state;
    tg_tensor good = filled(2, 1);
    tg_tensor bad = tg_zeros(TG_I32, TG_SHAPE(-3));
    assert_refused(tg_check(tg_empty((tg_dtype)99, TG_SHAPE(1))), "not an element type");
    tg_op op = tg_then(tg_fill(good, 5), tg_copy(good, tg_slice(bad, 0, 0, 2)));
    assert_refused(tg_wait(tg_async(tg_join(op, tg_nothing()))), "extent -3");
    assert_holds(good, 1, 1);
    assert_ok(tg_release(bad));
}

static void fills_cover_every_width(void **state)
{
    (void)state;
    const struct {
        tg_dtype dtype;
        double value;
        uint64_t bytes;
    } cases[] = {
        {TG_I4, -2, 0xeeeeeeeeeeeeeeee},   {TG_BOOL, 3, 0x0101010101010101},
        {TG_F16, 1, 0x3c003c003c003c00},   {TG_F32, -2, 0xc0000000c0000000},
        {TG_F64, 0.1, 0x3fb999999999999a}, {TG_I64, -1, UINT64_MAX},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        uint64_t found[3];
        tg_shape shape = TG_SHAPE(3, 64 / tg_dtype_bits(cases[i].dtype));
        tg_tensor tensor = keep(tg_full(cases[i].dtype, shape, cases[i].value));
        assert_ok(tg_sync(tg_read(tensor, found, sizeof found)));
        for (int j = 0; j < COUNT_OF(found); j++)
            assert_int_equal(found[j], cases[i].bytes);
    }
}

static void empty_and_scalar_tensors_work(void **state)
{
    (void)state;
    tg_tensor empty = keep(tg_ones(TG_F32, TG_SHAPE(128, 0)));
    assert_ok(tg_sync(tg_then(tg_write(empty, NULL, 0), tg_read(empty, NULL, 0))));
    assert_int_equal(describe(keep(tg_slice(empty, 0, 100, 128))).count, 0);
    assert_holds(keep(tg_full(TG_I32, TG_SCALAR, 9)), 9);
}

static void views_share_memory(void **state)
{
    (void)state;
    tg_tensor all = counting(6);
    tg_tensor matrix = keep(tg_reshape(all, TG_SHAPE(-1, 2)));
    assert_ok(tg_sync(tg_fill(keep(tg_select(matrix, 0, 1)), 9)));
    assert_holds(all, 0, 1, 9, 9, 4, 5);
    assert_holds(keep(tg_slice(matrix, 0, 2, 3)), 4, 5);

    tg_tensor bytes = keep(tg_reinterpret(matrix, TG_U8));
    assert_int_equal(describe(bytes).shape.extents[1], 8);
    assert_holds(
        keep(tg_reinterpret(keep(tg_slice(keep(tg_select(bytes, 0, 2)), 0, 4, 8)), TG_I32)), 5);

    tg_tensor columns = keep(tg_permute(matrix, TG_SHAPE(1, 0)));
    assert_false(describe(columns).is_contiguous);
    assert_int_equal(describe(columns).strides[1], 2);
    assert_refused(tg_check(tg_reshape(columns, TG_SHAPE(6))), "without a copy");

    tg_tensor cube = keep(tg_reshape(counting(48), TG_SHAPE(2, 3, 8)));
    tg_tensor_info cut =
        describe(keep(tg_reshape(keep(tg_slice(cube, 2, 0, 4)), TG_SHAPE(6, 2, 2))));
    assert_memory_equal(cut.strides, ((int64_t[]){8, 2, 1}), 3 * sizeof(int64_t));
}

static void a_view_cannot_exceed_its_memory(void **state)
{
    (void)state;
    tg_tensor four = filled(4, 0);
    assert_refused(tg_check(tg_reshape(filled(16, 0), TG_SHAPE(32))), "16 elements");
    assert_refused(tg_check(tg_strided(four, 0, TG_SHAPE(2, 2), (int64_t[]){100, 1})), "leaves");
    assert_refused(tg_check(tg_strided(four, 0, TG_SHAPE(2), (int64_t[]){-1})), "leaves");
    assert_refused(tg_check(tg_strided(four, INT64_MIN, TG_SHAPE(1), NULL)), "leaves");
    assert_refused(tg_check(tg_strided(four, 0, TG_SHAPE(5), (int64_t[]){1LL << 62})), "too large");
    assert_refused(tg_check(tg_empty(TG_F32, TG_SHAPE(1 << 30, 1 << 30, 4))), "too large");
    assert_refused(tg_check(tg_empty(TG_U8, TG_SHAPE(1LL << 31))), "2^31 - 1");
    assert_refused(tg_check(tg_empty(TG_U8, (tg_shape){.rank = 9})), "rank");
    assert_refused(tg_check(tg_slice(four, 0, 2, 5)), "not within");
    assert_refused(tg_check(tg_select(four, 1, 0)), "no axis 1");
    assert_refused(tg_check(tg_permute(four, TG_SHAPE(1))), "each axis once");
    assert_refused(tg_check(tg_broadcast(four, TG_SHAPE(3))), "does not broadcast");
    assert_refused(tg_check(tg_reinterpret(keep(tg_slice(four, 0, 1, 3)), TG_I64)),
                   "multiple of 8");
}

static void packed_views_keep_to_whole_bytes(void **state)
{
    (void)state;
    tg_tensor packed = keep(tg_zeros(TG_F4E2M1, TG_SHAPE(2, 8)));
    assert_int_equal(describe(keep(tg_slice(packed, 1, 2, 6))).size, 4);
    assert_refused(tg_check(tg_empty(TG_I4, TG_SHAPE(3))), "pairs");
    assert_refused(tg_check(tg_slice(packed, 1, 1, 3)), "even");
    assert_refused(tg_check(tg_permute(packed, TG_SHAPE(1, 0))), "pairs");
}

static void read_only_handles_cannot_be_written(void **state)
{
    (void)state;
    tg_tensor frozen = keep(tg_read_only(filled(2, 3)));
    assert_refused(tg_sync(tg_fill(keep(tg_slice(frozen, 0, 0, 1)), 0)), "read-only");
    assert_refused(tg_sync(tg_write(frozen, "12345678", 8)), "read-only");
    assert_refused(tg_sync(foreign_copy(frozen, filled(2, 0))), "read-only");
    assert_holds(frozen, 3, 3);
}

// A box in a cube of side 4, with its axes in any order; `cells` gets a bit for each element.
static struct tensor *random_box(tg_tensor cube, unsigned *seed, uint64_t *cells)
{
    tg_shape shape = {.rank = 3};
    int64_t strides[3];
    int64_t offset = 0;
    int turn = rand_r(seed) % 3;
    for (int axis = 0; axis < 3; axis++) {
        int start = rand_r(seed) % 4;
        int step = (int[]){1, 1, 2, -1}[rand_r(seed) % 4];
        int most = step < 0 ? start + 1 : (3 - start) / step + 1;
        int64_t unit = 1 << 2 * ((axis + turn) % 3);
        shape.extents[axis] = 1 + rand_r(seed) % most;
        strides[axis] = unit * step;
        offset += unit * start;
    }
    *cells = 0;
    for (int i = 0; i < shape.extents[0]; i++)
        for (int j = 0; j < shape.extents[1]; j++)
            for (int k = 0; k < shape.extents[2]; k++)
                *cells |= (uint64_t)1
                          << (offset + i * strides[0] + j * strides[1] + k * strides[2]);
    struct tensor *box;
    tg_tensor handle = tg_strided(cube, offset, shape, strides);
    assert_ok(tensor_get(handle, &box));
    tg_release(handle);
    return box;
}

static void the_overlap_test_is_exact_for_slices(void **state)
{
    (void)state;
    tg_tensor cube = filled(64, 0);
    unsigned seed = 1;
    for (int i = 0; i < 20000; i++) {
        uint64_t cells[2];
        struct tensor *one = random_box(cube, &seed, &cells[0]);
        struct tensor *other = random_box(cube, &seed, &cells[1]);
        assert_int_equal(tensors_overlap(one, other), (cells[0] & cells[1]) != 0);
        assert_false(one->self_overlaps);
        tensor_release(one);
        tensor_release(other);
    }
}

static void the_pool_reuses_memory_and_keeps_figures(void **state)
{
    (void)state;
    assert_ok(tg_device_trim(tg_device_current()));
    assert_int_equal(memory_figures().reserved, 0);
    for (int i = 0; i < 100; i++)
        tg_release(tg_zeros(TG_U8, TG_SHAPE(4096)));
    keep(tg_empty(TG_U8, TG_SHAPE(1000)));
    tg_memory_info figures = memory_figures();
    assert_int_equal(figures.in_use, 1000);
    assert_int_equal(figures.peak, 4096);
    assert_int_equal(figures.reserved, 4096 + 1024);
    assert_ok(tg_device_trim(tg_device_current()));
    assert_int_equal(memory_figures().reserved, 1024);
    assert_int_equal(memory_figures().peak, 1000);
}

static void running_out_of_memory_is_survived(void **state)
{
    (void)state;
    tg_device_info device;
    assert_ok(tg_device_describe(tg_device_current(), &device));
    tg_shape third = TG_SHAPE((int64_t)(device.memory_bytes / 3 >> 20), 1 << 20);
    tg_shape too_much = TG_SHAPE(6 * third.extents[0], 1 << 20);
    assert_fails(tg_check(tg_zeros(TG_U8, too_much)), TG_OUT_OF_MEMORY, "out of");
    if (on_gpu()) {
        tg_tensor hoard[4];
        for (int i = 0; i < COUNT_OF(hoard); i++)
            hoard[i] = tg_empty(TG_U8, third);
        assert_fails(tg_check(hoard[3]), TG_OUT_OF_MEMORY, "out of GPU memory");
        for (int i = 0; i < COUNT_OF(hoard); i++)
            tg_release(hoard[i]);
        // This fits only once the pool has given the hoard back.
        tg_tensor larger = tg_empty(TG_U8, TG_SHAPE(third.extents[0] * 3 / 2, 1 << 20));
        assert_ok(tg_check(larger));
        tg_release(larger);
        assert_ok(tg_device_trim(tg_device_current()));
    }
    assert_holds(filled(2, 4), 4, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(stale_handles_are_errors),
        HOST_TEST(a_failed_constructor_carries_its_error),
        HOST_TEST(fills_cover_every_width),
        HOST_TEST(empty_and_scalar_tensors_work),
        HOST_TEST(views_share_memory),
        HOST_TEST(a_view_cannot_exceed_its_memory),
        HOST_TEST(packed_views_keep_to_whole_bytes),
        HOST_TEST(read_only_handles_cannot_be_written),
        HOST_TEST(the_overlap_test_is_exact_for_slices),
        HOST_TEST(the_pool_reuses_memory_and_keeps_figures),
        HOST_TEST(running_out_of_memory_is_survived),
    };
    return RUN_ON_EVERY_DEVICE(tests);
}
