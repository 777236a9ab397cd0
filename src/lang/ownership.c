// The ownership rule: on a cut axis of a `mut`, every element touched lies in the program's piece.
#include "lang/address.h"

#include "ir/facts.h"

static const char *piece_text(struct lowering *l, const struct place_axis *axis)
{
    return axis->piece_text
               ? arena_format(l->arena, "[%s : %s]", axis->start->name, axis->piece_text)
               : arena_format(l->arena, "[%s]", axis->start->name);
}

struct ir_op *piece_offset(struct lowering *l, const struct place *place, int index)
{
    const struct place_axis *axis = &place->axes[index];
    for (const struct origin *origin = axis->index.origins; origin; origin = origin->next)
        if (origin->start == axis->start->index)
            return ir_element_count(axis->index.op->type) == 1
                       ? ir_reshape(l->f, origin->offset, axis->index.op->type)
                       : ir_broadcast(l->f, origin->offset, axis->index.op->type);
    const char *start = axis->start->name;
    source_error(
        l->arena, axis->subscript ? axis->location : l->f->position,
        arena_format(
            l->arena,
            "write `%s`, or `%s + offset` with the offset counted from 0; or make '%s' `atomic`",
            piece_text(l, axis), start, place->name),
        "this subscript may leave the piece that the program owns, and race: on axis %d of '%s' it "
        "must be '%s', "
        "or '%s' plus an offset",
        index, place->name, start, start);
}

enum { USES_ELEMENTS = 1, USES_COUNTER = 2, USES_OTHER = 4 };

// Finds values that `op` surely takes: in some element, or in some iteration of a loop with fixed
// bounds.
static unsigned find_taken(const struct ir_op *op, bool with_counters, wide *low, wide *high,
                           int depth)
{
    *low = op->facts.low;
    *high = op->facts.high;
    if (ir_is_constant(op) || op->opcode == IR_IOTA)
        return op->opcode == IR_IOTA ? USES_ELEMENTS : 0;
    const struct ir_op *loop = op->region->owner;
    if (op->opcode == IR_ARGUMENT && with_counters && loop->opcode == IR_FOR &&
        op->attributes.index == 0) {
        for (int k = 0; k < 3; k++)
            if (!ir_is_constant(loop->operands[k]))
                return USES_OTHER;
        wide limit = ir_integer_value(loop->operands[1]),
             step = ir_integer_value(loop->operands[2]);
        *low = ir_integer_value(loop->operands[0]);
        *high = step > 0 ? limit - 1 - (limit - 1 - *low) % step : *low;
        return step > 0 && *low < limit ? USES_COUNTER : USES_OTHER;
    }
    bool is_sum = op->opcode == IR_ADD || op->opcode == IR_SUB ||
                  (op->opcode == IR_MUL && ir_is_constant(op->operands[1]));
    if (depth > 16 || !(op->opcode == IR_BROADCAST || op->opcode == IR_RESHAPE ||
                        ((is_sum || op->opcode == IR_CONVERT) && facts_never_wraps(op))))
        return USES_OTHER;
    unsigned uses = find_taken(op->operands[0], with_counters, low, high, depth + 1);
    if (!is_sum)
        return uses;
    struct ir_facts parts[2] = {{*low, *high, 0}};
    unsigned more =
        find_taken(op->operands[1], with_counters, &parts[1].low, &parts[1].high, depth + 1);
    struct ir_facts sum = facts_apply(op->opcode, op->type.dtype, op->type.dtype, parts);
    *low = sum.low;
    *high = sum.high;
    return uses & more ? USES_OTHER : uses | more;
}

static bool surely_leaves(const struct lowering *l, const struct ir_op *offset, int32_t room)
{
    if (room < 1 || offset->facts.high < 0 || offset->facts.low >= room)
        return true;
    bool is_straight = l->loops_with_jumps == 0;
    for (const struct ir_region *region = l->f->cursor; region->owner;
         region = region->owner->region)
        is_straight &= region->owner->opcode == IR_FOR;
    wide low, high;
    return !(find_taken(offset, is_straight, &low, &high, 0) & USES_OTHER) &&
           (low < 0 || high >= room);
}

static struct ir_op *check_offset(struct lowering *l, const struct place *place, int index,
                                  struct ir_op *offset, int32_t room, struct ir_op *mask)
{
    const struct place_axis *axis = &place->axes[index];
    const char *message = arena_format(
        l->arena,
        "offset " CHECK_FIRST
        " on axis %d of '%s' leaves the program's piece, %s, whose extent is " CHECK_SECOND,
        index, place->name, piece_text(l, axis));
    struct ir_op *is_inside =
        ir_within(l->f, offset, ir_integer(l->f, offset->type.dtype, wide_max(room, 0)));
    return check_subscript(l, axis, CHECK_PIECE, mask, is_inside,
                           (struct ir_op *[]){offset, ir_integer(l->f, TG_I32, axis->piece_size)},
                           message);
}

struct ir_op *check_piece(struct lowering *l, const struct place *place, int index, int32_t span,
                          struct ir_op *mask, struct ir_op **subscript)
{
    struct ir_function *f = l->f;
    const struct place_axis *axis = &place->axes[index];
    struct ir_op *offset = piece_offset(l, place, index);
    int32_t room = axis->piece_size - span + 1;
    if (!l->unreached && !mask && surely_leaves(l, offset, room))
        source_error(l->arena, axis->location,
                     arena_format(l->arena, "keep it within `%s`, or make the pieces larger",
                                  piece_text(l, axis)),
                     "this access leaves the piece that the program owns, and would race: axis %d "
                     "of '%s' is cut at %s",
                     index, place->name, piece_text(l, axis));
    *subscript = ir_binary(f, IR_ADD, ir_convert(f, axis->piece_start, offset->type.dtype), offset);
    return check_offset(l, place, index, offset, room, mask ? mask : ir_bool(f, true));
}

struct ir_op *check_window_piece(struct lowering *l, const struct place *place, int index,
                                 struct ir_op *position, struct ir_op *mask)
{
    const struct place_axis *axis = &place->axes[index];
    if (!axis->is_moved)
        piece_offset(l, place, index);
    struct ir_op *offset = ir_binary(l->f, IR_SUB, exact_index(l->f, position),
                                     ir_convert(l->f, axis->piece_start, TG_I64));
    return check_offset(l, place, index, offset, axis->piece_size, mask);
}
