// Tuning records as earlier releases stored them. Users keep such files, so the text and digests
// here never change; a new version of the format adds its own.
#include "base/file.h"
#include "launch/support.h"
#include "runtime/cache/backend.h"
#include "runtime/tune/tuning_record.h"

#include <stdio.h>

static const char source[] = "kernel void show<int B = 1>(mut int y[1]) { y[0] = B; }\n";

// Of show() on one aligned element, and of the candidates B = 16, 32.
static const struct digest launch_key = {.low = 0xa26dba7ed49702ab, .high = 0xa8af8338627ecf41};
static const char version_1_timings[] = "tried B=16 | 2000\n"
                                        "tried B=32 | 2100\n"
                                        "best fbebe601767c1b4872d7610311da5f14 B=32 | 1900\n";

static tg_op show(tg_tensor y)
{
    tg_module module = KEEP(tg_module, tg_module_compile(source, NULL));
    tg_argument argument = tg_pieces_argument(tg_mut(y));
    return tg_launch(KEEP(tg_kernel, tg_module_kernel(module, "show")), &argument, 1);
}

// `other_toolchain` is NULL for this machine's own.
static void store_version_1(tg_tensor y, const char *other_toolchain)
{
    struct node *node;
    EXPECT_OK(launch_take(show(y), __func__, &node));
    EXPECT_OK(node_find_device(node));
    const char *device = tuning_device_name(node->device);
    int architecture = node->device->info.architecture;
    struct toolchain toolchain;
    EXPECT_OK(backend_open(backend_choose(architecture, 0), architecture, &toolchain));
    struct digest key = digest_add_text(launch_key, device);
    key = digest_add_number(key, node->device->info.processors);
    key = digest_add_text(key, toolchain.target->name);

    char digits[DIGEST_TEXT_SIZE], name[100];
    struct buffer text = {0};
    buffer_print(&text, "tegula tuning 1\nkernel show\ndevice %s\ntoolchain Tegula 0.0.1, %s\n%s",
                 device, other_toolchain ? other_toolchain : toolchain.identity, version_1_timings);
    digest_text(digest_of(text.bytes, text.size), digits);
    buffer_print(&text, "checksum %s\n", digits);

    setenv("TEGULA_CACHE_DIR", scratch_path("cache"), 1);
    EXPECT_OK(file_make_folders(scratch_path("cache/tuning"), 0700));
    digest_text(key, digits);
    snprintf(name, sizeof name, "cache/tuning/%s.txt", digits);
    EXPECT_OK(file_replace(scratch_path(name), text.bytes, text.size));
    buffer_release(&text);
    node_release(node);
}

static bool count_remembered(void *count, const tg_search_progress *progress)
{
    *(int *)count += progress->was_remembered;
    return true;
}

// Gives the number of candidates that were not timed again.
static int tune(tg_tensor y, tg_choice *best)
{
    int remembered = 0;
    tg_search search = {.tunable_count = 1,
                        .tunables = &(tg_tunable){"B", 2, (int64_t[]){16, 32}},
                        .seconds = 1e-6,
                        .progress = count_remembered,
                        .context = &remembered};
    EXPECT_OK(tg_tune(show(y), &search, best));
    return remembered;
}

static void a_record_from_another_release_opens_whole(void **state)
{
    (void)state;
    tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(1)));
    store_version_1(y, NULL);
    EXPECT_OK(tg_sync(tg_tuned(show(y))));
    EXPECT_VALUES(y, 32);
    tg_choice best;
    assert_int_equal(tune(y, &best), 2);
    assert_true(best.settings[0].value == 32 && best.seconds == 1900 * 1e-9);
}

static void another_assemblers_timings_are_taken_again(void **state)
{
    (void)state;
    tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(1)));
    store_version_1(y, "tileiras 1.0");
    assert_int_equal(tune(y, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_record_from_another_release_opens_whole),
        TEST(another_assemblers_timings_are_taken_again),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
