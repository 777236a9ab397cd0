// Each step of the search clamps the offset that it reads between the two that bound it. All
// programs walk the same tree, so they agree on one ascending list, even if the offsets are not.
// Some program comes to each offset, and fails if it had to clamp it.
#include "lang/segments.h"

#include "lang/address.h"

enum { LOW, HIGH, LOW_OFFSET, HIGH_OFFSET, BAD_PLACE, STATE_COUNT }; // each an i32

static struct ir_op *read_offset(struct ir_function *f, const struct place *offsets,
                                 struct ir_op *index, struct ir_op *mask)
{
    struct ir_op *place =
        ir_binary(f, IR_MUL, ir_convert(f, index, TG_I64), offsets->axes[0].stride);
    return ir_elements_access(f, IR_GATHER, offsets->access, offsets->base, place, mask,
                              ir_integer(f, offsets->dtype, 0));
}

// The offset at `index`, clamped between the state's two. Notes the place if that changes it.
static struct ir_op *clamped_offset(struct ir_function *f, const struct place *offsets,
                                    struct ir_op *index, struct ir_op **state)
{
    struct ir_op *read = read_offset(f, offsets, index, ir_bool(f, true));
    read = dtype_highest(offsets->dtype) > INT32_MAX ? exact_index(f, read)
                                                     : ir_convert(f, read, TG_I32);
    struct ir_op *offset =
        ir_binary(f, IR_MAX, read, ir_convert(f, state[LOW_OFFSET], read->type.dtype));
    offset = ir_binary(f, IR_MIN, offset, ir_convert(f, state[HIGH_OFFSET], read->type.dtype));
    state[BAD_PLACE] = ir_select(f, ir_binary(f, IR_EQ, offset, read), state[BAD_PLACE], index);
    return ir_convert(f, offset, TG_I32);
}

// The launch sees to it that this fits an i32.
static struct ir_op *first_program(struct ir_function *f, struct ir_op *segment,
                                   struct ir_op *offset, int32_t size)
{
    struct ir_op *before = ir_binary_with(f, IR_DIV, ir_convert(f, offset, TG_U32), size);
    return ir_binary(f, IR_ADD, ir_convert(f, before, TG_I32), segment);
}

// Halves the range of segments until one is left.
static void search(struct ir_function *f, const struct place *offsets, int32_t size,
                   struct ir_op *id, struct ir_op **state)
{
    struct ir_op *loop = ir_begin_loop(f);
    for (int k = 0; k < STATE_COUNT; k++)
        state[k] = ir_carry(f, loop, state[k]);
    struct ir_op *half =
        ir_binary_with(f, IR_SHR, ir_binary(f, IR_SUB, state[HIGH], state[LOW]), 1);
    struct ir_op *middle = ir_binary(f, IR_ADD, state[LOW], half);
    struct ir_op *offset = clamped_offset(f, offsets, middle, state);
    struct ir_op *is_later = ir_binary(f, IR_LE, first_program(f, middle, offset, size), id);
    state[LOW] = ir_select(f, is_later, middle, state[LOW]);
    state[LOW_OFFSET] = ir_select(f, is_later, offset, state[LOW_OFFSET]);
    state[HIGH] = ir_select(f, is_later, state[HIGH], middle);
    state[HIGH_OFFSET] = ir_select(f, is_later, state[HIGH_OFFSET], offset);
    ir_yield(f, f->cursor,
             ir_binary(f, IR_LT, ir_binary_with(f, IR_ADD, state[LOW], 1), state[HIGH]));
    for (int k = 0; k < STATE_COUNT; k++)
        ir_yield(f, f->cursor, state[k]);
    ir_end(f, loop);
    for (int k = 0; k < STATE_COUNT; k++)
        state[k] = ir_result(f, loop, k);
}

static struct ir_op *check_offsets(struct lowering *l, const struct formal_axis *cut,
                                   const struct place *offsets, const struct place *tensor,
                                   int axis, struct ir_op *bad_place)
{
    struct ir_function *f = l->f;
    struct ir_op *is_good = ir_binary_with(f, IR_LT, bad_place, 0);
    struct ir_op *value = read_offset(f, offsets, bad_place, ir_not(f, is_good));
    const char *message = arena_format(l->arena,
                                       "the offsets '%s' must ascend within axis %d of '%s', but "
                                       "are out of order or outside it at "
                                       "element " CHECK_FIRST ", which is " CHECK_SECOND,
                                       offsets->name, axis, tensor->name);
    lower_check(l, lower_location(l, cut->offsets->location), CHECK_PIECE, is_good, bad_place,
                value, message);
    return is_good;
}

struct segment find_segment(struct lowering *l, const struct formal_axis *cut,
                            const struct place *tensor, int axis, int32_t size, struct ir_op *id)
{
    struct ir_function *f = l->f;
    const struct place *offsets = l->frame.values[cut->offsets->symbol->slot].place;
    if (!dtype_in(offsets->dtype, DTYPES_INTEGER))
        lower_error(l, cut->offsets, "make them `int`", "the offsets '%s' are %s, not integers",
                    offsets->name, tg_dtype_name(offsets->dtype));
    if (dtype_in(tensor->dtype, DTYPES_PACKED) && axis == tensor->rank - 1)
        lower_error(l, cut->offsets, "make it u8, and pack",
                    "segments cannot cut the last axis of the 4-bit tensor '%s'", tensor->name);

    // With no segment there is no program, so there are at least two offsets.
    struct ir_op *zero = ir_integer(f, TG_I32, 0), *extent = tensor->axes[axis].extent;
    struct ir_op *count = ir_binary_with(f, IR_SUB, offsets->axes[0].extent, 1);
    struct ir_op *state[STATE_COUNT] = {zero, count, zero, extent, ir_integer(f, TG_I32, -1)};
    state[LOW_OFFSET] = clamped_offset(f, offsets, zero, state);
    state[HIGH_OFFSET] = clamped_offset(f, offsets, count, state);
    search(f, offsets, size, id, state);
    struct ir_op *is_good = check_offsets(l, cut, offsets, tensor, axis, state[BAD_PLACE]);

    struct ir_op *piece =
        ir_binary(f, IR_SUB, id, first_program(f, state[LOW], state[LOW_OFFSET], size));
    struct ir_op *start = ir_binary_with(f, IR_MUL, ir_convert(f, piece, TG_I64), size);
    start = ir_binary(f, IR_ADD, start, ir_convert(f, state[LOW_OFFSET], TG_I64));
    struct ir_op *has_piece = ir_binary(f, IR_AND, is_good, ir_binary(f, IR_LE, zero, piece));
    has_piece = ir_binary(f, IR_AND, has_piece,
                          ir_binary(f, IR_LT, start, ir_convert(f, state[HIGH_OFFSET], TG_I64)));
    struct ir_facts places = {0, INT32_MAX - size, 0};
    struct segment segment = {.number =
                                  ir_known(f, state[LOW], (struct ir_facts){0, INT32_MAX - 2, 0})};
    segment.start =
        ir_known(f, ir_select(f, has_piece, ir_convert(f, start, TG_I32), zero), places);
    segment.end = ir_known(f, ir_select(f, has_piece, state[HIGH_OFFSET], zero), places);
    ir_assume(f, ir_binary(f, IR_LT, segment.number, count));
    ir_assume(f, ir_binary(f, IR_LE, segment.end, extent));
    return segment;
}
