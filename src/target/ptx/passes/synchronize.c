// Derives barriers and proxy fences from the accesses.
//
// A barrier goes wherever two accesses by different workers might meet, and one of them writes: in
// a buffer of shared memory, or on one chain of global memory, whose order is the program's. A
// proxy fence goes between a thread's own access to shared memory and one by TMA or wgmma.
#include "target/ptx/passes/passes.h"

// Accesses since the last barrier. Lists share their tails, and are never changed.
struct pending {
    struct gpu_access access;
    const struct pending *next;
};

static const struct pending *with(struct gpu_kernel *k, const struct pending *list,
                                  struct gpu_access access)
{
    for (const struct pending *p = list; p; p = p->next)
        if (p->access.chain == access.chain && p->access.first == access.first &&
            p->access.end == access.end && p->access.writes >= access.writes)
            return list;
    return arena_copy(k->arena, &(struct pending){access, list}, 1, sizeof *list);
}

static const struct pending *merged(struct gpu_kernel *k, const struct pending *a,
                                    const struct pending *b)
{
    for (; b && b != a; b = b->next)
        a = with(k, a, b->access);
    return a;
}

static bool conflicts(const struct pending *list, const struct gpu_op *op)
{
    struct gpu_access access;
    for (int i = 0; list && gpu_access_of(op, i, &access); i++)
        for (const struct pending *p = list; p; p = p->next)
            if (gpu_accesses_conflict(p->access, access))
                return true;
    return false;
}

// Whether the op, or anything in it, needs a barrier after those accesses.
static bool any_conflicts(const struct pending *list, const struct gpu_op *op)
{
    for (int i = 0; i < 2 && op->regions[i] && list; i++)
        for (const struct gpu_op *inner = op->regions[i]->first;
             inner && inner->opcode != GPU_BARRIER; inner = inner->next)
            if (any_conflicts(list, inner))
                return true;
    return conflicts(list, op);
}

static void add_before(struct gpu_kernel *k, struct gpu_op *op, enum gpu_opcode opcode)
{
    gpu_insert(op->region, op, gpu_new(k, opcode, op->source));
}

static void add_after(struct gpu_kernel *k, struct gpu_op *op, enum gpu_opcode opcode)
{
    gpu_insert(op->region, op->next, gpu_new(k, opcode, op->source));
}

// What one iteration leaves pending meets the start of the next. Different programs need no order
// in global memory.
static void wrap_around(struct gpu_kernel *k, const struct gpu_op *loop, const struct pending *left)
{
    const struct pending *list = NULL;
    for (; left; left = left->next)
        if (loop->source != k->program_loop || left->access.chain == GPU_SHARED_CHAIN)
            list = with(k, list, left->access);
    for (struct gpu_op *op = loop->regions[0]->first; op && op->opcode != GPU_BARRIER;
         op = op->next)
        if (any_conflicts(list, op)) {
            add_before(k, op, GPU_BARRIER);
            return;
        }
}

static const struct pending *add_barriers(struct gpu_kernel *k, struct gpu_region *region,
                                          const struct pending *list);

static const struct pending *through_control(struct gpu_kernel *k, struct gpu_op *op,
                                             const struct pending *list)
{
    if (op->opcode == GPU_IF)
        return merged(k, add_barriers(k, op->regions[0], list),
                      add_barriers(k, op->regions[1], list));
    const struct pending *left = add_barriers(k, op->regions[0], NULL);
    wrap_around(k, op, left);
    if (!any_conflicts(list, op))
        return merged(k, list, left);
    add_before(k, op, GPU_BARRIER);
    return left;
}

static bool orders_all(const struct gpu_op *op)
{
    return (op->opcode == GPU_GATHER || op->opcode == GPU_SCATTER || op->opcode == GPU_ATOMIC) &&
           op->source->attributes.access.order > IR_RELAXED;
}

static const struct pending *add_barriers(struct gpu_kernel *k, struct gpu_region *region,
                                          const struct pending *list)
{
    GPU_EACH_OP (op, region) {
        if (gpu_is_control(op)) {
            list = through_control(k, op, list);
            continue;
        }
        bool needs_barrier = orders_all(op) || conflicts(list, op);
        if (needs_barrier)
            add_before(k, op, GPU_BARRIER);
        list = needs_barrier || op->opcode == GPU_BARRIER ? NULL : list;
        struct gpu_access access;
        for (int i = 0; gpu_access_of(op, i, &access); i++)
            list = with(k, list, access);
        if (orders_all(op))
            add_after(k, op, GPU_BARRIER);
    }
    return list;
}

enum { BY_THREADS = 1, BY_WGMMA = 2 };

// By the id of a buffer or a slot: who uses it.
static unsigned char *find_readers(const struct gpu_kernel *k)
{
    unsigned char *readers = ARENA_NEW(k->arena, unsigned char, (size_t)k->op_count + 1);
    GPU_WALK (op, k->workers)
        for (int i = 0; i < op->operand_count; i++)
            if (gpu_memory_of(op->operands[i]) && op->opcode != GPU_WGMMA_WAIT)
                readers[gpu_memory_of(op->operands[i])->id] |=
                    op->opcode == GPU_WGMMA ? BY_WGMMA : BY_THREADS;
    return readers;
}

// An arrival does not wait for the thread's reads, which TMA could overtake without the fence.
static void add_fences(struct gpu_kernel *k)
{
    const unsigned char *readers = find_readers(k);
    GPU_WALK (op, k->workers) {
        if (op->opcode == GPU_WRITE && readers[gpu_memory_of(op->operands[0])->id] & BY_WGMMA)
            add_after(k, op, GPU_PROXY_FENCE);
        if (op->opcode == GPU_ACQUIRE && op->ring->has_cp_async && readers[op->id] & BY_WGMMA)
            add_after(k, op, GPU_PROXY_FENCE);
        if (op->opcode == GPU_RELEASE && op->ring->has_tma &&
            readers[gpu_slot_of(op->operands[0])->id] & BY_THREADS)
            add_before(k, op, GPU_PROXY_FENCE);
    }
}

void gpu_synchronize(struct gpu_kernel *k)
{
    add_fences(k);
    add_barriers(k, k->workers, NULL);
    gpu_number(k->workers);
}
