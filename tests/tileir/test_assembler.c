// Finding and running tileiras, against scripts that stand in for it.
#include "support.h"

#include "base/file.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WRITES_CUBIN "printf '\\177ELF %s|%s' \"$1\" \"$CUDA_HOME\" > \"$5\""

static char folder[256];

static const char *path_of(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static int enter_folder(void **state)
{
    (void)state;
    strcpy(folder, "/tmp/tegula tileiras; XXXXXX"); // a shell would trip on this name
    assert_non_null(mkdtemp(folder));
    assert_int_equal(mkdir(path_of("scratch"), 0700), 0);
    setenv("TMPDIR", path_of("scratch"), 1);
    unsetenv("TEGULA_TILEIRAS");
    unsetenv("TEGULA_TILEIRAS_TIMEOUT");
    unsetenv("CUDA_TOOLKIT_PATH");
    unsetenv("CUDA_HOME");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

// Fails if a run left a temporary file behind.
static int leave_folder(void **state)
{
    (void)state;
    int left_behind = rmdir(path_of("scratch"));
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) || left_behind;
}

// Makes `toolkit`/bin/tileiras, and gives its path.
static const char *install(const char *toolkit, const char *release, const char *gpus,
                           const char *action)
{
    char name[64], script[1024];
    snprintf(name, sizeof name, "%s/bin", toolkit);
    ASSERT_OK(file_make_folders(path_of(name), 0700));
    snprintf(name, sizeof name, "%s/bin/tileiras", toolkit);
    snprintf(script, sizeof script,
             "#!/bin/sh\ncase $1 in\n--version) echo 'Cuda compilation tools, release %s';;\n"
             "--help) echo '%s';;\n*) %s;;\nesac\n",
             release, gpus, action);
    ASSERT_OK(file_replace(path_of(name), script, strlen(script)));
    assert_int_equal(chmod(path_of(name), 0700), 0);
    return path_of(name);
}

static void choose(const char *release, const char *gpus, const char *action)
{
    setenv("TEGULA_TILEIRAS", install("chosen", release, gpus, action), 1);
}

static void assert_says(const char *text)
{
    if (!strstr(tg_error(), text))
        fail_msg("'%s' is not in: %s", text, tg_error());
}

static tg_status try_open(int architecture)
{
    struct toolchain toolchain;
    return tileir_target.open(architecture, &toolchain);
}

static tg_status assemble_with(const char *action, struct image *image)
{
    choose("13.5, V13.5.1", "=sm_90", action);
    struct toolchain toolchain;
    ASSERT_OK(tileir_target.open(90, &toolchain));
    return tileir_target.assemble(&toolchain, &(struct buffer){.bytes = "code", .size = 4}, image);
}

static void a_missing_one_names_the_remedy(void **state)
{
    (void)state;
    setenv("TEGULA_TILEIRAS", path_of("absent"), 1);
    assert_int_equal(try_open(90), TG_UNAVAILABLE);
    assert_says(path_of("absent"));
    assert_says("set TEGULA_TILEIRAS");
    setenv("TEGULA_TILEIRAS", folder, 1);
    assert_int_equal(try_open(90), TG_UNAVAILABLE);
    assert_says("cannot run");
}

static void an_old_or_foreign_one_is_refused(void **state)
{
    (void)state;
    choose("13.1, V13.1.80", "=sm_90", "");
    assert_int_equal(try_open(90), TG_UNAVAILABLE);
    assert_says("13.1");
    assert_says("too old");
    choose("13.2, V13.2.86", "=sm_80 =sm_900", "");
    assert_int_equal(try_open(90), TG_UNAVAILABLE);
    assert_says("too old for this GPU, as it has no sm_90");
    assert_int_equal(try_open(80), TG_OK);
    assert_int_equal(try_open(75), TG_UNAVAILABLE);
    assert_says("sm_80 or later");
    choose("candidate", "=sm_90", "");
    assert_int_equal(try_open(90), TG_UNAVAILABLE);
    assert_says("does not report a version");
}

static void the_version_sets_the_format_and_traits(void **state)
{
    (void)state;
    struct toolchain old, new;
    choose("13.2, V13.2.86", "=sm_100", "");
    ASSERT_OK(tileir_target.open(100, &old));
    choose("14.1, V14.1.3", "=sm_100", "");
    ASSERT_OK(tileir_target.open(100, &new));
    assert_int_equal(old.format_version, FORMAT_13_2);
    assert_int_equal(new.format_version, FORMAT_NEWEST);
    assert_true(!old.traits.scaled_mma && new.traits.scaled_mma);
    assert_non_null(strstr(new.identity, "V14.1.3"));
}

static void assert_finds(const char *release)
{
    struct toolchain toolchain;
    ASSERT_OK(tileir_target.open(999, &toolchain)); // no real copy knows this GPU
    assert_non_null(strstr(toolchain.identity, release));
}

static void the_search_goes_in_order(void **state)
{
    (void)state;
    assert_int_equal(try_open(999), TG_UNAVAILABLE);
    install("path", "13.5, V1", "=sm_999", "");
    install("home", "13.5, V2", "=sm_999", "");
    install("toolkit", "13.5, V3", "=sm_999", "");
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "/usr/bin::/bin:%s", path_of("path/bin"));
    setenv("PATH", path, 1);
    assert_finds("V1");
    setenv("CUDA_HOME", path_of("home"), 1);
    assert_finds("V2");
    setenv("CUDA_TOOLKIT_PATH", path_of("toolkit"), 1);
    assert_finds("V3");
    install("toolkit", "13.1, V3", "=sm_999", "");
    assert_finds("V2");
    choose("13.5, V4", "=sm_999", "");
    assert_finds("V4");
}

static void it_hears_only_of_its_own_toolkit(void **state)
{
    (void)state;
    struct image image;
    setenv("CUDA_HOME", "/another/toolkit", 1);
    ASSERT_OK(assemble_with(WRITES_CUBIN, &image));
    assert_string_equal(image.cubin.bytes, "\177ELF --gpu-name=sm_90|");
    assert_int_equal(image.threads, 1);
    image_release(&image);
    ASSERT_OK(file_make_folders(path_of("chosen/nvvm/lib64"), 0700));
    ASSERT_OK(assemble_with(WRITES_CUBIN, &image));
    assert_non_null(strstr(image.cubin.bytes, "/chosen/bin/.."));
    image_release(&image);
}

static void failures_name_their_cause(void **state)
{
    (void)state;
    struct image image;
    assert_int_equal(
        assemble_with("echo no such tile >&2; echo > \"$TMPDIR/litter\"; exit 5", &image),
        TG_INTERNAL_ERROR);
    assert_says("exit status 5");
    assert_says("no such tile");
    assert_int_equal(assemble_with("kill -KILL $$", &image), TG_INTERNAL_ERROR);
    assert_says("crashed with signal 9");
    assert_int_equal(assemble_with("seq 100000", &image), TG_INTERNAL_ERROR);
    assert_says("wrote no cubin");
    assert_int_equal(assemble_with("echo text > \"$5\"", &image), TG_INTERNAL_ERROR);
    assert_null(image.cubin.bytes);
}

static void one_that_hangs_is_stopped(void **state)
{
    (void)state;
    struct toolchain toolchain;
    struct image image;
    struct buffer code = {.bytes = "code", .size = 4};
    choose("13.5, V13.5.1", "=sm_90", "sleep 600");
    ASSERT_OK(tileir_target.open(90, &toolchain));
    setenv("TEGULA_TILEIRAS_TIMEOUT", "0.2", 1);
    assert_int_equal(tileir_target.assemble(&toolchain, &code, &image), TG_TIMEOUT);
    assert_says("raise TEGULA_TILEIRAS_TIMEOUT");
    setenv("TEGULA_TILEIRAS_TIMEOUT", "soon", 1);
    assert_int_equal(tileir_target.assemble(&toolchain, &code, &image), TG_INVALID);
    assert_says("'soon'");
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_missing_one_names_the_remedy),
        IN_FOLDER(an_old_or_foreign_one_is_refused),
        IN_FOLDER(the_version_sets_the_format_and_traits),
        IN_FOLDER(the_search_goes_in_order),
        IN_FOLDER(it_hears_only_of_its_own_toolkit),
        IN_FOLDER(failures_name_their_cause),
        IN_FOLDER(one_that_hangs_is_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
