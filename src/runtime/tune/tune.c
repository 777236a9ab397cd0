// The search. Candidates compile in parallel, a group at a time, and run while nothing compiles.
// The fastest few then run by turns, since a device's clock drifts during a long search.
#include "base/memory.h"
#include "runtime/cache/backend.h"
#include "runtime/launch/bind.h"
#include "runtime/tune/trial.h"
#include "runtime/tune/tuned.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define USUAL_SECONDS 0.02
#define SHORTEST_SECONDS 1e-9 // 0 stands for a failure
#define HOPELESS_RATIO 2.0    // a candidate this much slower than the best is not timed closely
#define FINALIST_RATIO 1.15

enum { MAX_COMBINATIONS = 1 << 20, GROUP = 32, FINALISTS = 4, FINAL_ROUNDS = 5, LEAST_RUNS = 3 };

struct candidate {
    int combination;
    bool is_known;
    double seconds; // 0 if it failed
};

struct tuner {
    const tg_search *search;
    struct node *launch;
    struct tuning_record record;
    struct trial trial;
    struct candidate *candidates;
    int count, done;
    struct digest space;
    double fastest;         // 0 until one has run
    struct outcome failure; // of the first candidate that failed
};

static tg_status check_tunable(const struct kernel *kernel, const tg_tunable *tunable)
{
    if (!tunable->name || strlen(tunable->name) >= sizeof(tg_setting){0}.name ||
        tunable->count < 1 || !tunable->values)
        return FAIL(TG_INVALID, "a tunable needs a name of under 32 bytes, and at least one value");
    bool is_generic = tuned_find_generic(kernel, tunable->name) != NULL;
    int64_t generics[MAX_GENERICS];
    struct hint_setting hint;
    if (!is_generic && bind_parse_hint(tunable->name, 0, &hint) != TG_OK)
        return FAIL(TG_INVALID, "%s: there is no generic '%s', and %s", kernel->name, tunable->name,
                    tg_error());
    for (int i = 0; i < tunable->count; i++) {
        int64_t value = tunable->values[i];
        TRY(is_generic ? bind_generic(kernel, tunable->name, false, value, generics)
                       : bind_parse_hint(tunable->name, value, &hint));
        for (int k = 0; k < i; k++)
            if (tunable->values[k] == value)
                return FAIL(TG_INVALID, "the tunable '%s' has the value %" PRId64 " twice",
                            tunable->name, value);
    }
    return TG_OK;
}

static tg_status count_combinations(const struct kernel *kernel, const tg_search *search,
                                    int *count)
{
    if (!search || !search->tunables || search->tunable_count < 1 ||
        search->tunable_count > TG_MAX_TUNABLES)
        return FAIL(TG_INVALID, "a search needs from 1 to %d tunables", TG_MAX_TUNABLES);
    if (!isfinite(search->seconds) || search->seconds < 0)
        return FAIL(TG_INVALID, "a search cannot give each candidate %g seconds", search->seconds);
    *count = 1;
    for (int i = 0; i < search->tunable_count; i++) {
        const tg_tunable *tunable = &search->tunables[i];
        if (tunable->count > TG_MAX_CANDIDATES || tunable->count > MAX_COMBINATIONS / *count)
            return FAIL(TG_INVALID,
                        "a search takes up to %d values of a tunable, and 2^20 "
                        "combinations",
                        TG_MAX_CANDIDATES);
        TRY(check_tunable(kernel, tunable));
        for (int k = 0; k < i; k++)
            if (strcmp(search->tunables[k].name, tunable->name) == 0)
                return FAIL(TG_INVALID, "the tunable '%s' is given twice", tunable->name);
        *count *= tunable->count;
    }
    return TG_OK;
}

// The last tunable changes fastest.
static tg_choice choice_of(const tg_search *search, const struct candidate *candidate)
{
    tg_choice choice = {.count = search->tunable_count, .seconds = candidate->seconds};
    for (int i = choice.count - 1, rest = candidate->combination; i >= 0; i--) {
        const tg_tunable *tunable = &search->tunables[i];
        memcpy(choice.settings[i].name, tunable->name, strlen(tunable->name));
        choice.settings[i].value = tunable->values[rest % tunable->count];
        rest /= tunable->count;
    }
    return choice;
}

static tg_status list_candidates(struct tuner *tuner)
{
    const tg_search *search = tuner->search;
    int combinations;
    TRY(count_combinations(launch_kernel(tuner->launch), search, &combinations));
    tuner->candidates = memory_allocate(TG_MAX_CANDIDATES * sizeof *tuner->candidates);
    if (!tuner->candidates)
        return FAIL_OUT_OF_MEMORY();
    for (int i = 0; i < combinations; i++) {
        struct candidate candidate = {.combination = i};
        tg_choice choice = choice_of(search, &candidate);
        if (search->accept && !search->accept(search->context, &choice))
            continue;
        if (tuner->count == TG_MAX_CANDIDATES)
            return FAIL(TG_INVALID, "a search takes up to %d candidates", TG_MAX_CANDIDATES);
        tuner->candidates[tuner->count++] = candidate;
        struct digest own = digest_add_text((struct digest){0}, choice_text(&choice).text);
        tuner->space.low += own.low; // a sum, so that their order does not matter
        tuner->space.high += own.high;
    }
    return tuner->count > 0 ? TG_OK : FAIL(TG_INVALID, "the search accepts no candidate");
}

static tg_status report(struct tuner *tuner, const struct candidate *candidate, const char *error,
                        bool was_remembered)
{
    if (candidate->seconds > 0 && (tuner->fastest == 0 || candidate->seconds < tuner->fastest))
        tuner->fastest = candidate->seconds;
    const tg_search *search = tuner->search;
    tg_choice choice = choice_of(search, candidate);
    tg_search_progress progress = {++tuner->done, tuner->count, &choice, error, was_remembered};
    if (search->progress && !search->progress(search->context, &progress))
        return FAIL(TG_TIMEOUT, "the search was stopped after %d of %d candidates", tuner->done,
                    tuner->count);
    return TG_OK;
}

// If none of them ran, the failures are tried again, for the message that says why.
static tg_status recall_candidates(struct tuner *tuner)
{
    bool any_ran = false;
    for (int i = 0; i < tuner->count; i++) {
        struct candidate *candidate = &tuner->candidates[i];
        tg_choice choice = choice_of(tuner->search, candidate);
        candidate->is_known = tuning_record_find(&tuner->record, &choice);
        candidate->seconds = choice.seconds;
        any_ran |= choice.seconds > 0;
    }
    for (int i = 0; i < tuner->count; i++) {
        struct candidate *candidate = &tuner->candidates[i];
        candidate->is_known &= any_ran;
        if (candidate->is_known)
            TRY(report(tuner, candidate,
                       candidate->seconds > 0 ? NULL : "it failed in an earlier search", true));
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
    *seconds = fmax(fmin(times[0], times[1]), SHORTEST_SECONDS);
    if (tuner->fastest > 0 && *seconds > HOPELESS_RATIO * tuner->fastest)
        return TG_OK;
    return time_closely(tuner, launch, seconds);
}

// `outcome` is that of its compilation.
static tg_status try_candidate(struct tuner *tuner, struct candidate *candidate,
                               const struct node *launch, struct outcome *outcome)
{
    if (outcome->status == TG_OK)
        outcome_record(outcome, time_launch(tuner, launch, &candidate->seconds));
    tg_status status = outcome_status(outcome);
    if (status == TG_OUT_OF_MEMORY || status == TG_DEVICE_ERROR || status == TG_IO_ERROR)
        return status; // no fault of this candidate's, or one that the next would meet too
    if (status != TG_OK)
        candidate->seconds = 0;
    outcome_record(&tuner->failure, status);
    // Other data may pass a check, and another day may have an assembler.
    tg_choice choice = choice_of(tuner->search, candidate), earlier = choice;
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

static tg_status compile_group(struct tuner *tuner, struct group *group)
{
    if (!tuner->trial.original)
        TRY(trial_open(&tuner->trial, tuner->launch));
    for (int i = 0; i < group->count; i++) {
        tg_choice choice = choice_of(tuner->search, group->candidates[i]);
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
    for (int next = 0; tuner->done < tuner->count;) {
        struct group group = {0};
        for (; next < tuner->count && group.count < GROUP; next++)
            if (!tuner->candidates[next].is_known)
                group.candidates[group.count++] = &tuner->candidates[next];
        tg_status status = compile_group(tuner, &group);
        for (int i = 0; status == TG_OK && i < group.count; i++)
            status =
                try_candidate(tuner, group.candidates[i], group.launches[i], &group.outcomes[i]);
        TRY(end_group(&group, status));
    }
    if (tuner->fastest > 0)
        return TG_OK;
    tg_status status = outcome_status(&tuner->failure);
    return FAIL(status, "%s\nnone of the %d candidates can run; that was the first", tg_error(),
                tuner->count);
}

static int fastest_first(const void *a, const void *b)
{
    double first = ((const struct candidate *)a)->seconds;
    double second = ((const struct candidate *)b)->seconds;
    return first > 0 && second > 0 ? by_value(&first, &second) : by_value(&second, &first);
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

// Leaves the winner first among the candidates.
static tg_status choose_best(struct tuner *tuner)
{
    struct candidate *candidates = tuner->candidates;
    qsort(candidates, (size_t)tuner->count, sizeof *candidates, fastest_first);
    struct group group = {0};
    for (int i = 0; i < tuner->count && i < FINALISTS; i++)
        if (candidates[i].seconds > 0 && candidates[i].seconds <= FINALIST_RATIO * tuner->fastest)
            group.candidates[group.count++] = &candidates[i];
    if (group.count > 1)
        TRY(end_group(&group, run_finals(tuner, &group)));
    qsort(candidates, (size_t)group.count, sizeof *candidates, fastest_first);
    return TG_OK;
}

// Whether the record's winner was chosen from these same candidates; if so, it is put first.
static bool recall_best(struct tuner *tuner)
{
    const struct tuning_record *record = &tuner->record;
    if (!record->has_best || record->space.low != tuner->space.low ||
        record->space.high != tuner->space.high)
        return false;
    struct choice_text best = choice_text(&record->best);
    for (int i = 0; i < tuner->count; i++) {
        tg_choice choice = choice_of(tuner->search, &tuner->candidates[i]);
        if (strcmp(choice_text(&choice).text, best.text) == 0) {
            tuner->candidates[0] = tuner->candidates[i];
            tuner->candidates[0].seconds = record->best.seconds;
            return true;
        }
    }
    return false;
}

static tg_status tune(struct tuner *tuner, tg_op launch, tg_choice *best)
{
    struct digest key;
    TRY(tuned_take(launch, "tg_tune", &tuner->launch, &key));
    TRY(list_candidates(tuner));
    TRY(backend_check_choice(tuner->launch->device->info.architecture));
    TRY(tuning_record_open(&tuner->record, tuner->launch, key, tuner->search->afresh));
    TRY(recall_candidates(tuner));
    TRY(try_unknown(tuner));
    bool was_settled = recall_best(tuner);
    if (!was_settled)
        TRY(choose_best(tuner));
    *best = choice_of(tuner->search, &tuner->candidates[0]);
    tuner->record.best = *best;
    tuner->record.has_best = true;
    tuner->record.space = tuner->space;
    if (!was_settled)
        tuning_record_save(&tuner->record);
    tuned_remember(key, best);
    return TG_OK;
}

tg_status tg_tune(tg_op launch, const tg_search *search, tg_choice *best)
{
    struct tuner tuner = {.search = search};
    struct outcome outcome = {0}; // keeps the message while the rest is released
    tg_choice found;
    outcome_record(&outcome, tune(&tuner, launch, &found));
    trial_close(&tuner.trial);
    tuning_record_release(&tuner.record);
    node_release(tuner.launch);
    memory_free(tuner.candidates);
    outcome_clear(&tuner.failure);
    tg_status status = outcome_status(&outcome);
    outcome_clear(&outcome);
    if (status == TG_OK && best)
        *best = found;
    return status;
}
