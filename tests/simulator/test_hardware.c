// Runs the same PTX on the same inputs in the simulator and on a Hopper GPU, and compares every
// bit. Matrices hold small integers, so that their products are exact in any order.
#include "device/cuda/driver.h"
#include "device/device.h"
#include "formats.h"
#include "host/mock_cuda.h"
#include "simulator.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum { THREADS = 128, BLOCKS = 16, BYTES = 32768, TEXT_BYTES = 8192 };

#define CALL(name, ...) assert_int_equal(cuda_driver.name(__VA_ARGS__), CUDA_OK)

// Shared memory starts as a copy of the input, and %r0 to %r7 as a part of it for each thread.
// %o0 to %o3 are the thread's output, unless the body returns.
static const char frame[] =
    ".version 8.0\n.target sm_90a\n.address_size 64\n.extern .shared .align 1024 .b8 shared[];\n"
    ".visible .entry tile_test(.param .align 64 .b8 map[128], .param .u64 in, .param .u64 out) {\n"
    ".reg .pred %%p, %%first; .reg .b16 %%h<4>; .reg .b32 %%t, %%s, %%a, %%b, %%r<8>, %%o<4>;\n"
    ".reg .b64 %%in, %%out, %%g, %%map, %%d<4>; mov.u32 %%t, %%tid.x; mov.u32 %%s, shared;\n"
    "ld.param.u64 %%in, [in]; ld.param.u64 %%out, [out]; cvta.param.u64 %%map, map;\n"
    "setp.eq.u32 %%first, %%t, 0; shl.b32 %%a, %%t, 4;\n"
    "copy: mad.wide.u32 %%g, %%a, 1, %%in; ld.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%g];\n"
    "add.u32 %%b, %%a, %%s; st.shared.v4.b32 [%%b], {%%r0, %%r1, %%r2, %%r3};\n"
    "add.u32 %%a, %%a, 2048; setp.lt.u32 %%p, %%a, 32768; @%%p bra copy;\n"
    "fence.proxy.async; bar.sync 0; mov.u32 %%a, %%ctaid.x; mad.lo.u32 %%a, %%a, 128, %%t;\n"
    "mad.wide.u32 %%out, %%a, 16, %%out; mad.wide.u32 %%g, %%a, 16, %%in;\n"
    "ld.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%g]; mad.wide.u32 %%g, %%t, 16, %%in;\n"
    "ld.v4.b32 {%%r4, %%r5, %%r6, %%r7}, [%%g+4096];\n"
    "mov.b64 %%d1, {%%r1, %%r0}; mov.b64 %%d2, {%%r3, %%r2}; mov.b64 %%d0, 0; mov.b16 %%h0, 0;\n"
    "mov.b32 {%%h1, %%h2}, %%r0; mov.b32 %%o0, 0; mov.b32 %%o1, 0; mov.b32 %%o2, 0; mov.b32 %%o3, "
    "0;\n"
    "%s\n"
    "st.v4.b32 [%%out], {%%o0, %%o1, %%o2, %%o3}; }";

static struct {
    uint8_t *input, *outputs[2];
    struct mock_map map; // of the input
    int differences;
} bench;

static struct range allocation_at(uint64_t address)
{
    (void)address;
    return (struct range){(uintptr_t)bench.input, 3 * (uint64_t)BYTES};
}

static uint32_t random_bits(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

// Words that are often special, or ties, as integers or floats of any width.
static void fill_with_edges(void)
{
    static const uint32_t edges[] = {0,          1,          31,         32,         64,
                                     0x7f800000, 0x7fc00000, 0x7f7fffff, 0x00800000, 0x007fffff,
                                     0x3f000000, 0x3fc00000, 0x4f000000, 0x5f000000, 0x477ff000,
                                     0x43e80000, 0x33000000, 0x7ff00000, 0x7fffffff, 0x3ff00000};
    for (int i = 0; i < BYTES; i += 4) {
        uint32_t word = random_bits(), kind = random_bits() % 4;
        if (kind == 0)
            word = edges[word % COUNT_OF(edges)] | (word & 0x80000000);
        if (kind == 1)
            word = (word & 0x83ffffff & UINT32_MAX << random_bits() % 24) + 0x3e000000;
        memcpy(bench.input + i, &word, sizeof word);
    }
}

static void fill_with_small(enum type type)
{
    for (int i = 0; i < BYTES; i += type_bits(type) / 8) {
        int value = (int)(random_bits() % 7) - 3;
        uint64_t bits = type == S8 ? (uint64_t)value : float_encode(type, value, NEAREST, false);
        memcpy(bench.input + i, &bits, (size_t)type_bits(type) / 8);
    }
}

static void run_on_gpu(const char *text)
{
    const struct mock_map *m = &bench.map;
    struct cuda_tensor_map map = {0};
    if (m->rank)
        CALL(cuTensorMapEncodeTiled, &map, (int)m->type, m->rank, bench.input, m->extents,
             m->stride_bytes, m->box, (unsigned[]){1, 1, 1, 1, 1}, 0, (int)m->swizzle, 0, 0);
    void *module, *function;
    CALL(cuModuleLoadDataEx, &module, text, 0, NULL, NULL);
    CALL(cuModuleGetFunction, &function, module, "tile_test");
    CALL(cuLaunchKernel, function, BLOCKS, 1, 1, THREADS, 1, 1, BYTES + 8, NULL,
         (void *[]){&map, &bench.input, &bench.outputs[0]}, NULL);
    CALL(cuStreamSynchronize, NULL);
    CALL(cuModuleUnload, module);
}

static void run_in_simulator(const char *text)
{
    char report[REPORT_BYTES];
    struct program *program = program_parse(text, report, sizeof report);
    struct {
        struct mock_map map;
        uint8_t *input, *output;
    } parameters = {bench.map, bench.input, bench.outputs[1]};
    if (!program || simulate(&(struct launch){program->entries,
                                              {BLOCKS, 1, 1},
                                              THREADS,
                                              1,
                                              BYTES + 8,
                                              (const uint8_t *)&parameters,
                                              allocation_at,
                                              0},
                             report))
        fail_msg("%s", report);
    program_free(program);
}

__attribute__((format(printf, 1, 2))) static void compare(const char *format, ...)
{
    char body[TEXT_BYTES / 2], text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(body, sizeof body, format, arguments);
    va_end(arguments);
    (void)snprintf(text, sizeof text, frame, body);
    run_on_gpu(text);
    run_in_simulator(text);
    const uint32_t *in = (uint32_t *)bench.input, *real = (uint32_t *)bench.outputs[0],
                   *simulated = (uint32_t *)bench.outputs[1];
    for (int i = 0; i < BYTES / 4; i++)
        if (real[i] != simulated[i]) {
            printf("%.150s\n  word %d is %#x, simulated as %#x, from %#x %#x %#x\n", body, i,
                   real[i], simulated[i], in[i & ~3], in[(i & ~3) + 1], in[(i & ~3) + 2]);
            bench.differences++;
            return;
        }
}

// In `opcodes`, each is followed by a space. A NaN of f64 has its payload cleared.
static void compare_each(const char *opcodes, const char *operands)
{
    for (const char *end; (end = strchr(opcodes, ' ')); opcodes = end + 1)
        compare("%.*s %s; setp.nan.f64 %%p, %%d0, %%d0; @%%p mov.b64 %%d0, -1;"
                "mov.b64 {%%o2, %%o3}, %%d0; cvt.u32.u16 %%o1, %%h0;",
                (int)(end - opcodes), opcodes, operands);
}

static void arithmetic_agrees(void **state)
{
    (void)state;
    fill_with_edges();
    compare_each(
        "mul.hi.s32 mul.hi.u32 shl.b32 shr.s32 shr.u32 min.s32 max.u32 add.rn.f32 "
        "add.rm.f32 sub.rz.ftz.f32 mul.rp.f32 mul.rn.ftz.f32 div.rn.f32 div.rz.f32 min.f32 "
        "max.NaN.f32 max.ftz.f32 copysign.f32 add.rn.f16x2 mul.rn.bf16x2 max.f16x2 "
        "cvt.rn.f16x2.f32 cvt.rn.bf16x2.f32 cvt.rz.relu.f16x2.f32 ",
        "%o0, %r0, %r1");
    compare_each("prmt.b32 shf.l.wrap.b32 shf.r.clamp.b32 mad.hi.s32 fma.rn.f32 fma.rm.f32 "
                 "fma.rn.sat.f32 fma.rn.f16x2 fma.rn.bf16x2 ",
                 "%o0, %r0, %r1, %r2");
    compare_each("and.b32 ", "%a, %r1, 63; and.b32 %b, %r2, 63; bfe.s32 %o0, %r0, %a, %b");
    compare_each("and.b32 ", "%a, %r1, 63; and.b32 %b, %r2, 63; bfi.b32 %o0, %r0, %r3, %a, %b");
    compare_each("clz.b32 popc.b32 brev.b32 bfind.s32 abs.s32 neg.f32 abs.f32 sqrt.rn.f32 "
                 "rcp.rn.f32 cvt.rni.f32.f32 cvt.rmi.f32.f32 cvt.rzi.s32.f32 cvt.rpi.u32.f32 "
                 "cvt.rzi.s8.f32 cvt.rn.f32.s32 cvt.rz.f32.u32 cvt.s32.s8 cvt.sat.u8.s32 "
                 "cvt.rna.tf32.f32 cvt.rn.tf32.f32 ",
                 "%o0, %r0");
    compare_each("cvt.rn.f16.f32 cvt.rz.f16.f32 cvt.rn.bf16.f32 cvt.rn.f16.s32 ", "%h0, %r0");
    compare_each("cvt.rn.satfinite.e4m3x2.f32 cvt.rn.satfinite.e5m2x2.f32 ", "%h0, %r0, %r1");
    compare_each("cvt.f32.f16 cvt.rn.f16x2.e4m3x2 cvt.rn.f16x2.e5m2x2 ", "%o0, %h2");
    compare_each("cvt.rzi.s32.f64 cvt.rzi.u32.f64 cvt.rn.f32.s64 cvt.rp.f32.u64 ", "%o0, %d1");
    compare_each("cvt.rzi.s64.f32 cvt.rzi.u64.f32 cvt.f64.f32 ", "%d0, %r0");
    compare_each("cvt.rzi.s64.f64 cvt.rn.f64.u64 cvt.rm.f64.s64 sqrt.rn.f64 ", "%d0, %d1");
    compare_each("mul.hi.s64 add.rn.f64 mul.rz.f64 div.rn.f64 min.f64 ", "%d0, %d1, %d2");
    compare_each("shfl.sync.up.b32 shfl.sync.down.b32 shfl.sync.bfly.b32 shfl.sync.idx.b32 ",
                 "%o0, %r0, 5, 0x1007, -1");
    assert_int_equal(bench.differences, 0);
}

#define OUTPUTS "{%%o0, %%o1, %%o2, %%o3}"
#define ROW_ADDRESS "mad.lo.u32 %%a, %%t, 48, %%s;"
#define READ_BACK                                                        \
    "bar.sync 0; mov.u32 %%a, %%ctaid.x; mad.lo.u32 %%a, %%a, 128, %%t;" \
    "mad.lo.u32 %%a, %%a, 16, %%s; ld.shared.v4.b32 " OUTPUTS ", [%%a];"

static const struct {
    enum type type;
    const char *k_and_types, *scales;
} products[] = {{F16, "k16.f32.f16.f16", ", 1, -1"},
                {BF16, "k16.f32.bf16.bf16", ", 1, 1"},
                {TF32, "k8.f32.tf32.tf32", ", 1, 1"},
                {S8, "k32.s32.s8.s8", ""},
                {E4M3, "k32.f32.e4m3.e4m3", ", 1, 1"}};

static void fragments_agree(void **state)
{
    (void)state;
    fill_with_edges();
    for (int trans = 0; trans < 2; trans++) {
        compare(ROW_ADDRESS "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 " OUTPUTS ", [%%a];",
                trans ? ".trans" : "");
        compare(ROW_ADDRESS
                "stmatrix.sync.aligned.m8n8.x2%s.shared.b16 [%%a], {%%r0, %%r1};" READ_BACK,
                trans ? ".trans" : "");
    }
    for (int i = 0; products[i].type != E4M3; i++) {
        const char *k = products[i].k_and_types, *types = strchr(k, '.');
        fill_with_small(products[i].type);
        compare("mma.sync.aligned.m16n8%.*s.row.col%s%.4s " OUTPUTS
                ", {%%r0, %%r1, %%r2, %%r3}, {%%r4, %%r5}, " OUTPUTS ";",
                (int)(types - k), k, types, types);
    }
    assert_int_equal(bench.differences, 0);
}

// Each block gives four of the 32 registers of the result, from matrices at an offset along k.
static void compare_wgmma(int product, uint64_t mode, bool is_a_shared, int transposes)
{
    // The sign of a sum that is zero is left out.
    const char *copy = products[product].type == S8 ? "xor.b32" : "add.f32";
    char flags[16] = "", choices[TEXT_BYTES / 2] = "", all[256] = "%f0";
    if (type_bits(products[product].type) == 16)
        (void)snprintf(flags, sizeof flags, is_a_shared ? ", %d, %d" : ", %d", transposes,
                       transposes);
    for (int i = 0; i < 32; i++) {
        (void)snprintf(strchr(choices, 0), sizeof choices - strlen(choices),
                       "setp.eq.u32 %%p, %%a, %d; @%%p %s %%o%d, %%o%d, %%f%d;", i / 4, copy, i % 4,
                       i % 4, i);
        if (i > 0)
            (void)snprintf(strchr(all, 0), 8, ", %%f%d", i);
    }
    unsigned long long descriptor = mode << 62 | UINT64_C(64) << 32 | 256 << 16;
    if (mode == 1 && !transposes)
        descriptor += 2;
    compare(
        "// %s, mode %d, %d%s\n.reg .b32 %%f<32>; bfe.u32 %%a, %%s, 4, 14; cvt.u64.u32 %%d0, %%a;"
        "add.u64 %%d0, %%d0, %#llx; add.u64 %%d1, %%d0, 512; wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n64%s {%s}, %s, %%d1, 0%s%s;"
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        "mov.u32 %%a, %%ctaid.x; and.b32 %%a, %%a, 7; %s",
        products[product].k_and_types, (int)mode, is_a_shared, flags, descriptor,
        products[product].k_and_types, all, is_a_shared ? "%d0" : "{%r0, %r1, %r2, %r3}",
        products[product].scales, flags, choices);
}

static void descriptors_agree(void **state)
{
    (void)state;
    for (int product = 0; product < COUNT_OF(products); product++) {
        fill_with_small(products[product].type);
        for (uint64_t mode = 0; mode < 4; mode++)
            for (int way = 0; way < (products[product].type == F16 ? 4 : 2); way++)
                compare_wgmma(product, mode, way % 2, way / 2);
    }
    assert_int_equal(bench.differences, 0);
}

static void boxes_agree(void **state)
{
    (void)state;
    fill_with_edges();
    for (uint32_t swizzle = 0; swizzle < 4; swizzle++) {
        bench.map = (struct mock_map){(uintptr_t)bench.input, {13, 20, 5},  {208, 4800},
                                      {8 << swizzle, 12, 2},  CUDA_MAP_U16, 3,
                                      .swizzle = swizzle};
        compare(
            "// swizzle %u\n@%%first mbarrier.init.shared.b64 [%%s+32768], 1; fence.proxy.async;"
            "bar.sync 0; @%%first mbarrier.arrive.expect_tx.shared.b64 _, [%%s+32768], %u;"
            "@%%first cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
            " [%%s+128], [%%map, {8, -2, 4}], [%%s+32768];"
            "wait: mbarrier.try_wait.parity.shared.b64 %%p, [%%s+32768], 0; @!%%p bra "
            "wait;" READ_BACK,
            swizzle, 24 * 16 << swizzle);
    }
    assert_int_equal(bench.differences, 0);
}

static int forget_differences(void **state)
{
    (void)state;
    return bench.differences = 0;
}

int main(void)
{
    int count = 0, major = 0;
    void *context, *memory;
    if (cuda_device_count(&count) != TG_OK || count == 0 ||
        cuda_driver.cuDeviceGetAttribute(&major, CUDA_ATTRIBUTE_MAJOR, 0) || major != 9)
        return 77;
    if (cuda_driver.cuDevicePrimaryCtxRetain(&context, 0) || cuda_driver.cuCtxSetCurrent(context) ||
        cuda_driver.cuMemHostAlloc(&memory, 3 * (size_t)BYTES, CUDA_HOST_PORTABLE_AND_MAPPED))
        return EXIT_FAILURE;
    bench.input = memory;
    bench.outputs[0] = bench.input + BYTES;
    bench.outputs[1] = bench.outputs[0] + BYTES;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(arithmetic_agrees, forget_differences),
        cmocka_unit_test_setup(fragments_agree, forget_differences),
        cmocka_unit_test_setup(descriptors_agree, forget_differences),
        cmocka_unit_test_setup(boxes_agree, forget_differences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
