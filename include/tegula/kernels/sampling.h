// Choosing from rows of scores: x is [R][C], of floats that f32 can hold. Indices are i32 or
// i64.
#ifndef TEGULA_KERNELS_SAMPLING_H
#define TEGULA_KERNELS_SAMPLING_H

#include <tegula/handle.h>

// `indices` is [R]. NaN counts as the greatest, and the first of equals wins. C is not 0.
TG_API tg_op tg_argmax(tg_tensor indices, tg_tensor x);

// The K greatest of each row, in that order: `values` and `indices` are [R][K], with K at most
// C and at most 1024.
TG_API tg_op tg_top_k(tg_tensor values, tg_tensor indices, tg_tensor x);

// Draws indices [R] from softmax(x / temperature), cut to its nucleus: the most likely entries
// that together reach probability p, and any that tie with the last. `uniform` is f32 [R] in [0,
// 1), and picks among them in the order of their indices. The temperature must be positive.
TG_API tg_op tg_top_p(tg_tensor indices, tg_tensor x, tg_tensor uniform, float p,
                      float temperature);

#endif
