// The example kernels again, an element at a time.
#include "reference.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *allocate(size_t count, size_t size)
{
    void *items = calloc(count + 1, size);
    if (!items) {
        fputs("out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return items;
}

float *reference_fetch(tg_tensor tensor)
{
    tg_tensor_info info;
    if (tg_tensor_describe(tensor, &info) == TG_OK) {
        size_t count = (size_t)info.count;
        float *values = allocate(count, sizeof *values);
        tg_tensor copy = tg_empty(TG_F32, info.shape);
        tg_status status = tg_sync(
            tg_then(tg_convert(copy, tensor), tg_read(copy, values, count * sizeof *values)));
        tg_release(copy);
        if (status == TG_OK)
            return values;
        free(values);
    }
    fprintf(stderr, "%s\n", tg_error());
    exit(EXIT_FAILURE);
}

static double worse(double worst, double found, double expected, double magnitude)
{
    double error = fabs(found - expected) / (magnitude + FLT_MIN);
    return isnan(error) ? INFINITY : fmax(worst, error);
}

// Which row the i-th of `rows` samples is.
static int64_t sampled_row(int64_t i, int64_t rows, int64_t height)
{
    return rows >= height || rows == 1 ? i : i * (height - 1) / (rows - 1);
}

double reference_add_error(const float *z, const float *x, const float *y, int64_t count)
{
    double worst = 0;
    for (int64_t i = 0; i < count; i++)
        worst = worse(worst, z[i], (double)x[i] + y[i], (double)fabsf(x[i]) + fabsf(y[i]));
    return worst;
}

double reference_matmul_error(const float *c, const float *a, const float *b,
                              struct matmul_sizes sizes, int rows)
{
    size_t width = (size_t)sizes.n;
    double *sums = allocate(2 * width, sizeof *sums), *magnitudes = sums + width;
    double worst = 0;
    for (int i = 0; i < rows && i < sizes.m; i++) {
        int64_t row = sampled_row(i, rows, sizes.m);
        memset(sums, 0, 2 * width * sizeof *sums);
        for (int64_t k = 0; k < sizes.k; k++) {
            double left = a[row * sizes.k + k];
            const float *right = b + k * sizes.n;
            for (size_t n = 0; n < width; n++) {
                sums[n] += left * right[n];
                magnitudes[n] += fabs(left * right[n]);
            }
        }
        for (int n = 0; n < sizes.n; n++)
            worst = worse(worst, c[row * sizes.n + n], sums[n], magnitudes[n]);
    }
    free(sums);
    return worst;
}

static void softmax(double *values, int count)
{
    double top = -INFINITY, total = 0;
    for (int i = 0; i < count; i++)
        top = fmax(top, values[i]);
    for (int i = 0; i < count; i++)
        total += values[i] = exp(values[i] - top);
    for (int i = 0; i < count; i++)
        values[i] /= total;
}

double reference_softmax_error(const float *y, const float *x, int height, int width, int rows)
{
    double *weights = allocate((size_t)width, sizeof *weights);
    double worst = 0;
    for (int i = 0; i < rows && i < height; i++) {
        int64_t start = sampled_row(i, rows, height) * width;
        for (int n = 0; n < width; n++)
            weights[n] = x[start + n];
        softmax(weights, width);
        // The mean weight joins the magnitude, as the smallest weights underflow in f16.
        for (int n = 0; n < width; n++)
            worst = worse(worst, y[start + n], weights[n], weights[n] + 1.0 / width);
    }
    free(weights);
    return worst;
}

static void attend(double *weights, int count, const float *query, const float *keys, int depth,
                   double scale)
{
    for (int64_t n = 0; n < count; n++) {
        weights[n] = 0;
        for (int d = 0; d < depth; d++)
            weights[n] += scale * query[d] * keys[n * depth + d];
    }
    softmax(weights, count);
}

double reference_attention_error(const float *o, const float *q, const float *k, const float *v,
                                 struct attention_sizes sizes, double scale, int rows)
{
    int64_t depth = sizes.depth, height = (int64_t)sizes.batch * sizes.heads * sizes.length;
    double *weights = allocate((size_t)sizes.length, sizeof *weights);
    double worst = 0;
    for (int i = 0; i < rows && i < height; i++) {
        int64_t row = sampled_row(i, rows, height);
        int64_t group = row / sizes.length / (sizes.heads / sizes.groups);
        int64_t start = group * sizes.length * depth;
        int count = (int)(row % sizes.length) + 1;
        attend(weights, count, q + row * depth, k + start, sizes.depth, scale);
        for (int d = 0; d < depth; d++) {
            double sum = 0, magnitude = 0;
            for (int n = 0; n < count; n++) {
                double term = weights[n] * v[start + n * depth + d];
                sum += term;
                magnitude += fabs(term);
            }
            worst = worse(worst, o[row * depth + d], sum, magnitude);
        }
    }
    free(weights);
    return worst;
}

double reference_attention_flops(struct attention_sizes sizes)
{
    return 2.0 * sizes.batch * sizes.heads * sizes.length * sizes.length * sizes.depth;
}
