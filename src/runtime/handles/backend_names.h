// Back ends by name. The one that is forced also settles the default device.
#ifndef TEGULA_RUNTIME_HANDLES_BACKEND_NAMES_H
#define TEGULA_RUNTIME_HANDLES_BACKEND_NAMES_H

#include "target/target.h"

const struct target *backend_named(const char *name); // NULL if there is no such back end

// Gives the back end that TEGULA_BACKEND names, or NULL if it is not set.
tg_status backend_forced(const struct target **target);

#endif
