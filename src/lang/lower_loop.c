// Loops. A `for` that declares an integer counter, and moves it by a fixed step toward a fixed
// limit, is counted: its counter never wraps. Any other loop is C's.
#include "lang/builtins.h"

#include "ir/facts.h"
#include "ir/induction.h"

struct counting {
    const struct symbol *counter;
    const struct node *limit, *step;
    bool descends, is_inclusive;
};

static bool is_name_of(const struct node *node, const struct symbol *symbol)
{
    return node->kind == NODE_NAME && node->symbol == symbol;
}

static int count_assignments(struct lowering *l, const struct node *loop,
                             const struct symbol *symbol)
{
    int count = 0;
    l->steps += (loop->end_assigned - loop->d->end_assigned) / 64;
    for (int k = loop->d->end_assigned; k < loop->end_assigned; k++)
        count += l->frame.function->assigned[k] == symbol;
    return count;
}

// Whether the expression has no effect, and one value throughout the loop.
static bool is_fixed(struct lowering *l, const struct node *loop, const struct node *node)
{
    if (!node)
        return true;
    lower_leave(l, lower_enter(l, node)); // the search counts against the limit on inlining
    const struct symbol *symbol = node->symbol;
    if (node->kind == NODE_ASSIGN || node->kind == NODE_POINTER ||
        (symbol && symbol->kind == SYMBOL_VARIABLE))
        return false;
    if (symbol && symbol->kind < SYMBOL_CONSTANT) {
        struct value value = l->frame.values[symbol->slot];
        if (value.is_pointer || (value.place && value.place->access.chain != IR_CHAIN_NONE) ||
            (symbol->is_assigned && count_assignments(l, loop, symbol)))
            return false;
    }
    if (symbol &&
        ((symbol->builtin && symbol->builtin->flags & (BUILTIN_EFFECT | BUILTIN_UNSAFE)) ||
         (symbol->function && (symbol->function->variables || symbol->function->reaches_unsafe))))
        return false;
    bool is_extent = symbol && symbol->builtin && symbol->builtin->lower == builtin_extent &&
                     node->count == 2 && node->items[0]->kind == NODE_NAME;
    for (int k = is_extent; k < node->count; k++)
        if (!is_fixed(l, loop, node->items[k]))
            return false;
    return is_fixed(l, loop, node->a) && is_fixed(l, loop, node->b) && is_fixed(l, loop, node->c);
}

static bool match_counting(struct lowering *l, const struct node *loop, struct counting *c)
{
    const struct node *test = loop->a,
                      *move = loop->c && loop->c->count == 1 ? loop->c->items[0] : NULL;
    if (!move || move->kind != NODE_ASSIGN || move->a->kind != NODE_NAME || !test ||
        test->kind != NODE_BINARY || test->operation < OPERATION_LESS ||
        test->operation > OPERATION_GREATER_EQUAL)
        return false;
    c->counter = move->a->symbol;
    if (move->operation == OPERATION_NONE && move->b->kind == NODE_BINARY &&
        is_name_of(move->b->a, c->counter))
        move = move->b;
    bool is_mirrored = is_name_of(test->b, c->counter);
    c->step = move->b;
    c->limit = is_mirrored ? test->a : test->b;
    c->descends = (test->operation >= OPERATION_GREATER) != is_mirrored;
    c->is_inclusive =
        test->operation == OPERATION_LESS_EQUAL || test->operation == OPERATION_GREATER_EQUAL;
    if (c->counter->kind != SYMBOL_LOCAL || c->counter->slot < loop->first_slot ||
        c->counter->is_const)
        return false;
    struct value first = l->frame.values[c->counter->slot];
    return (is_mirrored || is_name_of(test->a, c->counter)) &&
           move->operation == (c->descends ? OPERATION_SUBTRACT : OPERATION_ADD) && first.op &&
           !first.is_pointer && first.op->type.rank == 0 &&
           dtype_in(first.op->type.dtype, DTYPES_INTEGER) &&
           count_assignments(l, loop, c->counter) == 1 && is_fixed(l, loop, c->limit) &&
           is_fixed(l, loop, c->step);
}

// Reverses the order of a type's values, without overflow.
static struct ir_op *mirror(struct ir_function *f, struct ir_op *a)
{
    return ir_binary(f, IR_SUB, ir_integer(f, a->type.dtype, -1), a);
}

// In a type that is wide enough to hold it, or else as near as that type comes.
static struct ir_op *widen(struct ir_function *f, struct ir_op *a, tg_dtype dtype)
{
    return ir_convert(
        f, dtype == TG_I64 && a->type.dtype == TG_U64 ? ir_binary_with(f, IR_MIN, a, INT64_MAX) : a,
        dtype);
}

struct range {
    struct ir_op *first, *limit, *step;
    struct ir_op *runs; // whether there is a first iteration
};

// For a 64-bit counter whose inclusive limit may be its type's last value: counts the distance.
static struct ir_op *begin_distance(struct ir_function *f, const struct counting *c,
                                    const struct range *r, struct value *counter)
{
    struct ir_op *first = ir_convert(f, r->first, TG_U64), *limit = ir_convert(f, r->limit, TG_U64);
    struct ir_op *span =
        ir_binary(f, IR_SUB, c->descends ? first : limit, c->descends ? limit : first);
    struct ir_op *end =
        ir_binary_with(f, IR_ADD, ir_binary_with(f, IR_MIN, span, UINT64_MAX - 1), 1);
    struct ir_op *zero = ir_integer(f, TG_U64, 0),
                 *step = ir_convert(f, ir_binary_with(f, IR_MAX, r->step, 0), TG_U64);
    struct ir_op *loop = ir_begin_for(f, zero, ir_select(f, r->runs, end, zero), step);
    struct ir_op *value =
        ir_binary(f, c->descends ? IR_SUB : IR_ADD, first, loop->regions[0]->arguments[0]);
    *counter = data_value(ir_convert(f, value, r->first->type.dtype));
    return loop;
}

// The IR counts only up, and only to a limit that it does not reach.
static struct ir_op *begin_range(struct ir_function *f, const struct counting *c,
                                 const struct range *r, struct value *counter)
{
    tg_dtype own = r->first->type.dtype;
    struct ir_facts reach = r->limit->facts;
    reach.low -= c->is_inclusive && c->descends;
    reach.high += c->is_inclusive && !c->descends;
    if (tg_dtype_bits(own) == 64 && c->is_inclusive && !facts_fit(reach, own))
        return begin_distance(f, c, r, counter);

    tg_dtype dtype = tg_dtype_bits(own) == 64 || facts_fit(reach, own) ? own : TG_I64;
    struct ir_op *first = ir_convert(f, r->first, dtype), *limit = widen(f, r->limit, dtype);
    if (dtype != own)
        limit = c->descends
                    ? ir_binary_with(f, IR_MAX, limit, dtype_lowest(own) - !c->is_inclusive)
                    : ir_binary_with(f, IR_MIN, limit, dtype_highest(own) + !c->is_inclusive);
    if (c->descends) {
        first = mirror(f, first);
        limit = mirror(f, limit);
    }
    if (c->is_inclusive)
        limit = ir_binary_with(f, IR_ADD,
                               ir_binary_with(f, IR_MIN, limit, dtype_highest(dtype) - 1), 1);
    struct ir_op *loop = ir_begin_for(f, first, limit, ir_convert(f, r->step, dtype));
    struct ir_op *count = loop->regions[0]->arguments[0];
    if (c->descends) { // mirroring hides the counter's divisor
        struct ir_facts multiple = facts_any(dtype);
        multiple.zeros = facts_either(r->first->facts, r->step->facts).zeros;
        count = with_facts(f, mirror(f, count), multiple);
    }
    *counter = data_value(ir_convert(f, count, own));
    return loop;
}

// Begins the counted loop and sets its counter; NULL if C would compare in a way that does not
// count.
static struct ir_op *begin_counted(struct lowering *l, const struct node *node,
                                   const struct counting *c)
{
    struct ir_function *f = l->f;
    struct value *counter = &l->frame.values[c->counter->slot];
    struct value bound = lower_number(l, c->limit);
    tg_dtype own = counter->op->type.dtype, compared = common_type(*counter, bound).dtype;
    if (dtype_is_float(compared) || (!dtype_is_signed(compared) && counter->op->facts.low < 0) ||
        (!dtype_is_signed(compared) && dtype_is_signed(own) && c->descends))
        return NULL;
    struct ir_op *limit = ir_convert(f, scalar_of(l, bound), compared), *first = counter->op;

    // The step is needed only once the loop has run, so its own checks wait for that.
    struct ir_op *runs = ir_binary(f, c->is_inclusive ? IR_LE : IR_LT,
                                   c->descends ? limit : ir_convert(f, first, compared),
                                   c->descends ? ir_convert(f, first, compared) : limit);
    struct ir_op *mask = l->mask;
    l->mask = mask ? ir_binary(f, IR_AND, mask, runs) : runs;
    struct value stride = lower_number(l, c->step);
    l->mask = mask;
    convert_implicitly(
        l,
        (struct value){.kind = VALUE_DATA,
                       .node = node->c->items[0],
                       .op = ir_convert(f, stride.op, common_type(*counter, stride).dtype)},
        own);
    struct ir_op *step = ir_convert(f, scalar_of(l, stride), own);

    return begin_range(f, c, &(struct range){first, limit, step, runs}, counter);
}

// After an iteration's body, unless it left the loop: a for's last clause, or a do-while's test.
static struct value tail_side(struct lowering *l, int side, const void *context)
{
    const struct node *node = context;
    if (side == 1 && node->c)
        lower_statement(l, node->c);
    return data_value(side == 1 && node->is_postfix ? lower_condition(l, node->a)
                                                    : ir_bool(l->f, side == 1));
}

// One iteration of an uncounted loop; gives whether to go on.
static struct value iteration_side(struct lowering *l, int side, const void *context)
{
    const struct node *node = context;
    if (side == 1)
        return data_value(ir_bool(l->f, false));
    lower_statement(l, node->b);
    set_flag(l, FRAME_SKIPPING, false);
    return lower_branch(l, node, l->frame.values[FRAME_LEAVING].op, tail_side, node);
}

static struct ir_op *lower_round(struct lowering *l, const struct node *node, bool is_counted)
{
    if (is_counted) {
        lower_statement(l, node->b);
        return ir_not(l->f, l->frame.values[FRAME_LEAVING].op);
    }
    struct node iteration = *node;
    iteration.first_slot = node->b->first_slot;
    iteration.jumps = node->b->jumps;
    return lower_branch(l, &iteration,
                        node->is_postfix ? ir_bool(l->f, true) : lower_condition(l, node->a),
                        iteration_side, &iteration)
        .op;
}

static struct value carried(struct lowering *l, struct ir_op *loop, struct value value)
{
    struct value *parts = own_parts(l, &value);
    for (int k = 0; k < part_count(value); k++) {
        parts[k].op = ir_carry(l->f, loop, parts[k].op);
        parts[k].origins = NULL;
    }
    return value;
}

void lower_loop(struct lowering *l, const struct node *node)
{
    struct ir_function *f = l->f;
    struct value *values = l->frame.values;
    struct counting counting = {0};
    if (node->d)
        lower_statement(l, node->d);
    struct ir_op *loop =
        match_counting(l, node, &counting) ? begin_counted(l, node, &counting) : NULL;
    bool is_counted = loop != NULL;
    loop = is_counted ? loop : ir_begin_loop(f);

    int *slots, count = assigned_slots(l, is_counted ? node->b : node, node->b->first_slot, &slots);
    l->steps += count + (node->end_assigned - node->first_assigned) / 16;
    for (int k = 0; k < count; k++)
        values[slots[k]] = carried(l, loop, values[slots[k]]);
    l->loops_with_jumps += node->b->jumps != 0;
    ir_yield(f, loop->regions[0], lower_round(l, node, is_counted));
    l->loops_with_jumps -= node->b->jumps != 0;

    // A return ends the loop, so what it sets is never read in a later iteration, and can start as
    // zero.
    for (int slot = FRAME_RESULT; slot <= FRAME_RETURNED && node->jumps; slot++)
        if (values[slot].kind != VALUE_VOID) {
            carried(l, loop, common_model(l, node, values[slot], values[slot]));
            ARENA_PUSH(l->arena, slots, count, slot);
        }
    for (int k = 0; k < count; k++)
        for (int part = 0; part < part_count(values[slots[k]]); part++)
            ir_yield(f, loop->regions[0], part_of(values[slots[k]], part).op);
    ir_end(f, loop);
    for (int k = 0, result = 0; k < count; k++) {
        struct value *parts = own_parts(l, &values[slots[k]]);
        for (int part = 0; part < part_count(values[slots[k]]); part++) {
            parts[part].op = ir_result(f, loop, result++);
            parts[part].origins = NULL;
        }
    }
    values[FRAME_LEAVING] = values[FRAME_SKIPPING] = values[FRAME_RETURNED];
}
