// Padding keeps every real lane, uses only legal ops and few of them, and hides the other lanes.
#include "ir/lanes.h"
#include "runtime/launch/launch_options.h"

#include <stdio.h>
#include <tegula/tegula.h>
#include <unistd.h>

#define SHAPE(...) ir_tile(TG_I32, COUNT_OF(((int32_t[]){__VA_ARGS__})), (int32_t[]){__VA_ARGS__})
#define RUN(job, context) assert_int_equal(with_function((job), (context)), TG_OK)

static void assert_legal(struct ir_op *op, void *context)
{
    (void)context;
    for (int k = 0; k < op->type.rank; k++) {
        assert_int_equal(op->type.shape[k] & (op->type.shape[k] - 1), 0);
        if (op->opcode == IR_SLICE)
            assert_int_equal(op->attributes.axes[k] % op->type.shape[k], 0);
    }
    if (op->opcode == IR_CONCAT)
        assert_true(ir_same_type(op->operands[0]->type, op->operands[1]->type));
}

static struct ir_function *pad(const struct ir_function *f)
{
    struct ir_function *padded = ir_pad_tiles(f, false);
    ir_verify(padded, "padding");
    ir_walk(padded->body, assert_legal, NULL);
    return padded;
}

// Also, the scatter that keeps the value must write its real lanes and no others.
static void assert_lanes_survive(struct ir_function *f, struct ir_op *value)
{
    keep_value(f, value);
    const struct ir_function *padded = pad(f);
    struct ir_type type = kept_value(padded)->type;
    const uint64_t *expected = lanes_of(f, value), *actual = lanes_of(padded, kept_value(padded));
    const uint64_t *mask = lanes_of(padded, padded->body->last->operands[2]);
    int64_t written = 0;
    for (int64_t lane = 0; lane < ir_element_count(type); lane++)
        written += mask[lane] != 0;
    assert_int_equal(written, ir_element_count(value->type));
    for (int64_t lane = 0; lane < written; lane++) {
        int32_t places[TG_MAX_RANK];
        lane_places(value->type, lane, places);
        assert_int_equal(actual[lane_at(type, places)], expected[lane]);
        assert_true(mask[lane_at(type, places)]);
    }
}

static void reshape_job(struct ir_function *f, const void *context)
{
    const struct ir_type *shapes = context;
    assert_lanes_survive(f, ir_reshape(f, counting_tile(f, shapes[0], 1), shapes[1]));
}

static void every_reshape_of_rank_three_keeps_its_lanes(void **state)
{
    (void)state;
    static const int counts[] = {1, 6, 12, 15, 20, 27, 30, 34, 36, 70};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        struct ir_type shapes[64] = {SHAPE(counts[i])};
        int count = 1;
        for (int a = 1; a <= counts[i]; a++)
            for (int b = 1; a * b <= counts[i]; b++)
                if (counts[i] % (a * b) == 0)
                    shapes[count++] = SHAPE(a, b, counts[i] / (a * b));
        for (int pair = 0; pair < count * count; pair++)
            RUN(reshape_job, ((struct ir_type[]){shapes[pair / count], shapes[pair % count]}));
    }
    RUN(reshape_job, ((struct ir_type[]){SHAPE(3, 1, 5, 2, 3, 1, 2, 3), SHAPE(2, 9, 1, 6, 5)}));
}

static void slice_job(struct ir_function *f, const void *context)
{
    const int *given = context;
    struct ir_op *tile = counting_tile(f, SHAPE(3, given[0], 2), 1);
    assert_lanes_survive(f, ir_slice(f, tile, 1, given[1], given[2]));
}

static void every_slice_keeps_its_lanes(void **state)
{
    (void)state;
    for (int extent = 1; extent <= 19; extent++)
        for (int start = 0; start < extent; start++)
            for (int size = 1; start + size <= extent; size++)
                RUN(slice_job, ((int[]){extent, start, size}));
}

static void concat_job(struct ir_function *f, const void *context)
{
    const int *extents = context;
    struct ir_op *a = counting_tile(f, SHAPE(2, extents[0], 3), 1);
    assert_lanes_survive(f, ir_concat(f, a, counting_tile(f, SHAPE(2, extents[1], 3), 1000), 1));
}

static void every_concat_keeps_its_lanes(void **state)
{
    (void)state;
    for (int first = 1; first <= 18; first++)
        for (int second = 1; second <= 18; second++)
            RUN(concat_job, ((int[]){first, second}));
}

static void pack_job(struct ir_function *f, const void *context)
{
    struct ir_op *tile = ir_binary_with(f, IR_MUL, counting_tile(f, SHAPE(3, 6), 1), 0x1234567);
    assert_lanes_survive(f, ir_unpack(f, ir_pack(f, tile), *(const tg_dtype *)context));
}

static void packing_keeps_its_lanes(void **state)
{
    (void)state;
    RUN(pack_job, &(tg_dtype){TG_U16});
    RUN(pack_job, &(tg_dtype){TG_I64});
}

static void large_job(struct ir_function *f, const void *context)
{
    (void)context;
    struct ir_op *tile = ir_reshape(f, counting_tile(f, SHAPE(999, 1001), 0), SHAPE(1001, 999));
    keep_value(f, ir_slice(f, ir_reshape(f, tile, SHAPE(999999)), 0, 12345, 777777));
    assert_in_range(pad(f)->op_count, 1, 2000);
}

static void a_million_lanes_move_in_few_ops(void **state)
{
    (void)state;
    RUN(large_job, NULL);
}

static void legal_job(struct ir_function *f, const void *context)
{
    (void)context;
    struct ir_op *half = ir_slice(f, counting_tile(f, SHAPE(4, 8), 0), 1, 4, 4);
    keep_value(f, ir_concat(f, half, half, 0));
    assert_ptr_equal(pad(f), f);
}

static void a_legal_function_is_left_alone(void **state)
{
    (void)state;
    RUN(legal_job, NULL);
}

static void reduce_job(struct ir_function *f, const void *context)
{
    (void)context;
    keep_value(f, ir_combine(f, IR_REDUCE, counting_tile(f, SHAPE(3), -3), 0, IR_MAX));
    const struct ir_function *padded = pad(f);
    const uint64_t *lanes = lanes_of(padded, kept_value(padded)->operands[0]);
    assert_int_equal(lanes[2], dtype_wrap(TG_I32, -1));
    assert_int_equal(lanes[3], dtype_wrap(TG_I32, INT32_MIN));
}

static void a_reduction_sees_its_identity_in_the_padding(void **state)
{
    (void)state;
    RUN(reduce_job, NULL);
}

static void known_job(struct ir_function *f, const void *context)
{
    (void)context;
    struct ir_op *tile = ir_binary_with(f, IR_XOR, counting_tile(f, SHAPE(5), 0), 8);
    keep_value(f, ir_known(f, tile, (struct ir_facts){8, 12, 0}));
    const struct ir_function *padded = pad(f);
    assert_true(lanes_of(padded, kept_value(padded))[7] <= kept_value(padded)->facts.high);
}

static void facts_hold_in_the_padding(void **state)
{
    (void)state;
    RUN(known_job, NULL);
}

static void product_job(struct ir_function *f, const void *context)
{
    (void)context;
    struct ir_op *extent =
        ir_leaf(f, IR_PARAMETER, TG_I32, 20, &(struct ir_facts){1, INT32_MAX, 0});
    struct ir_op *start = ir_leaf(f, IR_PARAMETER, TG_I32, 21, &(struct ir_facts){0, INT32_MAX, 0});
    struct ir_op *stride = ir_integer(f, TG_I64, 1);
    ir_assume(f, ir_binary(f, IR_LT, start, extent));
    struct ir_op *view =
        ir_view(f, TG_F16, 2, ir_integer(f, TG_U64, 0), ir_integer(f, TG_I64, 0),
                (struct ir_op *[]){extent, extent}, (struct ir_op *[]){stride, stride});
    struct ir_op *tile = ir_section(f, IR_LOAD, SHAPE(48, 48), (struct ir_access){0}, view,
                                    ir_real(f, TG_F16, 0), (struct ir_op *[]){start, start});
    struct ir_op *sum = ir_constant(f, ir_retype(tile->type, TG_F32), 0);
    struct ir_op *operands[] = {tile, ir_permute(f, tile, (int32_t[]){1, 0}), sum};
    keep_value(f, ir_build(f, IR_MMA, sum->type, NULL, 3, operands));

    const struct ir_function *padded = pad(f);
    const struct ir_op *clipped = kept_value(padded)->operands[0]->operands[0];
    assert_int_equal(count_ops(padded, IR_SELECT), 0);
    assert_int_not_equal(clipped->operands[2]->opcode, IR_PARAMETER);
    assert_int_equal(count_ops(ir_mask_sections(padded), IR_LOAD), 1);
}

static void a_product_gets_its_zeros_from_a_clipped_view(void **state)
{
    (void)state;
    RUN(product_job, NULL);
}

static void huge_job(struct ir_function *f, const void *context)
{
    (void)context;
    keep_value(f, counting_tile(f, SHAPE(5, 5, 5, 5, 5, 5, 5, 9), 0));
    ir_pad_tiles(f, false);
}

static void a_tile_that_grows_too_large_is_refused(void **state)
{
    (void)state;
    assert_int_equal(with_function(huge_job, NULL), TG_COMPILE_ERROR);
}

static void padding_is_not_printed(void **state)
{
    (void)state;
    static const char source[] =
        "kernel void show(int s) { printf(\"%d%% %2d, %d and %.1f.\\n\", s, "
        "iota<2, 3>() - s, iota<2>(), (f32)iota<3>() * -0.5); }";
    assert_int_equal(tg_device_use(tg_device_cpu(0)), TG_OK);
    tg_module module = tg_module_compile(source, NULL);
    tg_kernel kernel = tg_module_kernel(module, "show");
    tg_op op = tg_grid(tg_launch(kernel, (tg_argument[]){tg_signed_argument(2)}, 1), TG_SHAPE(1));

    FILE *capture = tmpfile();
    assert_non_null(capture);
    fflush(stdout);
    int saved = dup(STDOUT_FILENO);
    dup2(fileno(capture), STDOUT_FILENO);
    tg_status status = tg_sync(launch_with_traits(op, &(struct ir_traits){.dtypes = DTYPES_ALL}));
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    close(saved);

    char text[128] = {0};
    assert_true(pread(fileno(capture), text, sizeof text - 1, 0) >= 0);
    fclose(capture);
    tg_release(kernel);
    tg_release(module);
    assert_int_equal(status, TG_OK);
    assert_string_equal(text, "2% [[-2, -1,  0], [ 1,  2,  3]], [0, 1] and [-0.0, -0.5, -1.0].\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_reshape_of_rank_three_keeps_its_lanes),
        cmocka_unit_test(every_slice_keeps_its_lanes),
        cmocka_unit_test(every_concat_keeps_its_lanes),
        cmocka_unit_test(packing_keeps_its_lanes),
        cmocka_unit_test(a_million_lanes_move_in_few_ops),
        cmocka_unit_test(a_legal_function_is_left_alone),
        cmocka_unit_test(a_reduction_sees_its_identity_in_the_padding),
        cmocka_unit_test(facts_hold_in_the_padding),
        cmocka_unit_test(a_product_gets_its_zeros_from_a_clipped_view),
        cmocka_unit_test(a_tile_that_grows_too_large_is_refused),
        cmocka_unit_test(padding_is_not_printed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
