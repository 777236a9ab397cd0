// A run of tokens, all of which are in the cache. Generation keeps the next step queued while the
// caller looks at the last token, so that the device never waits for the host.
#include "forward.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STEPS_IN_FLIGHT = 2 };

struct qwen_sequence {
    struct qwen_state *state;
    tg_graph graphs[QWEN_LEVELS][2]; // run the cursor's token; or draw a token, and run it
    bool is_captured[QWEN_LEVELS][2];
    bool has_logits; // those of the last token
    int length;
    int32_t tokens[];
};

// A graph that could not be captured carries its error to its replay.
static tg_graph graph_for(struct qwen_sequence *sequence, int position, bool draws)
{
    const struct qwen_state *state = sequence->state;
    int level = qwen_level(state, position);
    tg_graph *graph = &sequence->graphs[level][draws];
    if (!sequence->is_captured[level][draws]) {
        tg_release(*graph);
        *graph = tg_capture(
            tg_then(draws ? qwen_draw_op(state) : tg_nothing(), qwen_decode_op(state, level)));
        sequence->is_captured[level][draws] = tg_check(*graph) == TG_OK;
    }
    return *graph;
}

static bool prepare(struct qwen_sequence *sequence)
{
    tg_op launches[QWEN_MAX_VARIANTS];
    int count = qwen_variants(sequence->state, launches);
    return qwen_succeeded(tg_warm_up(launches, count)) &&
           qwen_succeeded(tg_check(graph_for(sequence, 0, true)));
}

struct qwen_sequence *qwen_sequence_open(const struct qwen_model *model, int capacity)
{
    if (capacity < 1 || capacity > model->config.max_context) {
        qwen_set_error("the context must hold 1 to %d tokens, not %d", model->config.max_context,
                       capacity);
        return NULL;
    }
    struct qwen_sequence *sequence =
        calloc(1, sizeof *sequence + (size_t)capacity * sizeof(int32_t));
    if (!sequence) {
        qwen_set_error("out of host memory");
        return NULL;
    }
    sequence->state = qwen_state_open(model, capacity);
    if (sequence->state && prepare(sequence))
        return sequence;
    qwen_sequence_close(sequence);
    return NULL;
}

void qwen_sequence_close(struct qwen_sequence *sequence)
{
    if (!sequence)
        return;
    for (int level = 0; level < QWEN_LEVELS; level++)
        for (int draws = 0; draws < 2; draws++)
            tg_release(sequence->graphs[level][draws]);
    qwen_state_close(sequence->state);
    free(sequence);
}

int qwen_sequence_length(const struct qwen_sequence *sequence)
{
    return sequence->length;
}

const int32_t *qwen_sequence_tokens(const struct qwen_sequence *sequence)
{
    return sequence->tokens;
}

void qwen_sequence_truncate(struct qwen_sequence *sequence, int length)
{
    if (length < sequence->length) {
        sequence->length = length < 0 ? 0 : length;
        sequence->has_logits = false;
    }
}

static tg_op place_cursor(const struct qwen_sequence *sequence, int position)
{
    const int32_t cursor[] = {sequence->tokens[position], position};
    return tg_write(sequence->state->cursor, cursor, sizeof cursor);
}

static tg_op run_chunk(struct qwen_sequence *sequence, int position, int count)
{
    if (count == 1)
        return tg_then(place_cursor(sequence, position),
                       tg_replay(graph_for(sequence, position, false)));
    tg_tensor tokens = tg_slice(sequence->state->tokens, 0, 0, count);
    tg_op write = tg_write(tokens, sequence->tokens + position, (size_t)count * sizeof(int32_t));
    tg_release(tokens);
    return tg_then(write, qwen_prefill_op(sequence->state, position, count));
}

// Runs the tokens from `position` up to `end`.
static bool run(struct qwen_sequence *sequence, int position, int end)
{
    sequence->has_logits = false;
    for (int chunk = sequence->state->chunk; position < end; position += chunk)
        if (!qwen_succeeded(tg_sync(
                run_chunk(sequence, position, end - position < chunk ? end - position : chunk))))
            return false;
    sequence->length = end;
    return sequence->has_logits = true;
}

bool qwen_sequence_append(struct qwen_sequence *sequence, const int32_t *tokens, int count)
{
    int capacity = sequence->state->capacity, length = sequence->length;
    int vocabulary = sequence->state->model->config.vocabulary;
    if (count < 0 || count > capacity - length)
        return QWEN_FAIL("%d tokens do not fit in the context, which holds %d and has %d already",
                         count, capacity, length);
    for (int i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= vocabulary)
            return QWEN_FAIL("token %d is outside the model's vocabulary of %d", tokens[i],
                             vocabulary);
    if (count == 0)
        return true;
    memmove(sequence->tokens + length, tokens, (size_t)count * sizeof *tokens);
    return run(sequence, length, length + count);
}

static bool ensure_logits(struct qwen_sequence *sequence)
{
    if (sequence->length == 0)
        return QWEN_FAIL("the sequence is empty: there is no token to go on from");
    return sequence->has_logits || run(sequence, sequence->length - 1, sequence->length);
}

bool qwen_sequence_logits(struct qwen_sequence *sequence, float *logits)
{
    size_t size = (size_t)sequence->state->model->config.vocabulary * sizeof *logits;
    return ensure_logits(sequence) &&
           qwen_succeeded(tg_sync(tg_read(sequence->state->logits, logits, size)));
}

static bool begin_generation(struct qwen_sequence *sequence,
                             const struct qwen_generation *generation)
{
    const struct qwen_state *state = sequence->state;
    const struct qwen_sampling *sampling = &generation->sampling;
    int vocabulary = state->model->config.vocabulary, count = generation->token_count;
    if (!(sampling->temperature >= 0 && isfinite(sampling->temperature)))
        return QWEN_FAIL("the temperature must be 0 or more, not %g", sampling->temperature);
    if (!(sampling->top_p >= 0 && sampling->top_p <= 1))
        return QWEN_FAIL("top-p must be from 0 to 1, not %g", sampling->top_p);
    if (sampling->top_k < 0)
        return QWEN_FAIL("top-k must be 0 or more, not %d", sampling->top_k);
    if (!ensure_logits(sequence))
        return false;
    const float reals[] = {isnormal(sampling->temperature) ? sampling->temperature : 0,
                           sampling->top_p};
    const int64_t integers[] = {sampling->top_k,
                                count > 0 && count < vocabulary ? count : vocabulary,
                                (int64_t)sampling->seed};
    tg_op settings = tg_then(tg_write(state->reals, reals, sizeof reals),
                             tg_write(state->integers, integers, sizeof integers));
    return qwen_succeeded(tg_sync(tg_then(settings, place_cursor(sequence, sequence->length - 1))));
}

bool qwen_sequence_generate(struct qwen_sequence *sequence,
                            const struct qwen_generation *generation)
{
    if (!begin_generation(sequence, generation))
        return false;
    const struct qwen_state *state = sequence->state;
    int room = state->capacity - sequence->length;
    int total = generation->limit < room ? generation->limit : room, started = 0, taken = 0;
    int depth = state->model->is_gpu ? MAX_STEPS_IN_FLIGHT : 1;
    tg_future steps[MAX_STEPS_IN_FLIGHT] = {0};
    int32_t cursors[MAX_STEPS_IN_FLIGHT][2];
    bool is_good = true;
    for (bool goes_on = true; goes_on && taken < total; taken++) {
        for (; started < total && started < taken + depth; started++) {
            tg_op read = tg_read(state->cursor, cursors[started % depth], sizeof *cursors);
            tg_release(steps[started % depth]);
            tg_graph step = graph_for(sequence, sequence->length - taken + started, true);
            steps[started % depth] = tg_async(tg_then(tg_replay(step), read));
        }
        is_good = qwen_succeeded(tg_wait(steps[taken % depth]));
        if (!is_good)
            break;
        int32_t token = sequence->tokens[sequence->length++] = cursors[taken % depth][0];
        goes_on = generation->on_token(generation->context, token);
    }
    // A step that ran ahead has replaced the logits; what it cached lies past the end.
    sequence->has_logits = started == taken;
    for (int i = 0; i < depth; i++)
        tg_release(steps[i]);
    return is_good;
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
    struct qwen_model *model = qwen_model_empty(&one_layer, dtype);
    tg_device_use(before);
    if (!model)
        return false;
    model->is_gpu = true;
    // An odd count of spans assumes the least about strides, so these variants serve any context.
    struct qwen_state *state = qwen_state_open(model, 33 * qwen_span(model) - 1);
    tg_op launches[QWEN_MAX_VARIANTS];
    int count = state ? qwen_variants(state, launches) : 0;
    bool is_done =
        state && qwen_succeeded(tg_precompile_to(launches, count, architecture, write, context));
    qwen_state_close(state);
    qwen_model_close(model);
    return is_done;
}
