// See run.h.
#include "run.h"

#include "pass.h"

enum { GRAPH_GRAIN = 16, USUAL_PROCESSORS = 132 };

static bool is_captured(tg_graph graph)
{
    return graph.id && tg_check(graph) == TG_OK;
}

tg_graph qwen_token_graph(struct qwen_state *state, int position, enum qwen_opening opening)
{
    int level = qwen_level(position);
    tg_graph *graph = &state->token_graphs[level][opening];
    if (is_captured(*graph))
        return *graph;
    struct qwen_pass p = qwen_pass_begin(state, NULL);
    if (opening != QWEN_GIVEN_TOKEN)
        qwen_add_draws(&p, 1, opening == QWEN_PENALIZED_DRAW);
    qwen_add_token(&p, opening == QWEN_GIVEN_TOKEN ? state->rows : state->drawn, level);
    return *graph = tg_capture(p.chain);
}

// The level that reaches all of a step's runs, each of one token. It is negative if one run reads a
// page that another writes, since fused attention writes the cache last.
static int level_of(const struct qwen_step *step)
{
    int latest = 0;
    const struct qwen_run *end = step->runs + step->run_count;
    for (const struct qwen_run *run = step->runs; run < end; run++) {
        int page = run->position / QWEN_PAGE;
        for (const struct qwen_run *other = step->runs; other < end; other++)
            if (other != run && page < other->page_count && other->pages[page] == run->pages[page])
                return -1;
        latest = run->position > latest ? run->position : latest;
    }
    return qwen_level(latest);
}

static struct qwen_batch batch_of_singles(int rows, int level)
{
    struct qwen_batch batch = {rows, rows, rows, rows, QWEN_UNFUSED, 0};
    if (level < 0 || rows > QWEN_MOST_FUSED)
        return batch;
    bool are_few = level < QWEN_FEW_LEVELS && rows << level <= QWEN_FEW;
    batch.attention = are_few ? QWEN_BY_PAGES : QWEN_BY_ITEMS;
    batch.level = are_few ? level : 0;
    return batch;
}

// There are graphs for each power of two up to the grain, and then for each multiple of it.
static tg_graph batch_graph(struct qwen_state *state, int runs, int level)
{
    int rows = runs < GRAPH_GRAIN ? qwen_power_of_two_above(2, runs)
                                  : (runs + GRAPH_GRAIN - 1) / GRAPH_GRAIN * GRAPH_GRAIN;
    if (rows > state->capacity.runs)
        rows = state->capacity.runs;
    struct qwen_batch batch = batch_of_singles(rows, level);
    tg_graph *graph = &state->batch_graphs[rows][(int)batch.attention + batch.level];
    if (is_captured(*graph))
        return *graph;
    struct qwen_pass p = qwen_pass_begin(state, NULL);
    qwen_add_batch(&p, batch);
    return *graph = tg_capture(p.chain);
}

static tg_op capture_steps(struct qwen_state *state, const void *context)
{
    (void)context;
    tg_status status = TG_OK;
    for (int runs = 2; runs <= state->capacity.runs; runs++)
        for (int level = -1; status == TG_OK && level <= QWEN_FEW_LEVELS; level++)
            status = tg_check(batch_graph(state, runs, level));
    for (int page = 0; status == TG_OK && page < qwen_pages_for(state->capacity.context); page++)
        status = tg_check(qwen_token_graph(state, page * QWEN_PAGE, QWEN_GIVEN_TOKEN));
    return status == TG_OK ? tg_nothing() : tg_refuse(tg_error());
}

bool qwen_capture_steps(struct qwen_state *state)
{
    return qwen_run(state, capture_steps, NULL);
}

static void add_model(struct qwen_pass *p, struct qwen_state *state, const struct qwen_step *step)
{
    struct qwen_batch batch = {.runs = step->run_count, .draws = step->draw_count};
    for (int i = 0; i < step->run_count; i++) {
        batch.rows += step->runs[i].count;
        batch.singles += batch.rows == i + 1;
    }
    if (batch.rows == 1)
        qwen_pass_then(p,
                       tg_replay(qwen_token_graph(state, step->runs->position, QWEN_GIVEN_TOKEN)));
    else if (batch.rows == batch.runs)
        qwen_pass_then(p,
                       tg_replay(batch_graph(state, batch.runs,
                                             batch.runs <= QWEN_MOST_FUSED ? level_of(step) : -1)));
    else
        qwen_add_batch(p, batch);
}

tg_op qwen_step_op(struct qwen_state *state, const struct qwen_step *step,
                   const struct qwen_drawing *drawings)
{
    struct qwen_pass p = qwen_pass_begin(state, NULL);
    qwen_pass_then(&p, qwen_inputs_op(state, step, drawings));
    add_model(&p, state, step);
    int draws = drawings ? step->draw_count : 0;
    bool has_penalties = false, has_ranks = false;
    for (int i = 0; i < draws; i++) {
        has_penalties |= qwen_has_penalties(&drawings[i].filters);
        has_ranks |= drawings[i].alternatives >= 0;
    }
    if (draws > 0)
        qwen_add_draws(&p, draws, has_penalties);
    if (has_ranks)
        qwen_add_ranks(&p, draws);
    return p.chain;
}

tg_op qwen_plain_step_op(struct qwen_state *state, const void *step)
{
    return qwen_step_op(state, step, NULL);
}

struct start {
    struct qwen_state *first;
    qwen_op_maker *make;
    const void *context;
    tg_future future;
};

static bool start_share(void *context, int rank)
{
    struct start *start = context;
    struct qwen_state *state = start->first;
    while (state->model->rank != rank)
        state = state->next;
    tg_op op = start->make(state, start->context);
    return qwen_succeeded(rank > 0 ? tg_submit(op) : tg_check(start->future = tg_async(op)));
}

tg_future qwen_start(struct qwen_state *state, qwen_op_maker *make, const void *context)
{
    if (!state->model->team)
        return tg_async(make(state, context));
    struct start start = {state, make, context, {0}};
    if (qwen_team_run(state->model->team, start_share, &start))
        return start.future;
    tg_release(start.future);
    return tg_async(tg_refuse(qwen_error()));
}

bool qwen_run(struct qwen_state *state, qwen_op_maker *make, const void *context)
{
    if (!state->model->team)
        return qwen_succeeded(tg_sync(make(state, context)));
    tg_future future = qwen_start(state, make, context);
    bool is_done = qwen_succeeded(tg_wait(future));
    tg_release(future);
    return is_done;
}

// One launch of each variant that steps usually need for a layer; gives their count.
static int list_variants(const struct qwen_state *state, int layer,
                         tg_op launches[QWEN_MAX_VARIANTS])
{
    static const int counts[] = {3, 9, 17, 33, 65, 129, 257, 513, 1025};
    struct qwen_pass p = qwen_pass_begin(state, launches);
    p.first_layer = layer;
    p.end_layer = layer + 1;
    bool is_shared = state->capacity.runs > 1;
    for (int level = 0; level < QWEN_TILED_LEVELS; level++)
        qwen_add_token(&p, state->drawn, level);
    qwen_add_embedding(&p, leading(&p, state->stream, 1), state->rows, 1);
    qwen_add_draws(&p, 1, is_shared);
    if (is_shared) { // a tensor of one row makes a variant of its own
        qwen_add_ranks(&p, 1);
        qwen_add_draws(&p, 2, true);
        qwen_add_ranks(&p, 2);
        qwen_add_batch(&p, (struct qwen_batch){.rows = 4, .runs = 2, .draws = 1});
        for (int rows = 2; rows <= QWEN_MOST_FUSED && rows <= state->capacity.runs; rows *= 2)
            for (int level = 0; level <= (rows <= QWEN_FEW ? QWEN_FEW_LEVELS : 0); level++)
                qwen_add_batch(&p, batch_of_singles(rows, level));
    }
    for (size_t i = 0; i < sizeof counts / sizeof *counts && counts[i] <= state->capacity.tokens;
         i++) {
        qwen_add_batch(&p, (struct qwen_batch){.rows = counts[i], .runs = 1, .draws = 1});
        int runs = counts[i] - 1 < state->capacity.runs ? counts[i] - 1 : state->capacity.runs;
        if (is_shared) // an even count makes other variants of the experts' kernels
            qwen_add_batch(
                &p, (struct qwen_batch){counts[i] + 1, runs, runs - 1, runs, QWEN_UNFUSED, 0});
    }
    // The width of a tile depends on how many rows of tiles there are.
    int most = qwen_usual_step(state->model);
    for (int count = 385; count <= state->capacity.tokens && count <= most; count += 128)
        qwen_add_batch(&p, (struct qwen_batch){.rows = count, .runs = 1});
    return p.listed;
}

static bool has_new_formats(const struct qwen_model *model, int index)
{
    const struct qwen_layer *own = &model->layers[index];
    for (const struct qwen_layer *l = model->layers; l < own; l++)
        if (l->qkv.format == own->qkv.format && l->out.format == own->out.format &&
            l->gate_up.format == own->gate_up.format && l->down.format == own->down.format)
            return false;
    return true;
}

bool qwen_warm_up(const struct qwen_state *state)
{
    tg_op launches[QWEN_MAX_VARIANTS];
    for (int layer = 0; layer < state->model->config.layers; layer++)
        if (has_new_formats(state->model, layer) &&
            !qwen_succeeded(tg_warm_up(launches, list_variants(state, layer, launches))))
            return false;
    return !state->next || qwen_warm_up(state->next);
}

static bool leave_unfilled(void *dtype, struct qwen_model *model)
{
    model->dtype = *(tg_dtype *)dtype;
    return qwen_model_allocate(model);
}

bool qwen_precompile(const struct qwen_config *config, tg_dtype dtype, int architecture,
                     void (*write)(void *context, const void *bytes, size_t size), void *context)
{
    // One layer on the CPU, never filled or run, has tensors of every shape.
    struct qwen_config one_layer = *config;
    one_layer.layers = 1;
    one_layer.is_tied = true;
    tg_device before = tg_device_current();
    tg_device_use(tg_device_cpu(0));
    struct qwen_model *model = qwen_model_build(&one_layer, 0, leave_unfilled, &dtype);
    tg_device_use(before);
    if (!model)
        return false;
    model->is_gpu = true;
    model->processors = USUAL_PROCESSORS;
    struct qwen_capacity capacity = {QWEN_LEAST_REACH, 16, 128, qwen_usual_step(model)};
    struct qwen_state *state = qwen_state_open(model, capacity);
    tg_op launches[QWEN_MAX_VARIANTS];
    int count = state ? list_variants(state, 0, launches) : 0;
    bool is_done =
        state && qwen_succeeded(tg_precompile_to(launches, count, architecture, write, context));
    qwen_state_close(state);
    qwen_model_close(model);
    return is_done;
}
