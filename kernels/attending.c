#include "attending.h"

#include "segments.tile.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

tg_attention_options attending_options(tg_tensor q, const tg_attention_options *options)
{
    tg_attention_options settled = options ? *options : (tg_attention_options){0};
    int64_t head_size = kernels_extent(q, -1);
    if (settled.scale == 0)
        settled.scale = head_size ? 1 / sqrtf((float)head_size) : 1;
    if (settled.key_scale != 0)
        settled.scale *= settled.key_scale;
    if (settled.value_scale == 0)
        settled.value_scale = 1;
    settled.causal |= settled.window > 0;
    if (settled.window <= 0)
        settled.window = INT_MAX;
    return settled;
}

tg_op attending_check(const char *function, tg_tensor q, tg_tensor k, tg_tensor v,
                      const tg_attention_options *options)
{
    RETURN_IF_REFUSED(kernels_check_type(function, "k", k, kernels_type_of(q) | TYPES_FP8));
    RETURN_IF_REFUSED(kernels_check_type(function, "v", v, kernels_type_of(k)));
    int64_t heads = kernels_extent(q, 1), groups = kernels_extent(k, 1);
    REQUIRE_AS(function, !groups || heads % groups == 0,
               "it needs H %% G == 0, and 'q' has %" PRId64 " heads to the %" PRId64 " of 'k'",
               heads, groups);
    REQUIRE_AS(function, !groups || !heads || (kernels_extent(q, -1) && kernels_extent(v, -1)),
               "the heads are empty");
    REQUIRE_AS(function, options->soft_cap >= 0 && isfinite(options->soft_cap),
               "'soft_cap' is %g, and must be positive and finite, or 0", options->soft_cap);
    if (!options->sinks.id)
        return (tg_op){0};
    RETURN_IF_REFUSED(kernels_check_type(function, "sinks", options->sinks, TYPES_FLOATS));
    return kernels_check_shape(function, "sinks", options->sinks, TG_SHAPE(kernels_extent(q, 1)));
}

tg_tensor attending_sinks(struct call *call, tg_tensor q, const tg_attention_options *options)
{
    return options->sinks.id ? options->sinks : call_scratch(call, q, TG_F32, TG_SHAPE(0));
}

tg_op attending_scores(tg_op launch, const tg_attention_options *options)
{
    int32_t bits = 0;
    if (options->soft_cap > 0)
        memcpy(&bits, &options->soft_cap, sizeof bits);
    return tg_generic(tg_generic(launch, "SLIDES", options->window < INT_MAX), "CAP", bits);
}

tg_op attending_with_sinks(tg_op launch, const tg_attention_options *options)
{
    return tg_generic(launch, "SINKS", options->sinks.id != 0);
}

// f32 has no tensor core, and wide heads would not fit in shared memory.
int attending_keys(tg_tensor q, tg_tensor v, int64_t page, int wanted)
{
    bool is_wide = kernels_extent(q, -1) > 256 || kernels_extent(v, -1) > 256;
    if (kernels_describe(q).dtype == TG_F32 || is_wide)
        return 16;
    bool suits_pages = page % wanted == 0 || (page >= 16 && wanted % page == 0);
    return suits_pages && kernels_use_ptx(q) ? wanted : 64;
}

tg_tensor attending_by_head(struct call *call, tg_tensor packed)
{
    return call_hold(call, tg_permute(packed, TG_SHAPE(1, 0, 2)));
}

tg_tensor attending_offsets(struct call *call, tg_tensor ends, tg_tensor packed)
{
    tg_tensor offsets = call_scratch(call, packed, TG_I32, TG_SHAPE(kernels_extent(ends, 0) + 1));
    call_add(call, offsets_of_ends(tg_mut(offsets), ends, (int)kernels_extent(packed, 0)));
    return offsets;
}
