// Sums and comparisons of indices, of which a thread's elements differ only by constants. Keeping
// those apart saves a register and an addition for each element of a mask.
#include "target/ptx/print/printer.h"

struct index {
    ptx_reg rest;
    int64_t constant;
};

static struct index split(struct ptx_writer *w, ptx_reg value)
{
    struct ptx_definition own = ptx_definition(w, value);
    if (own.is_constant)
        return (struct index){ptx_int(w, 0), (int32_t)own.bits};
    ptx_reg first = ptx_operand_of(w, value, "add.s32");
    if (!first)
        return (struct index){value, 0};
    struct ptx_definition second = ptx_definition(w, ptx_definition(w, value).operands[1]);
    return second.is_constant ? (struct index){first, (int32_t)second.bits}
                              : (struct index){value, 0};
}

// What a comparison gives in every thread, as with a padded tile's edge; or 0.
static ptx_reg compare_by_bounds(struct ptx_writer *w, enum ir_opcode opcode, struct index a,
                                 struct index b)
{
    int64_t highest[2];
    for (int k = 0; k < 2; k++) {
        struct index index = k ? b : a;
        struct ptx_definition rest = ptx_definition(w, index.rest);
        highest[k] = index.constant + (rest.is_constant ? 0 : (int64_t)rest.bits - 1);
        if (rest.is_constant == (rest.bits != 0) || highest[k] > INT32_MAX)
            return 0;
    }
    int slack = opcode == IR_LE;
    if (highest[0] < b.constant + slack || a.constant >= highest[1] + slack)
        return ptx_constant(w, PTX_PREDICATE, highest[0] < b.constant + slack);
    return 0;
}

ptx_reg ptx_index_element(struct ptx_writer *w, const struct ir_op *op, const ptx_reg *elements)
{
    bool compares = op->opcode == IR_LT || op->opcode == IR_LE;
    if ((op->opcode != IR_ADD && !compares) || !op->type.rank ||
        op->operands[0]->type.dtype != TG_I32)
        return 0;
    struct index a = split(w, elements[0]), b = split(w, elements[1]);
    if (!compares)
        return ptx_u32_with(w, IR_ADD, ptx_u32(w, IR_ADD, a.rest, b.rest), a.constant + b.constant);

    ptx_reg settled = compare_by_bounds(w, op->opcode, a, b);
    if (settled)
        return settled;
    struct ir_facts left = op->operands[0]->facts, right = op->operands[1]->facts;
    int64_t gap = b.constant - a.constant;
    if (!gap || gap != (int32_t)gap || left.high - right.low + gap > INT32_MAX ||
        left.low - right.high + gap < INT32_MIN)
        return 0;
    return ptx_element(w, op->opcode, TG_I32, TG_BOOL, false,
                       (ptx_reg[3]){ptx_u32(w, IR_SUB, a.rest, b.rest), ptx_int(w, gap)});
}
