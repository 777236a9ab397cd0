// Choosing from rows of scores: x is [R][C], of floats that f32 can hold. Indices are i32 or
// i64.
#ifndef TEGULA_KERNELS_SAMPLING_H
#define TEGULA_KERNELS_SAMPLING_H

#include <tegula/handle.h>

// `indices` is [R]. NaN counts as the greatest, and the first of equals wins. C is not 0.
TG_API tg_op tg_argmax(tg_tensor indices, tg_tensor x);

// The K greatest of each row, in that order: `values` and `indices` are [R][K], with K at most C.
TG_API tg_op tg_top_k(tg_tensor values, tg_tensor indices, tg_tensor x);

// Draws indices [R] from softmax(x / temperature), cut to its nucleus: the most likely entries
// that together reach probability p, and any that tie with the last. `uniform` is f32 [R] in [0,
// 1), and picks among them in the order of their indices. The temperature must be positive.
TG_API tg_op tg_top_p(tg_tensor indices, tg_tensor x, tg_tensor uniform, float p,
                      float temperature);

// Starts zeroed. Each setting is a tensor on the device that broadcasts to [R], so that one graph
// serves any values; or a zeroed handle, to leave it out. They apply in this order.
typedef struct tg_sampling_options {
    tg_tensor temperature; // f32; 0 takes the first greatest score, and a negative one fails the op
    tg_tensor top_k;       // i32: keeps that many of the greatest, and their ties; 0 keeps all
    tg_tensor top_p;       // f32: keeps the nucleus of those; 1 keeps all
    tg_tensor min_p;       // f32: keeps those at least that many times as likely as the best
    uint64_t spare[8];
} tg_sampling_options;

// As tg_top_p, with settings for each row. `options` may be NULL.
TG_API tg_op tg_sample(tg_tensor indices, tg_tensor x, tg_tensor uniform,
                       const tg_sampling_options *options);

// Lowers, in place, each score whose count is positive; `counts` is i32 [R][C]. The score is
// divided by `repetition`, or multiplied if it is negative, and loses presence + count * frequency.
// Those three are f32, and are given as the settings above are.
TG_API tg_op tg_penalize(tg_tensor x, tg_tensor counts, tg_tensor repetition, tg_tensor presence,
                         tg_tensor frequency);

#endif
