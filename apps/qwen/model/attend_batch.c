// The launches of a batch's attention, which is the library's but for the rotation.
#include "pass.h"

#include "model.tile.h"

#include <limits.h>
#include <math.h>

// Some rows of a buffer, as [M][G][R][D].
static tg_tensor by_group(struct qwen_pass *p, tg_tensor buffer, int first, int count)
{
    return reshaped(p, sliced(p, buffer, 0, first, count),
                    TG_SHAPE(count, p->config->key_heads, -1, p->config->head_size));
}

// The same as [H][M][D].
static tg_tensor by_head(struct qwen_pass *p, tg_tensor buffer, int first, int count)
{
    tg_tensor split =
        reshaped(p, sliced(p, buffer, 0, first, count), TG_SHAPE(count, p->config->heads, -1));
    return view(p, tg_permute(split, TG_SHAPE(1, 0, 2)));
}

static tg_tensor run_field(struct qwen_pass *p, int field, int first, int count)
{
    return selected(p, sliced(p, p->state->runs, 0, first, count), 1, field);
}

static int head_count(const struct qwen_pass *p)
{
    return p->config->heads + 2 * p->config->key_heads;
}

// Leaves the queries, and fills the step's part of the cache.
static void add_heads(struct qwen_pass *p, int index, int rows, tg_tensor qkv, int parts)
{
    const struct qwen_state *s = p->state;
    const struct qwen_layer *layer = &p->model->layers[index];
    tg_op launch = qwen_rotate(
        tg_mut(by_group(p, s->queries, 0, rows)), s->caches[2 * index], s->caches[2 * index + 1],
        start_of(p, qkv, TG_SHAPE(parts, rows, head_count(p), p->config->head_size)),
        as_row(p, layer->q_norm), as_row(p, layer->k_norm), s->angles, leading(p, s->rows, rows),
        p->config->epsilon, qwen_head_biases(p, layer));
    launch = tg_hint(launch, "warps", 1); // a program is small, and so needs no barrier
    qwen_pass_add(p, qwen_with_head_options(p, qwen_summing(launch, parts)));
}

static int keys_in_a_tile(const struct qwen_pass *p)
{
    return p->model->is_gpu && p->model->dtype == TG_F32 ? 16 : QWEN_PAGE;
}

static float score_scale(const struct qwen_pass *p)
{
    return 1 / sqrtf((float)p->config->head_size);
}

// As many as run at once, if that leaves half of them to even out the runs.
static int count_items(const struct qwen_state *s, int singles)
{
    return 2 * singles <= s->spare_items ? s->spare_items : singles + s->spare_items;
}

// Fused attention takes the new token apart from the others.
void qwen_add_plan(struct qwen_pass *p, struct qwen_batch batch)
{
    const struct qwen_state *s = p->state;
    int items = count_items(s, batch.singles);
    tg_tensor lengths = batch.attention == QWEN_BY_ITEMS
                            ? selected(p, leading(p, s->rows, batch.rows), 1, ROW_POSITION)
                            : run_field(p, RUN_LENGTH, 0, batch.singles);
    tg_op launch = paged_plan(tg_mut(leading(p, s->singles.items, items)),
                              tg_mut(leading(p, s->singles.ranges, items)), lengths, s->width,
                              QWEN_PAGE, INT_MAX, s->spare_items);
    qwen_pass_add(p, tg_generic(launch, "BN", keys_in_a_tile(p)));
}

// The means of the first items, as [W][G][R][D].
static tg_tensor means_by_item(struct qwen_pass *p, int items)
{
    const struct qwen_config *c = p->config;
    tg_tensor means = reshaped(p, p->state->singles.means,
                               TG_SHAPE(c->key_heads, c->heads / c->key_heads, -1, c->head_size));
    return leading(p, view(p, tg_permute(means, TG_SHAPE(2, 0, 1, 3))), items);
}

static tg_tensor logs_by_item(struct qwen_pass *p, int items)
{
    return leading(p, view(p, tg_permute(p->state->singles.logs, TG_SHAPE(2, 0, 1))), items);
}

static void add_single_attention(struct qwen_pass *p, int index, int singles)
{
    const struct qwen_state *s = p->state;
    int items = count_items(s, singles);
    tg_op launch = paged_parts(tg_mut(means_by_item(p, items)), tg_mut(logs_by_item(p, items)),
                               by_group(p, s->queries, 0, singles), s->caches[2 * index],
                               s->caches[2 * index + 1], leading(p, s->table, singles),
                               leading(p, s->singles.items, items), score_scale(p));
    if (!p->model->is_gpu)
        launch = tg_generic(tg_generic(launch, "FEW_ROWS", true), "BR",
                            p->config->heads / p->config->key_heads);
    qwen_pass_add(p, tg_generic(launch, "BN", keys_in_a_tile(p)));
    qwen_pass_add(p, paged_gather(tg_mut(by_group(p, s->attended, 0, singles)), s->singles.means,
                                  s->singles.logs, s->singles.ranges, leading(p, s->one.stream, 0),
                                  1));
}

void qwen_add_attention_by_items(struct qwen_pass *p, int index, int rows, tg_tensor qkv)
{
    const struct qwen_state *s = p->state;
    const struct qwen_layer *layer = &p->model->layers[index];
    tg_shape heads = TG_SHAPE(rows, head_count(p), p->config->head_size);
    int items = count_items(s, rows), share = p->config->heads / p->config->key_heads;
    tg_op launch = qwen_attend_items(
        tg_mut(means_by_item(p, items)), tg_mut(logs_by_item(p, items)), s->caches[2 * index],
        s->caches[2 * index + 1], leading(p, s->table, rows), leading(p, s->singles.items, items),
        start_of(p, qkv, heads), as_row(p, layer->q_norm), s->angles, leading(p, s->rows, rows),
        p->config->epsilon, qwen_head_biases(p, layer));
    launch =
        tg_generic(launch, "ROWS", p->model->is_gpu ? qwen_power_of_two_above(8, share) : share);
    launch = tg_generic(tg_generic(launch, "FEW_ROWS", !p->model->is_gpu), "BN", keys_in_a_tile(p));
    // The next kernel starts only once `qkv` is settled, and so rotates before it waits.
    qwen_pass_then(p, qwen_with_head_options(p, launch));
    launch = qwen_gather(tg_mut(by_group(p, s->attended, 0, rows)), s->caches[2 * index],
                         s->caches[2 * index + 1], s->singles.means, s->singles.logs,
                         s->singles.ranges, start_of(p, qkv, heads), as_row(p, layer->q_norm),
                         as_row(p, layer->k_norm), s->angles, leading(p, s->rows, rows),
                         p->config->epsilon, qwen_head_biases(p, layer));
    qwen_pass_add(p, qwen_with_head_options(p, launch));
}

static void add_chunk_attention(struct qwen_pass *p, int index, struct qwen_batch batch)
{
    const struct qwen_state *s = p->state;
    int first = batch.singles, rows = batch.rows - first, runs = batch.runs - first;
    bool is_wide = qwen_has_tensor_cores(p) && p->config->head_size <= 128;
    tg_op launch = paged_packed(
        tg_mut(by_head(p, s->attended, first, rows)), by_head(p, s->queries, first, rows),
        s->caches[2 * index], s->caches[2 * index + 1], sliced(p, s->table, 0, first, runs),
        run_field(p, RUN_LENGTH, first, runs), run_field(p, RUN_START, first, runs + 1),
        leading(p, s->one.stream, 0), INT_MAX, score_scale(p), 1);
    struct qwen_tiles tiles = {is_wide ? 128 : 32, is_wide ? 2 * QWEN_PAGE : QWEN_PAGE, 0,
                               is_wide ? 8 : 4, 0};
    qwen_pass_add(p, qwen_tiled(launch, tiles));
}

void qwen_add_unfused_attention(struct qwen_pass *p, int index, struct qwen_batch batch,
                                tg_tensor qkv, int parts)
{
    add_heads(p, index, batch.rows, qkv, parts);
    if (batch.singles > 0)
        add_single_attention(p, index, batch.singles);
    if (batch.singles < batch.runs)
        add_chunk_attention(p, index, batch);
}
