// The handle table, and the destruction of counted objects.
//
// A failed handle has a status for its index, and for its generation the serial number of its
// message in a ring of recent ones.
#include "runtime/handles/handle_table.h"

#include "base/fork.h"
#include "base/memory.h"
#include "runtime/handles/scope.h"

#include <stdio.h>

enum { HANDLE_FAILED = 15, KEPT_MESSAGES = 256 };

struct handle_table handle_table;

static struct {
    struct spin_lock lock;
    uint32_t serial;
    char texts[KEPT_MESSAGES][STATUS_MESSAGE_SIZE];
} messages;

_Thread_local struct deferred deferred_objects;
_Atomic(struct object *) objects_left_for_others;

HOT void object_dispose(struct object *object)
{
    if (deferred_objects.depth == 0) {
        object->destroy(object);
    } else {
        object->next_deferred = deferred_objects.due;
        deferred_objects.due = object;
    }
}

static void dispose(struct object *list, bool may_destroy)
{
    for (struct object *object = list, *next; object; object = next) {
        next = object->next_deferred;
        if (may_destroy) {
            object->destroy(object);
            continue;
        }
        object->next_deferred = objects_left_for_others;
        while (
            !atomic_compare_exchange_weak(&objects_left_for_others, &object->next_deferred, object))
            ;
    }
}

void object_dispose_due(bool may_destroy)
{
    struct object *due = deferred_objects.due;
    deferred_objects.due = NULL;
    dispose(due, may_destroy);
    if (may_destroy && atomic_load_explicit(&objects_left_for_others, memory_order_relaxed))
        dispose(atomic_exchange(&objects_left_for_others, NULL), true);
}

static uint64_t make_id(unsigned kind, uint32_t index, uint32_t generation)
{
    return (uint64_t)kind << 60 | (uint64_t)index << 32 | generation;
}

uint64_t handle_failure(tg_status status)
{
    spin_lock(&messages.lock);
    uint32_t serial = ++messages.serial;
    (void)snprintf(messages.texts[serial % KEPT_MESSAGES], STATUS_MESSAGE_SIZE, "%s", tg_error());
    spin_unlock(&messages.lock);
    return make_id(HANDLE_FAILED, status, serial);
}

const char *handle_kind_name(unsigned kind)
{
    static const char *const names[] = {
        NULL, "device", "stream", "tensor", "op", "future", "graph", "module", "kernel",
    };
    return kind < (unsigned)COUNT_OF(names) ? names[kind] : NULL;
}

tg_status handle_refuse(uint64_t id, unsigned kind)
{
    uint32_t index = handle_index_of(id);
    if (handle_kind_of(id) == HANDLE_FAILED && index != TG_OK && index <= TG_INTERNAL_ERROR) {
        spin_lock(&messages.lock);
        bool is_kept = messages.serial - (uint32_t)id < KEPT_MESSAGES;
        status_set("%s", is_kept ? messages.texts[(uint32_t)id % KEPT_MESSAGES]
                                 : "the call that gave this handle failed, many failures ago");
        spin_unlock(&messages.lock);
        return (tg_status)index;
    }
    if (!handle_kind_name(kind))
        return FAIL(TG_INVALID, "this is not a handle");
    if (handle_kind_of(id) != kind)
        return FAIL(TG_INVALID, "this is not a valid %s handle", handle_kind_name(kind));
    return FAIL(TG_INVALID, "this %s was already %s", handle_kind_name(kind),
                kind == HANDLE_OP ? "consumed or released" : "released");
}

__attribute__((noinline)) static struct handle_slot *add_slot(void)
{
    if (handle_table.count == handle_table.capacity) {
        uint32_t capacity = handle_table.capacity ? 2 * handle_table.capacity : 256;
        struct handle_slot *slots =
            capacity > MAX_HANDLES ? NULL
                                   : memory_resize(handle_table.slots, capacity * sizeof *slots);
        if (!slots)
            return NULL;
        handle_table.slots = slots;
        handle_table.capacity = capacity;
    }
    handle_table.slots[handle_table.count] = (struct handle_slot){0};
    return &handle_table.slots[handle_table.count++];
}

static struct handle_slot *claim_slot(void)
{
    if (!handle_table.first_free)
        return add_slot();
    struct handle_slot *slot = &handle_table.slots[handle_table.first_free - 1];
    handle_table.first_free = slot->next_free;
    return slot;
}

HOT uint64_t handle_create_and_unlock(enum handle_kind kind, struct object *object)
{
    uint64_t id = 0;
    struct handle_slot *slot = claim_slot();
    if (slot) {
        id = slot->id = make_id(kind, (uint32_t)(slot - handle_table.slots), ++slot->generation);
        slot->object = object;
        handle_table.live++;
    }
    spin_unlock(&handle_table.lock);
    if (slot)
        return atomic_load_explicit(&scopes_open, memory_order_relaxed) > 0 ? scope_note(id) : id;
    object_release(object);
    return handle_failure(FAIL_OUT_OF_MEMORY());
}

uint64_t handle_create(enum handle_kind kind, struct object *object)
{
    spin_lock(&handle_table.lock);
    return handle_create_and_unlock(kind, object);
}

tg_status handle_get(uint64_t id, enum handle_kind kind, struct object **object)
{
    spin_lock(&handle_table.lock);
    struct handle_slot *slot = handle_find(id, kind);
    *object = slot ? slot->object : NULL;
    if (slot)
        object_retain(*object);
    spin_unlock(&handle_table.lock);
    return slot ? TG_OK : handle_refuse(id, kind);
}

static inline bool take(uint64_t id, unsigned kind, struct object **object)
{
    spin_lock(&handle_table.lock);
    struct handle_slot *slot = handle_find(id, kind);
    *object = slot ? slot->object : NULL;
    if (slot) {
        slot->id = 0;
        slot->object = NULL;
        handle_table.live--;
    }
    if (slot && slot->generation != UINT32_MAX) { // a slot retires rather than repeat an id
        slot->next_free = handle_table.first_free;
        handle_table.first_free = handle_index_of(id) + 1;
    }
    spin_unlock(&handle_table.lock);
    return slot != NULL;
}

HOT tg_status handle_take(uint64_t id, enum handle_kind kind, struct object **object)
{
    return take(id, kind, object) ? TG_OK : handle_refuse(id, kind);
}

bool handle_take_if_live(uint64_t id, struct object **object)
{
    return take(id, handle_kind_of(id), object);
}

size_t handle_count(void)
{
    spin_lock(&handle_table.lock);
    size_t live = handle_table.live;
    spin_unlock(&handle_table.lock);
    return live;
}

tg_status tg_handle_release(uint64_t id)
{
    if (id == 0 || handle_kind_of(id) == HANDLE_FAILED || handle_kind_of(id) == HANDLE_DEVICE)
        return TG_OK;
    if (handle_kind_of(id) == HANDLE_SCOPE)
        return scope_end(id);
    struct object *object;
    TRY(handle_take(id, (enum handle_kind)handle_kind_of(id), &object));
    object_release(object);
    return TG_OK;
}

tg_status tg_handle_check(uint64_t id)
{
    if (handle_kind_of(id) == HANDLE_SCOPE)
        return scope_check(id);
    spin_lock(&handle_table.lock);
    bool is_live = id && handle_find(id, handle_kind_of(id)) != NULL;
    spin_unlock(&handle_table.lock);
    return is_live ? TG_OK : handle_refuse(id, handle_kind_of(id));
}

static void hold_for_fork(void)
{
    spin_lock(&handle_table.lock);
    spin_lock(&messages.lock);
}

static void release_after_fork(void)
{
    spin_unlock(&messages.lock);
    spin_unlock(&handle_table.lock);
}

AT_FORK(FORK_RANK_LEAF, hold_for_fork, release_after_fork, release_after_fork)
