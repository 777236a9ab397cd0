// See room.h.
#include "room.h"

#include <stdlib.h>
#include <string.h>
#include <tegula/tegula.h>

enum { GRAIN = 16 << 20 };

// Linux grants more memory than it has, and later kills the process that touches it.
static size_t free_on_host(const tg_device_info *device)
{
    FILE *file = fopen("/proc/meminfo", "re");
    size_t bytes = 0;
    for (char line[128]; file && fgets(line, sizeof line, file);)
        if (strncmp(line, "MemAvailable:", 13) == 0 || strncmp(line, "SwapFree:", 9) == 0)
            bytes += 1024 * strtoull(strchr(line, ':') + 1, NULL, 10);
    if (file)
        fclose(file);
    return bytes ? bytes : device->memory_bytes;
}

// The most that it will give, by bisection.
static size_t free_on_gpu(const tg_device_info *device)
{
    int64_t low = 0, high = (int64_t)(device->memory_bytes / GRAIN) + 1;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        tg_tensor trial = tg_empty(TG_U8, TG_SHAPE(middle, GRAIN));
        *(tg_check(trial) == TG_OK ? &low : &high) = middle;
        tg_release(trial);
        tg_device_trim(tg_device_current());
    }
    return (size_t)low * GRAIN;
}

bool qwen_may_fit(const tg_device_info *device, size_t needed)
{
    return needed <= (device->is_cuda ? device->memory_bytes : free_on_host(device));
}

bool qwen_refuse_size(const tg_device_info *device, const char *opening, size_t needed)
{
    size_t available = device->is_cuda ? free_on_gpu(device) : free_on_host(device);
    return QWEN_FAIL("%s %.1f GB, and %s has %.1f GB free, of %.1f GB", opening,
                     (double)needed / 1e9, device->name, (double)available / 1e9,
                     (double)device->memory_bytes / 1e9);
}
