// Reductions along one axis; a negative one counts from the end.
//
// y has the shape of x without that axis, or with 1 in its place. Each may be f16, bf16, f32 or
// f64. They compute in f64 if either is, and else in f32; the same call gives the same bits again.
#ifndef TEGULA_KERNELS_REDUCE_H
#define TEGULA_KERNELS_REDUCE_H

#include <tegula/handle.h>

// Along an empty axis, the sum is 0 and the mean NaN.
TG_API tg_op tg_reduce_sum(tg_tensor y, tg_tensor x, int axis);
TG_API tg_op tg_reduce_mean(tg_tensor y, tg_tensor x, int axis);

// These propagate NaN, and refuse an empty axis.
TG_API tg_op tg_reduce_max(tg_tensor y, tg_tensor x, int axis);
TG_API tg_op tg_reduce_min(tg_tensor y, tg_tensor x, int axis);

#endif
