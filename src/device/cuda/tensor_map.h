// The tensor maps of loaded code, and a cache of their encodings. Any thread may get them.
#ifndef TEGULA_DEVICE_CUDA_TENSOR_MAP_H
#define TEGULA_DEVICE_CUDA_TENSOR_MAP_H

#include "device/cuda/driver.h"
#include "device/device.h"

tg_status map_cache_create(struct device_code *code);
void map_cache_destroy(struct device_code *code); // whether or not it has one

// Gives each of the code's maps for a frame. It needs the device's context.
tg_status map_cache_get(const struct device_code *code, const uint64_t *frame,
                        struct cuda_tensor_map *maps);

#endif
