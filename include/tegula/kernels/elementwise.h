// Element-wise arithmetic and activations. Inputs broadcast to the output, as in NumPy, and
// either may be the output itself.
#ifndef TEGULA_KERNELS_ELEMENTWISE_H
#define TEGULA_KERNELS_ELEMENTWISE_H

#include <tegula/handle.h>

typedef enum tg_activation {
    TG_ACTIVATION_IDENTITY = 0,
    TG_ACTIVATION_RELU = 1,
    TG_ACTIVATION_GELU = 2,
    TG_ACTIVATION_GELU_TANH = 3, // the approximation by tanh
    TG_ACTIVATION_SILU = 4,
    TG_ACTIVATION_SIGMOID = 5,
    TG_ACTIVATION_TANH = 6,
} tg_activation;

// All three tensors have one type, of 8 bits or more.
TG_API tg_op tg_add(tg_tensor z, tg_tensor x, tg_tensor y);
TG_API tg_op tg_subtract(tg_tensor z, tg_tensor x, tg_tensor y);
TG_API tg_op tg_multiply(tg_tensor z, tg_tensor x, tg_tensor y);
TG_API tg_op tg_divide(tg_tensor z, tg_tensor x, tg_tensor y);
TG_API tg_op tg_minimum(tg_tensor z, tg_tensor x, tg_tensor y);
TG_API tg_op tg_maximum(tg_tensor z, tg_tensor x, tg_tensor y);

// These compute in f32.
TG_API tg_op tg_activate(tg_tensor y, tg_tensor x, tg_activation activation);

// z = activation(gate) * x, which with TG_ACTIVATION_SILU is SwiGLU.
TG_API tg_op tg_gated(tg_tensor z, tg_tensor gate, tg_tensor x, tg_activation activation);

// The gradients of their inputs, from that of the output. All the tensors have one shape.
TG_API tg_op tg_activate_backward(tg_tensor dx, tg_tensor dy, tg_tensor x,
                                  tg_activation activation);
TG_API tg_op tg_gated_backward(tg_tensor dgate, tg_tensor dx, tg_tensor dz, tg_tensor gate,
                               tg_tensor x, tg_activation activation);

#endif
