// The table behind the handles, for a launch, which looks up all its tensors under one lock.
//
// A handle is its kind (4 bits), an index (28) and a generation (32).
#ifndef TEGULA_RUNTIME_HANDLES_HANDLE_TABLE_H
#define TEGULA_RUNTIME_HANDLES_HANDLE_TABLE_H

#include "runtime/handles/blocks.h"
#include "runtime/handles/handle.h"

enum { MAX_HANDLES = 1 << 28 };

struct handle_slot {
    uint64_t id; // 0 while it is free
    struct object *object;
    uint32_t generation;
    uint32_t next_free; // its index plus one
};

extern struct handle_table {
    struct spin_lock lock;
    struct handle_slot *slots;
    uint32_t count, capacity, first_free;
    size_t live;
} handle_table __attribute__((visibility("hidden")));

static inline unsigned handle_kind_of(uint64_t id)
{
    return (unsigned)(id >> 60);
}

static inline uint32_t handle_index_of(uint64_t id)
{
    return (uint32_t)(id >> 32) % MAX_HANDLES;
}

// Needs the lock. NULL unless `id`, which is not 0 if `kind` is, is a live handle of that kind.
static inline struct handle_slot *handle_find(uint64_t id, unsigned kind)
{
    uint32_t index = handle_index_of(id);
    bool is_live = handle_kind_of(id) == kind && index < handle_table.count &&
                   handle_table.slots[index].id == id;
    return is_live ? &handle_table.slots[index] : NULL;
}

const char *handle_kind_name(unsigned kind); // NULL if it is none

// Why it is not.
__attribute__((cold)) tg_status handle_refuse(uint64_t id, unsigned kind);

// As handle_create, for a caller that holds the lock, which this gives up.
uint64_t handle_create_and_unlock(enum handle_kind kind, struct object *object);

#endif
