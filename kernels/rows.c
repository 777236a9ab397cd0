// Chooses among the kernels of softmax and of each norm, and their tile sizes.
#include "call.h"
#include "rows.tile.h"

#include <limits.h>

enum {
    LEAST_TILE = 4096,
    LONGEST_SHORT_ROW = 32768, // as many elements as a multiprocessor's registers hold with ease
    LONGEST_SOFTMAX_ROW = 53248,
    LONGEST_ADDED_ROW = 16384,
    LONG_STEP = 8192,
    WARP_SHARE = 1024, // elements: 32 for each thread
    MOST_WARPS = 16,
    VECTOR = 8, // elements
};

struct rows {
    struct call call;
    tg_tensor y, x;
    bool are_long;
    int height, columns, warps, occupancy;
    tg_pieces pieces;
};

static struct rows rows_for(int64_t length)
{
    struct rows rows = {.are_long = length > LONGEST_SHORT_ROW};
    rows.columns = rows.are_long ? LONG_STEP : kernels_tile_size(length, 16, LONGEST_SHORT_ROW);
    rows.height = rows.columns < LEAST_TILE ? LEAST_TILE / rows.columns : 1;
    int tile = rows.height * rows.columns;
    rows.warps = rows.are_long || tile > MOST_WARPS * WARP_SHARE ? MOST_WARPS : tile / WARP_SHARE;
    rows.occupancy = rows.are_long ? 2 : LONGEST_SHORT_ROW / tile;
    if (rows.occupancy == 1) // saying so only tempts the assembler to spill
        rows.occupancy = 0;
    return rows;
}

static struct rows rows_open(tg_tensor y, tg_tensor x, bool is_in_place)
{
    tg_shape shape = kernels_row_shape(y);
    struct rows rows = rows_for(shape.extents[1]);
    rows.y = (is_in_place ? call_updated : call_output)(&rows.call, y, shape);
    rows.x = is_in_place ? call_stand_in(&rows.call, rows.y)
                         : call_input(&rows.call, x, kernels_row_shape(x));
    rows.pieces = tg_partition(rows.y, TG_SHAPE(rows.height, shape.extents[1]));
    return rows;
}

static tg_op rows_close(struct rows *rows, tg_op launch)
{
    launch = tg_hint(tg_hint(launch, "warps", rows->warps), "occupancy", rows->occupancy);
    return call_end(&rows->call, tg_generic(launch, "BC", rows->columns));
}

static bool is_flat_and_aligned(tg_tensor tensor)
{
    tg_tensor_info info = kernels_describe(tensor);
    return info.is_contiguous && info.count <= INT_MAX - VECTOR && (uintptr_t)info.data % 16 == 0;
}

static tg_op softmax_by_vectors(struct rows *rows)
{
    struct call *call = &rows->call;
    int64_t count = kernels_describe(rows->y).count, whole = count - count % VECTOR;
    tg_tensor y = call_hold(call, tg_reshape(rows->y, TG_SHAPE(count)));
    tg_tensor x = call_hold(call, tg_reshape(rows->x, TG_SHAPE(count)));
    tg_op op = softmax_unaligned(y, call_hold(call, tg_slice(y, 0, 0, whole)), x,
                                 call_hold(call, tg_slice(x, 0, 0, whole)),
                                 (int)kernels_extent(rows->y, 1));
    return tg_grid(op, TG_SHAPE(kernels_extent(rows->y, 0)));
}

// It needs registers for nothing but the row, so it can hold a longer one than a norm can.
tg_op tg_softmax(tg_tensor y, tg_tensor x)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "*C"), ARGUMENT(y, AS_THE_FIRST, "*C"));
    struct rows rows = rows_open(y, x, false);
    int64_t length = kernels_extent(rows.y, 1);
    if (!kernels_use_ptx(y)) // which alone spends nothing on the padding of a tile
        return rows_close(&rows, (rows.are_long ? softmax_long : softmax)(rows.pieces, rows.x));
    if (length > LONGEST_SOFTMAX_ROW) {
        rows.columns = 2 * LONG_STEP;
        return rows_close(&rows, softmax_long(rows.pieces, rows.x));
    }
    if (length > LONG_STEP)
        rows.columns = (int)kernels_ceil_div(length, LEAST_TILE) * LEAST_TILE;
    if (length % VECTOR && length > 64 && length <= 96) {
        rows.columns = 96; // three elements for each lane
        rows.occupancy = 0;
        rows.pieces = tg_partition(rows.y, TG_SHAPE(rows.height / 2, length));
    }
    rows.occupancy = rows.are_long ? 0 : rows.occupancy;
    bool is_unaligned = length > LONG_STEP && length % VECTOR &&
                        kernels_same_shape(rows.y, rows.x) && is_flat_and_aligned(rows.y) &&
                        is_flat_and_aligned(rows.x);
    return rows_close(&rows,
                      is_unaligned ? softmax_by_vectors(&rows) : softmax(rows.pieces, rows.x));
}

// Whether the last two axes of rows are the only ones that do not merge.
static bool has_spaced_heads(tg_tensor tensor)
{
    tg_tensor_info info = kernels_describe(tensor);
    int heads = info.shape.rank - 2;
    return heads > 0 && info.shape.extents[heads] > 1 &&
           info.strides[heads - 1] != info.strides[heads] * info.shape.extents[heads];
}

static tg_op rms_norm_of_heads(tg_tensor y, tg_tensor x, tg_tensor weight, float epsilon)
{
    int64_t heads = kernels_extent(y, -2), length = kernels_extent(y, -1);
    tg_shape shape = TG_SHAPE(heads ? kernels_row_shape(y).extents[0] / heads : 0, heads, length);
    struct rows rows = rows_for(length);
    y = call_output(&rows.call, y, shape);
    x = call_input(&rows.call, x, shape);
    int across = 1;
    while (across < rows.height && heads % (2 * across) == 0)
        across *= 2;
    tg_pieces pieces = tg_partition(y, TG_SHAPE(rows.height / across, across, length));
    return rows_close(&rows, rms_norm_heads(pieces, x, weight, epsilon));
}

tg_op tg_rms_norm(tg_tensor y, tg_tensor x, tg_tensor weight, float epsilon)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "*C"), ARGUMENT(y, AS_THE_FIRST, "*C"),
                      ARGUMENT(weight, AS_THE_FIRST, "C"));
    if ((has_spaced_heads(x) || has_spaced_heads(y)) && kernels_same_shape(x, y) &&
        kernels_extent(x, -1) <= LEAST_TILE)
        return rms_norm_of_heads(y, x, weight, epsilon);
    struct rows rows = rows_open(y, x, false);
    return rows_close(
        &rows, (rows.are_long ? rms_norm_long : rms_norm)(rows.pieces, rows.x, weight, epsilon));
}

tg_op tg_layer_norm(tg_tensor y, tg_tensor x, tg_tensor weight, tg_tensor bias, float epsilon)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "*C"), ARGUMENT(y, AS_THE_FIRST, "*C"),
                      ARGUMENT(weight, AS_THE_FIRST, "C"), ARGUMENT(bias, AS_THE_FIRST, "C"));
    struct rows rows = rows_open(y, x, false);
    return rows_close(&rows, (rows.are_long ? layer_norm_long : layer_norm)(rows.pieces, rows.x,
                                                                            weight, bias, epsilon));
}

// Without a bias, the norm is RMS.
static tg_op add_and_norm(tg_tensor y, tg_tensor sum, tg_tensor x, tg_tensor residual,
                          tg_tensor weight, const tg_tensor *bias, float epsilon)
{
    if (kernels_extent(x, -1) > LONGEST_ADDED_ROW)
        return tg_then(tg_add(sum, x, residual), bias
                                                     ? tg_layer_norm(y, sum, weight, *bias, epsilon)
                                                     : tg_rms_norm(y, sum, weight, epsilon));
    bool x_is_y = kernels_same_view(x, y), is_updated = kernels_same_view(residual, sum);
    struct rows rows = rows_open(y, x, x_is_y);
    rows.occupancy = rows.occupancy > 2 ? rows.occupancy * 3 / 4 : 0; // two inputs need registers
    tg_shape shape = kernels_row_shape(y);
    sum = (is_updated ? call_updated : call_output)(&rows.call, sum, shape);
    residual =
        is_updated ? call_stand_in(&rows.call, sum) : call_input(&rows.call, residual, shape);
    tg_pieces sums = tg_partition(sum, rows.pieces.piece);
    tg_op op = bias ? add_layer_norm(rows.pieces, sums, rows.x, residual, weight, *bias, epsilon)
                    : add_rms_norm(rows.pieces, sums, rows.x, residual, weight, epsilon);
    return rows_close(&rows,
                      tg_generic(tg_generic(op, "X_IS_Y", x_is_y), "RESIDUAL_IS_SUM", is_updated));
}

tg_op tg_add_rms_norm(tg_tensor y, tg_tensor sum, tg_tensor x, tg_tensor residual, tg_tensor weight,
                      float epsilon)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "*C"), ARGUMENT(residual, AS_THE_FIRST, ""),
                      ARGUMENT(y, AS_THE_FIRST, ""), ARGUMENT(sum, AS_THE_FIRST, ""),
                      ARGUMENT(weight, AS_THE_FIRST, "C"));
    REQUIRE_SHAPES(y, sum, x, residual);
    return add_and_norm(y, sum, x, residual, weight, NULL, epsilon);
}

tg_op tg_add_layer_norm(tg_tensor y, tg_tensor sum, tg_tensor x, tg_tensor residual,
                        tg_tensor weight, tg_tensor bias, float epsilon)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "*C"), ARGUMENT(residual, AS_THE_FIRST, ""),
                      ARGUMENT(y, AS_THE_FIRST, ""), ARGUMENT(sum, AS_THE_FIRST, ""),
                      ARGUMENT(weight, AS_THE_FIRST, "C"), ARGUMENT(bias, AS_THE_FIRST, "C"));
    REQUIRE_SHAPES(y, sum, x, residual);
    return add_and_norm(y, sum, x, residual, weight, &bias, epsilon);
}
