// The memory of one compilation, and its way out.
//
// Compiler code runs inside arena_try and holds nothing but arena memory. So it never tests for
// failure: running out of memory, or an error in the source, unwinds to arena_try and leaks
// nothing.
#ifndef TEGULA_BASE_ARENA_H
#define TEGULA_BASE_ARENA_H

#include "base/status.h"

#include <setjmp.h>

struct arena { // starts zeroed
    struct arena_block *blocks;
    char *free;
    size_t room;
    jmp_buf *escape;
    tg_status failure;
};

// Runs `job` in the default floating-point mode, so that literals and folding are the same for
// every caller. Returns the status that it unwound with, else TG_OK. Calls may nest.
tg_status arena_try(struct arena *arena, void (*job)(struct arena *, void *), void *context);
void arena_release(struct arena *arena);

// The rest may be called only inside arena_try.

_Noreturn void arena_unwind(struct arena *arena, tg_status status); // the message is set already
_Noreturn void arena_fail(struct arena *arena, tg_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

void *arena_allocate(struct arena *arena, size_t count, size_t size); // zeroed, aligned to 16
void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size);
char *arena_string(struct arena *arena, const char *text, size_t length);
char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

#define ARENA_NEW(arena, type, count) ((type *)arena_allocate((arena), (count), sizeof(type)))

// Appends to an array that starts as NULL with a count of 0, and grows only through this macro.
// `value` must not itself append to the same array.
#define ARENA_PUSH(arena, items, count, value)                                                     \
    ((items) = arena_grow((arena), (items), (count), sizeof *(items)), (items)[(count)] = (value), \
     (void)(count)++)
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size);

#endif
