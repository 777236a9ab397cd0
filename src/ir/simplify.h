// The builder's folding and algebra.
#ifndef TEGULA_IR_SIMPLIFY_H
#define TEGULA_IR_SIMPLIFY_H

#include "ir/build.h"

// Something simpler that equals `op` at the cursor, or NULL. The op has its facts, but is in no
// region yet.
struct ir_op *ir_simplify(struct ir_function *f, const struct ir_op *op);

#endif
