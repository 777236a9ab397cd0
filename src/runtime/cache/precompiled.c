// Finds and writes precompiled kernels.
//
// Their key is the source, the kernel and the architecture. Nothing of this library's version or of
// the assembler's is in it, since a deployed program has no way to compile them again.
#include "runtime/cache/precompiled.h"

#include "runtime/cache/backend.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/cache/variants.h"

// A record's distance counts the slots about which it assumes less than it could. One that only
// lacks a fine class is near, and serves as if it were exact.
enum { NEAR = 1, FAR = MAX_SLOTS * NEAR + 1 };

struct search {
    const struct loaded_kernel *kernel;
    const struct variant *wanted;
    struct digest key;
    struct arena arena;
    struct stored_kernel best;
    int distance; // of the best
    struct compiled *compiled;
};

static int class_count(const struct kernel *kernel)
{
    return kernel->slot_count - SLOT_FIRST_PARAMETER;
}

static struct digest key_of(const struct loaded_kernel *kernel, int architecture)
{
    return digest_add_number(digest_add_text(kernel->owner->digest, kernel->kernel->name),
                             architecture);
}

static bool map_fits(const struct plan_map *map, int slot_count)
{
    bool fits = map->base_slot < slot_count;
    for (int axis = 0; axis < map->rank; axis++)
        fits &= map->extents[axis].slot < slot_count && map->strides[axis].slot < slot_count;
    return fits;
}

static bool fits_signature(const struct kernel *kernel, const struct stored_kernel *stored)
{
    const struct plan *plan = stored->plan;
    if (!plan || stored->generic_count != kernel->generic_count ||
        stored->class_count != class_count(kernel))
        return false;
    for (int i = 0; i < plan->cut_count; i++)
        if (plan->cuts[i].parameter >= kernel->parameter_count ||
            plan->cuts[i].axis >= kernel->parameters[plan->cuts[i].parameter].rank)
            return false;
    for (int i = 0; i < plan->slot_count; i++)
        if (plan->slots[i].slot >= kernel->slot_count)
            return false;
    for (int i = 0; i < plan->map_count; i++)
        if (!map_fits(&plan->maps[i], kernel->slot_count))
            return false;
    return true;
}

static void consider(struct search *search, const struct stored_kernel *stored)
{
    const struct kernel *kernel = search->kernel->kernel;
    if (!fits_signature(kernel, stored) || !backend_admits(stored->plan) ||
        !variant_covers(kernel, stored->variant, search->wanted))
        return;
    const uint8_t *assumed = (const uint8_t *)&stored->variant->data[kernel->generic_count];
    const uint8_t *known = (const uint8_t *)&search->wanted->data[kernel->generic_count];
    int distance = 0;
    for (int i = 0; i < stored->class_count; i++)
        if (assumed[i] != known[i])
            distance += slot_class_coarse(assumed[i]) == slot_class_coarse(known[i]) ? NEAR : FAR;
    if (distance < search->distance) {
        search->best = *stored;
        search->distance = distance;
    }
}

// Damaged records are passed over: the kernel is then compiled, or the lack of a way is reported.
static tg_status search_records(struct search *search, const struct buffer *records)
{
    TRY(buffer_status(records));
    const char *next = buffer_text(records), *end = next + records->size;
    for (size_t size; (size = stored_size(next, (size_t)(end - next))) > 0; next += size) {
        if (!stored_has_key(next, search->key))
            continue;
        struct stored_kernel stored;
        tg_status status = stored_read(&search->arena, next, size, &stored);
        if (status == TG_OUT_OF_MEMORY)
            return status;
        if (status == TG_OK)
            consider(search, &stored);
    }
    return TG_OK;
}

static void keep_plan(struct arena *arena, void *context)
{
    struct search *search = context;
    search->compiled->plan = plan_copy(arena, search->best.plan);
}

tg_status precompiled_find(const struct loaded_kernel *kernel, bool exact,
                           struct compiled *compiled)
{
    struct search search = {.kernel = kernel,
                            .wanted = &compiled->variant,
                            .key = key_of(kernel, compiled->variant.architecture),
                            .distance = exact ? FAR : MAX_SLOTS * FAR,
                            .compiled = compiled};
    struct buffer from_disk = {0};
    tg_status status = search_records(&search, &kernel->owner->precompiled);
    if (status == TG_OK && search.distance > 0) {
        disk_cache_gather_precompiled(search.key, &from_disk);
        status = search_records(&search, &from_disk);
    }
    if (status == TG_OK && search.best.plan)
        status = stored_to_image(&search.best, &compiled->image);
    if (status == TG_OK && search.best.plan)
        status = arena_try(&compiled->arena, keep_plan, &search);
    buffer_release(&from_disk);
    arena_release(&search.arena);
    return status;
}

void precompiled_write(const struct loaded_kernel *kernel, const struct compiled *compiled,
                       struct buffer *record)
{
    int architecture = compiled->variant.architecture;
    struct stored_kernel stored = stored_from_image(key_of(kernel, architecture), architecture,
                                                    kernel->kernel->name, &compiled->image);
    stored.plan = compiled->plan;
    stored.variant = &compiled->variant;
    stored.generic_count = kernel->kernel->generic_count;
    stored.class_count = class_count(kernel->kernel);
    stored_write(&stored, record);
}

tg_status precompiled_save(const struct loaded_kernel *kernel, const struct compiled *compiled,
                           const char *folder)
{
    struct buffer record = {0};
    precompiled_write(kernel, compiled, &record);
    tg_status status =
        disk_cache_save_precompiled(folder, key_of(kernel, compiled->variant.architecture),
                                    digest_of(&compiled->variant, kernel->key_size), &record);
    buffer_release(&record);
    return status;
}
