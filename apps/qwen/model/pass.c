// See pass.h.
#include "pass.h"

#include "model.tile.h"

struct qwen_pass qwen_pass_begin(const struct qwen_state *state, tg_op *list)
{
    const struct qwen_config *config = &state->model->config;
    return (struct qwen_pass){state,
                              state->model,
                              config,
                              0,
                              list ? 1 : config->layers,
                              .chain = list ? (tg_op){0} : tg_nothing(),
                              .list = list};
}

void qwen_pass_then(struct qwen_pass *p, tg_op op)
{
    if (p->list)
        p->list[p->listed++] = op;
    else
        p->chain = tg_then(p->chain, op);
    while (p->view_count > 0)
        tg_release(p->views[--p->view_count]);
}

// Unpacking codes is bound by arithmetic, so such kernels must not crowd onto a few processors.
void qwen_pass_add(struct qwen_pass *p, tg_op launch)
{
    bool is_dense = p->model->layers->gate_up.format == DENSE;
    qwen_pass_then(p, is_dense ? tg_trigger_early(launch) : launch);
}

tg_op qwen_formatted(tg_op launch, struct qwen_matrix weight)
{
    return tg_generic(launch, "FORMAT", weight.format);
}

tg_op qwen_summing(tg_op launch, int parts)
{
    return tg_generic(launch, "PARTS", parts > 1 ? QWEN_MAX_PARTS : parts);
}

tg_op qwen_tiled(tg_op launch, struct qwen_tiles tiles)
{
    if (tiles.rows)
        launch = tg_generic(launch, "BM", tiles.rows);
    if (tiles.depth)
        launch = tg_generic(launch, "BK", tiles.depth);
    // A step is too short for pairs of blocks to repay their start.
    launch = tg_hint(tg_generic(launch, "BN", tiles.columns), "cluster", 1);
    return tg_hint(tg_hint(launch, "warps", tiles.warps), "occupancy", tiles.occupancy);
}

int qwen_power_of_two_above(int least, int value)
{
    while (least < value)
        least *= 2;
    return least;
}

tg_tensor qwen_head_biases(struct qwen_pass *p, const struct qwen_layer *layer)
{
    return reshaped(p, p->config->has_biases ? layer->qkv_bias : layer->q_norm,
                    TG_SHAPE(-1, p->config->head_size));
}

tg_op qwen_with_head_options(const struct qwen_pass *p, tg_op launch)
{
    return tg_generic(tg_generic(launch, "NORM", p->config->is_qwen), "BIASED",
                      p->config->has_biases);
}

void qwen_add_all_reduce(struct qwen_pass *p, tg_tensor partial)
{
    if (p->model->team && !p->list)
        qwen_pass_then(p, qwen_all_reduce(p->model->team, p->model->rank, partial));
}

void qwen_add_embedding(struct qwen_pass *p, tg_tensor stream, tg_tensor cursors, int count)
{
    tg_op launch =
        qwen_embed(tg_mut(stream), p->model->embedding.data,
                   sliced(p, leading(p, cursors, count), 1, 0, CURSOR_FIELDS), p->state->drawn);
    // Its late trigger settles the cursors for all the layers.
    qwen_pass_then(p, qwen_formatted(launch, p->model->embedding));
}
