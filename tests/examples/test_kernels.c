// The example kernels against a reference in f64, on random data. An argument picks tests by
// pattern, such as "*ragged*".
#include "add.tile.h"
#include "attention.tile.h"
#include "base/dtype.h"
#include "base/memory.h"
#include "indexed.tile.h"
#include "matmul.tile.h"
#include "reference.h"
#include "softmax.tile.h"

#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { ALL_ROWS = INT_MAX };

// Values pass between host and device as bits, so that no other kernel takes part in a test.
struct array {
    tg_tensor tensor;
    tg_dtype dtype;
    size_t count;
    float *values;
};

static void require(tg_status status)
{
    if (status != TG_OK)
        fail_msg("%s", tg_error());
}

static void require_gpu(void)
{
    tg_device_info device;
    require(tg_device_describe(tg_device_default(), &device));
    if (!device.is_cuda || strstr(device.name, "Simulated"))
        skip();
}

static double draw(void) // from [-2, 2)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 40) / (1 << 22) - 2;
}

static struct array make_array(tg_dtype dtype, tg_shape shape, tg_tensor tensor)
{
    struct array array = {tensor, dtype, 1, NULL};
    for (int axis = 0; axis < shape.rank; axis++)
        array.count *= (size_t)shape.extents[axis];
    array.values = calloc(array.count + 1, sizeof *array.values);
    assert_non_null(array.values);
    return array;
}

static struct array make_input(tg_dtype dtype, tg_shape shape)
{
    struct array array = make_array(dtype, shape, tg_empty(dtype, shape));
    size_t size = (size_t)dtype_size(dtype);
    char *bytes = malloc(array.count * size + sizeof(uint64_t));
    assert_non_null(bytes);
    for (size_t i = 0; i < array.count; i++) {
        uint64_t bits = dtype_encode(dtype, draw());
        memcpy(bytes + i * size, &bits, sizeof bits);
        array.values[i] = (float)dtype_decode(dtype, bits);
    }
    require(tg_sync(tg_write(array.tensor, bytes, array.count * size)));
    free(bytes);
    return array;
}

static struct array make_output(tg_dtype dtype, tg_shape shape)
{
    return make_array(dtype, shape, tg_full(dtype, shape, NAN));
}

static void run_into(tg_op launch, struct array *output)
{
    size_t size = (size_t)dtype_size(output->dtype);
    char *bytes = malloc(output->count * size + 1);
    assert_non_null(bytes);
    require(tg_sync(tg_then(launch, tg_read(output->tensor, bytes, output->count * size))));
    for (size_t i = 0; i < output->count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, bytes + i * size, size);
        output->values[i] = (float)dtype_decode(output->dtype, bits);
    }
    free(bytes);
}

static void release(struct array *arrays, int count)
{
    for (int i = 0; i < count; i++) {
        tg_release(arrays[i].tensor);
        free(arrays[i].values);
    }
}

// Half a unit in the last place.
static double rounding_of(tg_dtype dtype)
{
    return ldexp(1, dtype == TG_F32 ? -24 : dtype == TG_F16 ? -11 : -8);
}

static void require_within(double error, double bound, const struct array *output)
{
    if (error > bound)
        fail_msg("%zu elements of %s: an error of %g exceeds %g", output->count,
                 tg_dtype_name(output->dtype), error, bound);
}

static void check_add(int count, int piece)
{
    tg_shape shape = TG_SHAPE(count);
    struct array t[] = {make_output(TG_F32, shape), make_input(TG_F32, shape),
                        make_input(TG_F32, shape)};
    run_into(add(tg_partition(t[0].tensor, TG_SHAPE(piece)), t[1].tensor, t[2].tensor), t);
    require_within(reference_add_error(t[0].values, t[1].values, t[2].values, count),
                   rounding_of(TG_F32), t);
    release(t, COUNT_OF(t));
}

static void check_matmul(tg_dtype dtype, struct matmul_sizes sizes, tg_shape piece, int rows)
{
    struct array t[] = {make_output(dtype, TG_SHAPE(sizes.m, sizes.n)),
                        make_input(dtype, TG_SHAPE(sizes.m, sizes.k)),
                        make_input(dtype, TG_SHAPE(sizes.k, sizes.n))};
    run_into(matmul(tg_partition(t[0].tensor, piece), t[1].tensor, t[2].tensor), t);
    // A sum of k terms of random sign is within 10 / sqrt(k) of the sum of their magnitudes.
    double bound = rounding_of(dtype) * fmin(1, 10 / sqrt(sizes.k + 1)) + 32 * rounding_of(TG_F32);
    require_within(reference_matmul_error(t[0].values, t[1].values, t[2].values, sizes, rows),
                   bound, t);
    release(t, COUNT_OF(t));
}

static void check_softmax(tg_dtype dtype, int height, int width, int rows)
{
    tg_shape shape = TG_SHAPE(height, width);
    struct array t[] = {make_output(dtype, shape), make_input(dtype, shape)};
    run_into(softmax(tg_mut(t[0].tensor), t[1].tensor), t);
    require_within(reference_softmax_error(t[0].values, t[1].values, height, width, rows),
                   rounding_of(dtype) + 64 * rounding_of(TG_F32), t);
    release(t, COUNT_OF(t));
}

static void check_attention(tg_dtype dtype, struct attention_sizes sizes, int tile, int rows)
{
    tg_shape queries = TG_SHAPE(sizes.batch, sizes.heads, sizes.length, sizes.depth);
    tg_shape keys = TG_SHAPE(sizes.batch, sizes.groups, sizes.length, sizes.depth);
    struct array t[] = {make_output(dtype, queries), make_input(dtype, queries),
                        make_input(dtype, keys), make_input(dtype, keys)};
    float scale = 1 / sqrtf((float)sizes.depth);
    tg_op launch = attention(tg_mut(t[0].tensor), t[1].tensor, t[2].tensor, t[3].tensor, scale);
    run_into(tg_generic(tg_generic(launch, "BM", tile), "BN", tile), t);
    // Both the weights and the result are rounded to the element type.
    require_within(reference_attention_error(t[0].values, t[1].values, t[2].values, t[3].values,
                                             sizes, scale, rows),
                   2 * rounding_of(dtype) + 128 * rounding_of(TG_F32), t);
    release(t, COUNT_OF(t));
}

static void add_ragged(void **state)
{
    (void)state;
    check_add(1, 128);
    check_add(1024, 128);
    check_add(100003, 1024);
    check_add(1000, 96);
}

static void matmul_ragged(void **state)
{
    (void)state;
    check_matmul(TG_F32, (struct matmul_sizes){100, 75, 131}, TG_SHAPE(32, 64), ALL_ROWS);
    check_matmul(TG_F16, (struct matmul_sizes){257, 129, 67}, TG_SHAPE(128, 128), ALL_ROWS);
    check_matmul(TG_F16, (struct matmul_sizes){200, 264, 136}, TG_SHAPE(128, 256), ALL_ROWS);
    check_matmul(TG_BF16, (struct matmul_sizes){1, 72, 200}, TG_SHAPE(64, 64), ALL_ROWS);
}

static void softmax_ragged(void **state)
{
    (void)state;
    check_softmax(TG_F32, 37, 1001, ALL_ROWS);
    check_softmax(TG_F32, 3, 1, ALL_ROWS);
    check_softmax(TG_F16, 5, 4096, ALL_ROWS);
    check_softmax(TG_BF16, 19, 777, ALL_ROWS);
}

static void attention_ragged(void **state)
{
    (void)state;
    check_attention(TG_F32, (struct attention_sizes){2, 4, 2, 100, 32}, 32, ALL_ROWS);
    check_attention(TG_F16, (struct attention_sizes){1, 6, 2, 201, 64}, 128, ALL_ROWS);
    check_attention(TG_BF16, (struct attention_sizes){1, 2, 2, 131, 128}, 64, ALL_ROWS);
}

static void add_large(void **state)
{
    (void)state;
    require_gpu();
    check_add((1 << 26) + 5, 2048);
}

static void matmul_large(void **state)
{
    (void)state;
    require_gpu();
    check_matmul(TG_F16, (struct matmul_sizes){4096, 4096, 4096}, TG_SHAPE(128, 256), 67);
    check_matmul(TG_BF16, (struct matmul_sizes){3001, 2050, 1027}, TG_SHAPE(128, 128), 101);
}

static void softmax_large(void **state)
{
    (void)state;
    require_gpu();
    check_softmax(TG_F16, 8192, 4096, 1000);
    check_softmax(TG_F32, 70001, 333, ALL_ROWS);
}

static void attention_large(void **state)
{
    (void)state;
    require_gpu();
    check_attention(TG_F16, (struct attention_sizes){2, 8, 2, 4096, 128}, 128, 500);
    check_attention(TG_BF16, (struct attention_sizes){1, 8, 4, 3001, 128}, 128, 500);
}

static void embed_gathers_rows(void **state)
{
    (void)state;
    enum { WORDS = 50, DEPTH = 32, COUNT = 21 };
    struct array t[] = {make_output(TG_F32, TG_SHAPE(COUNT, DEPTH)),
                        make_input(TG_F32, TG_SHAPE(WORDS, DEPTH))};
    int32_t ids[COUNT];
    for (int i = 0; i < COUNT; i++)
        ids[i] = i * 7 % WORDS;
    tg_tensor indices = tg_empty(TG_I32, TG_SHAPE(COUNT));
    require(tg_sync(tg_write(indices, ids, sizeof ids)));
    run_into(embed(tg_mut(t[0].tensor), t[1].tensor, indices), t);
    for (size_t i = 0; i < COUNT; i++)
        assert_memory_equal(t[0].values + i * DEPTH, t[1].values + (size_t)ids[i] * DEPTH,
                            DEPTH * sizeof(float));
    tg_release(indices);
    release(t, COUNT_OF(t));
}

static void refused_launches_write_nothing(void **state)
{
    (void)state;
    enum { COUNT = 64 };
    struct array z = make_input(TG_F32, TG_SHAPE(COUNT));
    float before[COUNT];
    memcpy(before, z.values, sizeof before);
    tg_tensor x = tg_ones(TG_F32, TG_SHAPE(COUNT));
    const struct {
        tg_tensor y;
        const char *detail;
    } wrong[] = {
        {tg_ones(TG_F32, TG_SHAPE(COUNT - 1)), "63"},
        {tg_ones(TG_F16, TG_SHAPE(COUNT)), "f16"},
        {tg_ones(TG_F32, TG_SHAPE(8, 8)), "rank"},
        {tg_slice(z.tensor, 0, 0, COUNT), "'z'"},
    };
    for (int i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(tg_sync(add(tg_partition(z.tensor, TG_SHAPE(16)), x, wrong[i].y)),
                         TG_INVALID);
        if (!strstr(tg_error(), "'y'") || !strstr(tg_error(), wrong[i].detail))
            fail_msg("expected 'y' and %s in: %s", wrong[i].detail, tg_error());
        tg_release(wrong[i].y);
    }
    run_into(tg_nothing(), &z);
    assert_memory_equal(z.values, before, sizeof before);
    tg_release(x);
    release(&z, 1);
}

int main(int count, char **words)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(add_ragged),         cmocka_unit_test(matmul_ragged),
        cmocka_unit_test(softmax_ragged),     cmocka_unit_test(attention_ragged),
        cmocka_unit_test(add_large),          cmocka_unit_test(matmul_large),
        cmocka_unit_test(softmax_large),      cmocka_unit_test(attention_large),
        cmocka_unit_test(embed_gathers_rows), cmocka_unit_test(refused_launches_write_nothing),
    };
    if (count > 1)
        cmocka_set_test_filter(words[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
