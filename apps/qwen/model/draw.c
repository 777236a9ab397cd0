// The launches that turn logits into tokens, and the checks of their settings.
#include "pass.h"
#include "run.h"

#include "model.tile.h"

#include <math.h>

enum { MAX_LANES = 4096, LANES_OF_A_WARP = 256 };

static void add_passes(struct qwen_pass *p, tg_op launch)
{
    int vocabulary = p->config->vocabulary;
    int lanes =
        qwen_power_of_two_above(LANES_OF_A_WARP, vocabulary < MAX_LANES ? vocabulary : MAX_LANES);
    qwen_pass_add(p, tg_hint(tg_generic(launch, "LANES", lanes), "warps", lanes / LANES_OF_A_WARP));
}

void qwen_add_draws(struct qwen_pass *p, int count, bool has_penalties)
{
    const struct qwen_state *s = p->state;
    if (has_penalties) {
        tg_op launch = qwen_penalize(
            tg_mut(leading(p, s->scores, count)), tg_mut(leading(p, s->marks, count)),
            leading(p, s->logits, count), leading(p, s->runs, count), s->history, s->drawn);
        add_passes(p, launch);
    }
    int depth = qwen_power_of_two_above(64, (p->config->vocabulary - 1) / MAX_LANES + 1);
    tg_op launch = qwen_sample(tg_mut(leading(p, s->drawn, count)),
                               leading(p, has_penalties ? s->scores : s->logits, count),
                               leading(p, s->runs, count));
    add_passes(p, tg_generic(launch, "DEPTH", depth));
}

void qwen_add_ranks(struct qwen_pass *p, int count)
{
    const struct qwen_state *s = p->state;
    tg_op launch = qwen_rank(tg_mut(leading(p, s->logprobs, count)),
                             tg_mut(leading(p, s->ranked, count)), leading(p, s->logits, count),
                             leading(p, s->runs, count), leading(p, s->drawn, count));
    add_passes(p, launch);
}

bool qwen_check_drawing(const struct qwen_drawing *drawing)
{
    const struct qwen_sampling *sampling = &drawing->sampling;
    const struct qwen_filters *filters = &drawing->filters;
    if (!(sampling->temperature >= 0 && isfinite(sampling->temperature)))
        return QWEN_FAIL("the temperature must be 0 or more, not %g", sampling->temperature);
    if (!(sampling->top_p >= 0 && sampling->top_p <= 1))
        return QWEN_FAIL("top-p must be from 0 to 1, not %g", sampling->top_p);
    if (sampling->top_k < 0)
        return QWEN_FAIL("top-k must be 0 or more, not %d", sampling->top_k);
    if (!(filters->min_p >= 0 && filters->min_p <= 1))
        return QWEN_FAIL("min-p must be from 0 to 1, not %g", filters->min_p);
    if (!(filters->repetition_penalty >= 0 && isfinite(filters->repetition_penalty)))
        return QWEN_FAIL("the repetition penalty must be positive, not %g",
                         filters->repetition_penalty);
    return (isfinite(filters->presence_penalty) && isfinite(filters->frequency_penalty)) ||
           QWEN_FAIL("the presence and frequency penalties must be finite");
}

bool qwen_has_penalties(const struct qwen_filters *filters)
{
    return (filters->repetition_penalty != 0 && filters->repetition_penalty != 1) ||
           filters->presence_penalty != 0 || filters->frequency_penalty != 0;
}

bool qwen_check_drawn(const struct qwen_model *model, int32_t token)
{
    return token != NOT_FINITE ||
           QWEN_FAIL("the model's logits are not finite: %s",
                     model->dtype == TG_F16
                         ? "f16 may be too narrow for it, so try its weights in bf16"
                         : "its weights may be damaged");
}
