// Source text, places in it, and errors that point at them.
#ifndef TEGULA_BASE_SOURCE_H
#define TEGULA_BASE_SOURCE_H

#include "base/buffer.h"

struct source {
    const char *name;
    const char *text; // followed by a zero byte
    size_t size;
};

// One call or launch of a function, with the values that its generics have there.
struct instance {
    const char *name;
    const struct location *caller; // where it was inlined; NULL for a kernel
    int generic_count;
    struct instance_generic {
        const char *name;
        const char *word; // a type, `true` or `false`; or NULL, and it is the number
        int32_t number;
    } generics[];
};

struct location {
    const struct source *source;
    uint32_t offset;
    uint32_t line, column;           // from 1; a column counts characters
    const struct instance *instance; // of the enclosing function; NULL in a kernel with no generics
    const char *note;                // names the macro that put a token here; or NULL
};

static inline const struct location *location_caller(const struct location *location)
{
    return location->instance ? location->instance->caller : NULL;
}

// Appends the macro, the generics and the calls that led there, each as a new line that begins
// `note:`.
void source_write_notes(struct buffer *out, const struct location *location);

// Appends `file:line:column: severity: message`, the line, a caret, the notes, and `fix` unless it
// is NULL.
void source_write_message(struct buffer *out, const struct location *location, const char *severity,
                          const char *message, const char *fix);

// Unwinds with TG_COMPILE_ERROR and such a message.
_Noreturn void source_error(struct arena *arena, const struct location *location, const char *fix,
                            const char *format, ...) PRINTF_LIKE(4, 5);

#endif
