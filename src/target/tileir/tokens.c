// Tile IR orders accesses only through tokens. This threads them along each chain.
//
// Weak reads wait for the chain's last write, and not for each other. All else waits for everything
// before it on the chain, or for a fence or a strong order, on every chain.
#include "target/tileir/lower.h"

#include <string.h>

static bool orders_all_chains(const struct ir_op *op)
{
    return op->opcode == IR_FENCE || op->attributes.access.order > IR_RELAXED;
}

// Atomic reads count as writes, so that a later one never sees an earlier value.
static bool is_weak_read(const struct ir_op *op)
{
    return ir_form_of(op) == IR_FORM_READ && op->attributes.access.order == IR_WEAK;
}

static int chain_of(const struct ir_op *op)
{
    return op->opcode == IR_PRINT ? IR_CHAIN_SHARED : op->attributes.access.chain;
}

static int join(struct lowering *l, int count, const int64_t *tokens)
{
    if (count == 1)
        return (int)tokens[0];
    return WRITE_OP(l, "join_tokens", RESULTS(tg_tileir_token(l->b)),
                    LIST("operands", count, tokens));
}

static int join_all_chains(struct lowering *l)
{
    int64_t *tokens = ARENA_NEW(l->arena, int64_t, l->chain_count);
    int count = 0;
    for (int chain = IR_CHAIN_NONE + 1; chain < l->chain_count; chain++)
        if (count == 0 || tokens[count - 1] != l->chains[chain].settled)
            tokens[count++] = l->chains[chain].settled;
    return join(l, count, tokens);
}

void tokens_begin(struct lowering *l)
{
    int count = l->function->chain_count;
    l->chain_count = count > IR_CHAIN_FIRST_FREE ? count : IR_CHAIN_FIRST_FREE;
    l->chains = ARENA_NEW(l->arena, struct chain, l->chain_count);
    int start = WRITE_OP(l, "make_token", RESULTS(tg_tileir_token(l->b)));
    for (int chain = 0; chain < l->chain_count; chain++)
        l->chains[chain] = (struct chain){start, start};
}

int token_before(struct lowering *l, const struct ir_op *access)
{
    if (orders_all_chains(access))
        return join_all_chains(l);
    const struct chain *chain = &l->chains[chain_of(access)];
    return is_weak_read(access) ? chain->written : chain->settled;
}

void token_after(struct lowering *l, const struct ir_op *access, int token)
{
    if (orders_all_chains(access)) {
        for (int chain = IR_CHAIN_NONE + 1; chain < l->chain_count; chain++)
            l->chains[chain] = (struct chain){token, token};
        return;
    }
    if (chain_of(access) == IR_CHAIN_NONE)
        return;
    struct chain *chain = &l->chains[chain_of(access)];
    if (!is_weak_read(access))
        *chain = (struct chain){token, token};
    else if (chain->settled == chain->written)
        chain->settled = token;
    else
        chain->settled = join(l, 2, (int64_t[]){chain->settled, token});
}

struct survey {
    int chain_count;
    bool *is_touched, *is_written;
};

static void survey_op(struct ir_op *op, void *context)
{
    struct survey *survey = context;
    enum ir_form form = ir_form_of(op);
    if ((form != IR_FORM_READ && form != IR_FORM_WRITE) || op->opcode == IR_ASSUME)
        return;
    if (orders_all_chains(op)) {
        for (int chain = 0; chain < survey->chain_count; chain++)
            survey->is_touched[chain] = survey->is_written[chain] = true;
        return;
    }
    survey->is_touched[chain_of(op)] = true;
    survey->is_written[chain_of(op)] |= !is_weak_read(op);
}

// Programs have no order among themselves, so one's stores may overlap the next one's work.
static bool is_loop_over_programs(const struct lowering *l, const struct ir_op *op)
{
    return l->function->plan->loops && op->opcode == IR_FOR && op == l->function->body->last;
}

struct crossing crossing_find(struct lowering *l, const struct ir_op *op)
{
    struct arena *arena = l->arena;
    struct survey survey = {l->chain_count, ARENA_NEW(arena, bool, l->chain_count),
                            ARENA_NEW(arena, bool, l->chain_count)};
    for (int i = 0; i < 2 && op->regions[i] && !is_loop_over_programs(l, op); i++)
        ir_walk(op->regions[i], survey_op, &survey);

    struct crossing crossing = {.is_written = survey.is_written};
    crossing.saved = arena_copy(arena, l->chains, l->chain_count, sizeof *l->chains);
    for (int chain = IR_CHAIN_NONE + 1; chain < l->chain_count; chain++)
        if (survey.is_touched[chain])
            ARENA_PUSH(arena, crossing.chains, crossing.count, chain);
    return crossing;
}

void crossing_collect(const struct lowering *l, const struct crossing *crossing, int64_t *tokens)
{
    for (int i = 0; i < crossing->count; i++)
        tokens[i] = l->chains[crossing->chains[i]].settled;
}

void crossing_restore(struct lowering *l, const struct crossing *crossing)
{
    memcpy(l->chains, crossing->saved, (size_t)l->chain_count * sizeof *l->chains);
}

void crossing_resume(struct lowering *l, const struct crossing *crossing, int first_token)
{
    crossing_restore(l, crossing);
    for (int i = 0; i < crossing->count; i++) {
        int chain = crossing->chains[i];
        l->chains[chain].settled = first_token + i;
        if (crossing->is_written[chain])
            l->chains[chain].written = first_token + i;
    }
}
