// The thresholds here come from measurements on an H100.
#include "target/ptx/block.h"

#include "target/ptx/product.h"
#include "target/ptx/staging.h"

enum {
    REGISTER_FILE = 64 << 10,
    REGISTER_UNIT = 8,
    MAX_WORKER_REGISTERS = 240,
    SYSTEM_BYTES = 1024, // of shared memory, for each block
    WARP_BYTES = VECTOR_BYTES << WARP_BITS,
    MAX_WARPS = 32,
    MAX_STAGING_WARPS = 16,
    MAX_THREADS = 2048, // on a multiprocessor
    MAX_BLOCKS = 16,    // on any
    LEAST_STREAMING_DEPTH = 2,
    GOOD_DEPTH = 3,
};

struct sizes {
    int64_t tile, sum; // the lanes of the largest value, and of the largest product
    int32_t rows;      // of the tallest product
    int narrowest;     // the bytes of the smallest element that is loaded or stored
    bool shares;       // lanes are combined, or one value serves many of them
};

static struct sizes measure(const struct generator *g)
{
    struct sizes sizes = {.narrowest = sizeof(uint64_t)};
    for (int i = 0; i < g->op_count; i++) {
        const struct ir_op *op = g->ops[i];
        sizes.shares |= op->opcode == IR_REDUCE || op->opcode == IR_SCAN ||
                        (op->opcode == IR_BROADCAST && op->operands[0]->type.rank);
        if (op->opcode == IR_VIEW && dtype_size(op->type.dtype) < sizes.narrowest)
            sizes.narrowest = dtype_size(op->type.dtype);
        if (op->opcode == IR_VIEW || op->type.dtype == DTYPE_NONE)
            continue;
        int64_t lanes = ir_lanes(op->type);
        sizes.tile = lanes > sizes.tile ? lanes : sizes.tile;
        if (op->opcode != IR_MMA)
            continue;
        int32_t rows = op->type.shape[op->type.rank - 2];
        sizes.sum = lanes > sizes.sum ? lanes : sizes.sum;
        sizes.rows = rows > sizes.rows ? rows : sizes.rows;
    }
    return sizes;
}

static int warps_for(struct sizes sizes)
{
    if (sizes.sum && sizes.tile <= 256 * 256)
        return sizes.sum >= 256 * 256 ? 16 : sizes.sum >= 128 * 128 || sizes.rows >= 128 ? 8 : 4;
    static const int64_t most_lanes[] = {128, 512, 2048, 8192, 16384};
    int warps = 1;
    for (int i = 0; warps < MAX_WARPS && sizes.tile > most_lanes[i]; i++)
        warps *= 2;
    // Threads that share nothing need only one access each, which is also the least code.
    while (!sizes.shares && warps < 8 && sizes.tile * sizes.narrowest > (int64_t)warps * WARP_BYTES)
        warps *= 2;
    return warps;
}

int block_shared_limit(int architecture)
{
    int kibibytes = architecture == 80 || architecture == 87   ? 163
                    : architecture >= 90 && architecture < 120 ? 227
                                                               : 99;
    return kibibytes << 10;
}

struct block block_choose(const struct generator *g, int architecture)
{
    const int32_t *hints = g->f->plan->hints;
    struct sizes sizes = measure(g);
    struct block block = {.shared_limit = block_shared_limit(architecture),
                          .warps = warps_for(sizes),
                          .occupancy = hints[HINT_OCCUPANCY]};
    if (hints[HINT_WARPS])
        for (block.warps = MAX_WARPS; block.warps > hints[HINT_WARPS];)
            block.warps /= 2;
    block.stages = hints[HINT_STAGES] != 1 && block.warps <= MAX_STAGING_WARPS;
    // A small product leaves room for a second block, whose sums fill the first one's waits.
    if (!block.occupancy && sizes.sum && sizes.sum <= 64 * 128 && block.warps <= 4)
        block.occupancy = 2;
    return block;
}

bool block_takes_turns(const struct generator *g)
{
    bool has_products = false, has_math = false; // in a loop
    for (int i = 0; i < g->op_count; i++) {
        const struct value *value = value_of(g, g->ops[i]);
        has_products |= value->repeats && value->product && value->product->method == BY_GROUPS;
        has_math |= value->repeats && ir_form_of(g->ops[i]) == IR_FORM_MATH;
    }
    return has_products && has_math && g->ring_count && g->thread_bits == GROUP_BITS + 1;
}

// A producer that is a whole warp group can hand most of its registers to the workers.
void block_share_registers(struct generator *g, struct block *block)
{
    int workers = block->warps << WARP_BITS, group = 1 << GROUP_BITS;
    bool may_move = g->is_hopper && g->ring_count && workers >= group;
    block->threads = workers + (may_move || g->has_copying_threads ? group
                                : g->ring_count                    ? 1 << WARP_BITS
                                                                   : 0);
    int most = (measure(g).sum ? MAX_THREADS / 2 : MAX_THREADS) / block->threads;
    most = most < MAX_BLOCKS ? most : MAX_BLOCKS;
    if (block->occupancy > most || (!block->occupancy && g->ring_count))
        block->occupancy = block->occupancy ? most : 1;
    int sharers = block->occupancy ? block->occupancy : 1;
    int each = g->register_limit = REGISTER_FILE / sharers / block->threads & -REGISTER_UNIT;
    block->registers = 0;
    if (!may_move)
        return;
    block->producer_registers = g->has_copying_threads ? 56 : 40;
    block->worker_registers =
        (each * block->threads - block->producer_registers * group) / workers & -REGISTER_UNIT;
    if (block->worker_registers > MAX_WORKER_REGISTERS)
        block->worker_registers = MAX_WORKER_REGISTERS;
    if (block->worker_registers > each)
        block->registers = each;
}

static int round_up(int bytes)
{
    return (bytes + SHARED_ALIGNMENT - 1) & -SHARED_ALIGNMENT;
}

bool block_share_memory(struct generator *g, struct block *block)
{
    int sharers = block->occupancy ? block->occupancy : 1;
    int room = (block->shared_limit + SYSTEM_BYTES) / sharers - SYSTEM_BYTES;
    int used = round_up(g->fixed_bytes), round_bytes = 0;
    ptx_settle(g->w, g->outbox_start, (uint32_t)used);
    used += g->outbox_bytes;
    ptx_settle(g->w, g->scratch_start, (uint32_t)used);
    used += round_up(g->scratch_bytes);
    int fixed = used;
    for (int i = 0; i < g->ring_count; i++)
        *(g->rings[i]->streams ? &round_bytes : &fixed) += g->rings[i]->slot_bytes;

    int depth = round_bytes ? (room - fixed) / round_bytes : MAX_RING_DEPTH;
    int asked = g->f->plan->hints[HINT_STAGES];
    if (fixed > room || depth < (sharers > 1 && !g->f->plan->hints[HINT_OCCUPANCY] && !asked
                                     ? GOOD_DEPTH
                                     : LEAST_STREAMING_DEPTH))
        return false;
    depth = depth < MAX_RING_DEPTH ? depth : MAX_RING_DEPTH;
    depth = asked && asked < depth ? asked : depth;
    int spare = room - fixed - depth * round_bytes;
    for (int i = 0; i < g->ring_count; i++) {
        const struct ring *ring = g->rings[i];
        // What a program loads once can be loaded for the next program, while this one runs.
        bool is_doubled = !ring->streams && g->program_loop && ring->slot_bytes <= spare;
        int slots = ring->streams ? depth : 1 + is_doubled;
        spare -= is_doubled ? ring->slot_bytes : 0;
        ptx_settle(g->w, ring->start, (uint32_t)used);
        ptx_settle(g->w, ring->depth, (uint32_t)slots);
        used += ring->slot_bytes * slots;
    }
    block->shared_bytes = used;
    return true;
}

bool block_retreat(struct block *block)
{
    if (block->occupancy > 1) {
        block->occupancy--;
        return true;
    }
    bool had_stages = block->stages;
    block->stages = false;
    return had_stages;
}
