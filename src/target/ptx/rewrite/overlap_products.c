// Delays a loop's last product by one iteration, so that it runs while the next iteration's
// arithmetic does.
//
// The loop has a last product that adds to a carried sum which nothing else reads, and work that
// makes one of its operands: from a first product's result, or from loads. The head of an iteration
// is all that does not need the sum; its tail is the last product, with its loads. The first head
// goes before the loop, and the last tail after it.
#include "ir/facts.h"
#include "target/ptx/rewrite/rewrite.h"

enum {
    LEAST_ROWS = 64,      // of a product that runs apart from the threads
    MAX_ROW_BYTES = 1600, // of all sums and the delayed values: what registers can hold
    MAX_PENDING = 8,
    NEEDS_SUM = 1,
    NEEDS_PRODUCT = 2,
    NEEDS_CARRIED = 4,
    IN_TAIL = 8,
    RUNS_ONCE = 16, // or needs an op that does
};

struct delay {
    struct ir_rewriter *r;
    const struct ir_op *loop, *first, *last;
    int computed;         // the last product's operand that the head makes
    int sum;              // its place among the carried values
    unsigned char *marks; // by id
    int pending_count;
    const struct ir_op *pending[MAX_PENDING]; // what a head hands to its tail
    struct ir_op **head; // by id: the head's values, while the tail has their places
};

static const struct ir_op *unshaped(const struct ir_op *op)
{
    while (op->opcode == IR_PERMUTE || op->opcode == IR_RESHAPE)
        op = op->operands[0];
    return op;
}

// In its loop, and into a type that wgmma takes from registers. TMA does the rounding to tf32.
static bool is_computed(const struct ir_op *operand)
{
    const struct ir_op *op = unshaped(operand);
    return ir_is_elementwise(op) && op->region == operand->region &&
           dtype_size(op->type.dtype) <= 2;
}

// The operand is copied in each iteration, which pays only if many columns share it.
static bool is_worth_making_early(const struct ir_op *mma)
{
    enum { LEAST_COLUMNS = 256 };
    bool is_second = is_computed(mma->operands[1]);
    return is_computed(mma->operands[0]) != is_second &&
           mma->type.shape[mma->type.rank - 1 - is_second] >= LEAST_COLUMNS;
}

// Of the last product, once its computed operand is the first.
static int rows_of(const struct delay *d)
{
    return d->last->type.shape[d->last->type.rank - 2 + d->computed];
}

static bool find_products(struct delay *d)
{
    const struct ir_region *body = d->loop->regions[0];
    IR_EACH_OP (op, body) {
        enum ir_form form = ir_form_of(op);
        if ((form > IR_FORM_READ && op->opcode != IR_ASSUME) ||
            (form == IR_FORM_READ && op->attributes.access.chain != IR_CHAIN_NONE))
            return false;
        if (op->opcode == IR_MMA)
            *(d->first ? &d->last : &d->first) = op;
    }
    if (!d->last && d->first && is_worth_making_early(d->first)) {
        d->last = d->first;
        d->first = NULL;
        d->computed = is_computed(d->last->operands[1]);
    }
    while (d->last && d->sum < d->loop->result_count && body->yields[1 + d->sum] != d->last)
        d->sum++;
    return d->last && d->sum < d->loop->result_count && rows_of(d) >= LEAST_ROWS;
}

static bool mark_needs(struct delay *d)
{
    const struct ir_region *body = d->loop->regions[0];
    for (int k = 0; k < d->loop->result_count; k++)
        d->marks[body->arguments[1 + k]->id] = k == d->sum ? NEEDS_SUM : NEEDS_CARRIED;
    IR_EACH_OP (op, body) {
        bool is_made = !d->first && op == unshaped(d->last->operands[d->computed]);
        d->marks[op->id] = op->opcode == IR_MMA || is_made ? NEEDS_PRODUCT
                           : ir_must_run_once(op)          ? RUNS_ONCE
                                                           : 0;
        for (int k = 0; k < op->operand_count; k++)
            d->marks[op->id] |= d->marks[op->operands[k]->id];
    }
    for (int k = 0; k < d->loop->result_count; k++)
        if ((d->marks[body->yields[1 + k]->id] & NEEDS_SUM) != (k == d->sum))
            return false;
    const struct ir_op *operand = d->last->operands[d->computed];
    return d->marks[operand->id] & NEEDS_PRODUCT &&
           !(d->marks[(d->first ? d->first : operand)->id] & NEEDS_SUM);
}

// The tail computes for itself what needs the sum, needs only the counter, or only moves elements.
static bool mark_tail(struct delay *d, const struct ir_op *op, int depth)
{
    unsigned char *mark = &d->marks[op->id];
    if (op->region != d->loop->regions[0] || *mark & IN_TAIL)
        return true;
    if (*mark && !(*mark & NEEDS_SUM) && ir_form_of(op) != IR_FORM_SHAPE) {
        for (int k = 0; k < d->pending_count; k++)
            if (d->pending[k] == op)
                return true;
        if (d->pending_count == MAX_PENDING)
            return false;
        d->pending[d->pending_count++] = op;
        return true;
    }
    *mark |= IN_TAIL;
    for (int k = 0; k < op->operand_count; k++)
        if (depth == 0 || !mark_tail(d, op->operands[k], depth - 1))
            return false;
    return true;
}

static bool is_worth_delaying(struct delay *d)
{
    enum { MAX_DEPTH = 32 };
    const struct ir_op *first = d->loop->operands[0], *step = d->loop->operands[2];
    if (step->type.dtype != TG_I32 || !ir_is_constant(step) || step->facts.low <= 0 ||
        first->facts.low - step->facts.low < INT32_MIN ||
        !ir_is_integer(d->loop->regions[0]->yields[0], 1) || !find_products(d) || !mark_needs(d) ||
        !mark_tail(d, d->last, MAX_DEPTH))
        return false;
    int64_t bytes = 0;
    IR_EACH_OP (op, d->loop->regions[0]) {
        bytes += op->opcode == IR_MMA ? ir_element_count(op->type) * dtype_size(TG_F32) : 0;
    }
    for (int k = 0; k < d->pending_count; k++)
        bytes += ir_element_count(d->pending[k]->type) * dtype_size(d->pending[k]->type.dtype) *
                 (d->first ? 1 : 2);
    return bytes <= (int64_t)MAX_ROW_BYTES * (d->first ? rows_of(d) : 2 * LEAST_ROWS);
}

static void copy_values(const struct ir_region *body, struct ir_op **to, struct ir_op *const *from)
{
    for (int k = 0; k < body->argument_count; k++)
        to[body->arguments[k]->id] = from[body->arguments[k]->id];
    IR_EACH_OP (op, body)
        to[op->id] = from[op->id];
}

// A state is the loop's own carried values, then the pending ones, then the counter of their
// iteration.
static struct ir_op *build_tail(struct delay *d, struct ir_op *counter, struct ir_op *const *state)
{
    const struct ir_region *body = d->loop->regions[0];
    struct ir_op **values = d->r->values;
    copy_values(body, d->head, values);
    values[body->arguments[0]->id] = counter;
    values[body->arguments[1 + d->sum]->id] = state[d->sum];
    for (int k = 0; k < d->pending_count; k++)
        values[d->pending[k]->id] = state[d->loop->result_count + k];
    IR_EACH_OP (op, body) {
        d->r->f->position = op->location;
        if (d->marks[op->id] & IN_TAIL)
            values[op->id] = ir_copy(d->r, op);
    }
    struct ir_op *sum = values[d->last->id];
    copy_values(body, values, d->head);
    return sum;
}

// With `earlier`, the tail of that iteration goes after the first product, or first if there is
// none.
static void build_head(struct delay *d, struct ir_op *counter, struct ir_op *earlier,
                       struct ir_op **state)
{
    const struct ir_region *body = d->loop->regions[0];
    struct ir_op **values = d->r->values;
    int count = d->loop->result_count;
    values[body->arguments[0]->id] = counter;
    for (int k = 0; k < count; k++)
        values[body->arguments[1 + k]->id] = state[k];
    if (!d->first && earlier)
        state[d->sum] = build_tail(d, earlier, state);
    IR_EACH_OP (op, body) {
        d->r->f->position = op->location;
        if (!(d->marks[op->id] & NEEDS_SUM))
            values[op->id] = ir_copy(d->r, op);
        if (op == d->first && earlier)
            state[d->sum] = build_tail(d, earlier, state);
    }
    for (int k = 0; k < count; k++)
        if (k != d->sum)
            state[k] = values[body->yields[1 + k]->id];
    for (int k = 0; k < d->pending_count; k++)
        state[count + k] = values[d->pending[k]->id];
    state[count + d->pending_count] = counter;
}

static void build_iterations(struct delay *d, struct ir_op *first, struct ir_op *limit,
                             struct ir_op **state)
{
    struct ir_function *f = d->r->f;
    struct ir_op *step = ir_mapped(d->r, d->loop->operands[2]);
    int count = d->loop->result_count + d->pending_count + 1;
    build_head(d, first, NULL, state);
    struct ir_op *loop = ir_begin_for(
        f, first, ir_binary(f, IR_SUB, ir_binary(f, IR_MAX, limit, first), step), step);
    struct ir_op *counter = loop->regions[0]->arguments[0];
    for (int k = 0; k < count; k++)
        state[k] = ir_carry(f, loop, state[k]);
    build_head(d, ir_binary(f, IR_ADD, counter, step), counter, state);
    ir_yield(f, f->cursor, ir_bool(f, true));
    for (int k = 0; k < count; k++)
        ir_yield(f, f->cursor, state[k]);
    ir_end(f, loop);
    for (int k = 0; k < count; k++)
        state[k] = ir_result(f, loop, k);
    counter = ir_known(f, state[count - 1], d->loop->regions[0]->arguments[0]->facts);
    state[d->sum] = build_tail(d, counter, state);
}

static void build_delayed(struct delay *d)
{
    struct ir_rewriter *r = d->r;
    struct ir_function *f = r->f;
    const struct ir_op *old = d->loop;
    struct ir_op *first = ir_mapped(r, old->operands[0]), *limit = ir_mapped(r, old->operands[1]);
    struct ir_op **state =
        ARENA_NEW(f->arena, struct ir_op *, (size_t)old->result_count + MAX_PENDING + 1);
    struct ir_op *branch = ir_begin_if(f, ir_binary(f, IR_LT, first, limit));
    for (int k = 0; k < old->result_count; k++) {
        state[k] = ir_mapped(r, old->operands[ir_first_carried_operand(old) + k]);
        ir_yield(f, branch->regions[1], state[k]);
    }
    build_iterations(d, first, limit, state);
    for (int k = 0; k < old->result_count; k++)
        ir_yield(f, branch->regions[0], state[k]);
    ir_end(f, branch);
    for (int k = 0; k < old->result_count; k++)
        r->values[old->results[k]->id] = ir_result(f, branch, k);
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct delay d = *(const struct delay *)r->context;
    d.r = r;
    d.loop = old;
    if (old->opcode != IR_FOR || !is_worth_delaying(&d))
        return ir_copy(r, old);
    build_delayed(&d);
    return NULL;
}

struct ir_function *ptx_overlap_products(const struct ir_function *f)
{
    struct delay tables = {.marks = ARENA_NEW(f->arena, unsigned char, (size_t)f->op_count + 1),
                           .head = ARENA_NEW(f->arena, struct ir_op *, (size_t)f->op_count + 1)};
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = &tables}, f);
}
