// Unrolls a loop whose one product has work before or after it that nothing could hide. Within the
// longer body, one copy's product then runs beside another's work.
#include "target/ptx/choose/choices.h"
#include "target/ptx/rewrite/rewrite.h"

enum { COPIES = 4, MAX_OPS = 256 };
enum {
    MAX_BYTES = 192 << 10
}; // of the sums and of two copies' values: what the registers can hold

static int64_t bytes_of(const struct ir_op *op)
{
    return ir_element_count(op->type) * dtype_size(op->type.dtype);
}

static const struct ir_op *only_product(const struct ir_op *loop)
{
    const struct ir_op *product = NULL;
    int count = 0;
    IR_EACH_OP (op, loop->regions[0]) {
        if (++count > MAX_OPS || (ir_form_of(op) > IR_FORM_READ && op->opcode != IR_ASSUME) ||
            op->opcode == IR_SCAN || (op->opcode == IR_MMA && product))
            return NULL;
        product = op->opcode == IR_MMA ? op : product;
    }
    return product;
}

static bool is_worth_unrolling(const struct choices *c, const struct ir_op *loop)
{
    const struct ir_op *mma = only_product(loop);
    if (!mma ||
        product_instruction(mma, choice_of(c, mma)->product->is_exchanged, true) != USES_WGMMA)
        return false;
    int first = choice_of(c, mma)->product->is_exchanged;
    const struct ir_op *operand = mma->operands[first], *sum = mma->operands[2];
    while (operand->opcode == IR_PERMUTE || operand->opcode == IR_RESHAPE)
        operand = operand->operands[0];
    if (!product_is_direct(c, mma, !first))
        return false;
    if (product_is_direct(c, mma, first))
        return ir_is_constant(sum) && 3 * bytes_of(mma) <= MAX_BYTES;
    return operand->opcode != IR_ARGUMENT && operand->region == mma->region &&
           sum->opcode == IR_ARGUMENT && bytes_of(mma) + 2 * bytes_of(operand) <= MAX_BYTES;
}

// Adds a loop of `iterations`, each of which does `copies` of the old ones, starting at `first`.
static void add_loop(struct ir_rewriter *r, const struct ir_op *old, struct ir_op *first,
                     struct ir_op *iterations, int copies, struct ir_op **values)
{
    struct ir_function *f = r->f;
    const struct ir_region *body = old->regions[0];
    tg_dtype dtype = iterations->type.dtype;
    struct ir_op *loop =
        ir_begin_for(f, ir_integer(f, dtype, 0), iterations, ir_integer(f, dtype, 1));
    first = ir_binary(f, IR_ADD, first,
                      ir_binary_with(f, IR_MUL, loop->regions[0]->arguments[0], copies));
    for (int k = 0; k < old->result_count; k++)
        values[k] = ir_carry(f, loop, values[k]);
    for (int copy = 0; copy < copies; copy++) {
        r->values[body->arguments[0]->id] =
            ir_known(f, ir_binary_with(f, IR_ADD, first, copy), body->arguments[0]->facts);
        for (int k = 0; k < old->result_count; k++)
            r->values[body->arguments[1 + k]->id] = values[k];
        ir_rewrite_region(r, body);
        for (int k = 0; k < old->result_count; k++)
            values[k] = ir_mapped(r, body->yields[1 + k]);
    }
    ir_yield(f, f->cursor, ir_bool(f, true));
    for (int k = 0; k < old->result_count; k++)
        ir_yield(f, f->cursor, values[k]);
    ir_end(f, loop);
    for (int k = 0; k < old->result_count; k++)
        values[k] = ir_result(f, loop, k);
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    const struct choices *c = r->context;
    if (old->opcode != IR_FOR || old == c->k->program_loop || !is_worth_unrolling(c, old))
        return ir_copy(r, old);
    struct ir_function *f = r->f;
    struct ir_op **values = ARENA_NEW(f->arena, struct ir_op *, (size_t)old->result_count + 1);
    for (int k = 0; k < old->result_count; k++)
        values[k] = ir_mapped(r, old->operands[ir_first_carried_operand(old) + k]);
    struct ir_op *iterations = ir_binary_with(f, IR_MAX, ir_mapped(r, old->operands[1]), 0);
    struct ir_op *rest = ir_binary_with(f, IR_AND, iterations, COPIES - 1);
    add_loop(r, old, ir_integer(f, iterations->type.dtype, 0),
             ir_binary_with(f, IR_SHR, iterations, bits_of(COPIES)), COPIES, values);
    add_loop(r, old, ir_binary(f, IR_SUB, iterations, rest), rest, 1, values);
    for (int k = 0; k < old->result_count; k++)
        r->values[old->results[k]->id] = values[k];
    return NULL;
}

struct ir_function *ptx_unroll_products(const struct choices *c)
{
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = (void *)c}, c->k->f);
}
