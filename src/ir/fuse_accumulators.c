// Turns `acc + mma(a, b)` into `mma(a, b, acc)`, as the order of a product's sum is unspecified.
//
// The first form adds +0 too, so its result is never -0. The second therefore starts from
// `acc + 0`, unless `acc` cannot be -0; where a loop carries it, that is done once, before the
// loop. A loop of `acc -= mma(a, b)` sums its products from zero, and they are subtracted after it.
#include "ir/hoist_invariants.h"
#include "ir/passes.h"

enum { MAX_DEPTH = 8 };

struct fuser {
    int *uses;        // by id
    bool *is_settled; // by id: a carried value that is known, or supposed, never to be -0
    bool *is_negated; // by id: a subtraction that adds, as its loop carries what is taken away
    bool has_work;
};

static void count_uses(struct ir_op *op, void *context)
{
    struct fuser *u = context;
    for (int k = 0; k < op->operand_count; k++)
        u->uses[op->operands[k]->id]++;
    for (int k = 0; k < 2 && op->regions[k]; k++)
        for (int j = 0; j < op->regions[k]->yield_count; j++)
            u->uses[op->regions[k]->yields[j]->id]++;
}

static bool is_product(const struct ir_op *op)
{
    return op->opcode == IR_MMA || op->opcode == IR_MMA_SCALED;
}

// Whether `op` is a sum of products from +0, which only `user` needs.
static bool is_product_sum(const struct fuser *u, const struct ir_op *op, const struct ir_op *user,
                           int depth)
{
    if (depth == MAX_DEPTH || u->uses[op->id] != 1 || op->region != user->region)
        return false;
    if (op->opcode == IR_ADD)
        return is_product_sum(u, op->operands[0], op, depth + 1) &&
               is_product_sum(u, op->operands[1], op, depth + 1);
    // Under fast_math, adding FP8 products apart is how a kernel asks for all the bits of f32.
    if (!is_product(op) || (op->attributes.fast && dtype_size(op->operands[0]->type.dtype) == 1))
        return false;
    const struct ir_op *sum = op->operands[2];
    return ir_is_constant(sum) ? sum->attributes.bits == 0 : is_product_sum(u, sum, op, depth + 1);
}

// A tile that was read or broadcast, such as a bias, is better added after the product.
static bool is_accumulator(const struct ir_op *op, int depth)
{
    for (int k = 0; k < op->operand_count && ir_is_elementwise(op) && depth < MAX_DEPTH / 2; k++)
        if (!ir_is_constant(op->operands[k]) && is_accumulator(op->operands[k], depth + 1))
            return true;
    return op->opcode == IR_ARGUMENT || op->opcode == IR_RESULT || is_product(op) ||
           ir_is_constant(op);
}

// For an addition that can be fused, which operand holds the products; else -1.
static int product_side(const struct fuser *u, const struct ir_op *op)
{
    for (int k = 1; k >= 0 && op->opcode == IR_ADD; k--)
        if (is_product_sum(u, op->operands[k], op, 0) && is_accumulator(op->operands[!k], 0))
            return k;
    return -1;
}

static bool is_loop(const struct ir_op *op)
{
    return op && (op->opcode == IR_FOR || op->opcode == IR_LOOP);
}

static bool is_never_minus_zero(struct fuser *u, const struct ir_op *op, int depth);

static bool carries_no_minus_zero(struct fuser *u, const struct ir_op *loop, int index, int depth)
{
    const struct ir_region *body = loop->regions[0];
    bool *is_settled = &u->is_settled[body->arguments[ir_first_carried_argument(loop) + index]->id];
    if (*is_settled)
        return true;
    *is_settled = true;
    bool holds =
        is_never_minus_zero(u, loop->operands[ir_first_carried_operand(loop) + index], depth) &&
        is_never_minus_zero(u, body->yields[1 + index], depth);
    *is_settled = false;
    return holds;
}

static bool is_never_minus_zero(struct fuser *u, const struct ir_op *op, int depth)
{
    int index = op->attributes.index;
    if (ir_is_constant(op))
        return op->attributes.bits != dtype_encode(op->type.dtype, -0.0);
    if (++depth > MAX_DEPTH)
        return false;
    if (is_product(op))
        return is_never_minus_zero(u, op->operands[2], depth);
    if (op->opcode == IR_ADD)
        return is_never_minus_zero(u, op->operands[1], depth) ||
               is_never_minus_zero(u, op->operands[0], depth);
    if (op->opcode == IR_ARGUMENT && is_loop(op->region->owner))
        return carries_no_minus_zero(u, op->region->owner,
                                     index - ir_first_carried_argument(op->region->owner), depth);
    if (op->opcode != IR_RESULT)
        return false;
    if (is_loop(op->owner))
        return carries_no_minus_zero(u, op->owner, index, depth);
    return is_never_minus_zero(u, op->owner->regions[0]->yields[index], depth) &&
           is_never_minus_zero(u, op->owner->regions[1]->yields[index], depth);
}

static bool needs_zero(struct fuser *u, const struct ir_op *addition, const struct ir_op *sum)
{
    return dtype_is_float(sum->type.dtype) && !addition->attributes.fast &&
           !is_never_minus_zero(u, sum, 0);
}

static struct ir_op *accumulate(struct ir_rewriter *r, const struct ir_op *products,
                                struct ir_op *sum)
{
    if (ir_is_constant(products))
        return sum;
    if (products->opcode == IR_ADD)
        return accumulate(r, products->operands[1], accumulate(r, products->operands[0], sum));
    struct ir_op *operands[5];
    for (int k = 0; k < products->operand_count; k++)
        operands[k] = k == 2 ? accumulate(r, products->operands[k], sum)
                             : ir_mapped(r, products->operands[k]);
    r->f->position = products->location;
    return ir_copy_with(r, products, operands);
}

// The op that adds products to carried value `index`, or subtracts them, if nothing else uses
// either.
static const struct ir_op *update_of(const struct fuser *u, const struct ir_op *loop, int index)
{
    const struct ir_region *body = loop->regions[0];
    const struct ir_op *sum = body->arguments[ir_first_carried_argument(loop) + index];
    const struct ir_op *next = body->yields[1 + index];
    int side = next->opcode == IR_SUB && is_product_sum(u, next->operands[1], next, 0)
                   ? 1
                   : product_side(u, next);
    return side >= 0 && next->operands[!side] == sum && u->uses[sum->id] == 1 &&
                   (next->opcode == IR_ADD || u->uses[next->id] == 1)
               ? next
               : NULL;
}

// Adding -0 changes nothing, so a loop that never runs leaves its sum as it was.
static struct ir_op *zero_to_add(struct ir_rewriter *r, const struct ir_op *loop, tg_dtype dtype)
{
    struct ir_op *zero = ir_real(r->f, dtype, 0), *bounds[3];
    if (loop->opcode == IR_LOOP)
        return zero;
    for (int k = 0; k < 3; k++)
        bounds[k] = ir_mapped(r, loop->operands[k]);
    return ir_select(r->f, ir_never_runs(r->f, bounds), ir_real(r->f, dtype, -0.0), zero);
}

// Until the loop is copied, the place of each result holds the value that it starts from.
static void rewrite_loop(struct ir_rewriter *r, const struct ir_op *old)
{
    struct fuser *u = r->context;
    struct ir_function *f = r->f;
    struct ir_op loop = *old;
    loop.operands =
        arena_copy(f->arena, old->operands, (size_t)old->operand_count, sizeof(struct ir_op *));
    int first = ir_first_carried_operand(old);
    for (int k = 0; k < old->result_count; k++) {
        const struct ir_op *update = update_of(u, old, k);
        const struct ir_op *sum = old->regions[0]->arguments[ir_first_carried_argument(old) + k];
        struct ir_op *initial = ir_mapped(r, old->operands[first + k]);
        if (update && update->opcode == IR_SUB) {
            initial = ir_constant(f, sum->type, 0);
            u->is_negated[update->id] = true;
        } else if (update && needs_zero(u, update, sum)) {
            initial = ir_binary(f, IR_ADD, initial, zero_to_add(r, old, sum->type.dtype));
        }
        u->is_settled[sum->id] = update != NULL;
        r->values[old->results[k]->id] = initial;
        loop.operands[first + k] = old->results[k];
    }
    ir_copy(r, &loop);
    for (int k = 0; k < old->result_count; k++) {
        struct ir_op **result = &r->values[old->results[k]->id];
        const struct ir_op *update = update_of(u, old, k);
        u->is_settled[old->regions[0]->arguments[ir_first_carried_argument(old) + k]->id] = false;
        if (update && update->opcode == IR_SUB)
            *result = ir_binary(f, IR_SUB, ir_mapped(r, old->operands[first + k]), *result);
    }
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct fuser *u = r->context;
    if (is_loop(old)) {
        rewrite_loop(r, old);
        return NULL;
    }
    int side = u->is_negated[old->id] ? 1 : product_side(u, old);
    if (side < 0)
        return ir_copy(r, old);
    struct ir_op *sum = ir_mapped(r, old->operands[!side]);
    if (needs_zero(u, old, old->operands[!side]))
        sum = ir_binary_with(r->f, IR_ADD, sum, 0);
    return accumulate(r, old->operands[side], sum);
}

static void find_work(struct ir_op *op, void *context)
{
    struct fuser *u = context;
    u->has_work |= product_side(u, op) >= 0;
    for (int k = 0; k < op->result_count && is_loop(op); k++)
        u->has_work |= update_of(u, op, k) != NULL;
}

struct ir_function *ir_fuse_accumulators(struct ir_function *f)
{
    size_t count = (size_t)f->op_count;
    struct fuser u = {.uses = ARENA_NEW(f->arena, int, count),
                      .is_settled = ARENA_NEW(f->arena, bool, count),
                      .is_negated = ARENA_NEW(f->arena, bool, count)};
    ir_walk(f->body, count_uses, &u);
    ir_walk(f->body, find_work, &u);
    return u.has_work ? ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = &u}, f) : f;
}
