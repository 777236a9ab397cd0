// A treap by lowest address. Each entry also bounds the regions and the orders of its subtree.
#include "runtime/memory/regions.h"

#include <stdlib.h>

enum { MAX_ENTRIES = 1 << 28 };

// Entry 0 is unused, and stands for none.
struct region_entry {
    struct region region, bound;
    const void *item;
    int order, highest;
    int children[2];
};

_Thread_local uint64_t region_steps;

static int64_t common_divisor(int64_t one, int64_t other)
{
    return other == 0 ? one : common_divisor(other, one % other);
}

// In elements: the axes with at least that stride repeat a run, which the others span.
static void find_run(const struct tensor *tensor, int64_t least, int64_t *period, int64_t *run)
{
    *period = 0;
    *run = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t stride = llabs(tensor->strides[axis]), steps = tensor->shape.extents[axis] - 1;
        if (stride < least)
            *run += stride * steps;
        else if (steps > 0)
            *period = common_divisor(*period, stride);
    }
}

// It takes the period that leaves the widest gaps.
struct region region_of_tensor(const struct tensor *tensor)
{
    struct region region = {.low = tensor->low, .high = tensor->high + (tensor->count == 0)};
    int64_t best_period = 1, best_run = 1, period, run;
    for (int axis = 0; !tensor->contiguous && axis < tensor->shape.rank; axis++) {
        find_run(tensor, llabs(tensor->strides[axis]), &period, &run);
        if ((wide)run * best_period < (wide)best_run * period) {
            best_period = period;
            best_run = run;
        }
    }
    uint64_t bits = (uint64_t)tg_dtype_bits(tensor->dtype);
    region.period = best_run < best_period ? (uint64_t)best_period * bits / 8 : 0;
    if (region.period > 0) {
        region.first = region.low % region.period;
        region.end = region.first + (uint64_t)best_run * bits / 8;
    }
    return region;
}

static bool runs_meet(const struct region *one, const struct region *other, uint64_t shift)
{
    return one->first + shift < other->end && other->first < one->end + shift;
}

static bool regions_meet(const struct region *one, const struct region *other)
{
    if (one->low >= other->high || other->low >= one->high)
        return false;
    return one->period == 0 || one->period != other->period || runs_meet(one, other, 0) ||
           runs_meet(one, other, one->period) || runs_meet(other, one, one->period);
}

static void widen(struct region *bound, const struct region *more)
{
    bound->low = more->low < bound->low ? more->low : bound->low;
    bound->high = more->high > bound->high ? more->high : bound->high;
    bound->first = more->first < bound->first ? more->first : bound->first;
    bound->end = more->end > bound->end ? more->end : bound->end;
    if (bound->period != more->period)
        bound->period = 0;
}

// Sets an entry's bounds from its children's, and gives it back.
static int refresh(struct region_entry *entries, int at)
{
    struct region_entry *entry = &entries[at];
    entry->bound = entry->region;
    entry->highest = entry->order;
    for (int side = 0; side < 2; side++) {
        const struct region_entry *child = &entries[entry->children[side]];
        if (entry->children[side] == 0)
            continue;
        widen(&entry->bound, &child->bound);
        if (entry->highest < child->highest)
            entry->highest = child->highest;
    }
    return at;
}

static uint64_t priority_of(int at)
{
    uint64_t bits = (uint64_t)at * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

// Each of these three gives the new root of the subtree.

static int insert(struct region_entry *entries, int at, int added)
{
    region_steps++;
    if (at == 0)
        return refresh(entries, added);
    int side = entries[added].region.low >= entries[at].region.low;
    int child = entries[at].children[side] = insert(entries, entries[at].children[side], added);
    if (priority_of(child) <= priority_of(at))
        return refresh(entries, at);
    entries[at].children[side] = entries[child].children[!side];
    entries[child].children[!side] = refresh(entries, at);
    return refresh(entries, child);
}

static int merge(struct region_entry *entries, int left, int right)
{
    if (left == 0 || right == 0)
        return left + right;
    if (priority_of(left) > priority_of(right)) {
        entries[left].children[1] = merge(entries, entries[left].children[1], right);
        return refresh(entries, left);
    }
    entries[right].children[0] = merge(entries, left, entries[right].children[0]);
    return refresh(entries, right);
}

struct walk {
    struct region_entry *entries;
    struct region_search *search;
    bool is_stopped;
    int removed;
};

static int highest_in(const struct walk *walk, int at)
{
    return at == 0 ? -1 : walk->entries[at].highest;
}

static int search_below(struct walk *walk, int at)
{
    struct region_entry *entry = &walk->entries[at];
    struct region_search *search = walk->search;
    region_steps++;
    if (walk->is_stopped || highest_in(walk, at) < search->floor ||
        !regions_meet(&entry->bound, &search->region))
        return at;
    int removed = walk->removed;
    int side = highest_in(walk, entry->children[1]) >= highest_in(walk, entry->children[0]);
    entry->children[side] = search_below(walk, entry->children[side]);
    enum visit visit = VISIT_KEEP;
    if (!walk->is_stopped && entry->order >= search->floor &&
        regions_meet(&entry->region, &search->region))
        visit = search->visit(search, entry->item, entry->order);
    walk->is_stopped |= visit == VISIT_STOP;
    entry->children[!side] = search_below(walk, entry->children[!side]);
    if (visit != VISIT_REMOVE)
        return walk->removed == removed ? at : refresh(walk->entries, at);
    walk->removed++;
    return merge(walk->entries, entry->children[0], entry->children[1]);
}

bool region_tree_search(struct region_tree *tree, struct region_search *search)
{
    struct walk walk = {.entries = tree->entries, .search = search};
    if (tree->root != 0)
        tree->root = search_below(&walk, tree->root);
    return walk.is_stopped;
}

tg_status region_tree_add(struct region_tree *tree, struct region region, const void *item,
                          int order)
{
    if (tree->count + 1 >= tree->capacity) {
        int capacity = tree->capacity > 0 ? 2 * tree->capacity : 8;
        struct region_entry *entries =
            capacity > MAX_ENTRIES
                ? NULL
                : memory_resize(tree->entries, (size_t)capacity * sizeof *entries);
        if (!entries)
            return FAIL_OUT_OF_MEMORY();
        tree->entries = entries;
        tree->capacity = capacity;
    }
    int added = ++tree->count;
    tree->entries[added] = (struct region_entry){.region = region, .item = item, .order = order};
    tree->root = insert(tree->entries, tree->root, added);
    return TG_OK;
}

void region_tree_release(struct region_tree *tree)
{
    memory_free(tree->entries);
    *tree = (struct region_tree){0};
}
