// See engine.h. It joins the scheduler to the model, and keeps a step queued behind the one that it
// waits for.
#include "engine.h"

#include "lists.h"
#include "model/run.h"
#include "schedule/scheduler.h"
#include "weights/room.h"

#include <limits.h>
#include <stdlib.h>

enum { FEW_PAGES = 32 }; // are tried even where the weights leave no room by the usual rule
enum { GPU_SEQUENCES = 256, CPU_SEQUENCES = 16, MAX_PAGES = INT_MAX / QWEN_PAGE };

struct qwen_ticket {
    struct qwen_task task; // without its prompt
    struct qwen_job *job;
    int made;
};

// A step on the device, and where its results arrive.
struct flight {
    tg_future future;
    int32_t drawn[QWEN_MAX_SEQUENCES][CURSOR_FIELDS];
    int32_t ranked[QWEN_MAX_SEQUENCES][QWEN_RANKS];
    float logprobs[QWEN_MAX_SEQUENCES][QWEN_RANKS];
};

struct qwen_engine {
    struct qwen_limits limits;
    struct qwen_state *state;
    struct qwen_scheduler *scheduler;
    struct qwen_statistics statistics; // but for the scheduler's counts
    uint64_t started;                  // steps
    struct flight flights[QWEN_STEPS_IN_FLIGHT];
    struct qwen_drawing drawings[QWEN_MAX_SEQUENCES];
};

static int least(int64_t a, int64_t b)
{
    return (int)(a < b ? a : b);
}

// A GPU keeps a tenth of its memory for steps to work in. A CPU shares its memory with much else.
static int pages_that_fit(const struct qwen_model *model)
{
    tg_device_info device;
    tg_memory_info memory;
    if (tg_device_describe(model->device, &device) != TG_OK ||
        tg_device_memory(model->device, &memory) != TG_OK)
        return 1;
    double total = (double)device.memory_bytes, used = (double)memory.in_use;
    double room = model->is_gpu ? 0.9 * total - used : (total - used) / 8;
    double pages = room / (double)qwen_page_bytes(model);
    return pages < FEW_PAGES ? FEW_PAGES : least((int64_t)pages, MAX_PAGES);
}

// A CPU would be granted the memory, and its process killed once the cache had filled.
static bool check_room(const struct qwen_model *model, int tokens)
{
    tg_device_info device;
    size_t needed = (size_t)qwen_pages_for(tokens) * qwen_page_bytes(model);
    return qwen_succeeded(tg_device_describe(model->device, &device)) &&
           (qwen_may_fit(&device, needed) ||
            qwen_refuse_size(&device, "the cache is too large: it needs", needed));
}

static bool check_limits(const struct qwen_model *model, struct qwen_limits limits)
{
    if (limits.context && !qwen_check_context(model, limits.context))
        return false;
    if (limits.sequences < 0 || limits.sequences > QWEN_MAX_SEQUENCES)
        return QWEN_FAIL("1 to %d sequences can run at once, not %d", QWEN_MAX_SEQUENCES,
                         limits.sequences);
    if (limits.cache_tokens < 0 || limits.cache_tokens > MAX_PAGES * QWEN_PAGE)
        return QWEN_FAIL("the cache cannot hold %d tokens", limits.cache_tokens);
    if (limits.cache_tokens && limits.cache_tokens < limits.context)
        return QWEN_FAIL("a cache of %d tokens cannot hold a context of %d", limits.cache_tokens,
                         limits.context);
    return check_room(model, limits.cache_tokens ? limits.cache_tokens : limits.context);
}

// Other programs may hold some of the device's memory, so a cache of the default size shrinks until
// it fits.
static struct qwen_state *open_state(const struct qwen_model *model, struct qwen_limits limits)
{
    int context = limits.context ? limits.context : model->config.max_context;
    int runs = limits.sequences ? limits.sequences : model->is_gpu ? GPU_SEQUENCES : CPU_SEQUENCES;
    int tokens = qwen_usual_step(model) > 2 * runs ? qwen_usual_step(model) : 2 * runs;
    int pages = qwen_pages_for(limits.cache_tokens), fewest = pages;
    if (!limits.cache_tokens) {
        pages = least(pages_that_fit(model), (int64_t)runs * qwen_pages_for(context));
        fewest = limits.context ? qwen_pages_for(context) : 1;
    }
    for (;; pages -= pages / 4 + 1) {
        pages = pages > fewest ? pages : fewest;
        struct qwen_capacity capacity = {least(context, pages * QWEN_PAGE), pages, runs, tokens};
        struct qwen_state *state = qwen_state_open(model, capacity);
        if (state || pages == fewest)
            return state;
    }
}

struct qwen_engine *qwen_engine_open(const struct qwen_model *model, struct qwen_limits limits)
{
    struct qwen_engine *engine =
        check_limits(model, limits) ? qwen_allocate(1, sizeof *engine) : NULL;
    if (engine && (engine->state = open_state(model, limits)) && qwen_warm_up(engine->state) &&
        qwen_capture_steps(engine->state)) {
        struct qwen_capacity has = engine->state->capacity;
        engine->limits = (struct qwen_limits){has.context, has.runs, has.pages * QWEN_PAGE};
        engine->statistics.pages = has.pages;
        engine->scheduler = qwen_scheduler_open(has.pages, has.runs, has.tokens);
        if (engine->scheduler)
            return engine;
    }
    qwen_engine_close(engine);
    return NULL;
}

static void end_task(struct qwen_engine *engine, struct qwen_ticket *ticket, const char *error)
{
    int cached_tokens = qwen_job_cached_tokens(ticket->job);
    qwen_scheduler_remove(engine->scheduler, ticket->job);
    if (ticket->task.on_end)
        ticket->task.on_end(ticket->task.context, cached_tokens, error);
    free(ticket);
}

static void end_tasks(struct qwen_engine *engine, bool and_waiting, const char *error)
{
    for (void *ticket; (ticket = qwen_scheduler_first(engine->scheduler, and_waiting));)
        end_task(engine, ticket, error);
}

void qwen_engine_close(struct qwen_engine *engine)
{
    if (!engine)
        return;
    if (engine->scheduler)
        end_tasks(engine, true, NULL);
    for (int i = 0; i < QWEN_STEPS_IN_FLIGHT; i++)
        tg_release(engine->flights[i].future);
    qwen_scheduler_close(engine->scheduler);
    qwen_state_close(engine->state);
    free(engine);
}

struct qwen_limits qwen_engine_limits(const struct qwen_engine *engine)
{
    return engine->limits;
}

static struct qwen_drawing drawing_of(const struct qwen_task *task)
{
    return (struct qwen_drawing){task->sampling, task->filters, task->token_count,
                                 task->prompt_length,
                                 .alternatives = task->wants_logprobs ? task->alternatives : -1};
}

static bool check_task(const struct qwen_engine *engine, const struct qwen_task *task)
{
    struct qwen_drawing drawing = drawing_of(task);
    if (task->prompt_length < 1)
        return QWEN_FAIL("the prompt is empty: there is no token to go on from");
    if (task->prompt_length >= engine->limits.context)
        return QWEN_FAIL("the prompt has %d tokens, which leaves no room in a context of %d",
                         task->prompt_length, engine->limits.context);
    if (task->limit < 0 || !task->on_token)
        return QWEN_FAIL("a task needs an on_token, and a limit of 0 or more");
    if (task->alternatives < 0 || task->alternatives > QWEN_MAX_ALTERNATIVES)
        return QWEN_FAIL("a token can have 0 to %d alternatives, not %d", QWEN_MAX_ALTERNATIVES,
                         task->alternatives);
    return qwen_check_drawing(&drawing) &&
           qwen_check_tokens(engine->state->model, task->prompt, task->prompt_length);
}

struct qwen_ticket *qwen_engine_submit(struct qwen_engine *engine, const struct qwen_task *task)
{
    struct qwen_ticket *ticket = check_task(engine, task) ? qwen_allocate(1, sizeof *ticket) : NULL;
    if (!ticket)
        return NULL;
    int room = engine->limits.context - task->prompt_length;
    ticket->task = *task;
    ticket->task.prompt = NULL;
    ticket->task.limit = task->limit ? least(task->limit, room) : room;
    ticket->job = qwen_scheduler_add(engine->scheduler, task->prompt, task->prompt_length,
                                     ticket->task.limit, ticket);
    if (ticket->job)
        return ticket;
    free(ticket);
    return NULL;
}

void qwen_engine_cancel(struct qwen_engine *engine, struct qwen_ticket *ticket)
{
    end_task(engine, ticket, NULL);
}

static tg_op then_read(tg_op op, tg_tensor tensor, int rows, void *to, size_t row_size)
{
    tg_tensor start = tg_slice(tensor, 0, 0, rows);
    op = tg_then(op, tg_read(start, to, (size_t)rows * row_size));
    tg_release(start);
    return op;
}

struct departure {
    const struct qwen_step *step;
    const struct qwen_drawing *drawings;
    struct flight *flight;
    bool has_ranks;
};

static tg_op step_and_reads(struct qwen_state *state, const void *context)
{
    const struct departure *departure = context;
    struct flight *flight = departure->flight;
    int draws = departure->step->draw_count;
    tg_op op = qwen_step_op(state, departure->step, departure->drawings);
    if (draws == 0 || state->model->rank > 0)
        return op;
    op = then_read(op, state->drawn, draws, flight->drawn, sizeof *flight->drawn);
    if (!departure->has_ranks)
        return op;
    op = then_read(op, state->ranked, draws, flight->ranked, sizeof *flight->ranked);
    return then_read(op, state->logprobs, draws, flight->logprobs, sizeof *flight->logprobs);
}

static void start_step(struct qwen_engine *engine, const struct qwen_step *step)
{
    struct flight *flight = &engine->flights[engine->started++ % QWEN_STEPS_IN_FLIGHT];
    struct departure departure = {step, engine->drawings, flight, false};
    for (int i = 0; i < step->draw_count; i++) {
        const struct qwen_ticket *ticket = step->runs[i].owner;
        engine->drawings[i] = drawing_of(&ticket->task);
        departure.has_ranks |= ticket->task.wants_logprobs;
    }
    tg_release(flight->future);
    flight->future = qwen_start(engine->state, step_and_reads, &departure);
}

static struct qwen_choice choice_of(const struct qwen_engine *engine, const struct qwen_task *task,
                                    const struct flight *flight, int run)
{
    struct qwen_choice choice = {.token = flight->drawn[run][ROW_TOKEN]};
    if (!task->wants_logprobs)
        return choice;
    int vocabulary = engine->state->model->config.vocabulary;
    choice.logprob = flight->logprobs[run][0];
    choice.alternative_count =
        least(task->alternatives,
              task->token_count > 0 ? least(task->token_count, vocabulary) : vocabulary);
    for (int i = 0; i < choice.alternative_count; i++) {
        choice.alternatives[i] = flight->ranked[run][i + 1];
        choice.alternative_logprobs[i] = flight->logprobs[run][i + 1];
    }
    return choice;
}

static void deliver(struct qwen_engine *engine, struct qwen_ticket *ticket,
                    const struct flight *flight, int run)
{
    const struct qwen_task *task = &ticket->task;
    struct qwen_choice choice = choice_of(engine, task, flight, run);
    if (!qwen_check_drawn(engine->state->model, choice.token)) {
        end_task(engine, ticket, qwen_error());
        return;
    }
    if (ticket->made++ == 0) {
        engine->statistics.prompt_tokens += (uint64_t)task->prompt_length;
        engine->statistics.cached_tokens += (uint64_t)qwen_job_cached_tokens(ticket->job);
    }
    engine->statistics.generated_tokens++;
    qwen_scheduler_record(engine->scheduler, ticket->job, choice.token);
    if (!task->on_token(task->context, &choice) || ticket->made == task->limit)
        end_task(engine, ticket, NULL);
}

// Nothing in the cache can be trusted after a step has failed. A task that was preempted while it
// waited for a token of that step fails too.
static void fail_step(struct qwen_engine *engine, const struct qwen_step *step)
{
    char error[1024];
    snprintf(error, sizeof error, "%s", qwen_error());
    for (int i = 0; i < step->draw_count; i++)
        if (step->runs[i].owner)
            end_task(engine, step->runs[i].owner, error);
    end_tasks(engine, false, error);
    qwen_scheduler_forget(engine->scheduler);
}

bool qwen_engine_step(struct qwen_engine *engine)
{
    const struct qwen_step *step;
    while ((step = qwen_scheduler_plan(engine->scheduler)))
        start_step(engine, step);
    step = qwen_scheduler_oldest(engine->scheduler);
    if (!step)
        return false;
    const struct flight *flight =
        &engine->flights[engine->statistics.steps++ % QWEN_STEPS_IN_FLIGHT];
    if (!qwen_succeeded(tg_wait(flight->future)))
        fail_step(engine, step);
    for (int i = 0; i < step->draw_count; i++)
        if (step->runs[i].owner)
            deliver(engine, step->runs[i].owner, flight, i);
    qwen_scheduler_retire(engine->scheduler);
    return true;
}

struct qwen_statistics qwen_engine_statistics(const struct qwen_engine *engine)
{
    struct qwen_schedule_counts counts = qwen_scheduler_counts(engine->scheduler);
    struct qwen_statistics statistics = engine->statistics;
    statistics.running = counts.running;
    statistics.waiting = counts.waiting;
    statistics.free_pages = counts.free_pages;
    statistics.preemptions = counts.preemptions;
    return statistics;
}
