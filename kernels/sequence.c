// Launches the rotary embedding and the cache's appends.
#include "call.h"
#include "sequence.tile.h"

enum { LARGE = 1 << 23 };

static tg_op turn(tg_tensor y, tg_tensor x, tg_tensor starts, float theta, bool is_back)
{
    struct call call = {0};
    // The angles cost more than a step's elements do, so with programs to spare, each takes more.
    bool is_large = kernels_describe(y).count >= LARGE && kernels_extent(y, 2) >= 16;
    int heads = kernels_tile_size(kernels_extent(y, 1), 1, is_large ? 16 : 8);
    int step = is_large && heads > 2 ? 2 : heads, rows = kernels_extent(y, 2) == 1 ? 1 : 32 / step;
    bool is_in_place = kernels_same_view(x, y);
    tg_op op = rotary(tg_partition(y, TG_SHAPE(1, heads, rows, kernels_extent(y, 3))),
                      is_in_place ? call_stand_in(&call, x) : x, starts, theta);
    op = tg_generic(op, "STEP", step);
    return call_end(&call, tg_generic(tg_generic(op, "BACK", is_back), "IN_PLACE", is_in_place));
}

tg_op tg_rotary(tg_tensor y, tg_tensor x, tg_tensor starts, float theta)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "BHSD"), ARGUMENT(y, AS_THE_FIRST, "BHSD"),
                      ARGUMENT(starts, TYPES_I32, "B"));
    return turn(y, x, starts, theta, false);
}

tg_op tg_rotary_backward(tg_tensor dx, tg_tensor dy, tg_tensor starts, float theta)
{
    REQUIRE_ARGUMENTS(ARGUMENT(dy, TYPES_FLOATS, "BHSD"), ARGUMENT(dx, AS_THE_FIRST, "BHSD"),
                      ARGUMENT(starts, TYPES_I32, "B"));
    return turn(dx, dy, starts, theta, true);
}

// A cache has the type of its rows, or rounds floats to FP8.
static int cache_types(tg_tensor x)
{
    return kernels_type_of(x) | (kernels_type_of(x) & TYPES_FLOATS ? TYPES_FP8 : 0);
}

tg_op tg_attention_append(tg_tensor cache, tg_tensor x, tg_tensor starts)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_ANY, "BHSD"), ARGUMENT(cache, cache_types(x), "BHLD"),
                      ARGUMENT(starts, TYPES_I32, "B"));
    // For a few rows, one program takes the whole head, rather than many that find nothing to do.
    int rows = kernels_extent(x, 2) <= 64 ? 1 << 20 : 128;
    return cache_append(tg_partition(cache, TG_SHAPE(1, 1, rows, kernels_extent(cache, 3))), x,
                        starts);
}

tg_op tg_attention_append_paged(tg_tensor pages, tg_tensor x, tg_tensor starts, tg_tensor table)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_WHOLE_BYTES, "BHSD"),
                      ARGUMENT(pages, cache_types(x), "PHLD"), ARGUMENT(starts, TYPES_I32, "B"),
                      ARGUMENT(table, TYPES_I32, "BN"));
    return tg_generic(cache_append_paged(pages, x, starts, table), "BS",
                      kernels_extent(x, 2) > 1 ? 16 : 1);
}
