// What the tests of launching share.
#ifndef TEGULA_TESTS_LAUNCH_SUPPORT_H
#define TEGULA_TESTS_LAUNCH_SUPPORT_H

#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <tegula/tegula.h>

#include <cmocka.h>

#define EXPECT_OK(status) expect_status((status), TG_OK, "", __FILE__, __LINE__)
#define EXPECT_FAILURE(status, expected, text) \
    expect_status((status), (expected), (text), __FILE__, __LINE__)
#define EXPECT_REFUSAL(op, text) EXPECT_FAILURE(tg_sync(op), TG_INVALID, text)

// Compares every element, in row-major order. The last value repeats to the end.
#define EXPECT_VALUES(tensor, ...)                                                        \
    expect_values((tensor), (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})), \
                  __FILE__, __LINE__)

// Gives the handle back, and releases it when the test ends.
#define KEEP(type, handle) ((type){keep((handle).id)})
#define TENSOR(handle) KEEP(tg_tensor, handle)

#define TEST(function) cmocka_unit_test_teardown(function, tidy_up)

void expect_status(tg_status status, tg_status expected, const char *text, const char *file,
                   int line);
void expect_values(tg_tensor tensor, const double *values, int count, const char *file, int line);
uint64_t keep(uint64_t id);
int tidy_up(void **state);

// The elements, decoded on the host. They last until the next call.
const double *values_of(tg_tensor tensor);

// A path in a folder that is removed when the test ends. It lasts until the next call.
const char *scratch_path(const char *name);

bool on_gpu(void);

// Runs the tests on a CPU, and again on the GPU if there is one. Gives the exit status.
int run_on_each_device(const struct CMUnitTest *tests, int count);

#endif
