// Questions about one iteration of a loop: which way its branches go, given a condition; which of
// its values move by a fixed stride; and which comparisons bound those.
#ifndef TEGULA_IR_INDUCTION_H
#define TEGULA_IR_INDUCTION_H

#include "ir/rewrite.h"

enum { MAX_PREMISES = 24, TRUTH_UNKNOWN = -1 };

struct premise {
    const struct ir_op *condition;
    bool truth;
};

// What is supposed of an iteration of `loop`.
struct iteration {
    const struct ir_op *loop;
    int count;
    struct premise premises[MAX_PREMISES];
};

// Supposes the premise, and all that follows from it through `and`, `or`, `not` and branches.
struct iteration iteration_where(const struct ir_op *loop, struct premise premise);
struct iteration iteration_that_continues(const struct ir_op *loop);

bool is_invariant(const struct ir_op *loop, const struct ir_op *op);
int iteration_truth(const struct iteration *it, const struct ir_op *condition); // or TRUTH_UNKNOWN

// Whether running the op, or all of the loop's body, touches no memory and does no heavy work.
bool iteration_skips(const struct iteration *it, const struct ir_op *op);
bool iteration_is_empty(const struct iteration *it);

// Whether the iteration yields carried value `index` unchanged.
bool iteration_keeps(const struct iteration *it, int index);

// Whether the integer `op` is `*slope * argument` plus an invariant scalar, in wrapping arithmetic.
bool affine_slope(const struct iteration *it, const struct ir_op *op, const struct ir_op *argument,
                  wide *slope);

// For such an op, builds the scalar that it gives where its argument is the scalar `value`.
struct ir_op *affine_value(struct ir_rewriter *r, const struct iteration *it,
                           const struct ir_op *op, struct ir_op *value);

// Whether carried value `index` moves by an invariant scalar; and that stride, newly built.
bool is_induction(const struct ir_op *loop, int index);
struct ir_op *induction_stride(struct ir_rewriter *r, const struct ir_op *loop, int index);

// A comparison of an affine function of a loop's argument with an invariant.
struct bound {
    struct premise premise;
    const struct ir_op *moving, *fixed;
    wide slope;
    bool is_unequal; // moving != fixed; or else:
    bool is_upper, is_strict;
};

bool bound_of(const struct ir_op *loop, struct premise premise, const struct ir_op *argument,
              struct bound *bound);

// Builds the quotient of an i64 by a positive constant, rounded down.
struct ir_op *floor_divide(struct ir_function *f, struct ir_op *a, wide divisor);

// Builds the first i32 counter from `first` on that is at least the i64 `bound`; INT32_MAX if it
// would be beyond that.
struct ir_op *counter_from(struct ir_function *f, struct ir_op *first, struct ir_op *bound,
                           wide step);

// The value, with these facts too.
struct ir_op *with_facts(struct ir_function *f, struct ir_op *value, struct ir_facts facts);

#endif
