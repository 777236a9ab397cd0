// The cache folder and precompiled kernels. Each step makes a new module, as a new process would.
// Most need the assembler but no GPU; with a GPU, what was stored is also run.
#include "base/file.h"
#include "launch/support.h"
#include "runtime/cache/backend.h"
#include "runtime/cache/stored.h"

#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// The index check moves to the launch, and the assertion stays in the kernel, so a stored plan has
// both kinds.
static const char source[] = "kernel void pick(mut int y[N] at [i : 16], const int x[M], int j) {\n"
                             "    assert(x[j] != 13, \"unlucky\");\n"
                             "    y[i : 16] = x[j] + OFFSET;\n"
                             "}\n";

static struct toolchain toolchain;
static int architecture = 90;
static bool has_gpu;
static struct buffer embedded; // what each new module is given as precompiled
static tg_cache_counts last;

static void use_new_cache(void)
{
    if (!toolchain.target) {
        print_message("there is no assembler\n");
        skip();
    }
    setenv("TEGULA_CACHE_DIR", scratch_path("cache"), 1);
    setenv("TEGULA_TILEIRAS", toolchain.program, 1);
    unsetenv("TEGULA_CACHE_LIMIT");
    buffer_release(&embedded);
    last = tg_cache_statistics();
}

static void hide_assembler(void)
{
    setenv("TEGULA_TILEIRAS", scratch_path("absent"), 1);
}

// Puts a script in the assembler's place. It runs the real one unless `lines` exit first.
static void wrap_assembler(const char *lines)
{
    struct buffer script = {0};
    buffer_print(&script, "#!/bin/sh\nreal='%s'\n%s\nexec \"$real\" \"$@\"\n", toolchain.program,
                 lines);
    EXPECT_OK(file_replace(scratch_path("tileiras"), script.bytes, script.size));
    buffer_release(&script);
    assert_int_equal(chmod(scratch_path("tileiras"), 0700), 0);
    setenv("TEGULA_TILEIRAS", scratch_path("tileiras"), 1);
}

static tg_op launch(int offset, const tg_argument *arguments)
{
    char define[32];
    snprintf(define, sizeof define, "OFFSET=%d", offset);
    tg_module_options options = {.define_count = 1,
                                 .defines = (const char *[]){define},
                                 .precompiled = embedded.bytes,
                                 .precompiled_size = embedded.size};
    tg_module module = tg_module_compile(source, &options);
    tg_kernel kernel = tg_module_kernel(module, "pick");
    tg_op op = tg_launch(kernel, arguments, 3);
    tg_release(kernel);
    tg_release(module);
    return op;
}

static tg_op example(int offset, int64_t count, int j)
{
    tg_argument like = tg_like_argument(TG_I32, TG_SHAPE(count));
    return launch(offset, (tg_argument[]){like, like, tg_signed_argument(j)});
}

static void collect(void *bytes, const void *more, size_t size)
{
    if (bytes)
        buffer_append(bytes, more, size);
}

static tg_status compile_for(int target, tg_op op)
{
    return tg_precompile_to(&op, 1, target, collect, NULL);
}

static tg_status compile(int offset)
{
    return compile_for(architecture, example(offset, 64, 0));
}

// Since the last call.
static void expect_counts(int assembled, int from_disk, int precompiled)
{
    tg_cache_counts now = tg_cache_statistics();
    assert_int_equal(now.assembled - last.assembled, assembled);
    assert_int_equal(now.from_disk - last.from_disk, from_disk);
    assert_int_equal(now.precompiled - last.precompiled, precompiled);
    last = now;
}

// On a GPU, runs the variant of `compile`; elsewhere only gets it.
static void obtain(int offset)
{
    if (!has_gpu) {
        EXPECT_OK(compile(offset));
        return;
    }
    tg_tensor x = TENSOR(tg_full(TG_I32, TG_SHAPE(64), 5));
    tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(64)));
    tg_argument arguments[] = {tg_pieces_argument(tg_mut(y)), tg_tensor_argument(x),
                               tg_signed_argument(63)};
    EXPECT_OK(tg_sync(launch(offset, arguments)));
    EXPECT_VALUES(y, 5 + offset);
}

struct listing {
    int count, damaged, precompiled;
    uint64_t size;
    char path[PATH_MAX]; // of a precompiled entry if there is one, else of any
};

static void note(void *context, const tg_cache_entry *entry)
{
    struct listing *listing = context;
    listing->count++;
    listing->damaged += entry->is_damaged;
    listing->precompiled += entry->is_precompiled;
    listing->size += entry->size;
    if (entry->is_precompiled || listing->precompiled == 0)
        snprintf(listing->path, sizeof listing->path, "%s", entry->path);
    assert_string_equal(entry->kernel, entry->is_damaged ? "" : "pick");
}

static struct listing list(void)
{
    struct listing listing = {0};
    EXPECT_OK(tg_cache_list(note, &listing));
    return listing;
}

static void the_key_misses_nothing(void **state)
{
    (void)state;
    use_new_cache();
    obtain(1);
    expect_counts(1, 0, 0);
    obtain(1);
    expect_counts(0, 1, 0);
    obtain(2);
    expect_counts(1, 0, 0);
    EXPECT_OK(compile_for(architecture == 80 ? 90 : 80, example(1, 64, 0)));
    expect_counts(1, 0, 0);
    EXPECT_OK(compile_for(architecture, tg_hint(example(1, 64, 0), "occupancy", 3)));
    expect_counts(1, 0, 0);
    wrap_assembler("[ \"$1\" = --version ] && { \"$real\" --version; echo patched; exit; }");
    EXPECT_OK(compile(1));
    expect_counts(1, 0, 0);
}

static void a_damaged_entry_is_rebuilt(void **state)
{
    (void)state;
    use_new_cache();
    obtain(1);
    expect_counts(1, 0, 0);
    struct listing listing = list();
    for (int damage = 0; damage < 3; damage++) {
        struct buffer bytes = {0};
        EXPECT_OK(file_read(listing.path, SIZE_MAX, &bytes));
        size_t sizes[] = {0, bytes.size / 2, bytes.size};
        bytes.bytes[bytes.size / 2] ^= 1;
        EXPECT_OK(file_replace(listing.path, bytes.bytes, sizes[damage]));
        buffer_release(&bytes);
        assert_int_equal(list().damaged, 1);
        obtain(1);
        expect_counts(1, 0, 0);
        assert_int_equal(list().damaged, 0);
    }
}

static int fill_as_another_process(void)
{
    for (int offset = 0; offset < 3; offset++)
        if (compile(offset) != TG_OK)
            return 1;
    return 0;
}

static void processes_may_fill_it_at_once(void **state)
{
    (void)state;
    use_new_cache();
    pid_t children[3];
    char target[16];
    snprintf(target, sizeof target, "%d", architecture);
    char start[] = "exec " TEGULA_EMULATOR " \"$0\" \"$1\"";
    char program[] = TEGULA_BINARY_DIR "/bin/launch_test_disk_cache";
    char *arguments[] = {"/bin/sh", "-c", start, program, target, NULL};
    for (int i = 0; i < COUNT_OF(children); i++)
        assert_int_equal(posix_spawn(&children[i], arguments[0], NULL, NULL, arguments, environ),
                         0);
    for (int i = 0, status; i < COUNT_OF(children); i++) {
        assert_int_equal(waitpid(children[i], &status, 0), children[i]);
        assert_int_equal(status, 0);
    }
    assert_int_equal(list().count, 3);
    for (int offset = 0; offset < 3; offset++)
        obtain(offset);
    expect_counts(0, 3, 0);
}

static void the_least_used_go_when_it_is_full(void **state)
{
    (void)state;
    use_new_cache();
    EXPECT_OK(compile(1));
    char limit[32];
    snprintf(limit, sizeof limit, "%lu", (unsigned long)(list().size * 5 / 2));
    setenv("TEGULA_CACHE_LIMIT", limit, 1);
    EXPECT_OK(compile(2));
    usleep(20000); // file times are coarse
    EXPECT_OK(compile(1));
    EXPECT_OK(compile(3));
    expect_counts(3, 1, 0);
    assert_int_equal(list().count, 2);
    EXPECT_OK(compile(1));
    expect_counts(0, 1, 0);
}

static void it_is_optional_and_clears_only_its_own(void **state)
{
    (void)state;
    use_new_cache();
    EXPECT_OK(compile(1));
    EXPECT_OK(file_replace(scratch_path("cache/notes.assembled"), "mine", 4));
    EXPECT_OK(tg_cache_clear());
    assert_int_equal(list().count, 0);
    assert_int_equal(access(scratch_path("cache/notes.assembled"), F_OK), 0);
    setenv("TEGULA_CACHE_DIR", scratch_path("cache/notes.assembled/impossible"), 1);
    obtain(1);
    expect_counts(2, 0, 0);
}

static void the_folder_follows_the_environment(void **state)
{
    (void)state;
    char path[64];
    unsetenv("TEGULA_CACHE_DIR");
    setenv("HOME", "/home/user", 1);
    setenv("XDG_CACHE_HOME", "relative", 1);
    EXPECT_OK(tg_cache_folder(path, sizeof path));
    assert_string_equal(path, "/home/user/.cache/tegula");
    setenv("XDG_CACHE_HOME", "/caches", 1);
    EXPECT_OK(tg_cache_folder(path, sizeof path));
    assert_string_equal(path, "/caches/tegula");
    EXPECT_FAILURE(tg_cache_folder(path, 4), TG_INVALID, "does not fit");
}

static void a_failing_assembler_is_explained_and_not_remembered(void **state)
{
    (void)state;
    use_new_cache();
    hide_assembler();
    EXPECT_FAILURE(compile(1), TG_UNAVAILABLE, "tileiras");
    if (has_gpu) {
        tg_tensor x = TENSOR(tg_ones(TG_I32, TG_SHAPE(64)));
        tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(64)));
        tg_argument arguments[] = {tg_pieces_argument(tg_mut(y)), tg_tensor_argument(x),
                                   tg_signed_argument(0)};
        EXPECT_FAILURE(tg_sync(launch(1, arguments)), TG_UNAVAILABLE, "tileiras");
        EXPECT_VALUES(y, 0);
    }
    wrap_assembler("case $1 in --version | --help) ;; *) echo 'no luck' >&2; exit 3 ;; esac");
    assert_int_not_equal(compile(1), TG_OK);
    assert_non_null(strstr(tg_error(), "no luck"));
    assert_int_equal(list().count, 0);
    setenv("TEGULA_TILEIRAS", toolchain.program, 1);
    obtain(1);
}

static void a_precompiled_folder_needs_no_assembler(void **state)
{
    (void)state;
    use_new_cache();
    tg_op launches[] = {example(1, 64, 0), example(2, 64, 0)};
    EXPECT_OK(tg_precompile(launches, 2, architecture, scratch_path("shipped")));
    expect_counts(2, 0, 0);
    setenv("TEGULA_CACHE_DIR", scratch_path("shipped"), 1);
    hide_assembler();
    assert_int_equal(list().precompiled, 2);
    obtain(1);
    obtain(2);
    expect_counts(0, 0, 2);
    EXPECT_FAILURE(compile(3), TG_UNAVAILABLE, "tileiras");
    EXPECT_FAILURE(compile_for(architecture + 1, example(1, 64, 0)), TG_UNAVAILABLE, "");
}

static void embedded_kernels_keep_their_checks(void **state)
{
    (void)state;
    use_new_cache();
    tg_op op = example(1, 64, 0);
    EXPECT_OK(tg_precompile_to(&op, 1, architecture, collect, &embedded));
    EXPECT_OK(tg_cache_clear());
    hide_assembler();
    obtain(1);
    EXPECT_FAILURE(compile_for(architecture, example(1, 64, 64)), TG_CHECK_FAILED, "<source>:2:");
    expect_counts(1, 0, 2);
    if (has_gpu) {
        tg_argument arguments[] = {
            tg_pieces_argument(tg_mut(TENSOR(tg_empty(TG_I32, TG_SHAPE(64))))),
            tg_tensor_argument(TENSOR(tg_full(TG_I32, TG_SHAPE(64), 13))), tg_signed_argument(0)};
        EXPECT_FAILURE(tg_sync(launch(1, arguments)), TG_CHECK_FAILED, "unlucky");
    }
}

static void a_variant_that_assumes_less_stands_in(void **state)
{
    (void)state;
    use_new_cache();
    tg_op launches[] = {example(1, 63, 0), example(2, 64, 0)};
    EXPECT_OK(tg_precompile_to(launches, 2, architecture, collect, &embedded));
    obtain(1); // the exact variant is better, while it can be had
    expect_counts(3, 0, 0);
    hide_assembler();
    obtain(1);
    expect_counts(0, 0, 1);
    EXPECT_FAILURE(compile_for(architecture, example(2, 63, 0)), TG_UNAVAILABLE, "tileiras");
}

static tg_op clear_rows(int64_t length)
{
    tg_module_options options = {.precompiled = embedded.bytes, .precompiled_size = embedded.size};
    tg_module module = KEEP(
        tg_module, tg_module_compile(
                       "kernel void k(mut f16 y[R][C] at [r][:]) { y[r][0 : 64] = 0; }", &options));
    tg_argument like = tg_like_argument(TG_F16, TG_SHAPE(3, length));
    return tg_launch(KEEP(tg_kernel, tg_module_kernel(module, "k")), &like, 1);
}

static void a_launch_need_not_match_an_alignment_to_8_bytes(void **state)
{
    (void)state;
    use_new_cache();
    tg_op op = clear_rows(12);
    EXPECT_OK(tg_precompile_to(&op, 1, architecture, collect, &embedded));
    expect_counts(2, 0, 0);
    EXPECT_OK(compile_for(architecture, clear_rows(13)));
    expect_counts(0, 0, 1);
    EXPECT_OK(compile_for(architecture, clear_rows(14)));
    expect_counts(0, 0, 2);
}

// The file is what tg_precompile_to gave for example(1, 64, 0) on sm_90, in version 1 of the
// format. Programs ship such records, so it is never made again; a new version adds a file of its
// own.
static void a_record_of_version_1_is_still_good(void **state)
{
    (void)state;
    setenv("TEGULA_CACHE_DIR", scratch_path("cache"), 1);
    hide_assembler();
    buffer_release(&embedded);
    EXPECT_OK(
        file_read(TEGULA_SOURCE_DIR "/tests/launch/version_1.precompiled", SIZE_MAX, &embedded));
    EXPECT_OK(compile_for(90, example(1, 64, 63)));
    EXPECT_FAILURE(compile_for(90, example(1, 64, 64)), TG_CHECK_FAILED, "<source>:2:");
    if (architecture == 90)
        obtain(1);
}

// The same from the ptx back end, which must not take the other's record for its own.
static void a_record_of_version_2_is_still_good(void **state)
{
    (void)state;
    setenv("TEGULA_CACHE_DIR", scratch_path("cache"), 1);
    setenv("TEGULA_BACKEND", "ptx", 1);
    buffer_release(&embedded);
    EXPECT_OK(
        file_read(TEGULA_SOURCE_DIR "/tests/launch/version_1.precompiled", SIZE_MAX, &embedded));
    uint64_t before = tg_cache_statistics().precompiled;
    EXPECT_OK(compile_for(90, example(1, 64, 63)));
    assert_int_equal(tg_cache_statistics().precompiled, before);
    EXPECT_OK(
        file_read(TEGULA_SOURCE_DIR "/tests/launch/version_2.precompiled", SIZE_MAX, &embedded));
    EXPECT_FAILURE(compile_for(90, example(1, 64, 64)), TG_CHECK_FAILED, "<source>:2:");
    assert_int_equal(tg_cache_statistics().precompiled, before + 1);
    if (architecture == 90)
        obtain(1);
    setenv("TEGULA_BACKEND", "tileir", 1);
}

static void a_conversion_can_be_precompiled(void **state)
{
    (void)state;
    use_new_cache();
    tg_op op =
        tg_convert(TENSOR(tg_empty(TG_F16, TG_SHAPE(64))), TENSOR(tg_empty(TG_F32, TG_SHAPE(64))));
    EXPECT_OK(tg_precompile_to(&op, 1, architecture, collect, &embedded));
    struct arena arena = {0};
    struct stored_kernel stored;
    EXPECT_OK(stored_read(&arena, embedded.bytes, embedded.size, &stored));
    assert_string_equal(stored.name, "convert");
    arena_release(&arena);
}

static void no_damaged_record_is_read(void **state)
{
    (void)state;
    use_new_cache();
    tg_op op = example(1, 64, 0);
    EXPECT_OK(tg_precompile_to(&op, 1, architecture, collect, &embedded));
    struct arena arena = {0};
    struct stored_kernel stored;
    EXPECT_OK(stored_read(&arena, embedded.bytes, embedded.size, &stored));
    for (size_t i = 0; i < embedded.size; i += i < 64 ? 1 : 97) {
        assert_int_equal(stored_read(&arena, embedded.bytes, i, &stored), TG_INVALID);
        embedded.bytes[i] ^= 0x10;
        assert_int_equal(stored_read(&arena, embedded.bytes, embedded.size, &stored), TG_INVALID);
        embedded.bytes[i] ^= 0x10;
    }
    arena_release(&arena);
    embedded.bytes[embedded.size - 1] ^= 1;
    obtain(1);
    expect_counts(1, 1, 0);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        architecture = (int)strtol(argv[1], NULL, 10);
        return fill_as_another_process();
    }
    tg_device_info device;
    if (tg_device_describe(tg_device_default(), &device) != TG_OK) {
        print_error("%s\n", tg_error());
        return 1;
    }
    has_gpu = device.is_cuda;
    architecture = has_gpu ? device.architecture : architecture;
    // Only the tileir back end needs an assembler, and so can be left without one.
    if (tg_device_use(tg_device_default()) != TG_OK || setenv("TEGULA_BACKEND", "tileir", 1) != 0)
        return 1;
    if (backend_open(&tileir_target, architecture, &toolchain) != TG_OK)
        toolchain.target = NULL;
    const struct CMUnitTest tests[] = {
        TEST(the_key_misses_nothing),
        TEST(a_damaged_entry_is_rebuilt),
        TEST(processes_may_fill_it_at_once),
        TEST(the_least_used_go_when_it_is_full),
        TEST(it_is_optional_and_clears_only_its_own),
        TEST(a_failing_assembler_is_explained_and_not_remembered),
        TEST(a_precompiled_folder_needs_no_assembler),
        TEST(embedded_kernels_keep_their_checks),
        TEST(a_variant_that_assumes_less_stands_in),
        TEST(a_launch_need_not_match_an_alignment_to_8_bytes),
        TEST(a_record_of_version_1_is_still_good),
        TEST(a_record_of_version_2_is_still_good),
        TEST(a_conversion_can_be_precompiled),
        TEST(no_damaged_record_is_read),
        TEST(the_folder_follows_the_environment),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    buffer_release(&embedded);
    return failures != 0;
}
