// Chooses the tile sizes of attention on a paged cache, and how many parts decoding has.
#include "call.h"
#include "paged.tile.h"

#include <limits.h>

enum { PARTS_FOR_A_PROCESSOR = 2 }; // the blocks that it runs at once

tg_op tg_attention_paged_prefill(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                                 tg_tensor table, tg_tensor lengths, tg_tensor ends,
                                 const tg_attention_options *options)
{
    REQUIRE_TYPE(q, TYPES_OPERANDS);
    tg_attention_options settled = kernels_attention_options(q, options);
    tg_device_info device = kernels_device(q);
    int rows = device.architecture < 90 || device.architecture >= 120 ? 64 : 128;
    if (device.is_cuda && kernels_describe(q).dtype == TG_F32)
        rows = 16;
    tg_tensor outputs = tg_permute(o, TG_SHAPE(1, 0, 2)),
              queries = tg_permute(q, TG_SHAPE(1, 0, 2));
    tg_op launch = paged_prefill(tg_mut(outputs), queries, k, v, table, lengths, ends,
                                 settled.window, settled.scale);
    tg_release(outputs);
    tg_release(queries);
    launch = tg_generic(tg_generic(launch, "BM", rows), "BN", kernels_keys_in_a_tile(k, true));
    launch = tg_generic(launch, "CAUSAL", settled.causal);
    return tg_generic(launch, "SLIDES", settled.window < INT_MAX);
}

tg_op tg_attention_paged_balanced(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                                  tg_tensor table, tg_tensor lengths,
                                  const tg_attention_options *options)
{
    REQUIRE_TYPE(q, TYPES_OPERANDS);
    tg_attention_options settled = kernels_attention_options(q, options);
    int64_t batch = kernels_extent(q, 0), groups = kernels_extent(k, 1);
    int64_t count =
        batch + 1 +
        (PARTS_FOR_A_PROCESSOR * kernels_device(q).processors - 1) / (groups ? groups : 1);
    int keys = kernels_keys_in_a_tile(k, true);
    tg_tensor outputs = kernels_by_group(o, groups), queries = kernels_by_group(q, groups);
    int64_t share = kernels_extent(queries, 2), head_size = kernels_extent(queries, 3);
    tg_tensor items = kernels_scratch(queries, TG_I32, TG_SHAPE(count, 4));
    tg_tensor ranges = kernels_scratch(queries, TG_I32, TG_SHAPE(batch, 2));
    tg_tensor parts = kernels_scratch(queries, TG_F32, TG_SHAPE(count, groups, share, head_size));
    tg_tensor logs = kernels_scratch(queries, TG_F32, TG_SHAPE(count, groups, share));

    tg_op plan = paged_plan(tg_mut(items), tg_mut(ranges), lengths, (int)kernels_extent(table, 1),
                            (int)kernels_extent(k, 2), settled.window);
    tg_op attend =
        paged_parts(tg_mut(parts), tg_mut(logs), queries, k, v, table, items, settled.scale);
    attend = tg_generic(tg_generic(attend, "BN", keys), "SLIDES", settled.window < INT_MAX);
    attend = tg_generic(attend, "FEW_ROWS", !kernels_device(q).is_cuda);
    tg_op gather = paged_gather(tg_mut(outputs), parts, logs, ranges);
    const tg_tensor own[] = {outputs, queries, items, ranges, parts, logs};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        tg_release(own[i]);
    return tg_then(tg_generic(plan, "BN", keys), tg_then(attend, gather));
}
