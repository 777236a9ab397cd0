// Counted objects, and the table that names them by handles. Any thread may call any of it.
#ifndef TEGULA_RUNTIME_HANDLE_H
#define TEGULA_RUNTIME_HANDLE_H

#include "base/status.h"

#include <stdatomic.h>
#include <tegula/handle.h>

enum handle_kind {
    HANDLE_DEVICE = 1,
    HANDLE_STREAM,
    HANDLE_TENSOR,
    HANDLE_OP,
    HANDLE_FUTURE,
    HANDLE_GRAPH,
    HANDLE_MODULE,
    HANDLE_KERNEL,
    HANDLE_SCOPE, // not in the table
};

// The first member of whatever is counted.
struct object {
    atomic_long references;
    // Never runs under the device's lock or in a stream's callback, so it may call the driver.
    void (*destroy)(struct object *object);
    struct object *next_deferred;
};

static inline void object_init(struct object *object, void (*destroy)(struct object *))
{
    atomic_init(&object->references, 1);
    object->destroy = destroy;
}

static inline void object_retain(struct object *object)
{
    atomic_fetch_add_explicit(&object->references, 1, memory_order_relaxed);
}

void object_dispose(struct object *object); // of one with no references left

static inline void object_release(struct object *object) // takes NULL too
{
    // Nobody can race the only holder, who is spared the atomic operation.
    if (object && (atomic_load_explicit(&object->references, memory_order_acquire) == 1 ||
                   atomic_fetch_sub_explicit(&object->references, 1, memory_order_acq_rel) == 1))
        object_dispose(object);
}

// A new handle, which takes over one reference. Without room it drops that, and is a failed handle.
uint64_t handle_create(enum handle_kind kind, struct object *object);

// A handle that carries `status` and this thread's message. It allocates nothing.
uint64_t handle_failure(tg_status status);

// Gives a new reference; or the error that the handle carries, or that it is stale.
tg_status handle_get(uint64_t id, enum handle_kind kind, struct object **object);

// Ends the handle, and gives its reference.
tg_status handle_take(uint64_t id, enum handle_kind kind, struct object **object);

bool handle_take_if_live(uint64_t id, struct object **object); // of any kind; sets no message

size_t handle_count(void); // of live handles

extern _Thread_local struct deferred {
    int depth;
    struct object *due;
} deferred_objects __attribute__((visibility("hidden")));
extern _Atomic(struct object *) objects_left_for_others __attribute__((visibility("hidden")));
void object_dispose_due(bool may_destroy);

// Between these two, which nest, this thread destroys nothing. The outermost end destroys what is
// due if `may_destroy`, and else leaves that to the next thread that may.
static inline void object_defer_begin(void)
{
    deferred_objects.depth++;
}

static inline void object_defer_end(bool may_destroy)
{
    if (--deferred_objects.depth == 0 &&
        (deferred_objects.due ||
         atomic_load_explicit(&objects_left_for_others, memory_order_relaxed)))
        object_dispose_due(may_destroy);
}

static inline bool object_is_deferring(void)
{
    return deferred_objects.depth > 0;
}

#endif
