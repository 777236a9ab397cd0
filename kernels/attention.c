// Chooses the tile sizes of attention for many queries.
#include "attending.h"
#include "attention.tile.h"
#include "paged.tile.h"

enum { LONG_SEQUENCE = 2048 };

// `queries` is their count in a sequence. Pages have their own tiles of keys.
static tg_op tiled(tg_op launch, tg_tensor q, tg_tensor v, int64_t queries, bool is_paged,
                   const tg_attention_options *options)
{
    tg_device_info device = kernels_device(q);
    tg_dtype dtype = kernels_describe(q).dtype;
    bool is_wide = kernels_extent(q, -1) > 128 || kernels_extent(v, -1) > 128;
    bool is_light = kernels_extent(q, -1) <= 64 || queries < LONG_SEQUENCE;
    int rows = 128, columns = is_wide ? 64 : 128;
    if (device.architecture == 90 && is_light && !is_wide && !is_paged && !kernels_use_ptx(q)) {
        rows = 64;
        launch = tg_hint(launch, "band", 1); // one head after another, so its keys stay cached
    }
    // For a CPU's cache, a small shared memory, or keys that must be converted.
    if (device.architecture < 90 || device.architecture >= 120 ||
        kernels_describe(v).dtype != dtype)
        rows = columns = 64;
    if (device.is_cuda && dtype == TG_F32)
        rows = columns = 16; // it has no tensor core
    if (is_paged)
        columns = attending_keys(q, v, kernels_extent(v, 2), columns);
    launch = tg_generic(tg_generic(launch, "BM", rows), "BN", columns);
    return attending_scores(tg_generic(launch, "CAUSAL", options->causal), options);
}

static tg_op with_lse(struct call *call, tg_tensor o, tg_tensor lse, tg_tensor q, tg_tensor k,
                      tg_tensor v, const tg_attention_options *s)
{
    tg_op launch = attention_lse(tg_mut(o), tg_mut(lse), q, k, v, attending_sinks(call, q, s),
                                 s->window, s->scale, s->value_scale);
    return call_end(call,
                    tiled(attending_with_sinks(launch, s), q, v, kernels_extent(q, 2), false, s));
}

tg_op tg_attention(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                   const tg_attention_options *options)
{
    tg_attention_options s = attending_options(q, options);
    REQUIRE_ARGUMENTS(ARGUMENT(q, TYPES_OPERANDS, "BHSD"), ARGUMENT(k, TYPES_ANY, "BGLD"),
                      ARGUMENT(v, TYPES_ANY, "BGLV"), ARGUMENT(o, AS_THE_FIRST, "BHSV"));
    RETURN_IF_REFUSED(attending_check(__func__, q, k, v, &s));
    if (!s.sinks.id && s.value_scale == 1)
        return tiled(attention(tg_mut(o), q, k, v, s.window, s.scale), q, v, kernels_extent(q, 2),
                     false, &s);
    struct call call = {0};
    tg_shape queries = TG_SHAPE(kernels_extent(q, 0), kernels_extent(q, 1), kernels_extent(q, 2));
    return with_lse(&call, o, call_scratch(&call, q, TG_F32, queries), q, k, v, &s);
}

tg_op tg_attention_lse(tg_tensor o, tg_tensor lse, tg_tensor q, tg_tensor k, tg_tensor v,
                       const tg_attention_options *options)
{
    tg_attention_options s = attending_options(q, options);
    REQUIRE_ARGUMENTS(ARGUMENT(q, TYPES_FLOATS, "BHSD"), ARGUMENT(k, TYPES_ANY, "BGLD"),
                      ARGUMENT(v, TYPES_ANY, "BGLV"), ARGUMENT(o, AS_THE_FIRST, "BHSV"),
                      ARGUMENT(lse, TYPES_F32, "BHS"));
    RETURN_IF_REFUSED(attending_check(__func__, q, k, v, &s));
    return with_lse(&(struct call){0}, o, lse, q, k, v, &s);
}

tg_op tg_attention_ragged(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                          tg_tensor query_lengths, tg_tensor key_lengths,
                          const tg_attention_options *options)
{
    tg_attention_options s = attending_options(q, options);
    REQUIRE_ARGUMENTS(ARGUMENT(q, TYPES_OPERANDS, "BHSD"), ARGUMENT(k, TYPES_ANY, "BGLD"),
                      ARGUMENT(v, TYPES_ANY, "BGLV"), ARGUMENT(o, AS_THE_FIRST, "BHSV"),
                      ARGUMENT(query_lengths, TYPES_I32, "B"),
                      ARGUMENT(key_lengths, TYPES_I32, "B"));
    RETURN_IF_REFUSED(attending_check(__func__, q, k, v, &s));
    struct call call = {0};
    tg_op launch =
        attention_ragged(tg_mut(o), q, k, v, query_lengths, key_lengths,
                         attending_sinks(&call, q, &s), s.window, s.scale, s.value_scale);
    return call_end(&call,
                    tiled(attending_with_sinks(launch, &s), q, v, kernels_extent(q, 2), false, &s));
}

tg_op tg_attention_packed(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v, tg_tensor query_ends,
                          tg_tensor key_ends, const tg_attention_options *options)
{
    tg_attention_options s = attending_options(q, options);
    REQUIRE_ARGUMENTS(ARGUMENT(q, TYPES_OPERANDS, "MHD"), ARGUMENT(k, TYPES_ANY, "NGD"),
                      ARGUMENT(v, TYPES_ANY, "NGV"), ARGUMENT(o, AS_THE_FIRST, "MHV"),
                      ARGUMENT(query_ends, TYPES_I32, "B"), ARGUMENT(key_ends, TYPES_I32, "B"));
    RETURN_IF_REFUSED(attending_check(__func__, q, k, v, &s));
    struct call call = {0};
    tg_tensor offsets = attending_offsets(&call, query_ends, q);
    bool are_alike =
        kernels_same_view(query_ends, key_ends) && kernels_extent(q, 0) <= kernels_extent(k, 0);
    tg_op launch =
        attention_packed(tg_mut(attending_by_head(&call, o)), attending_by_head(&call, q),
                         attending_by_head(&call, k), attending_by_head(&call, v), offsets,
                         are_alike ? offsets : attending_offsets(&call, key_ends, k),
                         attending_sinks(&call, q, &s), s.window, s.scale, s.value_scale);
    return call_end(&call,
                    tiled(attending_with_sinks(launch, &s), q, v, kernels_extent(q, 0), false, &s));
}

tg_op tg_attention_paged_prefill(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                                 tg_tensor table, tg_tensor lengths, tg_tensor ends,
                                 const tg_attention_options *options)
{
    tg_attention_options s = attending_options(q, options);
    REQUIRE_ARGUMENTS(ARGUMENT(q, TYPES_OPERANDS, "MHD"), ARGUMENT(k, TYPES_ANY, "PGLD"),
                      ARGUMENT(v, TYPES_ANY, "PGLV"), ARGUMENT(o, AS_THE_FIRST, "MHV"),
                      ARGUMENT(table, TYPES_I32, "BN"), ARGUMENT(lengths, TYPES_I32, "B"),
                      ARGUMENT(ends, TYPES_I32, "B"));
    RETURN_IF_REFUSED(attending_check(__func__, q, k, v, &s));
    struct call call = {0};
    tg_tensor offsets = attending_offsets(&call, ends, q);
    call_add(&call, paged_check(lengths, k, table, offsets, s.window));
    tg_op launch = paged_packed(tg_mut(attending_by_head(&call, o)), attending_by_head(&call, q), k,
                                v, table, lengths, offsets, attending_sinks(&call, q, &s), s.window,
                                s.scale, s.value_scale);
    return call_end(&call,
                    tiled(attending_with_sinks(launch, &s), q, v, kernels_extent(q, 0), true, &s));
}
