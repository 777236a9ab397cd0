// Branches: lowers two sides from one state, and merges the states that they leave.
#include "lang/lower.h"

void set_flag(struct lowering *l, int slot, bool value)
{
    l->frame.values[slot] = data_value(ir_bool(l->f, value));
}

void clear_jumps(struct lowering *l)
{
    l->frame.values[FRAME_RESULT] = (struct value){0};
    for (int slot = FRAME_RETURNED; slot < FRAME_FIRST_SYMBOL; slot++)
        set_flag(l, slot, false);
}

// The slots below `first_inner` that hold data and that the node assigns, each once.
int assigned_slots(const struct lowering *l, const struct node *node, int first_inner, int **slots)
{
    struct table seen = {0};
    int count = 0;
    *slots = NULL;
    for (int k = node->first_assigned; k < node->end_assigned; k++) {
        int slot = l->frame.function->assigned[k]->slot;
        enum value_kind kind = l->frame.values[slot].kind;
        if (slot >= first_inner || (kind != VALUE_DATA && kind != VALUE_STRUCT) ||
            table_find(&seen, &slot, sizeof slot))
            continue;
        *table_slot(l->arena, &seen, &slot, sizeof slot) = &seen;
        ARENA_PUSH(l->arena, *slots, count, slot);
    }
    return count;
}

// A zero of the type and shape that both values convert to. Either may be void.
struct value common_model(struct lowering *l, const struct node *node, struct value a,
                          struct value b)
{
    a = a.kind == VALUE_VOID ? b : a;
    b = b.kind == VALUE_VOID ? a : b;
    if (a.kind == VALUE_STRUCT || b.kind == VALUE_STRUCT) {
        require_same_struct(l, node, a, b);
        struct value *members = own_parts(l, &a);
        for (int k = 0; k < part_count(a); k++)
            members[k] = common_model(l, node, members[k], b.members[k]);
        return a;
    }
    if (a.kind != VALUE_DATA || b.kind != VALUE_DATA)
        lower_error(l, node, "choose between tiles, or by a compile-time condition",
                    "a view cannot be chosen at run time");
    if (a.is_pointer != b.is_pointer || (a.is_pointer && a.dtype != b.dtype))
        lower_error(l, node, "cast one of them", "the two sides are not pointers to one type");
    struct value type = common_type(a, b), model = a;
    model.op =
        ir_constant(l->f, ir_retype(common_shape(l, node, a.op->type, b.op->type), type.dtype), 0);
    model.is_literal = type.is_literal;
    model.points_to_const |= b.points_to_const;
    model.origins = NULL;
    return model;
}

struct value convert_to_model(struct lowering *l, struct value value, struct value model)
{
    struct value *parts = own_parts(l, &model);
    for (int k = 0; k < part_count(model) && value.kind != VALUE_VOID; k++)
        parts[k].op =
            ir_broadcast(l->f, ir_convert(l->f, part_of(value, k).op, parts[k].op->type.dtype),
                         parts[k].op->type);
    return model;
}

// Of two values of one model.
struct value select_values(struct lowering *l, struct ir_op *condition, struct value a,
                           struct value b)
{
    struct value *parts = own_parts(l, &a);
    for (int k = 0; k < part_count(a); k++)
        parts[k].op = ir_select(l->f, condition, parts[k].op, part_of(b, k).op);
    return a;
}

// Makes both sides yield `pair`, unless they agree. The first of the pair becomes the merger.
static bool yield_pair(struct lowering *l, const struct node *node, struct ir_op *branch,
                       struct value *pair)
{
    if (pair[0].kind == pair[1].kind && pair[0].op == pair[1].op &&
        pair[0].place == pair[1].place && pair[0].members == pair[1].members) {
        pair[0].is_literal &= pair[1].is_literal;
        pair[0].origins = pair[0].origins == pair[1].origins ? pair[0].origins : NULL;
        return false;
    }
    struct value model = common_model(l, node, pair[0], pair[1]);
    for (int side = 0; side < 2; side++) {
        l->f->cursor = branch->regions[side];
        struct value value = convert_to_model(l, pair[side], model);
        for (int k = 0; k < part_count(value); k++)
            ir_yield(l->f, branch->regions[side], part_of(value, k).op);
    }
    pair[0] = model;
    return true;
}

struct value lower_branch(struct lowering *l, const struct node *node, struct ir_op *condition,
                          lower_side *side, const void *context)
{
    if (ir_is_constant(condition))
        return side(l, !condition->attributes.bits, context);

    int *slots, count = assigned_slots(l, node, node->first_slot, &slots);
    for (int slot = 0; slot < FRAME_FIRST_SYMBOL && node->jumps; slot++)
        ARENA_PUSH(l->arena, slots, count, slot);
    l->steps += count + (node->end_assigned - node->first_assigned) / 16;
    struct merger {
        struct value pair[2];
        bool is_yielded;
    } *mergers =
        ARENA_NEW(l->arena, struct merger, (size_t)count + 1); // the last is the sides' own
    struct value *values = l->frame.values;
    for (int k = 0; k < count; k++)
        mergers[k].pair[1] = values[slots[k]];

    struct ir_op *branch = ir_begin_if(l->f, condition);
    for (int which = 0; which < 2; which++) {
        l->f->cursor = branch->regions[which];
        mergers[count].pair[which] = side(l, which, context);
        for (int k = 0; k < count; k++) {
            struct value before = mergers[k].pair[1];
            mergers[k].pair[which] = values[slots[k]];
            values[slots[k]] = before;
        }
    }
    for (int k = 0; k <= count; k++)
        mergers[k].is_yielded = yield_pair(l, node, branch, mergers[k].pair);
    ir_end(l->f, branch);
    for (int k = 0, result = 0; k <= count; k++) {
        struct value *merged = mergers[k].pair;
        struct value *parts = mergers[k].is_yielded ? own_parts(l, merged) : NULL;
        for (int part = 0; parts && part < part_count(*merged); part++)
            parts[part].op = ir_result(l->f, branch, result++);
        if (k < count)
            values[slots[k]] = mergers[k].pair[0];
    }
    return mergers[count].pair[0];
}
