// Argmax, top-k and draws against sorting in plain C.
#include "samples.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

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
    const int64_t sizes[][3] = {{300, 7, 7},
                                {3, 4097, 50},
                                {2, 20001, 1},
                                {0, 100, 5},
                                {2, 5000, 0},
                                {1, 17000, 1024},
                                {on_gpu() ? 9 : 1, 151936, 20}};
    for (size_t s = 0; s < COUNT(sizes); s++)
        check_top(sample_normal(TG_BF16, TG_SHAPE(sizes[s][0], sizes[s][1])), TG_BF16, sizes[s][1],
                  sizes[s][2]);
    check_top(sample_uniform(TG_F32, TG_SHAPE(1, 300001), -2, -1), TG_F32, 300001, 1000);
    check_top(sample_spaced(sample_normal(TG_F16, TG_SHAPE(2, 16385))), TG_F16, 16385, 33);
    check_top(sample_of(tg_full(TG_F16, TG_SHAPE(1, 17001), -INFINITY)), TG_F16, 17001, 70);
    const double special[] = {-0.0, -INFINITY, NAN, 0, INFINITY, -NAN, -1, -INFINITY};
    check_top(sample_from(TG_F32, TG_SHAPE(1, 8), special), TG_F32, 8, 8);
}

// More than one program holds: selected and then sorted, or sorted whole.
static void very_many_of_the_greatest(void **state)
{
    (void)state;
    check_top(sample_normal(TG_BF16, TG_SHAPE(2, 9001)), TG_BF16, 9001, 4201);
    check_top(sample_of(tg_full(TG_BF16, TG_SHAPE(1, 9001), -INFINITY)), TG_BF16, 9001, 4201);
    check_top(sample_normal(TG_BF16, TG_SHAPE(0, 1100)), TG_BF16, 1100, 1025);
    const double special[] = {-0.0, -INFINITY, NAN, 0, INFINITY, -NAN, -1};
    double *scores = sample_normal(TG_F32, TG_SHAPE(1, 4100)).values;
    for (size_t i = 0; i < 4100; i += 100)
        scores[i] = special[i % COUNT(special)];
    struct sample x = sample_spaced(sample_from(TG_F32, TG_SHAPE(1, 4100), scores));
    check_top(x, TG_F32, 4100, 4100);
    check_top(x, TG_F32, 4100, 2050);
    for (int64_t count = 5000; count <= 151936 && on_gpu(); count += 151936 - 5000)
        check_top(sample_normal(TG_F16, TG_SHAPE(count == 5000 ? 20 : 3, 151936)), TG_F16, 151936,
                  count);
}

struct settings {
    double temperature, top_k, top_p, min_p;
};

// Rounding may move the nucleus's edge, or a draw, by this share of the whole mass.
static const double SLACK = 2e-5;

static bool could_draw(const double *scores, int64_t length, double temperature, double least,
                       double draw, int64_t chosen)
{
    double before = 0, kept = 0;
    for (int64_t i = 0; i < length; i++) {
        before = i == chosen ? kept : before;
        kept += scores[i] >= least ? exp(scores[i] / temperature) : 0;
    }
    return scores[chosen] >= least && before <= (draw + SLACK) * kept &&
           before + exp(scores[chosen] / temperature) >= (draw - SLACK) * kept;
}

static void check_draw(const double *scores, int64_t length, struct settings s, double draw,
                       int64_t chosen)
{
    assert_in_range(chosen, 0, length - 1);
    struct entry *entries = ranked(scores, length);
    bool is_possible = !s.temperature && chosen == entries[0].index;
    int64_t count = s.top_k > 0 && s.top_k < (double)length ? (int64_t)s.top_k : length;
    while (count < length && entries[count].score == entries[count - 1].score)
        count++;
    double total = 0, kept = 0, likely = entries[0].score + s.temperature * log(s.min_p);
    for (int64_t n = 0; n < count && s.temperature; n++)
        total += exp(entries[n].score / s.temperature);
    for (int64_t n = 0; n < count && s.temperature && !is_possible; n++) {
        double least = entries[n].score;
        kept += exp(least / s.temperature);
        if (kept < (s.top_p - SLACK) * total || (n + 1 < count && entries[n + 1].score == least))
            continue;
        is_possible = could_draw(scores, length, s.temperature, fmax(least, likely), draw, chosen);
        if (kept > (s.top_p + SLACK) * total)
            break;
    }
    test_free(entries);
    assert_true(is_possible);
}

static const struct settings by_row[] = {
    {1, 0, 1, 0},          {0, 0, 1, 0},       {0.7, 20, 0.8, 0}, {0.1, 0, 0.9, 0},
    {2, 0, 0.5, 0},        {1, 0, 1, 0.21},    {1, 700, 0.9, 0},  {1, 1, 1, 0},
    {1, 50, 0.9, 0.45},    {1, 1 << 30, 1, 0}, {3, 70, 0.9, 0},   {9, 8000, 1, 0},
    {1, 5000, 0.95, 0.03},
};

static tg_tensor setting(tg_dtype dtype, size_t offset)
{
    double values[COUNT(by_row)];
    for (size_t row = 0; row < COUNT(by_row); row++)
        memcpy(values + row, (const char *)(by_row + row) + offset, sizeof(double));
    return sample_from(dtype, TG_SHAPE(COUNT(by_row)), values).tensor;
}

static void check_settings(tg_dtype dtype, int64_t length, bool has_top_k)
{
    int64_t rows = COUNT(by_row);
    struct sample x = sample_of(tg_normal(dtype, TG_SHAPE(rows, length), has_top_k ? 0 : -9, 1, 7));
    struct sample draws = sample_uniform(TG_F32, TG_SHAPE(rows), 0, 1);
    tg_sampling_options options = {.temperature =
                                       setting(TG_F32, offsetof(struct settings, temperature)),
                                   .top_p = setting(TG_F32, offsetof(struct settings, top_p)),
                                   .min_p = setting(TG_F32, offsetof(struct settings, min_p))};
    if (has_top_k)
        options.top_k = setting(TG_I32, offsetof(struct settings, top_k));
    tg_tensor indices = tg_full(TG_I64, TG_SHAPE(rows), -1);
    assert_runs(tg_sample(indices, length % 2 ? sample_spaced(x).tensor : x.tensor, draws.tensor,
                          &options));
    const double *chosen = sample_of(indices).values;
    for (int64_t row = 0; row < rows; row++) {
        struct settings s = by_row[row];
        s.top_k *= has_top_k;
        check_draw(x.values + row * length, length, s, draws.values[row], (int64_t)chosen[row]);
    }
}

static void settings_for_each_row(void **state)
{
    (void)state;
    check_settings(TG_F16, 1001, true);
    for (int has_top_k = 0; has_top_k < 2; has_top_k++) {
        check_settings(TG_BF16, on_gpu() ? 151936 : 9008, has_top_k);
        if (on_gpu() || has_top_k)
            check_settings(has_top_k ? TG_F32 : TG_F16, on_gpu() ? 300001 : 8193, has_top_k);
    }
    tg_tensor x = sample_normal(TG_F32, TG_SHAPE(2, 5)).tensor;
    assert_fails(tg_sample(sample_output(TG_I32, TG_SHAPE(2)).tensor, x,
                           sample_uniform(TG_F32, TG_SHAPE(2), 0, 1).tensor,
                           &(tg_sampling_options){.temperature =
                                                      sample_keep(tg_full(TG_F32, TG_SCALAR, -1))}),
                 "a temperature must be 0 or more");
}

// The shapes of row on which the short cut for a small top-k gives up, or must not lose a score.
static void check_awkward_rows(int count)
{
    enum { ROWS = 5, LENGTH = 9001 };
    tg_shape shape = TG_SHAPE(ROWS, LENGTH);
    double *scores = sample_normal(TG_BF16, shape).values;
    for (int i = 0; i < LENGTH; i++) {
        scores[i] = 1;                                                        // all tie
        scores[LENGTH + i] = i % 3000 ? -INFINITY : scores[LENGTH + i];       // fewer than k
        scores[2 * LENGTH + i] += i >= 4000 && i < 4064 ? 5 : 0;              // in two groups
        scores[3 * LENGTH + i] = i < LENGTH - 7 ? scores[3 * LENGTH + i] : 6; // in the last
        scores[4 * LENGTH + i] = floor(scores[4 * LENGTH + i] * 4) / 4;       // many tie
    }
    struct sample x = sample_from(TG_BF16, shape, scores);
    struct sample draws = sample_uniform(TG_F32, TG_SHAPE(ROWS), 0, 1);
    tg_sampling_options options = {.top_k = sample_keep(tg_full(TG_I32, TG_SCALAR, count)),
                                   .top_p = sample_keep(tg_full(TG_F32, TG_SCALAR, 0.875))};
    tg_tensor indices = tg_full(TG_I64, TG_SHAPE(ROWS), -1);
    assert_runs(tg_sample(indices, x.tensor, draws.tensor, &options));
    const double *chosen = sample_of(indices).values;
    for (int64_t row = 0; row < ROWS; row++)
        check_draw(x.values + row * LENGTH, LENGTH, (struct settings){1, count, 0.875, 0},
                   draws.values[row], (int64_t)chosen[row]);
    assert_runs(tg_sample(EMPTY(TG_I64, 0), EMPTY(TG_BF16, 0, LENGTH), EMPTY(TG_F32, 0), &options));
}

static void top_k_of_awkward_rows(void **state)
{
    (void)state;
    check_awkward_rows(20);
    check_awkward_rows(3000);
}

// A draw hides a cut that is wrong by one. Here the last score that top-k keeps is also the last of
// the row but one, and the next best follows it, so the greatest draw must find it.
static void top_k_keeps_exactly_so_many(void **state)
{
    (void)state;
    const double counts[] = {64, 65, 1000, 8000};
    const int64_t lengths[] = {8200, 600001, (1 << 21) + 1}, rows = COUNT(counts);
    for (size_t i = 0; i < (on_gpu() ? COUNT(lengths) : 1); i++) {
        int64_t length = lengths[i];
        double *scores = sample_output(TG_F32, TG_SHAPE(rows, length)).values;
        struct sample indices = sample_output(TG_I32, TG_SHAPE(rows));
        for (int64_t row = 0; row < rows; row++) {
            double *own = scores + row * length;
            for (int64_t c = 0; c < length - 2; c++)
                own[c] = (double)-(c * 7919 % (length - 2));
            own[length - 2] = 1.75 - counts[row];
            own[length - 1] = 1.5 - counts[row];
            indices.values[row] = (double)length - 2;
        }
        tg_sampling_options options = {.temperature = sample_keep(tg_full(TG_F32, TG_SCALAR, 1e6)),
                                       .top_k = sample_from(TG_I32, TG_SHAPE(rows), counts).tensor};
        assert_runs(tg_sample(indices.tensor,
                              sample_from(TG_F32, TG_SHAPE(rows, length), scores).tensor,
                              sample_keep(tg_full(TG_F32, TG_SHAPE(rows), 0.99999)), &options));
        assert_holds(indices, 0, 0);
    }
}

static void penalties(void **state)
{
    (void)state;
    tg_shape shape = TG_SHAPE(2, 2100);
    struct sample x = sample_spaced(sample_normal(TG_F32, shape));
    struct sample counts = sample_uniform(TG_I32, shape, 0, 3);
    struct sample repetition = sample_uniform(TG_F32, TG_SHAPE(2), 1, 2);
    tg_tensor half = sample_keep(tg_full(TG_F32, TG_SCALAR, 0.5));
    assert_runs(tg_penalize(x.tensor, counts.tensor, repetition.tensor, (tg_tensor){0}, half));
    assert_runs(tg_penalize(x.tensor, counts.tensor, (tg_tensor){0}, half, (tg_tensor){0}));
    for (int64_t i = 0; i < x.count; i++)
        if (counts.values[i])
            x.values[i] = x.values[i] * pow(repetition.values[i / 2100], x.values[i] > 0 ? -1 : 1) -
                          0.5 - 0.5 * counts.values[i];
    assert_holds(x, 1e-6, 1e-6);
    assert_runs(tg_penalize(EMPTY(TG_F32, 0, 9), EMPTY(TG_I32, 0, 9), half, half, half));
}

static void nucleus_draws(void **state)
{
    (void)state;
    const int64_t sizes[][2] = {
        {40, 9}, {3, 1}, {2, 9001}, {0, 50}, {on_gpu() ? 8 : 3, on_gpu() ? 151936 : 5001}};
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
                check_draw(x.values + row * length, length, (struct settings){0.5, 0, shares[i], 0},
                           draws.values[row], (int64_t)chosen[row]);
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
    assert_fails(tg_top_k(EMPTY(TG_F32, 1, 9), EMPTY(TG_I32, 1, 9), EMPTY(TG_F32, 1, 8)), "K <= C");
    assert_fails(tg_argmax(sample_output(TG_I32, TG_SHAPE(2)).tensor,
                           sample_normal(TG_F32, TG_SHAPE(2, 0)).tensor),
                 "the rows are empty");
}

int main(void)
{
    const struct CMUnitTest tests[] = {SAMPLES_TEST(the_greatest),
                                       SAMPLES_TEST(very_many_of_the_greatest),
                                       SAMPLES_TEST(nucleus_draws),
                                       SAMPLES_TEST(the_ends_of_a_draw_skip_masked_entries),
                                       SAMPLES_TEST(any_positive_temperature_will_do),
                                       SAMPLES_TEST(settings_for_each_row),
                                       SAMPLES_TEST(top_k_of_awkward_rows),
                                       SAMPLES_TEST(top_k_keeps_exactly_so_many),
                                       SAMPLES_TEST(penalties),
                                       SAMPLES_TEST(too_many_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
