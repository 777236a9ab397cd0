// Chooses how loads use the L1 cache, and how far the assembler may move those that stream.
//
// Where a kernel streams one input past another, which all its blocks read, and writes less than it
// reads, the stream stays out of L1.
#include "target/ptx/choose/choices.h"
#include "target/ptx/rewrite/rewrite.h"

static bool streams_past_another(const struct choices *c)
{
    int64_t common = 0, streamed = 0, stored = 0; // elements
    for (int i = 0; i < c->op_count; i++) {
        const struct ir_op *op = c->ops[i];
        if (op->opcode == IR_STORE)
            stored += ir_element_count(op->operands[1]->type);
        else if (ptx_streams(c->origins, op))
            streamed += ir_element_count(op->type);
        else if (op->opcode == IR_LOAD && !(c->origins[op->id] & FROM_BLOCK))
            common += ir_element_count(op->type);
    }
    return common && stored < streamed;
}

// Indices that are data may name one row many times, which the L2 cache would serve one by one.
static void cache_gathers(struct choices *c)
{
    bool *is_data = ARENA_NEW(c->k->arena, bool, (size_t)c->k->f->op_count + 1);
    for (int i = 0; i < c->op_count; i++) {
        const struct ir_op *op = c->ops[i];
        struct staged *staged = choice_of(c, op)->staged;
        if (staged && op->opcode == IR_GATHER)
            c->k->needs_l1 |= staged->is_cached = is_data[op->operands[1]->id];
        is_data[op->id] = ir_form_of(op) == IR_FORM_READ && op->type.rank;
        for (int k = 0; k < op->operand_count; k++)
            is_data[op->id] |= is_data[op->operands[k]->id];
    }
}

void choose_caching(struct choices *c)
{
    cache_gathers(c);
    c->origins = ptx_trace_origins(c->k->f);
    bool bypasses = c->k->architecture->has_dependent_launch && streams_past_another(c);
    for (int i = 0; i < c->op_count; i++)
        if (ptx_streams(c->origins, c->ops[i]))
            choice_of(c, c->ops[i])->load_options =
                bypasses ? GPU_BYPASSES_L1 | GPU_PINS_LOADS : GPU_PINS_LOADS | GPU_PINS_WORK;
}
