// Each lane-by-lane op of the PTX back end, for both targets: assembled if ptxas is on the path,
// and run if there is a CUDA device, real or simulated.
//
// An argument gives the count of lanes for each math function and cast of floats, and has the worst
// errors printed. A GPU takes a million in well under a minute.
#include "lane_cases.h"

#include "device/cuda/driver.h"
#include "device/device.h"
#include "target/process.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { FEW_LANES = 2 * CASE_BLOCK_LANES, DOCUMENTED_ULP = 6 };

static size_t many_lanes = 8 * CASE_BLOCK_LANES;
static bool prints_errors;

#define CALL(name, ...) assert_int_equal(cuda_driver.name(__VA_ARGS__), CUDA_OK)

static long double exact_value(const struct lane_case *c, const uint64_t *operands)
{
    static long double (*const unary[IR_OPCODE_COUNT])(long double) = {
        [IR_EXP] = expl,   [IR_EXP2] = exp2l, [IR_LOG] = logl, [IR_LOG2] = log2l,
        [IR_SIN] = sinl,   [IR_COS] = cosl,   [IR_TAN] = tanl, [IR_SINH] = sinhl,
        [IR_COSH] = coshl, [IR_TANH] = tanhl, [IR_ERF] = erfl, [IR_ERFC] = erfcl};
    double a = dtype_decode(c->from, operands[0]), b = dtype_decode(c->from, operands[1]);
    if (c->from == TG_F32) {
        uint64_t doubles[] = {dtype_encode(TG_F64, a), dtype_encode(TG_F64, b)};
        return dtype_decode(TG_F64, ir_evaluate(c->opcode, TG_F64, TG_F64, doubles));
    }
    if (unary[c->opcode])
        return unary[c->opcode](a);
    return c->opcode == IR_POW ? powl(a, b) : c->opcode == IR_ATAN2 ? atan2l(a, b) : 1 / sqrtl(a);
}

// In units of the last place. For this, an infinity is the number after the largest.
static double error_of(tg_dtype dtype, double got, long double exact)
{
    bool is_single = dtype == TG_F32;
    if (isnan(got) || isnan(exact))
        return isnan(got) && isnan(exact) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(exact))
        return INFINITY;
    if (isinf(exact) || exact == 0)
        return got == exact ? 0 : INFINITY;
    long double top = is_single ? 0x1p128L : 0x1p1024L, size = fminl(fabsl(exact), top);
    int exponent = ilogbl(fmaxl(size, is_single ? FLT_MIN : DBL_MIN));
    return (double)ldexpl(fabsl(fminl(fabs(got), top) - size), (is_single ? 23 : 52) - exponent);
}

static bool is_approximate(const struct lane_case *c)
{
    return ir_opcodes[c->opcode].form == IR_FORM_MATH ||
           (c->fast && (c->opcode == IR_DIV || c->opcode == IR_SQRT));
}

// The error under fast_math, scaled so that DOCUMENTED_ULP is what the hardware may give; or 0
// where it may flush.
static double fast_error_of(const struct lane_case *c, const uint64_t *operands, double got,
                            double exact)
{
    double a = dtype_decode(TG_F32, operands[0]), error = error_of(TG_F32, got, exact);
    double b = ir_opcodes[c->opcode].operand_count > 1 ? dtype_decode(TG_F32, operands[1]) : 1;
    bool flushes = (a != 0 && fabs(a) < FLT_MIN) || (b != 0 && fabs(b) < FLT_MIN);
    if (flushes || (fabs(exact) < 2 * FLT_MIN && fabs(got) < 2 * FLT_MIN))
        return 0;
    if (!isfinite(exact) || isnan(got))
        return error;
    switch (c->opcode) {
    case IR_EXP:
        return error / (1 + fmin(fabs(a), 100) / 4);
    case IR_LOG:
    case IR_LOG2:
        return fmin(error, fabs(got - exact) * 0x1p23);
    case IR_SIN:
    case IR_COS:
        return fabs(a) > 0x1p22 ? 0 : fabs(got - exact) * 0x1p22;
    case IR_TANH:
        return error * 0x1p-11;
    default:
        return error;
    }
}

static double lane_error(const struct lane_case *c, const uint64_t *operands, uint64_t bits)
{
    double got = dtype_decode(c->to, bits);
    if (is_approximate(c) && c->fast)
        return fast_error_of(c, operands, got, (double)exact_value(c, operands));
    if (is_approximate(c))
        return error_of(c->to, got, exact_value(c, operands));
    uint64_t wanted = ir_evaluate(c->opcode, c->from, c->to, operands);
    bool keeps_bits = c->opcode == IR_BITCAST || c->opcode == IR_SELECT;
    bool both_nan = !keeps_bits && isnan(got) && isnan(dtype_decode(c->to, wanted));
    return bits == wanted || both_nan ? 0 : INFINITY;
}

static bool judge(const struct lane_case *c, size_t count, char *const *arrays)
{
    double worst = -1;
    uint64_t worst_lane[4] = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t lane[4] = {0}; // the result, then the operands
        for (int k = 0; k <= ir_opcodes[c->opcode].operand_count; k++) {
            size_t size = (size_t)dtype_size(k ? lane_case_operand(c, k - 1) : c->to);
            memcpy(&lane[k], arrays[k] + i * size, size);
        }
        double error = lane_error(c, lane + 1, lane[0]);
        if (error > worst) {
            worst = error;
            memcpy(worst_lane, lane, sizeof lane);
        }
    }
    if (worst > DOCUMENTED_ULP || (prints_errors && is_approximate(c)))
        printf("%s%s, %s to %s: error %.2f at (%" PRIx64 ", %" PRIx64 ") = %" PRIx64 "\n",
               c->fast ? "fast " : "", ir_opcodes[c->opcode].name, tg_dtype_name(c->from),
               tg_dtype_name(c->to), worst, worst_lane[1], worst_lane[2], worst_lane[0]);
    return worst <= DOCUMENTED_ULP;
}

static size_t lane_count(const struct lane_case *c)
{
    bool is_subtle = is_approximate(c) || c->opcode == IR_REM || c->has_common_divisor ||
                     (c->opcode == IR_CONVERT && dtype_is_float(c->to));
    return is_subtle && dtype_is_float(c->from) ? many_lanes : FEW_LANES;
}

static bool run_case(const struct lane_case *c, void *function, char *const *arrays,
                     uint64_t *addresses)
{
    size_t count = lane_count(c);
    int operand_count = ir_opcodes[c->opcode].operand_count;
    for (size_t i = 0; i < count; i++) {
        uint64_t operands[3] = {0};
        lane_case_sample(c, i, operands);
        for (int k = 0; k < operand_count; k++) {
            size_t size = (size_t)dtype_size(lane_case_operand(c, k));
            memcpy(arrays[1 + k] + i * size, &operands[k], size);
        }
    }
    for (int k = 1; k <= operand_count; k++)
        CALL(cuMemcpyAsync, addresses[k], (uintptr_t)arrays[k], 8 * count, NULL);
    void *parameters[] = {&addresses[0], &addresses[1], &addresses[2], &addresses[3]};
    CALL(cuLaunchKernel, function, (unsigned)(count / CASE_BLOCK_LANES), 1, 1, CASE_THREADS, 1, 1,
         0, NULL, parameters, NULL);
    CALL(cuMemcpyAsync, (uintptr_t)arrays[0], addresses[0], 8 * count, NULL);
    CALL(cuStreamSynchronize, NULL);
    return judge(c, count, arrays);
}

// Gives the count of those that fail.
static int run_cases(const struct lane_cases *list)
{
    char *arrays[4];
    uint64_t addresses[4];
    for (int k = 0; k < 4; k++) {
        CALL(cuMemHostAlloc, (void **)&arrays[k], 8 * many_lanes, CUDA_HOST_PORTABLE_AND_MAPPED);
        CALL(cuMemAlloc_v2, &addresses[k], 8 * many_lanes);
    }
    void *module, *function;
    CALL(cuModuleLoadDataEx, &module, list->text.bytes, 0, NULL, NULL);
    int failures = 0;
    for (int i = 0; i < list->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "case_%d", i);
        CALL(cuModuleGetFunction, &function, module, name);
        failures += !run_case(&list->cases[i], function, arrays, addresses);
    }
    CALL(cuModuleUnload, module);
    for (int k = 0; k < 4; k++) {
        CALL(cuMemFreeHost, arrays[k]);
        CALL(cuMemFree_v2, addresses[k]);
    }
    return failures;
}

static void every_op_agrees(void **state)
{
    const struct lane_cases *list = *state;
    int count = 0, device, major;
    if (cuda_device_count(&count) != TG_OK || count == 0)
        skip();
    CALL(cuDeviceGet, &device, 0);
    CALL(cuDeviceGetAttribute, &major, CUDA_ATTRIBUTE_MAJOR, device);
    if (list->is_hopper ? major != 9 : major < 8)
        skip();
    void *context;
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
    int failures = run_cases(list);
    CALL(cuDevicePrimaryCtxRelease_v2, device);
    assert_int_equal(failures, 0);
}

static void every_op_assembles(void **state)
{
    enum { NOT_FOUND = 127 };
    const struct lane_cases *list = *state;
    char *path = list->is_hopper ? TEGULA_BINARY_DIR "/lanes_sm_90a.ptx"
                                 : TEGULA_BINARY_DIR "/lanes_sm_80.ptx";
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_true(fputs(list->text.bytes, file) >= 0);
    assert_int_equal(fclose(file), 0);

    char *architecture = list->is_hopper ? "-arch=sm_90a" : "-arch=sm_80";
    static struct process_result result;
    process_run(
        (char *[]){"/usr/bin/env", "ptxas", architecture, "-O0", "-o", "/dev/null", path, NULL},
        environ, 300, &result);
    assert_int_equal(result.ending, PROCESS_EXITED);
    if (result.code == NOT_FOUND)
        skip();
    assert_string_equal(result.output, "");
    assert_int_equal(result.code, 0);
}

int main(int count, char **arguments)
{
    prints_errors = count > 1;
    if (prints_errors)
        many_lanes += strtoull(arguments[1], NULL, 10) / CASE_BLOCK_LANES * CASE_BLOCK_LANES;
    static struct lane_cases ampere, hopper = {.is_hopper = true};
    if (lane_cases_make(&ampere) != TG_OK || lane_cases_make(&hopper) != TG_OK) {
        puts(tg_error());
        return 1;
    }
    const struct CMUnitTest tests[] = {
        {"sm_80 assembles", every_op_assembles, .initial_state = &ampere},
        {"sm_90a assembles", every_op_assembles, .initial_state = &hopper},
        {"sm_80 agrees", every_op_agrees, .initial_state = &ampere},
        {"sm_90a agrees", every_op_agrees, .initial_state = &hopper},
    };
    if (prints_errors)
        cmocka_set_test_filter("*agrees");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_release(&ampere.arena);
    arena_release(&hopper.arena);
    return failures;
}
