// The tuner: that it changes nothing, passes over failures, remembers and resumes.
#include "base/file.h"
#include "kernels.tile.h"
#include "launch/support.h"
#include "runtime/tune/footprint.h"

#include <glob.h>

struct watcher {
    int stop_after; // 0 for never
    int timed, remembered, failed;
};

static const int64_t sizes[] = {16, 32, 64, 128};
static const tg_tunable size_tunable = {"B", COUNT_OF(sizes), sizes};

static bool watch(void *context, const tg_search_progress *progress)
{
    struct watcher *watcher = context;
    watcher->remembered += progress->was_remembered;
    watcher->timed += !progress->was_remembered && !progress->error;
    watcher->failed += !progress->was_remembered && progress->error;
    assert_int_equal(progress->done, watcher->timed + watcher->remembered + watcher->failed);
    double seconds = progress->choice->seconds;
    assert_true(progress->error ? seconds == 0 : seconds > 0);
    return progress->done != watcher->stop_after;
}

static tg_search search_of(const tg_tunable *tunables, int count, struct watcher *watcher)
{
    setenv("TEGULA_CACHE_DIR", scratch_path("cache"), 1);
    return (tg_search){.tunable_count = count,
                       .tunables = tunables,
                       .seconds = 1e-6,
                       .progress = watcher ? watch : NULL,
                       .context = watcher};
}

static struct watcher tune_twice(tg_tensor y, int stop_after, tg_status expected)
{
    struct watcher watcher = {.stop_after = stop_after};
    tg_search search = search_of(&size_tunable, 1, &watcher);
    EXPECT_FAILURE(tg_tune(twice(tg_mut(y)), &search, NULL), expected, "");
    return watcher;
}

static tg_tensor ones(int64_t count)
{
    return TENSOR(tg_ones(TG_F32, TG_SHAPE(count)));
}

static void doubling_in_place_while_tuning_gives_two(void **state)
{
    (void)state;
    tg_tensor y = ones(1000);
    assert_int_equal(tune_twice(y, 0, TG_OK).timed, 4);
    EXPECT_VALUES(y, 1);
    EXPECT_OK(tg_sync(tg_tuned(twice(tg_mut(y)))));
    EXPECT_VALUES(y, 2);
}

static void a_view_is_tuned_in_its_own_layout(void **state)
{
    (void)state;
    tg_tensor whole = ones(600);
    tg_tensor y = TENSOR(tg_strided(whole, 599, TG_SHAPE(200), (int64_t[]){-3}));
    tune_twice(y, 0, TG_OK);
    EXPECT_VALUES(whole, 1);
    uint64_t before = tg_cache_statistics().compiled;
    EXPECT_OK(tg_sync(tg_tuned(twice(tg_mut(y)))));
    assert_int_equal(tg_cache_statistics().compiled, before);
    EXPECT_VALUES(y, 2);
}

static void each_run_starts_from_the_callers_data(void **state)
{
    (void)state;
    tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(1))),
              fresh = TENSOR(tg_zeros(TG_I32, TG_SHAPE(1)));
    tg_tensor visits = TENSOR(tg_module_variable(KEEP(tg_module, kernels_module()), "visits"));
    EXPECT_OK(tg_sync(tg_fill(visits, 0)));
    struct watcher watcher = {0};
    tg_search search = search_of(&size_tunable, 1, &watcher);
    tg_choice best;
    EXPECT_OK(tg_tune(once(tg_mut(y), fresh), &search, &best));
    assert_int_equal(watcher.timed, 4);
    EXPECT_VALUES(visits, 0);
    EXPECT_OK(tg_sync(tg_tuned(once(tg_mut(y), fresh))));
    EXPECT_VALUES(y, (double)best.settings[0].value);

    // A failed check is the data's fault, so it is not remembered.
    search.progress = NULL;
    search.afresh = true;
    EXPECT_FAILURE(tg_tune(once(tg_mut(y), fresh), &search, NULL), TG_CHECK_FAILED,
                   "none of the 4");
    EXPECT_OK(
        tg_sync(tg_then(tg_fill(fresh, 0), tg_tuned(tg_hint(once(tg_mut(y), fresh), "warps", 4)))));
    EXPECT_VALUES(y, 1);
}

static void a_search_resumes_and_then_is_remembered(void **state)
{
    (void)state;
    tg_tensor y = ones(1000);
    assert_int_equal(tune_twice(y, 3, TG_TIMEOUT).timed, 3);
    struct watcher resumed = tune_twice(y, 0, TG_OK);
    assert_true(resumed.remembered == 3 && resumed.timed == 1);
    assert_int_equal(tune_twice(ones(1000), 0, TG_OK).remembered, 4);
    assert_int_equal(tune_twice(ones(1001), 0, TG_OK).remembered, 0);

    struct watcher watcher = {0};
    tg_search search = search_of(&size_tunable, 1, &watcher);
    EXPECT_OK(tg_tune(tg_generic_type(twice(tg_mut(y)), "T", TG_F32), &search, NULL));
    assert_int_equal(watcher.remembered, 4);
}

static void a_damaged_record_is_an_empty_one(void **state)
{
    (void)state;
    tg_tensor y = ones(1000);
    tune_twice(y, 0, TG_OK);
    glob_t found;
    assert_int_equal(glob(scratch_path("cache/tuning/*.txt"), 0, NULL, &found), 0);
    for (int damage = 0; damage < 3; damage++) {
        struct buffer text = {0};
        EXPECT_OK(file_read(found.gl_pathv[0], SIZE_MAX, &text));
        assert_non_null(strstr(text.bytes, "tegula tuning 1\nkernel twice\n"));
        size_t lengths[] = {0, text.size / 2, text.size};
        strstr(text.bytes, "B=16")[2] = '2';
        EXPECT_OK(file_replace(found.gl_pathv[0], text.bytes, lengths[damage]));
        buffer_release(&text);
        assert_int_equal(tune_twice(y, 0, TG_OK).timed, 4);
    }
    globfree(&found);
}

static bool no_sixteen(void *context, const tg_choice *choice)
{
    (void)context;
    return choice->settings[0].value != 16;
}

static void candidates_may_be_left_out_or_fail(void **state)
{
    (void)state;
    tg_tunable tunables[] = {size_tunable, {"warps", 2, (int64_t[]){4, 8}}};
    struct watcher watcher = {0};
    tg_search search = search_of(tunables, 2, &watcher);
    search.accept = no_sixteen;
    tg_tensor y = ones(40);
    tg_choice best;
    EXPECT_OK(tg_tune(twice(tg_mut(y)), &search, &best));
    assert_true(watcher.timed == 2 && watcher.failed == 4);
    assert_true(best.count == 2 && best.settings[0].value == 32 && best.seconds > 0);
    assert_string_equal(best.settings[1].name, "warps");
    EXPECT_OK(tg_sync(tg_choose(twice(tg_mut(y)), &best)));
    EXPECT_VALUES(y, 2);
}

static void bad_searches_are_refused(void **state)
{
    (void)state;
    tg_tensor y = ones(1000);
    const struct {
        tg_tunable tunable;
        const char *message;
    } cases[] = {
        {{"C", 4, sizes}, "no generic 'C'"},
        {{"T", 4, sizes}, "'T' takes a type"},
        {{"warps", 4, sizes}, "not 64"},
        {{"band", 0, sizes}, "at least one value"},
        {{"band", 2, (int64_t[]){8, 8}}, "8 twice"},
        {size_tunable, "'B' is given twice"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        tg_tunable tunables[] = {size_tunable, cases[i].tunable};
        tg_search search = search_of(tunables, 2, NULL);
        EXPECT_FAILURE(tg_tune(twice(tg_mut(y)), &search, NULL), TG_INVALID, cases[i].message);
    }
    tg_search search = search_of(&size_tunable, 1, NULL);
    EXPECT_FAILURE(tg_tune(twice(tg_mut(y)), NULL, NULL), TG_INVALID, "tunables");
    EXPECT_FAILURE(tg_tune(tg_nothing(), &search, NULL), TG_INVALID, "one kernel launch");
    for (int round = 0; round < 2; round++)
        EXPECT_FAILURE(tg_tune(add(tg_mut(y), y, ones(5)), &search, NULL), TG_INVALID, "N = 5");
    EXPECT_FAILURE(tg_tune(twice(tg_mut(TENSOR(tg_read_only(y)))), &search, NULL), TG_INVALID,
                   "read-only");
    EXPECT_REFUSAL(tg_choose(twice(tg_mut(y)), NULL), "settings");
    assert_int_equal(tune_twice(y, 0, TG_OK).timed, 4);
}

// Small pieces of `wasteful` do the same work many times over. Only the right pieces of `stripes`
// give its result, and WIDTH is no tile's size, but a capacity.
static const char derived_source[] =
    "kernel void wasteful<int B = 8, int WIDTH = 4096>(mut f32 y[N] at [i : B], const f32 x[4096])"
    "{ y[i : B] = reduce_sum(sin(x[0 : WIDTH]), 0); }"
    "kernel void stripes<type T, int B = 64>(mut T y[N] at [i : B])"
    "{ y[i : B] = (T)(B == 64 ? 0 : iota<B>() + i == N - 1); }"
    "kernel void product<int BM, int BN, int BK>(mut f32 c[M][N] at [m : BM][n : BN],"
    "                                            const f16 a[M][K], const f16 b[K][N])"
    "{ f32 acc[BM][BN] = 0;"
    "  for (int k = 0; k < K; k += BK) acc = mma(a[m : BM][k : BK], b[k : BK][n : BN], acc);"
    "  c[m : BM][n : BN] = acc; }";

static tg_kernel derived_kernel(const char *name)
{
    tg_module module = KEEP(tg_module, tg_module_compile(derived_source, NULL));
    return KEEP(tg_kernel, tg_module_kernel(module, name));
}

static tg_op wasteful(tg_tensor y)
{
    tg_argument arguments[] = {tg_pieces_argument(tg_mut(y)), tg_tensor_argument(ones(4096))};
    return tg_launch(derived_kernel("wasteful"), arguments, 2);
}

static tg_op stripes(tg_tensor y)
{
    return tg_launch(derived_kernel("stripes"), (tg_argument[]){tg_pieces_argument(tg_mut(y))}, 1);
}

static bool few_candidates(void *context, const tg_choice *choice)
{
    (void)context;
    return choice->count == 1 && strcmp(choice->settings[0].name, "B") == 0;
}

static bool note_largest(void *context, const tg_search_progress *progress)
{
    assert_string_equal(progress->choice->settings[0].name, "B");
    for (int i = 1; i < progress->choice->count; i++)
        assert_string_not_equal(progress->choice->settings[i].name, "WIDTH");
    int64_t *largest = context, size = progress->choice->settings[0].value;
    *largest = *largest < size ? size : *largest;
    return true;
}

static void a_derived_search_varies_tile_sizes_within_its_budget(void **state)
{
    (void)state;
    int64_t largest = 0;
    tg_search search = search_of(NULL, 0, NULL);
    search.progress = note_largest;
    search.context = &largest;
    search.budget = 1e-9;
    EXPECT_OK(tg_tune(wasteful(ones(4096)), &search, NULL));
    assert_int_equal(largest, 8);
    search.budget = 0;
    search.accept = few_candidates;
    EXPECT_OK(tg_tune(wasteful(ones(4096)), &search, NULL));
    assert_true(largest >= 16);
}

static void a_candidate_with_another_result_is_passed_over(void **state)
{
    (void)state;
    const tg_dtype dtypes[] = {TG_I32, TG_BF16};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        tg_tensor y = TENSOR(tg_ones(dtypes[i], TG_SHAPE(5000)));
        struct watcher watcher = {0};
        tg_search search = search_of(&size_tunable, 1, &watcher);
        search.compare = true;
        tg_choice best;
        EXPECT_OK(tg_tune(stripes(y), &search, &best));
        assert_true(best.settings[0].value == 64 && watcher.failed == 3);

        // Nor can it win by the time that a search which did not compare has left.
        tg_search others = search_of(&(tg_tunable){"B", 2, sizes}, 1, NULL);
        EXPECT_OK(tg_tune(stripes(y), &others, NULL));
        others.compare = true;
        EXPECT_FAILURE(tg_tune(stripes(y), &others, NULL), TG_CHECK_FAILED, "'y' differs");
    }
}

static void nearby_shapes_share_a_winner_that_suits_them(void **state)
{
    (void)state;
    struct watcher watcher = {0};
    tg_search search = search_of(&(tg_tunable){"B", 1, (int64_t[]){100}}, 1, &watcher);
    search.nearby = true;
    tg_choice chosen;
    const int64_t lengths[] = {120, 120, 101, 129}, searches[] = {1, 0, 0, 1};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        tg_tensor y = ones(lengths[i]);
        watcher = (struct watcher){0};
        EXPECT_OK(tg_sync(tg_autotune(twice(tg_mut(y)), &search, &chosen)));
        assert_true(watcher.timed == searches[i] && chosen.settings[0].value == 100);
        EXPECT_VALUES(y, 2);
    }
    EXPECT_OK(tg_sync(tg_tuned(twice(tg_mut(ones(99)))))); // which requires B <= 99

    search.progress = NULL;
    EXPECT_OK(tg_tune(stripes(ones(4)), &search, NULL));
    tg_tensor y = ones(3);
    EXPECT_OK(tg_sync(tg_tuned(stripes(y))));
    EXPECT_VALUES(y, 0, 0, 1);
}

static bool product_fits(int64_t rows, int64_t columns, int64_t depth, int32_t warps)
{
    struct loaded_kernel *kernel;
    EXPECT_OK(module_get_kernel(derived_kernel("product"), &kernel));
    struct variant variant = {.architecture = 90, .grid_rank = 2, .data = {rows, columns, depth}};
    variant.hints[HINT_WARPS] = warps;
    struct footprint footprint;
    EXPECT_OK(footprint_of(kernel, &variant, &footprint));
    object_release(&kernel->owner->object);
    return footprint_fits(&footprint, variant.hints);
}

static void tiles_that_cannot_fit_a_gpu_are_known_without_compiling(void **state)
{
    (void)state;
    assert_true(product_fits(128, 256, 64, 0) && product_fits(128, 256, 128, 8));
    assert_false(product_fits(256, 256, 64, 0));
    assert_false(product_fits(128, 256, 256, 0));
    assert_false(product_fits(128, 256, 64, 4));
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    tg_tensor y = ones(64);
    tg_search search = search_of(&(tg_tunable){"B", 1, sizes}, 1, NULL);
    search.afresh = search.compare = search.nearby = true;
    EXPECT_OK(tg_tune(twice(tg_mut(y)), &search, NULL));
    for (long n = 1, left = 0; left == 0; n++) {
        fault_arm(n);
        tg_status status = tg_tune(twice(tg_mut(y)), &search, NULL);
        left = fault_arm(0);
        assert_true(status == TG_OK || left == 0);
    }
    EXPECT_VALUES(y, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(doubling_in_place_while_tuning_gives_two),
        TEST(a_view_is_tuned_in_its_own_layout),
        TEST(each_run_starts_from_the_callers_data),
        TEST(a_search_resumes_and_then_is_remembered),
        TEST(a_damaged_record_is_an_empty_one),
        TEST(candidates_may_be_left_out_or_fail),
        TEST(bad_searches_are_refused),
        TEST(a_derived_search_varies_tile_sizes_within_its_budget),
        TEST(a_candidate_with_another_result_is_passed_over),
        TEST(nearby_shapes_share_a_winner_that_suits_them),
        TEST(tiles_that_cannot_fit_a_gpu_are_known_without_compiling),
        TEST(any_allocation_may_fail),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
