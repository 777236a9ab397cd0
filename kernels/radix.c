#include "radix.h"

#include "radix.tile.h"

enum { KEY_BITS = 32, DIGIT_BITS = 8, SELECTED_TILE = 2048, SORTED_TILE = 1024 };
enum { LEAST_PARTS = 8, MOST_PARTS = 64, PROGRAMS_EACH = 4 }; // the last, for each multiprocessor

// How rows are cut into parts, each of some tiles.
struct parts {
    int most, tile, tiles;
    tg_shape counts;
};

static struct parts parts_of(tg_tensor x, int tile, int most)
{
    int64_t rows = kernels_extent(x, 0), length = kernels_extent(x, 1);
    int64_t tiles = kernels_ceil_div(length, (int64_t)most * tile);
    int64_t count = kernels_ceil_div(length, tiles * tile);
    return (struct parts){kernels_tile_size(count, LEAST_PARTS, MOST_PARTS), tile, (int)tiles,
                          TG_SHAPE(rows, count, 1 << DIGIT_BITS)};
}

static tg_op reading_counts(tg_op launch, struct parts parts, int warps)
{
    return tg_hint(tg_generic(tg_generic(launch, "B", parts.tile), "BP", parts.most), "warps",
                   warps);
}

// Lower digits do not tell scores of this type apart.
static int lowest_shift(tg_tensor x)
{
    tg_dtype dtype = kernels_describe(x).dtype;
    return dtype == TG_BF16 ? 16 : dtype == TG_F16 ? 8 : 0;
}

tg_tensor radix_select(struct call *call, tg_tensor places, tg_tensor x)
{
    int64_t wanted =
        PROGRAMS_EACH * (int64_t)kernels_device(x).processors / (kernels_extent(x, 0) + 1);
    struct parts parts =
        parts_of(x, SELECTED_TILE, kernels_tile_size(wanted, LEAST_PARTS, MOST_PARTS));
    tg_tensor counts[2], state[2];
    for (int k = 0; k < 2; k++) {
        counts[k] = call_scratch(call, x, TG_I32, parts.counts);
        state[k] = call_scratch(call, x, TG_I32,
                                TG_SHAPE(parts.counts.extents[0], parts.counts.extents[1], 3));
    }
    int now = 0;
    for (int shift = KEY_BITS - DIGIT_BITS; shift >= lowest_shift(x); shift -= DIGIT_BITS) {
        now = !now;
        tg_op op =
            count_candidates(tg_mut(counts[now]), tg_mut(state[now]), counts[!now], state[!now], x,
                             parts.tiles, shift, (int)kernels_extent(places, 1));
        call_add(call, reading_counts(op, parts, 8));
    }
    tg_tensor greatest =
        call_scratch(call, x, kernels_describe(x).dtype, kernels_describe(places).shape);
    tg_op op =
        copy_greatest(greatest, places, counts[now], state[now], x, parts.tiles, lowest_shift(x));
    call_add(call, reading_counts(op, parts, 8));
    return greatest;
}

tg_op radix_top_k(tg_tensor values, tg_tensor indices, tg_tensor x)
{
    struct call call = {0};
    int64_t kept = kernels_extent(values, 1);
    bool selects = kept <= kernels_extent(x, 1) / 2;
    tg_tensor origins =
        call_scratch(&call, x, TG_I32, TG_SHAPE(kernels_extent(x, 0), selects ? kept : 0));
    if (selects)
        x = radix_select(&call, origins, x);

    // With many parts, few rows are in flight, so their scattered writes meet in the L2 cache.
    // Under other back ends, a subscript of a tile costs the square of its size.
    bool is_ptx = kernels_use_ptx(x);
    struct parts parts = parts_of(x, is_ptx ? SORTED_TILE : SORTED_TILE / 4, MOST_PARTS);
    tg_tensor_info info = kernels_describe(x);
    tg_tensor counts = call_scratch(&call, x, TG_I32, parts.counts);
    tg_tensor scores[2] = {0}, places[2] = {0};
    for (int shift = lowest_shift(x), now = 0; shift < KEY_BITS; shift += DIGIT_BITS, now = !now) {
        if (shift + DIGIT_BITS == KEY_BITS) {
            scores[now] = values;
            places[now] = indices;
        } else if (!scores[now].id) {
            scores[now] = call_scratch(&call, x, info.dtype, info.shape);
            places[now] = call_scratch(&call, x, TG_I32, info.shape);
        }
        tg_op op = count_digits(tg_mut(counts), x, parts.tiles, shift);
        call_add(&call, tg_hint(tg_generic(op, "B", parts.tile), "warps", 4));
        op = order_by_digit(scores[now], places[now], counts, x, origins, parts.tiles, shift);
        call_add(&call, reading_counts(op, parts, is_ptx ? 4 : 8));
        x = scores[now];
        origins = places[now];
    }
    return call_end(&call, (tg_op){0});
}
