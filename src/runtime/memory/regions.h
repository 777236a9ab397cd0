// An interval tree of regions of memory, so that finding what a view overlaps does not take a look
// at every other view. One thread uses each tree.
#ifndef TEGULA_RUNTIME_MEMORY_REGIONS_H
#define TEGULA_RUNTIME_MEMORY_REGIONS_H

#include "runtime/memory/tensor.h"

// A bound on some bytes: they lie from `low` up to `high`. With a period, their addresses also lie
// from `first` up to `end` modulo that, which tells apart the columns of one matrix.
struct region {
    uint64_t low, high;
    uint64_t period, first, end;
};

struct region region_of_tensor(const struct tensor *tensor); // one byte, if it is empty

static inline struct region region_of_bytes(uint64_t address, size_t size)
{
    return (struct region){.low = address, .high = address + size};
}

struct region_tree { // starts zeroed
    struct region_entry *entries;
    int count, capacity, root;
};

// `order` is the caller's, and not negative.
tg_status region_tree_add(struct region_tree *tree, struct region region, const void *item,
                          int order);
void region_tree_release(struct region_tree *tree);

enum visit { VISIT_KEEP, VISIT_REMOVE, VISIT_STOP };

// Visits each entry that may meet the region and has at least the order `floor`, which a visit may
// raise. Higher orders tend to come first.
struct region_search {
    struct region region;
    int floor;
    enum visit (*visit)(struct region_search *search, const void *item, int order);
};

bool region_tree_search(struct region_tree *tree,
                        struct region_search *search); // if it was stopped

extern _Thread_local uint64_t region_steps; // entries that this thread has looked at, for tests

#endif
