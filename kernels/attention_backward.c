// Chooses the tiles of attention's backward pass.
#include "attending.h"
#include "attention_backward.tile.h"

enum { WIDEST_FOR_BOTH_SUMS = 128 };

static tg_op tiled(tg_op launch, tg_tensor q, const tg_attention_options *options, bool is_wide,
                   int step)
{
    tg_device_info device = kernels_device(q);
    int own = is_wide || device.architecture < 90 || device.architecture >= 120 ? 64 : 128;
    if (is_wide || device.architecture >= 120) // for want of shared memory
        step = 32;
    if (device.is_cuda && kernels_describe(q).dtype == TG_F32)
        own = step = 16; // it has no tensor core
    launch = tg_generic(tg_generic(launch, "OWN", own), "STEP", step);
    return attending_scores(tg_generic(launch, "CAUSAL", options->causal), options);
}

tg_op tg_attention_backward(tg_tensor dq, tg_tensor dk, tg_tensor dv, tg_tensor d_o, tg_tensor o,
                            tg_tensor lse, tg_tensor q, tg_tensor k, tg_tensor v,
                            const tg_attention_options *options)
{
    REQUIRE_ARGUMENTS(ARGUMENT(q, TYPES_FLOATS, "BHSD"), ARGUMENT(k, AS_THE_FIRST, "BGLD"),
                      ARGUMENT(v, AS_THE_FIRST, "BGLV"), ARGUMENT(o, AS_THE_FIRST, "BHSV"),
                      ARGUMENT(lse, TYPES_F32, "BHS"), ARGUMENT(d_o, AS_THE_FIRST, "BHSV"),
                      ARGUMENT(dq, AS_THE_FIRST, "BHSD"), ARGUMENT(dk, AS_THE_FIRST, "BGLD"),
                      ARGUMENT(dv, AS_THE_FIRST, "BGLV"));
    tg_attention_options settled = attending_options(q, options);
    RETURN_IF_REFUSED(attending_check(__func__, q, k, v, &settled));
    REQUIRE(settled.value_scale == 1, "it takes no 'value_scale'");
    struct call call = {0};
    int64_t size =
        kernels_extent(q, 3) > kernels_extent(v, 3) ? kernels_extent(q, 3) : kernels_extent(v, 3);
    tg_tensor delta =
        call_scratch(&call, q, TG_F32,
                     TG_SHAPE(kernels_extent(q, 0), kernels_extent(q, 1), kernels_extent(q, 2)));
    call_add(&call, attention_deltas(tg_mut(delta), o, d_o));
    bool is_wide = size > WIDEST_FOR_BOTH_SUMS;
    for (int turn = 0; turn <= is_wide; turn++) {
        tg_op op = key_gradients(tg_mut(dk), tg_mut(dv), d_o, lse, delta, q, k, v, settled.window,
                                 settled.scale);
        op = tg_generic(tg_generic(op, "KEYS", turn == 0), "VALUES", turn == is_wide);
        // Beside two sums of 128 columns, the scores of 64 queries fit only with wgmma.
        bool is_tight = size > 64 && kernels_device(q).architecture != 90;
        call_add(&call, tiled(op, q, &settled, is_wide, is_tight ? 32 : 64));
    }
    tg_op op = query_gradients(tg_mut(dq), d_o, lse, delta, q, k, v, settled.window, settled.scale);
    return call_end(&call, tiled(op, q, &settled, is_wide, 64));
}
