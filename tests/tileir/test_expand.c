// The expansions keep each op's meaning: the cpu back end runs them as it runs the op itself.
#include "support.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ELEMENTS = 4096, MEMORY_SIZE = 1 << 20 };

struct trial {
    void (*build)(struct sample *sample, tg_dtype dtype);
    tg_dtype dtype;
    bool expands;
    void *memory;
};

static void run_job(struct arena *arena, void *context)
{
    struct trial *trial = context;
    struct toolchain cpu, oldest; // the oldest that has the type
    ASSERT_OK(cpu_target.open(0, &cpu));
    ASSERT_OK(tileir_target.open_for_emit(100, &oldest));
    oldest.format_version = trial->dtype == TG_F4E2M1 ? FORMAT_13_3 : FORMAT_13_2;
    struct sample sample = sample_new(arena, &cpu);
    trial->build(&sample, trial->dtype);
    assert_true(sample.used <= MEMORY_SIZE);

    struct image image = {0};
    struct ir_function *f = trial->expands ? tileir_expand(&oldest, sample.f) : sample.f;
    cpu_target.build(&cpu, ir_prepare(f, &cpu.traits, 0), &image);
    const struct host_code *code = image.host;
    uint64_t frame[MAX_SLOTS] = {[SLOT_FIRST_PARAMETER] = (uintptr_t)trial->memory};
    struct host_launch launch = {.frame = frame, .block_count = 1};
    void *scratch = aligned_alloc(64, (code->scratch_size / 64 + 1) * 64);
    assert_non_null(scratch);
    if (code->begin)
        ASSERT_OK(code->begin(code, &launch));
    code->run(code, &launch, 0, 1, scratch);
    if (code->end)
        ASSERT_OK(code->end(code, &launch));
    free(scratch);
    image_release(&image);
}

static void run(struct trial trial)
{
    struct arena arena = {0};
    ASSERT_OK(arena_try(&arena, run_job, &trial));
    arena_release(&arena);
}

static void error_functions(struct sample *s, tg_dtype dtype)
{
    struct ir_op *x = sample_input(s, line_of(dtype, ELEMENTS));
    sample_output(s, ir_unary(s->f, IR_ERF, x));
    sample_output(s, ir_unary(s->f, IR_ERFC, x));
}

static double argument(int element)
{
    static const double special[] = {0.0,   -0.0, INFINITY, -INFINITY, NAN,
                                     1e-30, 1e30, -1e30,    0.5,       1};
    if (element < COUNT_OF(special))
        return special[element];
    double place = 2.0 * element / ELEMENTS - 1;
    return 30 * place * place * place;
}

static void assert_near(double x, double got, long double exact, double epsilon, double least)
{
    if (isnan(exact) ? !isnan(got)
                     : !(fabsl(got - exact) <= 4 * epsilon * fmaxl(fabsl(exact), least)) ||
                           !signbit(got) != !signbit(exact))
        fail_msg("at %a: %a, not %La", x, got, exact);
}

static void erf_and_erfc_are_accurate(void **state)
{
    (void)state;
    static _Alignas(64) float singles[3][ELEMENTS];
    static _Alignas(64) double doubles[3][ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) {
        doubles[0][i] = argument(i);
        singles[0][i] = (float)argument(i);
    }
    run((struct trial){error_functions, TG_F32, true, singles});
    run((struct trial){error_functions, TG_F64, true, doubles});
    for (int i = 0; i < ELEMENTS; i++) {
        assert_near(singles[0][i], singles[1][i], erfl(singles[0][i]), FLT_EPSILON, FLT_MIN);
        assert_near(singles[0][i], singles[2][i], erfcl(singles[0][i]), FLT_EPSILON, FLT_MIN);
        assert_near(doubles[0][i], doubles[1][i], erfl(doubles[0][i]), DBL_EPSILON, DBL_MIN);
        assert_near(doubles[0][i], doubles[2][i], erfcl(doubles[0][i]), DBL_EPSILON, DBL_MIN);
    }
}

static void assert_same(void (*build)(struct sample *, tg_dtype), tg_dtype dtype)
{
    static _Alignas(64) uint8_t plain[MEMORY_SIZE], expanded[MEMORY_SIZE];
    uint64_t seed = 1;
    for (int i = 0; i < MEMORY_SIZE; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        plain[i] = expanded[i] = (uint8_t)(seed >> 56);
    }
    run((struct trial){build, dtype, false, plain});
    assert_true(memcmp(plain, expanded, MEMORY_SIZE) != 0);
    run((struct trial){build, dtype, true, expanded});
    assert_true(memcmp(plain, expanded, MEMORY_SIZE) == 0);
}

static void bytes_and_back(struct sample *s, tg_dtype dtype)
{
    sample_output(s, ir_pack(s->f, sample_input(s, matrix_of(dtype, 4, 8))));
    sample_output(s, ir_unpack(s->f, sample_input(s, matrix_of(TG_U8, 4, 16)), dtype));
}

static void high_half(struct sample *s, tg_dtype dtype)
{
    struct ir_op *a = sample_input(s, line_of(dtype, 256));
    sample_output(s, ir_binary(s->f, IR_MULHI, a, sample_input(s, a->type)));
}

static void to_scale(struct sample *s, tg_dtype dtype)
{
    sample_output(s, ir_convert(s->f, sample_input(s, line_of(dtype, ELEMENTS)), TG_F8E8M0));
}

static void choice(struct sample *s, tg_dtype dtype)
{
    struct ir_op *condition = ir_binary_with(s->f, IR_LT, sample_input(s, line_of(TG_I8, 256)), 0);
    struct ir_op *a = sample_input(s, line_of(dtype, 256));
    sample_output(s, ir_select(s->f, condition, a, sample_input(s, a->type)));
}

static void deep_product(struct sample *s, tg_dtype dtype)
{
    struct ir_op *operands[3];
    operands[0] = sample_input(s, matrix_of(dtype, 2, 1 << 17));
    operands[1] = sample_input(s, matrix_of(dtype, 1 << 17, 2));
    operands[2] = sample_input(s, matrix_of(TG_I32, 2, 2));
    sample_output(s, ir_build(s->f, IR_MMA, operands[2]->type, NULL, 3, operands));
}

// The last negative element, which depends on the order; and the parity of the negative ones.
static void combinations(struct sample *s, tg_dtype dtype)
{
    struct ir_function *f = s->f;
    struct ir_op *x = sample_input(s, matrix_of(dtype, 16, 8));
    struct ir_op *last = ir_begin_combine(f, IR_REDUCE, x, 0, 0);
    struct ir_op **pair = last->regions[0]->arguments;
    ir_yield(f, f->cursor, ir_select(f, ir_binary_with(f, IR_LT, pair[1], 0), pair[1], pair[0]));
    ir_end(f, last);
    sample_output(s, last);
    sample_output(s, ir_combine(f, IR_SCAN, ir_binary_with(f, IR_LT, x, 0), 1, IR_XOR));
}

// Reads elements on both sides of a base that is not a word's, in a kernel that also updates one.
static void atomic_reads(struct sample *s, tg_dtype dtype)
{
    struct ir_function *f = s->f;
    struct ir_access access = {IR_CHAIN_SHARED, 0, IR_RELAXED, IR_SCOPE_DEVICE};
    struct ir_op *base = ir_binary_with(f, IR_ADD, s->base, MEMORY_SIZE / 2 + dtype_size(dtype));
    struct ir_op *offsets = ir_convert(f, sample_input(s, line_of(TG_I8, 256)), TG_I64);
    struct ir_op *mask = ir_binary_with(f, IR_LT, sample_input(s, line_of(TG_I8, 256)), 64);
    struct ir_op *padding = sample_input(s, line_of(dtype, 256));
    sample_output(s, ir_elements_access(f, IR_GATHER, access, base, offsets, mask, padding));
    ir_atomic(f, IR_ATOMIC_ADD, access, s->base, ir_integer(f, TG_I64, MEMORY_SIZE / 16),
              ir_bool(f, true), ir_integer(f, TG_I32, 1), NULL);
    IR_EACH_OP (op, tileir_read_atomics_once(f)->body)
        assert_int_not_equal(op->opcode, IR_GATHER);
}

static struct ir_op *odd_elements(struct ir_function *f, struct ir_op *x)
{
    x = ir_reshape(f, x, matrix_of(x->type.dtype, (int32_t)ir_element_count(x->type) / 2, 2));
    return ir_slice(f, x, 1, 1, 1);
}

// Of three loads, one is sliced, one has its pairs reduced, and one is left whole.
static void sliced_loads(struct sample *s, tg_dtype dtype)
{
    struct ir_function *f = s->f;
    sample_output(s, odd_elements(f, odd_elements(f, sample_input(s, line_of(dtype, 32)))));
    struct ir_op *pairs = sample_input(s, matrix_of(TG_I32, 16, 2));
    sample_output(s, ir_combine(f, IR_REDUCE, ir_binary_with(f, IR_XOR, pairs, 5), 1, IR_ADD));
    sample_output(s, sample_input(s, line_of(dtype, 32)));
}

static void count_shields(struct arena *arena, void *count)
{
    struct toolchain toolchain;
    ASSERT_OK(tileir_target.open_for_emit(90, &toolchain));
    struct sample sample = sample_new(arena, &toolchain);
    sliced_loads(&sample, TG_F32);
    IR_EACH_OP (op, tileir_expand(&toolchain, sample.f)->body) {
        if (op->opcode != IR_REDUCE && op->opcode != IR_SLICE)
            continue;
        const struct ir_op *source = op->operands[0];
        while (source->opcode != IR_LOAD && source->opcode != IR_REDUCE)
            source = source->operands[0];
        assert_int_equal(source->opcode, op->opcode == IR_SLICE ? IR_REDUCE : IR_LOAD);
        *(int *)count += op->opcode == IR_REDUCE;
    }
}

static void a_reduce_stands_between_a_load_and_its_slices(void **state)
{
    (void)state;
    struct arena arena = {0};
    int count = 0;
    ASSERT_OK(arena_try(&arena, count_shields, &count));
    arena_release(&arena);
    assert_int_equal(count, 2);
}

static void exact_expansions_change_no_bit(void **state)
{
    (void)state;
    assert_same(bytes_and_back, TG_I8);
    assert_same(bytes_and_back, TG_F16);
    assert_same(bytes_and_back, TG_I64);
    assert_same(high_half, TG_U8);
    assert_same(high_half, TG_U16);
    assert_same(to_scale, TG_F32);
    assert_same(choice, TG_F4E2M1);
    assert_same(deep_product, TG_U8);
    assert_same(combinations, TG_I32);
    assert_same(sliced_loads, TG_I8);
    assert_same(sliced_loads, TG_F32);
    assert_same(atomic_reads, TG_I8);
    assert_same(atomic_reads, TG_F16);
    assert_same(atomic_reads, TG_F32);
    assert_same(atomic_reads, TG_I64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(erf_and_erfc_are_accurate),
        cmocka_unit_test(exact_expansions_change_no_bit),
        cmocka_unit_test(a_reduce_stands_between_a_load_and_its_slices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
