// The kernel library: ready kernels, with tile sizes chosen for the shape and the device.
// Link with libtegula_kernels. Any thread may call any of it.
//
// Each function takes its outputs first, borrows its tensors and returns a lazy op, which carries
// any error. An output may not overlap another argument, except where a function says so.
#ifndef TEGULA_KERNELS_H
#define TEGULA_KERNELS_H

#include <tegula/kernels/attention.h>
#include <tegula/kernels/elementwise.h>
#include <tegula/kernels/experts.h>
#include <tegula/kernels/gemm.h>
#include <tegula/kernels/layout.h>
#include <tegula/kernels/quantized.h>
#include <tegula/kernels/reduce.h>
#include <tegula/kernels/rows.h>
#include <tegula/kernels/sampling.h>
#include <tegula/kernels/sequence.h>
#include <tegula/kernels/training.h>

#endif
