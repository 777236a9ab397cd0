// The edges of a graph, from what its nodes read and write.
#ifndef TEGULA_RUNTIME_SCHEDULE_EDGES_H
#define TEGULA_RUNTIME_SCHEDULE_EDGES_H

#include "base/buffer.h"
#include "runtime/schedule/node.h"

struct edges {           // starts zeroed
    size_t words;        // in a row of `ancestors`
    uint64_t *ancestors; // a row of bits for each node
    int *starts;         // of each node's predecessors in `list`, and then the end of the last
    struct buffer list;  // of int; no edge that the others imply
    int depth;           // the nodes on the longest path
};

// The nodes are prepared, and in an order that is right to run them in.
tg_status edges_find(struct edges *edges, struct node *const *nodes, int count);

// Refuses other nodes for the same places, if two conflict that have no path between them.
tg_status edges_check(const struct edges *edges, struct node *const *nodes, int count);

void edges_release(struct edges *edges);

static inline const int *edges_into(const struct edges *edges, int node, int *count)
{
    *count = edges->starts[node + 1] - edges->starts[node];
    return (const int *)(const void *)buffer_text(&edges->list) + edges->starts[node];
}

#endif
