// Graphs: an op recorded once and replayed many times. Any thread may call any of this.
//
// The edges come from what each part reads and writes, so independent parts may overlap.
// A graph keeps its tensors alive.
#ifndef TEGULA_GRAPH_H
#define TEGULA_GRAPH_H

#include <tegula/handle.h>

// Consumes the op, checks and compiles it, and runs nothing. The op must keep to one device, and
// may hold no tg_read, tg_write or replay.
TG_API tg_graph tg_capture(tg_op op);

// One run of the graph, as an op with all its reads and writes. It is refused if the graph is
// rebound before the op is submitted.
TG_API tg_op tg_replay(tg_graph graph);

typedef enum tg_binding_kind {
    TG_BIND_TENSOR = 0,
    TG_BIND_INTEGER = 1,
    TG_BIND_REAL = 2,
} tg_binding_kind;

typedef struct tg_binding {
    tg_binding_kind kind;
    tg_tensor from, to; // views of `from` follow it, if both are contiguous and of one shape
    // A scalar parameter of any launch, "alpha"; or of those with one kernel or label,
    // "saxpy.alpha".
    const char *name;
    int64_t integer;
    double real;
    const char *label; // if set, only the parts with this label change
    uint64_t spare[1];
} tg_binding;

// Makes all the changes at once, or none. Every check of every launch is repeated. A change that
// needs another specialisation of a kernel, or an edge that the graph lacks, is refused.
// Replays that were submitted already are not affected.
TG_API tg_status tg_rebind(tg_graph graph, const tg_binding *bindings, int count);

// One change each.
TG_API tg_status tg_rebind_tensor(tg_graph graph, tg_tensor from, tg_tensor to);
TG_API tg_status tg_rebind_integer(tg_graph graph, const char *name, int64_t value);
TG_API tg_status tg_rebind_real(tg_graph graph, const char *name, double value);

typedef struct tg_graph_info {
    int nodes;
    int edges; // none of which the others imply
    int depth; // the nodes on the longest path
    uint64_t spare[4];
} tg_graph_info;

TG_API tg_status tg_graph_describe(tg_graph graph, tg_graph_info *info);

#endif
