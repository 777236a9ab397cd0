// Keeps the assembler from moving a slice into the load that it comes from.
//
// tileiras 13.5 gives a load the layout that suits the extracts after it, and then vectorises it as
// if each thread's elements were adjacent. That reads the wrong ones, or at a misaligned address.
// It carries a layout back through shapes, element-wise ops and scans, but not through a reduce.
// So each load that a slice can reach is followed by a reduce over an axis of one element.
#include "target/tileir/lower.h"

#include "ir/rewrite.h"

struct search {
    bool *is_sliced; // by an op's id
    const struct ir_op **pending;
    int pending_count;
};

static bool is_load(const struct ir_op *op)
{
    return op->opcode == IR_LOAD || op->opcode == IR_GATHER;
}

static void reach(struct search *s, struct ir_op *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (s->is_sliced[values[i]->id] || ir_element_count(values[i]->type) == 1)
            continue;
        s->is_sliced[values[i]->id] = true;
        s->pending[s->pending_count++] = values[i];
    }
}

static void reach_from_slice(struct ir_op *op, void *search)
{
    if (op->opcode == IR_SLICE)
        reach(search, op->operands, 1);
}

// A value that an if or a loop hands on is taken to come from any that it is given.
static void reach_sources(struct search *s, const struct ir_op *op)
{
    if (is_load(op) || op->opcode == IR_REDUCE || op->opcode == IR_MMA ||
        op->opcode == IR_MMA_SCALED)
        return;
    if (op->opcode == IR_ARGUMENT)
        op = op->region->owner;
    else if (op->opcode == IR_RESULT)
        op = op->owner;
    reach(s, op->operands, op->operand_count);
    for (int i = 0; i < 2 && op->regions[i]; i++)
        reach(s, op->regions[i]->yields, op->regions[i]->yield_count);
}

static struct ir_op *reduce_one_element(struct ir_function *f, struct ir_op *x)
{
    tg_dtype bits = dtype_integer(tg_dtype_bits(x->type.dtype), false);
    struct ir_type column = ir_tile(bits, 2, (int32_t[]){(int32_t)ir_element_count(x->type), 1});
    struct ir_op *same =
        ir_begin_combine(f, IR_REDUCE, ir_reshape(f, ir_bitcast(f, x, bits), column), 1, 0);
    struct ir_region *body = same->regions[0];
    ir_yield(f, body, ir_binary(f, IR_OR, body->arguments[0], body->arguments[1]));
    ir_end(f, same);
    return ir_bitcast(f, ir_reshape(f, same, ir_retype(x->type, bits)), x->type.dtype);
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    const struct search *s = r->context;
    r->f->ignore_context = true; // or it could drop the guards of ir_define_arithmetic
    struct ir_op *copy = ir_copy(r, old);
    return is_load(old) && s->is_sliced[old->id] ? reduce_one_element(r->f, copy) : copy;
}

struct ir_function *tileir_shield_sliced_loads(struct ir_function *f)
{
    struct search s = {.is_sliced = ARENA_NEW(f->arena, bool, (size_t)f->op_count + 1),
                       .pending =
                           ARENA_NEW(f->arena, const struct ir_op *, (size_t)f->op_count + 1)};
    ir_walk(f->body, reach_from_slice, &s);
    bool has_sliced_load = false;
    while (s.pending_count > 0) {
        const struct ir_op *op = s.pending[--s.pending_count];
        has_sliced_load |= is_load(op);
        reach_sources(&s, op);
    }
    return has_sliced_load ? ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = &s}, f)
                           : f;
}
