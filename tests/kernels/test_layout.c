// Transposes and embeddings against plain C.
#include "samples.h"

static void transposes(void **state)
{
    (void)state;
    const int64_t sizes[][3] = {
        {1, 70, 131}, {3, 64, 5}, {2, 0, 9}, {1, on_gpu() ? 4096 : 256, 1024}};
    for (size_t s = 0; s < COUNT(sizes); s++) {
        int64_t batch = sizes[s][0], m = sizes[s][1], n = sizes[s][2];
        tg_dtype dtype = s % 2 ? TG_F16 : TG_F32;
        struct sample x = sample_normal(dtype, batch == 1 ? TG_SHAPE(m, n) : TG_SHAPE(batch, m, n));
        struct sample y = sample_output(dtype, batch == 1 ? TG_SHAPE(n, m) : TG_SHAPE(batch, n, m));
        assert_runs(tg_transpose(y.tensor, x.tensor));
        for (int64_t i = 0; i < y.count; i++)
            y.values[i] = x.values[i / (m * n) * m * n + i % m * n + i / m % n];
        assert_holds(y, 0, 0);
    }
    assert_fails(tg_transpose(sample_output(TG_F32, TG_SHAPE(3, 4)).tensor,
                              sample_normal(TG_F32, TG_SHAPE(3, 4)).tensor),
                 "'x'");
}

static void embeddings(void **state)
{
    (void)state;
    const int64_t sizes[][2] = {{37, 5}, {0, 64}, {3, 0}, {on_gpu() ? 2049 : 9, 2560}};
    for (size_t s = 0; s < COUNT(sizes); s++) {
        int64_t count = sizes[s][0], width = sizes[s][1];
        struct sample table = sample_normal(TG_BF16, TG_SHAPE(50, width));
        struct sample ids = sample_uniform(s % 2 ? TG_I32 : TG_I64, TG_SHAPE(count), 0, 50);
        struct sample y = sample_output(TG_BF16, TG_SHAPE(count, width));
        assert_runs(tg_embedding(y.tensor, table.tensor, ids.tensor));
        for (int64_t i = 0; i < y.count; i++)
            y.values[i] = table.values[(int64_t)ids.values[i / width] * width + i % width];
        assert_holds(y, 0, 0);
    }
}

static void an_id_outside_the_table_fails(void **state)
{
    (void)state;
    assert_fails(tg_embedding(sample_output(TG_BF16, TG_SHAPE(2, 5)).tensor,
                              sample_normal(TG_BF16, TG_SHAPE(50, 5)).tensor,
                              sample_from(TG_I64, TG_SHAPE(2), (double[]){3, 77}).tensor),
                 "77");
}

int main(void)
{
    const struct CMUnitTest tests[] = {SAMPLES_TEST(transposes), SAMPLES_TEST(embeddings),
                                       SAMPLES_TEST(an_id_outside_the_table_fails)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
