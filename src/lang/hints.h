// Hints by name, as a kernel's attributes and a launch give them.
#ifndef TEGULA_LANG_HINTS_H
#define TEGULA_LANG_HINTS_H

#include "lang/module.h"

// Records a hint, such as "warps" or "sm_90::warps", checking its range. One for another
// architecture is checked and left out.
tg_status bind_hint(const char *name, int64_t value, int architecture, int32_t *hints);

struct hint_setting {
    int16_t hint;         // enum hint
    int16_t architecture; // 0 for all
    int32_t value;
};

// The checks of bind_hint alone, for when the architecture is not known yet.
tg_status bind_parse_hint(const char *name, int64_t value, struct hint_setting *setting);

#endif
