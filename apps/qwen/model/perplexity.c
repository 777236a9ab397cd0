// See perplexity.h. A step gives logits only for the last token of each run, so each token that is
// scored is a run of its own. They share their pages, and see each other there.
#include "perplexity.h"

#include "pass.h"
#include "run.h"

#include <math.h>
#include <stdlib.h>

enum { RUNS = 64, LEAST_CONTEXT = 4 };

struct scorer {
    struct qwen_state *state;
    const int32_t *tokens; // the chunk's
    int32_t *pages;
    double sum, squares;
    size_t count;
};

static struct qwen_run run_of(const struct scorer *s, int position, int count)
{
    return (struct qwen_run){s->tokens, s->pages, s->state->capacity.pages, position, count, NULL};
}

// Runs `count` tokens, and scores the one after each as if it had been drawn.
static bool score(struct scorer *s, int position, int count)
{
    struct qwen_run runs[RUNS];
    struct qwen_drawing drawings[RUNS] = {0};
    int32_t next[RUNS][CURSOR_FIELDS] = {0};
    float logprobs[RUNS][QWEN_RANKS];
    for (int i = 0; i < count; i++) {
        runs[i] = run_of(s, position + i, 1);
        next[i][ROW_TOKEN] = s->tokens[position + i + 1];
    }
    struct qwen_step step = {runs, count, count};
    if (!qwen_run(s->state, qwen_plain_step_op, &step))
        return false;
    struct qwen_pass p = qwen_pass_begin(s->state, NULL);
    qwen_pass_then(&p, qwen_inputs_op(s->state, &step, drawings));
    qwen_pass_then(&p, tg_write(s->state->drawn, next, sizeof next));
    qwen_add_ranks(&p, count);
    qwen_pass_then(&p, tg_read(s->state->logprobs, logprobs, sizeof logprobs));
    if (!qwen_succeeded(tg_sync(p.chain)))
        return false;
    for (int i = 0; i < count; i++, s->count++) {
        s->sum -= logprobs[i][0];
        s->squares += (double)logprobs[i][0] * logprobs[i][0];
    }
    return isfinite(s->sum) || qwen_check_drawn(s->state->model, NOT_FINITE);
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

static bool score_chunk(struct scorer *s)
{
    int context = s->state->capacity.context, half = context / 2, most = s->state->capacity.tokens;
    if (!qwen_check_tokens(s->state->model, s->tokens, context))
        return false;
    for (int position = 0; position < half; position += most) {
        struct qwen_run run = run_of(s, position, least(half - position, most));
        if (!qwen_run(s->state, qwen_plain_step_op, &(struct qwen_step){&run, 1, 0}))
            return false;
    }
    for (int position = half; position < context - 1; position += RUNS)
        if (!score(s, position, least(context - 1 - position, RUNS)))
            return false;
    return true;
}

bool qwen_perplexity(const struct qwen_model *model, struct qwen_tokens *tokens, int context,
                     int32_t beginning, struct qwen_perplexity *result)
{
    if (!qwen_check_context(model, context))
        return false;
    if (context < LEAST_CONTEXT)
        return QWEN_FAIL("a chunk needs %d tokens or more, not %d", LEAST_CONTEXT, context);
    if (tokens->count < (size_t)context)
        return QWEN_FAIL("the text has %zu tokens, too few for one chunk of %d", tokens->count,
                         context);
    int pages = qwen_pages_for(context);
    struct scorer s = {qwen_state_open(model, (struct qwen_capacity){context, pages, RUNS,
                                                                     qwen_usual_step(model)}),
                       .pages = qwen_allocate(pages, sizeof *s.pages)};
    bool ok = s.state && s.pages;
    for (int page = 0; ok && page < pages; page++)
        s.pages[page] = page;
    size_t chunks = tokens->count / (size_t)context;
    for (size_t i = 0; ok && i < chunks; i++) {
        int32_t *chunk = tokens->ids + i * (size_t)context;
        *chunk = beginning >= 0 ? beginning : *chunk;
        s.tokens = chunk;
        ok = score_chunk(&s);
    }
    double n = (double)s.count, mean = s.sum / n, variance = fmax(s.squares / n - mean * mean, 0);
    *result = (struct qwen_perplexity){exp(mean), exp(mean) * sqrt(variance / fmax(n - 1, 1)),
                                       s.count, chunks};
    qwen_state_close(s.state);
    free(s.pages);
    return ok;
}
