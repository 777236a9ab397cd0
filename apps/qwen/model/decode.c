// The launches of a step of one token, and their tiles.
#include "pass.h"

#include "model.tile.h"

enum { CPU_DEPTH = 4096, LONG_ROW = 8192 };

// For a vector times a matrix whose rows are `depth` long.
static tg_op vector_tiled(const struct qwen_pass *p, tg_op launch, int depth,
                          struct qwen_tiles on_gpu)
{
    if (p->model->is_gpu)
        return qwen_tiled(launch, on_gpu);
    int steps = (depth - 1) / CPU_DEPTH + 1; // even steps waste nothing on a ragged last one
    struct qwen_tiles tiles = {.columns = 32, .depth = ((depth - 1) / (16 * steps) + 1) * 16};
    return tg_generic(qwen_tiled(launch, tiles), "SUMS", 1);
}

// A thread reads 16 bytes of each row in each step, and the compiler starts all the steps at once.
static struct qwen_tiles row_tiles(int depth, int rows)
{
    int step = depth > LONG_ROW ? 4096 : depth % 2048 ? 1024 : 2048;
    return (struct qwen_tiles){0, depth > 2 * LONG_ROW ? 1 : rows, step, step / 256, 0};
}

static void add_norm_project(struct qwen_pass *p, tg_tensor y, tg_tensor weight, tg_tensor x,
                             tg_tensor norm)
{
    tg_op launch = qwen_norm_project(tg_mut(y), weight, x, norm, p->config->epsilon);
    qwen_pass_add(p, vector_tiled(p, launch, p->config->hidden, row_tiles(p->config->hidden, 4)));
}

static void add_project_add(struct qwen_pass *p, tg_tensor weight, tg_tensor y, int depth)
{
    tg_op launch = qwen_project_add(tg_mut(p->state->one.stream), weight, y);
    qwen_pass_add(p, vector_tiled(p, launch, depth, row_tiles(depth, depth >= LONG_ROW ? 2 : 4)));
}

void qwen_add_token_logits(struct qwen_pass *p, tg_tensor stream)
{
    add_norm_project(p, selected(p, p->state->logits, 0, 0), p->model->head, stream,
                     p->model->norm);
}

static tg_tensor cursor_of(struct qwen_pass *p, tg_tensor cursors)
{
    return leading(p, selected(p, cursors, 0, 0), CURSOR_FIELDS);
}

static void add_attention(struct qwen_pass *p, int index, tg_tensor cursors, int spans)
{
    const struct qwen_state *s = p->state;
    const struct qwen_layer *layer = &p->model->layers[index];
    int g = p->config->key_heads, r = p->config->heads / g, d = p->config->head_size;
    tg_tensor keys = s->caches[2 * index], values = s->caches[2 * index + 1];
    tg_tensor heads = reshaped(p, s->one.qkv, TG_SHAPE(-1, d));
    tg_op launch = qwen_attend_span(
        tg_mut(sliced(p, s->one.means, 1, 0, spans)), tg_mut(sliced(p, s->one.logs, 1, 0, spans)),
        tg_mut(sliced(p, s->one.fresh, 1, 0, spans)), keys, values, selected(p, s->table, 0, 0),
        reshaped(p, leading(p, heads, g * r), TG_SHAPE(g, r, d)), sliced(p, heads, 0, g * r, g),
        sliced(p, heads, 0, g * (r + 1), g), layer->q_norm, layer->k_norm, s->angles,
        cursor_of(p, cursors), p->config->epsilon);
    launch = tg_generic(launch, "ROWS", p->model->is_gpu ? qwen_power_of_two_above(16, r) : r);
    qwen_pass_add(p, tg_generic(launch, "NORM", p->config->is_qwen));
    qwen_pass_add(p, qwen_merge_spans(tg_mut(reshaped(p, s->one.attended, TG_SHAPE(g, r, d))), keys,
                                      values, s->one.means, s->one.logs, s->one.fresh,
                                      selected(p, s->table, 0, 0), cursor_of(p, cursors)));
}

void qwen_add_token(struct qwen_pass *p, tg_tensor cursors, int level)
{
    const struct qwen_state *s = p->state;
    const struct qwen_config *config = p->config;
    int64_t reach = (int64_t)(QWEN_LEAST_REACH / QWEN_PAGE) << level;
    int most = qwen_pages_for(s->capacity.context), spans = reach < most ? (int)reach : most;
    tg_tensor x = s->one.stream;
    qwen_add_embedding(p, reshaped(p, x, TG_SHAPE(1, -1)), cursors, 1);
    for (int index = 0; index < p->layers; index++) {
        const struct qwen_layer *l = &p->model->layers[index];
        add_norm_project(p, s->one.qkv, l->qkv, x, l->attention_norm);
        add_attention(p, index, cursors, spans);
        add_project_add(p, l->out, s->one.attended, config->heads * config->head_size);
        tg_op gate =
            qwen_norm_gate(tg_mut(s->one.gated), l->gate_up, x, l->mlp_norm, config->epsilon);
        qwen_pass_add(p,
                      vector_tiled(p, gate, config->hidden, (struct qwen_tiles){0, 2, 2048, 8, 0}));
        add_project_add(p, l->down, s->one.gated, config->intermediate);
    }
    qwen_add_token_logits(p, x);
}

int qwen_level(int position)
{
    int level = 0;
    while ((int64_t)QWEN_LEAST_REACH << level <= position)
        level++;
    return level;
}
