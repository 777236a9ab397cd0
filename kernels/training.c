// Launches cross-entropy and AdamW.
#include "call.h"
#include "training.tile.h"

#include <math.h>

enum { LONGEST_STEP = 8192, WARP_SHARE = 512, ADAMW_TILE = 2048 };

static tg_op by_rows(tg_op launch, tg_tensor logits, float smoothing)
{
    int step = kernels_tile_size(kernels_extent(logits, 1), 32, LONGEST_STEP);
    launch = tg_generic(tg_generic(launch, "BC", step), "SMOOTHS", smoothing != 0);
    launch = tg_hint(launch, "occupancy", step == LONGEST_STEP ? 2 : 0);
    return tg_hint(launch, "warps", kernels_ceil_div(step, WARP_SHARE));
}

tg_op tg_cross_entropy(tg_tensor losses, tg_tensor logits, tg_tensor labels, float smoothing)
{
    REQUIRE_ARGUMENTS(ARGUMENT(logits, TYPES_FLOATS, "RC"), ARGUMENT(labels, TYPES_INDICES, "R"),
                      ARGUMENT(losses, TYPES_F32, "R"));
    REQUIRE(smoothing >= 0 && smoothing <= 1, "'smoothing' is %g, and not from 0 to 1", smoothing);
    return by_rows(cross_entropy(tg_mut(losses), logits, labels, smoothing), logits, smoothing);
}

tg_op tg_cross_entropy_backward(tg_tensor dlogits, tg_tensor losses, tg_tensor dlosses,
                                tg_tensor logits, tg_tensor labels, float smoothing)
{
    REQUIRE_ARGUMENTS(ARGUMENT(logits, TYPES_FLOATS, "RC"), ARGUMENT(labels, TYPES_INDICES, "R"),
                      ARGUMENT(dlogits, AS_THE_FIRST, "RC"), ARGUMENT(losses, TYPES_F32, "R"));
    REQUIRE_BROADCAST(dlosses, TYPES_F32, TG_SHAPE(kernels_extent(logits, 0)));
    REQUIRE(smoothing >= 0 && smoothing <= 1, "'smoothing' is %g, and not from 0 to 1", smoothing);
    struct call call = {0};
    tg_shape rows = TG_SHAPE(kernels_extent(logits, 0));
    bool is_in_place = kernels_same_view(dlogits, logits);
    if (!losses.id)
        losses = call_scratch(&call, logits, TG_F32, rows);
    dlosses = call_hold(&call, tg_broadcast(dlosses, rows));
    tg_op op = cross_entropy_backward(tg_mut(dlogits), tg_mut(losses), dlosses,
                                      is_in_place ? call_stand_in(&call, logits) : logits, labels,
                                      smoothing);
    return call_end(&call, by_rows(tg_generic(op, "IN_PLACE", is_in_place), logits, smoothing));
}

static bool is_decay(double beta)
{
    return beta >= 0 && beta < 1;
}

static bool is_amount(double number)
{
    return number >= 0 && isfinite(number);
}

static tg_op adamw_step(const tg_tensor *tensors, const tg_adamw_options *o)
{
    struct call call = {0};
    tg_shape shape = kernels_flat_shape(tensors, 4);
    tg_pieces updated[3];
    for (int k = 0; k < 3; k++) {
        tg_tensor matrix = call_updated(&call, tensors[k], shape);
        updated[k] = tg_partition(matrix, kernels_tile(matrix, ADAMW_TILE));
    }
    tg_tensor gradients = call_input(&call, tensors[3], shape);
    tg_tensor scale = o->gradient_scale.id
                          ? call_hold(&call, tg_reshape(o->gradient_scale, TG_SHAPE(1)))
                          : call_scratch(&call, gradients, TG_F32, TG_SHAPE(0));
    double rate = o->learning_rate / (1 - pow(o->beta1, (double)o->step));
    double boost = 1 / sqrt(1 - pow(o->beta2, (double)o->step));
    return call_end(&call,
                    adamw(updated[0], updated[1], updated[2], gradients, scale,
                          (float)(1 - o->beta1), (float)(1 - o->beta2), (float)rate, (float)boost,
                          (float)o->epsilon, (float)(1 - o->learning_rate * o->weight_decay)));
}

tg_op tg_adamw(tg_tensor weights, tg_tensor means, tg_tensor squares, tg_tensor gradients,
               const tg_adamw_options *options)
{
    REQUIRE_TYPE(weights, TYPES_FLOATS);
    REQUIRE_TYPE(means, TYPES_FLOATS);
    REQUIRE_TYPE_OF(squares, means);
    REQUIRE_TYPE(gradients, TYPES_FLOATS);
    REQUIRE_SHAPES(weights, means, squares, gradients);
    options = options ? options : &(const tg_adamw_options){0};
    REQUIRE(options->step >= 1, "it needs options, whose 'step' counts from 1");
    tg_tensor_info scale = kernels_describe(options->gradient_scale);
    REQUIRE(!scale.dtype || (scale.dtype == TG_F32 && scale.count == 1),
            "'gradient_scale' must be one f32");
    REQUIRE(is_decay(options->beta1) && is_decay(options->beta2),
            "the betas are %g and %g, and must be at least 0 and below 1", options->beta1,
            options->beta2);
    REQUIRE(is_amount(options->learning_rate) && is_amount(options->epsilon) &&
                is_amount(options->weight_decay),
            "the learning rate, epsilon and the weight decay must be finite, and not negative");
    return adamw_step((tg_tensor[]){weights, means, squares, gradients}, options);
}
