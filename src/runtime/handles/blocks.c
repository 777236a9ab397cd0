// Each thread keeps a free list for each size of small block, so recycling takes no lock.
#include "runtime/handles/blocks.h"

#include "base/fork.h"
#include "base/memory.h"
#include "base/status.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <time.h>

enum { GRAIN = 64, SIZE_CLASSES = 128, YIELDS = 64 };

// For each thread. Recycling would hide leaks and stale pointers from AddressSanitizer.
#ifdef __SANITIZE_ADDRESS__
enum { MAX_SPARE_BYTES = 0 };
#else
enum { MAX_SPARE_BYTES = 4 << 20 };
#endif

struct spare {
    struct spare *next;
};

struct thread_cache {
    size_t spare_bytes;
    atomic_long balance; // blocks that its thread took, less those that it gave back
    bool is_listed;
    struct thread_cache *next;
    struct spare *spares[SIZE_CLASSES];
};

static _Thread_local struct thread_cache own; // has spares only while it is listed
static struct spin_lock list_lock;
static struct thread_cache *thread_caches;
static atomic_long unlisted_balance;
static pthread_key_t exit_key;
static bool has_exit_key;

// Yielding alone could starve a holder of lower priority.
void spin_lock_contended(struct spin_lock *lock)
{
    for (int tries = 0; atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
         tries++) {
        if (tries < YIELDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    }
}

static void close_cache(void *closed)
{
    struct thread_cache *cache = closed;
    spin_lock(&list_lock);
    struct thread_cache **link = &thread_caches;
    while (*link != cache)
        link = &(*link)->next;
    *link = cache->next;
    unlisted_balance += cache->balance;
    spin_unlock(&list_lock);
    for (int i = 0; i < SIZE_CLASSES; i++) {
        for (struct spare *spare = cache->spares[i], *next; spare; spare = next) {
            next = spare->next;
            memory_free(spare);
        }
    }
    *cache = (struct thread_cache){0};
}

__attribute__((cold)) static bool open_cache(struct thread_cache *cache)
{
    spin_lock(&list_lock);
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, close_cache) == 0;
    cache->is_listed = has_exit_key && pthread_setspecific(exit_key, cache) == 0;
    if (cache->is_listed) {
        cache->next = thread_caches;
        thread_caches = cache;
    }
    spin_unlock(&list_lock);
    return cache->is_listed;
}

static inline void add_to_balance(struct thread_cache *cache, long change)
{
    long balance = atomic_load_explicit(&cache->balance, memory_order_relaxed);
    atomic_store_explicit(&cache->balance, balance + change, memory_order_relaxed);
}

// Counts blocks taken or given back. Gives this thread's cache, or NULL if it cannot have one.
static inline struct thread_cache *count_in_cache(long change)
{
    struct thread_cache *cache = &own;
    if (!cache->is_listed && !open_cache(cache)) {
        unlisted_balance += change;
        return NULL;
    }
    add_to_balance(cache, change);
    return cache;
}

__attribute__((noinline)) static void *allocate_new(size_t grains)
{
    void *block = memory_allocate(grains * GRAIN);
    if (block)
        count_in_cache(1);
    else
        (void)FAIL_OUT_OF_MEMORY();
    return block;
}

HOT void *block_allocate_partly(size_t size, size_t zeroed)
{
    size_t grains = (size + GRAIN - 1) / GRAIN;
    struct thread_cache *cache = &own;
    struct spare *spare = grains < SIZE_CLASSES ? cache->spares[grains] : NULL;
    if (!spare || fault_is_armed())
        return allocate_new(grains);
    add_to_balance(cache, 1);
    cache->spares[grains] = spare->next;
    cache->spare_bytes -= grains * GRAIN;
    return memset(spare, 0, zeroed);
}

void *block_allocate(size_t size)
{
    return block_allocate_partly(size, size);
}

HOT void block_free(void *block, size_t size)
{
    size_t grains = (size + GRAIN - 1) / GRAIN;
    struct thread_cache *cache = count_in_cache(-1);
    if (!cache || grains >= SIZE_CLASSES || cache->spare_bytes + grains * GRAIN > MAX_SPARE_BYTES) {
        memory_free(block);
        return;
    }
    struct spare *spare = block;
    spare->next = cache->spares[grains];
    cache->spares[grains] = spare;
    cache->spare_bytes += grains * GRAIN;
}

long block_count(void)
{
    spin_lock(&list_lock);
    long count = unlisted_balance;
    for (const struct thread_cache *cache = thread_caches; cache; cache = cache->next)
        count += cache->balance;
    spin_unlock(&list_lock);
    return count;
}

static void hold_for_fork(void)
{
    spin_lock(&list_lock);
}

static void release_after_fork(void)
{
    spin_unlock(&list_lock);
}

// The other threads are gone, and new ones will be given their memory.
static void resume_in_child(void)
{
    for (const struct thread_cache *cache = thread_caches; cache; cache = cache->next)
        unlisted_balance += cache == &own ? 0 : cache->balance;
    thread_caches = own.is_listed ? &own : NULL;
    own.next = NULL;
    release_after_fork();
}

AT_FORK(FORK_RANK_LEAF, hold_for_fork, release_after_fork, resume_in_child)
