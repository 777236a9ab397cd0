// When code that was compiled for one variant can serve another.
#ifndef TEGULA_RUNTIME_CACHE_VARIANTS_H
#define TEGULA_RUNTIME_CACHE_VARIANTS_H

#include "lang/module.h"

// The class without its alignment to 4 or 8 bytes. A program never has to match that: a rebinding
// falls back on the coarse variant, and precompiling stores it too.
enum slot_class slot_class_coarse(enum slot_class class);
bool variant_coarsen(const struct kernel *kernel, struct variant *variant); // whether it changed

// Whether code that was compiled for `general` is right for every launch that selects `exact`.
bool variant_covers(const struct kernel *kernel, const struct variant *general,
                    const struct variant *exact);

// Refuses a launch for which it is not, with the parameter and what the code assumes of it.
tg_status variant_explain_uncovered(const struct kernel *kernel, const struct variant *general,
                                    const struct variant *exact);

#endif
