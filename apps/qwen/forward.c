// Lays out the launches of prefill and of decode, and chooses their tiles.
#include "forward.h"

#include "model.tile.h"

#include <stdlib.h>

enum { MAX_VIEWS = 16, FEW_TOKENS = 64, SOME_TOKENS = 512, SAMPLE_LANES = 4096 };

// Launches in the making.
struct pass {
    const struct qwen_state *state;
    const struct qwen_model *model;
    const struct qwen_config *config;
    int position, count; // of prefill's chunk
    tg_op chain;
    tg_op *list; // if set, launches go here instead, and only the first layer's are made
    int listed;
    tg_tensor views[MAX_VIEWS]; // the next launch's, which it will keep alive itself
    int view_count;
};

static struct pass begin(const struct qwen_state *state, tg_op *list)
{
    return (struct pass){state, state->model, &state->model->config,
                         .chain = list ? (tg_op){0} : tg_nothing(), .list = list};
}

static void add(struct pass *p, tg_op launch)
{
    if (p->list)
        p->list[p->listed++] = launch;
    else
        p->chain = tg_then(p->chain, launch);
    while (p->view_count > 0)
        tg_release(p->views[--p->view_count]);
}

static int layer_count(const struct pass *p)
{
    return p->list ? 1 : p->config->layers;
}

static tg_tensor view(struct pass *p, tg_tensor tensor)
{
    return p->views[p->view_count++] = tensor;
}

static tg_tensor reshaped(struct pass *p, tg_tensor tensor, tg_shape shape)
{
    return view(p, tg_reshape(tensor, shape));
}

static tg_tensor sliced(struct pass *p, tg_tensor tensor, int axis, int64_t start, int64_t count)
{
    return view(p, tg_slice(tensor, axis, start, start + count));
}

// Tiles.

struct tiles {
    int rows, columns, depth, warps;
};

static struct tiles tuned(const char *name, struct tiles tiles)
{
    const char *text = getenv(name);
    if (text)
        sscanf(text, "%d,%d,%d,%d", &tiles.rows, &tiles.columns, &tiles.depth, &tiles.warps);
    return tiles;
}

static tg_op tiled(tg_op launch, struct tiles tiles)
{
    if (tiles.rows)
        launch = tg_generic(launch, "BM", tiles.rows);
    if (tiles.depth)
        launch = tg_generic(launch, "BK", tiles.depth);
    return tg_hint(tg_generic(launch, "BN", tiles.columns), "warps", tiles.warps);
}

static void add_vector_product(struct pass *p, tg_op launch, struct tiles tiles)
{
    add(p, tg_generic(tiled(launch, tiles), "SUMS", p->model->is_gpu ? tiles.depth : 1));
}

// For a vector times `matrices` matrices side by side, whose rows are `depth` long.
static struct tiles vector_tiles(const struct pass *p, int matrices, int depth)
{
    if (p->model->is_gpu)
        return tuned(matrices == 2 ? "QG" : "QP", (struct tiles){0, 4 / matrices, 512, 4});
    int steps = (depth - 1) / 4096 + 1; // even steps waste nothing on a ragged last one
    return (struct tiles){0, 32 / matrices, ((depth - 1) / (16 * steps) + 1) * 16, 0};
}

// These products have few rows, so programs take long steps to keep enough loads in flight.
static struct tiles residual_tiles(const struct pass *p, int depth)
{
    return p->model->is_gpu ? tuned("QR", (struct tiles){0, 2, 2048, 4})
                            : vector_tiles(p, 1, depth);
}

static struct tiles matrix_tiles(const struct pass *p, int matrices)
{
    if (!p->model->is_gpu)
        return (struct tiles){p->count <= 16 ? 16 : p->count <= FEW_TOKENS ? 64 : 128, 64, 192, 0};
    if (p->model->dtype == TG_F32)
        return (struct tiles){64, 64, 16, 4};
    if (p->count <= FEW_TOKENS)
        return tuned("QF", (struct tiles){64, 32, 128, 4});
    if (p->count <= SOME_TOKENS)
        return tuned("QS", (struct tiles){128, 128 / matrices, 64, 8});
    return (struct tiles){128, 256 / matrices, 64, 8};
}

static int power_of_two_above(int least, int value)
{
    while (least < value)
        least *= 2;
    return least;
}

// Decode.

static void add_logits(struct pass *p, tg_tensor stream)
{
    add_vector_product(p,
                       qwen_norm_project(tg_mut(p->state->logits), p->model->head, stream,
                                         p->model->norm, p->config->epsilon),
                       vector_tiles(p, 1, p->config->hidden));
}

static void add_decode_attention(struct pass *p, int index)
{
    const struct qwen_state *s = p->state;
    const struct qwen_layer *layer = &p->model->layers[index];
    int g = p->config->key_heads, r = p->config->heads / g, d = p->config->head_size;
    int span = qwen_span(p->model);
    tg_tensor heads = reshaped(p, s->one.qkv, TG_SHAPE(-1, d));
    tg_op launch = qwen_attend_span(
        tg_mut(s->caches[2 * index]), tg_mut(s->caches[2 * index + 1]), tg_mut(s->one.means),
        tg_mut(s->one.logs), reshaped(p, sliced(p, heads, 0, 0, g * r), TG_SHAPE(g, r, d)),
        sliced(p, heads, 0, g * r, g), sliced(p, heads, 0, g * (r + 1), g), layer->q_norm,
        layer->k_norm, s->angles, s->cursor, p->config->epsilon);
    launch = tg_generic(tg_generic(launch, "C", span), "NORM", p->config->is_qwen);
    add(p, tg_generic(launch, "ROWS", p->model->is_gpu ? power_of_two_above(16, r) : r));
    launch = qwen_merge_spans(tg_mut(reshaped(p, s->one.attended, TG_SHAPE(g, r, d))), s->one.means,
                              s->one.logs, s->cursor);
    add(p, tg_generic(launch, "C", span));
}

static void add_decode(struct pass *p)
{
    const struct qwen_state *s = p->state;
    const struct qwen_config *config = p->config;
    tg_tensor x = s->one.stream;
    add(p, qwen_embed_one(tg_mut(x), p->model->embedding, s->cursor));
    for (int index = 0; index < layer_count(p); index++) {
        const struct qwen_layer *l = &p->model->layers[index];
        add_vector_product(
            p, qwen_norm_project(tg_mut(s->one.qkv), l->qkv, x, l->attention_norm, config->epsilon),
            vector_tiles(p, 1, config->hidden));
        add_decode_attention(p, index);
        add_vector_product(p, qwen_project_add(tg_mut(x), l->out, s->one.attended),
                           residual_tiles(p, config->heads * config->head_size));
        add_vector_product(
            p, qwen_norm_gate(tg_mut(s->one.gated), l->gate_up, x, l->mlp_norm, config->epsilon),
            vector_tiles(p, 2, config->hidden));
        add_vector_product(p, qwen_project_add(tg_mut(x), l->down, s->one.gated),
                           residual_tiles(p, config->intermediate));
    }
    add_logits(p, x);
}

tg_op qwen_decode_op(const struct qwen_state *state)
{
    struct pass p = begin(state, NULL);
    add_decode(&p);
    return p.chain;
}

tg_op qwen_draw_op(const struct qwen_state *state)
{
    int depth = power_of_two_above(64, (state->model->config.vocabulary - 1) / SAMPLE_LANES + 1);
    tg_op launch = qwen_sample(tg_mut(state->cursor), state->logits, state->reals, state->integers);
    return tg_hint(tg_generic(launch, "DEPTH", depth), "warps", 16);
}

// Prefill.

// The chunk's rows of a buffer.
static tg_tensor rows(struct pass *p, tg_tensor buffer)
{
    return sliced(p, buffer, 0, 0, p->count);
}

// The same as [heads][M][the rest].
static tg_tensor by_head(struct pass *p, tg_tensor buffer, int heads)
{
    tg_tensor split = reshaped(p, rows(p, buffer), TG_SHAPE(p->count, heads, -1));
    return view(p, tg_permute(split, TG_SHAPE(1, 0, 2)));
}

static void add_norm(struct pass *p, tg_tensor weight)
{
    add(p, qwen_norm(tg_mut(rows(p, p->state->normed)), rows(p, p->state->stream), weight,
                     p->config->epsilon));
}

static void add_linear(struct pass *p, tg_tensor y, tg_tensor x, tg_tensor weight, bool adds)
{
    tg_op launch = qwen_linear(tg_mut(rows(p, y)), rows(p, x), weight);
    add(p, tiled(tg_generic(launch, "ADD", adds), matrix_tiles(p, 1)));
}

static void add_prefill_attention(struct pass *p, int index)
{
    const struct qwen_state *s = p->state;
    const struct qwen_layer *layer = &p->model->layers[index];
    int h = p->config->heads, g = p->config->key_heads, d = p->config->head_size;
    tg_tensor keys = s->caches[2 * index], values = s->caches[2 * index + 1];
    tg_op launch = qwen_rotate(
        tg_mut(sliced(p, keys, 1, p->position, p->count)),
        tg_mut(sliced(p, values, 1, p->position, p->count)),
        tg_mut(reshaped(p, by_head(p, s->queries, g), TG_SHAPE(g, p->count, h / g, d))),
        reshaped(p, rows(p, s->qkv), TG_SHAPE(p->count, -1, d)), layer->q_norm, layer->k_norm,
        sliced(p, s->angles, 0, p->position, p->count), p->config->epsilon);
    add(p, tg_generic(launch, "NORM", p->config->is_qwen));

    int length = p->position + p->count;
    bool is_wide = p->model->is_gpu && p->model->dtype != TG_F32 && d <= 128;
    launch = qwen_attend(tg_mut(by_head(p, s->attended, h)), by_head(p, s->queries, h),
                         sliced(p, keys, 1, 0, length), sliced(p, values, 1, 0, length));
    add(p, tiled(launch, is_wide ? (struct tiles){128, 128, 0, 8} : (struct tiles){32, 64, 0, 4}));
}

static void add_prefill(struct pass *p)
{
    const struct qwen_state *s = p->state;
    add(p, qwen_embed(tg_mut(rows(p, s->stream)), p->model->embedding, s->tokens));
    for (int index = 0; index < layer_count(p); index++) {
        const struct qwen_layer *l = &p->model->layers[index];
        add_norm(p, l->attention_norm);
        add_linear(p, s->qkv, s->normed, l->qkv, false);
        add_prefill_attention(p, index);
        add_linear(p, s->stream, s->attended, l->out, true);
        add_norm(p, l->mlp_norm);
        add(p, tiled(qwen_gate(tg_mut(rows(p, s->gated)), rows(p, s->normed), l->gate_up),
                     matrix_tiles(p, 2)));
        add_linear(p, s->stream, s->gated, l->down, true);
    }
    add_logits(p, view(p, tg_select(s->stream, 0, p->count - 1)));
}

tg_op qwen_prefill_op(const struct qwen_state *state, int position, int count)
{
    struct pass p = begin(state, NULL);
    p.position = position;
    p.count = count;
    add_prefill(&p);
    return p.chain;
}

int qwen_variants(const struct qwen_state *state, tg_op launches[QWEN_MAX_VARIANTS])
{
    static const int counts[] = {2, FEW_TOKENS + 1, SOME_TOKENS + 1};
    struct pass p = begin(state, launches);
    add_decode(&p);
    add(&p, qwen_draw_op(state));
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        p.count = counts[i];
        if (p.count <= state->capacity && p.count <= state->chunk)
            add_prefill(&p);
    }
    return p.listed;
}
