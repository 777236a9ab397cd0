// The assembler takes every op at every element type, in each layout and for each kind of GPU.
#include "support.h"

#include <string.h>

#define EACH_DTYPE(dtype, set)                                        \
    for (tg_dtype dtype = TG_BOOL; (int)dtype < DTYPE_COUNT; dtype++) \
        if (dtype_in(dtype, (set)&s->dtypes))

enum { STORED = DTYPES_ALL & ~DTYPES_BOOL & ~DTYPES_PACKED };

static struct ir_op *input(struct sample *s, tg_dtype dtype)
{
    return sample_input(s, line_of(dtype, 16));
}

static void elementwise(struct sample *s, tg_dtype dtype)
{
    struct ir_op *operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = input(s, dtype);
    for (enum ir_opcode opcode = 0; opcode < IR_OPCODE_COUNT; opcode++) {
        const struct ir_opcode_info *info = &ir_opcodes[opcode];
        if (info->form < IR_FORM_MAP || info->form > IR_FORM_COMPARE ||
            !dtype_in(dtype, info->dtypes))
            continue;
        struct ir_type type = line_of(info->form == IR_FORM_COMPARE ? TG_BOOL : dtype, 16);
        sample_output(s, ir_build(s->f, opcode, type, NULL, info->operand_count, operands));
    }
}

static void arithmetic(struct sample *s)
{
    EACH_DTYPE(dtype, DTYPES_NUMBER | DTYPES_BOOL)
    elementwise(s, dtype);
    s->f->fast_math = true;
    elementwise(s, TG_F32);
    s->f->fast_math = false;
}

static void conversions(struct sample *s)
{
    EACH_DTYPE(from, DTYPES_ALL)
    {
        struct ir_op *x = input(s, from);
        EACH_DTYPE(to, DTYPES_ALL)
        {
            if (dtype_in(from, DTYPE_BIT(TG_I32) | DTYPES_REAL) ||
                dtype_in(to, DTYPE_BIT(TG_I64) | DTYPE_BIT(TG_F32)))
                sample_output(s, ir_convert(s->f, x, to));
            if (from != TG_BOOL && to != TG_BOOL && tg_dtype_bits(from) == tg_dtype_bits(to))
                sample_output(s, ir_bitcast(s->f, x, to));
        }
    }
}

static void shapes(struct sample *s)
{
    struct ir_function *f = s->f;
    EACH_DTYPE(dtype, DTYPES_ALL)
    {
        struct ir_op *x = sample_input(s, matrix_of(dtype, 4, 4));
        x = ir_permute(f, ir_concat(f, x, x, 1), (int32_t[]){1, 0});
        x = ir_broadcast(f, ir_slice(f, x, 0, 5, 1), matrix_of(dtype, 2, 4));
        struct ir_op *two = ir_constant(f, x->type, dtype_encode(dtype, 2));
        x = ir_select(f, sample_input(s, ir_retype(x->type, TG_BOOL)), x, two);
        if (dtype != TG_BOOL) {
            sample_output(s, ir_pack(f, x));
            sample_output(s, ir_unpack(f, input(s, TG_U8), dtype));
        }
        sample_output(s, x);
    }
}

static void scalars(struct sample *s)
{
    EACH_DTYPE(dtype, DTYPES_ALL & ~DTYPES_PACKED)
    {
        struct ir_op *x =
            ir_leaf(s->f, IR_PARAMETER, dtype, SLOT_FIRST_PARAMETER + (int)dtype, NULL);
        sample_output(s, ir_broadcast(s->f, x, line_of(dtype, 4)));
    }
    sample_output(s, ir_leaf(s->f, IR_BLOCK_COUNT, TG_I32, 0, NULL));
}

static void lone_half_byte(struct sample *s)
{
    struct ir_op *x = ir_convert(s->f, sample_input(s, ir_scalar(TG_F32)), TG_F4E2M1);
    sample_output(s, ir_convert(s->f, x, TG_F32));
}

static void reductions(struct sample *s)
{
    struct ir_function *f = s->f;
    EACH_DTYPE(dtype, DTYPES_NUMBER | DTYPES_BOOL)
    {
        struct ir_op *x = sample_input(s, matrix_of(dtype, 2, 8));
        sample_output(s, ir_combine(f, IR_REDUCE, x, 1, dtype == TG_BOOL ? IR_AND : IR_MAX));
        sample_output(s, ir_combine(f, IR_SCAN, x, 0, dtype == TG_BOOL ? IR_XOR : IR_ADD));
    }
    struct ir_op *last_set = ir_begin_combine(f, IR_REDUCE, input(s, TG_I32), 0, 0);
    struct ir_op **pair = last_set->regions[0]->arguments;
    ir_yield(f, f->cursor, ir_select(f, ir_binary_with(f, IR_NE, pair[1], 0), pair[1], pair[0]));
    ir_end(f, last_set);
    sample_output(s, last_set);
}

static void product(struct sample *s, tg_dtype dtype, tg_dtype sum, int32_t size)
{
    struct ir_op *operands[3];
    operands[0] = sample_input(s, matrix_of(dtype, size, 2 * size));
    operands[1] = sample_input(s, matrix_of(dtype, 2 * size, size));
    operands[2] = sample_input(s, matrix_of(sum, size, size));
    sample_output(s, ir_build(s->f, IR_MMA, operands[2]->type, NULL, 3, operands));
}

static void products(struct sample *s)
{
    for (int32_t size = 1; size <= 16; size *= 16) {
        EACH_DTYPE(dtype, DTYPES_FLOAT & ~DTYPE_BIT(TG_F8E8M0) & ~DTYPES_PACKED)
        product(s, dtype, dtype == TG_F64 ? TG_F64 : TG_F32, size);
        product(s, TG_I8, TG_I32, size);
        product(s, TG_U8, TG_I32, size);
    }
}

static void scaled_product(struct sample *s, tg_dtype dtype, tg_dtype scale, int32_t run)
{
    struct ir_op *operands[5];
    operands[0] = sample_input(s, matrix_of(dtype, 16, 64));
    operands[1] = sample_input(s, matrix_of(dtype, 64, 16));
    operands[2] = sample_input(s, matrix_of(TG_F32, 16, 16));
    operands[3] = sample_input(s, matrix_of(scale, 16, 64 / run));
    operands[4] = sample_input(s, matrix_of(scale, 64 / run, 16));
    sample_output(s, ir_build(s->f, IR_MMA_SCALED, operands[2]->type, NULL, 5, operands));
}

static void scaled_products(struct sample *s)
{
    scaled_product(s, TG_F8E4M3, TG_F8E8M0, 32);
    scaled_product(s, TG_F4E2M1, TG_F8E4M3, 16);
}

static void atomics(struct sample *s, struct ir_op *offsets, struct ir_op *mask, struct ir_op *x)
{
    tg_dtype dtype = x->type.dtype;
    bool is_half = dtype == TG_F16 || (dtype == TG_BF16 && s->toolchain->architecture >= 90 &&
                                       s->toolchain->format_version >= FORMAT_13_3);
    bool is_whole = dtype_in(dtype, DTYPES_NUMBER) && dtype_size(dtype) >= 4;
    for (enum ir_atomic kind = IR_ATOMIC_ADD; kind <= IR_ATOMIC_COMPARE_EXCHANGE; kind++) {
        bool is_taken =
            is_whole ? !dtype_is_float(dtype) || kind == IR_ATOMIC_ADD || kind == IR_ATOMIC_EXCHANGE
                     : is_half && kind == IR_ATOMIC_ADD;
        struct ir_access access = {IR_CHAIN_SHARED, -1, IR_RELAXED + kind % 4,
                                   (enum ir_scope)(kind % 3)};
        if (is_taken)
            x = ir_atomic(s->f, kind, access, s->base, offsets, mask, x,
                          kind == IR_ATOMIC_COMPARE_EXCHANGE ? x : NULL);
    }
    sample_output(s, x);
}

static void element_accesses(struct sample *s)
{
    struct ir_function *f = s->f;
    struct ir_op *offsets = input(s, TG_I64), *mask = input(s, TG_BOOL), *bases = input(s, TG_U64);
    struct ir_access weak = {IR_CHAIN_FIRST_FREE, -1, IR_WEAK, IR_SCOPE_PROGRAM};
    struct ir_access acquire = {IR_CHAIN_SHARED, -1, IR_ACQUIRE, IR_SCOPE_DEVICE};
    struct ir_access release = {IR_CHAIN_SHARED, -1, IR_RELEASE, IR_SCOPE_SYSTEM};
    EACH_DTYPE(dtype, STORED)
    {
        struct ir_op *x =
            ir_elements_access(f, IR_GATHER, weak, s->base, offsets, mask, input(s, dtype));
        ir_elements_access(f, IR_SCATTER, weak, bases, offsets, mask, x);
        x = ir_elements_access(f, IR_GATHER, acquire, bases, offsets, mask, x);
        ir_elements_access(f, IR_SCATTER, release, s->base, offsets, ir_bool(f, true), x);
        atomics(s, offsets, mask, x);
    }
}

// Starts of no known alignment, 64-bit strides and each padding.
static void sections(struct sample *s)
{
    static const double paddings[] = {0.0, -0.0, __builtin_nan(""), __builtin_inf(),
                                      -__builtin_inf()};
    struct ir_function *f = s->f;
    struct ir_op *extents[2], *strides[2], *starts[2];
    for (int axis = 0; axis < 2; axis++) {
        int slot = SLOT_FIRST_PARAMETER + 32 + 3 * axis;
        extents[axis] =
            ir_leaf(f, IR_PARAMETER, TG_I32, slot, &(struct ir_facts){64, INT32_MAX, 0});
        strides[axis] =
            ir_leaf(f, IR_PARAMETER, TG_I64, slot + 1, &(struct ir_facts){1, 1LL << 38, 0});
        starts[axis] = ir_leaf(f, IR_PARAMETER, TG_I32, slot + 2, &(struct ir_facts){0, 62, axis});
    }
    struct ir_op *view = ir_view(f, TG_F32, 2, s->base, strides[0], extents, strides);
    struct ir_access access = {.chain = IR_CHAIN_FIRST_FREE, .parameter = -1};
    for (int i = 0; i < COUNT_OF(paddings); i++) {
        struct ir_type type = matrix_of(TG_F32, 4, 8);
        struct ir_op *x =
            ir_section(f, IR_LOAD, type, access, view, ir_real(f, TG_F32, paddings[i]), starts);
        ir_section(f, IR_STORE, type, access, view, x, starts);
    }
}

static void control(struct sample *s)
{
    struct ir_function *f = s->f;
    struct ir_op *limit = sample_input(s, ir_scalar(TG_I32)), *first = input(s, TG_F64);
    struct ir_op *outer =
        ir_begin_for(f, ir_integer(f, TG_I32, 1), limit, ir_integer(f, TG_I32, 3));
    struct ir_op *total = ir_carry(f, outer, first);
    struct ir_op *inner = ir_begin_loop(f);
    struct ir_op *x = ir_binary(f, IR_MUL, ir_carry(f, inner, total), first);
    struct ir_op *branch = ir_begin_if(f, sample_input(s, ir_scalar(TG_BOOL)));
    ir_build(f, IR_FENCE, ir_scalar(DTYPE_NONE), NULL, 0, NULL);
    struct ir_op *printed[] = {ir_convert(f, limit, TG_I64), x};
    struct ir_attributes format = {.text = "%5d%% of %.2f\n",
                                   .access = {.chain = IR_CHAIN_SHARED, .parameter = -1}};
    ir_build(f, IR_PRINT, ir_scalar(DTYPE_NONE), &format, 2, printed);
    ir_yield(f, branch->regions[0], input(s, TG_F64));
    ir_yield(f, branch->regions[1], x);
    ir_end(f, branch);
    ir_yield(f, f->cursor, sample_input(s, ir_scalar(TG_BOOL)));
    ir_yield(f, f->cursor, ir_result(f, branch, 0));
    ir_end(f, inner);
    ir_yield(f, f->cursor, ir_bool(f, true));
    ir_yield(f, f->cursor, ir_result(f, inner, 0));
    ir_end(f, outer);
    sample_output(s, ir_result(f, outer, 0));
}

static void (*const groups[])(struct sample *) = {
    arithmetic, conversions,     shapes,           scalars,  lone_half_byte, reductions,
    products,   scaled_products, element_accesses, sections, control,
};

struct job {
    struct toolchain toolchain;
    int group;
    unsigned dtypes;
};

static void compile(struct arena *arena, void *context)
{
    struct job *job = context;
    struct sample sample = sample_new(arena, &job->toolchain);
    sample.dtypes = job->dtypes;
    groups[job->group](&sample);
    struct buffer code = {.arena = arena};
    tileir_target.emit(&job->toolchain, ir_prepare(sample.f, &job->toolchain.traits, 0), &code);
    struct image image;
    tg_status status = tileir_target.assemble(&job->toolchain, &code, &image);
    if (status != TG_OK)
        arena_unwind(arena, status);
    assert_non_null(
        memmem(image.cubin.bytes, image.cubin.size, "tile_sample", strlen("tile_sample")));
    assert_non_null(
        memmem(image.cubin.bytes, image.cubin.size, "sample.tile", strlen("sample.tile")));
    image_release(&image);
}

struct configuration {
    int architecture, newest_version;
    unsigned dtypes;
};

// An assembler reads the layouts before its own too.
static void every_op_assembles(void **state)
{
    const struct configuration *configuration = *state;
    struct job job = {.toolchain = open_or_skip(configuration->architecture),
                      .dtypes = configuration->dtypes};
    if (job.toolchain.format_version > configuration->newest_version)
        job.toolchain.format_version = configuration->newest_version;
    int failures = 0;
    for (job.group = 0; job.group < COUNT_OF(groups); job.group++) {
        struct arena arena = {0};
        if (arena_try(&arena, compile, &job) != TG_OK) {
            print_error("group %d: %s\n", job.group, tg_error());
            failures++;
        }
        arena_release(&arena);
    }
    assert_int_equal(failures, 0);
}

static void compile_sum_of_bytes(struct arena *arena, void *context)
{
    struct job *job = context;
    struct sample s = sample_new(arena, &job->toolchain);
    struct ir_op *x = sample_input(&s, matrix_of(TG_I8, 32, 32));
    struct ir_op *sum = ir_constant(s.f, matrix_of(TG_I32, 32, 32), 2147483547);
    sample_output(&s, ir_build(s.f, IR_MMA, sum->type, NULL, 3, (struct ir_op *[]){x, x, sum}));
    struct buffer code = {.arena = arena};
    tileir_target.emit(&job->toolchain, ir_prepare(s.f, &job->toolchain.traits, 0), &code);
    struct image image;
    ASSERT_OK(tileir_target.assemble(&job->toolchain, &code, &image));
    int additions = 0;
    for (char *line = image.cubin.bytes; line < image.cubin.bytes + image.cubin.size;
         line += strlen(line) + 1)
        additions += strstr(line, "add.s32") && strstr(line, "2147483547");
    image_release(&image);
    assert_true(additions > 0);
}

// The cubin holds the lines of its PTX, which show that the saturating mma is not given the sum.
static void an_integer_sum_is_added_apart(void **state)
{
    (void)state;
    struct arena arena = {0};
    ASSERT_OK(
        arena_try(&arena, compile_sum_of_bytes, &(struct job){.toolchain = open_or_skip(80)}));
    arena_release(&arena);
}

// Every type is tried once; the other configurations take those that they treat differently.
int main(void)
{
    enum { SINGLE = DTYPE_BIT(TG_F32), TINY = DTYPE_BIT(TG_F4E2M1) | DTYPE_BIT(TG_F8E8M0) };
    static struct configuration configurations[] = {
        {90, FORMAT_13_5, DTYPES_ALL},
        {80, FORMAT_13_2, SINGLE | DTYPE_BIT(TG_TF32) | DTYPE_BIT(TG_F8E4M3)},
        {100, FORMAT_13_4, SINGLE | TINY},
        {120, FORMAT_13_3, SINGLE},
    };
    const struct CMUnitTest tests[] = {
        {"sm_90, 13.5", every_op_assembles, NULL, NULL, &configurations[0]},
        {"sm_80, 13.2", every_op_assembles, NULL, NULL, &configurations[1]},
        {"sm_100, 13.4", every_op_assembles, NULL, NULL, &configurations[2]},
        {"sm_120, 13.3", every_op_assembles, NULL, NULL, &configurations[3]},
        cmocka_unit_test(an_integer_sum_is_added_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
