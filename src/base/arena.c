// A list of zeroed blocks, handed out from front to back and freed all at once.
#include "base/arena.h"

#include "base/float_mode.h"
#include "base/memory.h"

#include <stdio.h>
#include <string.h>

// AddressSanitizer is told where each allocation ends, as it would otherwise see only the blocks.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define HAS_ASAN
#endif
#endif
#if defined(HAS_ASAN) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { GAP = 1 };
#else
#define ASAN_POISON_MEMORY_REGION(bytes, size) ((void)0)
enum { GAP = 0 };
#endif

enum { ALIGNMENT = 16, BLOCK_SIZE = 64 << 10, FIRST_CAPACITY = 4 };

struct arena_block {
    struct arena_block *next;
    _Alignas(ALIGNMENT) char bytes[];
};

static tg_status run_job(struct arena *arena, void (*job)(struct arena *, void *), void *context)
{
    jmp_buf escape;
    jmp_buf *outer = arena->escape;
    arena->escape = &escape;
    if (setjmp(escape)) {
        arena->escape = outer;
        return arena->failure;
    }
    job(arena, context);
    arena->escape = outer;
    return TG_OK;
}

tg_status arena_try(struct arena *arena, void (*job)(struct arena *, void *), void *context)
{
    femode_t mode = float_mode_reset();
    tg_status status = run_job(arena, job, context);
    float_mode_restore(mode);
    return status;
}

void arena_release(struct arena *arena)
{
    // The arena may live in one of its own blocks.
    struct arena_block *block = arena->blocks;
    *arena = (struct arena){0};
    while (block) {
        struct arena_block *next = block->next;
        memory_free(block);
        block = next;
    }
}

_Noreturn void arena_unwind(struct arena *arena, tg_status status)
{
    arena->failure = status;
    longjmp(*arena->escape, 1);
}

_Noreturn void arena_fail(struct arena *arena, tg_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    status_set_list(format, arguments);
    va_end(arguments);
    arena_unwind(arena, status);
}

static char *add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = memory_allocate(sizeof *block + size);
    if (!block)
        arena_unwind(arena, FAIL_OUT_OF_MEMORY());
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX / 2)
        arena_unwind(arena, FAIL_OUT_OF_MEMORY());
    if (total > BLOCK_SIZE / 4)
        return add_block(arena, total);
    size_t padded = total ? (total + GAP + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    if (padded > arena->room) {
        arena->free = add_block(arena, BLOCK_SIZE);
        arena->room = BLOCK_SIZE;
    }
    char *bytes = arena->free;
    arena->free += padded;
    arena->room -= padded;
    ASAN_POISON_MEMORY_REGION(bytes + total, padded - total);
    return bytes;
}

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_allocate(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *arena_string(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_allocate(arena, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        arena_unwind(arena, FAIL_OUT_OF_MEMORY());
    char *text = arena_allocate(arena, (size_t)length + 1, 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

// An array's capacity is not stored: it is full whenever its count is a power of two.
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
{
    if (!items)
        return arena_allocate(arena, FIRST_CAPACITY, size);
    if (count < FIRST_CAPACITY || (count & (count - 1)) != 0)
        return items;
    return memcpy(arena_allocate(arena, 2 * count, size), items, count * size);
}
