// Copying a box of elements between two strided layouts, neither of which need be aligned.
#ifndef TEGULA_TARGET_CPU_BOX_H
#define TEGULA_TARGET_CPU_BOX_H

#include "target/cpu/step.h"

struct box {
    int size; // of an element
    int rank;
    struct box_axis {
        uint64_t extent;
        uint64_t to, from; // strides in bytes, which wrap if negative
    } axes[TG_MAX_RANK];   // innermost first
};

// Adds an axis outside the others. One of extent 1 is dropped, and one that continues the last is
// merged with it.
ALWAYS_INLINE void box_add_axis(struct box *box, struct box_axis axis)
{
    if (axis.extent == 1)
        return;
    if (box->rank > 0) {
        struct box_axis *last = &box->axes[box->rank - 1];
        if (axis.to == last->to * last->extent && axis.from == last->from * last->extent) {
            last->extent *= axis.extent;
            return;
        }
    }
    box->axes[box->rank++] = axis;
}

void box_copy(const struct box *box, uint64_t to, uint64_t from);
void fill_elements(void *to, uint64_t count, int size, uint64_t bits);

#endif
