// What the Tile IR tests share: an assembler, and small functions to give it.
#ifndef TEGULA_TESTS_TILEIR_SUPPORT_H
#define TEGULA_TESTS_TILEIR_SUPPORT_H

#include "base/memory.h"
#include "ir/build.h"
#include "target/tileir/lower.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define ASSERT_OK(call)                 \
    do {                                \
        if ((call) != TG_OK)            \
            fail_msg("%s", tg_error()); \
    } while (0)

// Skips the test if no assembler here serves the architecture.
struct toolchain open_or_skip(int architecture);

// A function under construction, whose one parameter is the address of all its memory.
struct sample {
    struct ir_function *f;
    const struct toolchain *toolchain;
    struct ir_op *base;
    int64_t used;    // bytes
    unsigned dtypes; // those that a test of many types is to try
};

struct sample sample_new(struct arena *arena, const struct toolchain *toolchain);

// Each of these takes the next stretch of the memory, rounded up to 64 bytes.
struct ir_op *sample_input(struct sample *sample, struct ir_type type);
void sample_output(struct sample *sample, struct ir_op *value);

struct ir_type line_of(tg_dtype dtype, int32_t count);
struct ir_type matrix_of(tg_dtype dtype, int32_t rows, int32_t columns);

#endif
