// Reshapes, slices and joins padded tiles with only the moves that suit powers of two.
//
// Each comes down to moving elements along one axis while keeping their order: rotating them,
// closing the gaps between padded rows, or opening such gaps. A butterfly network does any of those
// in one stage for each bit of an element's index, where every element picks one of the two
// elements that differ from each other in that bit. Tiles here have three axes, and move along the
// middle one.
#include "ir/pad_tiles.h"

// Rows of `width` elements, which in a padded tile start `pitch` apart.
struct rows {
    int32_t width, pitch;
};

int32_t padded_extent(int32_t extent)
{
    return extent <= 1 ? extent : (int32_t)1 << (32 - __builtin_clz((uint32_t)extent - 1));
}

struct ir_type padded_type(struct ir_type real)
{
    for (int k = 0; k < real.rank; k++)
        real.shape[k] = padded_extent(real.shape[k]);
    return real;
}

static int32_t product(const int32_t *extents, int first, int limit)
{
    int32_t elements = 1;
    for (int k = first; k < limit; k++)
        elements *= extents[k];
    return elements;
}

// The tile as [what is left][length][inner].
static struct ir_op *fold(struct ir_function *f, struct ir_op *tile, int32_t length, int32_t inner)
{
    int32_t shape[] = {(int32_t)(ir_element_count(tile->type) / length / inner), length, inner};
    return ir_reshape(f, tile, ir_tile(tile->type.dtype, 3, shape));
}

static struct ir_op *fold_around(struct ir_function *f, struct ir_op *tile, int axis)
{
    struct ir_type type = tile->type;
    return fold(f, tile, type.shape[axis], product(type.shape, axis + 1, type.rank));
}

// Undoes fold_around, given the earlier type.
static struct ir_op *unfold(struct ir_function *f, struct ir_op *tile, struct ir_type type,
                            int axis)
{
    type.shape[axis] = tile->type.shape[1];
    return ir_reshape(f, tile, type);
}

// Each element's place on the middle axis.
static struct ir_op *places(struct ir_function *f, const struct ir_op *tile)
{
    int32_t shape[] = {1, tile->type.shape[1], 1};
    return ir_element_index(f, ir_tile(TG_I32, 3, shape), 1);
}

// Lengthens the middle axis by repeating all of it.
static struct ir_op *repeat(struct ir_function *f, struct ir_op *tile, int32_t length)
{
    int32_t own = tile->type.shape[1], inner = tile->type.shape[2];
    if (own == length)
        return tile;
    struct ir_op *once = fold(f, tile, 1, own * inner);
    struct ir_type many = once->type;
    many.shape[1] = length / own;
    return fold(f, ir_broadcast(f, once, many), length, inner);
}

// One stage: of the two places that differ in the bit `span`, each takes the lower where
// `takes_lower`, else the upper.
static struct ir_op *butterfly(struct ir_function *f, struct ir_op *tile, int32_t span,
                               struct ir_op *takes_lower)
{
    struct ir_op *pairs = fold(f, tile, 2, span * tile->type.shape[2]);
    struct ir_op *halves[2];
    for (int half = 0; half < 2; half++) {
        struct ir_op *both = ir_broadcast(f, ir_slice(f, pairs, 1, half, 1), pairs->type);
        halves[half] = ir_reshape(f, both, tile->type);
    }
    return ir_select(f, takes_lower, halves[0], halves[1]);
}

static struct ir_op *bit_is_clear(struct ir_function *f, struct ir_op *value, int32_t bit)
{
    return ir_binary_with(f, IR_EQ, ir_binary_with(f, IR_AND, value, bit), 0);
}

// Place i takes the element at i + distance, which wraps round.
static struct ir_op *rotate(struct ir_function *f, struct ir_op *tile, int32_t distance)
{
    int32_t length = tile->type.shape[1];
    distance &= length - 1;
    if (distance == 0)
        return tile;
    struct ir_op *source = ir_binary_with(f, IR_ADD, places(f, tile), distance);
    for (int32_t span = distance & -distance; span < length; span *= 2)
        tile = butterfly(f, tile, span, bit_is_clear(f, source, span));
    return tile;
}

// How many real elements come before a place among padded rows.
static struct ir_op *real_elements_before(struct ir_function *f, struct ir_op *place,
                                          struct rows rows)
{
    struct ir_op *row = ir_binary_with(f, IR_SHR, place, __builtin_ctz((uint32_t)rows.pitch));
    struct ir_op *column = ir_binary_with(f, IR_AND, place, rows.pitch - 1);
    return ir_binary(f, IR_ADD, ir_binary_with(f, IR_MUL, row, rows.width),
                     ir_binary_with(f, IR_MIN, column, rows.width));
}

// Between stages, a block of `size` places holds the real elements that it has when the rows are
// padded, each at its dense index modulo the size. Gives the dense index of each place's element.
static struct ir_op *dense_index(struct ir_function *f, struct ir_op *place, int32_t size,
                                 struct rows rows)
{
    struct ir_op *first = real_elements_before(f, ir_binary_with(f, IR_AND, place, -size), rows);
    struct ir_op *later = ir_binary_with(f, IR_AND, ir_binary(f, IR_SUB, place, first), size - 1);
    return ir_binary(f, IR_ADD, first, later);
}

// In blocks that lie within one row, no element has to move below this bit.
static int32_t least_span(struct rows rows)
{
    return rows.width & -rows.width;
}

static struct ir_op *close_gaps(struct ir_function *f, struct ir_op *tile, struct rows rows)
{
    struct ir_op *place = places(f, tile);
    for (int32_t span = least_span(rows); span < tile->type.shape[1]; span *= 2) {
        struct ir_op *block = ir_binary_with(f, IR_AND, place, -2 * span);
        struct ir_op *upper = real_elements_before(f, ir_binary_with(f, IR_ADD, block, span), rows);
        struct ir_op *wanted = dense_index(f, place, 2 * span, rows);
        tile = butterfly(f, tile, span, ir_binary(f, IR_LT, wanted, upper));
    }
    return tile;
}

static struct ir_op *open_gaps(struct ir_function *f, struct ir_op *tile, struct rows rows)
{
    struct ir_op *place = places(f, tile);
    for (int32_t span = tile->type.shape[1] / 2; span >= least_span(rows); span /= 2)
        tile = butterfly(f, tile, span, bit_is_clear(f, dense_index(f, place, span, rows), span));
    return tile;
}

// Makes one padded axis of [count][width], two padded axes with `inner` elements after them.
static struct ir_op *merge_axes(struct ir_function *f, struct ir_op *tile, int32_t count,
                                int32_t width, int32_t inner)
{
    struct rows rows = {width, padded_extent(width)};
    if (count == 1 || rows.width == rows.pitch)
        return tile;
    tile = close_gaps(f, fold(f, tile, padded_extent(count) * rows.pitch, inner), rows);
    return ir_slice(f, tile, 1, 0, padded_extent(count * width));
}

static struct ir_op *split_axis(struct ir_function *f, struct ir_op *tile, int32_t count,
                                int32_t width, int32_t inner)
{
    struct rows rows = {width, padded_extent(width)};
    if (count == 1 || rows.width == rows.pitch)
        return tile;
    tile = fold(f, tile, padded_extent(count * width), inner);
    return open_gaps(f, repeat(f, tile, padded_extent(count) * rows.pitch), rows);
}

// Works from the last axes to the first, in the least groups that have equal counts of elements:
// each group is merged into one axis, then split.
struct ir_op *padded_reshape(struct ir_function *f, struct ir_op *tile, struct ir_type from,
                             struct ir_type to)
{
    struct ir_type result = padded_type(to);
    int from_axis = from.rank, to_axis = to.rank;
    while (from_axis > 0) {
        int to_limit = to_axis;
        int32_t inner = product(result.shape, to_limit, to.rank);
        int32_t merged = from.shape[--from_axis], covered = 1;
        while (merged != covered) {
            if (covered < merged) {
                covered *= to.shape[--to_axis];
            } else {
                tile = merge_axes(f, tile, from.shape[--from_axis], merged, inner);
                merged *= from.shape[from_axis];
            }
        }
        for (int k = to_axis; k < to_limit; k++)
            tile = split_axis(f, tile, to.shape[k], product(to.shape, k + 1, to_limit), inner);
    }
    return ir_reshape(f, tile, result);
}

struct ir_op *padded_slice(struct ir_function *f, struct ir_op *tile, int axis, int start, int size)
{
    int32_t length = padded_extent(size), offset = start % length;
    struct ir_op *first = ir_slice(f, tile, axis, start - offset, length);
    if (offset == 0)
        return first;
    struct ir_op *elements = fold_around(f, first, axis);
    if (offset + size > length) {
        struct ir_op *second = ir_slice(f, tile, axis, start - offset + length, length);
        struct ir_op *wrapped = ir_binary_with(f, IR_LT, places(f, elements), offset);
        elements = ir_select(f, wrapped, fold_around(f, second, axis), elements);
    }
    return unfold(f, rotate(f, elements, offset), first->type, axis);
}

struct ir_op *padded_concat(struct ir_function *f, struct ir_op *a, int a_extent, struct ir_op *b,
                            int b_extent, int axis)
{
    if (a_extent == a->type.shape[axis] && a_extent == b->type.shape[axis])
        return ir_concat(f, a, b, axis);
    int32_t length = padded_extent(a_extent + b_extent);
    struct ir_op *first = repeat(f, fold_around(f, a, axis), length);
    struct ir_op *second = repeat(f, rotate(f, fold_around(f, b, axis), -a_extent), length);
    struct ir_op *is_first = ir_binary_with(f, IR_LT, places(f, first), a_extent);
    return unfold(f, ir_select(f, is_first, first, second), a->type, axis);
}
