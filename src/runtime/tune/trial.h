// Timing launches without a trace: they run on copies of what they write. One thread uses a trial.
#ifndef TEGULA_RUNTIME_TUNE_TRIAL_H
#define TEGULA_RUNTIME_TUNE_TRIAL_H

#include "device/stamp.h"
#include "runtime/launch/launch.h"

enum { TRIAL_MAX_RUNS = 32 };

struct trial { // starts zeroed
    const struct node *original;
    struct tensor *copies[MAX_PARAMETERS]; // by access; NULL for what is only read
    bool has_expected;
    struct tensor *expected[MAX_PARAMETERS]; // NULL too for a result that varies from run to run
    tg_stream stream;
    tg_tensor l2_flush; // on a GPU
    struct stamp stamps[TRIAL_MAX_RUNS][2];
};

// The launch must outlive the trial. Close the trial even if this fails.
tg_status trial_open(struct trial *trial, const struct node *launch);
void trial_close(struct trial *trial);

// A new launch like the original, but on the copies.
tg_op trial_launch(const struct trial *trial);

// Runs a launch from trial_launch that many times, each on fresh copies, and gives each run's time.
tg_status trial_run(struct trial *trial, const struct node *launch, int runs, double *seconds);

// Fails with TG_CHECK_FAILED if the launch, which has just run, gave another result than the first
// one that was passed here.
tg_status trial_compare(struct trial *trial, const struct node *launch);

#endif
