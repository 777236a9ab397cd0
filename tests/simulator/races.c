// Finds the accesses of a cluster that nothing orders, by vector clocks.
//
// A word keeps four records, and forgets one if a fifth must be kept: a race can be missed then,
// but none is made up. Words of global memory share places in a table, and are forgotten likewise.
// Lanes of one warp are ordered only by a barrier. What one lane releases or acquires counts for
// its whole warp.
#include "machine.h"

#include <stdio.h>

struct record {
    __extension__ uint64_t bytes : 4, access : 3, agent : 9, lane : 6, pc : 20, time : 22;
};
_Static_assert(sizeof(struct record[4]) == sizeof(struct history), "a history holds four");

enum { MAX_TIME = (1 << 22) - 1, RECORDS = 4 };

int new_agent(struct warp *warp, const struct instruction *in)
{
    if (warp->machine->agent_count == MAX_AGENTS)
        fail(warp, in, LAUNCH_FAILED, "the cluster has more mbarriers than can be simulated");
    return warp->machine->agent_count++;
}

void tick(struct warp *warp, const struct instruction *in)
{
    if (++warp->time == MAX_TIME)
        fail(warp, in, LAUNCH_FAILED, "the warp synchronises more often than can be simulated");
}

void join(const struct machine *machine, struct clocks *restrict into,
          const struct clocks *restrict from)
{
    for (int i = 0, count = machine->agent_count; i < count; i++) {
        into->known[i] = into->known[i] > from->known[i] ? into->known[i] : from->known[i];
        into->fenced[i] = into->fenced[i] > from->fenced[i] ? into->fenced[i] : from->fenced[i];
        into->self_fenced[i] = into->self_fenced[i] > from->self_fenced[i] ? into->self_fenced[i]
                                                                           : from->self_fenced[i];
    }
}

void release(struct warp *warp, const struct instruction *in, struct clocks *into)
{
    join(warp->machine, into, &warp->clocks);
    into->known[warp->agent] = warp->time;
    tick(warp, in);
}

static bool is_pending(struct record record)
{
    return record.access == READS_PENDING || record.access >= WRITES_PENDING;
}

static bool is_before(const struct warp *warp, struct record old, struct record new)
{
    if (is_pending(old))
        return false;
    return old.time <= warp->clocks.known[old.agent] ||
           (old.agent == warp->agent && old.lane == new.lane &&old.lane != WHOLE_WARP);
}

static bool conflict(struct record a, struct record b)
{
    return (a.access >= ATOMIC || b.access >= ATOMIC) && (a.access != ATOMIC || b.access != ATOMIC);
}

static _Noreturn void report_race(struct warp *warp, const struct instruction *in,
                                  struct place place, struct record old, const char *problem)
{
    static const char *const accesses[] = {
        "a read",  "an asynchronous read", "a copy's read",  "an atomic access",
        "a write", "a copy's write",       "a copy's write", "a copy's write"};
    const struct machine *machine = warp->machine;
    char where[40] = "in global memory", who[40] = "", text[400];
    if (place.block)
        (void)snprintf(where, sizeof where, "at shared offset %u", place.offset);
    if (old.agent < machine->warp_count)
        (void)snprintf(who, sizeof who, "block %u, warp %d, ",
                       machine->warps[old.agent].block->index[0], machine->warps[old.agent].number);
    fail(warp, in, LAUNCH_FAILED, "%s %s, after %s by\n  %s%s", problem, where,
         accesses[old.access], who,
         describe(machine->program, &machine->program->instructions[old.pc], text));
}

// Lanes of one scatter may hit one element, and it takes many instructions.
static bool is_one_scatter(const struct instruction *a, const struct instruction *b)
{
    return a->source_line && a->source_line == b->source_line && a->column == b->column &&
           a->file == b->file && a->vector == 1;
}

// An ordinary read may still be in flight when its thread arrives at a barrier, so only that
// thread's fence keeps a bulk load from overtaking it.
static bool lacks_proxy_fence(const struct warp *warp, struct record old, struct record new)
{
    bool overwrites = new.access == WRITES_ASYNC_PENDING;
    if (old.access == READS)
        return overwrites && old.time > warp->clocks.self_fenced[old.agent];
    return (overwrites || new.access == READS_ASYNC || new.access == READS_PENDING) &&
           (old.access == WRITES || old.access == ATOMIC) &&
           old.time > warp->clocks.fenced[old.agent];
}

// Gives whether `old` is known to come first. `changed` has the bytes that a write changes.
static bool check(struct warp *warp, const struct instruction *in, struct place place,
                  struct record old, struct record new, unsigned changed)
{
    bool is_ordered = is_before(warp, old, new);
    const struct instruction *earlier = &warp->machine->program->instructions[old.pc];
    bool is_repeat =
        old.access == WRITES && new.access == WRITES &&
        (!(changed & old.bytes & new.bytes) || (!place.block && is_one_scatter(earlier, in)));
    if (HAS(in, NONCOHERENT) && old.access >= ATOMIC)
        report_race(warp, in, place, old, "ld.global.nc may be stale");
    if (!is_ordered && conflict(old, new) && !is_repeat)
        report_race(warp, in, place, old,
                    is_pending(old) || old.access == READS_ASYNC || old.access == WRITES_ASYNC
                        ? "an asynchronous operation is not awaited"
                    : old.agent == warp->agent ? "a race between lanes"
                                               : "a race between warps");
    if (lacks_proxy_fence(warp, old, new))
        report_race(warp, in, place, old, "fence.proxy.async is missing");
    return is_ordered;
}

static struct record *victim(struct machine *machine, struct record *records)
{
    uint32_t first = random_below(machine, RECORDS);
    struct record *best = NULL;
    for (uint32_t i = 0; i < RECORDS; i++) {
        struct record *record = &records[(first + i) % RECORDS];
        if (record->access == READS)
            return record;
        if (!best || is_pending(*best))
            best = record;
    }
    return best;
}

static void track_word(struct warp *warp, const struct instruction *in, struct record *records,
                       struct place place, struct record new, unsigned changed)
{
    struct record *spare = NULL;
    for (struct record *old = records; old < records + RECORDS; old++) {
        if (old->bytes & new.bytes) {
            bool is_ordered = check(warp, in, place, *old, new, changed);
            bool is_alike = old->access == new.access && !is_pending(new);
            if (is_ordered && (new.access >= WRITES || is_alike)) {
                old->bytes &= ~new.bytes;
            } else if (is_alike && old->agent == new.agent && old->bytes == new.bytes &&
                       old->time <= new.time) {
                new.lane = WHOLE_WARP;
                old->bytes = 0;
            }
        }
        if (!old->bytes)
            spare = old;
    }
    *(spare ? spare : victim(warp->machine, records)) = new;
}

static struct record record_of(const struct warp *warp, const struct instruction *in,
                               struct stamp stamp)
{
    return (struct record){
        0,         stamp.access, stamp.agent, stamp.lane, in - warp->machine->program->instructions,
        stamp.time};
}

// Of the word that holds the byte `done` after the place.
static struct record *records_at(struct machine *machine, struct place place, uint32_t done)
{
    if (place.block)
        return (struct record *)&place.block->histories[(place.offset + done) / 4];
    uint64_t word = ((uintptr_t)place.bytes + done) / 4,
             tag = word + (machine->cluster_number << 48);
    struct global_history *kept =
        &machine->global_histories[(word + word / GLOBAL_HISTORIES * 1021) % GLOBAL_HISTORIES];
    if (kept->tag != tag)
        *kept = (struct global_history){.tag = tag};
    return (struct record *)&kept->history;
}

void track(struct warp *warp, const struct instruction *in, struct place place, size_t size,
           struct stamp stamp, const void *written)
{
    struct machine *machine = warp->machine;
    if (place.is_private || (HAS(in, NONCOHERENT) && !machine->has_written))
        return;
    machine->has_written |= !place.block && stamp.access >= ATOMIC;
    if (place.block && stamp.access == READS)
        warp->unfenced_readers |= warp->mask;
    struct record new = record_of(warp, in, stamp);
    for (uint32_t done = 0, count; done < size; done += count) {
        uint32_t first = ((uintptr_t)place.bytes + done) % 4;
        count = size - done < 4 - first ? (uint32_t)size - done : 4 - first;
        new.bytes = ((1U << count) - 1) << first;
        unsigned changed = written ? 0 : new.bytes;
        for (uint32_t i = 0; written && i < count; i++)
            changed |= (unsigned)(((const uint8_t *)written)[done + i] != place.bytes[done + i])
                       << (first + i);
        track_word(warp, in, records_at(warp->machine, place, done), place, new, changed);
    }
}

void settle(const struct warp *warp, const struct instruction *in, struct place place, size_t size,
            struct stamp stamp)
{
    struct record settled = record_of(warp, in, stamp);
    for (uint32_t done = 0; done < size; done += 4) {
        struct record *records = records_at(warp->machine, place, done);
        for (struct record *old = records; old < records + RECORDS; old++)
            if (old->bytes && is_pending(*old) && old->pc == settled.pc &&
                old->agent == warp->agent) {
                settled.bytes = old->bytes;
                *old = settled;
            }
    }
}
