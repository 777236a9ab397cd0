// What streams leave behind: their threads, their failures, and the locks that they share.
#include "kernels.tile.h"
#include "support.h"

#include "runtime/handles/stream.h"

#include <dirent.h>
#include <pthread.h>
#include <time.h>

static int count_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

static void released_streams_keep_no_thread(void **state)
{
    (void)state;
    if (on_gpu())
        skip(); // its streams have none
    tg_tensor x = filled(1, 0);
    assert_holds(x, 0);
    int before = count_threads();
    tg_stream streams[40];
    for (int i = 0; i < COUNT_OF(streams); i++) {
        streams[i] = tg_stream_create(tg_device_current());
        assert_ok(tg_submit(tg_on(tg_fill(x, i), streams[i])));
    }
    for (int i = 0; i < COUNT_OF(streams); i++)
        tg_release(streams[i]);
    for (int tries = 0; tries < 10000 && count_threads() > before; tries++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    assert_in_range(count_threads(), 0, before);
    assert_holds(x, 39);
}

static int count_streams(void)
{
    struct device *device;
    int count = 0;
    assert_ok(device_current(&device));
    for (const struct stream *stream = device_first_stream(device); stream; stream = stream->next)
        count++;
    return count;
}

static tg_status post(void *semaphore)
{
    sem_post(semaphore);
    return TG_OK;
}

// Nobody waits for its op, so the runtime has to look.
static void a_released_stream_is_used_again(void **state)
{
    (void)state;
    sem_t done;
    sem_init(&done, 0, 0);
    int before = count_streams();
    for (int i = 0; i < 200; i++) {
        tg_stream stream = tg_stream_create(tg_device_current());
        assert_ok(tg_submit(tg_on(tg_callback(post, &done), stream)));
        tg_release(stream);
        sem_wait(&done);
    }
    assert_in_range(count_streams(), before, before + 50);
    assert_ok(tg_device_sync(tg_device_current()));
}

static tg_op fail_into(tg_tensor z)
{
    return look_up(tg_mut(z), filled(1, 0), filled(1, 5));
}

static tg_status read_one(tg_tensor tensor)
{
    int32_t value;
    return tg_sync(tg_read(tensor, &value, sizeof value));
}

static void claim_failure(void)
{
    assert_fails(tg_device_sync(tg_device_current()), TG_CHECK_FAILED, "kernels.tile");
}

static void a_new_stream_has_no_old_failure(void **state)
{
    (void)state;
    tg_stream first = tg_stream_create(tg_device_current());
    tg_tensor z = filled(1, 0);
    assert_ok(tg_submit(tg_on(fail_into(z), first)));
    assert_int_equal(read_one(z), TG_CHECK_FAILED);
    tg_release(first);
    for (int i = count_streams(); i > 0; i--)
        assert_ok(tg_stream_sync(KEEP(tg_stream, tg_stream_create(tg_device_current()))));
    assert_int_equal(read_one(z), TG_CHECK_FAILED);
    claim_failure();
}

static void a_read_reports_the_failure_that_it_depends_on(void **state)
{
    (void)state;
    tg_stream stream = KEEP(tg_stream, tg_stream_create(tg_device_current()));
    tg_tensor z = filled(1, 0), later = filled(1, 0), apart = filled(1, 0), zero = filled(1, 0);
    assert_ok(tg_submit(tg_on(look_up(tg_mut(apart), zero, zero), stream)));
    assert_ok(tg_submit(tg_on(tg_label(fail_into(z), "culprit"), stream)));
    assert_ok(tg_submit(tg_on(look_up(tg_mut(apart), zero, zero), stream)));
    for (int i = 0; i < 200; i++)
        assert_ok(tg_submit(step(tg_mut(later), i == 0 ? z : zero, 1)));
    assert_holds(apart, 0);
    assert_fails(read_one(later), TG_CHECK_FAILED, "an earlier op that failed: culprit: ");
    assert_fails(tg_sync(tg_touch(z)), TG_CHECK_FAILED, "culprit");
    int32_t value = 7;
    tg_future future = KEEP(tg_future, tg_async(tg_read(z, &value, sizeof value)));
    assert_fails(tg_wait(future), TG_CHECK_FAILED, "culprit");
    claim_failure();
    assert_fails(tg_wait(future), TG_CHECK_FAILED, "culprit");
    assert_int_equal(value, 7);
    assert_ok(read_one(z));
}

static void new_contents_end_a_failure(void **state)
{
    (void)state;
    tg_tensor z = filled(1, 0), zero = filled(1, 0);
    assert_ok(tg_submit(fail_into(z)));
    assert_ok(tg_submit(tg_fill(z, 3)));
    assert_holds(z, 3);

    tg_release(tg_async(fail_into(z)));
    assert_int_equal(read_one(z), TG_CHECK_FAILED);
    assert_ok(tg_submit(look_up(tg_mut(z), zero, zero)));
    assert_holds(z, 0);

    tg_tensor released = tg_empty(TG_I32, TG_SHAPE(1));
    assert_ok(tg_submit(fail_into(released)));
    tg_release(released);
    assert_ok(read_one(keep(tg_empty(TG_I32, TG_SHAPE(1)))));
    claim_failure();

    assert_int_equal(tg_sync(fail_into(z)), TG_CHECK_FAILED);
    assert_ok(read_one(z));
}

static void a_failure_is_followed_through_graphs_and_devices(void **state)
{
    (void)state;
    tg_device home = tg_device_current();
    tg_tensor z = filled(1, 0), sum = filled(1, 0);
    assert_ok(tg_submit(tg_replay(KEEP(tg_graph, tg_capture(fail_into(z))))));
    assert_ok(tg_submit(tg_copy(sum, z)));
    for (int i = 0; i < 20; i++) { // more chains than a tensor keeps apart
        tg_tensor term = filled(1, 0);
        assert_ok(tg_submit(look_up(tg_mut(term), filled(1, 1), filled(1, 0))));
        assert_ok(tg_submit(step(tg_mut(sum), term, 0)));
    }
    assert_ok(tg_device_use(tg_device_cpu(1)));
    tg_tensor abroad = filled(1, 0);
    assert_ok(tg_device_use(home));
    assert_ok(tg_submit(tg_copy(abroad, sum)));
    assert_int_equal(read_one(abroad), TG_CHECK_FAILED);
    claim_failure();
}

static void *work_at_home(void *tensor)
{
    tg_tensor x = *(tg_tensor *)tensor;
    bool works = tg_submit(tg_fill(x, 2)) == TG_OK &&
                 tg_submit(pick(tg_mut(x), x, 0)) == TG_INVALID && read_one(x) == TG_OK;
    return works ? tensor : NULL;
}

static void one_device_does_not_wait_for_the_lock_of_another(void **state)
{
    (void)state;
    tg_tensor x = filled(1, 0);
    assert_ok(tg_device_use(tg_device_cpu(1)));
    assert_ok(tg_sync(tg_copy(x, filled(1, 1))));
    assert_ok(tg_sync(tg_touch(x))); // which finds that the other device is done with it
    struct device *other;
    assert_ok(device_current(&other));
    device_lock(other);
    pthread_t thread;
    void *result = NULL;
    assert_int_equal(pthread_create(&thread, NULL, work_at_home, &x), 0);
    int error =
        pthread_timedjoin_np(thread, &result, &(struct timespec){.tv_sec = time(NULL) + 30});
    device_unlock(other);
    assert_int_equal(error, 0);
    assert_non_null(result);
}

enum { PLACES = 3, TRAVELLERS = 4, ROUNDS = 150 };

static struct place {
    tg_device device;
    tg_tensor counter, one;
} places[PLACES];

static bool visit(const struct place *here, const struct place *next, int round)
{
    tg_scope scope = tg_scope_begin();
    int32_t value;
    bool works = tg_device_use(next->device) == TG_OK;
    tg_tensor copy = tg_empty(TG_I32, TG_SHAPE(1)), result = tg_zeros(TG_I32, TG_SHAPE(1));
    works = works && tg_submit(step(tg_mut(here->counter), here->one, 0)) == TG_OK &&
            tg_submit(tg_copy(copy, here->counter)) == TG_OK &&
            tg_submit(step(tg_mut(result), copy, 0)) == TG_OK &&
            (round % 4 != 0 || tg_sync(tg_read(result, &value, sizeof value)) == TG_OK);
    tg_release(scope);
    return works;
}

static void *travel(void *start)
{
    ptrdiff_t at = (struct place *)start - places;
    for (int round = 0; round < ROUNDS; round++, at++)
        if (!visit(&places[at % PLACES], &places[(at + 1 + round % 2) % PLACES], round))
            return NULL;
    return start;
}

static void threads_move_tensors_between_devices(void **state)
{
    (void)state;
    tg_device home = tg_device_current();
    for (int i = 0; i < PLACES; i++) {
        assert_ok(tg_device_use(i == 0 ? home : tg_device_cpu(i)));
        places[i] = (struct place){tg_device_current(), filled(1, 0), filled(1, 1)};
    }
    pthread_t threads[TRAVELLERS];
    for (int i = 0; i < TRAVELLERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, travel, &places[i % PLACES]), 0);
    for (int i = 0; i < TRAVELLERS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    uint32_t expected = 0;
    for (int i = 0; i < TRAVELLERS * ROUNDS / PLACES; i++)
        expected = 3 * expected + 1;
    for (int i = 0; i < PLACES; i++) {
        assert_holds(places[i].counter, (int32_t)expected);
        assert_ok(tg_device_sync(places[i].device));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(a_released_stream_is_used_again),
        HOST_TEST(a_new_stream_has_no_old_failure),
        HOST_TEST(released_streams_keep_no_thread),
        HOST_TEST(a_read_reports_the_failure_that_it_depends_on),
        HOST_TEST(new_contents_end_a_failure),
        HOST_TEST(a_failure_is_followed_through_graphs_and_devices),
        HOST_TEST(one_device_does_not_wait_for_the_lock_of_another),
        HOST_TEST(threads_move_tensors_between_devices),
    };
    return RUN_ON_EVERY_DEVICE(tests);
}
