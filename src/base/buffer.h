// A growing run of bytes or text. A failure to grow sticks, so one check at the end suffices.
#ifndef TEGULA_BASE_BUFFER_H
#define TEGULA_BASE_BUFFER_H

#include "base/arena.h"

struct buffer {  // starts zeroed, but for `arena`
    char *bytes; // NULL while nothing was appended; else a zero byte follows the contents
    size_t size, capacity;
    bool failed;
    struct arena *arena; // if set, the bytes live there, and failing to grow unwinds
};

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_byte(struct buffer *buffer, uint8_t byte);
void buffer_print(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
const char *buffer_text(const struct buffer *buffer); // "" while empty
tg_status buffer_status(const struct buffer *buffer);
void buffer_release(struct buffer *buffer);

#endif
