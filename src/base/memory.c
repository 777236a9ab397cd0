// The heap, with a countdown that makes one chosen allocation fail.
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

atomic_long fault_points_left;

long fault_arm(long n)
{
    return atomic_exchange(&fault_points_left, n);
}

bool fault_count_down(void)
{
    long left = atomic_load_explicit(&fault_points_left, memory_order_relaxed);
    while (left > 0)
        if (atomic_compare_exchange_weak(&fault_points_left, &left, left - 1))
            return left == 1;
    return false;
}

// An empty block takes one byte, so that NULL only ever means failure.
void *memory_allocate(size_t size)
{
    return fault_point() ? NULL : calloc(1, size ? size : 1);
}

void *memory_resize(void *block, size_t size)
{
    return fault_point() ? NULL : realloc(block, size ? size : 1);
}

char *memory_copy_string(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = memory_allocate(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void memory_free(void *block)
{
    free(block);
}
