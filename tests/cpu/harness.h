// Builds IR by hand and runs it on the cpu back end alone, with no pass or runtime in between.
#ifndef TEGULA_TESTS_CPU_HARNESS_H
#define TEGULA_TESTS_CPU_HARNESS_H

#include "base/memory.h"
#include "ir/build.h"
#include "target/target.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <tegula/handle.h>

#include <cmocka.h>

#define TILE(dtype, ...) \
    ir_tile(dtype, COUNT_OF(((int32_t[]){__VA_ARGS__})), (int32_t[]){__VA_ARGS__})

// Everything that it hands out lives until its scenario returns.
struct harness {
    struct arena *arena;
    struct toolchain toolchain;
    struct ir_function *f;
    uint64_t frame[MAX_SLOTS];
    int slot_count;
};

// Runs the scenario once for each instruction set that this processor has.
void run_scenario(void (*scenario)(struct harness *));

#define SCENARIO(name)                        \
    static void name##_on(struct harness *h); \
    static void name(void **state)            \
    {                                         \
        (void)state;                          \
        run_scenario(name##_on);              \
    }                                         \
    static void name##_on(struct harness *h)

void begin_kernel(struct harness *h); // a scenario starts with one begun
void at_line(struct harness *h, uint32_t line);

struct ir_op *scalar_argument(struct harness *h, tg_dtype dtype, uint64_t bits);
struct ir_op *int_argument(struct harness *h, int32_t value);
struct ir_op *block_id(struct harness *h);

// Passes a vector of `count` elements, `stride` apart, and returns its address.
struct ir_op *memory_argument(struct harness *h, const char *name, void *data, tg_dtype dtype,
                              int32_t count, int32_t stride, bool is_written);

// Tiles in and out, as the bits of each lane in row-major order. The output is filled by `launch`.
struct ir_op *input(struct harness *h, struct ir_type type, const uint64_t *lanes);
const uint64_t *output(struct harness *h, struct ir_op *value);

struct ir_op *read_at(struct harness *h, enum ir_order order, tg_dtype dtype, struct ir_op *base,
                      struct ir_op *index);
void write_at(struct harness *h, enum ir_order order, struct ir_op *base, struct ir_op *index,
              struct ir_op *value);
struct ir_op *update_at(struct harness *h, enum ir_atomic kind, enum ir_order order,
                        struct ir_op *base, struct ir_op *index, struct ir_op *value);

// Compiles the kernel, and runs `blocks` blocks on each of `threads` threads.
tg_status launch_on_threads(struct harness *h, uint32_t blocks, int threads);
void launch(struct harness *h); // one block, which must succeed

size_t scratch_of(tg_op launch); // of a launch through the runtime, which it consumes

uint64_t next_random(uint64_t *seed);

#endif
