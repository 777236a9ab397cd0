// A loss and an optimiser, on f16, bf16 or f32. They compute in f32.
#ifndef TEGULA_KERNELS_TRAINING_H
#define TEGULA_KERNELS_TRAINING_H

#include <tegula/handle.h>

// Each row's loss, as f32 [R], from logits [R][C] and i32 or i64 labels [R]. A row whose label is
// negative is ignored: its loss and its gradient are 0. A label of C or more fails the op.
// `smoothing`, from 0 to 1, is the share of the target that is spread evenly over all classes.
TG_API tg_op tg_cross_entropy(tg_tensor losses, tg_tensor logits, tg_tensor labels,
                              float smoothing);

// The gradient of the logits, from that of the losses, which is f32 and broadcasts to [R]. It needs
// no forward pass, and writes `losses` too, unless that is a zeroed handle. `dlogits` may be
// `logits` itself.
TG_API tg_op tg_cross_entropy_backward(tg_tensor dlogits, tg_tensor losses, tg_tensor dlosses,
                                       tg_tensor logits, tg_tensor labels, float smoothing);

// Starts zeroed. No number has a default.
typedef struct tg_adamw_options {
    int64_t step; // from 1
    double learning_rate, beta1, beta2, epsilon, weight_decay;
    tg_tensor gradient_scale; // one f32 on the device, as for clipping; a zeroed handle for none
    uint64_t spare[8];
} tg_adamw_options;

// One step of AdamW, as PyTorch defines it, on the weights and their two moments. All four tensors
// have one shape, and the moments one type.
TG_API tg_op tg_adamw(tg_tensor weights, tg_tensor means, tg_tensor squares, tg_tensor gradients,
                      const tg_adamw_options *options);

#endif
