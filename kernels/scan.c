// Chooses how to spread a scan over the device.
#include "call.h"
#include "scan.tile.h"

enum { PART = 2048, SHORT_PARTS = 8 };

static tg_op scan_whole_rows(tg_tensor y, tg_tensor x)
{
    int64_t length = kernels_extent(y, 1);
    int columns = kernels_tile_size(length, 16, PART);
    return tg_generic(scan_rows(tg_partition(y, TG_SHAPE(PART / columns, length)), x), "BC",
                      columns);
}

static tg_dtype sum_type(tg_dtype dtype)
{
    bool is_wide = (dtype >= TG_I8 && dtype <= TG_U64) || dtype == TG_F64;
    return is_wide ? dtype : TG_F32;
}

static tg_op scan_in_parts(tg_tensor y, tg_tensor x)
{
    tg_tensor_info info = kernels_describe(y);
    tg_shape shape = TG_SHAPE(info.shape.extents[0], (info.shape.extents[1] + PART - 1) / PART);
    tg_tensor totals = kernels_scratch(y, sum_type(info.dtype), shape);
    tg_tensor running = kernels_scratch(y, sum_type(info.dtype), shape);
    tg_op op = tg_generic(total_parts(tg_mut(totals), x), "BC", PART);
    op = tg_then(op, scan_whole_rows(running, totals));
    op = tg_then(op, scan_parts(tg_partition(y, TG_SHAPE(1, PART)), x, running));
    tg_release(totals);
    tg_release(running);
    return op;
}

tg_op tg_scan_sum(tg_tensor y, tg_tensor x)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_ANY, "*C"), ARGUMENT(y, TYPES_ANY, "*C"));
    struct call call = {0};
    y = call_output(&call, y, kernels_row_shape(y));
    x = call_input(&call, x, kernels_row_shape(x));
    bool is_split = kernels_extent(y, 1) / PART > SHORT_PARTS &&
                    kernels_extent(y, 0) / 2 < kernels_device(y).processors;
    return call_end(&call, is_split ? scan_in_parts(y, x) : scan_whole_rows(y, x));
}
