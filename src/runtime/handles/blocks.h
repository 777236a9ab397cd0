// Small blocks that are recycled, so that a launch costs no call to malloc. Any thread may call.
#ifndef TEGULA_RUNTIME_BLOCKS_H
#define TEGULA_RUNTIME_BLOCKS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

// For a few instructions' work: it costs half of what a mutex does. Starts zeroed.
struct spin_lock {
    atomic_bool held;
};

__attribute__((cold)) void spin_lock_contended(struct spin_lock *lock);

static inline void spin_lock(struct spin_lock *lock)
{
    if (atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
        spin_lock_contended(lock);
}

static inline void spin_unlock(struct spin_lock *lock)
{
    atomic_store_explicit(&lock->held, false, memory_order_release);
}

// Zeroed; or NULL, with the message set.
void *block_allocate(size_t size);
void *block_allocate_partly(size_t size, size_t zeroed); // only that many bytes are zeroed
void block_free(void *block, size_t size);
long block_count(void); // of those in use

#endif
