// See state.h.
#include "state.h"

#include "lists.h"

#include <math.h>
#include <stdlib.h>

enum { ITEMS_FOR_A_PROCESSOR = 2 }; // the blocks that it runs at once

struct buffer_plan {
    tg_tensor *tensor;
    tg_dtype dtype;
    tg_shape shape;
};

static int64_t input_count(const struct qwen_state *state)
{
    return (int64_t)state->capacity.runs * (RUN_FIELDS + state->width) + RUN_FIELDS +
           (int64_t)state->capacity.tokens * ROW_FIELDS;
}

// Calls `visit` on each tensor of the state that is not a view, until it returns false.
static bool visit_buffers(struct qwen_state *state, bool (*visit)(const struct buffer_plan *))
{
    const struct qwen_config *config = &state->model->config;
    tg_dtype dtype = state->model->dtype;
    int64_t e = config->hidden, i = config->intermediate, d = config->head_size;
    int64_t h = config->heads, g = config->key_heads, v = config->vocabulary;
    int64_t s = state->capacity.context, m = state->capacity.tokens, b = state->capacity.runs;
    int64_t p = state->width, w = (b + state->spare_items + 15) / 16 * 16;
    int64_t u = 1 + p + (b > 1 ? QWEN_FEW * (1 + QWEN_LEAST_REACH / QWEN_PAGE) : 0);
    int64_t x = config->experts, c = x ? config->active_experts : 1;
    const struct buffer_plan plans[] = {
        {&state->angles, TG_F32, TG_SHAPE(s, d)},
        {&state->inputs, TG_I32, TG_SHAPE(input_count(state))},
        {&state->history, TG_I32, TG_SHAPE(b * p * QWEN_PAGE)},
        {&state->stream, TG_F32, TG_SHAPE(m, e)},
        {&state->normed, dtype, TG_SHAPE(m, e)},
        {&state->parts, TG_F32, TG_SHAPE(state->part_room)},
        {&state->qkv, dtype, TG_SHAPE(m, (h + 2 * g) * d)},
        {&state->queries, dtype, TG_SHAPE(m, h * d)},
        {&state->attended, dtype, TG_SHAPE(m, h * d)},
        {&state->gated, dtype, TG_SHAPE(m * c, i)},
        {&state->picked, dtype, TG_SHAPE(m, e)},
        {&state->singles.items, TG_I32, TG_SHAPE(w, 4)},
        {&state->singles.ranges, TG_I32, TG_SHAPE(w, 2)},
        {&state->singles.means, TG_F32, TG_SHAPE(g, h / g, w * d)},
        {&state->singles.logs, TG_F32, TG_SHAPE(g, h / g, w)},
        {&state->one.stream, TG_F32, TG_SHAPE(e)},
        {&state->one.qkv, TG_F32, TG_SHAPE((h + 2 * g) * d)},
        {&state->few.means, TG_F32, TG_SHAPE(u, g, h / g, d)},
        {&state->few.logs, TG_F32, TG_SHAPE(u, g, h / g)},
        {&state->few.fresh, dtype, TG_SHAPE(u, g, 2, d)},
        {&state->one.attended, dtype, TG_SHAPE(h * d)},
        {&state->one.gated, dtype, TG_SHAPE(i)},
        {&state->logits, TG_F32, TG_SHAPE(b, v)},
        {&state->scores, TG_F32, TG_SHAPE(b, v)},
        {&state->marks, TG_I32, TG_SHAPE(b, v)},
        {&state->leaders, TG_F32, TG_SHAPE(b, 3, QWEN_MAX_LANES)},
        {&state->places, TG_I32, TG_SHAPE(b, QWEN_MAX_LANES)},
        {&state->drawn, TG_I32, TG_SHAPE(b, CURSOR_FIELDS)},
        {&state->ranked, TG_I32, TG_SHAPE(b, QWEN_RANKS)},
        {&state->logprobs, TG_F32, TG_SHAPE(b, QWEN_RANKS)},
    };
    for (size_t n = 0; n < sizeof plans / sizeof *plans; n++)
        if (!visit(&plans[n]))
            return false;
    const struct buffer_plan mixture[] = {
        {&state->mixture.logits, TG_F32, TG_SHAPE(m, x)},
        {&state->mixture.choices, TG_I32, TG_SHAPE(m, c)},
        {&state->mixture.shares, TG_F32, TG_SHAPE(m, c)},
        {&state->mixture.offsets, TG_I32, TG_SHAPE(x + 1)},
        {&state->mixture.tokens, TG_I32, TG_SHAPE(m * c)},
        {&state->mixture.slots, TG_I32, TG_SHAPE(m * c)},
        {&state->mixture.results, dtype, TG_SHAPE(m * c, e)},
    };
    for (size_t n = 0; x && n < sizeof mixture / sizeof *mixture; n++)
        if (!visit(&mixture[n]))
            return false;
    tg_shape cache = TG_SHAPE(state->capacity.pages, g, QWEN_PAGE, d);
    for (int n = 0; n < 2 * config->layers; n++)
        if (!visit(&(struct buffer_plan){&state->caches[n], dtype, cache}))
            return false;
    return true;
}

static bool make_buffer(const struct buffer_plan *plan)
{
    *plan->tensor = tg_empty(plan->dtype, plan->shape);
    return qwen_succeeded(tg_check(*plan->tensor));
}

static bool release_buffer(const struct buffer_plan *plan)
{
    tg_release(*plan->tensor);
    return true;
}

// Angles are rounded to f32 before their sines are taken, as they were in training.
static bool fill_angles(const struct qwen_state *state)
{
    const struct qwen_config *config = &state->model->config;
    size_t width = (size_t)config->head_size,
           size = (size_t)state->capacity.context * width * sizeof(float);
    float *angles = malloc(size), gain = config->rope_gain != 0 ? config->rope_gain : 1;
    if (!angles)
        return QWEN_FAIL("out of host memory");
    for (size_t i = 0; i < width / 2; i++) {
        float frequency = 1 / (float)pow(config->rope_theta, 2 * (double)i / (double)width);
        frequency /= config->rope_factors[i] != 0 ? config->rope_factors[i] : 1;
        for (size_t position = 0; position < (size_t)state->capacity.context; position++) {
            angles[position * width + i] = gain * cosf((float)position * frequency);
            angles[position * width + width / 2 + i] = gain * sinf((float)position * frequency);
        }
    }
    tg_status status = tg_sync(tg_write(state->angles, angles, size));
    free(angles);
    return qwen_succeeded(status);
}

static void choose_sizes(struct qwen_state *state)
{
    const struct qwen_config *config = &state->model->config;
    // Whole multiples of 16, so that every context launches the same variants of the kernels.
    state->width = (qwen_pages_for(state->capacity.context) + 15) / 16 * 16;
    state->spare_items =
        (ITEMS_FOR_A_PROCESSOR * state->model->processors - 1) / config->key_heads + 1;
    // A product is split only while its parts have at most a tile of 128 by 256 for each processor.
    int64_t split = (int64_t)state->model->processors * 128 * 256;
    int64_t whole = (int64_t)state->capacity.tokens * config->hidden;
    state->part_room = split > whole ? split : whole;
}

static tg_tensor input_view(const struct qwen_state *state, const int32_t *staged, int64_t count,
                            int64_t fields)
{
    return tg_strided(state->inputs, staged - state->staged.runs, TG_SHAPE(count, fields),
                      (int64_t[]){fields, 1});
}

static bool lay_out_inputs(struct qwen_state *state)
{
    size_t runs = (size_t)state->capacity.runs, tokens = (size_t)state->capacity.tokens;
    state->staged.runs = qwen_allocate((size_t)input_count(state), sizeof(int32_t));
    state->staged.history = qwen_allocate(runs * (size_t)state->capacity.context, sizeof(int32_t));
    state->batch_graphs = qwen_allocate(runs + 1, sizeof *state->batch_graphs);
    if (!state->staged.runs || !state->staged.history || !state->batch_graphs)
        return false;
    state->staged.rows = state->staged.runs + (runs + 1) * RUN_FIELDS;
    state->staged.table = state->staged.rows + tokens * ROW_FIELDS;
    state->runs = input_view(state, state->staged.runs, state->capacity.runs + 1, RUN_FIELDS);
    state->rows = input_view(state, state->staged.rows, state->capacity.tokens, ROW_FIELDS);
    state->table = input_view(state, state->staged.table, state->capacity.runs, state->width);
    return qwen_succeeded(tg_sync(tg_join(tg_fill(state->marks, 0), tg_fill(state->drawn, 0))));
}

struct qwen_state *qwen_state_open(const struct qwen_model *model, struct qwen_capacity capacity)
{
    struct qwen_state *state =
        qwen_allocate(1, sizeof *state + 2 * (size_t)model->config.layers * sizeof *state->caches);
    if (!state)
        return NULL;
    state->model = model;
    state->capacity = capacity;
    choose_sizes(state);
    tg_device before = tg_device_current();
    bool is_made = qwen_succeeded(tg_device_use(model->device)) &&
                   visit_buffers(state, make_buffer) && lay_out_inputs(state) && fill_angles(state);
    tg_device_use(before);
    if (is_made && (!model->next || (state->next = qwen_state_open(model->next, capacity))))
        return state;
    if (!is_made)
        qwen_set_error("no room for a cache of %lld tokens: %s",
                       (long long)capacity.pages * QWEN_PAGE, qwen_error());
    qwen_state_close(state);
    return NULL;
}

void qwen_state_close(struct qwen_state *state)
{
    if (!state)
        return;
    qwen_state_close(state->next);
    for (int level = 0; level < QWEN_LEVELS; level++)
        for (int opening = 0; opening < QWEN_OPENINGS; opening++)
            tg_release(state->token_graphs[level][opening]);
    for (int rows = 0; state->batch_graphs && rows <= state->capacity.runs; rows++)
        for (int form = 0; form < QWEN_BATCH_FORMS; form++)
            tg_release(state->batch_graphs[rows][form]);
    tg_release(state->runs);
    tg_release(state->rows);
    tg_release(state->table);
    visit_buffers(state, release_buffer);
    free(state->batch_graphs);
    free(state->staged.runs);
    free(state->staged.history);
    free(state);
}

size_t qwen_page_bytes(const struct qwen_model *model)
{
    const struct qwen_config *config = &model->config;
    return (size_t)2 * config->layers * config->key_heads * QWEN_PAGE * config->head_size *
           (size_t)tg_dtype_bits(model->dtype) / 8;
}

bool qwen_check_context(const struct qwen_model *model, int context)
{
    int most = model->config.max_context;
    return (context >= 1 && context <= most) ||
           QWEN_FAIL("the context must hold 1 to %d tokens, not %d", most, context);
}
