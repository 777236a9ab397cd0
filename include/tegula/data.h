// Tensors with contents: ranges, random numbers, conversions, .npy files and text.
//
// Any thread may call any of this. A constructor makes a contiguous tensor on the current device,
// which the caller releases; it returns at once, and the fill is ordered before the first use.
#ifndef TEGULA_DATA_H
#define TEGULA_DATA_H

#include <stdio.h>
#include <tegula/op.h>
#include <tegula/tensor.h>

// Values are computed in f64, then converted as a cast in the kernel language does.
TG_API tg_tensor tg_arange(tg_dtype dtype, double start, double stop, double step); // stop excluded
TG_API tg_tensor tg_linspace(tg_dtype dtype, double first, double last, int64_t count);
TG_API tg_tensor tg_eye(tg_dtype dtype, int64_t rows, int64_t columns);

// An element depends only on the seed and its position; devices differ only in the last bits of
// normal values. Uniform values are drawn from [low, high), then rounded to a float type, or down
// to an integer.
TG_API tg_tensor tg_uniform(tg_dtype dtype, tg_shape shape, double low, double high, uint64_t seed);
TG_API tg_tensor tg_normal(tg_dtype dtype, tg_shape shape, double mean, double deviation,
                           uint64_t seed);

// Casts each element of `from` into `to`. They have one shape and one device, and any strides.
TG_API tg_op tg_convert(tg_tensor to, tg_tensor from);

// Reads versions 1 to 3 of NumPy's format, in either order of axes and of bytes.
TG_API tg_tensor tg_load_npy(const char *path);

// These two wait for the ops that were submitted on the tensor. The file is replaced whole or not
// at all. A type that NumPy lacks is saved as its bits, in a record whose one field has the type's
// name, such as [('bf16', '<u2')]; a 4-bit element then takes a byte.
TG_API tg_status tg_save_npy(tg_tensor tensor, const char *path);
TG_API tg_status tg_print(tg_tensor tensor, FILE *stream); // long axes are shortened with "..."

#endif
