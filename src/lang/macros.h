// Macros: their definitions, and their expansion as C does it.
#ifndef TEGULA_LANG_MACROS_H
#define TEGULA_LANG_MACROS_H

#include "base/table.h"
#include "lang/lex.h"

enum { MAX_TOKENS = 1 << 21 };

struct tokens {
    int count;
    struct token *items;
};

struct macros {
    struct arena *arena;
    struct table by_name;
    size_t bytes; // with `steps`, all that has been expanded or copied
    int steps;
    int depth; // of expansions, and of includes
};

// `line` is what follows the name in the directive.
void macro_define(struct macros *macros, const struct token *name, struct tokens line);
void macro_undefine(struct macros *macros, const struct token *name);
bool macro_is_defined(const struct macros *macros, const struct token *name);

// Appends the expansion of `input`, inside which each macro's arguments must end.
void macro_expand(struct macros *macros, struct tokens input, struct tokens *output);

// The truth of what follows `#if` or `#elif`. In condition.c.
bool condition_holds(struct macros *macros, const struct token *directive, struct tokens line);

#endif
