// A hash table in an arena, from runs of bytes to pointers. It copies its keys.
#ifndef TEGULA_BASE_TABLE_H
#define TEGULA_BASE_TABLE_H

#include "base/arena.h"

struct table { // starts zeroed
    struct table_entry *entries;
    size_t count, capacity;
};

// The value for a key, or NULL.
void *table_find(const struct table *table, const void *key, size_t size);

// Where the key's value is kept: NULL for a new key. Valid until the next table_slot.
void **table_slot(struct arena *arena, struct table *table, const void *key, size_t size);

#endif
