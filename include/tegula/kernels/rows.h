// Kernels along the last axis, of any length. The other axes must merge into one without a copy.
#ifndef TEGULA_KERNELS_ROWS_H
#define TEGULA_KERNELS_ROWS_H

#include <tegula/handle.h>

// These three compute in f32. The weight and the bias are one row, of x's type.
TG_API tg_op tg_softmax(tg_tensor y, tg_tensor x);
TG_API tg_op tg_rms_norm(tg_tensor y, tg_tensor x, tg_tensor weight, float epsilon);
TG_API tg_op tg_layer_norm(tg_tensor y, tg_tensor x, tg_tensor weight, tg_tensor bias,
                           float epsilon);

// The inclusive running sum, in y's type; narrow floats sum in f32. x may have another type.
TG_API tg_op tg_scan_sum(tg_tensor y, tg_tensor x);

#endif
