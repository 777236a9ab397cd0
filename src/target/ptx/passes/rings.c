// A ring's slots are used strictly in turn. So loads can share one if, whenever a slot is acquired,
// none but the one before is still wanted: as when a loop was split or unrolled, or a deep step
// cut.
#include "target/ptx/passes/passes.h"

struct tenant { // the latest acquire of a ring
    const struct gpu_op *slot;
    int end, older_end; // of its last use, and of the last of any before it
};

static bool can_follow(const struct tenant *tenant, const struct gpu_op *slot)
{
    const struct gpu_ring *a = tenant->slot->ring, *b = slot->ring;
    bool may_overlap = a->streams && tenant->slot->region == slot->region &&
                       tenant->slot->source->location == slot->source->location;
    return tenant->older_end < slot->position && (tenant->end < slot->position || may_overlap) &&
           a->slot_bytes == b->slot_bytes && a->has_tma == b->has_tma &&
           a->has_cp_async == b->has_cp_async && a->is_multicast == b->is_multicast &&
           tenant->slot->source->operands[0] == slot->source->operands[0];
}

void gpu_merge_rings(struct gpu_kernel *k)
{
    struct tenant *tenants = NULL;
    int count = 0;
    GPU_WALK (op, k->workers) {
        if (op->opcode != GPU_ACQUIRE)
            continue;
        int i = 0;
        while (i < count && !can_follow(&tenants[i], op))
            i++;
        if (i == count) {
            op->ring->id = count;
            ARENA_PUSH(k->arena, tenants, count, (struct tenant){0});
            ARENA_PUSH(k->arena, k->rings, k->ring_count, op->ring);
        }
        k->rings[i]->streams |= op->ring->streams;
        op->ring = k->rings[i];
        if (tenants[i].slot && tenants[i].end >= op->position)
            op->ring->least_depth = 2;
        tenants[i] = (struct tenant){op, op->last_user->end, tenants[i].slot ? tenants[i].end : -1};
    }
}
