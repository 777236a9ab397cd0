// The child of a fork has working CPU devices, and is refused its parent's GPU.
#include "kernels.tile.h"
#include "support.h"

#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SECONDS_FOR_A_CHILD = 30, SIZE = 4096 };

static tg_tensor x, y;

__attribute__((unused)) static int threads_awake(void)
{
    glob_t threads;
    int count = 0;
    assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "r");
        char state = 0;
        count += !file || fscanf(file, "%*d (%*[^)]) %c", &state) != 1 || state != 'S';
        if (file)
            fclose(file);
    }
    globfree(&threads);
    return count;
}

static void in_child(bool (*check)(void))
{
#ifdef __SANITIZE_ADDRESS__ // gcc 12's does not hold its allocator's locks across a fork
    for (int calm = 0; calm < 3; calm = threads_awake() == 1 ? calm + 1 : 0)
        usleep(1000);
#endif
    pid_t child = fork();
    if (child == 0) {
        alarm(SECONDS_FOR_A_CHILD);
        bool has_passed = check();
        if (!has_passed)
            print_error("in the child: %s\n", tg_error());
        _exit(!has_passed);
    }
    int result = 1;
    assert_int_equal(waitpid(child, &result, 0), child);
    assert_int_equal(result, 0);
}

static bool holds(tg_tensor tensor, int32_t expected)
{
    int32_t values[SIZE];
    return tg_sync(tg_read(tensor, values, sizeof values)) == TG_OK && values[0] == expected &&
           values[SIZE - 1] == expected;
}

static bool steps_on(void)
{
    return holds(y, 1) && tg_submit(step(tg_mut(y), x, 0)) == TG_OK && holds(y, 4);
}

static void a_child_goes_on_from_what_was_submitted(void **state)
{
    (void)state;
    x = filled(SIZE, 1);
    y = filled(SIZE, 0);
    assert_ok(tg_submit(step(tg_mut(y), x, 0)));
    in_child(steps_on);
    assert_true(steps_on());
}

static bool finds_the_op_dropped(void)
{
    return !holds(y, 0) && strstr(tg_error(), "runs only in the parent") && holds(x, 1) &&
           tg_device_sync(tg_device_current()) == TG_UNAVAILABLE && holds(y, 0);
}

static void what_waits_for_a_callback_runs_only_in_the_parent(void **state)
{
    (void)state;
    x = filled(SIZE, 1);
    y = filled(SIZE, 0);
    assert_ok(tg_device_sync(tg_device_current()));
    assert_ok(tg_submit(tg_then(gate(), tg_fill(y, 2))));
    in_child(finds_the_op_dropped);
    gate_open();
    assert_true(holds(y, 2));
}

static bool compiles_and_runs(void)
{
    static atomic_int count;
    tg_tensor z = tg_zeros(TG_I32, TG_SHAPE(SIZE)), rows = tg_reshape(z, TG_SHAPE(64, -1));
    int size = 1 + count++ % 64;
    bool works = tg_device_use(tg_device_cpu(0)) == TG_OK &&
                 tg_sync(paint(tg_partition(rows, TG_SHAPE(size, 8)), 5)) == TG_OK && holds(z, 5);
    tg_release(z);
    tg_release(rows);
    return works;
}

static void *keep_busy(void *is_done)
{
    bool works = tg_device_use(tg_device_cpu(0)) == TG_OK;
    while (works && !*(atomic_bool *)is_done)
        works = compiles_and_runs();
    return works ? is_done : NULL;
}

__attribute__((unused)) static void other_threads_may_be_at_work(void **state)
{
    (void)state;
    atomic_bool is_done = false;
    pthread_t threads[2];
    for (int i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, keep_busy, &is_done), 0);
    for (int i = 0; i < 30; i++)
        in_child(compiles_and_runs);
    is_done = true;
    for (int i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

static bool is_refused(tg_status status)
{
    return status == TG_UNAVAILABLE && strstr(tg_error(), "forked");
}

static bool has_only_the_cpu(void)
{
    int32_t value = 0;
    return is_refused(tg_sync(tg_fill(x, 1))) && is_refused(tg_sync(tg_write(x, &value, 4))) &&
           is_refused(tg_check(tg_device_cuda(0))) && is_refused(tg_check(tg_device_default())) &&
           tg_release(x) == TG_OK && tg_device_use(tg_device_cpu(0)) == TG_OK &&
           compiles_and_runs();
}

static void a_child_is_refused_the_gpu(void **state)
{
    (void)state;
    if (tg_device_use(tg_device_cuda(0)) != TG_OK)
        skip();
    x = counting(1);
    assert_holds(x, 0);
    in_child(has_only_the_cpu);
    assert_holds(x, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(a_child_goes_on_from_what_was_submitted),
        HOST_TEST(what_waits_for_a_callback_runs_only_in_the_parent),
#ifndef __SANITIZE_ADDRESS__ // see in_child
        HOST_TEST(other_threads_may_be_at_work),
#endif
        HOST_TEST(a_child_is_refused_the_gpu),
    };
    return run_on(tg_device_cpu(0), tests, (size_t)COUNT_OF(tests));
}
