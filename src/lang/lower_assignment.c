// Assignments, to memory and to variables and their parts.
#include "lang/lower.h"

// On an atomic tensor, `+=` and its kin are one atomic step, as in C.
static struct value assign_atomically(struct lowering *l, const struct node *node,
                                      struct value target, struct value value)
{
    enum ir_opcode opcode = operations[node->operation].opcode;
    if (opcode != IR_ADD && opcode != IR_SUB && opcode != IR_AND && opcode != IR_OR &&
        opcode != IR_XOR)
        lower_error(l, node, "use atomic_compare_exchange in a loop",
                    "`%s=` is not an atomic operation", operations[node->operation].text);
    struct value operand = data_value(convert_implicitly(l, value, target.place->dtype));
    struct ir_op *change =
        opcode == IR_SUB ? lower_elementwise(l, node, IR_NEG, 1, &operand).op : operand.op;
    enum ir_atomic kind = opcode == IR_AND   ? IR_ATOMIC_AND
                          : opcode == IR_OR  ? IR_ATOMIC_OR
                          : opcode == IR_XOR ? IR_ATOMIC_XOR
                                             : IR_ATOMIC_ADD;
    struct value old = data_value(update_place(l, target, kind, change, NULL, NULL));
    return node->is_postfix ? old : lower_operator(l, node, old, operand);
}

static struct value assign_place(struct lowering *l, const struct node *node, struct value target,
                                 struct value value)
{
    if (node->a->kind == NODE_NAME && target.place->rank)
        lower_error(l, node->a, "subscript the elements to write, as in `z[i : B]` or `z[:]`",
                    "'%s' is a tensor, and cannot be assigned as a whole", node->a->symbol->name);
    if (node->operation != OPERATION_NONE && target.place->kind == PARAMETER_ATOMIC)
        return assign_atomically(l, node, target, value);
    struct value old = value;
    if (node->operation != OPERATION_NONE) {
        old = read_value(l, target);
        value = lower_operator(l, node, old, value);
        value.node = node;
    }
    write_place(l, target, value, NULL);
    return data_value(node->is_postfix ? old.op
                                       : convert_implicitly(l, value, target.place->dtype));
}

struct target *lower_target(struct lowering *l, const struct node *node)
{
    struct target *target = ARENA_NEW(l->arena, struct target, 1);
    target->node = node;
    if (node->kind != NODE_MEMBER && node->kind != NODE_SUBSCRIPT) {
        target->value = lower_expression(l, node);
        return target;
    }
    const struct location *outer = lower_enter(l, node);
    struct target *parent = lower_target(l, node->a);
    struct value value = parent->value;
    if (node->kind == NODE_MEMBER) {
        value = part_of(value, member_of(l, node, value));
    } else if ((value = subscript_value(l, node, value)).kind != VALUE_PLACE) {
        target->selection = select_in_tile(l, node, value);
        value = read_selection(l, target->selection, value);
    }
    target->parent = value.kind == VALUE_PLACE ? NULL : parent;
    target->value = value;
    target->value.node = node;
    lower_leave(l, outer);
    return target;
}

static void require_variable(struct lowering *l, const struct target *target)
{
    const struct target *root = target;
    while (root->parent)
        root = root->parent;
    const struct node *name = root->node;
    if (name->kind != NODE_NAME ||
        (root->value.kind != VALUE_DATA && root->value.kind != VALUE_STRUCT))
        lower_error(l, target->node, "assign to a variable, or to a subscripted tensor or tile",
                    "`%s` cannot be assigned", node_text(l, target->node));
    if (name->symbol->is_const || name->symbol->kind > SYMBOL_PARAMETER)
        lower_error(l, name, "drop the `const`, or use another variable",
                    "'%s' is const, and is read-only", name->symbol->name);
}

static void store(struct lowering *l, const struct target *target, struct value value,
                  enum ir_put kind)
{
    for (; target->parent; target = target->parent) {
        struct value whole = target->parent->value;
        if (target->selection)
            whole = write_selection(l, target->selection, whole, value, kind);
        else
            own_parts(l, &whole)[member_of(l, target->node, whole)] = value;
        value = whole;
        kind = IR_PUT_SET;
    }
    l->frame.values[target->node->symbol->slot] = value;
}

struct value assign_target(struct lowering *l, const struct target *target, struct value value)
{
    require_variable(l, target);
    value = convert_like(l, value, target->value);
    store(l, target, value, IR_PUT_SET);
    return value;
}

// `t[indices] += v` counts every element of `v`, whether or not indices repeat.
static void add_to_tile(struct lowering *l, const struct node *node, const struct target *target,
                        struct value value)
{
    value = convert_like(l, value, target->value);
    if (node->operation == OPERATION_SUBTRACT)
        value = convert_like(l, lower_elementwise(l, node, IR_NEG, 1, &value), value);
    warn_if_padding_counts(l, target->node, selection_indices(target->selection), value.op);
    store(l, target, value, IR_PUT_ADD);
}

struct value lower_assignment(struct lowering *l, const struct node *node)
{
    struct value value = read_object(l, lower_expression(l, node->b));
    const struct target *target = lower_target(l, node->a);
    if (target->value.kind == VALUE_PLACE)
        return assign_place(l, node, target->value, value);
    require_variable(l, target);
    struct value result = value;
    if (node->operation != OPERATION_NONE) {
        result = lower_operator(l, node, target->value, value);
        result.node = node;
    }
    result = convert_like(l, result, target->value);
    if ((node->operation == OPERATION_ADD || node->operation == OPERATION_SUBTRACT) &&
        target->selection && selection_indices(target->selection))
        add_to_tile(l, node, target, value);
    else
        store(l, target, result, IR_PUT_SET);
    return node->is_postfix ? target->value : result;
}
