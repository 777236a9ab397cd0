// Allocates, pools and borrows memory, and orders the commands that use it.
#include "runtime/memory/storage.h"

#include "base/memory.h"
#include "runtime/handles/state.h"

enum {
    LARGE_PAGE = 2 << 20,  // the driver's grain for large allocations
    POOL_SLACK = 64 << 20, // a pool may hold this much more than the peak use
};

// It is read and added to under every device's lock. Each device removes its own.
static struct storage *aliases;
static struct spin_lock removal_lock;

static bool share_bytes(const struct storage *one, const struct storage *other)
{
    return one->address < other->address + other->size && other->address < one->address + one->size;
}

// Where a read on this stream is recorded. It may displace one that is still in flight.
static int read_slot(const struct storage *storage, const struct stream *stream)
{
    for (int i = 0; i < storage->read_count; i++)
        if (storage->reads[i].stream == stream)
            return i;
    for (int i = 0; i < storage->read_count; i++)
        if (point_reached(storage->reads[i]))
            return i;
    return storage->read_count % MAX_READERS;
}

static tg_status order_after(const struct storage *storage, bool writes, struct stream *stream)
{
    TRY(stream_after(stream, storage->write));
    for (int i = 0; writes && i < storage->read_count; i++)
        TRY(stream_after(stream, storage->reads[i]));
    return TG_OK;
}

static tg_status order_use(const struct storage *storage, bool writes, struct stream *stream)
{
    // A read that displaces another waits for it, and so stands for both.
    if (!writes && storage->read_count == MAX_READERS)
        TRY(stream_after(stream, storage->reads[read_slot(storage, stream)]));
    if (!storage->is_aliased)
        return order_after(storage, writes, stream);
    for (const struct storage *alias = aliases; alias; alias = alias->next_alias)
        if (alias == storage || share_bytes(alias, storage))
            TRY(order_after(alias, writes, stream));
    return TG_OK;
}

tg_status storage_use_anew(struct storage *storage, bool writes, struct point point)
{
    TRY(order_use(storage, writes, point.stream));
    if (writes) {
        storage->write = point;
        storage->read_count = 0;
        return TG_OK;
    }
    int slot = read_slot(storage, point.stream);
    storage->reads[slot] = point;
    if (slot == storage->read_count)
        storage->read_count++;
    return TG_OK;
}

static bool is_elsewhere(const struct storage *storage, struct point point)
{
    return !point_reached(point) && point.stream->device != storage->device;
}

static bool is_busy_elsewhere(const struct storage *storage)
{
    bool is_busy = is_elsewhere(storage, storage->write);
    for (int i = 0; i < storage->read_count; i++)
        is_busy |= is_elsewhere(storage, storage->reads[i]);
    return is_busy;
}

// Drops the taints of other devices that can be seen to be spent without their locks.
static bool is_tainted_elsewhere(struct storage *storage)
{
    struct taints *taints = &storage->taints;
    for (int i = taints->count - 1; i >= 0; i--) {
        struct point last = taints->items[i].last;
        if (last.stream->device == storage->device)
            continue;
        if (!point_reached(last) || last.stream->failures)
            return true;
        taints->items[i] = taints->items[--taints->count];
    }
    return false;
}

bool storage_reaches_others(struct storage *storage)
{
    if (storage->has_crossed)
        storage->has_crossed = is_busy_elsewhere(storage) || is_tainted_elsewhere(storage);
    return storage->has_crossed || storage->is_aliased;
}

static void poll_if_elsewhere(const struct storage *storage, struct point point)
{
    if (is_elsewhere(storage, point) && !stream_is_captured(point.stream) &&
        point_record_event(point) == TG_OK)
        stream_poll(point.stream);
}

void storage_note_crossing(struct storage *storage, bool polls)
{
    storage->has_crossed = true;
    if (!polls)
        return;
    poll_if_elsewhere(storage, storage->write);
    for (int i = 0; i < storage->read_count; i++)
        poll_if_elsewhere(storage, storage->reads[i]);
    for (int i = 0; i < storage->taints.count; i++)
        poll_if_elsewhere(storage, storage->taints.items[i].last);
}

static void enlist(struct storage *storage)
{
    struct storage **first = &storage->device->state->storages;
    storage->next = *first;
    if (*first)
        (*first)->previous = storage;
    *first = storage;
}

static void delist(const struct storage *storage)
{
    *(storage->previous ? &storage->previous->next : &storage->device->state->storages) =
        storage->next;
    if (storage->next)
        storage->next->previous = storage->previous;
    if (!storage->is_aliased)
        return;
    spin_lock(&removal_lock);
    struct storage **link = &aliases;
    while (*link != storage)
        link = &(*link)->next_alias;
    *link = storage->next_alias;
    spin_unlock(&removal_lock);
}

static struct memory_pool *pool_of(const struct storage *storage)
{
    return &storage->device->state->pools[storage->on_host];
}

static void free_storage(struct object *object)
{
    struct storage *storage = (struct storage *)object;
    if (storage->capacity > 0)
        storage->device->class->free(storage->device, storage->address, storage->on_host);
    else if (storage->release)
        storage->release(storage->owner);
    memory_free(storage);
}

// Frees the unused memory whose commands have run.
static void collect(struct device *device)
{
    device->state->collect = collect;
    for (struct storage **link = &device->state->pending_free; *link;) {
        struct storage *storage = *link;
        if (storage->has_crossed) // before the look, or the other stream could end unseen
            devices_await_others = true;
        if (storage_busy_stream(storage, true)) {
            link = &storage->next_unused;
            continue;
        }
        *link = storage->next_unused;
        delist(storage);
        pool_of(storage)->reserved -= storage->capacity;
        // This defers it until the lock is given up.
        object_init(&storage->object, free_storage);
        object_release(&storage->object);
    }
}

static void push_unused(struct storage **list, struct storage *storage)
{
    storage->next_unused = *list;
    *list = storage;
}

static struct storage **bucket_of(struct memory_pool *pool, size_t capacity)
{
    return &pool->buckets[capacity / DEVICE_ALIGNMENT % POOL_BUCKETS];
}

static void destroy_storage(struct object *object)
{
    struct storage *storage = (struct storage *)object;
    struct memory_pool *pool = pool_of(storage);
    struct device *device = storage->device;
    device_lock(device);
    if (storage->capacity > 0)
        pool->in_use -= storage->size;
    if (storage->capacity > 0 && !storage->is_exported) {
        pool->pooled += storage->capacity;
        push_unused(bucket_of(pool, storage->capacity), storage);
    } else {
        push_unused(&device->state->pending_free, storage);
        collect(device);
    }
    device_unlock(device);
}

static void empty_pool(struct device *device, struct memory_pool *pool)
{
    for (int i = 0; i < POOL_BUCKETS; i++) {
        while (pool->buckets[i]) {
            struct storage *storage = pool->buckets[i];
            pool->buckets[i] = storage->next_unused;
            push_unused(&device->state->pending_free, storage);
        }
    }
    pool->pooled = 0;
    collect(device);
}

static void put_to_use(struct storage *storage, size_t size)
{
    struct memory_pool *pool = pool_of(storage);
    object_init(&storage->object, destroy_storage);
    storage->size = size;
    storage->taints.count = 0;
    pool->in_use += size;
    if (pool->peak < pool->in_use)
        pool->peak = pool->in_use;
}

// The host is not ordered by streams, so memory that it will touch must be idle.
static struct storage *take_pooled(struct memory_pool *pool, size_t capacity)
{
    for (struct storage **link = bucket_of(pool, capacity); *link; link = &(*link)->next_unused) {
        struct storage *storage = *link;
        if (storage->capacity != capacity ||
            (storage->on_host && storage_busy_stream(storage, true)))
            continue;
        *link = storage->next_unused;
        pool->pooled -= capacity;
        return storage;
    }
    return NULL;
}

static struct storage *reuse(struct device *device, size_t size, size_t capacity, bool on_host)
{
    struct memory_pool *pool = &device->state->pools[on_host];
    device_lock(device);
    struct storage *storage = take_pooled(pool, capacity);
    if (!storage && on_host && *bucket_of(pool, capacity)) {
        device_poll(device);
        storage = take_pooled(pool, capacity);
    }
    if (storage)
        put_to_use(storage, size);
    else if (pool->pooled > pool->peak + POOL_SLACK)
        empty_pool(device, pool);
    device_unlock(device);
    return storage;
}

static tg_status trim(struct device *device)
{
    TRY(device_wait(device));
    device_lock(device);
    empty_pool(device, &device->state->pools[false]);
    empty_pool(device, &device->state->pools[true]);
    device_unlock(device);
    return TG_OK;
}

static tg_status allocate_memory(struct storage *storage)
{
    struct device *device = storage->device;
    size_t capacity = storage->capacity;
    tg_status status =
        device->class->allocate(device, capacity, storage->on_host, &storage->address);
    if (status != TG_OUT_OF_MEMORY || capacity > device->info.memory_bytes)
        return status;
    TRY(trim(device));
    return device->class->allocate(device, capacity, storage->on_host, &storage->address);
}

tg_status storage_allocate(struct device *device, size_t size, bool on_host,
                           struct storage **allocated)
{
    TRY(thread_may_lock());
    TRY(device_check(device));
    size_t grain = size > LARGE_PAGE ? LARGE_PAGE : DEVICE_ALIGNMENT;
    size_t capacity = size == 0 ? grain : (size + grain - 1) / grain * grain;
    *allocated = reuse(device, size, capacity, on_host);
    if (*allocated)
        return TG_OK;

    struct storage *storage = memory_allocate(sizeof *storage);
    if (!storage)
        return FAIL_OUT_OF_MEMORY();
    storage->device = device;
    storage->capacity = capacity;
    storage->on_host = on_host;
    tg_status status = allocate_memory(storage);
    if (status != TG_OK) {
        memory_free(storage);
        return status;
    }
    device_lock(device);
    pool_of(storage)->reserved += capacity;
    put_to_use(storage, size);
    enlist(storage);
    device_unlock(device);
    *allocated = storage;
    return TG_OK;
}

static void note_alias(struct storage *storage)
{
    if (storage->is_aliased)
        return;
    storage->is_aliased = true;
    storage->next_alias = aliases;
    aliases = storage;
}

static void note_aliases(struct storage *storage, const struct device *device)
{
    for (struct storage *other = device->state->storages; other; other = other->next) {
        if (share_bytes(storage, other)) {
            note_alias(storage);
            note_alias(other);
        }
    }
}

static void destroy_stream_ordered(struct object *object)
{
    struct storage *storage = (struct storage *)object;
    if (storage->release)
        storage->release(storage->owner);
    block_free(storage, sizeof *storage);
}

tg_status storage_borrow(struct device *device, const tg_foreign_memory *memory,
                         struct storage **borrowed)
{
    TRY(thread_may_lock());
    bool is_tracked = !memory->is_stream_ordered;
    struct storage *storage =
        is_tracked ? memory_allocate(sizeof *storage) : block_allocate(sizeof *storage);
    if (!storage)
        return FAIL_OUT_OF_MEMORY();
    object_init(&storage->object, is_tracked ? destroy_storage : destroy_stream_ordered);
    storage->device = device;
    storage->address = (uintptr_t)memory->data;
    storage->size = memory->size;
    *borrowed = storage;
    if (!is_tracked)
        return TG_OK;
    device_lock(EVERY_DEVICE);
    for (int i = 0; i < locked_devices(); i++)
        note_aliases(storage, device_numbered(i));
    enlist(storage);
    device_unlock(EVERY_DEVICE);
    return TG_OK;
}

tg_status tg_device_memory(tg_device device, tg_memory_info *info)
{
    struct device *found;
    TRY(device_get(device, &found));
    TRY(thread_may_lock());
    if (!info)
        return FAIL(TG_INVALID, "tg_device_memory: 'info' is NULL");
    const struct memory_pool *pools = found->state->pools;
    device_lock(found);
    *info = (tg_memory_info){
        .in_use = pools[false].in_use,
        .peak = pools[false].peak,
        .reserved = pools[false].reserved,
        .pinned = pools[true].reserved,
    };
    device_unlock(found);
    return TG_OK;
}

tg_status tg_device_trim(tg_device device)
{
    struct device *found;
    TRY(device_get(device, &found));
    TRY(trim(found));
    device_lock(found);
    for (int i = 0; i < COUNT_OF(found->state->pools); i++)
        found->state->pools[i].peak = found->state->pools[i].in_use;
    device_unlock(found);
    return TG_OK;
}
