// Tensors with a copy of their values in f64, for comparing the library with plain C.
// They live on the default device, until samples_release.
#ifndef TEGULA_TESTS_KERNELS_SAMPLES_H
#define TEGULA_TESTS_KERNELS_SAMPLES_H

#include <setjmp.h>
#include <stdarg.h>
#include <tegula/kernels.h>
#include <tegula/tegula.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define EMPTY(dtype, ...) sample_keep(tg_empty((dtype), TG_SHAPE(__VA_ARGS__)))

// A test that frees its samples when it ends.
#define SAMPLES_TEST(test) cmocka_unit_test_teardown(test, samples_release)

struct sample {
    tg_tensor tensor;
    double *values; // in row-major order, exactly as the tensor holds them
    int64_t count;
};

bool on_gpu(void); // a real one, which can take the large sizes

struct sample sample_of(tg_tensor tensor); // takes the handle, and reads the tensor as it is now
struct sample sample_normal(tg_dtype dtype, tg_shape shape); // another draw at each call
struct sample sample_uniform(tg_dtype dtype, tg_shape shape, double low, double high);
struct sample sample_from(tg_dtype dtype, tg_shape shape, const double *values);

// Filled with NaN, or with 99 if it has none. The test writes what it expects into `values`.
struct sample sample_output(tg_dtype dtype, tg_shape shape);

// The same values inside a tensor that is one longer on each axis, so that no two axes merge.
struct sample sample_spaced(struct sample sample);

// With `transposed`, the same values lie in memory column by column.
tg_tensor sample_laid_out(struct sample matrix, bool transposed);

tg_tensor sample_keep(tg_tensor tensor); // releases the handle with the samples
int samples_release(void **state);

void assert_runs(tg_op op);
void assert_fails(tg_op op, const char *words); // with those in its message

// The tensor now holds `values`, within absolute + relative * |value|.
void assert_holds(struct sample expected, double absolute, double relative);

double sample_epsilon(tg_dtype dtype); // the relative gap between a type's values; 0 for integers

#endif
