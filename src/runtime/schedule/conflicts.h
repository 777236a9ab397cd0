// Finds the accesses that conflict with a node's: those that overlap one, where either writes.
// One thread uses each index.
#ifndef TEGULA_RUNTIME_SCHEDULE_CONFLICTS_H
#define TEGULA_RUNTIME_SCHEDULE_CONFLICTS_H

#include "runtime/memory/regions.h"
#include "runtime/schedule/node.h"

struct access_index { // starts zeroed
    struct region_tree reads, writes;
};

// The node must outlive the index's use.
tg_status access_index_add(struct access_index *index, const struct node *node, int order);
void access_index_release(struct access_index *index);

struct conflict_search {
    struct region_search regions; // only `floor` is the caller's to set
    // Called for each conflict between `access`, of the node, and `found`, of the index.
    enum visit (*visit)(struct conflict_search *search, int order);
    const struct access *access, *found;
};

// Whether a visit stopped it.
bool access_index_search(struct access_index *index, const struct node *node,
                         struct conflict_search *search);

#endif
