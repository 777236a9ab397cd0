// See scheduler.h. Every running job is older than every waiting one, and only the youngest running
// job can be in the middle of its prompt. So a step's draws come first, and the oldest job always
// gets its pages.
//
// A page is published as soon as a step that fills it is planned: whatever shares it runs in that
// step or a later one, and each layer writes the cache before it reads it.
#include "scheduler.h"

#include "lists.h"
#include "pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct qwen_job {
    void *owner;
    TAILQ_ENTRY(qwen_job) link;
    bool is_running;
    int known;    // tokens that the host has
    int length;   // with those that steps in flight are drawing
    int end;      // the length at which it stops
    int computed; // tokens in the cache, once the steps in flight are done
    int cached;   // -1 until it first runs
    int page_count, published_count;
    uint64_t prefix; // of the published pages
    int32_t *pages;
    int32_t tokens[];
};

TAILQ_HEAD(jobs, qwen_job);

struct qwen_scheduler {
    struct qwen_pages *pages;
    int sequences, step_tokens;
    struct jobs running, waiting; // oldest first
    struct qwen_schedule_counts counts;
    uint64_t planned, retired;
    struct qwen_step steps[QWEN_STEPS_IN_FLIGHT];
    struct qwen_run runs[];
};

struct qwen_scheduler *qwen_scheduler_open(int pages, int sequences, int step_tokens)
{
    size_t runs = (size_t)QWEN_STEPS_IN_FLIGHT * (size_t)sequences;
    struct qwen_scheduler *s = qwen_allocate(1, sizeof *s + runs * sizeof *s->runs);
    if (!s || !(s->pages = qwen_pages_open(pages))) {
        free(s);
        return NULL;
    }
    s->sequences = sequences;
    s->step_tokens = step_tokens;
    TAILQ_INIT(&s->running);
    TAILQ_INIT(&s->waiting);
    for (int i = 0; i < QWEN_STEPS_IN_FLIGHT; i++)
        s->steps[i].runs = s->runs + i * sequences;
    return s;
}

static void free_jobs(struct jobs *jobs)
{
    for (struct qwen_job *job = TAILQ_FIRST(jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        free(job);
    }
}

void qwen_scheduler_close(struct qwen_scheduler *s)
{
    if (!s)
        return;
    free_jobs(&s->running);
    free_jobs(&s->waiting);
    qwen_pages_close(s->pages);
    free(s);
}

struct qwen_job *qwen_scheduler_add(struct qwen_scheduler *s, const int32_t *prompt, int length,
                                    int limit, void *owner)
{
    int end = length + limit;
    struct qwen_job *job =
        qwen_allocate(1, sizeof *job + (size_t)(end + qwen_pages_for(end)) * sizeof(int32_t));
    if (!job)
        return NULL;
    job->owner = owner;
    job->known = job->length = length;
    job->end = end;
    job->cached = -1;
    job->pages = job->tokens + end;
    memcpy(job->tokens, prompt, (size_t)length * sizeof *prompt);
    TAILQ_INSERT_TAIL(&s->waiting, job, link);
    s->counts.waiting++;
    return job;
}

// The last goes first, so that the start of a prefix stays in the cache longest.
static void release_pages(struct qwen_scheduler *s, struct qwen_job *job)
{
    while (job->page_count > 0)
        qwen_pages_release(s->pages, job->pages[--job->page_count]);
    job->computed = job->published_count = 0;
    job->prefix = 0;
}

static void unlist(struct qwen_scheduler *s, struct qwen_job *job)
{
    TAILQ_REMOVE(job->is_running ? &s->running : &s->waiting, job, link);
    --*(job->is_running ? &s->counts.running : &s->counts.waiting);
}

void qwen_scheduler_remove(struct qwen_scheduler *s, struct qwen_job *job)
{
    for (struct qwen_step *step = s->steps; step < s->steps + QWEN_STEPS_IN_FLIGHT; step++)
        for (int i = 0; i < step->run_count; i++)
            if (step->runs[i].tokens == job->tokens)
                step->runs[i] = (struct qwen_run){0};
    release_pages(s, job);
    unlist(s, job);
    free(job);
}

static void publish_full_pages(struct qwen_scheduler *s, struct qwen_job *job)
{
    int full = (job->computed < job->known ? job->computed : job->known) / QWEN_PAGE;
    for (; job->published_count < full; job->published_count++)
        qwen_pages_publish(s->pages, job->pages[job->published_count],
                           job->tokens + job->published_count * QWEN_PAGE, &job->prefix);
}

static void preempt(struct qwen_scheduler *s, struct qwen_job *job)
{
    release_pages(s, job);
    unlist(s, job);
    job->is_running = false;
    TAILQ_INSERT_HEAD(&s->waiting, job, link);
    s->counts.waiting++;
    s->counts.preemptions++;
}

// Gives false if the job itself had to give way.
static bool find_pages(struct qwen_scheduler *s, struct qwen_job *job)
{
    while (job->is_running && job->page_count < qwen_pages_for(job->length)) {
        if (qwen_pages_free(s->pages) > 0)
            job->pages[job->page_count++] = qwen_pages_take(s->pages);
        else
            preempt(s, TAILQ_LAST(&s->running, jobs));
    }
    return job->is_running;
}

// The last token always runs, to give logits, so its page is never a shared one.
static void share_prefix(struct qwen_scheduler *s, struct qwen_job *job)
{
    while (job->computed + QWEN_PAGE < job->known) {
        int32_t page = qwen_pages_share(s->pages, job->tokens + job->computed, &job->prefix);
        if (page < 0)
            break;
        job->pages[job->page_count++] = page;
        job->published_count++;
        job->computed += QWEN_PAGE;
    }
}

// A job starts only when its whole prompt has room.
static bool admit(struct qwen_scheduler *s, struct qwen_job *job)
{
    share_prefix(s, job);
    if (qwen_pages_for(job->length) - job->page_count > qwen_pages_free(s->pages)) {
        release_pages(s, job);
        return false;
    }
    if (job->cached < 0)
        job->cached = job->computed;
    unlist(s, job);
    job->is_running = true;
    TAILQ_INSERT_TAIL(&s->running, job, link);
    s->counts.running++;
    return find_pages(s, job);
}

// Gives the tokens that it added to the step, which are at most `room`.
static int add_run(struct qwen_scheduler *s, struct qwen_job *job, int room, struct qwen_step *step)
{
    int count = job->length - job->computed < room ? job->length - job->computed : room;
    step->runs[step->run_count++] = (struct qwen_run){job->tokens,   job->pages, job->page_count,
                                                      job->computed, count,      job->owner};
    job->computed += count;
    publish_full_pages(s, job);
    if (job->computed == job->length)
        job->tokens[job->length++] = qwen_pending_token(step->draw_count++);
    return count;
}

const struct qwen_step *qwen_scheduler_plan(struct qwen_scheduler *s)
{
    if (s->planned - s->retired == QWEN_STEPS_IN_FLIGHT)
        return NULL;
    struct qwen_step *step = &s->steps[s->planned % QWEN_STEPS_IN_FLIGHT];
    step->run_count = step->draw_count = 0;
    int room = s->step_tokens;
    uint64_t preemptions = s->counts.preemptions;
    struct qwen_job *job = TAILQ_FIRST(&s->running);
    for (; job && (job->length == job->end || find_pages(s, job)); job = TAILQ_NEXT(job, link))
        if (job->length < job->end)
            room -= add_run(s, job, room, step);
    // A job whose last token is still being drawn has nothing left to run.
    while (preemptions == s->counts.preemptions && room > 0 && s->counts.running < s->sequences &&
           (job = TAILQ_FIRST(&s->waiting)) && job->length < job->end && admit(s, job))
        room -= add_run(s, job, room, step);
    if (step->run_count == 0)
        return NULL;
    s->planned++;
    return step;
}

const struct qwen_step *qwen_scheduler_oldest(const struct qwen_scheduler *s)
{
    return s->retired < s->planned ? &s->steps[s->retired % QWEN_STEPS_IN_FLIGHT] : NULL;
}

void qwen_scheduler_record(struct qwen_scheduler *s, struct qwen_job *job, int32_t token)
{
    job->tokens[job->known++] = token;
    publish_full_pages(s, job);
}

void qwen_scheduler_retire(struct qwen_scheduler *s)
{
    s->retired++;
}

void qwen_scheduler_forget(struct qwen_scheduler *s)
{
    qwen_pages_forget(s->pages);
}

void *qwen_scheduler_first(const struct qwen_scheduler *s, bool or_waiting)
{
    const struct qwen_job *job = TAILQ_FIRST(&s->running);
    if (!job && or_waiting)
        job = TAILQ_FIRST(&s->waiting);
    return job ? job->owner : NULL;
}

int qwen_job_cached_tokens(const struct qwen_job *job)
{
    return job->cached < 0 ? 0 : job->cached;
}

struct qwen_schedule_counts qwen_scheduler_counts(const struct qwen_scheduler *s)
{
    struct qwen_schedule_counts counts = s->counts;
    counts.free_pages = qwen_pages_free(s->pages);
    return counts;
}
