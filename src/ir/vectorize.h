// Runs code that was written for one element on all the elements of a tile at once.
#ifndef TEGULA_IR_VECTORIZE_H
#define TEGULA_IR_VECTORIZE_H

#include "ir/build.h"

// Builds at the cursor what the region does, for each element of `shape` where `mask` is true.
// The region's arguments and yields are scalars, and it may use any value that the cursor may.
// `arguments` broadcast to the shape; the result has one tile for each yield. Unwinds with a
// compile error if the region prints, takes sections, or makes tiles that differ between elements.
struct ir_op **ir_vectorize(struct ir_function *f, const struct ir_region *region,
                            struct ir_type shape, struct ir_op *const *arguments,
                            struct ir_op *mask);

#endif
