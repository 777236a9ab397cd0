// Chains the rounds of argmax and of top-k.
#include "call.h"
#include "greatest.tile.h"
#include "radix.h"

#include <inttypes.h>

enum { PART = 4096, MOST_KEPT = 1024, MOST_HELD = 16384, WARP_SHARE = 256 };
enum { FEW_ROWS = 4, FEW_KEPT = 32 };

tg_op tg_argmax(tg_tensor indices, tg_tensor x)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "RC"), ARGUMENT(indices, TYPES_INDICES, "R"));
    REQUIRE(kernels_describe(x).shape.rank != 2 || kernels_extent(x, 1), "the rows are empty");
    struct call call = {0};
    for (int64_t round = 0, parts = 2; parts > 1; round++) {
        int64_t length = kernels_extent(x, 1);
        parts = kernels_ceil_div(length, PART);
        tg_tensor best = call_scratch(&call, x, TG_U64, TG_SHAPE(kernels_extent(x, 0), parts));
        tg_op op = (round ? next_round : first_round)(tg_mut(best), x);
        call_add(&call, tg_generic(op, "B", kernels_tile_size(length, 128, PART)));
        x = best;
    }
    return call_end(&call, finish_argmax(tg_mut(indices), x));
}

static tg_op holding(tg_op launch, int elements)
{
    int most = elements < MOST_HELD ? 16 : 32; // fewer wait less at each bit, but these would spill
    return tg_hint(launch, "warps", kernels_tile_size(elements / WARP_SHARE, 1, most));
}

// Gives the places of each row's `count` greatest, in the order in which they stand.
static tg_tensor find_greatest(struct call *call, tg_tensor x, int64_t count)
{
    int64_t rows = kernels_extent(x, 0), length = kernels_extent(x, 1);
    tg_tensor found = call_scratch(call, x, TG_I32, TG_SHAPE(rows, count));
    if (length <= MOST_HELD) {
        int held = kernels_tile_size(length, 32, MOST_HELD);
        call_add(call, holding(tg_generic(choose_in_row(tg_mut(found), x), "B", held), held));
        return found;
    }
    // With so few programs, choosing among groups would leave the device idle.
    if (rows <= FEW_ROWS && count > FEW_KEPT) {
        radix_select(call, found, x);
        return found;
    }
    int chosen = kernels_tile_size(count, 1, MOST_KEPT), size = 8;
    while ((int64_t)size * size * chosen < length && 2 * size * chosen <= MOST_HELD && size < PART)
        size *= 2;
    tg_tensor tops = call_scratch(call, x, kernels_describe(x).dtype,
                                  TG_SHAPE(rows, kernels_ceil_div(length, size)));
    call_add(call,
             tg_generic(group_maxima(tg_partition(tops, TG_SHAPE(1, PART / size)), x), "G", size));
    tg_op op = choose_in_groups(tg_mut(found), x, find_greatest(call, tops, count));
    call_add(call, holding(tg_generic(tg_generic(op, "N", chosen), "G", size), chosen * size));
    return found;
}

tg_op tg_top_k(tg_tensor values, tg_tensor indices, tg_tensor x)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "RC"), ARGUMENT(values, AS_THE_FIRST, "RK"),
                      ARGUMENT(indices, TYPES_INDICES, "RK"));
    int64_t count = kernels_extent(values, 1), length = kernels_extent(x, 1);
    REQUIRE(count <= length || tg_check(x) != TG_OK,
            "it needs K <= C, and they are %" PRId64 " and %" PRId64, count, length);
    if (count > MOST_KEPT)
        return radix_top_k(values, indices, x);
    struct call call = {0};
    int all = kernels_tile_size(count, 32, MOST_KEPT);
    tg_op op = put_in_order(tg_mut(values), tg_mut(indices), find_greatest(&call, x, count), x);
    return call_end(&call, tg_hint(tg_generic(op, "B", all), "warps", kernels_ceil_div(all, 64)));
}
