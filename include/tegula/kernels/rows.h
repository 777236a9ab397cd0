// Kernels along the last axis, of any length.
#ifndef TEGULA_KERNELS_ROWS_H
#define TEGULA_KERNELS_ROWS_H

#include <tegula/handle.h>

// These three compute in f32. The weight and the bias are one row, of x's type.
TG_API tg_op tg_softmax(tg_tensor y, tg_tensor x);
TG_API tg_op tg_rms_norm(tg_tensor y, tg_tensor x, tg_tensor weight, float epsilon);
TG_API tg_op tg_layer_norm(tg_tensor y, tg_tensor x, tg_tensor weight, tg_tensor bias,
                           float epsilon);

// sum = x + residual, and y is its norm. `sum` may be `residual` itself, and y may be x.
TG_API tg_op tg_add_rms_norm(tg_tensor y, tg_tensor sum, tg_tensor x, tg_tensor residual,
                             tg_tensor weight, float epsilon);
TG_API tg_op tg_add_layer_norm(tg_tensor y, tg_tensor sum, tg_tensor x, tg_tensor residual,
                               tg_tensor weight, tg_tensor bias, float epsilon);

// The gradients of the inputs, from that of y. `dweight` and `dbias` may be f16, bf16 or f32,
// whatever x is; or zeroed handles, if they are not wanted.
TG_API tg_op tg_rms_norm_backward(tg_tensor dx, tg_tensor dweight, tg_tensor dy, tg_tensor x,
                                  tg_tensor weight, float epsilon);
TG_API tg_op tg_layer_norm_backward(tg_tensor dx, tg_tensor dweight, tg_tensor dbias, tg_tensor dy,
                                    tg_tensor x, tg_tensor weight, float epsilon);

// The inclusive running sum, in y's type; narrow floats sum in f32. x may have another type.
TG_API tg_op tg_scan_sum(tg_tensor y, tg_tensor x);

#endif
