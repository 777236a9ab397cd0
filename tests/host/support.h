// What the tests of the host runtime share.
#ifndef TESTS_HOST_SUPPORT_H
#define TESTS_HOST_SUPPORT_H

#include "base/memory.h"
#include "mock_cuda.h"

#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <tegula/tegula.h>

#include <cmocka.h>

#define assert_ok(call) check_status((call), TG_OK, "", __FILE__, __LINE__)
#define assert_fails(call, status, text) check_status((call), (status), (text), __FILE__, __LINE__)
#define assert_refused(call, text) assert_fails((call), TG_INVALID, (text))
void check_status(tg_status status, tg_status expected, const char *text, const char *file,
                  int line);

// Reads a tensor of i32, which must hold just these.
#define assert_holds(tensor, ...)                                                               \
    check_holds((tensor), (int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__}), __FILE__, \
                __LINE__)
void check_holds(tg_tensor tensor, const int32_t *expected, size_t size, const char *file,
                 int line);

// A test that must leave no tensor, op or future behind.
#define HOST_TEST(function) cmocka_unit_test_teardown(function, check_nothing_is_left)
int check_nothing_is_left(void **state);

// Makes the CPU, then the first GPU, the current device, and runs the tests on each.
#define RUN_ON_EVERY_DEVICE(tests) run_on_every_device((tests), (size_t)COUNT_OF(tests))
int run_on_every_device(const struct CMUnitTest *tests, size_t count);
int run_on(tg_device device, const struct CMUnitTest *tests, size_t count); // on just that one

// The handle, which is released when the test ends.
#define KEEP(type, handle) ((type){keep_id((handle).id)})
uint64_t keep_id(uint64_t id);
tg_tensor keep(tg_tensor tensor);

tg_tensor filled(int64_t count, int value); // of i32, and kept
tg_tensor counting(int64_t count);          // 0, 1, 2 and so on, of i32, and kept
tg_tensor_info describe(tg_tensor tensor);
tg_memory_info memory_figures(void);

bool on_gpu(void);
struct mock_state *mock_driver(void); // NULL unless it is the one loaded
bool can_run_kernels(void);

// A foreign call that copies one contiguous tensor to another.
tg_op foreign_copy(tg_tensor to, tg_tensor from);

// Holds back what follows it in an op until gate_open. A driver may wait for the device inside any
// call, so the gate also opens by itself after a few seconds.
tg_op gate(void);
void gate_open(void);

tg_status count_call(void *counter); // a callback that adds one to an atomic_int

#endif
