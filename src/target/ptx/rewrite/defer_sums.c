// Under fast_math, a loop that adds up the rows of a product's result keeps a few sums for each
// row, and adds those together once, after its end. Each lane of a warp then keeps its own, and no
// iteration waits for shuffles.
#include "target/ptx/rewrite/rewrite.h"

enum { KEPT = 8 }; // the columns of a product that four lanes share
enum { MAX_DEPTH = 8 };

struct deferral { // of `next = sum * fade + rows`
    const struct ir_op *sum, *fade, *rows, *next;
};

struct deferrer {
    bool has_product;
    int *uses;                  // by id
    struct deferral *deferrals; // by the id of `next`
};

static bool follows_product(const struct ir_op *op, int depth)
{
    for (int k = 0; k < op->operand_count && ir_is_elementwise(op) && depth; k++)
        if (follows_product(op->operands[k], depth - 1))
            return true;
    return op->opcode == IR_MMA;
}

// exp(a - max(a, b)), which is at most 1: so it makes no part infinite that the whole is not.
static bool only_shrinks(const struct ir_op *op)
{
    if ((op->opcode != IR_EXP && op->opcode != IR_EXP2) || op->operands[0]->opcode != IR_SUB)
        return false;
    const struct ir_op *a = op->operands[0]->operands[0], *peak = op->operands[0]->operands[1];
    return (peak->opcode == IR_MAX || peak->opcode == IR_FMAX) &&
           (peak->operands[0] == a || peak->operands[1] == a);
}

static bool sums_rows(const struct ir_op *op)
{
    if (op->opcode != IR_REDUCE || op->type.rank != 2 || op->attributes.index != 1 ||
        ir_combiner(op) != IR_ADD)
        return false;
    int columns = op->operands[0]->type.shape[1];
    return columns > KEPT && columns % KEPT == 0 && follows_product(op->operands[0], MAX_DEPTH);
}

static bool can_defer(const struct deferrer *d, struct deferral *found)
{
    const struct ir_op *next = found->next;
    if (next->opcode != IR_ADD || !next->attributes.fast || next->type.dtype != TG_F32 ||
        next->region != found->sum->region || d->uses[next->id] || d->uses[found->sum->id] != 1)
        return false;
    int k = sums_rows(next->operands[1]);
    const struct ir_op *kept = next->operands[!k];
    found->rows = next->operands[k];
    for (int i = 0; i < 2 && kept->opcode == IR_MUL && d->uses[kept->id] == 1; i++)
        if (kept->operands[i] == found->sum && only_shrinks(kept->operands[!i]))
            found->fade = kept->operands[!i];
    return sums_rows(found->rows) && (found->fade || kept == found->sum);
}

static struct ir_op *add_in_parts(struct ir_rewriter *r, const struct deferral *deferral)
{
    struct ir_function *f = r->f;
    struct ir_op *tile = ir_mapped(r, deferral->rows->operands[0]),
                 *sums = ir_mapped(r, deferral->sum);
    const int32_t shape[] = {tile->type.shape[0], tile->type.shape[1] / KEPT, KEPT};
    f->fast_math = true;
    struct ir_op *parts =
        ir_combine(f, IR_REDUCE, ir_reshape(f, tile, ir_tile(TG_F32, 3, shape)), 1, IR_ADD);
    if (deferral->fade)
        sums = ir_binary(f, IR_MUL, sums, ir_mapped(r, deferral->fade));
    sums = ir_binary(f, IR_ADD, sums, ir_reshape(f, parts, sums->type));
    f->fast_math = false;
    return sums;
}

// Whether the old loop yields a value as two of its results.
static bool is_yielded_twice(const struct ir_region *body, const struct ir_op *value)
{
    int count = 0;
    for (int k = 1; k < body->yield_count; k++)
        count += body->yields[k] == value;
    return count > 1;
}

static void copy_loop(struct ir_rewriter *r, const struct ir_op *old)
{
    struct deferrer *d = r->context;
    struct ir_function *f = r->f;
    const struct ir_region *body = old->regions[0];
    struct ir_op **initials = ARENA_NEW(f->arena, struct ir_op *, (size_t)old->result_count + 1);
    for (int k = 0; k < old->result_count; k++) {
        struct deferral found = {.sum = body->arguments[1 + k], .next = body->yields[1 + k]};
        initials[k] = ir_mapped(r, old->operands[ir_first_carried_operand(old) + k]);
        if (!can_defer(d, &found) || is_yielded_twice(body, found.next))
            continue;
        d->deferrals[found.next->id] = found;
        initials[k] =
            ir_broadcast(f, ir_binary(f, IR_MUL, initials[k], ir_real(f, TG_F32, 1.0 / KEPT)),
                         ir_tile(TG_F32, 2, (int32_t[]){found.sum->type.shape[0], KEPT}));
    }
    struct ir_op *loop =
        ir_begin_for(f, ir_mapped(r, old->operands[0]), ir_mapped(r, old->operands[1]),
                     ir_mapped(r, old->operands[2]));
    r->values[body->arguments[0]->id] = loop->regions[0]->arguments[0];
    for (int k = 0; k < old->result_count; k++)
        r->values[body->arguments[1 + k]->id] = ir_carry(f, loop, initials[k]);
    ir_rewrite_region(r, body);
    for (int k = 0; k < body->yield_count; k++)
        ir_yield(f, f->cursor, ir_mapped(r, body->yields[k]));
    ir_end(f, loop);
    for (int k = 0; k < old->result_count; k++) {
        struct ir_op *result = ir_result(f, loop, k);
        bool is_deferred = d->deferrals[body->yields[1 + k]->id].next;
        r->values[old->results[k]->id] =
            is_deferred ? ir_combine(f, IR_REDUCE, result, 1, IR_ADD) : result;
    }
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    const struct deferrer *d = r->context;
    if (old->opcode == IR_FOR) {
        copy_loop(r, old);
        return NULL;
    }
    if (d->deferrals[old->id].next)
        return add_in_parts(r, &d->deferrals[old->id]);
    // Its one user is the deferred sum, which does this itself.
    for (int k = 0; k < 2 && old->opcode == IR_MUL; k++)
        if (!ir_same_type(ir_mapped(r, old->operands[k])->type, old->type))
            return NULL;
    return ir_copy(r, old);
}

// A loop's own yields are left out of the count.
static void count_uses(struct ir_op *op, void *context)
{
    struct deferrer *d = context;
    for (int k = 0; k < op->operand_count; k++)
        d->uses[op->operands[k]->id]++;
    for (int i = 0; i < 2 && op->regions[i]; i++)
        for (int k = 0; k < op->regions[i]->yield_count; k++) {
            const struct ir_op *value = op->regions[i]->yields[k];
            d->uses[value->id] += op->opcode != IR_FOR || value->region != op->regions[0] ||
                                  value->opcode == IR_ARGUMENT;
        }
    d->has_product |= op->opcode == IR_MMA && op->attributes.fast;
}

struct ir_function *ptx_defer_sums(const struct ir_function *f)
{
    struct deferrer d = {.uses = ARENA_NEW(f->arena, int, (size_t)f->op_count + 1)};
    ir_walk(f->body, count_uses, &d);
    if (!d.has_product)
        return (struct ir_function *)f;
    d.deferrals = ARENA_NEW(f->arena, struct deferral, (size_t)f->op_count + 1);
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = &d}, f);
}
