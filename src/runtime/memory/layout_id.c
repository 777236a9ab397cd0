// Numbers the layouts of tensors, so that a launch compares one word for each.
//
// Only recent layouts are remembered. One that was forgotten gets a new number, which costs the
// next launch of each kernel its full checks and nothing else.
#include "base/fork.h"
#include "runtime/handles/blocks.h"
#include "runtime/memory/tensor.h"

enum { LAYOUT_BITS = 8 };

struct known_layout {
    uint64_t number;
    uint64_t head; // the type, the rank and the alignment; 0 in an empty place
    struct {
        int64_t extent, stride;
    } axes[TG_MAX_RANK];
};

static struct {
    struct spin_lock lock;
    uint64_t count;
    struct known_layout places[1 << LAYOUT_BITS];
} layouts;

static bool has_layout(const struct tensor *tensor, uint64_t head, const struct known_layout *known)
{
    bool is_same = known->head == head;
    for (int axis = 0; is_same && axis < tensor->shape.rank; axis++)
        is_same = known->axes[axis].extent == tensor->shape.extents[axis] &&
                  known->axes[axis].stride == tensor->strides[axis];
    return is_same;
}

uint64_t tensor_find_layout_id(const struct tensor *tensor)
{
    const uint64_t mixer = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t head = (uint64_t)tensor->dtype << 16 | (uint64_t)tensor->shape.rank << 8 |
                    (uint64_t)assumed_alignment(tensor->address, tensor->dtype);
    uint64_t hash = head * mixer;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        hash = ((hash + (uint64_t)tensor->shape.extents[axis]) * mixer +
                (uint64_t)tensor->strides[axis]) *
               mixer;
    struct known_layout *known = &layouts.places[hash >> (64 - LAYOUT_BITS)];
    spin_lock(&layouts.lock);
    if (!has_layout(tensor, head, known)) {
        known->number = ++layouts.count;
        known->head = head;
        for (int axis = 0; axis < tensor->shape.rank; axis++) {
            known->axes[axis].extent = tensor->shape.extents[axis];
            known->axes[axis].stride = tensor->strides[axis];
        }
    }
    uint64_t number = known->number;
    spin_unlock(&layouts.lock);
    return number;
}

static void hold_for_fork(void)
{
    spin_lock(&layouts.lock);
}

static void release_after_fork(void)
{
    spin_unlock(&layouts.lock);
}

AT_FORK(FORK_RANK_LEAF, hold_for_fork, release_after_fork, release_after_fork)
