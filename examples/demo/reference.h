// What the example kernels should give, in plain C and in double precision.
#ifndef TEGULA_DEMO_REFERENCE_H
#define TEGULA_DEMO_REFERENCE_H

#include <tegula/tegula.h>

// A copy of a tensor's elements as floats, for the caller to free. Exits if that fails.
float *reference_fetch(tg_tensor tensor);

// Each of these gives the largest error in a result, or infinity if it holds a NaN. An error is
// relative to the sum of the magnitudes that went into the element. At most `rows` rows are looked
// at, spread from the first to the last.

double reference_add_error(const float *z, const float *x, const float *y, int64_t count);

struct matmul_sizes {
    int m, n, k;
};

double reference_matmul_error(const float *c, const float *a, const float *b,
                              struct matmul_sizes sizes, int rows);

double reference_softmax_error(const float *y, const float *x, int height, int width, int rows);

struct attention_sizes {
    int batch, heads, groups, length, depth;
};

double reference_attention_error(const float *o, const float *q, const float *k, const float *v,
                                 struct attention_sizes sizes, double scale, int rows);

// Of the causal half alone.
double reference_attention_flops(struct attention_sizes sizes);

#endif
