// Open addressing with linear probing, at most half full.
#include "base/table.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FIRST_CAPACITY = 16 };

struct table_entry {
    const void *key; // NULL in a free entry
    size_t size;
    uint64_t hash;
    void *value;
};

// The key's entry, or the free one where it belongs.
static struct table_entry *probe(const struct table *table, const void *key, size_t size,
                                 uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct table_entry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->key)
            return entry;
        if (entry->hash == hash && entry->size == size &&
            (size == 0 || memcmp(entry->key, key, size) == 0))
            return entry;
    }
}

static void grow(struct arena *arena, struct table *table)
{
    size_t capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;
    struct table larger = {ARENA_NEW(arena, struct table_entry, capacity), table->count, capacity};
    for (size_t i = 0; i < table->capacity; i++) {
        const struct table_entry *entry = &table->entries[i];
        if (entry->key)
            *probe(&larger, entry->key, entry->size, entry->hash) = *entry;
    }
    *table = larger;
}

void *table_find(const struct table *table, const void *key, size_t size)
{
    return table->count ? probe(table, key, size, XXH3_64bits(key, size))->value : NULL;
}

void **table_slot(struct arena *arena, struct table *table, const void *key, size_t size)
{
    if (2 * table->count >= table->capacity)
        grow(arena, table);
    uint64_t hash = XXH3_64bits(key, size);
    struct table_entry *entry = probe(table, key, size, hash);
    if (!entry->key) {
        *entry = (struct table_entry){arena_copy(arena, key, size, 1), size, hash, NULL};
        table->count++;
    }
    return &entry->value;
}
