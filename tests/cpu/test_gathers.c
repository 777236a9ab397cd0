// Gathers by rows and columns, which copy neighbours in blocks and make no tile of offsets.
#include "harness.h"

#include <tegula/tegula.h>

enum { HEIGHT = 9, WIDTH = 70 };

static const char source[] =
    "kernel void shift<type T, int BM, int BN>(mut T y[H][W] at [m : BM][n : BN], const T x[H][W],"
    "                                          const int columns[W], int down)"
    "{"
    "    auto across = clamp(reshape<1, BN>(columns[n : BN]), 0, W - 1);"
    "    y[m : BM][n : BN] = x[clamp(m + down + iota<BM, 1>(), 0, H - 1)][across];"
    "}"
    "kernel void blur(mut f32 y[H][W] at [m : 64][n : 64], const f32 x[H][W])"
    "{"
    "    f32 sum[64][64];"
    "    for (int j = -1; j < 2; j++)"
    "        sum += 0.25 * x[min(m + iota<64, 1>(), H - 1)][clamp(n + j + iota<1, 64>(), 0, W - "
    "1)];"
    "    y[m : 64][n : 64] = sum;"
    "}";

static int clamp(int index, int extent)
{
    return index < 0 ? 0 : index < extent ? index : extent - 1;
}

static tg_op shift(tg_tensor y, tg_shape piece, tg_tensor x, tg_tensor columns, int down)
{
    tg_argument arguments[] = {tg_pieces_argument(tg_partition(y, piece)), tg_tensor_argument(x),
                               tg_tensor_argument(columns), tg_signed_argument(down)};
    return tg_launch(tg_module_kernel(tg_module_compile(source, NULL), "shift"), arguments,
                     COUNT_OF(arguments));
}

static void check_shift(tg_dtype dtype, tg_shape piece, const int32_t *columns)
{
    size_t size = (size_t)tg_dtype_bits(dtype) / 8, bytes = HEIGHT * WIDTH * size;
    uint8_t given[HEIGHT * WIDTH * 8], found[sizeof given];
    uint64_t seed = 1;
    for (size_t i = 0; i < bytes; i++)
        given[i] = (uint8_t)next_random(&seed);
    tg_scope scope = tg_scope_begin();
    tg_tensor x = tg_empty(dtype, TG_SHAPE(HEIGHT, WIDTH)),
              y = tg_empty(dtype, TG_SHAPE(HEIGHT, WIDTH));
    tg_tensor indices = tg_empty(TG_I32, TG_SHAPE(WIDTH));
    if (tg_sync(TG_CHAIN(tg_write(x, given, bytes),
                         tg_write(indices, columns, WIDTH * sizeof *columns),
                         shift(y, piece, x, indices, -2), tg_read(y, found, bytes))) != TG_OK)
        fail_msg("%s", tg_error());
    tg_release(scope);
    for (int i = 0; i < HEIGHT * WIDTH; i++) {
        int from = clamp(i / WIDTH - 2, HEIGHT) * WIDTH + clamp(columns[i % WIDTH], WIDTH);
        assert_memory_equal(&found[(size_t)i * size], &given[(size_t)from * size], size);
    }
}

static void any_columns_give_their_elements(void **state)
{
    (void)state;
    int32_t columns[4][WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        columns[0][i] = i - 3;
        columns[1][i] = i + i / 16;          // each block counts up, but not from the one before
        columns[2][i] = i % 16 == 5 ? 0 : i; // only its ends do
        columns[3][i] = WIDTH - i;
    }
    const tg_dtype dtypes[] = {TG_U8, TG_U16, TG_U32, TG_U64};
    const tg_shape pieces[] = {TG_SHAPE(4, 64), TG_SHAPE(3, 50), TG_SHAPE(1, 32), TG_SHAPE(16, 1)};
    for (int i = 0; i < 4 * 4 * 4; i++)
        check_shift(dtypes[i % 4], pieces[i / 4 % 4], columns[i / 16]);
}

static void no_tile_of_offsets_is_made(void **state)
{
    (void)state;
    tg_scope scope = tg_scope_begin();
    tg_shape shape = TG_SHAPE(64, 64);
    tg_op launch = shift(tg_empty(TG_U8, shape), shape, tg_empty(TG_U8, shape),
                         tg_empty(TG_I32, TG_SHAPE(64)), 0);
    assert_in_range(scratch_of(launch), 1, 64 * 64 * sizeof(int64_t));
    tg_release(scope);
}

static void a_weighted_sum_needs_no_tile_but_its_own(void **state)
{
    (void)state;
    tg_scope scope = tg_scope_begin();
    tg_shape shape = TG_SHAPE(64, 64);
    tg_argument arguments[] = {tg_pieces_argument(tg_mut(tg_empty(TG_F32, shape))),
                               tg_tensor_argument(tg_empty(TG_F32, shape))};
    tg_op launch = tg_launch(tg_module_kernel(tg_module_compile(source, NULL), "blur"), arguments,
                             COUNT_OF(arguments));
    assert_in_range(scratch_of(launch), 1, 2 * 64 * 64 * sizeof(float));
    tg_release(scope);
}

// The kernel breaks its word and overwrites a weight, which shows when that was read.
SCENARIO(the_weights_of_a_short_loop_are_read_once_for_all_blocks)
{
    int32_t weights[] = {1, 2}, x[] = {10, 20, 30, 40}, sums[2];
    struct ir_function *f = h->f;
    f->optimize = true;
    struct ir_op *table = memory_argument(h, "weights", weights, TG_I32, 2, 1, true);
    struct ir_op *row = memory_argument(h, "x", x, TG_I32, 4, 1, false);
    struct ir_op *zero = ir_integer(f, TG_I32, 0), *one = ir_integer(f, TG_I32, 1);
    struct ir_op *loop = ir_begin_for(f, zero, ir_integer(f, TG_I32, 2), one);
    struct ir_op *sum = ir_carry(f, loop, ir_broadcast(f, zero, TILE(TG_I32, 4)));
    struct ir_op *weight = ir_elements_access(
        f, IR_GATHER, (struct ir_access){.parameter = -1}, table,
        ir_convert(f, loop->regions[0]->arguments[0], TG_I64), ir_bool(f, true), zero);
    struct ir_op *tile = read_at(h, IR_WEAK, TG_I32, row, ir_element_index(f, sum->type, 0));
    sum = ir_binary(f, IR_ADD, sum, ir_binary(f, IR_MUL, weight, tile));
    ir_yield(f, f->cursor, ir_bool(f, true));
    ir_yield(f, f->cursor, sum);
    ir_end(f, loop);
    sum = ir_reshape(f, ir_slice(f, ir_result(f, loop, 0), 0, 0, 1), ir_scalar(TG_I32));
    write_at(h, IR_WEAK, memory_argument(h, "sums", sums, TG_I32, 2, 1, true), block_id(h), sum);
    write_at(h, IR_WEAK, table, zero, zero);
    assert_int_equal(launch_on_threads(h, 2, 1), TG_OK);
    assert_int_equal(weights[0], 0);
    assert_int_equal(sums[1], 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_columns_give_their_elements),
        cmocka_unit_test(no_tile_of_offsets_is_made),
        cmocka_unit_test(a_weighted_sum_needs_no_tile_but_its_own),
        cmocka_unit_test(the_weights_of_a_short_loop_are_read_once_for_all_blocks)};
    return tg_device_use(tg_device_cpu(0)) != TG_OK || cmocka_run_group_tests(tests, NULL, NULL);
}
