// Keeps a program's accesses in order, though different threads make them: by a barrier wherever
// two on one chain might meet, and one of them writes.
#include "target/ptx/product.h"

#include <string.h>

enum { HAS_READ = 1, HAS_WRITTEN = 2 };

void ptx_barrier(struct generator *g)
{
    ptx_pass_turn(g);
    if (g->thread_bits == WARP_BITS)
        ptx_effect(g->w, 0, "bar.warp.sync -1");
    else
        ptx_effect(g->w, 0, "bar.sync 1, #", 1 << g->thread_bits);
    memset(g->pending, 0, (size_t)g->f->chain_count);
}

static bool is_access(const struct ir_op *op)
{
    return ir_form_of(op) == IR_FORM_READ ||
           (ir_form_of(op) == IR_FORM_WRITE && op->opcode != IR_ASSUME);
}

static bool orders_all_chains(const struct ir_op *op)
{
    return op->opcode == IR_FENCE || op->attributes.access.order > IR_RELAXED;
}

static int chain_of(const struct ir_op *op)
{
    return op->opcode == IR_PRINT ? IR_CHAIN_SHARED : op->attributes.access.chain;
}

// An atomic read counts as a write, so that a later one never sees an earlier value.
static unsigned char effect_of(const struct ir_op *op)
{
    bool is_weak = op->attributes.access.order == IR_WEAK;
    return ir_form_of(op) == IR_FORM_READ && is_weak ? HAS_READ : HAS_WRITTEN;
}

void ptx_order_before(struct generator *g, const struct ir_op *access)
{
    int pending = chain_of(access) == IR_CHAIN_NONE ? 0 : g->pending[chain_of(access)];
    if (orders_all_chains(access) || pending & HAS_WRITTEN ||
        (pending && effect_of(access) == HAS_WRITTEN))
        ptx_barrier(g);
    g->pending[chain_of(access)] |= effect_of(access);
}

void ptx_order_after(struct generator *g, const struct ir_op *access)
{
    if (access->attributes.access.order > IR_RELAXED)
        ptx_barrier(g);
}

void ptx_assume_done(struct generator *g, const struct ir_op *control)
{
    for (int i = value_of(g, control)->position; i <= value_of(g, control)->end; i++)
        if (is_access(g->ops[i]))
            g->pending[chain_of(g->ops[i])] |= effect_of(g->ops[i]);
}

bool ptx_is_only_access(const struct generator *g, const struct ir_op *access)
{
    for (int i = 0; i < g->op_count; i++) {
        const struct ir_op *op = g->ops[i];
        if (is_access(op) && op != access &&
            (orders_all_chains(op) || chain_of(op) == chain_of(access)))
            return false;
    }
    return !value_of(g, access)->repeats;
}
