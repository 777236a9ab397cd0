// Launches the steps of a mixture of experts, and the grouped product.
#include "call.h"
#include "experts.tile.h"
#include "experts_few.tile.h"
#include "segments.tile.h"
#include "tiling.h"

#include <inttypes.h>

enum { MAX_EXPERTS = 4096, MAX_CHOICES = 256 };
enum { ROUTE_TILE = 128, SORT_TILE = 4096, COMBINE_TILE = 1024, VECTOR_TILE = 2048 };
enum { FEW = 4 }; // with this many experts for each choice, few are chosen twice

static tg_op check_count(const char *function, int64_t count)
{
    REQUIRE_AS(function, count <= MAX_CHOICES,
               "a token has %" PRId64 " choices, and the limit is %d", count, MAX_CHOICES);
    return (tg_op){0};
}

tg_op tg_experts_route(tg_tensor weights, tg_tensor choices, tg_tensor logits, bool normalize)
{
    int64_t experts = kernels_extent(logits, 1), count = kernels_extent(choices, 1);
    REQUIRE_RANK(logits, 2);
    REQUIRE_RANK(choices, 2);
    REQUIRE_TYPE(logits, TYPES_FLOATS);
    REQUIRE_TYPE(choices, TYPES_INDICES);
    REQUIRE_TYPE(weights, 1 << TG_F32);
    REQUIRE_SHAPE(choices, kernels_extent(logits, 0), count);
    REQUIRE_SHAPES(weights, choices);
    REQUIRE(experts <= MAX_EXPERTS, "there are %" PRId64 " experts, and the limit is %d", experts,
            MAX_EXPERTS);
    RETURN_IF_REFUSED(check_count(__func__, count));
    REQUIRE(count <= experts, "%" PRId64 " of %" PRId64 " experts cannot be chosen", count,
            experts);
    if (!count)
        return tg_nothing();
    int rows = ROUTE_TILE / kernels_tile_size(experts, 16, ROUTE_TILE);
    return tg_generic(experts_route(tg_mut(weights), tg_mut(choices), logits, normalize), "BM",
                      rows);
}

static tg_op grouped_product(tg_tensor c, tg_tensor a, tg_tensor b, tg_tensor offsets)
{
    struct product product = product_of(c, a, 1);
    return tiling_apply(gemm_grouped(tg_mut(c), a, b, offsets),
                        tiling_of_groups(&product, kernels_extent(b, 0), 1));
}

tg_op tg_gemm_grouped(tg_tensor c, tg_tensor a, tg_tensor b, tg_tensor ends)
{
    int64_t groups = kernels_extent(b, 0), rows = kernels_extent(a, 0);
    REQUIRE_RANK(a, 2);
    REQUIRE_RANK(b, 3);
    REQUIRE_TYPE(a, TYPES_OPERANDS);
    REQUIRE_TYPE_OF(b, a);
    REQUIRE_TYPE(ends, 1 << TG_I32);
    REQUIRE_SHAPE(b, groups, kernels_extent(a, 1), kernels_extent(b, 2));
    REQUIRE_SHAPE(c, rows, kernels_extent(b, 2));
    REQUIRE_SHAPE(ends, groups);
    if (!groups)
        return tg_fill(c, 0);
    struct call call = {0};
    tg_tensor offsets = call_scratch(&call, c, TG_I32, TG_SHAPE(groups + 2));
    call_add(&call, tg_generic(offsets_of_ends(tg_mut(offsets), ends, (int)rows), "CLIPS", true));
    return call_end(&call, grouped_product(c, a, b, offsets));
}

static tg_op by_rows(tg_op launch, int64_t depth)
{
    int step = kernels_tile_size(depth, 16, VECTOR_TILE / 2);
    return tg_generic(tg_generic(launch, "BK", step), "BN", VECTOR_TILE / step);
}

tg_op tg_experts(tg_tensor y, tg_tensor x, tg_tensor weights, tg_tensor choices, tg_tensor gate,
                 tg_tensor up, tg_tensor down, tg_activation activation)
{
    int64_t rows = kernels_extent(x, 0), width = kernels_extent(x, 1);
    int64_t experts = kernels_extent(gate, 0), inner = kernels_extent(gate, 1);
    int64_t count = kernels_extent(choices, 1), pairs = rows * count;
    REQUIRE_RANK(x, 2);
    REQUIRE_RANK(choices, 2);
    REQUIRE_RANK(gate, 3);
    REQUIRE_TYPE(x, TYPES_FLOATS);
    REQUIRE_TYPE(weights, 1 << TG_F32);
    REQUIRE_TYPE(choices, TYPES_INDICES);
    REQUIRE_TYPE_OF(y, x);
    REQUIRE_TYPE_OF(gate, x);
    REQUIRE_TYPE_OF(up, x);
    REQUIRE_TYPE_OF(down, x);
    REQUIRE_SHAPE(y, rows, width);
    REQUIRE_SHAPE(choices, rows, count);
    REQUIRE_SHAPE(weights, rows, count);
    REQUIRE_SHAPE(gate, experts, inner, width);
    REQUIRE_SHAPE(up, experts, inner, width);
    REQUIRE_SHAPE(down, experts, width, inner);
    REQUIRE_ACTIVATION(activation);
    RETURN_IF_REFUSED(check_count(__func__, count));
    REQUIRE(experts > 0, "there must be an expert");
    if (!pairs)
        return tg_fill(y, 0);

    struct call call = {0};
    tg_dtype dtype = kernels_describe(x).dtype;
    if (rows == 1 || pairs <= experts / FEW) {
        tg_tensor h = call_scratch(&call, x, dtype, TG_SHAPE(rows, count, inner));
        tg_op op = tg_generic(few_gated(tg_mut(h), x, gate, up, choices), "KIND", activation);
        call_add(&call, by_rows(op, width));
        return call_end(&call, by_rows(few_down(tg_mut(y), h, down, choices, weights), inner));
    }
    tg_tensor offsets = call_scratch(&call, x, TG_I32, TG_SHAPE(experts + 1));
    tg_tensor tokens = call_scratch(&call, x, TG_I32, TG_SHAPE(pairs));
    tg_tensor slots = call_scratch(&call, x, TG_I32, TG_SHAPE(pairs));
    tg_tensor hidden = call_scratch(&call, x, dtype, TG_SHAPE(pairs, inner));
    tg_tensor results = call_scratch(&call, x, dtype, TG_SHAPE(pairs, width));

    tg_op op =
        experts_sort(tg_mut(offsets), tokens, slots, call_input(&call, choices, TG_SHAPE(pairs)));
    int step = kernels_tile_size(pairs, 128, SORT_TILE);
    op = tg_hint(tg_generic(tg_generic(op, "C", count), "B", step), "warps", step / 128);
    call_add(&call, op);
    struct product product = product_of(hidden, x, 1);
    op =
        tg_generic(experts_gated(tg_mut(hidden), x, gate, up, tokens, offsets), "KIND", activation);
    call_add(&call, tiling_apply(op, tiling_of_groups(&product, experts, 2)));
    tg_tensor right = call_hold(&call, tg_permute(down, TG_SHAPE(0, 2, 1)));
    call_add(&call, grouped_product(results, hidden, right, offsets));
    op = experts_combine(tg_mut(y), results, call_input(&call, slots, TG_SHAPE(rows, count)),
                         weights);
    return call_end(&call, tg_generic(op, "BN", kernels_tile_size(width, 16, COMBINE_TILE)));
}
