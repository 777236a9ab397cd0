// Makes and releases the memory of one sequence.
#include "forward.h"

#include <math.h>
#include <stdlib.h>

enum { GPU_CHUNK = 2048, CPU_CHUNK = 256 };

struct buffer_plan {
    tg_tensor *tensor;
    tg_dtype dtype;
    tg_shape shape;
};

// Calls `visit` on each tensor of the state, until it returns false.
static bool visit_buffers(struct qwen_state *state, bool (*visit)(const struct buffer_plan *))
{
    const struct qwen_config *config = &state->model->config;
    tg_dtype dtype = state->model->dtype;
    int64_t e = config->hidden, i = config->intermediate, d = config->head_size, m = state->chunk;
    int64_t h = config->heads, g = config->key_heads, s = state->capacity;
    int64_t p = (s - 1) / qwen_span(state->model) + 1;
    const struct buffer_plan plans[] = {
        {&state->angles, TG_F32, TG_SHAPE(s, d)},
        {&state->logits, TG_F32, TG_SHAPE(config->vocabulary)},
        {&state->tokens, TG_I32, TG_SHAPE(m)},
        {&state->stream, TG_F32, TG_SHAPE(m, e)},
        {&state->normed, dtype, TG_SHAPE(m, e)},
        {&state->qkv, dtype, TG_SHAPE(m, (h + 2 * g) * d)},
        {&state->queries, dtype, TG_SHAPE(m, h * d)},
        {&state->attended, dtype, TG_SHAPE(m, h * d)},
        {&state->gated, dtype, TG_SHAPE(m, i)},
        {&state->one.stream, TG_F32, TG_SHAPE(e)},
        {&state->one.qkv, TG_F32, TG_SHAPE((h + 2 * g) * d)},
        {&state->one.means, TG_F32, TG_SHAPE(g, p, h / g, d)},
        {&state->one.logs, TG_F32, TG_SHAPE(g, p, h / g)},
        {&state->one.attended, dtype, TG_SHAPE(h * d)},
        {&state->one.gated, dtype, TG_SHAPE(i)},
        {&state->cursor, TG_I32, TG_SHAPE(2)},
        {&state->reals, TG_F32, TG_SHAPE(2)},
        {&state->integers, TG_I64, TG_SHAPE(3)},
    };
    for (size_t n = 0; n < sizeof plans / sizeof *plans; n++)
        if (!visit(&plans[n]))
            return false;
    for (int n = 0; n < 2 * config->layers; n++)
        if (!visit(&(struct buffer_plan){&state->caches[n], dtype, TG_SHAPE(g, s, d)}))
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
           size = (size_t)state->capacity * width * sizeof(float);
    float *angles = malloc(size);
    if (!angles)
        return QWEN_FAIL("out of host memory");
    for (size_t i = 0; i < width / 2; i++) {
        float frequency = 1 / (float)pow(config->rope_theta, 2 * (double)i / (double)width);
        for (size_t position = 0; position < (size_t)state->capacity; position++) {
            angles[position * width + i] = cosf((float)position * frequency);
            angles[position * width + width / 2 + i] = sinf((float)position * frequency);
        }
    }
    tg_status status = tg_sync(tg_write(state->angles, angles, size));
    free(angles);
    return qwen_succeeded(status);
}

struct qwen_state *qwen_state_open(const struct qwen_model *model, int capacity)
{
    struct qwen_state *state =
        calloc(1, sizeof *state + 2 * (size_t)model->config.layers * sizeof *state->caches);
    if (!state) {
        qwen_set_error("out of host memory");
        return NULL;
    }
    state->model = model;
    state->capacity = capacity;
    state->chunk = model->is_gpu ? GPU_CHUNK : CPU_CHUNK;
    tg_device before = tg_device_current();
    bool is_made = qwen_succeeded(tg_device_use(model->device)) &&
                   visit_buffers(state, make_buffer) && fill_angles(state);
    tg_device_use(before);
    if (is_made)
        return state;
    qwen_set_error("no room for a context of %d tokens: %s", capacity, qwen_error());
    qwen_state_close(state);
    return NULL;
}

void qwen_state_close(struct qwen_state *state)
{
    if (state)
        visit_buffers(state, release_buffer);
    free(state);
}
