// Fits take and put to a back end that lacks any_extents.
//
// One that can index a row gets that form. Otherwise each index is compared with each place, and a
// reduce picks or sums the matches, so the work grows with the product of their counts. A loop over
// chunks bounds the size of the comparison.
#include "ir/pad_tiles.h"
#include "ir/passes.h"
#include "ir/rewrite.h"

enum { MOST_COMPARED = 1 << 13 }; // at once, unless one chunk of a single place has more

enum { FEW = 4 }; // so few indices or places cost less to compare than to pass through memory

// All tiles here are [outer][place][index][inner], with extent 1 where they lack an axis.
enum { PLACE = 1, INDEX = 2 };

static struct ir_op *lay_along(struct ir_function *f, struct ir_op *tile, int axis, int along)
{
    struct ir_type type = {tile->type.dtype, 4, {1, 1, 1, 1}};
    for (int k = 0; k < tile->type.rank; k++)
        type.shape[k < axis ? 0 : k > axis ? 3 : along] *= tile->type.shape[k];
    return ir_reshape(f, tile, type);
}

static struct ir_op *places_along(struct ir_function *f, int32_t count, int along)
{
    return lay_along(f, ir_element_index(f, ir_tile(TG_I32, 1, &count), 0), 0, along);
}

// Along an axis, the one element where `is_chosen`, or zero if there is none.
static struct ir_op *pick(struct ir_function *f, struct ir_op *tile, struct ir_op *is_chosen,
                          int axis)
{
    tg_dtype dtype = tile->type.dtype;
    tg_dtype held = dtype == TG_BOOL ? dtype : dtype_integer(tg_dtype_bits(dtype), false);
    struct ir_op *bits = dtype == held ? tile : ir_bitcast(f, tile, held);
    bits = ir_combine(f, IR_REDUCE, ir_select(f, is_chosen, bits, ir_integer(f, held, 0)), axis,
                      IR_OR);
    return dtype == held ? bits : ir_bitcast(f, bits, dtype);
}

// A loop over the chunks of one axis, which carries one tile.
struct chunks {
    int axis;
    int32_t count, size;
    struct ir_op *loop; // NULL for one chunk
    struct ir_op *number, *carried;
};

static struct chunks begin_chunks(struct ir_function *f, int axis, int32_t extent,
                                  struct ir_op *initial)
{
    int32_t whole = padded_extent(extent);
    struct chunks c = {axis, 1, whole, NULL, ir_integer(f, TG_I32, 0), initial};
    while (c.size > 1 && c.size * ir_element_count(padded_type(initial->type)) > MOST_COMPARED)
        c.size /= 2;
    c.count = (extent + c.size - 1) / c.size;
    if (c.count == 1) {
        c.size = extent;
        return c;
    }
    c.loop = ir_begin_for(f, c.number, ir_integer(f, TG_I32, c.count), ir_integer(f, TG_I32, 1));
    c.number = f->cursor->arguments[0];
    c.carried = ir_carry(f, c.loop, initial);
    return c;
}

// The current chunk of a tile, with zeros past its end.
static struct ir_op *chunk_of(struct ir_function *f, const struct chunks *c, struct ir_op *tile)
{
    struct ir_type chunk = tile->type, rest = tile->type;
    if (!c->loop)
        return tile;
    chunk.shape[c->axis] = c->size;
    rest.shape[c->axis] = c->count * c->size - rest.shape[c->axis];
    if (rest.shape[c->axis])
        tile = ir_concat(f, tile, ir_constant(f, rest, 0), c->axis);
    if (ir_is_constant(tile))
        return ir_constant(f, chunk, tile->attributes.bits);
    struct ir_type all = {chunk.dtype, 4, {chunk.shape[0], c->count, c->size, chunk.shape[3]}};
    struct ir_op *is_current = ir_binary(f, IR_EQ, places_along(f, c->count, 1), c->number);
    return ir_reshape(f, pick(f, ir_reshape(f, tile, all), is_current, 1), chunk);
}

static struct ir_op *end_chunks(struct ir_function *f, const struct chunks *c, struct ir_op *next)
{
    if (!c->loop)
        return next;
    ir_yield(f, f->cursor, ir_bool(f, true));
    ir_yield(f, f->cursor, next);
    ir_end(f, c->loop);
    return ir_result(f, c->loop, 0);
}

static struct ir_op *take(struct ir_function *f, struct ir_op *tile, struct ir_op *indices)
{
    struct ir_type type = tile->type;
    type.shape[PLACE] = 1;
    type.shape[INDEX] = indices->type.shape[INDEX];
    struct chunks c = begin_chunks(f, PLACE, tile->type.shape[PLACE], ir_constant(f, type, 0));
    struct ir_op *own = ir_binary(f, IR_SUB, indices, ir_binary_with(f, IR_MUL, c.number, c.size));
    struct ir_op *matches = ir_binary(f, IR_EQ, own, places_along(f, c.size, PLACE));
    struct ir_op *found = pick(f, chunk_of(f, &c, tile), matches, PLACE);
    if (c.loop)
        found = ir_select(f, ir_within(f, own, ir_integer(f, TG_I32, c.size)), found, c.carried);
    return end_chunks(f, &c, found);
}

static struct ir_op *put(struct ir_function *f, enum ir_put kind, struct ir_op *const *operands)
{
    struct ir_op *tile = operands[0];
    struct chunks c = begin_chunks(f, INDEX, operands[1]->type.shape[INDEX], tile);
    struct ir_op *matches = ir_binary(f, IR_EQ, chunk_of(f, &c, operands[1]),
                                      places_along(f, tile->type.shape[PLACE], PLACE));
    struct ir_op *values = chunk_of(f, &c, operands[2]), *zero = ir_real(f, tile->type.dtype, 0);
    matches = ir_binary(f, IR_AND, matches, chunk_of(f, &c, operands[3]));
    struct ir_op *next;
    if (kind == IR_PUT_ADD) {
        next = ir_combine(f, IR_REDUCE, ir_select(f, matches, values, zero), INDEX, IR_ADD);
        next = ir_binary(f, IR_ADD, c.carried, next);
        if (!dtype_is_float(tile->type.dtype)) // adding 0 would change -0
            return end_chunks(f, &c, next);
    } else {
        struct ir_op *numbers = places_along(f, c.size, INDEX);
        struct ir_op *last = ir_combine(
            f, IR_REDUCE, ir_select(f, matches, numbers, ir_integer(f, TG_I32, 0)), INDEX, IR_MAX);
        next = pick(f, values, ir_binary(f, IR_EQ, numbers, last), INDEX);
    }
    struct ir_op *is_hit = ir_combine(f, IR_REDUCE, matches, INDEX, IR_OR);
    return end_chunks(f, &c, ir_select(f, is_hit, next, c.carried));
}

// The tile as one row, with zeros that bring each of its extents to a power of two.
static struct ir_op *padded_row(struct ir_function *f, struct ir_op *tile)
{
    for (int axis = 0; axis < tile->type.rank; axis++) {
        struct ir_type rest = tile->type;
        if ((rest.shape[axis] = padded_extent(rest.shape[axis]) - rest.shape[axis]))
            tile = ir_concat(f, tile, ir_constant(f, rest, 0), axis);
    }
    return ir_reshape(f, tile,
                      ir_tile(TG_I32, 1, (int32_t[]){(int32_t)ir_element_count(tile->type)}));
}

static struct ir_op *from_padded_row(struct ir_function *f, struct ir_op *row, struct ir_type type)
{
    struct ir_op *tile = ir_reshape(f, row, padded_type(type));
    for (int axis = 0; axis < type.rank; axis++)
        tile = ir_slice(f, tile, axis, 0, type.shape[axis]);
    return tile;
}

// For each element of `part`, its place in the tile's padded row; or -1, where `mask` is false too.
static struct ir_op *places_in_row(struct ir_function *f, struct ir_type tile, struct ir_type part,
                                   struct ir_op *indices, struct ir_op *mask)
{
    struct ir_type padded = padded_type(part), line = {TG_I32, 4, {1, 1, padded.shape[INDEX], 1}};
    indices = ir_reshape(f, padded_row(f, indices), line);
    struct ir_op *is_inside = ir_within(f, indices, ir_integer(f, TG_I32, tile.shape[PLACE]));
    if (mask)
        is_inside = ir_binary(f, IR_AND, is_inside, ir_reshape(f, padded_row(f, mask), padded));
    struct ir_op *places =
        ir_binary_with(f, IR_MUL, ir_element_index(f, padded, 0), padded_extent(tile.shape[PLACE]));
    places = ir_binary_with(f, IR_MUL, ir_binary(f, IR_ADD, places, indices), padded.shape[3]);
    places = ir_binary(f, IR_ADD, places, ir_element_index(f, padded, 3));
    return padded_row(f, ir_select(f, is_inside, places, ir_integer(f, TG_I32, -1)));
}

// What a put adds in.
static tg_dtype word_type(const struct ir_op *op)
{
    bool adds = op->opcode == IR_PUT && op->attributes.bits == IR_PUT_ADD;
    return adds && dtype_size(op->type.dtype) < 4 ? TG_U32 : op->type.dtype;
}

static struct ir_op *in_one_row(struct ir_function *f, const struct ir_op *old,
                                struct ir_op *const *operands)
{
    struct ir_type tile = operands[0]->type, part = tile;
    part.shape[PLACE] = 1;
    part.shape[INDEX] = operands[1]->type.shape[INDEX];
    struct ir_op *places = places_in_row(f, tile, part, operands[1], operands[3]);
    struct ir_op *row = padded_row(f, ir_convert(f, operands[0], word_type(old)));
    if (old->opcode == IR_TAKE)
        return from_padded_row(f, ir_take(f, row, 0, places), part);
    struct ir_op *values = padded_row(f, ir_convert(f, operands[2], word_type(old)));
    row = ir_put(f, (enum ir_put)old->attributes.bits, row, 0, places, values, ir_bool(f, true));
    return ir_convert(f, from_padded_row(f, row, tile), tile.dtype);
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    if (old->opcode != IR_TAKE && old->opcode != IR_PUT)
        return ir_copy(r, old);
    struct ir_function *f = r->f;
    struct ir_op *operands[4] = {0};
    for (int k = 0; k < (old->opcode == IR_TAKE ? 2 : 4); k++)
        operands[k] = lay_along(f, ir_mapped(r, old->operands[k]),
                                k == 1 ? 0 : old->attributes.index, k == 0 ? PLACE : INDEX);
    const struct ir_traits *traits = r->context;
    int64_t bytes = ir_element_count(padded_type(operands[0]->type)) * dtype_size(word_type(old));
    bool is_indexed = bytes <= traits->indexed_bytes && operands[0]->type.shape[PLACE] > FEW &&
                      operands[1]->type.shape[INDEX] > FEW;
    struct ir_op *result = is_indexed ? in_one_row(f, old, operands)
                           : old->opcode == IR_TAKE
                               ? take(f, operands[0], operands[1])
                               : put(f, (enum ir_put)old->attributes.bits, operands);
    return ir_reshape(f, result, old->type);
}

static void survey(struct ir_op *op, void *is_needed)
{
    *(bool *)is_needed |= op->opcode == IR_TAKE || op->opcode == IR_PUT;
}

struct ir_function *ir_expand_subscripts(const struct ir_function *f,
                                         const struct ir_traits *traits)
{
    bool is_needed = false;
    ir_walk(f->body, survey, &is_needed);
    return is_needed
               ? ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = (void *)traits}, f)
               : (struct ir_function *)f;
}
