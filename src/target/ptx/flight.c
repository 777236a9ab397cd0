// Waits for asynchronous products as late as possible, and lets warp groups take turns at them.
#include "target/ptx/product.h"
#include "target/ptx/staging.h"

#include <string.h>

enum { MAX_FLIGHTS = 8, FIRST_TURN_BARRIER = 2 };

struct flight { // the generator has them oldest first
    const struct ir_op *product;
    struct batch *batches[2]; // to release when it lands
};

static void land_first(struct generator *g, int count)
{
    if (!count)
        return;
    ptx_pass_turn(g);
    g->flight_count -= count;
    ptx_effect(g->w, 0, "wgmma.wait_group.sync.aligned #", g->flight_count);
    for (int i = 0; i < count; i++)
        for (int k = 0; k < 2; k++)
            if (g->flights[i].batches[k])
                ptx_release(g, g->flights[i].batches[k]);
    memmove(g->flights, g->flights + count, (size_t)g->flight_count * sizeof *g->flights);
}

void ptx_take_off(struct generator *g, const struct ir_op *product)
{
    ptx_effect(g->w, 0, "wgmma.commit_group.sync.aligned");
    if (value_of(g, product)->product->stays)
        return;
    if (!g->flights)
        g->flights = ARENA_NEW(g->arena, struct flight, MAX_FLIGHTS);
    g->flights[g->flight_count++] = (struct flight){.product = product};
    land_first(g, g->flight_count == MAX_FLIGHTS);
}

void ptx_land(struct generator *g, const struct ir_op *product)
{
    for (int i = 0; i < g->flight_count; i++)
        if (g->flights[i].product == product)
            land_first(g, i + 1);
}

void ptx_land_all(struct generator *g)
{
    ptx_pass_turn(g);
    land_first(g, g->flight_count);
}

void ptx_land_readers(struct generator *g, const struct ring *ring)
{
    for (int i = g->flight_count - 1; i >= 0; i--)
        for (int k = 0; k < 2; k++)
            if (g->flights[i].batches[k] && g->flights[i].batches[k]->ring == ring) {
                land_first(g, i + 1);
                return;
            }
}

bool ptx_release_on_landing(struct generator *g, struct batch *batch)
{
    for (int i = g->flight_count - 1; i >= 0; i--)
        for (int k = 0; k < 2; k++) {
            const struct staged *staged = value_of(g, g->flights[i].product->operands[k])->staged;
            if (staged && staged->batch == batch) {
                g->flights[i].batches[k] = batch;
                return true;
            }
        }
    return false;
}

static void meet(struct generator *g, ptx_reg guard, const char *how, bool at_other)
{
    ptx_reg group = ptx_u32_with(g->w, IR_SHR, g->warp_thread, GROUP_BITS);
    ptx_reg barrier = at_other ? ptx_u32(g->w, IR_SUB, ptx_int(g->w, FIRST_TURN_BARRIER + 1), group)
                               : ptx_u32_with(g->w, IR_ADD, group, FIRST_TURN_BARRIER);
    ptx_effect(g->w, guard, "bar.~ $, #", how, barrier, 2 << GROUP_BITS);
}

void ptx_begin_turns(struct generator *g)
{
    if (g->takes_turns)
        meet(g, ptx_thread_is(g, 1 << GROUP_BITS, 1 << GROUP_BITS), "arrive", true);
}

void ptx_take_turn(struct generator *g)
{
    if (g->takes_turns && !g->has_turn)
        meet(g, 0, "sync", false);
    g->has_turn = g->takes_turns;
}

void ptx_pass_turn(struct generator *g)
{
    if (g->has_turn)
        meet(g, 0, "arrive", true);
    g->has_turn = false;
}
