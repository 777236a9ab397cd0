// Failure is a tg_status plus a message for this thread, to which callers may add context.
#ifndef TEGULA_BASE_STATUS_H
#define TEGULA_BASE_STATUS_H

#include <stdarg.h>
#include <tegula/base.h>

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

// For what every launch runs through: the linker keeps it together, on few pages.
#define HOT __attribute__((hot))

// Returns from the calling function if `call` fails.
#define TRY(call)                 \
    do {                          \
        tg_status tried = (call); \
        if (tried != TG_OK)       \
            return tried;         \
    } while (0)

enum { STATUS_MESSAGE_SIZE = 4096 }; // longer messages are cut; none of these allocates

// Sets the message. The arguments may include tg_error(). Being cold, it keeps failure paths out of
// the code that a launch runs through.
__attribute__((cold)) void status_set(const char *format, ...) PRINTF_LIKE(1, 2);
void status_set_list(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

// Sets the message and gives `status`. A macro, so that analysers see which status it gives.
#define FAIL(status, ...) (status_set(__VA_ARGS__), (status))
#define FAIL_OUT_OF_MEMORY() FAIL(TG_OUT_OF_MEMORY, "out of host memory")

#endif
