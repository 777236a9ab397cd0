// The search. Candidates compile in parallel, a group at a time, and run while nothing compiles.
// The fastest few then run by turns, since a device's clock drifts during a long search.
#include "base/memory.h"
#include "runtime/cache/backend.h"
#include "runtime/trace/observe.h"
#include "runtime/tune/tuner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_SECONDS 0.02
#define USUAL_BUDGET 30.0
#define SHORTEST_SECONDS 1e-9 // 0 stands for a failure
#define HOPELESS_RATIO 2.0    // a candidate this much slower than the best is not timed closely
#define FINALIST_RATIO 1.15

enum { GROUP = 32, FINALISTS = 4, FINAL_ROUNDS = 5, LEAST_RUNS = 3 };

// A derived hint of 0 is left out, so that searches of other spaces share the timing. A record has
// no way to write a choice of nothing.
tg_choice tuner_choice(const struct tuner *tuner, const struct candidate *candidate)
{
    tg_choice choice = {.seconds = candidate->seconds};
    for (int i = 0; i < tuner->tunable_count; i++) {
        if (candidate->values[i] == 0 && search_is_derived(tuner->search))
            continue;
        memcpy(choice.settings[choice.count].name, tuner->names[i], strlen(tuner->names[i]));
        choice.settings[choice.count++].value = candidate->values[i];
    }
    if (choice.count == 0) {
        const char *hint = tuner->tunable_count > 0 ? tuner->names[0] : "latency";
        memcpy(choice.settings[choice.count++].name, hint, strlen(hint));
    }
    return choice;
}

// The search goes on past its budget until it has a winner.
static bool has_time(const struct tuner *tuner)
{
    return tuner->fastest == 0 || observe_clock() < tuner->deadline;
}

static tg_status report(struct tuner *tuner, struct candidate *candidate, const char *error,
                        bool was_remembered)
{
    candidate->is_known = true;
    if (candidate->seconds > 0 && (tuner->fastest == 0 || candidate->seconds < tuner->fastest))
        tuner->fastest = candidate->seconds;
    const tg_search *search = tuner->search;
    tg_choice choice = tuner_choice(tuner, candidate);
    tg_search_progress progress = {++tuner->done, tuner->count, &choice, error, was_remembered};
    if (search->progress && !search->progress(search->context, &progress))
        return FAIL(TG_TIMEOUT, "the search was stopped after %d of %d candidates", tuner->done,
                    tuner->count);
    return TG_OK;
}

// The candidate's time, or -1 if the record has none. The times in a record for nearby shapes are
// each of whichever shape met it, so they cannot be compared.
static double recall_seconds(const struct tuner *tuner, const struct candidate *candidate)
{
    tg_choice choice = tuner_choice(tuner, candidate);
    bool is_usable = !candidate->is_known && !tuner->is_nearby;
    return is_usable && tuning_record_find(&tuner->record, &choice) ? choice.seconds : -1;
}

// If none has run, the failures are tried again, for the message that says why.
static tg_status recall_candidates(struct tuner *tuner)
{
    bool any_ran = tuner->fastest > 0;
    for (int i = 0; i < tuner->count && !any_ran; i++)
        any_ran = recall_seconds(tuner, &tuner->candidates[i]) > 0;
    for (int i = 0; i < tuner->count && any_ran; i++) {
        struct candidate *candidate = &tuner->candidates[i];
        double seconds = recall_seconds(tuner, candidate);
        if (seconds < 0)
            continue;
        candidate->seconds = seconds;
        candidate->is_unconfirmed = tuner->compares;
        TRY(report(tuner, candidate, seconds > 0 ? NULL : "it failed in an earlier search", true));
    }
    return TG_OK;
}

static int by_value(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, by_value);
    return fmax(values[count / 2], SHORTEST_SECONDS);
}

// `*seconds` comes in as an estimate.
static tg_status time_closely(struct tuner *tuner, const struct node *launch, double *seconds)
{
    double budget = tuner->search->seconds > 0 ? tuner->search->seconds : USUAL_SECONDS;
    int runs = (int)fmin(fmax(budget / *seconds, LEAST_RUNS), TRIAL_MAX_RUNS);
    double times[TRIAL_MAX_RUNS];
    TRY(trial_run(&tuner->trial, launch, runs, times));
    *seconds = median(times, runs);
    return TG_OK;
}

static tg_status time_launch(struct tuner *tuner, const struct node *launch, double *seconds)
{
    double times[2]; // the first run also pays for loading the code
    TRY(trial_run(&tuner->trial, launch, COUNT_OF(times), times));
    if (tuner->compares)
        TRY(trial_compare(&tuner->trial, launch));
    *seconds = fmax(fmin(times[0], times[1]), SHORTEST_SECONDS);
    if (tuner->fastest > 0 && *seconds > HOPELESS_RATIO * tuner->fastest)
        return TG_OK;
    return time_closely(tuner, launch, seconds);
}

// No fault of a candidate's, or one that the next would meet too.
static bool ends_search(tg_status status)
{
    return status == TG_OUT_OF_MEMORY || status == TG_DEVICE_ERROR || status == TG_IO_ERROR;
}

// `outcome` is that of its compilation.
static tg_status try_candidate(struct tuner *tuner, struct candidate *candidate,
                               const struct node *launch, struct outcome *outcome)
{
    if (outcome->status == TG_OK)
        outcome_record(outcome, time_launch(tuner, launch, &candidate->seconds));
    tg_status status = outcome_status(outcome);
    if (ends_search(status))
        return status;
    if (status != TG_OK)
        candidate->seconds = 0;
    outcome_record(&tuner->failure, status);
    // Other data may pass a check or a comparison, and another day may have an assembler.
    tg_choice choice = tuner_choice(tuner, candidate), earlier = choice;
    bool is_news = status == TG_OK || !tuning_record_find(&tuner->record, &earlier);
    if (is_news && status != TG_CHECK_FAILED && status != TG_UNAVAILABLE) {
        tuning_record_add(&tuner->record, &choice);
        tuning_record_save(&tuner->record);
    }
    const char *error = outcome->message ? outcome->message : "it failed";
    return report(tuner, candidate, status == TG_OK ? NULL : error, false);
}

struct group {
    int count;
    struct candidate *candidates[GROUP];
    struct node *launches[GROUP];
    struct outcome outcomes[GROUP];
};

// If the launch cannot run as given, the first candidate that runs gives the result to match.
static tg_status open_trial(struct tuner *tuner)
{
    TRY(trial_open(&tuner->trial, tuner->launch));
    if (!tuner->compares)
        return TG_OK;
    struct node *launch;
    double seconds;
    tg_status status = launch_take(trial_launch(&tuner->trial), "tg_tune", &launch);
    if (status == TG_OK)
        status = trial_run(&tuner->trial, launch, 1, &seconds);
    if (status == TG_OK)
        status = trial_compare(&tuner->trial, launch);
    node_release(launch);
    return ends_search(status) ? status : TG_OK;
}

static tg_status compile_group(struct tuner *tuner, struct group *group)
{
    if (!tuner->trial.original)
        TRY(open_trial(tuner));
    for (int i = 0; i < group->count; i++) {
        tg_choice choice = tuner_choice(tuner, group->candidates[i]);
        TRY(launch_take(tg_choose(trial_launch(&tuner->trial), &choice), "tg_tune",
                        &group->launches[i]));
    }
    launch_warm_up_each(group->launches, group->count, group->outcomes);
    return TG_OK;
}

static tg_status end_group(struct group *group, tg_status status)
{
    for (int i = 0; i < group->count; i++) {
        node_release(group->launches[i]);
        outcome_clear(&group->outcomes[i]);
    }
    return status;
}

static tg_status try_unknown(struct tuner *tuner)
{
    for (int next = 0; tuner->done < tuner->count && has_time(tuner);) {
        struct group group = {0};
        for (; next < tuner->count && group.count < GROUP; next++)
            if (!tuner->candidates[next].is_known)
                group.candidates[group.count++] = &tuner->candidates[next];
        tg_status status = compile_group(tuner, &group);
        for (int i = 0; status == TG_OK && i < group.count && has_time(tuner); i++)
            status =
                try_candidate(tuner, group.candidates[i], group.launches[i], &group.outcomes[i]);
        TRY(end_group(&group, status));
    }
    return TG_OK;
}

static int fastest_first(const void *a, const void *b)
{
    double first = ((const struct candidate *)a)->seconds;
    double second = ((const struct candidate *)b)->seconds;
    return first > 0 && second > 0 ? by_value(&first, &second) : by_value(&second, &first);
}

// Runs a candidate whose time was remembered, and drops it if its result is wrong.
static tg_status confirm(struct tuner *tuner, struct candidate *candidate)
{
    struct group group = {.count = 1, .candidates = {candidate}};
    double seconds;
    tg_status status = compile_group(tuner, &group);
    if (status == TG_OK)
        status = trial_run(&tuner->trial, group.launches[0], 1, &seconds);
    if (status == TG_OK)
        status = trial_compare(&tuner->trial, group.launches[0]);
    outcome_record(&tuner->failure, status);
    candidate->is_unconfirmed = false;
    if (status != TG_OK)
        candidate->seconds = 0;
    return end_group(&group, ends_search(status) ? status : TG_OK);
}

// Sorts the candidates, until those that may be finalists are all confirmed.
static tg_status confirm_fastest(struct tuner *tuner)
{
    struct candidate *candidates = tuner->candidates;
    qsort(candidates, (size_t)tuner->count, sizeof *candidates, fastest_first);
    for (int i = 0, right = 0; i < tuner->count && right < FINALISTS; i++) {
        if (candidates[i].is_unconfirmed && candidates[i].seconds > 0)
            TRY(confirm(tuner, &candidates[i]));
        right += candidates[i].seconds > 0;
    }
    qsort(candidates, (size_t)tuner->count, sizeof *candidates, fastest_first);
    tuner->fastest = candidates[0].seconds;
    return TG_OK;
}

static tg_status run_finals(struct tuner *tuner, struct group *group)
{
    double times[FINALISTS][FINAL_ROUNDS];
    TRY(compile_group(tuner, group));
    for (int round = 0; round < FINAL_ROUNDS; round++) {
        for (int turn = 0; turn < group->count; turn++) {
            int i = (turn + round) % group->count;
            times[i][round] = group->candidates[i]->seconds;
            TRY(outcome_status(&group->outcomes[i]));
            TRY(time_closely(tuner, group->launches[i], &times[i][round]));
        }
    }
    for (int i = 0; i < group->count; i++)
        group->candidates[i]->seconds = median(times[i], FINAL_ROUNDS);
    return TG_OK;
}

// Leaves the winner first among the candidates, which are sorted.
static tg_status choose_best(struct tuner *tuner)
{
    struct candidate *candidates = tuner->candidates;
    struct group group = {0};
    for (int i = 0; i < tuner->count && i < FINALISTS; i++)
        if (candidates[i].seconds > 0 && candidates[i].seconds <= FINALIST_RATIO * tuner->fastest)
            group.candidates[group.count++] = &candidates[i];
    if (group.count > 1)
        TRY(end_group(&group, run_finals(tuner, &group)));
    qsort(candidates, (size_t)group.count, sizeof *candidates, fastest_first);
    return TG_OK;
}

// Whether the record's winner was chosen from this same space. Listed tunables keep their order.
static bool recall_best(const struct tuner *tuner, tg_choice *best)
{
    const struct tuning_record *record = &tuner->record;
    if (!record->has_best || record->space.low != tuner->space.low ||
        record->space.high != tuner->space.high)
        return false;
    struct choice_text text = choice_text(&record->best);
    *best = record->best;
    for (int i = 0; i < tuner->count; i++) {
        *best = tuner_choice(tuner, &tuner->candidates[i]);
        best->seconds = record->best.seconds;
        if (strcmp(choice_text(best).text, text.text) == 0)
            return true;
    }
    return search_is_derived(tuner->search);
}

static tg_status run_search(struct tuner *tuner)
{
    bool is_derived = search_is_derived(tuner->search);
    if (is_derived)
        TRY(explore_begin(tuner));
    while (tuner->done < tuner->count && has_time(tuner)) {
        TRY(recall_candidates(tuner));
        TRY(try_unknown(tuner));
        if (is_derived && has_time(tuner))
            TRY(explore_propose(tuner));
    }
    TRY(confirm_fastest(tuner));
    if (tuner->fastest > 0)
        return TG_OK;
    tg_status status = outcome_status(&tuner->failure);
    return FAIL(status, "%s\nnone of the %d candidates can run; that was the first", tg_error(),
                tuner->count);
}

// A winner stands only for a search that could not have found another.
static tg_status define_space(struct tuner *tuner)
{
    const tg_search *search = tuner->search;
    bool is_derived = search_is_derived(search);
    double budget = search->budget > 0 ? search->budget : is_derived ? USUAL_BUDGET : INFINITY;
    tuner->deadline = observe_clock() + 1e6 * budget;
    tuner->compares = search->compare || is_derived;
    if (!is_derived)
        TRY(listed_propose(tuner));
    if (tuner->compares)
        tuner->space = digest_add_text(tuner->space, "compared");
    if (isfinite(budget))
        tuner->space = digest_add(tuner->space, &budget, sizeof budget);
    return TG_OK;
}

// A neighbour's winner may break a `requires` of this launch, which then has a record of its own.
static tg_status open_record(struct tuner *tuner, struct digest key)
{
    const tg_search *search = tuner->search;
    struct tuning_record *record = &tuner->record;
    if (search->nearby) {
        TRY(tuning_record_open(record, tuner->launch, tuned_nearby_key(tuner->launch),
                               search->afresh));
        tuner->is_nearby = !record->has_best || tuned_suits(tuner->launch, &record->best);
        if (tuner->is_nearby)
            return TG_OK;
        tuning_record_release(record);
        *record = (struct tuning_record){0};
    }
    return tuning_record_open(record, tuner->launch, key, search->afresh);
}

static tg_status tune(struct tuner *tuner, struct digest key, tg_choice *best)
{
    tuner->candidates = memory_allocate(TG_MAX_CANDIDATES * sizeof *tuner->candidates);
    if (!tuner->candidates)
        return FAIL_OUT_OF_MEMORY();
    TRY(define_space(tuner));
    TRY(backend_check_choice(tuner->launch->device->info.architecture));
    TRY(open_record(tuner, key));
    if (recall_best(tuner, best)) {
        TRY(recall_candidates(tuner));
    } else {
        TRY(run_search(tuner));
        TRY(choose_best(tuner));
        tuner->record.best = *best = tuner_choice(tuner, &tuner->candidates[0]);
        tuner->record.has_best = true;
        tuner->record.space = tuner->space;
        tuning_record_save(&tuner->record);
    }
    tuned_remember(key, best);
    return TG_OK;
}

tg_status tuner_search(struct node *launch, struct digest key, const tg_search *search,
                       tg_choice *best)
{
    struct tuner tuner = {.search = search, .launch = launch};
    struct outcome outcome = {0}; // keeps the message while the rest is released
    outcome_record(&outcome, tune(&tuner, key, best));
    trial_close(&tuner.trial);
    tuning_record_release(&tuner.record);
    memory_free(tuner.candidates);
    outcome_clear(&tuner.failure);
    tg_status status = outcome_status(&outcome);
    outcome_clear(&outcome);
    return status;
}
