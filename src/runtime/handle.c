// The handle table, and the destruction of counted objects.
//
// A handle is its kind (4 bits), an index (28) and a generation (32). A failed one has a status for
// its index, and for its generation the serial number of its message in a ring of recent ones.
#include "runtime/handle.h"

#include "base/memory.h"
#include "runtime/blocks.h"

#include <stdio.h>

enum { HANDLE_FAILED = 15, MAX_HANDLES = 1 << 28, KEPT_MESSAGES = 256 };

struct slot {
    uint64_t id; // 0 while it is free
    struct object *object;
    uint32_t generation;
    uint32_t next_free; // its index plus one
};

static struct {
    struct spin_lock lock;
    struct slot *slots;
    uint32_t count, capacity, first_free;
    size_t live;
} table;

static struct {
    struct spin_lock lock;
    uint32_t serial;
    char texts[KEPT_MESSAGES][STATUS_MESSAGE_SIZE];
} messages;

static _Thread_local struct {
    int depth;
    struct object *due;
} deferred;

static _Atomic(struct object *) left_for_others;

void object_dispose(struct object *object)
{
    if (deferred.depth == 0) {
        object->destroy(object);
    } else {
        object->next_deferred = deferred.due;
        deferred.due = object;
    }
}

void object_defer_begin(void)
{
    deferred.depth++;
}

bool object_is_deferring(void)
{
    return deferred.depth > 0;
}

static void dispose(struct object *list, bool may_destroy)
{
    for (struct object *object = list, *next; object; object = next) {
        next = object->next_deferred;
        if (may_destroy) {
            object->destroy(object);
            continue;
        }
        object->next_deferred = left_for_others;
        while (!atomic_compare_exchange_weak(&left_for_others, &object->next_deferred, object))
            ;
    }
}

void object_defer_end(bool may_destroy)
{
    if (--deferred.depth > 0)
        return;
    struct object *due = deferred.due;
    deferred.due = NULL;
    dispose(due, may_destroy);
    if (may_destroy && atomic_load_explicit(&left_for_others, memory_order_relaxed))
        dispose(atomic_exchange(&left_for_others, NULL), true);
}

static uint64_t make_id(unsigned kind, uint32_t index, uint32_t generation)
{
    return (uint64_t)kind << 60 | (uint64_t)index << 32 | generation;
}

static unsigned kind_of(uint64_t id)
{
    return (unsigned)(id >> 60);
}

static uint32_t index_of(uint64_t id)
{
    return (uint32_t)(id >> 32) % MAX_HANDLES;
}

uint64_t handle_failure(tg_status status)
{
    spin_lock(&messages.lock);
    uint32_t serial = ++messages.serial;
    (void)snprintf(messages.texts[serial % KEPT_MESSAGES], STATUS_MESSAGE_SIZE, "%s", tg_error());
    spin_unlock(&messages.lock);
    return make_id(HANDLE_FAILED, status, serial);
}

static const char *kind_name(unsigned kind)
{
    static const char *const names[] = {
        NULL, "device", "stream", "tensor", "op", "future", "graph", "module", "kernel",
    };
    return kind < (unsigned)COUNT_OF(names) ? names[kind] : NULL;
}

// Why `id` is no live handle of that kind.
__attribute__((cold)) static tg_status refuse(uint64_t id, unsigned kind)
{
    uint32_t index = index_of(id);
    if (kind_of(id) == HANDLE_FAILED && index != TG_OK && index <= TG_INTERNAL_ERROR) {
        spin_lock(&messages.lock);
        bool is_kept = messages.serial - (uint32_t)id < KEPT_MESSAGES;
        status_set("%s", is_kept ? messages.texts[(uint32_t)id % KEPT_MESSAGES]
                                 : "the call that gave this handle failed, many failures ago");
        spin_unlock(&messages.lock);
        return (tg_status)index;
    }
    if (!kind_name(kind))
        return FAIL(TG_INVALID, "this is not a handle");
    if (kind_of(id) != kind)
        return FAIL(TG_INVALID, "this is not a valid %s handle", kind_name(kind));
    return FAIL(TG_INVALID, "this %s was already %s", kind_name(kind),
                kind == HANDLE_OP ? "consumed or released" : "released");
}

static struct slot *claim_slot(void)
{
    if (table.first_free) {
        struct slot *slot = &table.slots[table.first_free - 1];
        table.first_free = slot->next_free;
        return slot;
    }
    if (table.count == table.capacity) {
        uint32_t capacity = table.capacity ? 2 * table.capacity : 256;
        struct slot *slots =
            capacity > MAX_HANDLES ? NULL : memory_resize(table.slots, capacity * sizeof *slots);
        if (!slots)
            return NULL;
        table.slots = slots;
        table.capacity = capacity;
    }
    table.slots[table.count] = (struct slot){0};
    return &table.slots[table.count++];
}

uint64_t handle_create(enum handle_kind kind, struct object *object)
{
    uint64_t id = 0;
    spin_lock(&table.lock);
    struct slot *slot = claim_slot();
    if (slot) {
        id = slot->id = make_id(kind, (uint32_t)(slot - table.slots), ++slot->generation);
        slot->object = object;
        table.live++;
    }
    spin_unlock(&table.lock);
    if (slot)
        return id;
    object_release(object);
    return handle_failure(FAIL_OUT_OF_MEMORY());
}

static struct slot *find_slot(uint64_t id, unsigned kind)
{
    uint32_t index = index_of(id);
    bool is_live = id && kind_of(id) == kind && index < table.count && table.slots[index].id == id;
    return is_live ? &table.slots[index] : NULL;
}

tg_status handle_get(uint64_t id, enum handle_kind kind, struct object **object)
{
    spin_lock(&table.lock);
    struct slot *slot = find_slot(id, kind);
    *object = slot ? slot->object : NULL;
    if (slot)
        object_retain(*object);
    spin_unlock(&table.lock);
    return slot ? TG_OK : refuse(id, kind);
}

int handle_get_many(const uint64_t *ids, int count, enum handle_kind kind, struct object **objects)
{
    int got = 0;
    spin_lock(&table.lock);
    for (struct slot *slot; got < count && (slot = find_slot(ids[got], kind)); got++) {
        objects[got] = slot->object;
        object_retain(slot->object);
    }
    spin_unlock(&table.lock);
    return got;
}

tg_status handle_take(uint64_t id, enum handle_kind kind, struct object **object)
{
    spin_lock(&table.lock);
    struct slot *slot = find_slot(id, kind);
    *object = slot ? slot->object : NULL;
    if (slot) {
        slot->id = 0;
        slot->object = NULL;
        table.live--;
    }
    if (slot && slot->generation != UINT32_MAX) { // a slot retires rather than repeat an id
        slot->next_free = table.first_free;
        table.first_free = index_of(id) + 1;
    }
    spin_unlock(&table.lock);
    return slot ? TG_OK : refuse(id, kind);
}

size_t handle_count(void)
{
    spin_lock(&table.lock);
    size_t live = table.live;
    spin_unlock(&table.lock);
    return live;
}

tg_status tg_handle_release(uint64_t id)
{
    if (id == 0 || kind_of(id) == HANDLE_FAILED || kind_of(id) == HANDLE_DEVICE)
        return TG_OK;
    struct object *object;
    TRY(handle_take(id, (enum handle_kind)kind_of(id), &object));
    object_release(object);
    return TG_OK;
}

tg_status tg_handle_check(uint64_t id)
{
    spin_lock(&table.lock);
    bool is_live = find_slot(id, kind_of(id)) != NULL;
    spin_unlock(&table.lock);
    return is_live ? TG_OK : refuse(id, kind_of(id));
}
