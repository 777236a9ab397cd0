// A sequence that has a cache to itself, with its pages in order. Generation keeps the next step
// queued while the caller looks at the last token, so that the device never waits for the host.
#include "lists.h"
#include "run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_STEPS_IN_FLIGHT = 2 };

struct qwen_sequence {
    struct qwen_state *state;
    struct qwen_filters filters;
    bool has_logits; // those of the last token
    int length;
    int32_t *pages;
    int32_t tokens[];
};

static tg_op capture_first_graph(struct qwen_state *state, const void *context)
{
    (void)context;
    return tg_check(qwen_token_graph(state, 0, QWEN_DRAW)) == TG_OK ? tg_nothing()
                                                                    : tg_refuse(tg_error());
}

struct qwen_sequence *qwen_sequence_open(const struct qwen_model *model, int capacity)
{
    if (!qwen_check_context(model, capacity))
        return NULL;
    int pages = qwen_pages_for(capacity), step = qwen_usual_step(model);
    struct qwen_sequence *sequence =
        qwen_allocate(1, sizeof *sequence + (size_t)(capacity + pages) * sizeof(int32_t));
    if (!sequence)
        return NULL;
    sequence->filters = model->config.filters;
    sequence->pages = sequence->tokens + capacity;
    for (int page = 0; page < pages; page++)
        sequence->pages[page] = page;
    sequence->state = qwen_state_open(
        model, (struct qwen_capacity){capacity, pages, 1, capacity < step ? capacity : step});
    if (sequence->state && qwen_warm_up(sequence->state) &&
        qwen_run(sequence->state, capture_first_graph, NULL))
        return sequence;
    qwen_sequence_close(sequence);
    return NULL;
}

void qwen_sequence_close(struct qwen_sequence *sequence)
{
    if (sequence)
        qwen_state_close(sequence->state);
    free(sequence);
}

void qwen_sequence_set_filters(struct qwen_sequence *sequence, struct qwen_filters filters)
{
    sequence->filters = filters;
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

static struct qwen_run run_of(const struct qwen_sequence *sequence, int position, int count)
{
    return (struct qwen_run){sequence->tokens, sequence->pages, sequence->state->capacity.pages,
                             position,         count,           NULL};
}

// Runs the tokens from `position` up to `end`.
static bool run(struct qwen_sequence *sequence, int position, int end)
{
    sequence->has_logits = false;
    for (int most = sequence->state->capacity.tokens; position < end; position += most) {
        bool is_last = end - position <= most;
        struct qwen_run chunk = run_of(sequence, position, is_last ? end - position : most);
        struct qwen_step step = {&chunk, 1, is_last};
        if (!qwen_run(sequence->state, qwen_plain_step_op, &step))
            return false;
    }
    sequence->length = end;
    return sequence->has_logits = true;
}

bool qwen_sequence_append(struct qwen_sequence *sequence, const int32_t *tokens, int count)
{
    int capacity = sequence->state->capacity.context, length = sequence->length;
    if (count < 0 || count > capacity - length)
        return QWEN_FAIL("%d tokens do not fit in the context, which holds %d and has %d already",
                         count, capacity, length);
    if (!qwen_check_tokens(sequence->state->model, tokens, count))
        return false;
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
    const struct qwen_state *state = sequence->state;
    size_t count = (size_t)state->model->config.vocabulary;
    if (!ensure_logits(sequence) ||
        !qwen_succeeded(tg_sync(tg_read(state->logits, logits, count * sizeof *logits))))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!isfinite(logits[i]))
            return qwen_check_drawn(state->model, NOT_FINITE);
    return true;
}

struct draw {
    const struct qwen_sequence *sequence;
    const struct qwen_drawing *drawing;
    int position;
    int32_t *cursor; // gets the token
};

// The step that draws the token at a position, and runs it. The first tells the device where it
// stands, and after that only penalties need anything from the host.
static tg_op drawing_step(struct qwen_state *state, const void *context)
{
    const struct draw *draw = context;
    const struct qwen_drawing *drawing = draw->drawing;
    int position = draw->position;
    bool has_penalties = qwen_has_penalties(&drawing->filters);
    bool is_first = position == drawing->prompt_length;
    tg_op op = is_first ? tg_write(state->drawn, (int32_t[]){0, position - 1}, 2 * sizeof(int32_t))
                        : tg_nothing();
    if (is_first || has_penalties) {
        struct qwen_run last = run_of(draw->sequence, position - 1, 1);
        op = tg_then(op, qwen_inputs_op(state, &(struct qwen_step){&last, 1, 1}, drawing));
    }
    enum qwen_opening opening = has_penalties ? QWEN_PENALIZED_DRAW : QWEN_DRAW;
    op = tg_then(op, tg_replay(qwen_token_graph(state, position, opening)));
    if (state->model->rank > 0)
        return op;
    return tg_then(op, tg_read(state->drawn, draw->cursor, CURSOR_FIELDS * sizeof *draw->cursor));
}

bool qwen_sequence_generate(struct qwen_sequence *sequence,
                            const struct qwen_generation *generation)
{
    const struct qwen_state *state = sequence->state;
    const struct qwen_drawing drawing = {generation->sampling,    sequence->filters,
                                         generation->token_count, sequence->length,
                                         .alternatives = -1,      .is_chained = true};
    if (!qwen_check_drawing(&drawing) || !ensure_logits(sequence))
        return false;
    int room = state->capacity.context - sequence->length;
    int total = generation->limit < room ? generation->limit : room, started = 0, taken = 0;
    int depth = state->model->is_gpu ? MAX_STEPS_IN_FLIGHT : 1;
    tg_future steps[MAX_STEPS_IN_FLIGHT] = {0};
    int32_t cursors[MAX_STEPS_IN_FLIGHT][CURSOR_FIELDS];
    bool is_good = true;
    for (bool goes_on = true; goes_on && taken < total; taken++) {
        for (; started < total && started < taken + depth; started++) {
            struct draw draw = {sequence, &drawing, drawing.prompt_length + started,
                                cursors[started % depth]};
            sequence->tokens[draw.position] = qwen_pending_token(0);
            tg_release(steps[started % depth]);
            steps[started % depth] = qwen_start(sequence->state, drawing_step, &draw);
        }
        const int32_t *cursor = cursors[taken % depth];
        is_good = qwen_succeeded(tg_wait(steps[taken % depth])) &&
                  qwen_check_drawn(state->model, cursor[ROW_TOKEN]);
        if (!is_good)
            break;
        sequence->tokens[sequence->length++] = cursor[ROW_TOKEN];
        goes_on = generation->on_token(generation->context, cursor[ROW_TOKEN]);
    }
    // A step that ran ahead has replaced the logits; what it cached lies past the end.
    sequence->has_logits = started == taken;
    for (int i = 0; i < depth; i++)
        tg_release(steps[i]);
    return is_good;
}
