// Numbers the programs in one line, and gives each block its place in it.
//
// The last grid axis varies fastest, so that neighbours share inputs in the cache. A block runs one
// program, or, when it is persistent or the grid is too large, every block_count-th.
#include "base/image.h"
#include "ir/passes.h"
#include "ir/rewrite.h"

static struct ir_op *count_on(struct ir_function *f, int axis, tg_dtype dtype)
{
    struct ir_facts positive = {1, INT32_MAX, 0};
    return ir_convert(f, ir_leaf(f, IR_PARAMETER, TG_I32, SLOT_GRID + axis, &positive), dtype);
}

// Takes the remainder by `count` off `*number`.
static struct ir_op *take_digit(struct ir_function *f, struct ir_op **number, struct ir_op *count)
{
    struct ir_op *digit = ir_binary(f, IR_REM, *number, count);
    *number = ir_binary(f, IR_DIV, *number, count);
    return digit;
}

// Where rows run longest first, a band of them is merged into one such order. With a few waves of
// programs in it, the short ones at its end fill the gaps that the long ones leave.
static struct ir_op *band_height(struct ir_function *f, struct ir_op *columns)
{
    enum { PROGRAMS = 512, LEAST_ROWS = 4 };
    tg_dtype dtype = columns->type.dtype;
    if (f->plan->hints[HINT_BAND])
        return ir_integer(f, dtype, f->plan->hints[HINT_BAND]);
    return ir_binary_with(f, IR_MAX, ir_binary(f, IR_DIV, ir_integer(f, dtype, PROGRAMS), columns),
                          LEAST_ROWS);
}

// Goes down each column of a band of rows before the next column, and through bands in turn.
// `band` may be NULL, for the usual height.
static void place_in_bands(struct ir_function *f, struct ir_op *number, struct ir_op *band,
                           int row_axis, struct ir_op **ids)
{
    tg_dtype dtype = number->type.dtype;
    struct ir_op *rows = count_on(f, row_axis, dtype), *columns = count_on(f, row_axis + 1, dtype);
    band = ir_binary(f, IR_MIN, rows, band ? band : band_height(f, columns));
    struct ir_op *within = take_digit(f, &number, ir_binary(f, IR_MUL, band, columns));
    struct ir_op *top = ir_binary(f, IR_MUL, number, band);
    struct ir_op *height = ir_binary(f, IR_MIN, band, ir_binary(f, IR_SUB, rows, top));
    ids[row_axis] = ir_binary(f, IR_ADD, top, take_digit(f, &within, height));
    ids[row_axis + 1] = within;
}

static void place_program(struct ir_function *f, struct ir_op *number, struct ir_op *height,
                          struct ir_op **ids)
{
    tg_dtype dtype = number->type.dtype == TG_I32 ? TG_U32 : TG_U64;
    int rank = f->plan->grid_rank;
    number = ir_convert(f, number, dtype);
    int band = f->plan->hints[HINT_BAND];
    if (rank >= 2 && (band ? band > 1 : f->reversed_axes >> (rank - 1))) {
        rank -= 2;
        struct ir_op *plane =
            ir_binary(f, IR_MUL, count_on(f, rank, dtype), count_on(f, rank + 1, dtype));
        place_in_bands(f, rank ? take_digit(f, &number, plane) : number, height, rank, ids);
    }
    for (int axis = rank - 1; axis >= 0; axis--)
        ids[axis] = axis ? take_digit(f, &number, count_on(f, axis, dtype)) : number;
}

// Where programs grow longer along a row, blocks that stay must be dealt equal work.
static bool is_dealt(const struct ir_function *f)
{
    int rank = f->plan->grid_rank;
    return f->plan->hints[HINT_PERSISTENT] && rank > 0 && f->reversed_axes >> (rank - 1);
}

struct dealer { // all i32
    struct ir_function *f;
    struct ir_op *block, *blocks, *programs;
};

static struct ir_op *is_even(struct ir_function *f, struct ir_op *a)
{
    return ir_binary_with(f, IR_EQ, ir_binary_with(f, IR_AND, a, 1), 0);
}

static struct ir_op *from_end(struct ir_function *f, struct ir_op *place, struct ir_op *count)
{
    return ir_binary(f, IR_SUB, ir_binary_with(f, IR_SUB, count, 1), place);
}

// How many of first, first + blocks... are below `limit`.
static struct ir_op *count_below(const struct dealer *d, struct ir_op *first, struct ir_op *limit)
{
    struct ir_op *end = ir_binary(d->f, IR_ADD, limit, from_end(d->f, first, d->blocks));
    return ir_binary(d->f, IR_DIV, ir_convert(d->f, end, TG_U32),
                     ir_convert(d->f, d->blocks, TG_U32));
}

// The block's place in a round that goes forth if its number is even, and else back.
static struct ir_op *place_in_round(const struct dealer *d, struct ir_op *round)
{
    return ir_select(d->f, is_even(d->f, round), d->block, from_end(d->f, d->block, d->blocks));
}

static struct ir_op *count_steps(const struct dealer *d, struct ir_op *are_few)
{
    struct ir_function *f = d->f;
    struct ir_op *whole_rounds = ir_binary(f, IR_DIV, d->programs, d->blocks);
    struct ir_op *seconds = ir_binary_with(f, IR_SHR, d->programs, 1);
    struct ir_op *in_couples =
        ir_binary(f, IR_ADD, count_below(d, d->block, seconds),
                  count_below(d, d->block, ir_binary(f, IR_SUB, d->programs, seconds)));
    struct ir_op *in_rounds = count_below(d, place_in_round(d, whole_rounds), d->programs);
    return ir_convert(f, ir_select(f, are_few, in_rounds, in_couples), TG_I32);
}

// Of ragged programs, only those of one column are known to be equally long, so a band evens out
// the blocks' work. But its rows crowd the cache, and many rounds even themselves out.
static struct ir_op *ragged_band(const struct dealer *d)
{
    enum { MANY_ROUNDS = 32, COUPLE = 2 };
    struct ir_function *f = d->f;
    struct ir_op *rounds = ir_binary(f, IR_DIV, d->programs, d->blocks);
    return ir_select(f, ir_binary_with(f, IR_LT, rounds, MANY_ROUNDS),
                     ir_integer(f, TG_U32, IR_BAND), ir_integer(f, TG_U32, COUPLE));
}

// A few programs go longest first, back and forth along the blocks. Many go row by row, which keeps
// their inputs in the cache, and in couples of equal work: a row's longest that is left, and then
// its shortest. In bands, a couple is of two rows, the second of which runs backwards. Begins the
// block's loop, and places its program.
static struct ir_op *begin_dealing(const struct dealer *d, struct ir_op **ids)
{
    enum { FEW_ROUNDS = 6 };
    struct ir_function *f = d->f;
    struct ir_facts small = {0, IMAGE_MAX_BLOCKS, 0};
    struct ir_op *are_few =
        ir_binary(f, IR_LE, d->programs, ir_binary_with(f, IR_MUL, d->blocks, FEW_ROUNDS));
    struct ir_op *loop =
        ir_begin_for(f, ir_integer(f, TG_I32, 0), ir_known(f, count_steps(d, are_few), small),
                     ir_integer(f, TG_I32, 1));
    struct ir_op *step = loop->regions[0]->arguments[0],
                 *second = ir_binary_with(f, IR_AND, step, 1);
    struct ir_op *in_couple = ir_binary(f, IR_ADD, ir_binary_with(f, IR_SHL, d->block, 1), second);
    struct ir_op *round = ir_select(f, are_few, step, ir_binary(f, IR_SUB, step, second));
    struct ir_op *number = ir_binary(f, IR_ADD, ir_binary(f, IR_MUL, round, d->blocks),
                                     ir_select(f, are_few, place_in_round(d, step), in_couple));
    number = ir_known(f, number, small);

    int last = f->plan->grid_rank - 1;
    struct ir_op *columns = count_on(f, last, TG_U32);
    if ((f->plan->hints[HINT_BAND] || f->has_ragged_columns) && last > 0) {
        place_program(f, number, f->has_ragged_columns ? ragged_band(d) : NULL, ids);
        struct ir_op *goes_forth = ir_binary(f, IR_OR, are_few, is_even(f, ids[last - 1]));
        ids[last] = ir_select(f, goes_forth, ids[last], from_end(f, ids[last], columns));
        return loop;
    }
    number = ir_convert(f, number, TG_U32);
    struct ir_op *rows = ir_binary(f, IR_DIV, ir_convert(f, d->programs, TG_U32), columns);
    rows = ir_known(f, rows, (struct ir_facts){1, IMAGE_MAX_BLOCKS, 0});
    struct ir_op *digit = take_digit(f, &number, ir_select(f, are_few, rows, columns));
    struct ir_op *half = ir_binary_with(f, IR_SHR, digit, 1);
    ids[last] = ir_select(f, are_few, number,
                          ir_select(f, is_even(f, digit), half, from_end(f, half, columns)));
    number = ir_select(f, are_few, digit, number);
    for (int axis = last - 1; axis >= 0; axis--)
        ids[axis] = axis ? take_digit(f, &number, count_on(f, axis, TG_U32)) : number;
    return loop;
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_op *const *ids = r->context;
    if (old->opcode != IR_PROGRAM_ID)
        return ir_copy(r, old);
    int axis = old->attributes.index;
    struct ir_op *id = ir_convert(r->f, ids[axis], TG_I32);
    if (r->f->reversed_axes >> axis & 1)
        id = ir_binary(r->f, IR_SUB, ir_binary_with(r->f, IR_SUB, count_on(r->f, axis, TG_I32), 1),
                       id);
    return ir_known(r->f, id, old->facts);
}

struct ir_function *ir_map_programs(const struct ir_function *old, unsigned options)
{
    struct ir_op *ids[TG_MAX_RANK] = {0};
    struct ir_rewriter r = {.rewrite = rewrite, .context = (void *)ids};
    ir_rewrite_begin(&r, old);
    struct ir_function *f = r.f;
    struct ir_op *number =
        ir_leaf(f, IR_BLOCK_ID, TG_I32, 0, &(struct ir_facts){0, IMAGE_MAX_BLOCKS - 1, 0});

    struct ir_op *loop = NULL;
    bool is_huge = options & IR_HUGE_GRID;
    f->plan->loops = is_huge || f->plan->hints[HINT_PERSISTENT];
    if (f->plan->loops) {
        tg_dtype dtype = is_huge ? TG_I64 : TG_I32;
        struct ir_facts count = {1, is_huge ? INT64_MAX : IMAGE_MAX_BLOCKS, 0};
        struct ir_op *programs = ir_leaf(f, IR_PARAMETER, TG_I64, SLOT_PROGRAMS, &count);
        struct ir_op *blocks =
            ir_leaf(f, IR_BLOCK_COUNT, TG_I32, 0, &(struct ir_facts){1, IMAGE_MAX_BLOCKS, 0});
        programs = ir_convert(f, programs, dtype);
        if (!is_huge && is_dealt(f)) {
            loop = begin_dealing(&(struct dealer){f, number, blocks, programs}, ids);
        } else {
            loop = ir_begin_for(f, ir_convert(f, number, dtype), programs,
                                ir_convert(f, blocks, dtype));
            place_program(f, loop->regions[0]->arguments[0], NULL, ids);
        }
    } else {
        place_program(f, number, NULL, ids);
    }
    ir_rewrite_region(&r, old->body);
    if (loop) {
        ir_yield(f, loop->regions[0], ir_bool(f, true));
        ir_end(f, loop);
    }
    ir_prune(f);
    return f;
}
