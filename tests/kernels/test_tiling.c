// The choice of tiles for an H100, which needs no GPU.
#include "../../kernels/tiling.h"
#include "samples.h"

static struct product on_hopper(int64_t rows, int64_t columns, int64_t depth)
{
    return (struct product){.batch = 1,
                            .rows = rows,
                            .columns = columns,
                            .depth = depth,
                            .dtype = TG_BF16,
                            .device = {.is_cuda = true, .architecture = 90, .processors = 132},
                            .uses_ptx = true};
}

// TMA is slow to fill rows with zeros, and no faster on more multiprocessors. The last of each
// size is the most rows to pad: about half of what tiles of 64 would.
static void many_tiles_pad_little(void **state)
{
    (void)state;
    const int64_t sizes[][4] = {{34, 2560, 9728, 15}, {37, 4096, 14336, 15}, {66, 4096, 4096, 31}};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct product product = on_hopper(sizes[i][0], sizes[i][1], sizes[i][2]);
        int rows = tiling_of_product(&product).rows;
        assert_in_range((rows - product.rows % rows) % rows, 0, sizes[i][3]);
    }
}

static void a_few_rows_read_large_weights_once(void **state)
{
    (void)state;
    struct product product = on_hopper(19, 2560, 9728);
    assert_true(tiling_of_product(&product).rows >= product.rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(many_tiles_pad_little),
                                       cmocka_unit_test(a_few_rows_read_large_weights_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
