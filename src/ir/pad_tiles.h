// What the files of ir_pad_tiles share.
//
// A padded tile has each extent rounded up to a power of two. The real elements are the box at its
// origin; the others hold anything.
#ifndef TEGULA_IR_PAD_TILES_H
#define TEGULA_IR_PAD_TILES_H

#include "ir/build.h"

int32_t padded_extent(int32_t extent);
struct ir_type padded_type(struct ir_type real);

// These take and give padded tiles. Types and extents that they are given are the real ones.
struct ir_op *padded_reshape(struct ir_function *f, struct ir_op *tile, struct ir_type from,
                             struct ir_type to);
struct ir_op *padded_slice(struct ir_function *f, struct ir_op *tile, int axis, int start,
                           int size);
struct ir_op *padded_concat(struct ir_function *f, struct ir_op *a, int a_extent, struct ir_op *b,
                            int b_extent, int axis);

// Prints as the print op `old` does, from the padded `operands`. Tiles that were padded, or all if
// `element_by_element`, are printed as scalars.
void padded_print(struct ir_function *f, const struct ir_op *old, struct ir_op *const *operands,
                  bool element_by_element);

#endif
