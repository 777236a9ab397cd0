// The harnesses' scratch folder, and libFuzzer's way into them.
#include "fuzz/fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static char folder[PATH_MAX];

_Noreturn void fuzz_abort(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s is false; the latest error: %s\n", file, line, condition,
            tg_error());
    abort();
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_folder(void)
{
    if (folder[0])
        return folder;
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/tegula-fuzz-XXXXXX", parent && *parent ? parent : "/tmp");
    FUZZ_REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    FUZZ_REQUIRE(setenv("TEGULA_CACHE_DIR", folder, 1) == 0);
    return folder;
}

const char *fuzz_write(const char *name, const void *bytes, size_t size)
{
    static char path[PATH_MAX];
    FUZZ_REQUIRE(snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name) < PATH_MAX);
    remove(path); // truncating a file makes some file systems wait for the disk
    FILE *file = fopen(path, "wb");
    FUZZ_REQUIRE(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_input((const char *)bytes, size);
    return 0;
}
