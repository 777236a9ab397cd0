// Storage: a run of memory, with a record of the latest commands that use it.
//
// Commands in flight hold no reference. The record outlives the last reference instead: pooled
// memory hands it to its next user, who is thereby ordered after them, and other memory is freed
// only once they have run.
#ifndef TEGULA_RUNTIME_MEMORY_STORAGE_H
#define TEGULA_RUNTIME_MEMORY_STORAGE_H

#include "runtime/handles/stream.h"
#include "runtime/memory/tensor.h"

#include <tegula/interop.h>

enum { MAX_READERS = 8, MAX_TAINTS = 6 };

// Ops on which some contents depend, and that may yet turn out to have failed: see
// schedule/taint.h.
struct taints {
    int count;
    struct taint {
        struct point last;
        uint64_t chain; // the sequence of its first op
        bool is_merged; // it stands for all the chains from that one on
    } items[MAX_TAINTS];
};

struct storage {
    struct object object;
    struct device *device;
    uint64_t address;
    size_t size;
    size_t capacity; // of the allocation; 0 if it is borrowed
    bool on_host;
    atomic_bool is_exported; // others may have work queued on it, so it is not pooled
    void (*release)(void *owner);
    void *owner;

    // The device's lock guards the rest.
    bool is_aliased;  // another storage covers some of its bytes
    bool has_crossed; // the records below may name streams of other devices
    int read_count;
    struct point write;
    struct point reads[MAX_READERS]; // since that write; one for each stream
    struct storage *previous, *next; // among its device's
    struct storage *next_alias;
    struct storage *next_unused; // in a pool, or waiting to be freed
    struct taints taints;
};

// These take the locks.
tg_status storage_allocate(struct device *device, size_t size, bool on_host,
                           struct storage **storage);
// The caller sets `release` and `owner` once nothing else can fail.
tg_status storage_borrow(struct device *device, const tg_foreign_memory *memory,
                         struct storage **storage);

// These need the device's lock.

// Whether ordering a use of it needs the locks of every device.
bool storage_reaches_others(struct storage *storage);

// Under those locks, before such a use. With `polls` it asks how far the other devices have got,
// which nobody else may do, so that a later use can do without their locks.
void storage_note_crossing(struct storage *storage, bool polls);

tg_status storage_use_anew(struct storage *storage, bool writes, struct point point);

// Makes the point's stream wait for the commands that conflict with the one that it is about to
// queue there, and records that one. A stream that has just used it so has waited already.
static inline tg_status storage_use(struct storage *storage, bool writes, struct point point)
{
    struct point *last = writes ? &storage->write : &storage->reads[0];
    if (storage->is_aliased || storage->read_count != !writes || last->stream != point.stream)
        return storage_use_anew(storage, writes, point);
    last->sequence = point.sequence;
    return TG_OK;
}

// A stream on which such a command is in flight, or NULL.
static inline struct stream *storage_busy_stream(const struct storage *storage, bool writes)
{
    if (!point_reached(storage->write))
        return storage->write.stream;
    for (int i = 0; writes && i < storage->read_count; i++)
        if (!point_reached(storage->reads[i]))
            return storage->reads[i].stream;
    return NULL;
}

#endif
