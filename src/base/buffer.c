// Buffers on the heap or in an arena. The capacity includes the closing zero byte.
#include "base/buffer.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

enum { FIRST_CAPACITY = 64 };

static bool fail(struct buffer *buffer)
{
    if (buffer->arena)
        arena_unwind(buffer->arena, FAIL_OUT_OF_MEMORY());
    buffer->failed = true;
    return false;
}

static bool make_room(struct buffer *buffer, size_t more)
{
    if (buffer->failed || more > PTRDIFF_MAX / 4)
        return fail(buffer);
    size_t needed = buffer->size + more + 1;
    if (needed <= buffer->capacity)
        return true;
    size_t capacity = buffer->capacity ? 2 * buffer->capacity : FIRST_CAPACITY;
    if (capacity < needed)
        capacity = needed;
    char *bytes = buffer->arena ? arena_allocate(buffer->arena, capacity, 1)
                                : memory_resize(buffer->bytes, capacity);
    if (!bytes)
        return fail(buffer);
    if (buffer->arena && buffer->size)
        memcpy(bytes, buffer->bytes, buffer->size);
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0 || !make_room(buffer, size))
        return;
    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    buffer->bytes[buffer->size] = 0;
}

void buffer_byte(struct buffer *buffer, uint8_t byte)
{
    buffer_append(buffer, &byte, 1);
}

void buffer_print(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length == 0 || !make_room(buffer, length < 0 ? SIZE_MAX : (size_t)length))
        return;
    va_start(arguments, format);
    vsnprintf(buffer->bytes + buffer->size, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->size += (size_t)length;
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->bytes && buffer->size ? buffer->bytes : "";
}

tg_status buffer_status(const struct buffer *buffer)
{
    return buffer->failed ? FAIL_OUT_OF_MEMORY() : TG_OK;
}

void buffer_release(struct buffer *buffer)
{
    if (!buffer->arena)
        memory_free(buffer->bytes);
    *buffer = (struct buffer){.arena = buffer->arena};
}
