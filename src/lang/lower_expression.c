// Names, subscripts, choices, and the switch over all expressions.
#include "lang/lower.h"

#include <string.h>

enum { MAX_DEPTH = 1500, MAX_STEPS = 1 << 20, BYTES_IN_A_STEP = 32 };

struct value lower_number(struct lowering *l, const struct node *node)
{
    return read_number_value(l, lower_expression(l, node));
}

// A module's constant is lowered once, where the whole kernel can see it.
struct value lower_constant(struct lowering *l, const struct symbol *symbol)
{
    void **known = table_slot(l->arena, &l->constants, &symbol->slot, sizeof symbol->slot);
    struct value *value = *known;
    if (value && value->kind == VALUE_VOID)
        lower_error(l, symbol->declaration, NULL, "the constant '%s' depends on itself",
                    symbol->name);
    if (value)
        return *value;
    *known = value = ARENA_NEW(l->arena, struct value, 1);
    struct lowering outer = *l;
    struct ir_region *cursor = l->f->cursor;
    l->f->cursor = l->f->body;
    l->frame = frame_new(l, &(struct function){.slot_count = FRAME_FIRST_SYMBOL}, NULL);
    l->mask = NULL;
    *value = lower_declaration(l, symbol->declaration);
    l->f->cursor = cursor;
    l->frame = outer.frame;
    l->mask = outer.mask;
    return *value;
}

static struct value lower_name(struct lowering *l, const struct node *node)
{
    const struct symbol *symbol = node->symbol;
    if (symbol->kind >= SYMBOL_FUNCTION)
        return (struct value){.kind = VALUE_FUNCTION};
    if (symbol->kind == SYMBOL_CONSTANT)
        return lower_constant(l, symbol);
    struct value value =
        (symbol->kind == SYMBOL_VARIABLE ? l->variables : l->frame.values)[symbol->slot];
    if (value.kind == VALUE_VOID)
        lower_error(l, node, "give it a value, or use only what is known at this point",
                    "'%s' has no value here", symbol->name);
    l->run_time_reads += value.kind == VALUE_DATA && value.op && !ir_is_constant(value.op);
    return value;
}

// A subscript of memory gives a place. Any other base is given back, read.
struct value subscript_value(struct lowering *l, const struct node *node, struct value base)
{
    if (base.kind == VALUE_PLACE && node->a->kind != NODE_NAME)
        base = bound_value(l, base);
    if (base.kind == VALUE_PLACE)
        return subscript_place(l, node, base.place);
    base = read_object(l, base);
    if (!base.is_pointer)
        return base;
    if (node->count > 1)
        lower_error(l, node->items[1], "make a view(p, extents...) of it",
                    "a pointer takes one subscript");
    return pointer_place(l, base, node->items[0]);
}

static struct value lower_subscript(struct lowering *l, const struct node *node)
{
    struct value value = subscript_value(l, node, lower_expression(l, node->a));
    return value.kind == VALUE_PLACE ? value
                                     : read_selection(l, select_in_tile(l, node, value), value);
}

static struct value lower_member(struct lowering *l, const struct node *node)
{
    struct value base = lower_expression(l, node->a);
    return part_of(base, member_of(l, node, base));
}

static struct value logic_side(struct lowering *l, int side, const void *context)
{
    const struct node *node = context;
    bool is_either = node->operation == OPERATION_EITHER;
    return data_value(side == is_either ? truth_of(l, lower_expression(l, node->b))
                                        : ir_bool(l->f, is_either));
}

static struct value lower_logic(struct lowering *l, const struct node *node)
{
    struct ir_op *a = truth_of(l, lower_expression(l, node->a));
    if (a->type.rank == 0)
        return lower_branch(l, node, a, logic_side, node);
    struct ir_op *b = truth_of(l, lower_expression(l, node->b));
    common_shape(l, node, a->type, b->type);
    return data_value(ir_binary(l->f, operations[node->operation].opcode, a, b));
}

static struct value conditional_side(struct lowering *l, int side, const void *context)
{
    const struct node *node = context;
    const struct node *chosen = side ? node->c : node->b;
    struct value value = lower_expression(l, chosen);
    for (int k = 0; value.kind == VALUE_PLACE && k < value.place->rank; k++)
        if (!value.place->axes[k].subscript && !value.place->axes[k].size)
            lower_error(l, chosen, "choose between what is read: `c ? a[s : B] : b[s : B]`",
                        "`?:` cannot choose a tensor, and `%s` is one", node_text(l, chosen));
    return read_object(l, value);
}

// Lowers the side that a constant condition does not take, for its type alone.
static struct value unreached_side(struct lowering *l, const struct node *node, int side)
{
    struct value *values = l->frame.values;
    struct ir_region *cursor = l->f->cursor;
    l->frame.values =
        arena_copy(l->arena, values, (size_t)l->frame.function->slot_count, sizeof *values);
    l->steps += l->frame.function->slot_count / 4;
    l->unreached++;
    ir_begin_if(l->f, ir_bool(l->f, false)); // and never ended, so it joins no region
    struct value value = conditional_side(l, side, node);
    l->unreached--;
    l->f->cursor = cursor;
    l->frame.values = values;
    return value;
}

// As in C, both sides give the type, whichever is taken.
static struct value lower_conditional(struct lowering *l, const struct node *node)
{
    struct ir_op *condition = truth_of(l, lower_expression(l, node->a));
    bool is_fixed = condition->type.rank == 0 && ir_is_constant(condition);
    if (condition->type.rank == 0 && !is_fixed)
        return lower_branch(l, node, condition, conditional_side, node);
    int taken = is_fixed && !condition->attributes.bits;
    struct value a = conditional_side(l, taken, node);
    struct value b = is_fixed ? unreached_side(l, node, !taken) : conditional_side(l, 1, node);
    struct value model = common_model(l, node, a, b);
    a = convert_to_model(l, a, model);
    if (!is_fixed) {
        common_shape(l, node, condition->type, shape_of(a));
        a = select_values(l, condition, a, convert_to_model(l, b, model));
    }
    return a;
}

static struct value lower_query(struct lowering *l, const struct node *node)
{
    struct ir_region *cursor = l->f->cursor;
    int *slots;
    if (assigned_slots(l, node, node->first_slot, &slots))
        lower_error(l, node, "assign in a statement of its own",
                    "`%s` is not run, so it cannot assign", node_text(l, node));
    ir_begin_if(l->f, ir_bool(l->f, false));
    struct value a = lower_expression(l, node->a);
    l->f->cursor = cursor;
    if (a.record && node->kind == NODE_TYPEOF)
        return (struct value){.kind = VALUE_TYPE, .record = a.record, .members = a.members};
    tg_dtype dtype = a.kind == VALUE_TYPE    ? type_of(l, a)
                     : a.kind == VALUE_PLACE ? a.place->dtype
                                             : read_number_value(l, a).op->type.dtype;
    if (node->kind == NODE_TYPEOF)
        return (struct value){.kind = VALUE_TYPE, .dtype = dtype};
    if (a.kind == VALUE_PLACE && a.place->rank && !a.place->axes[a.place->rank - 1].subscript)
        lower_error(l, node, "use extent(x, axis), or sizeof(typeof(x))",
                    "a tensor's size is not a compile-time value");
    int64_t bits = tg_dtype_bits(dtype) * (a.op ? ir_element_count(a.op->type) : 1);
    return (struct value){
        .kind = VALUE_DATA, .op = ir_integer(l->f, TG_I32, (bits + 7) / 8), .is_literal = true};
}

static struct value lower_pointer_type(struct lowering *l, const struct node *node)
{
    tg_dtype dtype = type_of(l, lower_expression(l, node->a));
    if (dtype_in(dtype, DTYPES_PACKED))
        lower_error(l, node, "point to u8, and unpack",
                    "a pointer cannot point to a 4-bit element");
    return (struct value){.kind = VALUE_TYPE,
                          .dtype = dtype,
                          .is_pointer = true,
                          .points_to_const = node->a->is_const};
}

static struct value lower_binary(struct lowering *l, const struct node *node)
{
    if (node->operation == OPERATION_BOTH || node->operation == OPERATION_EITHER)
        return lower_logic(l, node);
    struct value a = lower_expression(l, node->a);
    if (a.kind == VALUE_PLACE)
        a = read_value(l, a);
    return lower_operator(l, node, a, lower_expression(l, node->b));
}

static struct value lower_any(struct lowering *l, const struct node *node)
{
    switch (node->kind) {
    case NODE_LITERAL:
        return (struct value){.kind = VALUE_DATA,
                              .is_literal = node->is_literal,
                              .op = ir_constant(l->f, ir_scalar(node->dtype), node->bits)};
    case NODE_STRING:
        return (struct value){.kind = VALUE_STRING};
    case NODE_NAME:
        return lower_name(l, node);
    case NODE_TYPE:
        return (struct value){.kind = VALUE_TYPE, .dtype = node->dtype};
    case NODE_STRUCT:
        return lower_struct_type(l, node);
    case NODE_COMPOUND:
        return lower_compound(l, node);
    case NODE_MEMBER:
        return lower_member(l, node);
    case NODE_DISCARD:
        lower_statement(l, node->b);
        return (struct value){0};
    case NODE_DESIGNATED:
        lower_error(l, node, "remove the designator", "only a struct has a member '%s'",
                    node->text);
    case NODE_TYPEOF:
    case NODE_SIZEOF:
        return lower_query(l, node);
    case NODE_POINTER:
        return lower_pointer_type(l, node);
    case NODE_CAST: {
        struct value type = lower_expression(l, node->a);
        struct value value = lower_expression(l, node->b);
        struct value result = lower_cast(l, type, value);
        warn_if_widened(l, value, result.op->type.dtype);
        return result;
    }
    case NODE_UNARY:
        return lower_unary(l, node);
    case NODE_BINARY:
        return lower_binary(l, node);
    case NODE_ASSIGN:
        return lower_assignment(l, node);
    case NODE_CONDITIONAL:
        return lower_conditional(l, node);
    case NODE_SUBSCRIPT:
        return lower_subscript(l, node);
    case NODE_CALL:
        return lower_call(l, node);
    default:
        lower_error(l, node, "declare a tile with extents, as in `int t[2] = {1, 2}`",
                    "a list can only initialise a tile");
    }
}

const struct location *lower_enter(struct lowering *l, const struct node *node)
{
    const struct location *outer = l->f->position;
    l->f->position = lower_location(l, node->location);
    if (++l->depth > MAX_DEPTH)
        lower_error(l, node, "make the calls or branches less deep",
                    "with its calls inlined, this passes the nesting limit of %d", MAX_DEPTH);
    if (++l->steps > MAX_STEPS)
        lower_error(
            l, node, "use loops in the place of repeated calls",
            "the kernel is too large: the limit on inlining is %d expressions and statements",
            MAX_STEPS);
    return outer;
}

void lower_leave(struct lowering *l, const struct location *outer)
{
    l->depth--;
    l->f->position = outer;
}

const char *lower_charge_text(struct lowering *l, const char *text)
{
    l->steps += (long)strlen(text) / BYTES_IN_A_STEP;
    return text;
}

struct value lower_expression(struct lowering *l, const struct node *node)
{
    const struct location *outer = lower_enter(l, node);
    struct value value = lower_any(l, node);
    if (!value.node || (value.kind != VALUE_STRING && value.kind != VALUE_FUNCTION))
        value.node = node; // a string or a function is known by the node that first named it
    lower_leave(l, outer);
    return value;
}
