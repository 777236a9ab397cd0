// The inputs on which a plan's launch checks passed lately, so that a repeated launch need not run
// them. Any thread may call `has` and `add`; neither waits.
#ifndef TEGULA_RUNTIME_CHECK_CACHE_H
#define TEGULA_RUNTIME_CHECK_CACHE_H

#include "ir/plan.h"

#include <stdatomic.h>

enum { CHECK_CACHE_SLOTS = 23, CHECK_CACHE_BITS = 3 };

struct check_cache { // starts zeroed
    int slot_count;  // above CHECK_CACHE_SLOTS if the checks read too many, and nothing is kept
    int16_t slots[CHECK_CACHE_SLOTS];
    uint64_t read[MAX_SLOTS / 64]; // a bit for each slot that the checks read
    struct passed_check {
        _Atomic uint64_t version; // 0 while empty, and odd while it is written
        _Atomic uint64_t values[CHECK_CACHE_SLOTS];
    } passes[1 << CHECK_CACHE_BITS];
};

static inline bool check_cache_reads(const struct check_cache *cache, int slot)
{
    return cache->read[slot / 64] >> slot % 64 & 1;
}

void check_cache_init(struct check_cache *cache, const struct plan *plan);
bool check_cache_has(struct check_cache *cache, const uint64_t *frame);
void check_cache_add(struct check_cache *cache, const uint64_t *frame);

#endif
