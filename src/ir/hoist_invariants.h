// Moves invariant work on indices out of loops, so that the checks on those indices can follow.
// The builder already does so for arithmetic on scalars.
#ifndef TEGULA_IR_HOIST_INVARIANTS_H
#define TEGULA_IR_HOIST_INVARIANTS_H

#include "ir/rewrite.h"

// By id, whether an op is worth the registers that it would hold throughout a loop.
const bool *ir_choose_hoisted(const struct ir_function *f);

// As ir_copy, but before each loop around the cursor that does not change the op's operands.
struct ir_op *ir_copy_hoisted(struct ir_rewriter *r, const struct ir_op *old);

// Builds the condition that a `for` of this first, limit and step has no iteration.
struct ir_op *ir_never_runs(struct ir_function *f, struct ir_op *const *bounds);

#endif
