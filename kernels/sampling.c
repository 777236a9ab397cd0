// Chains the rounds of argmax and top-k, and launches top-p.
#include "call.h"
#include "sampling.tile.h"

enum { PART = 4096, MOST_KEPT = 1024 };

// Gives the op that leaves the greatest keys of each row in `*keys`, a new tensor [R][count].
static tg_op find_greatest(tg_tensor x, int64_t count, tg_tensor *keys)
{
    int64_t rows = kernels_extent(x, 0), parts = 0;
    tg_op all = tg_nothing();
    tg_tensor source = tg_read_only(x);
    for (bool is_first = true; is_first || (parts > 1 && count <= MOST_KEPT); is_first = false) {
        int64_t length = kernels_extent(source, 1);
        parts = length > PART ? (length + PART - 1) / PART : 1;
        tg_tensor best = kernels_scratch(source, TG_U64, TG_SHAPE(rows, parts, count));
        tg_op round = (is_first ? first_round : next_round)(tg_mut(best), source);
        all = tg_then(all, tg_generic(round, "B", kernels_tile_size(length, 128, PART)));
        tg_release(source);
        source = tg_reshape(best, TG_SHAPE(rows, parts * count));
        tg_release(best);
    }
    *keys = source;
    return all;
}

tg_op tg_argmax(tg_tensor indices, tg_tensor x)
{
    REQUIRE_TYPE(x, TYPES_FLOATS);
    REQUIRE_TYPE(indices, TYPES_INDICES);
    tg_tensor keys;
    tg_op op = find_greatest(x, 1, &keys);
    op = tg_then(op, finish_argmax(tg_mut(indices), keys));
    tg_release(keys);
    return op;
}

tg_op tg_top_k(tg_tensor values, tg_tensor indices, tg_tensor x)
{
    REQUIRE_TYPE(x, TYPES_FLOATS);
    REQUIRE_TYPE(indices, TYPES_INDICES);
    tg_tensor keys;
    tg_op op = find_greatest(x, kernels_extent(values, 1), &keys);
    op = tg_then(op, finish_top_k(tg_mut(values), tg_mut(indices), keys, x));
    tg_release(keys);
    return op;
}

tg_op tg_top_p(tg_tensor indices, tg_tensor x, tg_tensor uniform, float p, float temperature)
{
    REQUIRE_TYPE(x, TYPES_FLOATS);
    REQUIRE_TYPE(indices, TYPES_INDICES);
    return tg_generic(top_p(tg_mut(indices), x, uniform, p, temperature), "B",
                      kernels_tile_size(kernels_extent(x, 1), 128, 2048));
}
