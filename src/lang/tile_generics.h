// A tile generic is an `int` with a default, that gives the length of a piece or a section, and
// of no section that starts at a literal.
#ifndef TEGULA_LANG_TILE_GENERICS_H
#define TEGULA_LANG_TILE_GENERICS_H

#include "lang/module.h"

// Gives the default of each tile generic that `generics` leaves GENERIC_UNSET, and 0 for the rest.
tg_status module_tile_generics(const struct module *module, const struct kernel *kernel,
                               const int64_t *generics, int64_t *defaults);

#endif
