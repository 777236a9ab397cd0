// Matrix-vector products, which read a whole, dense section where it lies and copy any other.
#include "harness.h"

enum { ROWS = 6, DEPTH = 40, PITCH = 96 };

struct layout {
    int32_t rows, depth; // of the view
    int64_t first, row_stride, stride;
};

static void check_layout(struct harness *h, struct layout l, bool is_shared)
{
    uint16_t memory[ROWS * PITCH];
    for (int i = 0; i < COUNT_OF(memory); i++)
        memory[i] = (uint16_t)dtype_encode(TG_BF16, i * 7 % 23);
    begin_kernel(h);
    struct ir_function *f = h->f;
    struct ir_op *extents[] = {int_argument(h, l.rows), int_argument(h, l.depth)};
    struct ir_op *strides[] = {ir_integer(f, TG_I64, l.row_stride),
                               ir_integer(f, TG_I64, l.stride)};
    struct ir_op *starts[] = {ir_integer(f, TG_I32, 0), ir_integer(f, TG_I32, 0)};
    struct ir_op *view = ir_view(f, TG_BF16, 2, scalar_argument(h, TG_U64, (uintptr_t)memory),
                                 ir_integer(f, TG_I64, l.first), extents, strides);
    struct ir_op *w = ir_section(f, IR_LOAD, TILE(TG_BF16, ROWS, DEPTH), (struct ir_access){0},
                                 view, ir_real(f, TG_BF16, 0), starts);
    struct ir_type type = TILE(TG_F32, ROWS, 1);
    struct ir_op *x = ir_convert(f, ir_element_index(f, TILE(TG_I32, DEPTH, 1), 0), TG_F32);
    struct ir_op *operands[] = {ir_convert(f, w, TG_F32), x, ir_constant(f, type, 0)};
    const uint64_t *sums = output(h, ir_build(f, IR_MMA, type, NULL, 3, operands));
    const uint64_t *tile = is_shared ? output(h, w) : NULL;
    launch(h);
    for (int row = 0; row < ROWS; row++) {
        double expected = 0;
        for (int k = 0; row < l.rows && k < l.depth; k++)
            expected +=
                k * dtype_decode(TG_BF16, memory[l.first + row * l.row_stride + k * l.stride]);
        assert_true(dtype_decode(TG_F32, sums[row]) == expected);
    }
    if (tile)
        assert_int_equal(tile[1], memory[l.first + l.stride]);
}

SCENARIO(every_layout_gives_the_same_sums)
{
    static const struct layout layouts[] = {
        {ROWS, DEPTH, 0, DEPTH, 1},     {ROWS, DEPTH, 3, PITCH, 1},
        {ROWS, DEPTH, 3, 0, 1},         {ROWS, DEPTH, (ROWS - 1) * PITCH, -PITCH, 1},
        {ROWS, DEPTH, 0, PITCH, 2},     {ROWS, DEPTH, 0, 1, ROWS},
        {ROWS - 1, DEPTH, 0, PITCH, 1}, {ROWS, DEPTH - 1, 0, PITCH, 1},
    };
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        check_layout(h, layouts[i], false);
        check_layout(h, layouts[i], true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_layout_gives_the_same_sums)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
