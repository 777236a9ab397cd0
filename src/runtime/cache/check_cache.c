// The verdict of a plan's launch checks depends only on the slots that they read, so their values
// are compared in full. A hash only picks the place; a version shows a reader that a writer came
// between.
#include "runtime/cache/check_cache.h"

#include "ir/launch_checks.h"

static void note_slot(struct check_cache *cache, int slot)
{
    if (check_cache_reads(cache, slot))
        return;
    cache->read[slot / 64] |= UINT64_C(1) << slot % 64;
    if (cache->slot_count < CHECK_CACHE_SLOTS)
        cache->slots[cache->slot_count] = (int16_t)slot;
    cache->slot_count++;
}

void check_cache_init(struct check_cache *cache, const struct plan *plan)
{
    note_slot(cache, SLOT_PROGRAMS);
    for (int i = 0; i < plan->step_count; i++) {
        const struct launch_check_step *step = &plan->steps[i];
        if (launch_check_opcodes[step->code] == IR_PARAMETER)
            note_slot(cache, step->index);
        else if (launch_check_opcodes[step->code] == IR_PROGRAM_ID)
            note_slot(cache, SLOT_GRID + step->index);
    }
}

static struct passed_check *place_of(struct check_cache *cache, const uint64_t *frame)
{
    if (cache->slot_count > CHECK_CACHE_SLOTS)
        return NULL;
    uint64_t hash = 0;
    for (int i = 0; i < cache->slot_count; i++)
        hash = (hash + frame[cache->slots[i]]) * UINT64_C(0x9e3779b97f4a7c15);
    return &cache->passes[hash >> (64 - CHECK_CACHE_BITS)];
}

bool check_cache_has(struct check_cache *cache, const uint64_t *frame)
{
    struct passed_check *pass = place_of(cache, frame);
    uint64_t version = pass ? atomic_load(&pass->version) : 0;
    if (version == 0 || version % 2 != 0)
        return false;
    for (int i = 0; i < cache->slot_count; i++)
        if (atomic_load(&pass->values[i]) != frame[cache->slots[i]])
            return false;
    return atomic_load(&pass->version) == version;
}

void check_cache_add(struct check_cache *cache, const uint64_t *frame)
{
    struct passed_check *pass = place_of(cache, frame);
    if (!pass)
        return;
    uint64_t version = atomic_load(&pass->version);
    if (version % 2 != 0 || !atomic_compare_exchange_strong(&pass->version, &version, version + 1))
        return;
    for (int i = 0; i < cache->slot_count; i++)
        atomic_store_explicit(&pass->values[i], frame[cache->slots[i]], memory_order_release);
    atomic_store_explicit(&pass->version, version + 2, memory_order_release);
}
