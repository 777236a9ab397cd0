// Reaches a trial's launch by rebinding a graph that was captured with other arguments.
#ifndef TESTS_RANDOM_REBIND_H
#define TESTS_RANDOM_REBIND_H

#include "random/trial.h"

#include <tegula/tegula.h>

struct arguments {
    tg_tensor tensors[TENSOR_COUNT];
    int32_t s, t;
    double r;
};

struct rebinding {
    const struct trial *trial;
    tg_module module;
    const struct arguments *wanted;
    tg_op (*launch)(const void *context, const struct arguments *arguments);
    const void *context;

    tg_status status;     // of the launch: from rebinding, or else from the replay
    const char *accepted; // an unsafe rebinding that was not refused; or NULL
};

// False if a graph cannot lead to this launch, and then nothing has run.
bool run_by_rebinding(struct rebinding *rebinding);

#endif
