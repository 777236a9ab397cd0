// A mixture of experts. Nothing here waits for the host, so one graph serves any routing.
// A token has at most 256 choices.
#ifndef TEGULA_KERNELS_EXPERTS_H
#define TEGULA_KERNELS_EXPERTS_H

#include <tegula/kernels/elementwise.h>

// Chooses C of E experts for each of M tokens. `choices`, i32 or i64 [M][C], gets the places of the
// C greatest of logits[M][E], the greatest first and the first of equals first. `weights`, f32
// [M][C], gets their softmax: over the chosen if `normalize`, and else over all. E is at most 4096.
TG_API tg_op tg_experts_route(tg_tensor weights, tg_tensor choices, tg_tensor logits,
                              bool normalize);

// y[m] = the sum over c of weights[m][c] * down[e] (activation(gate[e] x[m]) * (up[e] x[m])), where
// e is choices[m][c].
//
// y and x are [M][H]; gate and up are [E][I][H], and down is [E][H][I]. All have one type: f16,
// bf16 or f32. y may be x. A negative choice adds nothing, and one of E or more fails the op.
TG_API tg_op tg_experts(tg_tensor y, tg_tensor x, tg_tensor weights, tg_tensor choices,
                        tg_tensor gate, tg_tensor up, tg_tensor down, tg_activation activation);

#endif
