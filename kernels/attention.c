// Chooses the tile sizes of attention, and how many programs share the keys of one query.
#include "attention.tile.h"
#include "call.h"

#include <limits.h>
#include <math.h>

enum { LONG_SEQUENCE = 2048 };
enum { MAX_PARTS = 32, LEAST_KEYS_IN_A_PART = 256, BLOCKS_ON_A_PROCESSOR = 2 };

static tg_op tiled(tg_op launch, tg_tensor q, const tg_attention_options *options)
{
    tg_device_info device = kernels_device(q);
    bool is_wide = kernels_extent(q, 3) > 128;
    bool is_light = kernels_extent(q, 3) <= 64 || kernels_extent(q, 2) < LONG_SEQUENCE;
    int rows = 128, columns = is_wide ? 64 : 128;
    if (device.architecture == 90 && is_light && !is_wide && !kernels_use_ptx(q)) {
        rows = 64;
        launch =
            tg_hint(launch, "band", 1); // one head after another, so its keys stay in the cache
    }
    if (device.architecture < 90 || device.architecture >= 120)
        rows = columns = 64; // for a CPU's cache, or a small shared memory
    if (device.is_cuda && kernels_describe(q).dtype == TG_F32)
        rows = columns = 16; // it has no tensor core
    launch = tg_generic(launch, "BM", rows);
    launch = tg_generic(tg_generic(launch, "BN", columns), "CAUSAL", options->causal);
    return tg_generic(launch, "SLIDES", options->window < INT_MAX);
}

tg_op tg_attention(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                   const tg_attention_options *options)
{
    REQUIRE_TYPE(q, TYPES_OPERANDS);
    tg_attention_options settled = kernels_attention_options(q, options);
    return tiled(attention(tg_mut(o), q, k, v, settled.window, settled.scale), q, &settled);
}

tg_op tg_attention_lse(tg_tensor o, tg_tensor lse, tg_tensor q, tg_tensor k, tg_tensor v,
                       const tg_attention_options *options)
{
    REQUIRE_TYPE(q, TYPES_FLOATS);
    tg_attention_options settled = kernels_attention_options(q, options);
    return tiled(attention_lse(tg_mut(o), tg_mut(lse), q, k, v, settled.window, settled.scale), q,
                 &settled);
}

tg_op tg_attention_ragged(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                          tg_tensor query_lengths, tg_tensor key_lengths,
                          const tg_attention_options *options)
{
    REQUIRE_TYPE(q, TYPES_OPERANDS);
    tg_attention_options settled = kernels_attention_options(q, options);
    return tiled(attention_ragged(tg_mut(o), q, k, v, query_lengths, key_lengths, settled.window,
                                  settled.scale),
                 q, &settled);
}

struct cache {
    tg_tensor k, v, table, lengths;
    bool is_paged;
};

static int choose_parts(tg_tensor q, const struct cache *cache, int window)
{
    double programs = (double)kernels_extent(q, 0) * (double)kernels_extent(cache->k, 1);
    double keys =
        fmin(window, (double)kernels_extent(cache->table, 1) * (double)kernels_extent(cache->k, 2));
    double wanted = BLOCKS_ON_A_PROCESSOR * kernels_device(q).processors / fmax(programs, 1);
    return (int)fmax(1, fmin(fmin(wanted, keys / LEAST_KEYS_IN_A_PART), MAX_PARTS));
}

static tg_op decode(tg_tensor o, tg_tensor q, const struct cache *cache,
                    const tg_attention_options *options)
{
    tg_attention_options settled = kernels_attention_options(q, options);
    int64_t batch = kernels_extent(q, 0), groups = kernels_extent(cache->k, 1);
    int64_t count = choose_parts(q, cache, settled.window);
    tg_tensor outputs = kernels_by_group(o, groups), queries = kernels_by_group(q, groups);
    int64_t share = kernels_extent(queries, 2), head_size = kernels_extent(queries, 3);
    tg_tensor parts =
        kernels_scratch(queries, TG_F32, TG_SHAPE(batch, groups, count, share, head_size));
    tg_tensor logs = kernels_scratch(queries, TG_F32, TG_SHAPE(batch, groups, count, share));

    tg_op attend = decode_parts(tg_mut(parts), tg_mut(logs), queries, cache->k, cache->v,
                                cache->table, cache->lengths, settled.window, settled.scale);
    attend = tg_generic(tg_generic(attend, "BN", kernels_keys_in_a_tile(cache->k, cache->is_paged)),
                        "PAGED", cache->is_paged);
    attend = tg_generic(attend, "SLIDES", settled.window < INT_MAX);
    tg_op gather = tg_generic(decode_gather(tg_mut(outputs), parts, logs), "BP", MAX_PARTS);
    tg_release(outputs);
    tg_release(queries);
    tg_release(parts);
    tg_release(logs);
    return tg_then(attend, gather);
}

tg_op tg_attention_decode(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v, tg_tensor lengths,
                          const tg_attention_options *options)
{
    REQUIRE_TYPE(q, TYPES_OPERANDS);
    // Each sequence is one page, so only the shape of its table matters.
    tg_tensor table = tg_reshape(lengths, TG_SHAPE(kernels_extent(lengths, 0), 1));
    tg_op op = decode(o, q, &(struct cache){k, v, table, lengths, false}, options);
    tg_release(table);
    return op;
}

tg_op tg_attention_paged(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v, tg_tensor table,
                         tg_tensor lengths, const tg_attention_options *options)
{
    REQUIRE_TYPE(q, TYPES_OPERANDS);
    return decode(o, q, &(struct cache){k, v, table, lengths, true}, options);
}
