// The trace, as a JSON parser reads it.
#include "kernels.tile.h"
#include "support.h"

#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char path[] = "/tmp/tegula-trace-XXXXXX";

static json_t *save(void)
{
    json_error_t error;
    assert_ok(tg_trace_save(path));
    json_t *trace = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!trace)
        fail_msg("line %d: %s", error.line, error.text);
    return trace;
}

// How many spans have the name, and the last of them.
static int find(const json_t *trace, const char *name, json_t **last)
{
    int count = 0;
    const json_t *events = json_object_get(trace, "traceEvents");
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        if (strcmp(json_string_value(json_object_get(event, "name")), name) == 0) {
            *last = event;
            count++;
        }
    }
    return count;
}

static json_t *only(const json_t *trace, const char *name)
{
    json_t *span = NULL;
    assert_int_equal(find(trace, name, &span), 1);
    return span;
}

static double number(const json_t *span, const char *key)
{
    assert_true(json_is_number(json_object_get(span, key)));
    return json_number_value(json_object_get(span, key));
}

static tg_status do_nothing(const tg_call_context *context)
{
    (void)context;
    return TG_OK;
}

static tg_op call_named(const char *name)
{
    return tg_host_call(&(tg_call){.name = name, .function = do_nothing});
}

static void commands_lie_on_their_streams_in_order(void **state)
{
    (void)state;
    tg_tensor x = filled(4, 0), y = filled(4, 0), z = filled(4, 0);
    tg_stream one = KEEP(tg_stream, tg_stream_create(describe(x).device));
    tg_stream other = KEEP(tg_stream, tg_stream_create(describe(x).device));
    tg_graph graph = KEEP(tg_graph, tg_capture(tg_fill(z, 2)));
    assert_ok(tg_trace_start());
    assert_ok(tg_submit(tg_on(tg_fill(x, 7), one)));
    assert_ok(tg_submit(tg_on(tg_copy(y, x), one)));
    assert_ok(tg_submit(tg_on(tg_replay(graph), other)));
    json_t *trace = save();

    json_t *fill = only(trace, "fill"), *copy = only(trace, "copy");
    json_t *queueing = only(trace, "queue copy");
    assert_true(number(fill, "tid") == number(copy, "tid"));
    assert_true(number(fill, "tid") != number(only(trace, "replay"), "tid"));
    assert_true(number(fill, "ts") + number(fill, "dur") <= number(copy, "ts") + 0.002);
    assert_true(number(queueing, "tid") == gettid());
    assert_true(number(queueing, "ts") <= number(copy, "ts"));
    assert_true(json_equal(json_object_get(queueing, "bind_id"), json_object_get(copy, "bind_id")));
    json_decref(trace);
    assert_holds(y, 7, 7, 7, 7);
}

static void a_launch_has_its_kernels_name(void **state)
{
    (void)state;
    if (!can_run_kernels())
        skip();
    tg_tensor z = filled(1, 0), x = filled(1, 1);
    assert_ok(tg_trace_start());
    for (int i = 0; i < 300; i++)
        assert_ok(tg_submit(pick(tg_mut(z), x, 0)));
    json_t *trace = save(), *span = NULL;
    assert_int_equal(find(trace, "pick", &span), 300);
    assert_true(number(span, "dur") > 0);
    assert_int_equal(find(trace, "load pick", &span), 1);
    assert_int_equal(find(trace, "placing checks", &span), 1);
    json_decref(trace);
}

static void names_stay_text(void **state)
{
    (void)state;
    static const char *const names[][2] = {
        {"\"},{\"name\":\"x\\", NULL},
        {"a\n\t\x01 %s%n \xc3\xa9 \xf0\x9f\x99\x82", NULL},
        {"\xff\xc3", "\xef\xbf\xbd\xef\xbf\xbd"},
        {"a\xc0\x80", "a\xef\xbf\xbd\xef\xbf\xbd"},
        {"\xed\xa0\x80", "\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd"},
    };
    char long_name[2001] = "";
    for (int i = 0; i < 2000; i++)
        long_name[i] = "\xc3\xa9"[i % 2];
    assert_ok(tg_trace_start());
    assert_ok(tg_sync(call_named(long_name)));
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_ok(tg_sync(call_named(names[i][0])));
    json_t *trace = save();
    for (int i = 0; i < COUNT_OF(names); i++)
        only(trace, names[i][1] ? names[i][1] : names[i][0]);
    json_decref(trace);
}

static void a_trace_that_cannot_be_written_is_kept(void **state)
{
    (void)state;
    char beneath[sizeof path + 8];
    (void)snprintf(beneath, sizeof beneath, "%s/trace", path);
    assert_refused(tg_trace_save(path), "tg_trace_start");
    assert_ok(tg_sync(call_named("before")));
    assert_ok(tg_trace_start());
    assert_ok(tg_submit(call_named("first")));
    assert_refused(tg_trace_save(NULL), "NULL");
    assert_fails(tg_trace_save(beneath), TG_IO_ERROR, beneath);
    assert_ok(tg_submit(call_named("second")));
    json_t *trace = save(), *span = NULL;
    only(trace, "first");
    only(trace, "second");
    assert_int_equal(find(trace, "before", &span), 0);
    json_decref(trace);
}

static void a_fault_in_timing_spares_the_op(void **state)
{
    (void)state;
    tg_tensor x = filled(1, 0);
    int spared = 0;
    for (long n = 1, left = 0; left == 0; n++) {
        assert_ok(tg_trace_start());
        fault_arm(n);
        tg_status status = tg_sync(tg_fill(x, (double)n));
        left = fault_arm(0);
        spared += left == 0 && status == TG_OK;
        if (status == TG_OK)
            assert_holds(x, (int32_t)n);
        status = tg_trace_save(path);
        assert_true(status == TG_OK || status == TG_OUT_OF_MEMORY);
    }
    assert_true(spared > 0);
}

static void *fill_often(void *tensor)
{
    for (int i = 0; i < 500; i++)
        if (tg_submit(tg_fill(*(tg_tensor *)tensor, i)) != TG_OK)
            abort();
    return NULL;
}

static void tracing_starts_and_stops_while_threads_submit(void **state)
{
    (void)state;
    tg_tensor x = filled(1, 0);
    pthread_t threads[3];
    for (int i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, fill_often, &x), 0);
    for (int i = 0; i < 20; i++) {
        assert_ok(tg_trace_start());
        assert_ok(tg_sync(call_named("mine")));
        json_t *trace = save();
        only(trace, "mine");
        json_decref(trace);
    }
    for (int i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_holds(x, 499);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(commands_lie_on_their_streams_in_order),
        HOST_TEST(a_launch_has_its_kernels_name),
        HOST_TEST(names_stay_text),
        HOST_TEST(a_trace_that_cannot_be_written_is_kept),
        HOST_TEST(a_fault_in_timing_spares_the_op),
        HOST_TEST(tracing_starts_and_stops_while_threads_submit),
    };
    int file = mkstemp(path);
    if (file < 0 || close(file) != 0)
        return 1;
    int failures = RUN_ON_EVERY_DEVICE(tests);
    unlink(path);
    return failures;
}
