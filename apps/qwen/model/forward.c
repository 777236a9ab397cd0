// Lays out the launches of prefill and of decode, and chooses their tiles.
#include "forward.h"

#include "model.tile.h"

enum { MAX_VIEWS = 16, FEW_TOKENS = 64, SOME_TOKENS = 512, SAMPLE_LANES = 4096, CPU_DEPTH = 4096 };
enum { LONG_ROW = 8192 };

// Launches in the making.
struct pass {
    const struct qwen_state *state;
    const struct qwen_model *model;
    const struct qwen_config *config;
    int position, count; // of prefill's chunk
    int reach;           // the tokens of the cache that decode looks at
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

// Those for a GPU were the fastest of a search on an H100. 0 keeps the kernel's own choice.
struct tiles {
    int rows, columns, depth, warps, occupancy;
};

static tg_op tiled(tg_op launch, struct tiles tiles)
{
    if (tiles.rows)
        launch = tg_generic(launch, "BM", tiles.rows);
    if (tiles.depth)
        launch = tg_generic(launch, "BK", tiles.depth);
    // A chunk is too short for pairs of blocks to repay their start.
    launch = tg_hint(tg_generic(launch, "BN", tiles.columns), "cluster", 1);
    return tg_hint(tg_hint(launch, "warps", tiles.warps), "occupancy", tiles.occupancy);
}

// For a vector times a matrix whose rows are `depth` long.
static tg_op vector_tiled(const struct pass *p, tg_op launch, int depth, struct tiles on_gpu)
{
    if (p->model->is_gpu)
        return tiled(launch, on_gpu);
    int steps = (depth - 1) / CPU_DEPTH + 1; // even steps waste nothing on a ragged last one
    struct tiles tiles = {.columns = 32, .depth = ((depth - 1) / (16 * steps) + 1) * 16};
    return tg_generic(tiled(launch, tiles), "SUMS", 1);
}

// A thread reads 16 bytes of each row in each step, and the compiler starts all the steps at once.
static struct tiles row_tiles(int depth, int rows)
{
    int step = depth > LONG_ROW ? 4096 : depth % 2048 ? 1024 : 2048;
    return (struct tiles){0, depth > 2 * LONG_ROW ? 1 : rows, step, step / 256, 0};
}

// For a chunk times `matrices` matrices side by side.
static struct tiles matrix_tiles(const struct pass *p, int matrices)
{
    if (!p->model->is_gpu)
        return (struct tiles){p->count <= 32           ? 32
                              : p->count <= FEW_TOKENS ? 64
                                                       : 128,
                              64, 192, 0, 0};
    if (p->model->dtype == TG_F32)
        return (struct tiles){64, 64, 16, 4, 0};
    if (p->count <= FEW_TOKENS)
        return (struct tiles){64, 64 / matrices, 128, 4, 2};
    return (struct tiles){128, (p->count <= SOME_TOKENS ? 128 : 256) / matrices, 64, 8, 0};
}

static int power_of_two_above(int least, int value)
{
    while (least < value)
        least *= 2;
    return least;
}

// Decode.

static void add_norm_project(struct pass *p, tg_tensor y, tg_tensor weight, tg_tensor x,
                             tg_tensor norm)
{
    tg_op launch = qwen_norm_project(tg_mut(y), weight, x, norm, p->config->epsilon);
    add(p, vector_tiled(p, launch, p->config->hidden, row_tiles(p->config->hidden, 4)));
}

static void add_project_add(struct pass *p, tg_tensor weight, tg_tensor y, int depth)
{
    tg_op launch = qwen_project_add(tg_mut(p->state->one.stream), weight, y);
    add(p, vector_tiled(p, launch, depth, row_tiles(depth, depth >= LONG_ROW ? 2 : 4)));
}

static void add_logits(struct pass *p, tg_tensor stream)
{
    add_norm_project(p, p->state->logits, p->model->head, stream, p->model->norm);
}

static void add_decode_attention(struct pass *p, int index)
{
    const struct qwen_state *s = p->state;
    const struct qwen_layer *layer = &p->model->layers[index];
    int g = p->config->key_heads, r = p->config->heads / g, d = p->config->head_size;
    int span = qwen_span(p->model);
    tg_tensor heads = reshaped(p, s->one.qkv, TG_SHAPE(-1, d));
    tg_tensor means = sliced(p, s->one.means, 1, 0, (p->reach - 1) / span + 1);
    tg_tensor logs = sliced(p, s->one.logs, 1, 0, (p->reach - 1) / span + 1);
    tg_op launch = qwen_attend_span(
        tg_mut(sliced(p, s->caches[2 * index], 1, 0, p->reach)),
        tg_mut(sliced(p, s->caches[2 * index + 1], 1, 0, p->reach)), tg_mut(means), tg_mut(logs),
        reshaped(p, sliced(p, heads, 0, 0, g * r), TG_SHAPE(g, r, d)),
        sliced(p, heads, 0, g * r, g), sliced(p, heads, 0, g * (r + 1), g), layer->q_norm,
        layer->k_norm, sliced(p, s->angles, 0, 0, p->reach), s->cursor, p->config->epsilon);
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
        add_norm_project(p, s->one.qkv, l->qkv, x, l->attention_norm);
        add_decode_attention(p, index);
        add_project_add(p, l->out, s->one.attended, config->heads * config->head_size);
        tg_op gate =
            qwen_norm_gate(tg_mut(s->one.gated), l->gate_up, x, l->mlp_norm, config->epsilon);
        add(p, vector_tiled(p, gate, config->hidden, (struct tiles){0, 2, 2048, 8, 0}));
        add_project_add(p, l->down, s->one.gated, config->intermediate);
    }
    add_logits(p, x);
}

static int reach_of(const struct qwen_state *state, int level)
{
    int64_t reach = (int64_t)QWEN_LEAST_REACH << level;
    return reach < state->capacity ? (int)reach : state->capacity;
}

int qwen_level(const struct qwen_state *state, int position)
{
    int level = 0;
    while (reach_of(state, level) <= position)
        level++;
    return level;
}

tg_op qwen_decode_op(const struct qwen_state *state, int level)
{
    struct pass p = begin(state, NULL);
    p.reach = reach_of(state, level);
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
    add(p, tiled(launch,
                 is_wide ? (struct tiles){128, 128, 0, 8, 0} : (struct tiles){32, 64, 0, 4, 0}));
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
    p.reach = state->capacity;
    add_decode(&p);
    p.reach = reach_of(state, 0);
    add_decode_attention(&p, 0);
    add(&p, qwen_draw_op(state));
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        p.count = counts[i];
        if (p.count <= state->capacity && p.count <= state->chunk)
            add_prefill(&p);
    }
    return p.listed;
}
