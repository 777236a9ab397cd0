// Argmax, top-k and top-p against sorting in plain C.
#include "samples.h"

#include <math.h>
#include <stdlib.h>

struct entry {
    double score;
    int64_t index;
};

static int by_rank(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    if (isnan(a->score) != isnan(b->score))
        return isnan(a->score) ? -1 : 1;
    if (a->score < b->score || a->score > b->score)
        return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static struct entry *ranked(const double *scores, int64_t length)
{
    struct entry *entries = test_calloc((size_t)length, sizeof *entries);
    for (int64_t i = 0; i < length; i++)
        entries[i] = (struct entry){scores[i], i};
    qsort(entries, (size_t)length, sizeof *entries, by_rank);
    return entries;
}

static void check_top(struct sample x, tg_dtype dtype, int64_t length, int64_t count)
{
    int64_t rows = x.count / length;
    struct sample values = sample_output(dtype, TG_SHAPE(rows, count));
    struct sample indices = sample_output(count % 2 ? TG_I64 : TG_I32, TG_SHAPE(rows, count));
    struct sample best = sample_output(count % 2 ? TG_I32 : TG_I64, TG_SHAPE(rows));
    assert_runs(tg_join(tg_top_k(values.tensor, indices.tensor, x.tensor),
                        tg_argmax(best.tensor, x.tensor)));
    for (int64_t row = 0; row < rows; row++) {
        struct entry *entries = ranked(x.values + row * length, length);
        best.values[row] = (double)entries[0].index;
        for (int64_t k = 0; k < count; k++) {
            values.values[row * count + k] = entries[k].score;
            indices.values[row * count + k] = (double)entries[k].index;
        }
        test_free(entries);
    }
    assert_holds(best, 0, 0);
    assert_holds(indices, 0, 0);
    assert_holds(values, 0, 0);
}

// With bf16's few values, long rows are full of ties.
static void the_greatest(void **state)
{
    (void)state;
    const int64_t sizes[][3] = {{300, 7, 7},  {3, 4097, 50},    {0, 100, 5},
                                {2, 5000, 0}, {1, 17000, 1024}, {on_gpu() ? 9 : 1, 151936, 20}};
    for (size_t s = 0; s < COUNT(sizes); s++)
        check_top(sample_normal(TG_BF16, TG_SHAPE(sizes[s][0], sizes[s][1])), TG_BF16, sizes[s][1],
                  sizes[s][2]);
    const double special[] = {-0.0, -INFINITY, NAN, 0, INFINITY, -NAN, -1, -INFINITY};
    check_top(sample_from(TG_F32, TG_SHAPE(1, 8), special), TG_F32, 8, 8);
}

// Rounding may move the nucleus's edge, or a draw, by SLACK of the whole mass.
static void check_draw(const double *scores, int64_t length, double p, double draw, int64_t chosen)
{
    const double SLACK = 2e-5, temperature = 0.5;
    assert_in_range(chosen, 0, length - 1);
    struct entry *entries = ranked(scores, length);
    double total = 0, kept = 0;
    for (int64_t i = 0; i < length; i++)
        total += exp(scores[i] / temperature);
    bool is_possible = false;
    for (int64_t n = 0; n < length && !is_possible && kept <= (p + SLACK) * total; n++) {
        kept += exp(entries[n].score / temperature);
        double least = entries[n].score, before = 0;
        if (kept < (p - SLACK) * total || (n + 1 < length && entries[n + 1].score == least))
            continue;
        for (int64_t i = 0; i < chosen; i++)
            before += scores[i] >= least ? exp(scores[i] / temperature) : 0;
        is_possible = scores[chosen] >= least && before <= (draw + SLACK) * kept &&
                      before + exp(scores[chosen] / temperature) >= (draw - SLACK) * kept;
    }
    test_free(entries);
    assert_true(is_possible);
}

static void nucleus_draws(void **state)
{
    (void)state;
    const int64_t sizes[][2] = {
        {40, 9}, {3, 1}, {0, 50}, {on_gpu() ? 8 : 3, on_gpu() ? 151936 : 5001}};
    const float shares[] = {0, 0.3f, 0.9f, 1};
    for (size_t s = 0; s < COUNT(sizes); s++) {
        int64_t rows = sizes[s][0], length = sizes[s][1];
        struct sample x = sample_normal(TG_F32, TG_SHAPE(rows, length));
        struct sample draws = sample_uniform(TG_F32, TG_SHAPE(rows), 0, 1);
        for (size_t i = 0; i < COUNT(shares); i++) {
            tg_tensor indices = tg_full(TG_I32, TG_SHAPE(rows), -1);
            assert_runs(tg_top_p(indices, x.tensor, draws.tensor, shares[i], 0.5f));
            const double *chosen = sample_of(indices).values;
            for (int64_t row = 0; row < rows; row++)
                check_draw(x.values + row * length, length, shares[i], draws.values[row],
                           (int64_t)chosen[row]);
        }
    }
}

static void the_ends_of_a_draw_skip_masked_entries(void **state)
{
    (void)state;
    struct sample row = sample_from(TG_F32, TG_SHAPE(4), (double[]){-INFINITY, 1, 1, -INFINITY});
    struct sample draws = sample_from(TG_F32, TG_SHAPE(2), (double[]){0, 1 - 0x1p-24});
    struct sample indices = sample_output(TG_I32, TG_SHAPE(2));
    tg_tensor x = sample_keep(tg_broadcast(row.tensor, TG_SHAPE(2, 4)));
    assert_runs(tg_top_p(indices.tensor, x, draws.tensor, 1, 1));
    indices.values[0] = 1;
    indices.values[1] = 2;
    assert_holds(indices, 0, 0);
    assert_fails(tg_top_p(indices.tensor, x, draws.tensor, 1, 0), "temperature > 0");
}

static void any_positive_temperature_will_do(void **state)
{
    (void)state;
    const struct {
        double scores[4];
        float temperature;
        double chosen[2]; // by draws of 0.25 and 0.95
    } cases[] = {
        {{1, 30, 29, -5}, 1e-39f, {1, 1}},
        {{1, 30, 29, -5}, 0x1p-149f, {1, 1}},
        {{-1, 0x1p-140, 0, -1}, 0x1p-140f, {1, 2}},
        {{-INFINITY, 3e38, -3e38, -INFINITY}, 3e38f, {1, 2}},
        {{-INFINITY, 30, 29, -INFINITY}, INFINITY, {1, 2}},
    };
    struct sample draws = sample_from(TG_F32, TG_SHAPE(2), (double[]){0.25, 0.95});
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct sample row = sample_from(TG_F32, TG_SHAPE(4), cases[i].scores);
        struct sample indices = sample_output(TG_I32, TG_SHAPE(2));
        tg_tensor x = sample_keep(tg_broadcast(row.tensor, TG_SHAPE(2, 4)));
        assert_runs(tg_top_p(indices.tensor, x, draws.tensor, 1, cases[i].temperature));
        indices.values[0] = cases[i].chosen[0];
        indices.values[1] = cases[i].chosen[1];
        assert_holds(indices, 0, 0);
    }
}

static void too_many_are_refused(void **state)
{
    (void)state;
    for (int64_t count = 9; count <= 9000; count *= 1000) {
        tg_tensor x = sample_normal(TG_F32, TG_SHAPE(1, count == 9 ? 8 : 9000)).tensor;
        assert_fails(tg_top_k(sample_output(TG_F32, TG_SHAPE(1, count)).tensor,
                              sample_output(TG_I32, TG_SHAPE(1, count)).tensor, x),
                     count == 9 ? "K <= C" : "K <= 1024");
    }
    assert_fails(tg_argmax(sample_output(TG_I32, TG_SHAPE(2)).tensor,
                           sample_normal(TG_F32, TG_SHAPE(2, 0)).tensor),
                 "K <= C");
}

int main(void)
{
    const struct CMUnitTest tests[] = {SAMPLES_TEST(the_greatest), SAMPLES_TEST(nucleus_draws),
                                       SAMPLES_TEST(the_ends_of_a_draw_skip_masked_entries),
                                       SAMPLES_TEST(any_positive_temperature_will_do),
                                       SAMPLES_TEST(too_many_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
