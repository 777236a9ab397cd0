// When code that was compiled for one variant can serve another.
#ifndef TEGULA_RUNTIME_CACHE_VARIANTS_H
#define TEGULA_RUNTIME_CACHE_VARIANTS_H

#include "lang/module.h"

// Whether code that was compiled for `general` is right for every launch that selects `exact`.
bool variant_covers(const struct kernel *kernel, const struct variant *general,
                    const struct variant *exact);

// Refuses a launch for which it is not, with the parameter and what the code assumes of it.
tg_status variant_explain_uncovered(const struct kernel *kernel, const struct variant *general,
                                    const struct variant *exact);

#endif
