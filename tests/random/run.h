// Runs one trial in several ways, and compares what they give.
#ifndef TESTS_RANDOM_RUN_H
#define TESTS_RANDOM_RUN_H

#include "random/trial.h"

#include <stdatomic.h>

// Elements of `near` may differ by this much, times the greater of 1 and the reference's magnitude.
// Every other result must have the same bits, or be a NaN in both.
#define NEAR_BOUND 0x1p-16

enum verdict {
    VERDICT_AGREED,       // every way ran, and gave the same
    VERDICT_CHECK_FAILED, // every way failed a check
    VERDICT_REJECTED,     // it did not compile: an index is known to be bad, or its signature acts
    VERDICT_FIRST_FAULT,
    VERDICT_NOT_COMPILED = VERDICT_FIRST_FAULT,
    VERDICT_ERROR,
    VERDICT_OTHER_STATUS,
    VERDICT_OTHER_RESULT,
    VERDICT_STRAY_WRITE,
    VERDICT_NOT_REFUSED,
};

struct run_options {
    bool uses_gpu;
    int architecture;     // unless 0, each kernel must also assemble for this GPU
    uint32_t backend;     // 0, or the variant's flag that forces a GPU's back end
    atomic_long *rebound; // counts the launches that were reached by rebinding
};

// For a fault, appends to `report` what went wrong. Any thread may call it.
enum verdict run_trial(const struct trial *trial, const char *source,
                       const struct run_options *options, struct buffer *report);

#endif
