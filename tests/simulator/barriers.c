// The barriers of a block and of a cluster, mbarriers, and the proxy fence.
#include "machine.h"

static unsigned live_threads(const struct warp *warps, int count)
{
    unsigned total = 0;
    for (int i = 0; i < count; i++)
        total += (unsigned)__builtin_popcount(warps[i].live);
    return total;
}

static void publish(struct barrier *barrier, const struct machine *machine)
{
    join(machine, &barrier->published, &barrier->gathered);
    barrier->completions++;
    barrier->arrived = 0;
}

// Gives a warp that waited in bar.red its result.
static void finish_reduction(struct warp *warp, const struct barrier *barrier)
{
    const struct instruction *in = &warp->machine->program->instructions[warp->pc - 1];
    uint64_t result = HAS(in, POPC) ? barrier->true_count
                      : HAS(in, OR) ? barrier->true_count > 0
                                    : barrier->true_count == barrier->arrived;
    if (HAS(in, POPC) || HAS(in, OR) || HAS(in, AND))
        EACH_LANE (lane, warp->mask)
            operand(warp, in, 0)[lane] = result;
}

static void try_to_open(struct machine *machine, struct block *block, struct barrier *barrier)
{
    unsigned expected = barrier->expected ? barrier->expected : (unsigned)block->live_warps * LANES;
    if (barrier->arrived == 0 || barrier->arrived < expected)
        return;
    for (struct warp *warp = block->warps; warp < block->warps + machine->warps_per_block; warp++)
        if (warp->waits_at == barrier) {
            join(machine, &warp->clocks, &barrier->gathered);
            finish_reduction(warp, barrier);
            warp->waits_at = NULL;
        }
    // Other warps may meet here next, and must not learn what these knew.
    memset(barrier->gathered.known, 0, (size_t)machine->agent_count * sizeof(uint32_t));
    memset(barrier->gathered.fenced, 0, (size_t)machine->agent_count * sizeof(uint32_t));
    memset(barrier->gathered.self_fenced, 0, (size_t)machine->agent_count * sizeof(uint32_t));
    barrier->arrived = barrier->true_count = 0;
}

static void meet(struct warp *warp, const struct instruction *in, bool waits, bool reduces)
{
    require_whole_warp(warp, in);
    uint32_t id = (uint32_t)uniform(warp, in, reduces);
    uint32_t count =
        in->operand_count > 1 + 2 * reduces ? (uint32_t)uniform(warp, in, reduces + 1) : 0;
    if (id >= BARRIERS || count % LANES)
        fail(warp, in, ILLEGAL_INSTRUCTION, "there is no barrier %u for %u threads", id, count);
    struct barrier *barrier = &warp->block->barriers[id];
    if (barrier->arrived && barrier->expected != count)
        fail(warp, in, LAUNCH_FAILED, "barrier %u expects both %u and %u threads", id,
             barrier->expected, count);
    if (reduces) {
        int last = in->operand_count - 1;
        uint32_t votes = true_lanes(operand(warp, in, last)) ^ (0U - in->operands[last].is_negated);
        barrier->true_count += (unsigned)__builtin_popcount(votes & warp->mask);
    }
    barrier->expected = count;
    barrier->arrived += LANES;
    release(warp, in, &barrier->gathered);
    if (waits) {
        warp->waits_at = barrier;
        warp->yields = true;
    }
    try_to_open(warp->machine, warp->block, barrier);
}

VARIANT(synchronize_block, meet, true, false)
VARIANT(arrive_at_barrier, meet, false, false)
VARIANT(reduce_block, meet, true, true)

static void try_to_open_cluster(struct machine *machine)
{
    struct barrier *barrier = &machine->cluster_barrier;
    if (barrier->arrived && barrier->arrived >= live_threads(machine->warps, machine->warp_count))
        publish(barrier, machine);
}

static void arrive_in_cluster(struct warp *warp, const struct instruction *in)
{
    struct barrier *barrier = &warp->machine->cluster_barrier;
    if (HAS(in, ALIGNED))
        require_whole_warp(warp, in);
    EACH_LANE (lane, warp->mask)
        if (warp->cluster_arrivals[lane]++ != barrier->completions)
            fail(warp, in, LAUNCH_FAILED, "a thread arrives twice at the cluster's barrier");
    barrier->arrived += (unsigned)__builtin_popcount(warp->mask);
    release(warp, in, &barrier->gathered);
    try_to_open_cluster(warp->machine);
}

static void wait_in_cluster(struct warp *warp, const struct instruction *in)
{
    struct barrier *barrier = &warp->machine->cluster_barrier;
    if (HAS(in, ALIGNED))
        require_whole_warp(warp, in);
    if (warp->cluster_arrivals[first_lane(warp)] > barrier->completions)
        retry_later(warp);
    else
        join(warp->machine, &warp->clocks, &barrier->published);
}

void leave_barriers(struct warp *warp)
{
    struct machine *machine = warp->machine;
    for (int id = 0; id < BARRIERS; id++)
        try_to_open(machine, warp->block, &warp->block->barriers[id]);
    machine->cluster_barrier.arrived = 0;
    for (struct warp *other = machine->warps; other < machine->warps + machine->warp_count; other++)
        EACH_LANE (lane, other->live)
            machine->cluster_barrier.arrived +=
                other->cluster_arrivals[lane] > machine->cluster_barrier.completions;
    try_to_open_cluster(machine);
}

static struct mbarrier *find_mbarrier(struct place place)
{
    for (int i = 0; i < place.block->mbarrier_count; i++)
        if (place.block->mbarriers[i]->offset == place.offset)
            return place.block->mbarriers[i];
    return NULL;
}

static struct place mbarrier_place(struct warp *warp, const struct instruction *in,
                                   enum space space, uint64_t address)
{
    struct place place = locate(warp, in, space, address, 8, 8);
    if (!place.block)
        fail(warp, in, ILLEGAL_ADDRESS, "an mbarrier must be in shared memory");
    return place;
}

struct mbarrier *mbarrier_at(struct warp *warp, const struct instruction *in, enum space space,
                             uint64_t address, uint32_t lane)
{
    struct place place = mbarrier_place(warp, in, space, address);
    struct mbarrier *mbarrier = find_mbarrier(place);
    if (!mbarrier || !mbarrier->expected || memcmp(place.bytes, &mbarrier, sizeof(void *)) != 0)
        fail(warp, in, LAUNCH_FAILED, "the mbarrier at shared offset %u is not initialised",
             place.offset);
    track(warp, in, place, 8, stamp_of(warp, ATOMIC, lane), NULL);
    return mbarrier;
}

static struct mbarrier *named_mbarrier(struct warp *warp, const struct instruction *in, int index,
                                       uint32_t lane)
{
    return mbarrier_at(warp, in, in->spaces[0], address_in(warp, in, index, lane), lane);
}

// Its bytes hold the address of its state, so that it shows if they are overwritten.
static void initialise(struct warp *warp, const struct instruction *in)
{
    EACH_LANE (lane, warp->mask) {
        struct place place = mbarrier_place(warp, in, in->spaces[0], address_in(warp, in, 0, lane));
        struct mbarrier *mbarrier = find_mbarrier(place);
        uint32_t count = (uint32_t)operand(warp, in, 1)[lane];
        if (count == 0 || count >= 1 << 20 || place.block->mbarrier_count == MAX_MBARRIERS)
            fail(warp, in, ILLEGAL_INSTRUCTION, "cannot make an mbarrier for %u arrivals", count);
        if (!mbarrier) {
            mbarrier = place.block->mbarriers[place.block->mbarrier_count++] =
                zeroed(sizeof *mbarrier);
            mbarrier->offset = place.offset;
        }
        mbarrier->expected = mbarrier->pending = (int)count;
        mbarrier->bytes = 0;
        mbarrier->phase = 0;
        track(warp, in, place, 8, stamp_of(warp, WRITES, lane), NULL);
        memcpy(place.bytes, &mbarrier, sizeof(void *));
    }
}

static void invalidate(struct warp *warp, const struct instruction *in)
{
    EACH_LANE (lane, warp->mask)
        named_mbarrier(warp, in, 0, lane)->expected = 0;
}

// A wait knows only a parity, so one that the next phase's end may overtake could wait for ever.
static void check_passes(const struct machine *machine, struct mbarrier *mbarrier)
{
    for (int i = 0; i < machine->warp_count; i++) {
        uint32_t time = mbarrier->passes[i].time;
        if (time > mbarrier->order.gathered.known[i])
            fail(&machine->warps[i], mbarrier->passes[i].in, DEADLOCK,
                 "the next phase can end before this wait does, which would then miss its own");
        mbarrier->passes[i].time = 0;
    }
}

void mbarrier_update(struct warp *warp, const struct instruction *in, struct mbarrier *mbarrier,
                     int arrivals, int bytes)
{
    mbarrier->pending -= arrivals;
    mbarrier->bytes += bytes;
    if (mbarrier->pending < 0 || mbarrier->bytes >= 1 << 20 || mbarrier->bytes <= -(1 << 20))
        fail(warp, in, LAUNCH_FAILED,
             "the mbarrier at shared offset %u is left to expect %d arrivals and %d bytes",
             mbarrier->offset, mbarrier->pending, mbarrier->bytes);
    if (mbarrier->pending > 0 || mbarrier->bytes != 0)
        return;
    check_passes(warp->machine, mbarrier);
    publish(&mbarrier->order, warp->machine);
    if (mbarrier->agent)
        mbarrier->order.published.known[mbarrier->agent] = mbarrier->order.completions;
    mbarrier->pending = mbarrier->expected;
    mbarrier->phase++;
}

static void arrive(struct warp *warp, const struct instruction *in)
{
    EACH_LANE (lane, warp->mask) {
        struct mbarrier *mbarrier = named_mbarrier(warp, in, 1, lane);
        int count = in->operand_count > 2 ? (int)operand(warp, in, 2)[lane] : 1;
        operand(warp, in, 0)[lane] = mbarrier->phase;
        release(warp, in, &mbarrier->order.gathered);
        mbarrier_update(warp, in, mbarrier, HAS(in, EXPECT) ? 1 : count,
                        HAS(in, EXPECT) ? count : 0);
    }
}

static void expect_bytes(struct warp *warp, const struct instruction *in)
{
    EACH_LANE (lane, warp->mask)
        mbarrier_update(warp, in, named_mbarrier(warp, in, 0, lane), 0,
                        (int)operand(warp, in, 1)[lane]);
}

// A warp that fails at the same test twice running is taken to be spinning.
static void test(struct warp *warp, const struct instruction *in)
{
    struct mbarrier *mbarrier = NULL;
    uint64_t address = 0;
    bool have_all_passed = true;
    EACH_LANE (lane, warp->mask) {
        bool is_new = !mbarrier || address != address_in(warp, in, 1, lane);
        address = address_in(warp, in, 1, lane);
        if (is_new)
            mbarrier = named_mbarrier(warp, in, 1, lane);
        uint32_t phase = (uint32_t)operand(warp, in, 2)[lane];
        if (HAS(in, PARITY) && phase > 1)
            fail(warp, in, ILLEGAL_INSTRUCTION, "a parity must be 0 or 1, not %u", phase);
        bool has_passed = (phase ^ mbarrier->phase) & 1;
        if (has_passed && is_new) {
            join(warp->machine, &warp->clocks, &mbarrier->order.published);
            mbarrier->passes[warp->agent].in = in;
            mbarrier->passes[warp->agent].time = warp->time;
        }
        operand(warp, in, 0)[lane] = has_passed;
        have_all_passed &= has_passed;
    }
    warp->yields = !have_all_passed;
    warp->is_stalled = !have_all_passed && warp->last_failed_test == in;
    warp->last_failed_test = have_all_passed ? NULL : in;
}

static void fence_proxy(struct warp *warp, const struct instruction *in)
{
    if (in->spaces[0] == GLOBAL)
        return;
    memcpy(warp->clocks.fenced, warp->clocks.known,
           (size_t)warp->machine->agent_count * sizeof(uint32_t));
    warp->clocks.fenced[warp->agent] = warp->time;
    warp->unfenced_readers &= ~warp->mask;
    if (!warp->unfenced_readers)
        warp->clocks.self_fenced[warp->agent] = warp->time;
    tick(warp, in);
}

const struct opcode barrier_opcodes[] = {
    {"barrier.cluster.arrive", arrive_in_cluster, .target = 90},
    {"barrier.cluster.wait", wait_in_cluster, .target = 90},
    {"bar.sync", synchronize_block, .operands = 1},
    {"bar.cta.sync", synchronize_block, .operands = 1},
    {"barrier.sync", synchronize_block, .operands = 1},
    {"barrier.cta.sync", synchronize_block, .operands = 1},
    {"bar.arrive", arrive_at_barrier, .operands = 2},
    {"barrier.arrive", arrive_at_barrier, .operands = 2},
    {"bar.red", reduce_block, .operands = 3},
    {"barrier.red", reduce_block, .operands = 3},
    {"mbarrier.init", initialise, .operands = 2},
    {"mbarrier.inval", invalidate, .operands = 1},
    {"mbarrier.arrive", arrive, .operands = 2},
    {"mbarrier.expect_tx", expect_bytes, 2, .target = 90},
    {"mbarrier.test_wait", test, .operands = 3},
    {"mbarrier.try_wait", test, 3, .target = 90},
    {"fence.proxy.async", fence_proxy, .target = 90},
    {0},
};
