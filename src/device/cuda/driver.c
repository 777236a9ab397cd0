// Opens the CUDA driver, once, and tells a machine with no GPU from one whose GPU is unusable.
#include "device/cuda/driver.h"

#include "base/fork.h"
#include "device/device.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct cuda_driver cuda_driver;
bool cuda_is_inherited;

static int gpu_count;
static char obstacle[512]; // why the GPU cannot be used; empty if it can, or there is none

static const char *describe(int result)
{
    const char *text = NULL;
    return cuda_driver.cuGetErrorString(result, &text) == CUDA_OK && text ? text : "unknown error";
}

tg_status cuda_failure(int result, const char *function)
{
    return FAIL(result == CUDA_OUT_OF_MEMORY ? TG_OUT_OF_MEMORY : TG_DEVICE_ERROR,
                "the CUDA driver failed in %s: %s (%d)", function, describe(result), result);
}

// Gives the name of the first needed function that the library lacks, or NULL.
static const char *find_functions(void *library)
{
    static const struct {
        const char *name;
        size_t offset;
        bool is_needed;
    } functions[] = {
#define CUDA_NEEDED(name, ...) {#name, offsetof(struct cuda_driver, name), true},
#define CUDA_NEWER(name, ...) {#name, offsetof(struct cuda_driver, name), false},
        CUDA_FUNCTIONS(CUDA_NEEDED) CUDA_NEWER_FUNCTIONS(CUDA_NEWER)
#undef CUDA_NEEDED
#undef CUDA_NEWER
    };
    for (int i = 0; i < COUNT_OF(functions); i++) {
        void *symbol = dlsym(library, functions[i].name);
        if (!symbol && functions[i].is_needed)
            return functions[i].name;
        memcpy((char *)&cuda_driver + functions[i].offset, (void *)&symbol, sizeof symbol);
    }
    return NULL;
}

static void open_driver(void)
{
    bool has_hardware = access("/dev/nvidiactl", F_OK) == 0;
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        if (has_hardware)
            (void)snprintf(obstacle, sizeof obstacle, "%s; install the NVIDIA driver's libraries",
                           dlerror());
        return;
    }
    const char *missing = find_functions(library);
    if (missing) {
        (void)snprintf(obstacle, sizeof obstacle,
                       "the driver is too old, as it lacks %s; install version 525 or later",
                       missing);
        return;
    }
    int result = cuda_driver.cuInit(0);
    if (result == CUDA_OK)
        result = cuda_driver.cuDeviceGetCount(&gpu_count);
    bool is_absent = result == CUDA_NO_DEVICE || (result == CUDA_STUB_LIBRARY && !has_hardware);
    if (result != CUDA_OK && !is_absent)
        (void)snprintf(obstacle, sizeof obstacle,
                       "the driver does not start: %s (%d); see what nvidia-smi reports",
                       describe(result), result);
}

tg_status cuda_refuse_inherited(void)
{
    return FAIL(
        TG_UNAVAILABLE,
        "CUDA cannot be used in a process that was forked after it started; "
        "use a CPU device here, or start the process afresh (in Python, with the 'spawn' method)");
}

tg_status cuda_device_count(int *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    *count = gpu_count;
    if (cuda_is_inherited)
        return cuda_refuse_inherited();
    if (obstacle[0])
        return FAIL(TG_UNAVAILABLE,
                    "the GPU cannot be used: %s, or set TEGULA_BACKEND=cpu to run without it",
                    obstacle);
    return TG_OK;
}

static void note_fork(void)
{
    cuda_is_inherited = gpu_count > 0;
}

AT_FORK(FORK_RANK_LEAF, NULL, NULL, note_fork)
