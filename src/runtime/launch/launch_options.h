// Modifiers of a launch that choose how it is compiled, for comparing one way with another.
//
// Like tg_generic, each consumes a launch and returns it, changed.
#ifndef TEGULA_RUNTIME_LAUNCH_OPTIONS_H
#define TEGULA_RUNTIME_LAUNCH_OPTIONS_H

#include "ir/passes.h"

#include <tegula/kernel.h>

// Adds to the variant's flags: enum ir_options, VARIANT_UNOPTIMIZED or VARIANT_SANITIZED.
tg_op launch_with_flags(tg_op launch, uint32_t flags);

// Prepares the IR for these traits in place of the back end's own, so that a CPU can run what a GPU
// would be given.
tg_op launch_with_traits(tg_op launch, const struct ir_traits *traits);

#endif
