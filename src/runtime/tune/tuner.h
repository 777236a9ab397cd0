// The state of one search. listed.c or explore.c proposes its candidates, and tune.c times them.
#ifndef TEGULA_RUNTIME_TUNE_TUNER_H
#define TEGULA_RUNTIME_TUNE_TUNER_H

#include "runtime/tune/footprint.h"
#include "runtime/tune/trial.h"
#include "runtime/tune/tuned.h"

struct candidate {
    int64_t values[TG_MAX_TUNABLES];
    bool is_known;       // it has been reported
    bool is_unconfirmed; // its time is remembered, and its result has yet to be compared
    bool is_expanded;    // its neighbours have been proposed
    double seconds;      // 0 if it failed
};

// What explore.c knows. The tunables are the tile generics, then the hints.
struct derived_space {
    int generic_count;
    int indices[TG_MAX_TUNABLES]; // among the kernel's generics, or the hints that may be tried
    struct variant variant;       // of the launch as given
    struct footprint footprint;   // of that
    int64_t longest_extent;
    int expansions;
};

struct tuner {
    const tg_search *search;
    struct node *launch;
    struct tuning_record record;
    struct trial trial;
    bool compares, is_nearby;
    double deadline; // by observe_clock
    int tunable_count;
    const char *names[TG_MAX_TUNABLES];
    struct candidate *candidates; // with room for TG_MAX_CANDIDATES
    int count, done;
    struct digest space;
    double fastest;         // 0 until one has run
    struct outcome failure; // of the first candidate that failed
    struct derived_space derived;
};

static inline bool search_is_derived(const tg_search *search)
{
    return search->tunable_count == 0;
}

tg_choice tuner_choice(const struct tuner *tuner, const struct candidate *candidate);

// Checks the search's lists, and makes a candidate of each combination that it accepts.
tg_status listed_propose(struct tuner *tuner);

// Derives the tunables from the kernel, and proposes the launch as given.
tg_status explore_begin(struct tuner *tuner);

// Proposes the neighbours of the most promising candidate; nothing, if no candidate is.
tg_status explore_propose(struct tuner *tuner);

// Searches for a launch that has a device. `key` is its own, from tuned_take.
tg_status tuner_search(struct node *launch, struct digest key, const tg_search *search,
                       tg_choice *best);

#endif
