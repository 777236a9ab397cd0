// The two roles' steps round the rings.
#include "target/ptx/product.h"
#include "target/ptx/staging.h"

enum { BARRIER_BYTES = 8, TO_EMPTY = MAX_RING_DEPTH * BARRIER_BYTES, NOTHING_HELD = -1 };

static bool is_by_engine(const struct ring *ring)
{
    return ring->batches->members[0]->map != NO_MAP;
}

void ptx_prepare_rings(struct generator *g)
{
    struct ptx_writer *w = g->w;
    ptx_reg has_slot = ptx_u32_with(w, IR_LT, g->thread, MAX_RING_DEPTH);
    for (int i = 0; i < g->ring_count; i++) {
        struct ring *ring = g->rings[i];
        ring->start = ptx_late_constant(w);
        ring->depth = ptx_late_constant(w);
        ring->barriers = ptx_reserve(g, 2 * TO_EMPTY);
        ptx_reg barrier =
            ptx_u32(w, IR_ADD, ring->barriers, ptx_u32_with(w, IR_MUL, g->thread, BARRIER_BYTES));
        ptx_effect(w, has_slot, "mbarrier.init.shared.b64 [$], #", barrier,
                   is_by_engine(ring) ? 1 : 1 << GROUP_BITS);
        ptx_effect(w, has_slot, "mbarrier.init.shared.b64 [$+#], #", barrier, TO_EMPTY,
                   1 << (g->thread_bits - WARP_BITS + ring->is_paired));
    }
    if (g->is_hopper)
        ptx_effect(w, 0, "fence.mbarrier_init.release.cluster");
}

// A barrier counts as having ended the phase before its first, so every slot starts empty.
void ptx_rewind_rings(struct generator *g)
{
    for (int i = 0; i < g->ring_count; i++)
        g->rings[i]->place = ptx_copy(g->w, ptx_int(g->w, g->is_producer));
}

static void take_slot(struct generator *g, struct batch *batch)
{
    struct ptx_writer *w = g->w;
    const struct ring *ring = batch->ring;
    ptx_reg place = ptx_copy(w, ring->place);
    ptx_reg slot = ptx_u32_with(w, IR_SHR, place, 1), phase = ptx_u32_with(w, IR_AND, place, 1);
    batch->barrier =
        ptx_u32(w, IR_ADD, ring->barriers, ptx_u32_with(w, IR_MUL, slot, BARRIER_BYTES));
    batch->data = ptx_u32(w, IR_ADD, ptx_u32(w, IR_ADD, g->shared, ring->start),
                          ptx_u32_with(w, IR_MUL, slot, ring->slot_bytes));
    int again = ptx_label(w), ready = ptx_label(w);
    // Nothing waits for a warp that does not fill this ring, so it could miss its phase.
    if (g->is_producer && g->has_copying_threads && is_by_engine(ring))
        ptx_jump(w, ptx_u32_with(w, IR_NE, g->warp_thread, 0), ready);
    ptx_reg is_ready = ptx_variable(w, PTX_PREDICATE);
    ptx_place(w, again);
    ptx_effect(w, 0, "mbarrier.~_wait.parity.shared.b64 =, [$+#], $", g->is_hopper ? "try" : "test",
               is_ready, batch->barrier, g->is_producer ? TO_EMPTY : 0, phase);
    ptx_effect(w, 0, "@!$ bra L#", is_ready, again);
    ptx_place(w, ready);

    ptx_reg wraps = ptx_u32(w, IR_EQ, slot, ptx_u32_with(w, IR_SUB, ring->depth, 1));
    ptx_assign(
        w, ring->place,
        ptx_select(w, wraps, ptx_u32_with(w, IR_XOR, phase, 1), ptx_u32_with(w, IR_ADD, place, 2)));
}

struct shared_tile ptx_staged_tile(const struct generator *g, const struct ir_op *op)
{
    const struct value *value = value_of(g, op);
    struct shared_tile tile = value->shared;
    tile.base = ptx_u32_with(g->w, IR_ADD, value->staged->batch->data, value->staged->offset);
    return tile;
}

// What lies beyond the view is not read, and becomes zeros.
static void load_by_threads(struct generator *g, const struct ir_op *load)
{
    struct ptx_writer *w = g->w;
    struct section s = section_of(load);
    struct shared_tile shared = ptx_staged_tile(g, load);
    int size = dtype_size(s.type.dtype), run_bits = bits_of(VECTOR_BYTES / size);
    int thread_bits = shared.bits - run_bits < GROUP_BITS ? shared.bits - run_bits : GROUP_BITS;
    struct layout layout = layout_along(s.type, s.axis, run_bits, thread_bits);
    for (int r = 0, count = layout_registers(layout); r < count; r++) {
        uint32_t lane = layout_lane(layout, r);
        if (axis_index(s.type, s.axis, lane) % (1 << run_bits))
            continue;
        ptx_reg bytes = ptx_int(w, VECTOR_BYTES), has = ptx_section_has(g, &s, layout, lane);
        if (s.whole_bits < run_bits) {
            ptx_reg room = ptx_u32(w, IR_SUB, ptx_scalar(g, s.extents[s.axis]),
                                   ptx_section_index(g, &s, layout, s.axis, lane));
            bytes = ptx_u32_with(w, IR_MUL, ptx_u32_with(w, IR_MIN, room, 1 << run_bits), size);
        }
        int to_offset, from_offset;
        ptx_reg to = ptx_shared_address(g, &shared, layout, lane, &to_offset);
        ptx_reg from = ptx_section_address(g, &s, layout, lane, &from_offset);
        ptx_effect(w, ptx_is_owner(g, layout), "cp.async.cg.shared.global [$+#], [$+#], 16, $", to,
                   to_offset, from, from_offset, ptx_select(w, has, bytes, ptx_int(w, 0)));
    }
}

void ptx_produce(struct generator *g, const struct ir_op *load)
{
    const struct staged *staged = value_of(g, load)->staged;
    struct batch *batch = staged->batch;
    if (staged == batch->members[0])
        take_slot(g, batch);
    if (staged->map == NO_MAP) {
        load_by_threads(g, load);
        if (staged == batch->members[batch->count - 1])
            ptx_effect(g->w, 0, "cp.async.mbarrier.arrive.noinc.shared.b64 [$]", batch->barrier);
        return;
    }
    int bytes = 0;
    for (int i = 0; i < batch->count; i++) {
        struct ir_type type = batch->members[i]->load->type;
        bytes += (int)ir_lanes(type) * dtype_size(type.dtype);
    }
    if (staged == batch->members[0])
        ptx_effect(g->w, ptx_elect(g), "mbarrier.arrive.expect_tx.shared.b64 _, [$], #",
                   batch->barrier, bytes);
    ptx_load_by_engine(g, staged);
}

// The producer may have to wait for a slot that a product in flight holds, and then loads nothing
// more. So such a product lands where the producer would wait.
void ptx_await_loads(struct generator *g, const struct ir_op *user)
{
    const struct value *value = value_of(g, user);
    if (user->opcode == IR_LOAD && value->staged)
        ptx_land_readers(g, value->staged->batch->ring);
    for (struct batch *batch = value->begun; batch; batch = batch->next_begun) {
        take_slot(g, batch);
        if (g->is_hopper && !is_by_engine(batch->ring))
            ptx_effect(g->w, 0, "fence.proxy.async.shared::cta");
    }
}

// In a pair, a slot is free when both blocks are done with it. Unpaired blocks arrive twice.
// An arrival does not wait for the thread's reads, which TMA could overtake without the fence.
static void arrive(struct generator *g, const struct batch *batch, ptx_reg guard, ptx_reg barrier)
{
    struct ptx_writer *w = g->w;
    const struct ring *ring = batch->ring;
    enum { IN_WARP = (1 << WARP_BITS) - 1 };
    ptx_pass_turn(g);
    if (batch->is_read_by_threads && is_by_engine(ring))
        ptx_effect(w, 0, "fence.proxy.async.shared::cta");
    ptx_effect(w, 0, "bar.warp.sync -1");
    guard = ptx_both(w, guard, ptx_thread_is(g, IN_WARP & ~(uint32_t)ring->is_paired, 0));
    if (ring->is_paired) {
        ptx_reg block = ptx_select(w, g->is_paired, ptx_u32_with(w, IR_AND, g->thread, 1), g->rank);
        ptx_effect(w, guard, "mbarrier.arrive.shared::cluster.b64 _, [$+#]",
                   PTX(w, PTX_32, "mapa.shared::cluster.u32", barrier, block), TO_EMPTY);
    } else {
        ptx_effect(w, guard, "mbarrier.arrive.shared.b64 _, [$+#]", barrier, TO_EMPTY);
    }
}

void ptx_release(struct generator *g, const struct batch *batch)
{
    arrive(g, batch, ptx_true(g->w), batch->barrier);
}

void ptx_release_loads(struct generator *g, const struct ir_op *user)
{
    for (struct batch *batch = value_of(g, user)->ended; batch; batch = batch->next_ended)
        if (!batch->held && !ptx_release_on_landing(g, batch))
            ptx_release(g, batch);
}

static int count_staying(const struct generator *g, const struct ir_op *loop)
{
    int count = 0;
    IR_EACH_OP (op, loop->regions[0])
        count += op->opcode == IR_MMA && value_of(g, op)->product->stays;
    return g->is_producer ? 0 : count;
}

void ptx_begin_holding(struct generator *g, const struct ir_op *loop)
{
    if (!count_staying(g, loop))
        return;
    IR_EACH_OP (op, loop->regions[0])
        for (struct batch *batch = value_of(g, op)->ended; batch; batch = batch->next_ended)
            batch->held = ptx_copy(g->w, ptx_int(g->w, NOTHING_HELD));
}

void ptx_release_held(struct generator *g, const struct ir_op *loop, bool is_last)
{
    struct ptx_writer *w = g->w;
    int count = count_staying(g, loop);
    if (!count)
        return;
    ptx_effect(w, 0, "wgmma.wait_group.sync.aligned #", is_last ? 0 : count);
    IR_EACH_OP (op, loop->regions[0])
        for (struct batch *batch = value_of(g, op)->ended; batch; batch = batch->next_ended) {
            ptx_reg held = ptx_copy(w, batch->held);
            arrive(g, batch, ptx_u32_with(w, IR_NE, held, NOTHING_HELD), held);
            if (!is_last)
                ptx_assign(w, batch->held, batch->barrier);
        }
}
