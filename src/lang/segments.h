// Segmented cuts: finds a program's piece among bounds that are data.
//
// Segment g has the programs from `offsets[g] / size + g` on, which is room for its pieces. So a
// binary search finds a program's segment, and `extent / size + segments` programs are enough.
#ifndef TEGULA_LANG_SEGMENTS_H
#define TEGULA_LANG_SEGMENTS_H

#include "lang/lower.h"

struct segment {
    struct ir_op *number;      // of the segment
    struct ir_op *start, *end; // of the piece, and of its segment; both 0 in a spare program
};

// For the program `id` on the grid axis that cuts `axis` of `tensor` into pieces of `size`.
// Whatever the offsets hold, no two programs get ranges that overlap, or that leave the tensor.
struct segment find_segment(struct lowering *l, const struct formal_axis *cut,
                            const struct place *tensor, int axis, int32_t size, struct ir_op *id);

#endif
