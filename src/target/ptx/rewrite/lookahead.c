// Makes a busy loop's small loads an iteration early, into registers, where they cannot be staged.
#include "target/ptx/choose/choices.h"
#include "target/ptx/rewrite/rewrite.h"

enum { MAX_BYTES = 8 << 10, MAX_LOADS = 4 };
enum { BY_COUNTER = 1, IS_CHOSEN = 2 }; // the first: the counter and values from outside give it

struct lookahead {
    const struct choices *c;
    unsigned char *marks; // by id
    const struct ir_op *loop, *loads[MAX_LOADS];
    int count;
    struct ir_op *carried[MAX_LOADS];
};

static bool is_by_counter(const struct lookahead *l, const struct ir_op *op)
{
    const struct ir_region *body = l->loop->regions[0];
    for (int k = 0; k < op->operand_count; k++) {
        const struct ir_op *operand = op->operands[k];
        if (operand->region == body && operand != body->arguments[0] &&
            l->marks[operand->id] != BY_COUNTER)
            return false;
    }
    return true;
}

static bool choose_loads(struct lookahead *l)
{
    bool has_product = false, has_math = false;
    IR_EACH_OP (op, l->loop->regions[0]) {
        if (ir_form_of(op) == IR_FORM_CONTROL)
            return false;
        has_product |= op->opcode == IR_MMA;
        has_math |= (ir_form_of(op) == IR_FORM_MATH || op->opcode == IR_DIV) && op->type.rank;
    }
    int64_t bytes = 0;
    IR_EACH_OP (op, l->loop->regions[0]) {
        if (!(has_product || has_math) || !is_by_counter(l, op))
            continue;
        if (op->opcode == IR_VIEW || (ir_is_pure(op) && !op->type.rank && !op->regions[0]))
            l->marks[op->id] = BY_COUNTER;
        bool is_load = op->opcode == IR_LOAD || (op->opcode == IR_GATHER && !op->type.rank);
        if (!is_load || op->attributes.access.chain != IR_CHAIN_NONE ||
            choice_of(l->c, op)->staged || choice_of(l->c, op)->is_produced ||
            l->count == MAX_LOADS)
            continue;
        bytes += ir_element_count(op->type) * dtype_size(op->type.dtype);
        if (bytes <= MAX_BYTES) {
            l->marks[op->id] = IS_CHOSEN;
            l->loads[l->count++] = op;
        }
    }
    return l->count > 0;
}

// The iteration must be one that the loop runs, as the facts of its values hold only for those.
static void load_iteration(struct ir_rewriter *r, struct ir_op *iteration, struct ir_op **tiles)
{
    const struct lookahead *l = r->context;
    const struct ir_region *body = l->loop->regions[0];
    r->values[body->arguments[0]->id] = ir_known(r->f, iteration, body->arguments[0]->facts);
    IR_EACH_OP (op, body) {
        r->f->position = op->location;
        if (l->marks[op->id])
            r->values[op->id] = ir_copy(r, op);
    }
    for (int i = 0; i < l->count; i++)
        tiles[i] = ir_mapped(r, l->loads[i]);
}

static void build_loop(struct ir_rewriter *r)
{
    struct lookahead *l = r->context;
    struct ir_function *f = r->f;
    struct ir_op *iterations = ir_mapped(r, l->loop->operands[1]), *tiles[1 + MAX_LOADS];
    struct ir_op *zero = ir_integer(f, iterations->type.dtype, 0);
    struct ir_op *branch = ir_begin_if(f, ir_binary(f, IR_LT, zero, iterations));
    load_iteration(r, zero, tiles);
    for (int i = 0; i < l->count; i++) {
        ir_yield(f, branch->regions[0], tiles[i]);
        ir_yield(f, branch->regions[1], ir_constant(f, tiles[i]->type, 0));
    }
    ir_end(f, branch);

    struct ir_op *loop =
        ir_begin_for(f, zero, iterations, ir_integer(f, iterations->type.dtype, 1));
    struct ir_op *iteration = loop->regions[0]->arguments[0];
    for (int i = 0; i < l->count; i++)
        l->carried[i] = ir_carry(f, loop, ir_result(f, branch, i));
    tiles[0] = ir_bool(f, true);
    load_iteration(r,
                   ir_binary(f, IR_MIN, ir_binary_with(f, IR_ADD, iteration, 1),
                             ir_binary_with(f, IR_SUB, iterations, 1)),
                   tiles + 1);
    r->values[l->loop->regions[0]->arguments[0]->id] = iteration;
    ir_finish_loop(r, l->loop, loop, tiles);
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct lookahead *l = r->context;
    for (int i = 0; i < l->count; i++)
        if (l->loads[i] == old)
            return l->carried[i];
    if (old->opcode != IR_FOR || old == l->c->k->program_loop)
        return ir_copy(r, old);
    l->loop = old;
    l->count = 0;
    if (!choose_loads(l))
        return ir_copy(r, old);
    build_loop(r);
    return NULL;
}

struct ir_function *ptx_look_ahead(const struct choices *c)
{
    const struct ir_function *f = c->k->f;
    struct lookahead l = {c, .marks = ARENA_NEW(f->arena, unsigned char, (size_t)f->op_count + 1)};
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = &l}, f);
}
