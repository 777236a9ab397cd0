// Statements. The IR has no jumps: a jump sets flags, and what follows runs only while they are
// clear.
#include "lang/lower.h"

struct rest { // of a block
    const struct node *block;
    int first;
};

static void lower_rest(struct lowering *l, const struct node *block, int first);

static struct value rest_side(struct lowering *l, int side, const void *context)
{
    const struct rest *rest = context;
    set_flag(l, FRAME_SKIPPING, side == 0);
    if (side == 1) {
        const struct location *outer = lower_enter(l, rest->block->items[rest->first]);
        clear_jumps(l);
        lower_rest(l, rest->block, rest->first);
        lower_leave(l, outer);
    }
    return (struct value){0};
}

static void lower_rest(struct lowering *l, const struct node *block, int first)
{
    for (int k = first; k < block->count; k++) {
        lower_statement(l, block->items[k]);
        struct ir_op *is_skipping = l->frame.values[FRAME_SKIPPING].op;
        if (!block->items[k]->jumps || k + 1 == block->count || ir_is_integer(is_skipping, 0))
            continue;
        struct node span = *block;
        span.first_assigned = block->items[k + 1]->first_assigned;
        lower_branch(l, &span, is_skipping, rest_side, &(struct rest){block, k + 1});
        return;
    }
}

static struct value if_side(struct lowering *l, int side, const void *context)
{
    const struct node *node = context, *branch = side ? node->c : node->b;
    if (branch)
        lower_statement(l, branch);
    return (struct value){0};
}

struct ir_op *lower_condition(struct lowering *l, const struct node *node)
{
    if (!node)
        return ir_bool(l->f, true);
    struct value condition = data_value(truth_of(l, lower_expression(l, node)));
    condition.node = node;
    return scalar_of(l, condition);
}

static void lower_return(struct lowering *l, const struct node *node)
{
    if (node->a) {
        struct value type = lower_expression(l, l->frame.function->result),
                     value = lower_expression(l, node->a);
        if (type.dtype != DTYPE_NONE || type.record)
            value = convert_like(l, value, zero_of(l, type, ir_scalar(DTYPE_NONE)));
        l->frame.values[FRAME_RESULT] =
            value.kind == VALUE_PLACE ? bound_value(l, value) : read_object(l, value);
    }
    set_flag(l, FRAME_RETURNED, true);
}

// A statement under a mask, a token or [[unchecked]], which helpers that it calls are under too.
static void lower_modified(struct lowering *l, const struct node *node)
{
    struct ir_op *mask = l->mask;
    int chain = l->chain;
    bool is_unchecked = l->is_unchecked;
    if (node->kind == NODE_WHERE) {
        struct ir_op *inner = truth_of(l, lower_expression(l, node->a));
        if (mask)
            common_shape(l, node->a, mask->type, inner->type);
        l->mask = mask ? ir_binary(l->f, IR_AND, mask, inner) : inner;
    }
    l->chain = node->kind == NODE_ORDERED ? lower_expression(l, node->a).chain : chain;
    l->is_unchecked |= node->kind == NODE_UNCHECKED;
    lower_statement(l, node->b);
    l->mask = mask;
    l->chain = chain;
    l->is_unchecked = is_unchecked;
}

static struct value declare_token(struct lowering *l)
{
    ir_build(l->f, IR_FENCE, ir_scalar(DTYPE_NONE), NULL, 0, NULL);
    return (struct value){.kind = VALUE_TOKEN, .chain = l->f->chain_count++};
}

void lower_statement(struct lowering *l, const struct node *node)
{
    const struct location *outer = lower_enter(l, node);
    switch (node->kind) {
    case NODE_BLOCK:
        lower_rest(l, node, 0);
        break;
    case NODE_DECLARATION:
        l->frame.values[node->symbol->slot] =
            node->a ? lower_declaration(l, node) : declare_token(l);
        break;
    case NODE_IF:
        lower_branch(l, node, lower_condition(l, node->a), if_side, node);
        break;
    case NODE_LOOP:
        (node->is_unrolled ? lower_unrolled : lower_loop)(l, node);
        break;
    case NODE_SWITCH:
        lower_switch(l, node);
        break;
    case NODE_CASE:
        lower_case(l, node);
        break;
    case NODE_WHERE:
    case NODE_UNCHECKED:
    case NODE_ORDERED:
        lower_modified(l, node);
        break;
    case NODE_RETURN:
    case NODE_BREAK:
    case NODE_CONTINUE:
        if (node->kind == NODE_RETURN)
            lower_return(l, node);
        set_flag(l, FRAME_LEAVING, node->kind != NODE_CONTINUE);
        set_flag(l, FRAME_SKIPPING, true);
        break;
    default: {
        struct value value = lower_expression(l, node);
        if (value.kind == VALUE_PLACE)
            bound_value(l, value); // a read that nothing uses still has its checks
    }
    }
    lower_leave(l, outer);
}
