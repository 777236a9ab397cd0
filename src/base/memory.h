// The one way to the heap, so that tests can make any allocation fail.
#ifndef TEGULA_BASE_MEMORY_H
#define TEGULA_BASE_MEMORY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Each gives NULL on failure, and sets no message. New memory is zeroed, except by memory_resize.
void *memory_allocate(size_t size);
void *memory_resize(void *block, size_t size);
char *memory_copy_string(const char *text);
void memory_free(void *block);

// Makes the n-th fault point from now fail, once; 0 disarms. Returns the points that were left.
long fault_arm(long n);

extern __attribute__((visibility("hidden"))) _Atomic long fault_points_left;
__attribute__((cold)) bool fault_count_down(void);

static inline bool fault_is_armed(void)
{
    return atomic_load_explicit(&fault_points_left, memory_order_relaxed) > 0;
}

// Whether the allocation or driver call that is about to be made must fail instead.
static inline bool fault_point(void)
{
    return fault_is_armed() && fault_count_down();
}

#endif
