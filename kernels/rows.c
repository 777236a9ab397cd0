// Chooses between the two kernels of softmax and of each norm, and their tile sizes.
#include "rows.tile.h"
#include "support.h"

enum {
    LEAST_TILE = 4096,
    LONGEST_SHORT_ROW = 32768, // as many elements as a multiprocessor's registers hold with ease
    LONG_STEP = 8192,
    WARP_SHARE = 1024, // elements: 32 for each thread
    MOST_WARPS = 16,
};

struct rows {
    tg_tensor y, x;
    bool are_long;
    int columns, warps, occupancy;
    tg_pieces pieces;
};

static struct rows rows_open(tg_tensor y, tg_tensor x)
{
    struct rows rows = {.y = kernels_rows(y), .x = kernels_rows(x)};
    int64_t length = kernels_extent(rows.y, 1);
    rows.are_long = length > LONGEST_SHORT_ROW;
    rows.columns = rows.are_long ? LONG_STEP : kernels_tile_size(length, 16, LONGEST_SHORT_ROW);
    int height = rows.columns < LEAST_TILE ? LEAST_TILE / rows.columns : 1;
    int tile = height * rows.columns;
    rows.warps = rows.are_long || tile > MOST_WARPS * WARP_SHARE ? MOST_WARPS : tile / WARP_SHARE;
    rows.occupancy = rows.are_long ? 2 : LONGEST_SHORT_ROW / tile;
    if (rows.occupancy == 1) // saying so only tempts the assembler to spill
        rows.occupancy = 0;
    rows.pieces = tg_partition(rows.y, TG_SHAPE(height, length));
    return rows;
}

static tg_op rows_close(const struct rows *rows, tg_op launch)
{
    tg_release(rows->y);
    tg_release(rows->x);
    launch = tg_hint(tg_hint(launch, "warps", rows->warps), "occupancy", rows->occupancy);
    return tg_generic(launch, "BC", rows->columns);
}

tg_op tg_softmax(tg_tensor y, tg_tensor x)
{
    struct rows rows = rows_open(y, x);
    return rows_close(&rows, (rows.are_long ? softmax_long : softmax)(rows.pieces, rows.x));
}

tg_op tg_rms_norm(tg_tensor y, tg_tensor x, tg_tensor weight, float epsilon)
{
    struct rows rows = rows_open(y, x);
    return rows_close(
        &rows, (rows.are_long ? rms_norm_long : rms_norm)(rows.pieces, rows.x, weight, epsilon));
}

tg_op tg_layer_norm(tg_tensor y, tg_tensor x, tg_tensor weight, tg_tensor bias, float epsilon)
{
    struct rows rows = rows_open(y, x);
    return rows_close(&rows, (rows.are_long ? layer_norm_long : layer_norm)(rows.pieces, rows.x,
                                                                            weight, bias, epsilon));
}
