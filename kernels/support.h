// Questions about tensors and devices, and the choice of tiles, for the library's launch functions.
//
// None of this reports an error. A bad tensor looks empty here, and the launch that is then made
// from it carries its error.
#ifndef TEGULA_KERNELS_SUPPORT_H
#define TEGULA_KERNELS_SUPPORT_H

#include <tegula/kernels.h>
#include <tegula/tegula.h>

tg_tensor_info kernels_describe(tg_tensor tensor); // zeroed for a bad handle
tg_device_info kernels_device(tg_tensor tensor);   // likewise
bool kernels_use_ptx(tg_tensor tensor);            // that back end compiles for its device

// A negative axis counts from the end. 0 if there is no such axis.
int64_t kernels_extent(tg_tensor tensor, int axis);

// The least power of two that is at least `count`, kept within two powers of two.
int kernels_tile_size(int64_t count, int least, int most);

int64_t kernels_ceil_div(int64_t count, int64_t size);

// A tile of `elements`, a power of two, whose rows are no longer than the matrix's need be.
tg_shape kernels_tile(tg_tensor matrix, int elements);

// The shape with every axis but the last merged into one.
tg_shape kernels_row_shape(tg_tensor tensor);

// For element-wise work on tensors of one shape: one row if all are contiguous, else their rows.
tg_shape kernels_flat_shape(const tg_tensor *tensors, int count);

bool kernels_same_shape(tg_tensor one, tg_tensor other);

// Whether the two are the same elements, in the same order.
bool kernels_same_view(tg_tensor one, tg_tensor other);

// A new tensor on the device of `neighbor`. Release it once the ops that use it are made.
tg_tensor kernels_scratch(tg_tensor neighbor, tg_dtype dtype, tg_shape shape);

#endif
