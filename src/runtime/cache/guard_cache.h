// The inputs on which a plan's guard passed lately, so that a repeated launch need not run it.
// Any thread may call `has` and `add`; neither waits.
#ifndef TEGULA_RUNTIME_GUARD_CACHE_H
#define TEGULA_RUNTIME_GUARD_CACHE_H

#include "ir/plan.h"

#include <stdatomic.h>

enum { GUARD_CACHE_SLOTS = 23, GUARD_CACHE_BITS = 3 };

struct guard_cache { // starts zeroed
    int slot_count;  // above GUARD_CACHE_SLOTS if the guard reads too many, and nothing is kept
    int16_t slots[GUARD_CACHE_SLOTS];
    uint64_t read[MAX_SLOTS / 64]; // a bit for each slot that the guard reads
    struct guard_pass {
        _Atomic uint64_t version; // 0 while empty, and odd while it is written
        _Atomic uint64_t values[GUARD_CACHE_SLOTS];
    } passes[1 << GUARD_CACHE_BITS];
};

static inline bool guard_cache_reads(const struct guard_cache *cache, int slot)
{
    return cache->read[slot / 64] >> slot % 64 & 1;
}

void guard_cache_init(struct guard_cache *cache, const struct plan *plan);
bool guard_cache_has(struct guard_cache *cache, const uint64_t *frame);
void guard_cache_add(struct guard_cache *cache, const uint64_t *frame);

#endif
