// Places the waits for wgmma and the releases of slots.
//
// Groups of wgmma end in the order that they began, so a queue stands for those in flight. One is
// awaited when its sums are used, when its operand's registers are, or when the producer
// should have its slot back. A slot is released after its last use, or once the last group that
// reads it has ended. A sum that only goes round its loop stays in flight into the next iteration.
#include "target/ptx/passes/passes.h"

#include <string.h>

enum { MAX_GROUPS = 8 };

struct group {
    struct gpu_op *product;
    struct gpu_op *sum;      // the value that is not ready until it ends
    struct gpu_op *slots[2]; // to release then: acquires, or the arguments that carry them
};

struct pipeline {
    struct gpu_kernel *k;
    struct gpu_region *region;
    int count, earlier; // in flight; and how many of those began in the iteration before
    struct group groups[MAX_GROUPS];
    struct gpu_op **latest; // by ring: its latest slot
    struct gpu_op **due;    // by id: a slot whose last user that is; by a slot's id, another
};

static bool has_same_instructions(const struct product *a, const struct product *b)
{
    return a->is_exchanged == b->is_exchanged && a->column_bits == b->column_bits &&
           !memcmp(a->rows, b->rows, sizeof a->rows) && a->dtypes[0] == b->dtypes[0] &&
           a->dtypes[1] == b->dtypes[1];
}

// A wgmma adds to the sums of the one before it where they are, with no wait between the two.
static void chain(struct gpu_op *op)
{
    struct gpu_op *sum = op->opcode == GPU_WGMMA && op->operand_count == 3 ? op->operands[2] : NULL;
    if (sum && sum->opcode == GPU_WGMMA && sum->uses == 1 && sum->region == op->region &&
        has_same_instructions(sum->product, op->product))
        op->home = sum;
}

// A chain whose result goes only round the loop sums in the loop's own registers, if those lead to
// its start and nowhere else.
static void keep_at_home(struct gpu_op *argument, struct gpu_op *op)
{
    if (op->opcode != GPU_WGMMA || op->uses != 1 || op->region != argument->region ||
        argument->uses != 1)
        return;
    while (op->home)
        op = op->home;
    const struct gpu_op *sum = op->operand_count == 3 ? op->operands[2] : NULL;
    if (sum == argument || (sum && sum->opcode == GPU_COMPUTE && ir_is_elementwise(sum->source) &&
                            sum->uses == 1 && gpu_uses(sum, argument)))
        op->home = argument;
}

// The argument in which a wgmma's sums go round the loop untouched, or NULL.
static struct gpu_op *carrier_of(const struct gpu_op *op)
{
    while (op->home && op->home->opcode == GPU_WGMMA)
        op = op->home;
    return op->home && op->home == op->operands[2] ? op->home : NULL;
}

static void release(struct pipeline *p, struct gpu_op *next, struct gpu_op *slot)
{
    struct gpu_op *op = gpu_insert(p->region, next, gpu_new(p->k, GPU_RELEASE, slot->source));
    gpu_add_operand(p->k, op, slot);
    op->ring = slot->ring;
}

// After `wait`, the first `count` groups have ended.
static void retire(struct pipeline *p, struct gpu_op *wait, int count)
{
    struct gpu_op *next = wait->next;
    for (int i = 0; i < count; i++)
        for (int k = 0; k < 2; k++) {
            struct gpu_op *operand = p->groups[i].product->operands[k];
            if (operand->opcode == GPU_VIEW && gpu_memory_of(operand)->opcode == GPU_ALLOCATE)
                gpu_add_operand(p->k, wait, operand);
            if (p->groups[i].slots[k])
                release(p, next, p->groups[i].slots[k]);
        }
    p->count -= count;
    p->earlier -= count < p->earlier ? count : p->earlier;
    memmove(p->groups, p->groups + count, (size_t)p->count * sizeof *p->groups);
}

// Whether a loop's only product was delayed, to hide the making of its next operand. Pinning the
// waits of loops with more products has measured slower.
static bool hides_next_operand(const struct gpu_op *product)
{
    const struct gpu_op *first = product->operands[0];
    if (first->opcode != GPU_PACK || !product->home)
        return false;
    while (first->opcode == GPU_PACK || first->opcode == GPU_TRANSPOSE ||
           (first->opcode == GPU_COMPUTE && ir_form_of(first->source) == IR_FORM_SHAPE))
        first = first->operands[0];
    GPU_EACH_OP (op, product->region)
        if (op->opcode == GPU_WGMMA && op != product)
            return false;
    return first->opcode == GPU_ARGUMENT;
}

static void wait_before(struct pipeline *p, struct gpu_op *next, int count)
{
    if (!count)
        return;
    struct gpu_op *wait = gpu_new(p->k, GPU_WGMMA_WAIT, p->groups[count - 1].product->source);
    wait->count = p->count - count;
    gpu_insert(p->region, next, wait);
    wait->is_pinned = hides_next_operand(p->groups[count - 1].product);
    retire(p, wait, count);
}

// The producer can run ahead by all of a ring but one slot: that of the latest group.
static bool holds_stale_slot(const struct pipeline *p, const struct group *group,
                             const struct gpu_op *op)
{
    for (int k = 0; k < 2; k++) {
        const struct gpu_op *slot = group->slots[k];
        if (slot && slot != p->latest[slot->ring->id] &&
            (op->opcode == GPU_ACQUIRE ? op->ring == slot->ring
                                       : op->previous && op->previous->opcode == GPU_WGMMA &&
                                             gpu_uses(op->previous, p->latest[slot->ring->id])))
            return true;
    }
    return false;
}

static bool must_end_before(const struct pipeline *p, int i, const struct gpu_op *op)
{
    const struct group *group = &p->groups[i];
    const struct gpu_op *first = group->product->operands[0];
    bool adds_to_it = op->opcode == GPU_WGMMA && op->home == group->sum;
    return gpu_is_control(op) || (gpu_uses(op, group->sum) && !adds_to_it) ||
           (first->opcode == GPU_PACK && gpu_uses(op, first)) ||
           (op->opcode == GPU_WGMMA && p->count == MAX_GROUPS && i == 0) ||
           holds_stale_slot(p, group, op);
}

static void note_acquire(struct pipeline *p, struct gpu_op *slot)
{
    for (int i = 0; i < p->count; i++)
        for (int k = 0; k < 2; k++)
            if (p->groups[i].slots[k] && p->groups[i].slots[k]->ring == slot->ring)
                slot->ring->least_depth = 2;
    p->latest[slot->ring->id] = slot;
}

// Waits for those of the first `count` groups that `op` cannot run beside.
static void step(struct pipeline *p, struct gpu_op *op, int count)
{
    while (count && !must_end_before(p, count - 1, op))
        count--;
    wait_before(p, op, count);
    if (op->opcode == GPU_ACQUIRE)
        note_acquire(p, op);
    if (op->opcode == GPU_WGMMA)
        p->groups[p->count++] = (struct group){op, op, {0}};
}

static void finish_with(struct pipeline *p, struct gpu_op *slot, struct gpu_op *next)
{
    for (int i = p->count - 1; i >= 0; i--)
        for (int k = 0; k < 2; k++)
            if (gpu_memory_of(p->groups[i].product->operands[k]) == slot) {
                p->groups[i].slots[k] = slot;
                return;
            }
    release(p, next, slot);
}

// The assembler of CUDA 13.0 reuses a first operand's registers once the loop has branched back,
// though the wgmma still reads them: an H100 then gives wrong sums. So such a product never stays.
static bool may_stay(const struct pipeline *p, const struct group *group)
{
    for (int k = 0; k < 2; k++) {
        const struct gpu_op *memory = gpu_memory_of(group->product->operands[k]);
        if (!memory || (memory->opcode == GPU_ALLOCATE
                            ? memory->region == p->region
                            : group->slots[k] && p->latest[memory->ring->id] != memory))
            return false;
    }
    return carrier_of(group->product) != NULL;
}

// The loop carries the numbers of the slots that stay, and releases the last ones after its end.
static void carry_group(struct pipeline *p, struct pipeline *after, struct group *group)
{
    struct gpu_op *loop = p->region->owner;
    struct group *last = &after->groups[after->count++];
    *last = *group;
    group->sum = carrier_of(group->product);
    for (int k = 0; k < 2; k++) {
        struct gpu_op *slot = group->slots[k];
        if (!slot)
            continue;
        struct gpu_op *none =
            gpu_insert(loop->region, loop, gpu_new(p->k, GPU_NO_SLOT, slot->source));
        none->type = slot->type;
        gpu_add_operand(p->k, loop, none);
        ARENA_PUSH(p->k->arena, p->region->yields, p->region->yield_count, slot);
        last->slots[k] = gpu_add_result(p->k, loop, slot->source, slot->type, slot->layout);
        group->slots[k] = p->latest[slot->ring->id] = p->region->arguments[loop->result_count - 1];
        last->slots[k]->ring = group->slots[k]->ring = slot->ring;
    }
}

// Goes through the body again, for the groups that the iteration before left in flight.
static void wrap_around(struct pipeline *p)
{
    struct gpu_op *loop = p->region->owner;
    struct pipeline after = {.k = p->k, .region = loop->region};
    for (int i = 0; i < p->count; i++)
        carry_group(p, &after, &p->groups[i]);
    p->earlier = p->count;
    wait_before(&after, loop->next, after.count);
    for (struct gpu_op *op = p->region->first; op && p->earlier; op = op->next)
        if (op->opcode == GPU_WGMMA_WAIT)
            retire(p, op, p->earlier);
        else
            step(p, op, p->earlier);
    wait_before(p, NULL, p->earlier);
}

static void pipeline_region(struct pipeline p, struct gpu_region *region)
{
    p.region = region;
    GPU_EACH_OP (op, region)
        chain(op);
    for (int i = 0; i < region->argument_count; i++)
        keep_at_home(region->arguments[i], region->yields[i]);
    for (struct gpu_op *op = region->first, *next; op; op = next) {
        next = op->next;
        step(&p, op, p.count);
        for (int i = 0; i < 2 && op->regions[i]; i++)
            pipeline_region(p, op->regions[i]);
        for (struct gpu_op *slot = p.due[op->id * 2]; slot; slot = p.due[slot->id * 2 + 1])
            finish_with(&p, slot, next);
    }
    int ending = p.count;
    while (ending && may_stay(&p, &p.groups[ending - 1]))
        ending--;
    wait_before(&p, NULL, ending);
    if (p.count)
        wrap_around(&p);
}

void gpu_pipeline(struct gpu_kernel *k)
{
    struct pipeline p = {k,
                         .latest = ARENA_NEW(k->arena, struct gpu_op *, (size_t)k->ring_count + 1),
                         .due = ARENA_NEW(k->arena, struct gpu_op *, 2 * (size_t)k->op_count + 1)};
    GPU_WALK (op, k->workers)
        if (op->opcode == GPU_ACQUIRE) {
            p.due[op->id * 2 + 1] = p.due[op->last_user->id * 2];
            p.due[op->last_user->id * 2] = op;
        }
    pipeline_region(p, k->workers);
    gpu_number(k->workers);
}
