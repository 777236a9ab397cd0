// Sees a tensor as [A][K][B], to reduce along K, and cuts K into parts if that fills the device.
#include "call.h"
#include "reduce.tile.h"

enum reduction { SUM, MAX, MIN };

enum {
    TILE = 4096,
    ROW_BYTES = 256, // of a tile of columns, unless K is too short to fill it
    PROGRAMS_ON_A_PROCESSOR = 4,
    LEAST_STEPS_IN_A_PART = 4,
    MOST_UNSPLIT_STEPS = 16, // which take less time than another launch
};

struct tile {
    int outer, along, inner;
};

static struct tile choose_tile(tg_tensor x)
{
    tg_tensor_info info = kernels_describe(x);
    const int64_t *extents = info.shape.extents;
    int bits = info.dtype ? tg_dtype_bits(info.dtype) : 32;
    struct tile tile = {.inner = kernels_tile_size(extents[2], 1, ROW_BYTES * 8 / bits)};
    tile.along = kernels_tile_size(extents[1], 1, TILE / tile.inner);
    tile.inner = kernels_tile_size(extents[2], 1, TILE / tile.along);
    tile.outer = TILE / tile.along / tile.inner;
    return tile;
}

static int64_t choose_parts(tg_tensor x)
{
    struct tile tile = choose_tile(x);
    int64_t programs = kernels_ceil_div(kernels_extent(x, 0), tile.outer) *
                       kernels_ceil_div(kernels_extent(x, 2), tile.inner);
    int64_t steps = kernels_ceil_div(kernels_extent(x, 1), tile.along);
    int64_t processors = kernels_device(x).processors;
    if (!programs || programs >= 2 * processors || steps <= MOST_UNSPLIT_STEPS)
        return 1;
    int64_t parts = kernels_ceil_div(PROGRAMS_ON_A_PROCESSOR * processors, programs);
    return parts < steps / LEAST_STEPS_IN_A_PART ? parts : steps / LEAST_STEPS_IN_A_PART;
}

static tg_op launch(struct call *call, enum reduction kind, tg_dtype wide, tg_tensor y, tg_tensor x,
                    int divisor)
{
    struct tile tile = choose_tile(x);
    tg_op op;
    if (kernels_extent(x, 2) == 1) {
        y = call_hold(call, tg_select(y, 2, 0));
        x = call_hold(call, tg_select(x, 2, 0));
        op = reduce_rows(tg_partition(y, TG_SHAPE(tile.outer, 1)), x, divisor);
    } else {
        op = reduce_columns(tg_partition(y, TG_SHAPE(tile.outer, 1, tile.inner)), x, divisor);
    }
    op = tg_generic_type(tg_generic(op, "BK", tile.along), "WIDE", wide);
    return tg_hint(tg_generic(op, "KIND", kind), "warps", 8);
}

static tg_op reduce(enum reduction kind, tg_tensor y, tg_tensor x, tg_shape shape, int divisor)
{
    struct call call = {0};
    int64_t outer = shape.extents[0], inner = shape.extents[2];
    bool is_wide = kernels_describe(x).dtype == TG_F64 || kernels_describe(y).dtype == TG_F64;
    tg_dtype wide = is_wide ? TG_F64 : TG_F32;
    y = call_output(&call, y, TG_SHAPE(outer, 1, inner));
    x = call_input(&call, x, shape);
    int64_t count = choose_parts(x);
    if (count > 1) {
        tg_tensor parts = call_scratch(&call, x, wide, TG_SHAPE(outer, count, inner));
        call_add(&call, launch(&call, kind, wide, parts, x, 1));
        x = parts;
    }
    return call_end(&call, launch(&call, kind, wide, y, x, divisor));
}

static bool has_reduced_shape(tg_shape y, tg_shape x, int axis)
{
    bool is_dropped = y.rank == x.rank - 1;
    bool fits = is_dropped || (y.rank == x.rank && y.extents[axis] == 1);
    for (int k = 0; fits && k < x.rank; k++)
        fits = k == axis || x.extents[k] == y.extents[k - (is_dropped && k > axis)];
    return fits;
}

static tg_op reduce_axis(const char *function, enum reduction kind, bool is_mean, tg_tensor y,
                         tg_tensor x, int given_axis)
{
    if (tg_check(y) != TG_OK || tg_check(x) != TG_OK)
        return tg_copy(y, x); // which carries the error
    RETURN_IF_REFUSED(kernels_check_type(function, "y", y, TYPES_FLOATS | 1 << TG_F64));
    RETURN_IF_REFUSED(kernels_check_type(function, "x", x, TYPES_FLOATS | 1 << TG_F64));
    tg_shape whole = kernels_describe(x).shape;
    int axis = given_axis < 0 ? given_axis + whole.rank : given_axis;
    REQUIRE_AS(function, axis >= 0 && axis < whole.rank, "'x' has rank %d, and so no axis %d",
               whole.rank, given_axis);
    REQUIRE_AS(function, has_reduced_shape(kernels_describe(y).shape, whole, axis),
               "'y' must have the shape of 'x' without axis %d, or with 1 there", axis);
    REQUIRE_AS(function, kind == SUM || whole.extents[axis], "axis %d of 'x' is empty", axis);
    if (!kernels_describe(y).count)
        return tg_nothing();
    tg_shape shape = TG_SHAPE(1, 1, 1);
    for (int k = 0; k < whole.rank; k++)
        shape.extents[(k >= axis) + (k > axis)] *= whole.extents[k];
    return reduce(kind, y, x, shape, is_mean ? (int)whole.extents[axis] : 1);
}

tg_op tg_reduce_sum(tg_tensor y, tg_tensor x, int axis)
{
    return reduce_axis(__func__, SUM, false, y, x, axis);
}

tg_op tg_reduce_mean(tg_tensor y, tg_tensor x, int axis)
{
    return reduce_axis(__func__, SUM, true, y, x, axis);
}

tg_op tg_reduce_max(tg_tensor y, tg_tensor x, int axis)
{
    return reduce_axis(__func__, MAX, false, y, x, axis);
}

tg_op tg_reduce_min(tg_tensor y, tg_tensor x, int axis)
{
    return reduce_axis(__func__, MIN, false, y, x, axis);
}
