// The steps of ir_canonicalize_loops. Each rebuilds the loop `old` and returns true, or builds
// nothing that is used and returns false.
#ifndef TEGULA_IR_CANONICAL_LOOPS_H
#define TEGULA_IR_CANONICAL_LOOPS_H

#include "ir/induction.h"
#include "ir/launch_checks.h"

struct canonicalizer {
    struct ir_rewriter r;
    struct launch_check_writer launch_checks;
    struct ir_op **settled; // by an old condition's id: the constant that stands for it, or NULL
    bool may_speculate, has_changed;
};

// Whether the condition may be taken as true: it is proved, or the launch will test it, and compile
// the kernel without speculation if it is false.
bool rely_on(struct canonicalizer *c, struct ir_op *condition);

// Rewrites the ops of the loop's body at the cursor, where the premise holds. Gives its condition
// for going on.
struct ir_op *rewrite_iteration(struct canonicalizer *c, const struct ir_op *old,
                                struct premise premise);

// recognize_counters.c: a `loop` that an induction variable ends becomes a `for`.
bool has_counter(const struct ir_op *old);
bool has_moving_limit(const struct ir_op *old); // it would have one, but for that
bool recognize_counter(struct canonicalizer *c, const struct ir_op *old);

// narrow_loops.c: a `for` drops its first or last iterations, if a condition leaves them idle.
bool has_idle_iterations(const struct ir_op *old);
bool narrow_loop(struct canonicalizer *c, const struct ir_op *old);

#endif
