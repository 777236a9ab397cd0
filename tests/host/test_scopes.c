// Scopes, chains, the timer, and the report of what a program dropped.
#include "support.h"

#include "runtime/handles/handle.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static tg_tensor one(void)
{
    return tg_ones(TG_I32, TG_SHAPE(1));
}

static void a_scope_releases_what_was_made_in_it(void **state)
{
    (void)state;
    tg_tensor outside = filled(1, 0);
    size_t before = handle_count();
    tg_scope scope = tg_scope_begin();
    tg_tensor inside = one();
    tg_release(one());
    tg_graph graph = tg_capture(tg_copy(outside, inside));
    assert_ok(tg_check(tg_async(tg_on(tg_replay(graph), tg_stream_create(tg_device_current())))));
    for (int i = 0; i < 1000; i++)
        assert_ok(tg_submit(tg_touch(i % 4 ? inside : tg_read_only(inside))));
    tg_scope inner = tg_scope_begin();
    assert_refused(tg_sync(tg_fill(tg_read_only(inside), 0)), "read-only");
    assert_ok(tg_release(scope));
    assert_non_null(strstr(tg_error(), "read-only"));
    assert_int_equal(handle_count(), before);
    assert_refused(tg_check(inside), "already released");
    assert_refused(tg_release(inner), "has ended");
    assert_refused(tg_release(scope), "has ended");
    assert_holds(outside, 1);
}

static void a_kept_handle_moves_out_one_scope(void **state)
{
    (void)state;
    tg_scope outer = tg_scope_begin(), inner = tg_scope_begin();
    tg_tensor first = one(), once = one(), twice = one(), last = one();
    assert_ok(tg_keep(once));
    assert_ok(tg_keep(twice));
    assert_ok(tg_keep(twice));
    assert_refused(tg_keep(inner), "cannot outlast");
    assert_ok(tg_release(inner));
    assert_refused(tg_keep(first), "released");
    assert_refused(tg_check(last), "released");
    assert_ok(tg_check(once));
    assert_ok(tg_release(outer));
    assert_refused(tg_check(once), "released");
    assert_ok(tg_release(twice));
}

static tg_tensor made_elsewhere;

static void *use_from_another_thread(void *scope)
{
    made_elsewhere = tg_device_use(tg_device_cpu(0)) == TG_OK ? one() : made_elsewhere;
    return tg_release(*(tg_scope *)scope) == TG_INVALID ? scope : NULL;
}

static void a_scope_is_its_threads_own(void **state)
{
    (void)state;
    tg_scope scope = tg_scope_begin();
    pthread_t thread;
    void *result;
    assert_int_equal(pthread_create(&thread, NULL, use_from_another_thread, &scope), 0);
    pthread_join(thread, &result);
    assert_non_null(result);
    assert_ok(tg_release(scope));
    assert_ok(tg_release(made_elsewhere));
}

static void a_scope_may_run_out_of_memory(void **state)
{
    (void)state;
    tg_tensor x = filled(1, 0);
    size_t before = handle_count();
    for (long n = 1, left = 0; left == 0; n++) {
        fault_arm(n);
        tg_scope scope = tg_scope_begin();
        for (int i = 0; tg_check(scope) == TG_OK && i < 100; i++)
            (void)tg_read_only(x);
        left = fault_arm(0);
        tg_release(scope);
        assert_int_equal(handle_count(), before);
    }
}

static void a_chain_runs_in_order_and_consumes_all(void **state)
{
    (void)state;
    tg_tensor x = filled(1, 0), y = filled(1, 0);
    assert_ok(tg_sync(TG_CHAIN(tg_fill(x, 1), tg_copy(y, x), tg_fill(x, 2))));
    assert_holds(x, 2);
    assert_holds(y, 1);
    tg_op last = tg_fill(y, 3);
    assert_refused(tg_sync(TG_CHAIN(tg_fill(x, 3), tg_refuse("no"), last)), "no");
    assert_refused(tg_check(last), "consumed");
    assert_holds(x, 2);
    assert_ok(tg_sync(tg_chain(NULL, 0)));
    assert_refused(tg_sync(tg_chain(NULL, 1)), "as many ops");
}

static tg_status sleep_10_ms(void *unused)
{
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    return TG_OK;
}

static void the_timer_spans_its_op(void **state)
{
    (void)state;
    tg_tensor x = filled(1, 0);
    double seconds = 0;
    assert_ok(tg_time(tg_then(tg_callback(sleep_10_ms, NULL), tg_fill(x, 4)), &seconds));
    assert_true(seconds >= (mock_driver() ? 0.0019 : 0.009)); // the mock counts 1 ms a command
    assert_holds(x, 4);
    assert_refused(tg_time(tg_fill(x, 5), NULL), "NULL");
    assert_refused(tg_time(tg_fill(keep(tg_read_only(x)), 5), &seconds), "read-only");
    assert_holds(x, 4);
}

static int drop_things(void)
{
    tg_device_use(tg_device_cpu(0));
    tg_tensor x = tg_zeros(TG_F32, TG_SHAPE(2, 3));
    tg_scope scope = tg_scope_begin();
    (void)tg_label(tg_then(tg_fill(x, 1), tg_touch(x)), "update");
    tg_release(one());
    tg_release(tg_fill(x, 2));
    tg_release(scope);
    (void)tg_touch(x);
    return 0;
}

static void check_report(const char *setting, const char *expected)
{
    FILE *errors = tmpfile();
    (void)fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(errors), STDERR_FILENO);
        setenv("TEGULA_SANITIZE", setting, 1);
        exit(drop_things());
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    char report[1000] = "";
    assert_true(pread(fileno(errors), report, sizeof report - 1, 0) >= 0);
    (void)fclose(errors);
    assert_string_equal(report, expected);
}

static void the_sanitizer_lists_what_was_dropped(void **state)
{
    (void)state;
    check_report("0", "");
    check_report(
        "1",
        "tegula: TEGULA_SANITIZE: an op was made but never run: update: fill, and 1 more after it\n"
        "tegula: TEGULA_SANITIZE: an op was made but never run: touch\n"
        "tegula: TEGULA_SANITIZE: a tensor was never released: f32[2][3]\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(a_scope_releases_what_was_made_in_it),
        HOST_TEST(a_kept_handle_moves_out_one_scope),
        HOST_TEST(a_scope_is_its_threads_own),
        HOST_TEST(a_scope_may_run_out_of_memory),
        HOST_TEST(a_chain_runs_in_order_and_consumes_all),
        HOST_TEST(the_timer_spans_its_op),
    };
    // It forks, so it goes before there are threads.
    const struct CMUnitTest alone[] = {HOST_TEST(the_sanitizer_lists_what_was_dropped)};
    int failures = run_on(tg_device_cpu(0), alone, 1);
    return RUN_ON_EVERY_DEVICE(tests) + failures;
}
