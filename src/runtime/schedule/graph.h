// A graph: prepared nodes, the edges between them, and the device's own copy of both.
#ifndef TEGULA_RUNTIME_SCHEDULE_GRAPH_H
#define TEGULA_RUNTIME_SCHEDULE_GRAPH_H

#include "runtime/schedule/node.h"

#include <pthread.h>

// The nodes under one set of bindings. It never changes, so replays in flight can hold on to it.
struct recording {
    struct object object;
    struct access *accesses; // each view that the nodes use, once; they hold the references
    int access_count;
    int count;
    struct node *nodes[];
};

struct graph {
    struct object object;
    struct device *device;
    struct device_graph *native; // NULL where the nodes are queued one by one
    tg_graph_info info;
    uint64_t *ancestors; // a row of bits for each node

    // Where nodes fail. Every replay writes `report`, so replays run one at a time.
    struct tensor *report;
    struct outcome outcome;
    bool reports, calls_host, has_barrier;

    pthread_mutex_t rebind_lock;
    struct spin_lock current_lock;
    struct recording *current; // changes under both of those, and the schedule's lock
    bool is_broken;            // by a rebinding that the driver could neither do nor undo
};

tg_status graph_get(tg_graph handle, struct graph **graph);

// Room for `count` nodes, all NULL; then the list of their accesses.
tg_status recording_create(int count, struct recording **recording);
tg_status recording_finish(struct recording *recording);

// Prepares a node of its own for that place in the graph.
tg_status graph_prepare_node(struct graph *graph, struct node *node, int index);

static inline size_t ancestor_words(const struct graph *graph)
{
    return ((size_t)graph->info.nodes + 63) / 64;
}

// Whether a path leads from the earlier node to the later.
static inline bool graph_orders(const struct graph *graph, int earlier, int later)
{
    const uint64_t *row = graph->ancestors + (size_t)later * ancestor_words(graph);
    return row[earlier / 64] >> (earlier % 64) & 1;
}

#endif
