// Checks, scratch folders and the choice of devices for the tests of launching.
#include "launch/support.h"

#include "base/dtype.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>

static uint64_t kept[1024];
static int kept_count;
static double *decoded;
static char scratch[PATH_MAX / 2];

void expect_status(tg_status status, tg_status expected, const char *text, const char *file,
                   int line)
{
    if (status == expected && (status == TG_OK || strstr(tg_error(), text)))
        return;
    print_error("expected status %d and \"%s\", but got %d and \"%s\"\n", expected, text, status,
                status == TG_OK ? "" : tg_error());
    _fail(file, line);
}

const double *values_of(tg_tensor tensor)
{
    tg_tensor_info info;
    EXPECT_OK(tg_tensor_describe(tensor, &info));
    free(decoded);
    // The raw bytes go after the values.
    decoded = calloc(2 * (size_t)info.count + 2, sizeof *decoded);
    assert_non_null(decoded);
    char *bytes = (char *)&decoded[info.count];
    EXPECT_OK(tg_sync(tg_read(tensor, bytes, info.size)));
    int width = tg_dtype_bits(info.dtype);
    for (int64_t i = 0; i < info.count; i++) {
        uint64_t bits;
        memcpy(&bits, bytes + i * width / 8, sizeof bits);
        decoded[i] = dtype_decode(info.dtype, bits >> i * width % 8 & UINT64_MAX >> (64 - width));
    }
    return decoded;
}

void expect_values(tg_tensor tensor, const double *values, int count, const char *file, int line)
{
    tg_tensor_info info;
    expect_status(tg_tensor_describe(tensor, &info), TG_OK, "", file, line);
    assert_true(info.count >= count);
    const double *found = values_of(tensor);
    for (int64_t i = 0; i < info.count; i++) {
        double expected = values[i < count ? i : count - 1];
        if (found[i] != expected) {
            print_error("element %ld is %.17g, not %.17g\n", (long)i, found[i], expected);
            _fail(file, line);
        }
    }
}

uint64_t keep(uint64_t id)
{
    assert_true(kept_count < COUNT_OF(kept));
    kept[kept_count++] = id;
    return id;
}

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];
    if (!scratch[0]) {
        snprintf(scratch, sizeof scratch, "%s/scratch-XXXXXX", TEGULA_BINARY_DIR);
        assert_non_null(mkdtemp(scratch));
    }
    snprintf(path, sizeof path, "%s/%s", scratch, name);
    return path;
}

static int remove_file(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

int tidy_up(void **state)
{
    (void)state;
    while (kept_count > 0)
        tg_handle_release(kept[--kept_count]);
    free(decoded);
    decoded = NULL;
    int failed = scratch[0] ? nftw(scratch, remove_file, 8, FTW_DEPTH | FTW_PHYS) : 0;
    scratch[0] = 0;
    return failed;
}

bool on_gpu(void)
{
    tg_device_info info;
    EXPECT_OK(tg_device_describe(tg_device_current(), &info));
    return info.is_cuda;
}

int run_on_each_device(const struct CMUnitTest *tests, int count)
{
    // The default device heeds TEGULA_BACKEND, which would then refuse the other device.
    tg_device devices[] = {tg_device_cpu(0), tg_device_default()};
    unsetenv("TEGULA_BACKEND");
    int failures = 0;
    for (int i = 0; i < (devices[1].id == devices[0].id ? 1 : 2); i++) {
        if (tg_device_use(devices[i]) != TG_OK) {
            print_error("%s\n", tg_error());
            return 1;
        }
        print_message("On the %s:\n", i == 0 ? "CPU" : "GPU");
        failures +=
            _cmocka_run_group_tests(i == 0 ? "cpu" : "gpu", tests, (size_t)count, NULL, NULL);
    }
    return failures != 0;
}
