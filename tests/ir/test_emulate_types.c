// Emulated types give the bits of the real ones, and scaled products stay exact.
#include "ir/lanes.h"

#include <math.h>

#define RUN(job, context) assert_int_equal(with_function((job), (context)), TG_OK)

static const tg_dtype optional[] = {TG_F8E4M3, TG_F8E5M2, TG_F8E8M0, TG_F4E2M1, TG_I4};
static const struct ir_traits none = {.dtypes = DTYPES_BOOL | DTYPES_NUMBER | DTYPE_BIT(TG_F16) |
                                                DTYPE_BIT(TG_BF16) | DTYPE_BIT(TG_TF32)};
static const struct ir_traits all = {.dtypes = DTYPES_ALL, .scaled_mma = true};

static void assert_allowed(struct ir_op *op, void *dtypes)
{
    assert_true(op->type.dtype == DTYPE_NONE || dtype_in(op->type.dtype, *(unsigned *)dtypes));
}

static struct ir_function *emulate(const struct ir_function *f, const struct ir_traits *traits)
{
    struct ir_function *emulated = ir_emulate_types(f, traits);
    unsigned dtypes = traits->dtypes;
    ir_verify(emulated, "emulating");
    ir_walk(emulated->body, assert_allowed, &dtypes);
    return emulated;
}

static void assert_same_bits(struct ir_function *f, struct ir_op *value,
                             const struct ir_traits *traits)
{
    keep_value(f, value);
    const struct ir_function *emulated = emulate(f, traits);
    const uint64_t *actual = lanes_of(emulated, kept_value(emulated));
    assert_memory_equal(actual, lanes_of(f, value),
                        (size_t)ir_element_count(value->type) * sizeof *actual);
}

static struct ir_op *counting(struct ir_function *f, int32_t rows, int32_t columns)
{
    return counting_tile(f, ir_tile(TG_I32, 2, (int32_t[]){rows, columns}), 0);
}

static struct ir_op *every_code(struct ir_function *f, tg_dtype dtype, int rows, int columns)
{
    struct ir_op *bytes = counting(f, rows, columns * tg_dtype_bits(dtype) / 8);
    return ir_unpack(f, ir_convert(f, bytes, TG_U8), dtype);
}

// Every sign, exponent and four leading bits of the fraction, and the floats on either side: so
// every value of a narrow type, every tie between two, and their neighbours.
static struct ir_op *critical_floats(struct ir_function *f)
{
    struct ir_op *lane = counting(f, 1, 3 << 13);
    struct ir_op *bits = ir_binary_with(f, IR_SHL, ir_binary_with(f, IR_DIV, lane, 3), 19);
    bits = ir_binary(f, IR_ADD, bits, ir_binary_with(f, IR_REM, lane, 3));
    return ir_bitcast(f, ir_binary_with(f, IR_SUB, bits, 1), TG_F32);
}

static void widening_job(struct ir_function *f, const void *context)
{
    tg_dtype dtype = *(const tg_dtype *)context;
    assert_same_bits(f, ir_convert(f, every_code(f, dtype, 1, 512), TG_F32), &none);
}

static void narrowing_job(struct ir_function *f, const void *context)
{
    tg_dtype dtype = *(const tg_dtype *)context;
    assert_same_bits(f, ir_pack(f, ir_convert(f, critical_floats(f), dtype)), &none);
}

static void native_narrowing_job(struct ir_function *f, const void *context)
{
    tg_dtype dtype = *(const tg_dtype *)context;
    assert_same_bits(f, ir_pack(f, ir_convert(f, critical_floats(f), dtype)), &all);
}

static void conversions_match_bit_for_bit(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(optional); i++) {
        RUN(widening_job, &optional[i]);
        RUN(narrowing_job, &optional[i]);
        RUN(native_narrowing_job, &optional[i]);
    }
}

static void bitcast_job(struct ir_function *f, const void *traits)
{
    struct ir_op *cast = ir_bitcast(f, every_code(f, TG_F4E2M1, 1, 512), TG_I4);
    assert_same_bits(f, ir_convert(f, cast, TG_I8), traits);
}

static void four_bit_types_cast_to_each_other_when_one_is_missing(void **state)
{
    (void)state;
    RUN(bitcast_job, &none);
    RUN(bitcast_job, &(struct ir_traits){.dtypes = DTYPES_ALL & ~DTYPE_BIT(TG_I4)});
    RUN(bitcast_job, &(struct ir_traits){.dtypes = DTYPES_ALL & ~DTYPE_BIT(TG_F4E2M1)});
}

struct format {
    tg_dtype elements, scales;
    int run;
    tg_dtype multiplied_as;
    bool is_in_hardware;
};

// Row r of `a` has scale r, and its columns hold every code.
static struct ir_op *scaled_product(struct ir_function *f, const struct format *format)
{
    struct ir_type scales = ir_tile(TG_I32, 2, (int32_t[]){256, 256 / format->run});
    struct ir_op *a = ir_broadcast(f, every_code(f, format->elements, 1, 256),
                                   ir_tile(TG_I32, 2, (int32_t[]){256, 256}));
    struct ir_op *a_scales = ir_convert(f, ir_element_index(f, scales, 0), TG_U8);
    struct ir_op *sum = ir_constant(f, ir_tile(TG_F32, 2, (int32_t[]){256, 2}), 0);
    struct ir_op *operands[] = {a, every_code(f, format->elements, 256, 2), sum,
                                ir_bitcast(f, a_scales, format->scales),
                                every_code(f, format->scales, scales.shape[1], 2)};
    return ir_build(f, IR_MMA_SCALED, sum->type, NULL, 5, operands);
}

static void product_job(struct ir_function *f, const void *context)
{
    const struct format *format = context;
    struct ir_op *product = scaled_product(f, format);
    keep_value(f, product);
    assert_int_equal(count_ops(emulate(f, &all), IR_MMA_SCALED), format->is_in_hardware);

    const struct ir_function *emulated = emulate(f, &none);
    const struct ir_op *scaled = kept_value(emulated)->operands[0];
    assert_int_equal(scaled->type.dtype, format->multiplied_as);
    const uint64_t *codes = lanes_of(f, product->operands[0]), *actual = lanes_of(emulated, scaled);
    for (uint64_t lane = 0; lane < 1 << 16; lane++) {
        double exact =
            dtype_decode(format->elements, codes[lane]) * dtype_decode(format->scales, lane >> 8);
        double value = dtype_decode(scaled->type.dtype, actual[lane]);
        exact = fabs(exact) >= 0x1p128 ? exact * INFINITY : exact;
        assert_true(value == exact || (isnan(value) && isnan(exact)));
    }
}

static void every_scaled_value_is_exact(void **state)
{
    (void)state;
    static const struct format formats[] = {
        {TG_F4E2M1, TG_F8E4M3, 16, TG_BF16, true},  {TG_F4E2M1, TG_F8E8M0, 32, TG_BF16, true},
        {TG_F8E4M3, TG_F8E8M0, 32, TG_TF32, true},  {TG_F8E5M2, TG_F8E8M0, 32, TG_F32, true},
        {TG_F8E4M3, TG_F8E4M3, 16, TG_BF16, false}, {TG_F8E5M2, TG_F8E4M3, 32, TG_BF16, false},
        {TG_F4E2M1, TG_F8E8M0, 16, TG_BF16, false},
    };
    for (int i = 0; i < COUNT_OF(formats); i++)
        RUN(product_job, &formats[i]);
}

static void untouched_job(struct ir_function *f, const void *context)
{
    (void)context;
    keep_value(f, ir_convert(f, counting(f, 2, 4), TG_F16));
    assert_ptr_equal(ir_emulate_types(f, &none), f);
}

static void a_function_without_such_types_is_left_alone(void **state)
{
    (void)state;
    RUN(untouched_job, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conversions_match_bit_for_bit),
        cmocka_unit_test(four_bit_types_cast_to_each_other_when_one_is_missing),
        cmocka_unit_test(every_scaled_value_is_exact),
        cmocka_unit_test(a_function_without_such_types_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
