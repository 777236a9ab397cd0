// A .npy file. What loads must come back the same through a file of our own.
#include "fuzz/fuzz.h"

#include <string.h>
#include <tegula/tegula.h>

static char *contents(tg_tensor tensor, tg_tensor_info *info)
{
    FUZZ_REQUIRE(tg_tensor_describe(tensor, info) == TG_OK);
    char *bytes = memory_allocate(info->size + 1);
    FUZZ_REQUIRE(bytes && tg_sync(tg_read(tensor, bytes, info->size)) == TG_OK);
    return bytes;
}

static void require_round_trip(tg_tensor tensor, const char *path)
{
    FUZZ_REQUIRE(tg_save_npy(tensor, path) == TG_OK);
    tg_tensor again = tg_load_npy(path);
    tg_tensor_info first, second;
    char *before = contents(tensor, &first), *after = contents(again, &second);
    FUZZ_REQUIRE(first.dtype == second.dtype && first.shape.rank == second.shape.rank);
    for (int axis = 0; axis < first.shape.rank; axis++)
        FUZZ_REQUIRE(first.shape.extents[axis] == second.shape.extents[axis]);
    FUZZ_REQUIRE(memcmp(before, after, first.size) == 0);
    memory_free(before);
    memory_free(after);
    tg_release(again);
}

bool fuzz_input(const char *bytes, size_t size)
{
    FUZZ_REQUIRE(tg_device_use(tg_device_cpu(0)) == TG_OK);
    const char *path = fuzz_write("fuzzed.npy", bytes, size);
    tg_tensor tensor = tg_load_npy(path);
    tg_status status = tg_check(tensor);
    FUZZ_REQUIRE(status == TG_OK || status == TG_INVALID);
    if (status == TG_OK)
        require_round_trip(tensor, path);
    tg_release(tensor);
    return status == TG_OK;
}
