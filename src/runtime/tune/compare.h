// Whether two runs of a kernel gave the same result, but for the order of their sums.
#ifndef TEGULA_RUNTIME_TUNE_COMPARE_H
#define TEGULA_RUNTIME_TUNE_COMPARE_H

#include "runtime/launch/launch.h"

// Counts the elements that differ between two tensors of one layout, which the launch wrote. It
// takes all that they span, so their gaps must be alike.
tg_status compare_results(const struct node *launch, const struct tensor *got,
                          const struct tensor *wanted, uint64_t *differences);

#endif
