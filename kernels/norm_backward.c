// Deals the rows of a norm's backward pass among programs, and adds up their partial sums.
#include "call.h"
#include "norm_backward.tile.h"

enum {
    LEAST_TILE = 2048,
    LONGEST_SHORT_ROW = 8192,
    LONG_STEP = 2048,
    WARP_SHARE = 512, // elements: 16 for each thread, which keeps up to five values of each
    PROCESSOR_ELEMENTS = 16384, // in the tiles of the programs that a multiprocessor is given
};

struct gradients {
    tg_tensor dx, dweight, dbias, dy, x, weight;
    float epsilon;
    bool is_centered;
};

// Each program's rows: the fewer the programs, the less there is to add up.
static int choose_rows(tg_tensor x, int tile, int64_t programs_across, int least)
{
    int64_t wanted = kernels_device(x).processors * (int64_t)(PROCESSOR_ELEMENTS / tile);
    int64_t down = kernels_ceil_div(wanted + !wanted, programs_across);
    return kernels_tile_size(kernels_ceil_div(kernels_extent(x, 0), down), least, 1 << 24);
}

static tg_tensor partial_sums(struct call *call, const struct gradients *g, int rows)
{
    return call_scratch(call, g->x, TG_F32,
                        TG_SHAPE(kernels_ceil_div(kernels_extent(g->x, 0), rows),
                                 1 + g->is_centered, kernels_extent(g->x, 1)));
}

static tg_tensor add_short_rows(struct call *call, const struct gradients *g)
{
    int64_t length = kernels_extent(g->x, 1);
    int columns = kernels_tile_size(length, 16, LONGEST_SHORT_ROW);
    int height = columns < LEAST_TILE ? LEAST_TILE / columns : 1;
    int rows = choose_rows(g->x, height * columns, 1, height);
    tg_tensor sums = partial_sums(call, g, rows);
    tg_op op = norm_backward(tg_partition(g->dx, TG_SHAPE(rows, length)), tg_mut(sums), g->dy, g->x,
                             g->weight, g->epsilon);
    op = tg_generic(tg_generic(op, "BR", height), "BC", columns);
    op = tg_hint(op, "warps", height * columns / WARP_SHARE);
    call_add(call, tg_generic(op, "CENTERED", g->is_centered));
    return sums;
}

static tg_tensor add_long_rows(struct call *call, const struct gradients *g)
{
    int rows =
        choose_rows(g->x, LONG_STEP, kernels_ceil_div(kernels_extent(g->x, 1), LONG_STEP), 1);
    tg_tensor sums = partial_sums(call, g, rows);
    tg_tensor moments = call_scratch(call, g->x, TG_F32, TG_SHAPE(kernels_extent(g->x, 0), 4));
    tg_op op = norm_moments(tg_mut(moments), g->dy, g->x, g->weight, g->epsilon);
    call_add(call, tg_hint(tg_generic(op, "CENTERED", g->is_centered), "warps", 16));
    op = norm_backward_long(tg_partition(g->dx, TG_SHAPE(rows, LONG_STEP)), tg_mut(sums), g->dy,
                            g->x, g->weight, moments);
    call_add(call, tg_generic(op, "CENTERED", g->is_centered));
    return sums;
}

static tg_op backward(struct gradients g)
{
    struct call call = {0};
    tg_shape shape = kernels_row_shape(g.x);
    g.dx = call_output(&call, g.dx, shape);
    g.dy = call_input(&call, g.dy, shape);
    g.x = call_input(&call, g.x, shape);
    tg_tensor sums =
        (shape.extents[1] > LONGEST_SHORT_ROW ? add_long_rows : add_short_rows)(&call, &g);
    const tg_tensor totals[] = {g.dweight, g.dbias};
    for (int k = 0; k < 2; k++)
        if (totals[k].id)
            call_add(&call, tg_reduce_sum(totals[k], call_hold(&call, tg_select(sums, 1, k)), 0));
    return call_end(&call, (tg_op){0});
}

tg_op tg_rms_norm_backward(tg_tensor dx, tg_tensor dweight, tg_tensor dy, tg_tensor x,
                           tg_tensor weight, float epsilon)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "*C"), ARGUMENT(dy, AS_THE_FIRST, ""),
                      ARGUMENT(dx, AS_THE_FIRST, ""), ARGUMENT(weight, AS_THE_FIRST, "C"),
                      ARGUMENT(dweight, TYPES_FLOATS, "C"));
    REQUIRE_SHAPES(dx, dy, x);
    return backward((struct gradients){dx, dweight, {0}, dy, x, weight, epsilon, false});
}

tg_op tg_layer_norm_backward(tg_tensor dx, tg_tensor dweight, tg_tensor dbias, tg_tensor dy,
                             tg_tensor x, tg_tensor weight, float epsilon)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "*C"), ARGUMENT(dy, AS_THE_FIRST, ""),
                      ARGUMENT(dx, AS_THE_FIRST, ""), ARGUMENT(weight, AS_THE_FIRST, "C"),
                      ARGUMENT(dweight, TYPES_FLOATS, "C"), ARGUMENT(dbias, TYPES_FLOATS, "C"));
    REQUIRE_SHAPES(dx, dy, x);
    return backward((struct gradients){dx, dweight, dbias, dy, x, weight, epsilon, true});
}
