// Proves conditions on integers at the builder's cursor.
//
// A proof may use the values' facts, the conditions of the branches around the cursor, the bounds
// of the loops, and earlier assume ops. It never uses that a check left in the kernel has passed.
// The search is bounded, so `false` means only that no proof was found.
#ifndef TEGULA_IR_PROVE_H
#define TEGULA_IR_PROVE_H

#include "ir/ir.h"

// Whether every element of the bool `condition` is `truth`. It need not be in a region yet.
bool ir_prove(const struct ir_function *f, const struct ir_op *condition, bool truth);

// Whether a + gap <= b in every element, as exact integers.
bool ir_prove_order(const struct ir_function *f, const struct ir_op *a, int gap,
                    const struct ir_op *b);

#endif
