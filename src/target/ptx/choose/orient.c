// Chooses which products to exchange: to compute as the transpose of b' a'.
//
// wgmma takes its first operand from registers or shared memory, and its second only from shared
// memory; it leaves each warp whole rows. So a computed operand should be the first, and a result
// that is multiplied again should have as its rows what will be rows there.
#include "target/ptx/choose/choices.h"

struct orienter {
    struct choices *c;
    bool *follows_product; // by id: it is made from a product's result, element by element
    int *votes;            // by id: above 0 if its rows should be rows, below if its columns should
};

enum instruction product_instruction(const struct ir_op *mma, bool is_exchanged, bool has_wgmma)
{
    struct ir_type a = mma->operands[0]->type, sum = mma->type;
    int rows = sum.shape[sum.rank - 2 + is_exchanged];
    int columns = sum.shape[sum.rank - 1 - is_exchanged];
    int step = product_step(&(struct product){.dtypes = {a.dtype}});
    if (a.dtype == TG_F32 || rows < 1 << WARP_ROW_BITS || columns < 1 << LEAST_COLUMN_BITS ||
        a.shape[a.rank - 1] < step)
        return USES_FMA;
    bool has_mixed_signs =
        dtype_is_signed(a.dtype) != dtype_is_signed(mma->operands[1]->type.dtype);
    return has_wgmma && a.dtype != TG_F64 && !has_mixed_signs && rows >= 1 << GROUP_ROW_BITS
               ? USES_WGMMA
               : USES_MMA_SYNC;
}

bool product_is_direct(const struct choices *c, const struct ir_op *mma, int k)
{
    const struct ir_op *operand = mma->operands[k];
    int size = dtype_size(operand->type.dtype), depth_axis = operand->type.rank - 1 - k;
    return choice_of(c, operand)->staged &&
           (size == 2 ||
            staged_format(c, operand).offsets[axis_shift(operand->type, depth_axis)] == size);
}

static bool keeps_rows(const struct ir_op *op)
{
    return ir_is_elementwise(op) && op->type.rank >= 2;
}

static bool transposes(const struct ir_op *op)
{
    int rank = op->type.rank;
    return op->opcode == IR_PERMUTE && op->attributes.axes[rank - 1] == rank - 2 &&
           op->attributes.axes[rank - 2] == rank - 1;
}

// The rows that two warp groups compute, for each hundred that are wanted.
static int cost_of_rows(const struct ir_op *mma, int axis)
{
    int rows = mma->attributes.axes[axis];
    int unit = rows > 1 << GROUP_ROW_BITS ? 2 << GROUP_ROW_BITS : 1 << GROUP_ROW_BITS;
    return rows ? 100 * round_up(rows, unit) / rows : 100;
}

static bool is_worth_exchanging(const struct orienter *o, const struct ir_op *mma)
{
    const struct choices *c = o->c;
    const struct ir_op *a = mma->operands[0], *b = mma->operands[1];
    bool has_wgmma = c->k->architecture->has_wgmma;
    enum instruction as_written = product_instruction(mma, false, has_wgmma);
    enum instruction exchanged = product_instruction(mma, true, has_wgmma);
    if (as_written == USES_FMA || exchanged != USES_WGMMA)
        return as_written == USES_FMA && exchanged != USES_FMA;
    if (product_is_direct(c, mma, 0) != product_is_direct(c, mma, 1))
        return product_is_direct(c, mma, 0);
    if (!product_is_direct(c, mma, 0))
        return !o->follows_product[a->id] &&
               (o->follows_product[b->id] || ir_element_count(b->type) > ir_element_count(a->type));
    if (o->votes[mma->id] || as_written != USES_WGMMA)
        return o->votes[mma->id] < 0;
    return cost_of_rows(mma, 1) + 10 < cost_of_rows(mma, 0);
}

static void vote(const struct orienter *o, const struct ir_op *op, int votes)
{
    enum { MOST = 1 << 20 };
    int sum = o->votes[op->id] + votes;
    o->votes[op->id] = sum > MOST ? MOST : sum < -MOST ? -MOST : sum;
}

static void orient(const struct orienter *o, const struct ir_op *op)
{
    int votes = o->votes[op->id];
    if (op->opcode == IR_MMA) {
        struct product *p = ARENA_NEW(o->c->k->arena, struct product, 1);
        choice_of(o->c, op)->product = p;
        p->is_exchanged = is_worth_exchanging(o, op);
        vote(o, op->operands[p->is_exchanged], p->is_exchanged ? -2 : 2);
        vote(o, op->operands[2], p->is_exchanged ? -4 : 4);
    } else if (op->opcode == IR_REDUCE && op->attributes.index == op->type.rank - 1) {
        vote(o, op->operands[0], 1);
    } else if (keeps_rows(op) || transposes(op)) {
        for (int k = 0; k < op->operand_count; k++)
            vote(o, op->operands[k], transposes(op) ? -votes : votes);
    }
}

void orient_products(struct choices *c)
{
    size_t count = (size_t)c->k->f->op_count + 1;
    struct orienter o = {c, ARENA_NEW(c->k->arena, bool, count),
                         ARENA_NEW(c->k->arena, int, count)};
    for (int i = 0; i < c->op_count; i++) {
        const struct ir_op *op = c->ops[i];
        o.follows_product[op->id] = op->opcode == IR_MMA;
        for (int k = 0; k < op->operand_count && (keeps_rows(op) || transposes(op)); k++)
            o.follows_product[op->id] |= o.follows_product[op->operands[k]->id];
    }
    for (int i = c->op_count - 1; i >= 0; i--)
        orient(&o, c->ops[i]);
}
