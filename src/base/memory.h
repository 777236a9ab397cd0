// The one way to the heap, so that tests can make any allocation fail.
#ifndef TEGULA_BASE_MEMORY_H
#define TEGULA_BASE_MEMORY_H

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

// Whether the allocation or driver call that is about to be made must fail instead.
bool fault_point(void);

#endif
