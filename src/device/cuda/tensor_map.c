// Encodes tensor maps from a launch's frame. An encoding depends only on an address and a layout,
// so one that is cached never goes stale.
#include "device/cuda/tensor_map.h"

#include <pthread.h>
#include <string.h>

enum { PLACE_BITS = 5, STRIDE_ALIGNMENT = 16, ZEROS_SIZE = 256 };

struct map_layout {
    uint64_t base;
    uint64_t extents[PLAN_MAP_RANK], stride_bytes[PLAN_MAP_RANK];
};

struct encoding {
    struct map_layout layout; // all zero while the place is free
    char bytes[sizeof(struct cuda_tensor_map)];
};

struct map_cache {
    pthread_mutex_t lock;
    uint64_t zeros; // ZEROS_SIZE bytes for each map, made for the first tensor that is empty
    struct encoding places[][1 << PLACE_BITS]; // by map, then by a hash of the layout
};

tg_status map_cache_create(struct device_code *code)
{
    struct map_cache *cache =
        memory_allocate(sizeof *cache + (size_t)code->map_count * sizeof cache->places[0]);
    if (!cache)
        return FAIL_OUT_OF_MEMORY();
    pthread_mutex_init(&cache->lock, NULL);
    code->map_cache = cache;
    return TG_OK;
}

void map_cache_destroy(struct device_code *code)
{
    struct map_cache *cache = code->map_cache;
    if (!cache)
        return;
    if (cache->zeros)
        code->device->class->free(code->device, cache->zeros, true);
    pthread_mutex_destroy(&cache->lock);
    memory_free(cache);
}

static int64_t value_of(const struct plan_number *number, const uint64_t *frame)
{
    if (number->slot < 0)
        return number->constant;
    return number->dtype == TG_I32 ? (int32_t)frame[number->slot] : (int64_t)frame[number->slot];
}

// Gives whether the tensor has any elements. An axis of one may have any stride in the frame.
static bool read_layout(const struct plan_map *map, const uint64_t *frame,
                        struct map_layout *layout)
{
    *layout = (struct map_layout){.base = frame[map->base_slot]};
    bool has_elements = true;
    for (int axis = 0; axis < map->rank; axis++) {
        int64_t extent = value_of(&map->extents[axis], frame);
        has_elements &= extent > 0;
        layout->extents[axis] = (uint64_t)extent;
        layout->stride_bytes[axis] = extent > 1 ? (uint64_t)value_of(&map->strides[axis], frame) *
                                                      (uint64_t)map->element_bytes
                                                : STRIDE_ALIGNMENT;
    }
    return has_elements;
}

// The driver refuses an extent of 0, so one element of zero stands in. Each map has its own, which
// keeps what is stored through one from being loaded through another.
static tg_status stand_in_for_empty(const struct device_code *code, int index,
                                    struct map_layout *layout)
{
    struct map_cache *cache = code->map_cache;
    if (!cache->zeros) {
        size_t size = (size_t)code->map_count * ZEROS_SIZE;
        uint64_t zeros = 0;
        TRY(code->device->class->allocate(code->device, size, true, &zeros));
        memset(address_pointer(zeros), 0, size);
        cache->zeros = zeros;
    }
    layout->base = cache->zeros + (uint64_t)index * ZEROS_SIZE;
    for (int axis = 0; axis < code->maps[index].rank; axis++) {
        layout->extents[axis] = 1;
        layout->stride_bytes[axis] = STRIDE_ALIGNMENT;
    }
    return TG_OK;
}

static tg_status encode(const struct plan_map *map, const struct map_layout *layout,
                        struct cuda_tensor_map *encoded)
{
    static const int types[] = {
        [1] = CUDA_MAP_U8, [2] = CUDA_MAP_U16, [4] = CUDA_MAP_U32, [8] = CUDA_MAP_U64};
    static const int swizzles[] = {[32 / 32] = CUDA_MAP_SWIZZLE_32,
                                   [64 / 32] = CUDA_MAP_SWIZZLE_64,
                                   [128 / 32] = CUDA_MAP_SWIZZLE_128};
    static const unsigned steps[PLAN_MAP_RANK] = {1, 1, 1, 1, 1};
    int type = map->arithmetic == TG_TF32 ? CUDA_MAP_TF32 : types[map->element_bytes];
    return CUDA(cuTensorMapEncodeTiled, encoded, type, (unsigned)map->rank,
                address_pointer(layout->base), layout->extents, layout->stride_bytes + 1,
                (const unsigned *)map->box, steps, 0, swizzles[map->swizzle_bytes / 32],
                CUDA_MAP_PROMOTE_128, 0);
}

static tg_status get_locked(const struct device_code *code, int index, const uint64_t *frame,
                            struct cuda_tensor_map *encoded)
{
    const struct plan_map *map = &code->maps[index];
    struct map_layout layout;
    if (!read_layout(map, frame, &layout))
        TRY(stand_in_for_empty(code, index, &layout));
    uint64_t hash = (layout.base + layout.extents[map->rank - 1]) * 0x9e3779b97f4a7c15;
    struct encoding *place = &code->map_cache->places[index][hash >> (64 - PLACE_BITS)];
    if (memcmp(&place->layout, &layout, sizeof layout) == 0) {
        memcpy(encoded, place->bytes, sizeof *encoded);
        return TG_OK;
    }
    TRY(encode(map, &layout, encoded));
    place->layout = layout;
    memcpy(place->bytes, encoded, sizeof *encoded);
    return TG_OK;
}

tg_status map_cache_get(const struct device_code *code, const uint64_t *frame,
                        struct cuda_tensor_map *maps)
{
    tg_status status = TG_OK;
    pthread_mutex_lock(&code->map_cache->lock);
    for (int i = 0; i < code->map_count && status == TG_OK; i++)
        status = get_locked(code, i, frame, &maps[i]);
    pthread_mutex_unlock(&code->map_cache->lock);
    return status;
}
