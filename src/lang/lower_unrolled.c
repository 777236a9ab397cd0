// Unrolled loops: lowers the body once for each iteration, so the counter is a constant in each.
#include "lang/lower.h"

enum { MAX_ITERATIONS = 4096 };

struct unrolling {
    const struct node *loop;
    int iterations;
};

static void lower_iterations(struct lowering *l, struct unrolling u);

static bool goes_on(struct lowering *l, const struct unrolling *u)
{
    const struct node *loop = u->loop;
    if (u->iterations > 0 && loop->c)
        lower_statement(l, loop->c);
    struct ir_op *test = lower_condition(l, loop->is_postfix && !u->iterations ? NULL : loop->a);
    if (!ir_is_constant(test))
        lower_error(l, loop->a,
                    "make its start, limit and step literals, `constexpr`s or generics; or do not "
                    "unroll it",
                    "an unrolled loop's condition must be a compile-time value, and `%s` is not",
                    node_text(l, loop->a));
    if (test->attributes.bits && u->iterations == MAX_ITERATIONS)
        lower_error(l, loop, "unroll an inner loop of a few iterations",
                    "this passes the limit of %d unrolled iterations", MAX_ITERATIONS);
    return test->attributes.bits;
}

static struct value rest_side(struct lowering *l, int side, const void *context)
{
    const struct unrolling *u = context;
    if (side == 1) {
        const struct location *outer = lower_enter(l, u->loop);
        clear_jumps(l);
        lower_iterations(l, *u);
        lower_leave(l, outer);
    }
    return (struct value){0};
}

// After an iteration that may have left the loop at run time, the rest stand in a branch.
static void lower_iterations(struct lowering *l, struct unrolling u)
{
    while (goes_on(l, &u)) {
        lower_statement(l, u.loop->b);
        u.iterations++;
        set_flag(l, FRAME_SKIPPING, false);
        struct ir_op *leaves = l->frame.values[FRAME_LEAVING].op;
        if (ir_is_integer(leaves, 0))
            continue;
        struct node rest = *u.loop;
        rest.jumps = u.loop->b->jumps;
        lower_branch(l, &rest, leaves, rest_side, &u);
        return;
    }
}

void lower_unrolled(struct lowering *l, const struct node *node)
{
    struct value *values = l->frame.values;
    if (node->d)
        lower_statement(l, node->d);
    lower_iterations(l, (struct unrolling){node, 0});
    values[FRAME_LEAVING] = values[FRAME_SKIPPING] = values[FRAME_RETURNED];
}
