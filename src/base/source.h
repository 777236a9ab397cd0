// Source text, places in it, and errors that point at them.
#ifndef TEGULA_BASE_SOURCE_H
#define TEGULA_BASE_SOURCE_H

#include "base/arena.h"

struct source {
    const char *name;
    const char *text; // followed by a zero byte
    size_t size;
};

struct location {
    const struct source *source;
    uint32_t offset;
    uint32_t line, column;         // from 1; a column counts characters
    const struct location *caller; // where the enclosing function was inlined, or NULL
};

// Unwinds with TG_COMPILE_ERROR and `file:line:column: error: ...`, the line, a caret, the calls
// that led there, and `fix` unless it is NULL.
_Noreturn void source_error(struct arena *arena, const struct location *location, const char *fix,
                            const char *format, ...) PRINTF_LIKE(4, 5);

#endif
