// The launches of attention for a few sequences that have one new token each.
#include "pass.h"

#include "model.tile.h"

int qwen_level(int position)
{
    int level = 0;
    while ((int64_t)QWEN_LEAST_REACH << level <= position)
        level++;
    return level;
}

// The start of a buffer, as [P][M][G] and then `heads` and `width`, where those are not 0. The
// parts are the new token, and then the pages that the level reaches.
static tg_tensor parts_in(struct qwen_pass *p, tg_tensor buffer, struct qwen_few few, int heads,
                          int width)
{
    int64_t reach = (int64_t)(QWEN_LEAST_REACH / QWEN_PAGE) << few.level;
    int most = qwen_pages_for(p->state->capacity.context), groups = p->config->key_heads;
    int64_t parts = 1 + (reach < most ? reach : most);
    return reshaped(p, leading(p, buffer, parts * few.rows),
                    width ? TG_SHAPE(parts, few.rows, groups, heads, width)
                          : TG_SHAPE(parts, few.rows, groups, heads));
}

static void add_parts(struct qwen_pass *p, int index, struct qwen_few few)
{
    const struct qwen_state *s = p->state;
    const struct qwen_layer *layer = &p->model->layers[index];
    int g = p->config->key_heads, r = p->config->heads / g, d = p->config->head_size;
    tg_op launch = qwen_attend(
        tg_mut(parts_in(p, s->few.means, few, r, d)), tg_mut(parts_in(p, s->few.logs, few, r, 0)),
        tg_mut(parts_in(p, s->few.fresh, few, 2, d)), s->caches[2 * index],
        s->caches[2 * index + 1], leading(p, s->table, few.rows),
        start_of(p, few.qkv, TG_SHAPE(few.rows, g * (r + 2), d)), as_row(p, layer->q_norm),
        as_row(p, layer->k_norm), s->angles, leading(p, few.cursors, few.rows), p->config->epsilon,
        qwen_head_biases(p, layer));
    launch = tg_generic(launch, "ROWS", p->model->is_gpu ? qwen_power_of_two_above(8, r) : r);
    launch = tg_generic(launch, "FEW_ROWS", !p->model->is_gpu);
    if (qwen_has_tensor_cores(p) && d <= 128)
        launch = tg_hint(tg_hint(launch, "warps", 4), "occupancy", few.rows > 1 ? 4 : 3);
    qwen_pass_add(p, qwen_with_head_options(p, launch));
}

static void add_merge(struct qwen_pass *p, int index, struct qwen_few few)
{
    const struct qwen_state *s = p->state;
    int g = p->config->key_heads, r = p->config->heads / g, d = p->config->head_size;
    tg_op launch = qwen_merge(
        tg_mut(start_of(p, few.attended, TG_SHAPE(few.rows, g, r, d))), s->caches[2 * index],
        s->caches[2 * index + 1], parts_in(p, s->few.means, few, r, d),
        parts_in(p, s->few.logs, few, r, 0), leading(p, s->few.fresh, few.rows),
        leading(p, s->table, few.rows), leading(p, few.cursors, few.rows));
    int tallest = p->model->is_gpu ? QWEN_TILED_LEVELS - 1 : 0;
    launch = tg_generic(launch, "B", 32 << (few.level < tallest ? few.level : tallest));
    qwen_pass_add(p, launch);
}

void qwen_add_attention(struct qwen_pass *p, int index, struct qwen_few few)
{
    add_parts(p, index, few);
    add_merge(p, index, few);
}
