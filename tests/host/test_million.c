// A million launches leave memory flat.
#include "kernels.tile.h"
#include "support.h"

#include "runtime/handles/blocks.h"

#include <malloc.h>
#include <time.h>

enum {
    LAUNCHES = 1000000,
    // The ops that may be in flight take about this much, and a leak of the smallest block more.
    HEAP_SLACK = 12 << 20,
};

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void launch_many(tg_tensor z, int count, uint32_t *expected)
{
    for (int i = 0; i < count; i += 10) {
        tg_tensor x = tg_ones(TG_I32, TG_SHAPE(1));
        for (int j = 1; j < 10; j++)
            assert_ok(tg_submit(step(tg_mut(z), x, 0)));
        assert_ok(tg_release(tg_async(step(tg_mut(z), x, 0))));
        tg_release(x);
        for (int j = 0; j < 10; j++)
            *expected = *expected * 3 + 1;
    }
}

static void memory_stays_flat(void **state)
{
    (void)state;
    uint32_t expected = 0;
    tg_tensor z = filled(1, 0);
    launch_many(z, LAUNCHES / 50, &expected);
    size_t heap = heap_in_use();
    tg_memory_info before = memory_figures();
    launch_many(z, LAUNCHES, &expected);
    assert_in_range(heap_in_use(), 0, heap + HEAP_SLACK);
    assert_int_equal(memory_figures().reserved, before.reserved);
    assert_holds(z, (int32_t)expected);
}

static tg_status dawdle(void *unused)
{
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    return TG_OK;
}

static void a_caller_cannot_outrun_the_device(void **state)
{
    (void)state;
    enum { MOST_IN_FLIGHT = 4096 + 128, BLOCKS_PER_OP = 2 };
    tg_stream stream = KEEP(tg_stream, tg_stream_create(tg_device_cpu(0)));
    for (int i = 0; i < 2 * MOST_IN_FLIGHT; i++) {
        tg_release(tg_async(tg_on(tg_callback(dawdle, NULL), stream)));
        assert_in_range(block_count(), 0, BLOCKS_PER_OP * MOST_IN_FLIGHT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(memory_stays_flat),
        HOST_TEST(a_caller_cannot_outrun_the_device),
    };
    return RUN_ON_EVERY_DEVICE(tests);
}
