// A launch's key spells out its request in words. A hash of them picks its place, where it
// displaces what was there.
#include "runtime/launch/launch_cache.h"

#include "base/fork.h"
#include "base/memory.h"
#include "runtime/launch/launch_node.h"

#include <string.h>

enum {
    SHAPE_WORDS = 1 + TG_MAX_RANK,
    MAX_KEY_WORDS =
        2 + MAX_PARAMETERS * (2 + SHAPE_WORDS) + MAX_GENERICS + MAX_HINT_SETTINGS + SHAPE_WORDS,
    SCALAR_MARK = 1, // in the word that begins an argument
    PIECE_MARK = 2,
    MARK_BITS = 2,
};

struct cached_launch {
    struct compiled *compiled;
    struct command command;
    size_t key_size, capacity; // in bytes; the second is of `words`
    uint64_t words[];          // the key, then the frame
};

// Each guards one place, in every kernel. A key has its device, so devices seldom share one.
static struct {
    _Alignas(64) struct spin_lock lock;
} locks[1 << LAUNCH_CACHE_BITS];

static inline struct spin_lock *lock_of(const struct launch *launch,
                                        struct cached_launch *const *place)
{
    return &locks[place - launch->kernel->launches].lock;
}

struct key_writer {
    uint64_t *next, hash;
};

static inline void put(struct key_writer *key, uint64_t word)
{
    *key->next++ = word;
    key->hash = (key->hash + word) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline void put_shape(struct key_writer *key, const tg_shape *shape)
{
    put(key, (uint64_t)shape->rank);
    for (int axis = 0; axis < shape->rank && axis < TG_MAX_RANK; axis++)
        put(key, (uint64_t)shape->extents[axis]);
}

// Each word says how many follow it, so no two requests have one key.
static inline void put_request(struct key_writer *key, struct launch *launch)
{
    const struct access *accesses = launch->node.accesses;
    put(key, (uintptr_t)launch->node.device);
    put(key, (uint64_t)launch->flags << 32 | (uint64_t)launch->hint_count << 1 | launch->has_grid);
    for (int i = 0, count = launch->node.access_count; i < count; i++) {
        const struct stored_argument *given = &launch->given[i];
        if (!accesses[i].tensor) {
            put(key, (uint64_t)given->kind << MARK_BITS | SCALAR_MARK);
            put(key, given->bits);
        } else if (given->has_piece) {
            put(key, accesses[i].tensor->layout_id << MARK_BITS | PIECE_MARK);
            put_shape(key, &given->shape);
        } else {
            put(key, accesses[i].tensor->layout_id << MARK_BITS);
        }
    }
    for (int i = 0; i < launch->kernel->kernel->generic_count; i++)
        put(key, (uint64_t)generics_of(launch)[i]);
    for (int i = 0; i < launch->hint_count; i++) {
        struct hint_setting hint = launch->hints[i];
        put(key,
            (uint64_t)hint.hint << 48 | (uint64_t)hint.architecture << 32 | (uint32_t)hint.value);
    }
    if (launch->has_grid)
        put_shape(key, &launch->grid);
}

static size_t frame_size(const struct launch *launch)
{
    return (size_t)launch->kernel->kernel->slot_count * sizeof(uint64_t);
}

static bool recall(struct launch *launch, struct cached_launch *const *place, const uint64_t *key,
                   size_t key_size)
{
    struct node *node = &launch->node;
    uint64_t *frame = frame_of(launch);
    spin_lock(lock_of(launch, place));
    const struct cached_launch *cached = *place;
    if (cached && cached->key_size == key_size && memcmp(cached->words, key, key_size) == 0) {
        launch->compiled = cached->compiled;
        node->command = cached->command;
        memcpy(frame, (const char *)cached->words + key_size, frame_size(launch));
    }
    spin_unlock(lock_of(launch, place));
    if (!launch->compiled)
        return false;
    node->plan = launch->compiled->plan;
    node->command.kernel.frame = frame;
    const struct parameter *parameters = launch->kernel->kernel->parameters;
    for (int i = 0, count = node->access_count; i < count; i++)
        if (node->accesses[i].tensor)
            frame[parameters[i].slot] = node->accesses[i].tensor->address;
    return true;
}

static bool checks_read_address(const struct launch *launch)
{
    for (int i = 0; i < launch->node.access_count; i++)
        if (launch->node.accesses[i].tensor &&
            check_cache_reads(&launch->compiled->passed,
                              launch->kernel->kernel->parameters[i].slot))
            return true;
    return false;
}

// Without memory for it, the launch is not remembered.
__attribute__((noinline)) static tg_status bind_and_remember(struct launch *launch,
                                                             struct cached_launch **place,
                                                             const uint64_t *key, size_t key_size)
{
    TRY(launch_bind(launch));
    if (checks_read_address(launch))
        return TG_OK;
    size_t size = key_size + frame_size(launch);
    spin_lock(lock_of(launch, place));
    struct cached_launch *cached = *place;
    if (!cached || cached->capacity < size) {
        memory_free(cached);
        cached = *place = memory_allocate(sizeof *cached + size);
        if (cached)
            cached->capacity = size;
    }
    if (cached) {
        cached->compiled = launch->compiled;
        cached->command = launch->node.command;
        cached->key_size = key_size;
        memcpy(cached->words, key, key_size);
        memcpy((char *)cached->words + key_size, frame_of(launch), frame_size(launch));
    }
    spin_unlock(lock_of(launch, place));
    return TG_OK;
}

HOT tg_status launch_cache_bind(struct launch *launch)
{
    uint64_t key[MAX_KEY_WORDS];
    struct key_writer writer = {key, 0};
    put_request(&writer, launch);
    size_t key_size = (size_t)(writer.next - key) * sizeof *key;
    struct cached_launch **place =
        &launch->kernel->launches[writer.hash >> (64 - LAUNCH_CACHE_BITS)];
    return recall(launch, place, key, key_size) ? TG_OK
                                                : bind_and_remember(launch, place, key, key_size);
}

void launch_cache_release(struct loaded_kernel *kernel)
{
    for (int i = 0; i < COUNT_OF(kernel->launches); i++)
        memory_free(kernel->launches[i]);
}

static void hold_for_fork(void)
{
    for (int i = 0; i < COUNT_OF(locks); i++)
        spin_lock(&locks[i].lock);
}

static void release_after_fork(void)
{
    for (int i = 0; i < COUNT_OF(locks); i++)
        spin_unlock(&locks[i].lock);
}

AT_FORK(FORK_RANK_LEAF, hold_for_fork, release_after_fork, release_after_fork)
