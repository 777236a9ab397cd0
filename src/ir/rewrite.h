// The frame of a pass: builds a function anew, op by op, so that the builder simplifies as it goes.
#ifndef TEGULA_IR_REWRITE_H
#define TEGULA_IR_REWRITE_H

#include "ir/build.h"

struct ir_rewriter {
    // Builds what replaces `old` and returns its value, if it has one. By default, ir_copy.
    // For an if, for or loop that it does not copy, it sets `values` of the results itself.
    struct ir_op *(*rewrite)(struct ir_rewriter *rewriter, const struct ir_op *old);
    // The type that ir_copy gives the copy of an op of this type. By default, the same.
    struct ir_type (*retype)(struct ir_rewriter *rewriter, struct ir_type type);
    // Whether the copy of a loop goes on, given that the original would. By default, the same.
    struct ir_op *(*go_on)(struct ir_rewriter *rewriter, const struct ir_op *old,
                           struct ir_op *condition);
    void *context;

    // New values that the pass may replace as it goes; ir_copy carries them through control flow.
    int state_count;
    struct ir_op *state[4];

    struct ir_function *f; // the new function
    struct ir_op **values; // by the id of an old value, the new one
};

// Runs the pass, and drops what is then unused.
struct ir_function *ir_rewrite(struct ir_rewriter *rewriter, const struct ir_function *old);

// The same in parts, for a pass that wraps the body: begin, ir_rewrite_region, then ir_prune.
void ir_rewrite_begin(struct ir_rewriter *rewriter, const struct ir_function *old);

// Rewrites the region's ops at the cursor. The caller sees to its arguments and yields.
void ir_rewrite_region(struct ir_rewriter *rewriter, const struct ir_region *old);

struct ir_op *ir_mapped(const struct ir_rewriter *rewriter, const struct ir_op *old);

// The same op on the new operands, with its regions rewritten.
struct ir_op *ir_copy(struct ir_rewriter *rewriter, const struct ir_op *old);

// As ir_copy for an op without regions, but on other operands.
struct ir_op *ir_copy_with(struct ir_rewriter *rewriter, const struct ir_op *old,
                           struct ir_op *const *operands);

// For a pass that builds a loop in the place of `old`: carries the old loop's values in it,
// rewrites the body, and ends it. Other carried values come first; `next` has the go-on condition
// and their next values. The old results stand for the new ones afterwards.
void ir_finish_loop(struct ir_rewriter *rewriter, const struct ir_op *old, struct ir_op *loop,
                    struct ir_op *const *next);

// The same in parts, for a pass that acts between them: carry, ir_rewrite_region, then end. `last`
// is NULL, or the next value of one more that the pass has carried after the old loop's.
void ir_carry_values(struct ir_rewriter *rewriter, const struct ir_op *old, struct ir_op *loop);
void ir_end_loop(struct ir_rewriter *rewriter, const struct ir_op *old, struct ir_op *loop,
                 struct ir_op *go_on, struct ir_op *last);

// In the place of the `for` loop `old`, rewrites its body `count` times, with the counter going up
// by 1 from `first`.
void ir_copy_unrolled(struct ir_rewriter *rewriter, const struct ir_op *old, wide first, int count);

// Removes, in place, the ops, results and carried values that nothing needs.
void ir_prune(struct ir_function *f);

#endif
