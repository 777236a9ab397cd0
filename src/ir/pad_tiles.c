// Rounds every tile's extents up to powers of two.
//
// Most ops run on the padding elements as on any others, since every op is total. This file keeps
// those elements from mattering: to memory, to a reduction, to a product's K and to the facts. A
// scan needs nothing, as padding comes after the real elements; nor do pack and unpack, as widths
// are powers of two.
#include "ir/pad_tiles.h"
#include "ir/passes.h"
#include "ir/rewrite.h"

#include <string.h>

enum { MAX_PADDED_ELEMENTS = 1 << 24, ALL_AXES = (1 << TG_MAX_RANK) - 1 };

struct padding {
    bool keeps_lengths;
    bool *
        is_zero; // by the id of an old value: all its padding elements are known to have no bit set
};

static bool is_padded(struct ir_type real)
{
    return !ir_same_shape(real, padded_type(real));
}

// Which elements of the padded tile are real on all of `axes`; it broadcasts to that tile.
static struct ir_op *real_elements(struct ir_function *f, struct ir_type real, unsigned axes)
{
    struct ir_op *mask = ir_bool(f, true);
    for (int k = 0; k < real.rank; k++) {
        if (!(axes >> k & 1) || padded_extent(real.shape[k]) == real.shape[k])
            continue;
        struct ir_type line = real;
        for (int other = 0; other < real.rank; other++)
            line.shape[other] = other == k ? padded_extent(real.shape[k]) : 1;
        struct ir_op *inside =
            ir_binary_with(f, IR_LT, ir_element_index(f, line, k), real.shape[k]);
        mask = ir_binary(f, IR_AND, mask, inside);
    }
    return mask;
}

// The padded value, with `bits` in the elements that are padding on `axis`.
static struct ir_op *fill_axis(struct ir_rewriter *rewriter, const struct ir_op *old, int axis,
                               uint64_t bits)
{
    struct ir_function *f = rewriter->f;
    const struct padding *padding = rewriter->context;
    struct ir_op *value = ir_mapped(rewriter, old);
    if (value->type.shape[axis] == old->type.shape[axis] || (!bits && padding->is_zero[old->id]))
        return value;
    return ir_select(f, real_elements(f, old->type, 1U << axis), value,
                     ir_constant(f, ir_scalar(old->type.dtype), bits));
}

static struct ir_op **mapped_operands(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_op **operands = ARENA_NEW(rewriter->f->arena, struct ir_op *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = ir_mapped(rewriter, old->operands[i]);
    return operands;
}

static struct ir_op *copy_with_lengths(struct ir_rewriter *rewriter, const struct ir_op *old,
                                       struct ir_op *const *operands, const int32_t *lengths)
{
    struct ir_op copy = *old;
    memcpy(copy.attributes.axes, lengths, sizeof copy.attributes.axes);
    return ir_copy_with(rewriter, &copy, operands);
}

// The lesser of an extent and the end of a section, which may be negative or overflow.
static struct ir_op *clip_extent(struct ir_function *f, struct ir_op *extent, struct ir_op *start,
                                 int32_t size)
{
    tg_dtype dtype = start->facts.high + size <= INT32_MAX ? TG_I32 : TG_I64;
    struct ir_op *end = ir_binary_with(f, IR_ADD, ir_convert(f, start, dtype), size);
    if (start->facts.low + size < 0)
        end = ir_binary_with(f, IR_MAX, end, 0);
    return ir_convert(f, ir_binary(f, IR_MIN, ir_convert(f, extent, dtype), end), TG_I32);
}

// Ends the view where the real section does, so that padding elements are outside it.
static struct ir_op *pad_section(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_function *f = rewriter->f;
    struct ir_type real = old->opcode == IR_LOAD ? old->type : old->operands[1]->type;
    if (!is_padded(real))
        return ir_copy(rewriter, old);
    struct ir_op **operands = mapped_operands(rewriter, old);
    if (((const struct padding *)rewriter->context)->keeps_lengths)
        return copy_with_lengths(rewriter, old, operands, real.shape);
    struct ir_op *const *view = operands[0]->operands;
    struct ir_op *extents[TG_MAX_RANK];
    for (int k = 0; k < real.rank; k++) {
        extents[k] = view[2 + k];
        if (padded_extent(real.shape[k]) != real.shape[k])
            extents[k] = clip_extent(f, extents[k], operands[2 + k], real.shape[k]);
    }
    operands[0] =
        ir_view(f, real.dtype, real.rank, view[0], view[1], extents, view + 2 + real.rank);
    return ir_copy_with(rewriter, old, operands);
}

static struct ir_op *pad_elements_access(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_op **operands = mapped_operands(rewriter, old);
    struct ir_op *real = real_elements(rewriter->f, old->operands[2]->type, ALL_AXES);
    operands[2] = ir_binary(rewriter->f, IR_AND, operands[2], real);
    return ir_copy_with(rewriter, old, operands);
}

// For a check or an assumption, which must hold in the padding too.
static struct ir_op *pad_condition(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_function *f = rewriter->f;
    struct ir_op **operands = mapped_operands(rewriter, old);
    struct ir_op *real = real_elements(f, old->operands[0]->type, ALL_AXES);
    operands[0] = ir_binary(f, IR_OR, operands[0], ir_not(f, real));
    return ir_copy_with(rewriter, old, operands);
}

static struct ir_op *pad_reduce(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    const struct ir_op *source = old->operands[0];
    struct ir_op *unfilled = ir_mapped(rewriter, source);
    rewriter->values[source->id] =
        fill_axis(rewriter, source, old->attributes.index, old->attributes.bits);
    struct ir_op *result = ir_copy(rewriter, old);
    rewriter->values[source->id] = unfilled;
    return result;
}

// Zeros on one side would not do, as the other may hold a NaN; so may a scale.
static struct ir_op *pad_product(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_op **operands = mapped_operands(rewriter, old);
    for (int side = 0; side < 2; side++) {
        int axis = old->type.rank - 1 - side;
        operands[side] = fill_axis(rewriter, old->operands[side], axis, 0);
        if (old->opcode == IR_MMA_SCALED) {
            const struct ir_op *scales = old->operands[3 + side];
            uint64_t one = dtype_encode(scales->type.dtype, 1);
            operands[3 + side] = fill_axis(rewriter, scales, axis, one);
        }
    }
    if (!((const struct padding *)rewriter->context)->keeps_lengths)
        return ir_copy_with(rewriter, old, operands);
    int last = old->type.rank - 1;
    const int32_t lengths[TG_MAX_RANK] = {old->type.shape[last - 1], old->type.shape[last],
                                          old->operands[0]->type.shape[last]};
    return copy_with_lengths(rewriter, old, operands, lengths);
}

static bool is_legal_slice(const struct ir_op *op)
{
    for (int k = 0; k < op->type.rank; k++)
        if (op->attributes.axes[k] % padded_extent(op->type.shape[k]) != 0)
            return false;
    return true;
}

static struct ir_op *pad_slice(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    if (is_legal_slice(old))
        return ir_copy(rewriter, old);
    struct ir_op *tile = ir_mapped(rewriter, old->operands[0]);
    for (int k = 0; k < old->type.rank; k++)
        if (old->type.shape[k] != old->operands[0]->type.shape[k])
            tile = padded_slice(rewriter->f, tile, k, old->attributes.axes[k], old->type.shape[k]);
    return tile;
}

// A padded tile of that type that has the old value's elements from `start` on, if no element need
// move for that: as when one index of a tile is assigned, and the rest are slices of it. Else NULL.
static struct ir_op *in_place(struct ir_rewriter *rewriter, const struct ir_op *old, int axis,
                              int start, struct ir_type whole, int depth)
{
    struct ir_function *f = rewriter->f;
    const struct ir_op *first = old->operand_count ? old->operands[0] : NULL;
    if (old->opcode == IR_SLICE && old->attributes.axes[axis] == start &&
        ir_same_type(first->type, whole))
        return ir_mapped(rewriter, first);
    if (old->type.shape[axis] == 1)
        return ir_broadcast(f, ir_mapped(rewriter, old), padded_type(whole));
    if (old->opcode != IR_CONCAT || old->attributes.index != axis || !depth)
        return NULL;
    int middle = start + first->type.shape[axis];
    struct ir_op *a = in_place(rewriter, first, axis, start, whole, depth - 1);
    struct ir_op *b = in_place(rewriter, old->operands[1], axis, middle, whole, depth - 1);
    if (!a || !b)
        return NULL;
    struct ir_type line = whole;
    for (int k = 0; k < line.rank; k++)
        line.shape[k] = k == axis ? padded_extent(whole.shape[k]) : 1;
    return ir_select(f, ir_binary_with(f, IR_LT, ir_element_index(f, line, axis), middle), a, b);
}

static struct ir_op *pad_concat(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    const struct ir_op *a = old->operands[0], *b = old->operands[1];
    int axis = old->attributes.index;
    struct ir_op *selected = in_place(rewriter, old, axis, 0, old->type, 2);
    return selected ? selected
                    : padded_concat(rewriter->f, ir_mapped(rewriter, a), a->type.shape[axis],
                                    ir_mapped(rewriter, b), b->type.shape[axis], axis);
}

static bool same_but_for_unit_axes(struct ir_type a, struct ir_type b)
{
    int j = 0; // the shapes have equal counts of elements, so b never runs out
    for (int i = 0; i < a.rank; i++) {
        if (a.shape[i] == 1)
            continue;
        while (b.shape[j] == 1)
            j++;
        if (b.shape[j++] != a.shape[i])
            return false;
    }
    return true;
}

static bool is_zero_constant(const struct ir_op *op)
{
    return op->opcode == IR_CONSTANT && op->attributes.bits == 0;
}

// Follows the way from a load to a product, where a select would cost several times the product.
static bool has_zero_padding(const struct padding *padding, const struct ir_op *old)
{
    switch (old->opcode) {
    case IR_CONSTANT:
        return is_zero_constant(old);
    case IR_LOAD:
        return is_zero_constant(old->operands[1]);
    case IR_GATHER:
        return is_zero_constant(old->operands[3]);
    case IR_CONVERT:
        return padding->is_zero[old->operands[0]->id] &&
               dtype_convert(old->operands[0]->type.dtype, old->type.dtype, 0) == 0;
    case IR_RESHAPE:
        return padding->is_zero[old->operands[0]->id] &&
               same_but_for_unit_axes(old->operands[0]->type, old->type);
    case IR_BITCAST:
    case IR_PERMUTE:
    case IR_PACK:
    case IR_UNPACK:
        return padding->is_zero[old->operands[0]->id];
    default:
        return false;
    }
}

static struct ir_op *pad_op(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    switch (old->opcode) {
    case IR_KNOWN: // its facts are of the real elements only
        return is_padded(old->type) ? ir_mapped(rewriter, old->operands[0])
                                    : ir_copy(rewriter, old);
    case IR_RESHAPE:
        return padded_reshape(rewriter->f, ir_mapped(rewriter, old->operands[0]),
                              old->operands[0]->type, old->type);
    case IR_SLICE:
        return pad_slice(rewriter, old);
    case IR_CONCAT:
        return pad_concat(rewriter, old);
    case IR_REDUCE:
        return pad_reduce(rewriter, old);
    case IR_MMA:
    case IR_MMA_SCALED:
        return pad_product(rewriter, old);
    case IR_LOAD:
    case IR_STORE:
        return pad_section(rewriter, old);
    case IR_GATHER:
    case IR_SCATTER:
    case IR_ATOMIC:
        return pad_elements_access(rewriter, old);
    case IR_CHECK:
    case IR_ASSUME:
        return pad_condition(rewriter, old);
    case IR_PRINT:
        padded_print(rewriter->f, old, mapped_operands(rewriter, old), false);
        return NULL;
    default:
        return ir_copy(rewriter, old);
    }
}

// Whether the op gives or takes a padded tile, or moves elements in a way that is not allowed.
static bool needs_padding(const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (is_padded(op->operands[i]->type))
            return true;
    return is_padded(op->type) || (op->opcode == IR_SLICE && !is_legal_slice(op));
}

static struct ir_op *rewrite(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    if (!needs_padding(old))
        return ir_copy(rewriter, old);
    struct arena *arena = rewriter->f->arena;
    if (ir_element_count(padded_type(old->type)) > MAX_PADDED_ELEMENTS)
        source_error(arena, old->location, "use a smaller tile, or extents that are powers of two",
                     "on a GPU, the tile %s takes the room of %s, past the limit of %d elements",
                     ir_type_text(arena, old->type), ir_type_text(arena, padded_type(old->type)),
                     MAX_PADDED_ELEMENTS);
    struct padding *padding = rewriter->context;
    padding->is_zero[old->id] = has_zero_padding(padding, old);
    return pad_op(rewriter, old);
}

static struct ir_type retype(struct ir_rewriter *rewriter, struct ir_type type)
{
    (void)rewriter;
    return padded_type(type);
}

static void survey(struct ir_op *op, void *is_needed)
{
    *(bool *)is_needed |= needs_padding(op);
}

struct ir_function *ir_pad_tiles(const struct ir_function *f, bool keeps_lengths)
{
    bool is_needed = false;
    ir_walk(f->body, survey, &is_needed);
    if (!is_needed)
        return (struct ir_function *)f;
    struct padding padding = {keeps_lengths, ARENA_NEW(f->arena, bool, f->op_count)};
    struct ir_rewriter rewriter = {.rewrite = rewrite, .retype = retype, .context = &padding};
    return ir_rewrite(&rewriter, f);
}
