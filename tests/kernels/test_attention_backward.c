// Attention's log-sum-exp and gradients against plain C in f64.
#include "samples.h"

#include <math.h>
#include <string.h>

enum { MAX_KEYS = 4096 };

struct problem {
    tg_dtype dtype;
    int64_t batch, heads, groups, queries, keys, size;
    tg_attention_options options;
    int64_t value_size; // 0 for `size`
    struct sample sinks, q, k, v, d_o, lse, dq, dk, dv;
};

static double dot(const double *a, const double *b, int64_t size)
{
    double sum = 0;
    for (int64_t d = 0; d < size; d++)
        sum += a[d] * b[d];
    return sum;
}

// Adds what one query gives, which sees `count` keys from row `first` of k.
static void expect_query(const struct problem *p, int64_t row, int64_t first, int64_t count)
{
    static double weights[MAX_KEYS], d_weights[MAX_KEYS], slopes[MAX_KEYS];
    double scale = p->options.scale != 0 ? p->options.scale : 1 / sqrt((double)p->size);
    double total = p->sinks.values ? exp(p->sinks.values[row / p->queries % p->heads]) : 0;
    double delta = 0, cap = p->options.soft_cap;
    const double *d_o = p->d_o.values + row * p->value_size;
    int64_t query = row * p->size;
    for (int64_t n = 0, key = first * p->size; n < count; n++, key += p->size) {
        double score = scale * dot(p->q.values + query, p->k.values + key, p->size);
        total += weights[n] = exp(cap > 0 ? cap * tanh(score / cap) : score);
        slopes[n] = cap > 0 ? scale / pow(cosh(score / cap), 2) : scale;
        d_weights[n] = dot(d_o, p->v.values + (first + n) * p->value_size, p->value_size);
        delta += weights[n] * d_weights[n];
    }
    p->lse.values[row] = log(total);
    for (int64_t n = 0, key = first * p->size; n < count; n++, key += p->size) {
        double weight = weights[n] / total;
        double d_score = slopes[n] * weight * (d_weights[n] - delta / total);
        for (int64_t d = 0; d < p->size; d++) {
            p->dq.values[query + d] += d_score * p->k.values[key + d];
            p->dk.values[key + d] += d_score * p->q.values[query + d];
        }
        for (int64_t d = 0; d < p->value_size; d++)
            p->dv.values[(first + n) * p->value_size + d] += weight * d_o[d];
    }
}

static void expect(const struct problem *p)
{
    for (int64_t row = 0; row < p->lse.count; row++) {
        int64_t window = p->options.window, last = p->keys;
        if (p->options.causal || window)
            last -= p->queries - 1 - row % p->queries;
        int64_t first = window && last > window ? last - window : 0;
        expect_query(p, row, row / p->queries / (p->heads / p->groups) * p->keys + first,
                     last - first);
    }
}

static struct sample sum_of(tg_dtype dtype, tg_shape shape)
{
    struct sample sum = sample_output(dtype, shape);
    memset(sum.values, 0, (size_t)sum.count * sizeof *sum.values);
    return sum;
}

// The weights and their gradients are rounded to the type before they are summed.
static void assert_near(struct sample gradient, tg_dtype dtype)
{
    double epsilon = fmax(sample_epsilon(dtype), 1e-5), greatest = 0;
    for (int64_t i = 0; i < gradient.count; i++)
        greatest = fmax(greatest, fabs(gradient.values[i]));
    assert_holds(gradient, epsilon * greatest, epsilon);
}

static void check(struct problem p, bool is_spaced)
{
    tg_shape queries = TG_SHAPE(p.batch, p.heads, p.queries, p.size);
    tg_shape keys = TG_SHAPE(p.batch, p.groups, p.keys, p.size);
    p.value_size = p.value_size ? p.value_size : p.size;
    tg_shape results = queries, values = keys;
    results.extents[3] = values.extents[3] = p.value_size;
    p.options.sinks = p.sinks.tensor;
    p.q = sample_normal(p.dtype, queries);
    p.d_o = sample_normal(p.dtype, results);
    p.k = sample_normal(p.dtype, keys);
    p.v = sample_normal(p.dtype, values);
    p.lse = sample_output(TG_F32, TG_SHAPE(p.batch, p.heads, p.queries));
    p.dq = sum_of(p.dtype, queries);
    p.dk = sum_of(p.dtype, keys);
    p.dv = sum_of(p.dtype, values);
    if (is_spaced) {
        p.d_o = sample_spaced(p.d_o);
        p.dk = sample_spaced(p.dk);
    }
    tg_tensor o = sample_output(p.dtype, results).tensor;
    assert_runs(tg_attention_lse(o, p.lse.tensor, p.q.tensor, p.k.tensor, p.v.tensor, &p.options));
    assert_runs(tg_attention_backward(p.dq.tensor, p.dk.tensor, p.dv.tensor, p.d_o.tensor, o,
                                      p.lse.tensor, p.q.tensor, p.k.tensor, p.v.tensor,
                                      &p.options));
    expect(&p);
    assert_holds(p.lse, 2e-5, 1e-5);
    assert_near(p.dq, p.dtype);
    assert_near(p.dk, p.dtype);
    assert_near(p.dv, p.dtype);
}

static void each_mask_and_head_size(void **state)
{
    (void)state;
    check((struct problem){TG_F16, 2, 4, 2, 70, 150, 64, .options = {0}}, false);
    check((struct problem){TG_BF16, 1, 2, 1, 261, 261, 128, .options = {.causal = true}}, false);
    check((struct problem){TG_F16, 1, 1, 1, 140, 100, 256, .options = {.causal = true}}, false);
    check((struct problem){TG_F16, 1, 1, 1, 330, 450, 64, .options = {.window = 70}}, false);
    check((struct problem){TG_F32, 1, 3, 1, 19, 45, 40, .options = {.scale = -0.2F}}, true);
    check((struct problem){TG_F32, 1, 2, 1, 19, 45, 24,
                           .options = {.causal = true, .soft_cap = 1.5F}, .value_size = 16,
                           .sinks = sample_normal(TG_F32, TG_SHAPE(2))},
          false);
}

static void empty_tensors(void **state)
{
    (void)state;
    check((struct problem){TG_F16, 1, 2, 1, 5, 0, 64, .options = {0}}, false);
    check((struct problem){TG_F16, 1, 2, 1, 0, 5, 64, .options = {0}}, false);
}

static void long_sequences(void **state)
{
    (void)state;
    if (!on_gpu())
        skip();
    check((struct problem){TG_BF16, 2, 4, 2, 2048, 2048, 128, .options = {.causal = true}}, false);
    check((struct problem){TG_F16, 1, 2, 2, 2050, 1300, 64, .options = {0}}, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {SAMPLES_TEST(each_mask_and_head_size),
                                       SAMPLES_TEST(empty_tensors), SAMPLES_TEST(long_sequences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
