// A graph: prepared nodes, the edges between them, and the device's own copy of both.
#ifndef TEGULA_RUNTIME_SCHEDULE_GRAPH_H
#define TEGULA_RUNTIME_SCHEDULE_GRAPH_H

#include "runtime/schedule/edges.h"

#include <pthread.h>

// The nodes under one set of bindings. It never changes, so replays in flight can hold on to it.
struct recording {
    struct object object;
    struct access *accesses; // each view that the nodes use, once; they hold the references
    int access_count;
    bool reports; // some kernel has a check left in it
    int count;
    struct node *nodes[];
};

struct graph {
    struct object object;
    struct device *device;
    struct device_graph
        *native; // NULL where nodes are queued one by one; changes as `current` does
    tg_graph_info info;
    struct edges edges;

    // Where nodes fail. Every replay writes `report`, so replays run one at a time.
    struct tensor *report;
    struct outcome outcome;
    bool calls_host, has_barrier;

    pthread_mutex_t rebind_lock;
    struct spin_lock current_lock;
    struct recording *current; // changes under both of those, and the device's lock
    bool is_broken;            // by a rebinding that the driver could neither do nor undo
};

tg_status graph_get(tg_graph handle, struct graph **graph);

// Room for `count` nodes, all NULL; then the list of their accesses.
tg_status recording_create(int count, struct recording **recording);
tg_status recording_finish(struct recording *recording);

// Prepares a node of its own for that place in the graph.
tg_status graph_prepare_node(struct graph *graph, struct node *node, int index);

// Makes the device's own graph of these nodes, if it has such things. After a failure too, `native`
// is the caller's to destroy unless it is NULL.
tg_status graph_instantiate(const struct graph *graph, const struct recording *recording,
                            struct device_graph **native);

#endif
