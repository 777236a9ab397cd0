// The cache in memory: how many compilations launches cause, from one thread and from many.
#include "kernels.tile.h"
#include "launch/support.h"

#include <pthread.h>

enum { THREADS = 8 };

struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    tg_kernel kernel;
    tg_tensor output;
    tg_status status;
};

static tg_kernel fresh_kernel(const char *name)
{
    tg_module module = tg_module_load(TEGULA_SOURCE_DIR "/tests/launch/kernels.tile", NULL);
    return KEEP(tg_kernel, tg_module_kernel(KEEP(tg_module, module), name));
}

static tg_op paint_by(tg_kernel kernel, tg_tensor output)
{
    tg_argument arguments[] = {tg_pieces_argument(tg_mut(output)), tg_real_argument(3)};
    return kernel.id ? tg_launch(kernel, arguments, 2) : paint(tg_mut(output), 3);
}

static void *work(void *context)
{
    struct worker *worker = context;
    pthread_barrier_wait(worker->start);
    worker->status = tg_sync(paint_by(worker->kernel, worker->output));
    return NULL;
}

static void race_to_launch(tg_kernel kernel)
{
    struct worker workers[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    uint64_t before = tg_cache_statistics().compiled;
    for (int i = 0; i < THREADS; i++) {
        tg_tensor output = TENSOR(tg_empty(TG_F32, TG_SHAPE(64, 64)));
        workers[i] = (struct worker){.start = &start, .kernel = kernel, .output = output};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_barrier_destroy(&start);
    assert_int_equal(tg_cache_statistics().compiled - before, 1);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(workers[i].status, TG_OK);
        EXPECT_VALUES(workers[i].output, 3);
    }
}

static void concurrent_requests_share_one_compilation(void **state)
{
    (void)state;
    race_to_launch(fresh_kernel("paint"));
}

static void a_launcher_opens_its_module_once(void **state)
{
    (void)state;
    race_to_launch((tg_kernel){0});
}

struct prober {
    pthread_t thread;
    tg_tensor output, input;
    int first, wrong;
};

static void *probe(void *context)
{
    struct prober *prober = context;
    for (int i = 0; i < 400; i++) {
        int offset = (prober->first + i) % 40 - 4;
        tg_status status = tg_submit(from_offset(tg_mut(prober->output), prober->input, offset));
        prober->wrong += status != (offset >= 0 && offset <= 28 ? TG_OK : TG_CHECK_FAILED);
    }
    return NULL;
}

static void threads_never_share_a_wrong_verdict(void **state)
{
    (void)state;
    struct prober probers[THREADS];
    tg_tensor input = TENSOR(tg_ones(TG_F32, TG_SHAPE(32)));
    for (int i = 0; i < THREADS; i++) {
        tg_tensor output = TENSOR(tg_zeros(TG_F32, TG_SHAPE(4)));
        probers[i] = (struct prober){.output = output, .input = input, .first = 5 * i};
        assert_int_equal(pthread_create(&probers[i].thread, NULL, probe, &probers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(probers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(probers[i].wrong, 0);
        EXPECT_VALUES(probers[i].output, 1);
    }
}

static void similar_shapes_share_a_variant(void **state)
{
    (void)state;
    tg_kernel kernel = fresh_kernel("paint");
    uint64_t before = tg_cache_statistics().compiled;
    const tg_shape shapes[] = {TG_SHAPE(64, 64), TG_SHAPE(1, 16), TG_SHAPE(77, 4096)};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        EXPECT_OK(tg_sync(paint_by(kernel, TENSOR(tg_empty(TG_F32, shapes[i])))));
    assert_int_equal(tg_cache_statistics().compiled - before, 1);
}

static void warming_up_compiles_everything_and_runs_nothing(void **state)
{
    (void)state;
    tg_kernel kernel = fresh_kernel("scale");
    tg_tensor x = TENSOR(tg_ones(TG_F32, TG_SHAPE(64))), y = TENSOR(tg_zeros(TG_F32, TG_SHAPE(64)));
    tg_argument like = tg_like_argument(TG_F32, TG_SHAPE(4096)), two = tg_real_argument(2);
    tg_argument real[] = {tg_pieces_argument(tg_mut(y)), tg_tensor_argument(x), two};
    tg_op launches[THREADS];
    for (int i = 0; i < THREADS; i++) {
        tg_op op = tg_launch(kernel, i < 5 ? (tg_argument[]){like, like, two} : real, 3);
        launches[i] = tg_generic(op, "B", 16 << i % 4);
    }
    uint64_t before = tg_cache_statistics().compiled;
    EXPECT_OK(tg_warm_up(launches, THREADS));
    EXPECT_VALUES(y, 0);
    for (int i = 0; i < 4; i++)
        EXPECT_OK(tg_sync(tg_generic(tg_launch(kernel, real, 3), "B", 16 << i)));
    assert_int_equal(tg_cache_statistics().compiled - before, 4);
    EXPECT_VALUES(y, 2);
}

static void warming_up_consumes_its_launches_even_on_failure(void **state)
{
    (void)state;
    tg_kernel kernel = fresh_kernel("paint");
    tg_op launches[] = {paint_by(kernel, TENSOR(tg_empty(TG_F32, TG_SHAPE(4, 4)))),
                        paint_by(kernel, TENSOR(tg_empty(TG_F16, TG_SHAPE(4, 4))))};
    EXPECT_FAILURE(tg_warm_up(launches, 2), TG_INVALID, "'y' must have element type f32");
    assert_int_equal(tg_check(launches[0]), TG_INVALID);
    assert_int_equal(tg_check(launches[1]), TG_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(concurrent_requests_share_one_compilation),
        TEST(a_launcher_opens_its_module_once),
        TEST(threads_never_share_a_wrong_verdict),
        TEST(similar_shapes_share_a_variant),
        TEST(warming_up_compiles_everything_and_runs_nothing),
        TEST(warming_up_consumes_its_launches_even_on_failure),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
