// Each element has a cell with four lists of accesses: weak or atomic, reads or writes. Two
// accesses race if one writes, one is weak, and the earlier is not ordered before the later.
//
// Order comes from a graph of releases. Each names its program, its count among that program's
// releases, and the releases that it carries on; a program explores what it has acquired only when
// a question of order arises. Lists and the graph share one array of immutable nodes.
#include "target/cpu/history.h"

#include "base/memory.h"

enum { PAGE_BYTES = 4096, KIND_WRITES = 1, KIND_ATOMIC = 2, KIND_COUNT = 4 };

struct node {
    uint32_t program;
    uint32_t epoch; // the releases that the program had made by then; 0 for a mere join
    uint32_t next;  // 0 ends a list
    union {
        int32_t site;   // of an access
        uint32_t other; // a release's second link
    };
    uint32_t explorer; // the last program to explore this release, plus 1
};

struct cell {
    uint32_t accesses[KIND_COUNT];
    uint32_t release; // what an acquire of this element gains
};

struct page {
    uint64_t number;
    int grain; // the bytes that a cell covers: those of the smallest access so far
    struct cell *cells;
};

struct knowledge {
    uint32_t holder; // the program that knows this, plus 1
    uint32_t epoch;  // it has acquired the other's releases up to this one
};

struct history {
    struct page *pages; // a hash table, of a power of two
    size_t page_count, page_capacity;
    struct node *nodes;
    uint32_t node_count, node_capacity;
    uint32_t *unexplored;
    uint32_t unexplored_count, unexplored_capacity;
    struct knowledge *knowledge; // by program; NULL if nothing acquires
    uint32_t program, epoch;     // the running one
    uint32_t acquired;           // the join of all that it has acquired
    uint32_t last_access;        // the newest such node, which neighbouring cells can share
    bool is_exhausted;
};

// Makes room for one more item. Returns the array, which has not moved if that failed.
static void *grow(struct history *history, void *items, uint32_t count, uint32_t *capacity,
                  size_t size)
{
    if (count < *capacity)
        return items;
    uint32_t larger = count < 64 ? 128 : 2 * count;
    void *moved = larger > count ? memory_resize(items, larger * size) : NULL;
    if (!moved) {
        history->is_exhausted = true;
        return items;
    }
    *capacity = larger;
    return moved;
}

static uint32_t add_node(struct history *history, struct node node)
{
    history->nodes =
        grow(history, history->nodes, history->node_count, &history->node_capacity, sizeof node);
    if (history->is_exhausted)
        return 0;
    history->nodes[history->node_count] = node;
    return history->node_count++;
}

struct history *history_new(uint32_t program_count, bool acquires)
{
    struct history *history = memory_allocate(sizeof *history);
    if (!history)
        return NULL;
    add_node(history, (struct node){0});
    if (acquires)
        history->knowledge = memory_allocate(program_count * sizeof *history->knowledge);
    if (history->is_exhausted || (acquires && !history->knowledge)) {
        history_free(history);
        return NULL;
    }
    return history;
}

void history_free(struct history *history)
{
    if (!history)
        return;
    for (size_t i = 0; i < history->page_capacity; i++)
        memory_free(history->pages[i].cells);
    memory_free(history->pages);
    memory_free(history->nodes);
    memory_free(history->unexplored);
    memory_free(history->knowledge);
    memory_free(history);
}

// Cells.

static struct page *probe(struct page *pages, size_t capacity, uint64_t number)
{
    size_t i = (size_t)(number * UINT64_C(0x9E3779B97F4A7C15) >> 32) & (capacity - 1);
    while (pages[i].cells && pages[i].number != number)
        i = (i + 1) & (capacity - 1);
    return &pages[i];
}

static bool grow_pages(struct history *history)
{
    size_t capacity = history->page_capacity ? 2 * history->page_capacity : 64;
    struct page *pages = memory_allocate(capacity * sizeof *pages);
    if (!pages)
        return false;
    for (size_t i = 0; i < history->page_capacity; i++)
        if (history->pages[i].cells)
            *probe(pages, capacity, history->pages[i].number) = history->pages[i];
    memory_free(history->pages);
    history->pages = pages;
    history->page_capacity = capacity;
    return true;
}

// The page of an address, with cells no larger than `size`; NULL if memory runs out.
static struct page *find_page(struct history *history, uint64_t address, int size)
{
    if (2 * history->page_count >= history->page_capacity && !grow_pages(history))
        return NULL;
    struct page *page = probe(history->pages, history->page_capacity, address / PAGE_BYTES);
    if (page->cells && page->grain <= size)
        return page;
    struct cell *cells = memory_allocate(PAGE_BYTES / (size_t)size * sizeof *cells);
    if (!cells)
        return NULL;
    for (int i = 0; page->cells && i < PAGE_BYTES / size; i++)
        cells[i] = page->cells[i * size / page->grain];
    history->page_count += !page->cells;
    memory_free(page->cells);
    *page = (struct page){address / PAGE_BYTES, size, cells};
    return page;
}

// Order.

static void reach(struct history *history, uint32_t release)
{
    if (!release || history->nodes[release].explorer == history->program + 1)
        return;
    history->unexplored = grow(history, history->unexplored, history->unexplored_count,
                               &history->unexplored_capacity, sizeof release);
    if (history->is_exhausted)
        return;
    history->unexplored[history->unexplored_count++] = release;
    struct node *node = &history->nodes[release];
    struct knowledge *known = &history->knowledge[node->program];
    node->explorer = history->program + 1;
    if (known->holder != node->explorer || known->epoch < node->epoch)
        *known = (struct knowledge){node->explorer, node->epoch};
}

// Whether what is explored so far orders an access before the running program's next.
static bool is_known(const struct history *history, const struct node *access)
{
    if (access->program == history->program)
        return true;
    if (!history->knowledge)
        return false;
    struct knowledge known = history->knowledge[access->program];
    return known.holder == history->program + 1 && known.epoch > access->epoch;
}

static bool is_ordered(struct history *history, const struct node *access)
{
    while (!is_known(history, access)) {
        if (history->unexplored_count == 0)
            return false;
        const struct node *release =
            &history->nodes[history->unexplored[--history->unexplored_count]];
        reach(history, release->next);
        reach(history, release->other);
    }
    return true;
}

static void acquire(struct history *history, uint32_t release)
{
    if (!release || history->nodes[release].explorer == history->program + 1)
        return;
    history->acquired =
        add_node(history, (struct node){history->program, 0, history->acquired, .other = release});
    reach(history, release);
}

// An update that reads carries on the releases before it; any other write ends them.
static void publish(struct history *history, struct cell *cell, const struct access *access)
{
    uint32_t carried = access->reads && access->is_atomic ? cell->release : 0;
    if (access->releases && history->knowledge)
        carried = add_node(history, (struct node){history->program, history->epoch + 1,
                                                  history->acquired, .other = carried});
    cell->release = carried;
}

// Accesses.

static void find_rival(struct history *history, const struct cell *cell, int kind,
                       struct rival *rival)
{
    for (int other = 0; other < KIND_COUNT; other++) {
        if (!((kind | other) & KIND_WRITES) || (kind & other & KIND_ATOMIC))
            continue;
        for (uint32_t i = cell->accesses[other]; i; i = history->nodes[i].next) {
            const struct node *node = &history->nodes[i];
            if (!is_ordered(history, node)) {
                *rival = (struct rival){true, node->program, node->site, other & KIND_WRITES,
                                        other & KIND_ATOMIC};
                return;
            }
        }
    }
}

// An access stands for those of its kind that are ordered before it, and a weak write for all.
static void remember(struct history *history, struct cell *cell, int kind, int32_t site)
{
    if (kind == KIND_WRITES)
        memset(cell->accesses, 0, sizeof cell->accesses);
    uint32_t next = cell->accesses[kind];
    if (next && !history->knowledge)
        return; // whatever races with this access races with the first of its kind too
    if (next && is_known(history, &history->nodes[next]))
        next = history->nodes[next].next;
    const struct node *last = &history->nodes[history->last_access];
    if (!history->last_access || last->program != history->program ||
        last->epoch != history->epoch || last->next != next || last->site != site)
        history->last_access =
            add_node(history, (struct node){history->program, history->epoch, next, .site = site});
    cell->accesses[kind] = history->last_access;
}

bool history_add(struct history *history, uint32_t program, const struct access *access,
                 uint64_t address, struct rival *rival)
{
    if (program != history->program) {
        history->program = program;
        history->epoch = history->acquired = history->unexplored_count = 0;
    }
    struct page *page = find_page(history, address, access->size);
    if (!page)
        return false;
    int kind = (access->writes ? KIND_WRITES : 0) | (access->is_atomic ? KIND_ATOMIC : 0);
    int shift = __builtin_ctz((unsigned)page->grain);
    struct cell *cell = &page->cells[address % PAGE_BYTES >> shift];
    for (int left = access->size >> shift; left > 0; left--, cell++) {
        if (access->acquires)
            acquire(history, cell->release);
        find_rival(history, cell, kind, rival);
        remember(history, cell, kind, access->site);
        if (access->writes)
            publish(history, cell, access);
    }
    history->epoch += access->writes && access->releases;
    return !history->is_exhausted;
}
