// Whether views share memory.
//
// Counting up from one view's lowest byte and down from the other's highest, the two meet exactly
// when some bounded multiples of their strides sum to the distance. Trying the largest stride first
// leaves two or three choices for each axis of ordinary views. A search that runs long says "may".
#include "runtime/memory/tensor.h"

#include <stdlib.h>
#include <string.h>

enum { SEARCH_STEPS = 4096 };

// By falling stride, each of which appears once.
struct terms {
    int count;
    struct term {
        int64_t stride, most;
    } items[2 * TG_MAX_RANK + 1];
};

static void add_term(struct terms *terms, int64_t stride, int64_t most)
{
    if (stride == 0 || most == 0)
        return;
    int at = 0;
    while (at < terms->count && terms->items[at].stride > stride)
        at++;
    if (at == terms->count || terms->items[at].stride != stride) {
        for (int i = terms->count++; i > at; i--)
            terms->items[i] = terms->items[i - 1];
        terms->items[at] = (struct term){stride, 0};
    }
    terms->items[at].most += most;
}

// In bytes, with the bytes of one element as one more axis.
static void add_axes(struct terms *terms, const struct tensor *tensor)
{
    int bits = tg_dtype_bits(tensor->dtype);
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t extent = tensor->shape.extents[axis];
        if (bits < 8 && axis == tensor->shape.rank - 1)
            add_term(terms, 1, extent / 2 - 1);
        else
            add_term(terms, llabs(tensor->strides[axis]) * bits / 8, extent - 1);
    }
    add_term(terms, 1, dtype_size(tensor->dtype) - 1);
}

// `reach` is the most that the terms from `first` on can sum to.
static bool may_sum(const struct terms *terms, int first, int64_t reach, int64_t target, int *steps)
{
    if (first == terms->count)
        return target == 0;
    struct term term = terms->items[first];
    int64_t rest = reach - term.stride * term.most;
    int64_t times = target / term.stride < term.most ? target / term.stride : term.most;
    for (; times >= 0 && target - times * term.stride <= rest; times--)
        if (--*steps < 0 || may_sum(terms, first + 1, rest, target - times * term.stride, steps))
            return true;
    return false;
}

bool tensors_overlap_within_spans(const struct tensor *one, const struct tensor *other)
{
    if (one->count == 0 || other->count == 0)
        return false;
    if (one->contiguous && other->contiguous)
        return true;
    struct terms terms = {0};
    add_axes(&terms, one);
    add_axes(&terms, other);
    int64_t reach = (int64_t)(one->high - one->low - 1 + other->high - other->low - 1);
    int steps = SEARCH_STEPS;
    return may_sum(&terms, 0, reach, (int64_t)(other->high - 1 - one->low), &steps);
}

// No two elements coincide if each stride clears all that the smaller ones reach.
bool tensor_find_self_overlap(const struct tensor *tensor)
{
    const int64_t *extents = tensor->shape.extents;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t stride = llabs(tensor->strides[axis]);
        int64_t reach = 0;
        for (int other = 0; other < tensor->shape.rank; other++)
            if (other != axis && llabs(tensor->strides[other]) <= stride)
                reach += llabs(tensor->strides[other]) * (extents[other] - 1);
        if (extents[axis] > 1 && stride <= reach)
            return true;
    }
    return false;
}

bool tensors_same_view(const struct tensor *one, const struct tensor *other)
{
    return one->address == other->address && one->dtype == other->dtype &&
           shapes_equal(&one->shape, &other->shape) &&
           memcmp(one->strides, other->strides, sizeof one->strides) == 0;
}
