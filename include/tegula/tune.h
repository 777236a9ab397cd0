// Finding the fastest generics and hints for a launch, and using them later.
// Any thread may call any of this, but timings are sound only on an otherwise idle device.
#ifndef TEGULA_TUNE_H
#define TEGULA_TUNE_H

#include <tegula/kernel.h>

#define TG_MAX_TUNABLES 16
#define TG_MAX_CANDIDATES 4096

// An `int` or `bool` generic, or else a hint, with the values to try.
typedef struct tg_tunable {
    const char *name;
    int count;
    const int64_t *values;
} tg_tunable;

typedef struct tg_setting {
    char name[32];
    int64_t value;
} tg_setting;

// A value for each tunable. It is a plain value, and needs no release.
typedef struct tg_choice {
    int count;
    tg_setting settings[TG_MAX_TUNABLES];
    double seconds; // that one launch took; 0 if it failed or is not timed yet
} tg_choice;

typedef struct tg_search_progress { // valid only during the call
    int done, total;                // of the candidates so far, this one included
    const tg_choice *choice;
    const char *error;   // why this candidate cannot run, or NULL
    bool was_remembered; // from an earlier search
} tg_search_progress;

// Starts zeroed. The candidates are all combinations of the tunables' values. With no tunables,
// the search derives them from the kernel, and moves from its defaults toward what is faster.
typedef struct tg_search {
    int tunable_count;
    const tg_tunable *tunables;
    double seconds; // about how long to run each candidate; 0 gives 0.02
    bool afresh;    // forgets what earlier searches found for this launch

    // Optional, and called on the calling thread. `accept` leaves a candidate out by returning
    // false. `progress` stops the search by returning false; tg_tune then gives TG_TIMEOUT.
    bool (*accept)(void *context, const tg_choice *choice);
    bool (*progress)(void *context, const tg_search_progress *progress);
    void *context;

    double budget; // for the whole search, in seconds; 0 gives 30 with no tunables, else no limit
    bool compare;  // passes over a candidate whose result differs; always, with no tunables
    bool nearby;   // shares the winner among shapes that round up to the same powers of two
    uint64_t spare[6];
} tg_search;

// Consumes the launch, times it with each candidate, and gives the fastest; `best` may be NULL.
// It runs on copies of what the kernel writes, so no tensor or module variable changes. A candidate
// that does not compile, or is refused, is passed over. Each timing is saved at once: a search that
// was cut short resumes, and one that ended runs nothing again.
TG_API tg_status tg_tune(tg_op launch, const tg_search *search, tg_choice *best);

// As tg_sync, and gives the time that the op took by its device's clock, without compiling or
// earlier work. As in a search, a GPU's cache is emptied first, which takes 192 MB of its memory.
TG_API tg_status tg_time(tg_op op, double *seconds);

// Both consume a launch and return it, changed.
TG_API tg_op tg_choose(tg_op launch, const tg_choice *choice);

// Applies the result of the latest search for this kernel, device, toolchain and shapes, in any
// process. With none, the launch stays as it is.
TG_API tg_op tg_tuned(tg_op launch);

// Consumes a launch, and returns it with the search's winner, which it also gives in `chosen`
// unless that is NULL. It searches only at the first such launch, and is then cheap. With no
// tunables, it takes the winner of any earlier search.
TG_API tg_op tg_autotune(tg_op launch, const tg_search *search, tg_choice *chosen);

#endif
