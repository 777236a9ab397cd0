#include "epilogue.h"

#include "gemm.tile.h"

tg_gemm_options epilogue_options(const tg_gemm_options *options)
{
    tg_gemm_options settled = options ? *options : (tg_gemm_options){0};
    if (settled.scale == 0)
        settled.scale = 1;
    return settled;
}

bool epilogue_has_work(const tg_gemm_options *options)
{
    return options->scale != 1 || options->bias.id || options->activation != TG_ACTIVATION_IDENTITY;
}

tg_op epilogue_check(const char *function, tg_tensor c, tg_tensor a, tg_tensor b,
                     const tg_gemm_options *options)
{
    int64_t columns = kernels_extent(b, 0);
    RETURN_IF_REFUSED(
        kernels_check_shape(function, "c", c, TG_SHAPE(kernels_extent(a, 0), columns)));
    RETURN_IF_REFUSED(kernels_check_type(function, "c", c, TYPES_OPERANDS | 1 << TG_F64));
    REQUIRE_AS(function, options->splits >= 0, "'splits' is %d, and may not be negative",
               options->splits);
    REQUIRE_AS(function, (unsigned)options->activation <= TG_ACTIVATION_TANH,
               "there is no such activation as %d", (int)options->activation);
    if (!options->bias.id)
        return (tg_op){0};
    RETURN_IF_REFUSED(kernels_check_type(function, "bias", options->bias, kernels_type_of(c)));
    return kernels_check_shape(function, "bias", options->bias, TG_SHAPE(columns));
}

static tg_tensor bias_or_none(struct call *call, tg_tensor bias, tg_tensor output)
{
    return bias.id ? bias : call_scratch(call, output, kernels_describe(output).dtype, TG_SHAPE(0));
}

struct epilogue epilogue_begin(struct call *call, tg_tensor c, const tg_gemm_options *options,
                               struct tiling tiling)
{
    struct epilogue e = {.call = call, .c = c, .options = *options, .is_split = tiling.splits != 1};
    tg_shape parts = TG_SHAPE(tiling.splits, kernels_extent(c, 0), kernels_extent(c, 1));
    e.sums = e.is_split ? call_scratch(call, c, TG_F32, parts) : call_batch_of_one(call, c);
    e.bias = bias_or_none(call, e.is_split ? (tg_tensor){0} : options->bias, e.sums);
    e.scale = e.is_split ? 1 : options->scale;
    return e;
}

tg_op epilogue_end(const struct epilogue *e, tg_op launch)
{
    if (e->is_split) {
        call_add(e->call, launch);
        launch = gemm_gather(tg_mut(e->c), e->sums, bias_or_none(e->call, e->options.bias, e->c),
                             e->options.scale);
        launch = tg_generic(launch, "BP", kernels_tile_size(kernels_extent(e->sums, 0), 2, 8));
        launch = tg_hint(launch, "warps", 4); // so that each thread has all the parts of its sums
    }
    launch = tg_generic(launch, "BIASED", e->options.bias.id != 0);
    return call_end(e->call, tg_generic(launch, "KIND", e->options.activation));
}
