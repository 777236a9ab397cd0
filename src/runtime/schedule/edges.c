// Takes the nodes in order, and looks up each one's conflicts in an index of the earlier accesses.
//
// Two things keep the searches short. One skips the nodes below the first that is no ancestor yet.
// And a write takes the place of the accesses that it covers: what conflicts with them conflicts
// with it.
#include "runtime/schedule/edges.h"

#include "runtime/schedule/conflicts.h"

struct pass {
    struct conflict_search search;
    struct access_index index;
    const struct edges *edges;
    int node;
    int earlier;     // where a check stopped
    int *candidates; // for an edge into `node`
    int candidate_count;
    int *considered; // for each node, the latest node that had it as a candidate
    int *depths;
    int last_barrier, last_foreign; // or -1
};

static uint64_t *row_of(const struct edges *edges, int node)
{
    return edges->ancestors + (size_t)node * edges->words;
}

static bool has_path(const struct edges *edges, int earlier, int later)
{
    return row_of(edges, later)[earlier / 64] >> (earlier % 64) & 1;
}

// A node is not its own ancestor, so its row has a clear bit.
static void raise_floor(struct pass *pass)
{
    const uint64_t *row = row_of(pass->edges, pass->node);
    int word = pass->search.regions.floor / 64;
    while (row[word] == UINT64_MAX)
        word++;
    pass->search.regions.floor = 64 * word + __builtin_ctzll(~row[word]);
}

static enum visit keep_unless_covered(const struct conflict_search *search)
{
    const struct tensor *written = search->access->tensor, *found = search->found->tensor;
    bool covers = written->contiguous ? written->low <= found->low && found->high <= written->high
                                      : tensors_same_view(written, found);
    return search->access->mode != ACCESS_READ && covers ? VISIT_REMOVE : VISIT_KEEP;
}

// The candidate's own bit stays clear, unless it turns out to be an ancestor of another candidate.
static void consider(struct pass *pass, int earlier)
{
    if (earlier < 0 || pass->considered[earlier] == pass->node ||
        has_path(pass->edges, earlier, pass->node))
        return;
    pass->considered[earlier] = pass->node;
    pass->candidates[pass->candidate_count++] = earlier;
    uint64_t *row = row_of(pass->edges, pass->node);
    const uint64_t *more = row_of(pass->edges, earlier);
    for (int word = pass->search.regions.floor / 64; word <= earlier / 64; word++)
        row[word] |= more[word];
    raise_floor(pass);
}

static enum visit follow_conflict(struct conflict_search *search, int earlier)
{
    consider((struct pass *)search, earlier);
    return keep_unless_covered(search);
}

// Foreign calls keep their order, as they may share a library's handle or communicator.
static void find_candidates(struct pass *pass, const struct node *node)
{
    pass->candidate_count = pass->search.regions.floor = 0;
    for (int i = pass->node - 1; node->is_barrier && i > pass->last_barrier; i--)
        consider(pass, i);
    consider(pass, pass->last_barrier);
    if (node->is_barrier)
        pass->last_barrier = pass->node;
    if (node->command.kind == COMMAND_FOREIGN) {
        consider(pass, pass->last_foreign);
        pass->last_foreign = pass->node;
    }
    access_index_search(&pass->index, node, &pass->search);
}

static void add_edges(struct edges *edges, const struct pass *pass)
{
    int node = pass->node, depth = 1;
    for (int i = 0; i < pass->candidate_count; i++) {
        int earlier = pass->candidates[i];
        if (has_path(edges, earlier, node))
            continue;
        row_of(edges, node)[earlier / 64] |= (uint64_t)1 << (earlier % 64);
        buffer_append(&edges->list, &earlier, sizeof earlier);
        if (depth <= pass->depths[earlier])
            depth = pass->depths[earlier] + 1;
    }
    edges->starts[node + 1] = (int)(edges->list.size / sizeof(int));
    pass->depths[node] = depth;
    if (edges->depth < depth)
        edges->depth = depth;
}

static tg_status connect(struct edges *edges, struct pass *pass, struct node *const *nodes,
                         int count)
{
    for (pass->node = 0; pass->node < count; pass->node++) {
        find_candidates(pass, nodes[pass->node]);
        add_edges(edges, pass);
        TRY(access_index_add(&pass->index, nodes[pass->node], pass->node));
    }
    return buffer_status(&edges->list);
}

tg_status edges_find(struct edges *edges, struct node *const *nodes, int count)
{
    size_t size = (size_t)count;
    edges->words = (size + 63) / 64;
    edges->ancestors = memory_allocate(size * edges->words * sizeof(uint64_t));
    edges->starts = memory_allocate((size + 1) * sizeof(int));
    int *room = edges->ancestors && edges->starts ? memory_allocate(3 * size * sizeof(int)) : NULL;
    if (!room)
        return FAIL_OUT_OF_MEMORY();
    struct pass pass = {.search.visit = follow_conflict,
                        .edges = edges,
                        .candidates = room,
                        .considered = room + size,
                        .depths = room + 2 * size,
                        .last_barrier = -1,
                        .last_foreign = -1};
    tg_status status = connect(edges, &pass, nodes, count);
    access_index_release(&pass.index);
    memory_free(room);
    return status;
}

static enum visit check_conflict(struct conflict_search *search, int earlier)
{
    struct pass *pass = (struct pass *)search;
    pass->earlier = earlier;
    return has_path(pass->edges, earlier, pass->node) ? keep_unless_covered(search) : VISIT_STOP;
}

static tg_status check_node(struct pass *pass, const struct node *node)
{
    pass->search.regions.floor = 0;
    raise_floor(pass);
    if (!access_index_search(&pass->index, node, &pass->search))
        return access_index_add(&pass->index, node, pass->node);
    return node_blame(
        node, FAIL(TG_INVALID,
                   "'%s' of node %d would conflict with '%s' of node %d, and the graph has no "
                   "edge between them; capture anew",
                   pass->search.found->name, pass->earlier, pass->search.access->name, pass->node));
}

tg_status edges_check(const struct edges *edges, struct node *const *nodes, int count)
{
    struct pass pass = {.search.visit = check_conflict, .edges = edges};
    tg_status status = TG_OK;
    for (; status == TG_OK && pass.node < count; pass.node++)
        status = check_node(&pass, nodes[pass.node]);
    access_index_release(&pass.index);
    return status;
}

void edges_release(struct edges *edges)
{
    memory_free(edges->ancestors);
    memory_free(edges->starts);
    buffer_release(&edges->list);
}
