// A warp group takes the turn before it issues products. It passes the turn on before it waits for
// anything that the other may have to do, and before any branch.
#include "target/ptx/passes/passes.h"

static bool is_worthwhile(const struct gpu_kernel *k)
{
    bool has_products = false, has_math = false; // in a loop
    GPU_WALK (op, k->workers) {
        bool is_math = op->opcode == GPU_COMPUTE && ir_form_of(op->source) == IR_FORM_MATH;
        if (op->opcode == GPU_BARRIER && gpu_repeats(k, op))
            return false; // it keeps the two in step
        has_products |= op->opcode == GPU_WGMMA && gpu_repeats(k, op);
        has_math |= is_math && gpu_repeats(k, op);
    }
    return has_products && has_math && k->ring_count && k->thread_bits == GROUP_BITS + 1;
}

static void add_turns(struct gpu_kernel *k, struct gpu_region *region)
{
    const struct ir_op *holder = NULL;
    for (struct gpu_op *op = region->first;; op = op->next) {
        bool must_pass = !op || gpu_is_control(op) || op->opcode == GPU_WGMMA_WAIT ||
                         op->opcode == GPU_RELEASE || op->opcode == GPU_BARRIER;
        if (holder && must_pass) {
            gpu_insert(region, op, gpu_new(k, GPU_PASS_TURN, holder));
            holder = NULL;
        }
        if (!op)
            return;
        if (!holder && op->opcode == GPU_WGMMA)
            gpu_insert(region, op, gpu_new(k, GPU_TAKE_TURN, holder = op->source));
        for (int i = 0; i < 2 && op->regions[i]; i++)
            add_turns(k, op->regions[i]);
    }
}

void gpu_ping_pong(struct gpu_kernel *k)
{
    if (!is_worthwhile(k))
        return;
    add_turns(k, k->workers);
    struct gpu_op *first = k->workers->first;
    struct gpu_op *start = gpu_insert(k->workers, first, gpu_new(k, GPU_PASS_TURN, first->source));
    start->threads = (struct part){1 << GROUP_BITS, 1 << GROUP_BITS};
    gpu_number(k->workers);
}
