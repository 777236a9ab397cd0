// Reads TEGULA_BACKEND.
#include "runtime/handles/backend_names.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

const struct target *backend_named(const char *name)
{
    static const struct target *const targets[] = {&cpu_target, &ptx_target, &tileir_target};
    for (int i = 0; name && i < COUNT_OF(targets); i++)
        if (strcmp(name, targets[i]->name) == 0)
            return targets[i];
    return NULL;
}

tg_status backend_forced(const struct target **target)
{
    const char *name = getenv("TEGULA_BACKEND");
    *target = backend_named(name);
    if (name && *name && !*target)
        return FAIL(TG_INVALID,
                    "there is no back end '%s': TEGULA_BACKEND may be cpu, ptx or tileir", name);
    return TG_OK;
}
