// Splits a loop of matrix products, so that its masks are computed only where they can matter.
//
// A mask compares sums of the counter, values from outside the loop, and tiles of known range. That
// it holds in every element is then a bound on the counter. The iterations within all such bounds
// become a loop without the masks; the iterations before and after it keep them.
#include "ir/facts.h"
#include "ir/induction.h"
#include "ir/passes.h"

enum { MAX_MASKS = 8, MAX_SCALE = 1 << 12, MAX_DEPTH = 6, MAX_BODY = 2000 };

// slope * counter + fixed + a value from low to high, all exact in i64.
struct sum {
    wide slope, low, high;
    struct ir_op *fixed;
    bool may_wrap; // the ops that it came from equal it only if it fits their type
};

struct splitter {
    struct ir_rewriter *r;
    const struct ir_op *loop;
    int count;
    struct mask {
        const struct ir_op *comparison;
        bool truth;
    } masks[MAX_MASKS];
    struct ir_op *from, *until; // i64: the masks hold for counters in [from, until); or NULL
    bool is_clear;              // the loop being built is that one
};

static bool add_to_sum(const struct splitter *s, struct sum *sum, const struct ir_op *op,
                       wide scale, int depth)
{
    struct ir_function *f = s->r->f;
    const struct ir_region *body = s->loop->regions[0];
    struct ir_op *const *x = op->operands;
    if (depth > MAX_DEPTH || scale > MAX_SCALE || scale < -MAX_SCALE)
        return false;
    if (op == body->arguments[0]) {
        sum->slope += scale;
    } else if (op->type.rank == 0 && op->region->depth < body->depth) {
        struct ir_op *term =
            ir_binary_with(f, IR_MUL, ir_convert(f, ir_mapped(s->r, op), TG_I64), scale);
        sum->fixed = ir_binary(f, IR_ADD, sum->fixed, term);
    } else if (op->opcode == IR_BROADCAST || op->opcode == IR_RESHAPE ||
               (op->opcode == IR_KNOWN && !op->type.rank)) {
        return add_to_sum(s, sum, x[0], scale, depth);
    } else if (op->opcode == IR_ADD || op->opcode == IR_SUB) {
        sum->may_wrap |= !facts_never_wraps(op);
        return add_to_sum(s, sum, x[0], scale, depth + 1) &&
               add_to_sum(s, sum, x[1], op->opcode == IR_ADD ? scale : -scale, depth + 1);
    } else if (op->opcode == IR_MUL && ir_is_constant(x[1])) {
        sum->may_wrap |= !facts_never_wraps(op);
        return add_to_sum(s, sum, x[0], scale * ir_integer_value(x[1]), depth + 1);
    } else {
        sum->low += scale * (scale > 0 ? op->facts.low : op->facts.high);
        sum->high += scale * (scale > 0 ? op->facts.high : op->facts.low);
        return ir_is_constant(op) || op->facts.high - op->facts.low <= IR_MAX_TILE_ELEMENTS;
    }
    return true;
}

// Keeps only the counters for which slope * counter + rest >= 0.
static void require(struct splitter *s, wide slope, struct ir_op *rest)
{
    struct ir_function *f = s->r->f;
    if (slope > 0) {
        struct ir_op *from = ir_unary(f, IR_NEG, floor_divide(f, rest, slope));
        s->from = s->from ? ir_binary(f, IR_MAX, s->from, from) : from;
        return;
    }
    struct ir_op *until =
        slope ? ir_binary_with(f, IR_ADD, floor_divide(f, rest, -slope), 1)
              : ir_select(f, ir_binary_with(f, IR_LT, rest, 0), ir_integer(f, TG_I64, INT32_MIN),
                          ir_integer(f, TG_I64, INT32_MAX));
    s->until = s->until ? ir_binary(f, IR_MIN, s->until, until) : until;
}

// Requires small + gap <= large, in every element.
static void require_order(struct splitter *s, const struct sum *small, int gap,
                          const struct sum *large)
{
    struct ir_function *f = s->r->f;
    struct ir_op *room = ir_binary(f, IR_SUB, large->fixed, small->fixed);
    room = ir_binary_with(f, IR_ADD, room, large->low - small->high - gap);
    struct ir_facts counter = s->loop->regions[0]->arguments[0]->facts;
    wide slope = large->slope - small->slope;
    if (room->facts.low + slope * (slope > 0 ? counter.low : counter.high) < 0)
        require(s, slope, room);
}

static void take_comparison(struct splitter *s, const struct ir_op *op, bool truth)
{
    struct ir_op *zero = ir_integer(s->r->f, TG_I64, 0);
    struct sum small = {.fixed = zero}, large = {.fixed = zero};
    for (int k = 0; k < s->count; k++)
        if (s->masks[k].comparison == op)
            return;
    if (s->count == MAX_MASKS || op->operands[0]->type.dtype != TG_I32 ||
        !add_to_sum(s, &small, op->operands[!truth], 1, 0) ||
        !add_to_sum(s, &large, op->operands[truth], 1, 0) || small.slope == large.slope)
        return;
    require_order(s, &small, (op->opcode == IR_LT) == truth, &large);
    if (small.may_wrap)
        require_order(s, &(struct sum){0, INT32_MIN, INT32_MIN, zero, false}, 0, &small);
    if (large.may_wrap)
        require_order(s, &large, 0, &(struct sum){0, INT32_MAX, INT32_MAX, zero, false});
    s->masks[s->count++] = (struct mask){op, truth};
}

// Finds the comparisons that must go one way for the mask to be `truth`.
static void take_mask(struct splitter *s, const struct ir_op *mask, bool truth, int depth)
{
    if (depth > MAX_DEPTH || mask->region != s->loop->regions[0])
        return;
    if (mask->opcode == IR_LT || mask->opcode == IR_LE) {
        take_comparison(s, mask, truth);
    } else if (mask->opcode == IR_XOR && ir_is_integer(mask->operands[1], 1)) {
        take_mask(s, mask->operands[0], !truth, depth + 1);
    } else if (mask->opcode == (truth ? IR_AND : IR_OR) || mask->opcode == IR_BROADCAST ||
               mask->opcode == IR_RESHAPE) {
        for (int k = 0; k < mask->operand_count; k++)
            take_mask(s, mask->operands[k], truth, depth + 1);
    }
}

static bool is_uniform(const struct ir_op *op)
{
    return ir_is_constant(op) || (op->opcode == IR_BROADCAST && op->operands[0]->type.rank == 0);
}

struct census {
    int ops, products, loops;
};

static void count_op(struct ir_op *op, void *context)
{
    struct census *census = context;
    census->ops++;
    census->products += op->opcode == IR_MMA || op->opcode == IR_MMA_SCALED;
    census->loops += op->opcode == IR_FOR || op->opcode == IR_LOOP;
}

// Splitting doubles or triples the code, so it is for innermost loops that do heavy work.
static bool is_worth_splitting(const struct ir_op *loop)
{
    struct census census = {0};
    const struct ir_op *step = loop->operands[2];
    ir_walk(loop->regions[0], count_op, &census);
    return census.products && !census.loops && census.ops <= MAX_BODY &&
           step->type.dtype == TG_I32 && ir_is_constant(step) && step->facts.low > 0 &&
           ir_is_integer(loop->regions[0]->yields[0], 1);
}

// Builds the iterations from `first` that are below `bound`, if there is one, and gives the next
// counter. `old` is left ready for the next part, whose carried values start from this one's
// results.
static struct ir_op *build_part(struct splitter *s, struct ir_op *old, struct ir_op *first,
                                struct ir_op *bound)
{
    struct ir_function *f = s->r->f;
    const struct ir_op *counter = old->regions[0]->arguments[0];
    struct ir_op *limit = ir_mapped(s->r, old->operands[1]),
                 *step = ir_mapped(s->r, old->operands[2]);
    struct ir_op *next = bound ? counter_from(f, first, bound, ir_integer_value(step)) : NULL;
    struct ir_op *loop =
        ir_begin_for(f, first, next ? ir_binary(f, IR_MIN, limit, next) : limit, step);
    struct ir_op *value = loop->regions[0]->arguments[0];
    bool is_vaguer =
        value->facts.zeros < counter->facts.zeros || value->facts.low < counter->facts.low;
    s->r->values[counter->id] = is_vaguer ? ir_known(f, value, counter->facts) : value;
    ir_finish_loop(s->r, old, loop, NULL);
    for (int k = 0; k < old->result_count; k++)
        old->operands[ir_first_carried_operand(old) + k] = old->results[k];
    return next;
}

static void split(struct splitter *s)
{
    struct ir_op old = *s->loop;
    old.operands =
        arena_copy(s->r->f->arena, old.operands, (size_t)old.operand_count, sizeof(struct ir_op *));
    struct ir_op *first = ir_mapped(s->r, old.operands[0]);
    if (s->from)
        first = build_part(s, &old, first, s->from);
    s->is_clear = true;
    first = build_part(s, &old, first, s->until);
    s->is_clear = false;
    if (s->until)
        build_part(s, &old, first, NULL);
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct splitter *s = r->context;
    for (int k = 0; k < s->count && s->is_clear; k++)
        if (s->masks[k].comparison == old)
            return ir_constant(r->f, old->type, s->masks[k].truth);
    if (old->opcode != IR_FOR || !is_worth_splitting(old))
        return ir_copy(r, old);

    *s = (struct splitter){.r = r, .loop = old};
    IR_EACH_OP (op, old->regions[0]) {
        if (op->opcode == IR_SELECT && op->type.rank &&
            is_uniform(op->operands[1]) != is_uniform(op->operands[2]))
            take_mask(s, op->operands[0], is_uniform(op->operands[2]), 0);
        if (op->opcode == IR_GATHER || op->opcode == IR_SCATTER)
            take_mask(s, op->operands[2], true, 0);
    }
    if (!s->count)
        return ir_copy(r, old);
    split(s);
    return NULL;
}

struct ir_function *ir_split_loops(const struct ir_function *f)
{
    struct splitter splitter = {0};
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = &splitter}, f);
}
