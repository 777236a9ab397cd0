// Kernels that move elements.
#ifndef TEGULA_KERNELS_LAYOUT_H
#define TEGULA_KERNELS_LAYOUT_H

#include <tegula/handle.h>

// Swaps the last two axes: x is [M][N] or [B][M][N].
TG_API tg_op tg_transpose(tg_tensor y, tg_tensor x);

// y[n] = table[ids[n]], for y [N][D], table [V][D] and integer ids [N]. An id outside the table
// fails the op.
TG_API tg_op tg_embedding(tg_tensor y, tg_tensor table, tg_tensor ids);

// Each row of dtable [V][D] becomes the sum of the rows of dy [N][D] that have its id, or 0. The
// two may differ in type. The sums are f32, in no fixed order.
TG_API tg_op tg_embedding_backward(tg_tensor dtable, tg_tensor dy, tg_tensor ids);

#endif
