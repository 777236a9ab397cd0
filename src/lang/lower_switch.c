// `switch`: finds the first case to run, then runs every case from that one on, until a jump.
#include "lang/lower.h"

// Whether the label is the value. `seen` holds those before it.
static struct ir_op *matches(struct lowering *l, const struct node *label, struct ir_op *value,
                             struct table *seen)
{
    struct ir_op *constant = integer_of(l, lower_expression(l, label));
    if (!ir_is_constant(constant) || constant->type.rank)
        lower_error(l, label, "use a literal, an enum, a `constexpr` or a generic",
                    "a case must be a compile-time value, and `%s` is not", node_text(l, label));
    constant = ir_convert(l->f, constant, value->type.dtype);
    void **slot = table_slot(l->arena, seen, &constant->attributes.bits, sizeof(uint64_t));
    if (*slot)
        lower_error(l, label, "remove one", "this `switch` has a case for `%s` already",
                    node_text(l, label));
    *slot = seen;
    return ir_binary(l->f, IR_EQ, value, constant);
}

static struct ir_op *first_case(struct lowering *l, const struct node *node)
{
    const struct node *cases = node->b;
    struct value subject = lower_number(l, node->a);
    subject.op = integer_of(l, subject);
    struct ir_op *value = scalar_of(l, subject), *first = ir_integer(l->f, TG_I32, cases->count);
    struct table seen = {0};
    for (int k = 0; k < cases->count; k++)
        first = cases->items[k]->is_default ? ir_integer(l->f, TG_I32, k) : first;
    for (int k = 0; k < cases->count; k++)
        for (int label = 0; label < cases->items[k]->count; label++)
            first = ir_select(l->f, matches(l, cases->items[k]->items[label], value, &seen),
                              ir_integer(l->f, TG_I32, k), first);
    return first;
}

void lower_switch(struct lowering *l, const struct node *node)
{
    struct value *values = l->frame.values;
    values[node->symbol->slot] = data_value(first_case(l, node));
    lower_statement(l, node->b);

    // A `break` ends here. A `continue` skips without leaving, and goes on to the loop around.
    struct ir_op *continues =
        node->jumps & JUMP_CONTINUE
            ? ir_binary(l->f, IR_XOR, values[FRAME_SKIPPING].op, values[FRAME_LEAVING].op)
            : ir_bool(l->f, false);
    values[FRAME_LEAVING] = values[FRAME_RETURNED];
    values[FRAME_SKIPPING].op = ir_binary(l->f, IR_OR, continues, values[FRAME_RETURNED].op);
}

static struct value case_side(struct lowering *l, int side, const void *context)
{
    const struct node *node = context;
    if (side == 0)
        lower_statement(l, node->b);
    return (struct value){0};
}

void lower_case(struct lowering *l, const struct node *node)
{
    struct ir_op *first = l->frame.values[node->symbol->slot].op;
    lower_branch(l, node, ir_binary_with(l->f, IR_LE, first, node->bits), case_side, node);
}
