// Sums and comparisons of indices, of which a thread's lanes differ only by constants. Keeping
// those apart saves a register and an addition for each lane of a mask.
#include "target/ptx/generator.h"

struct index {
    ptx_reg rest;
    int64_t constant;
};

static struct index split(const struct ptx_writer *w, ptx_reg value)
{
    ptx_reg first = ptx_operand_of(w, value, "add.s32");
    if (!first)
        return (struct index){value, 0};
    struct ptx_definition second = ptx_definition(w, ptx_definition(w, value).operands[1]);
    return second.is_constant ? (struct index){first, (int32_t)second.bits}
                              : (struct index){value, 0};
}

ptx_reg ptx_index_lane(struct ptx_writer *w, const struct ir_op *op, const ptx_reg *lanes)
{
    bool compares = op->opcode == IR_LT || op->opcode == IR_LE;
    if ((op->opcode != IR_ADD && !compares) || !op->type.rank ||
        op->operands[0]->type.dtype != TG_I32)
        return 0;
    struct index a = split(w, lanes[0]), b = split(w, lanes[1]);
    if (!compares)
        return ptx_u32_with(w, IR_ADD, ptx_u32(w, IR_ADD, a.rest, b.rest), a.constant + b.constant);

    struct ir_facts left = op->operands[0]->facts, right = op->operands[1]->facts;
    int64_t gap = b.constant - a.constant;
    if (!gap || gap != (int32_t)gap || left.high - right.low + gap > INT32_MAX ||
        left.low - right.high + gap < INT32_MIN)
        return 0;
    return ptx_lane(w, op->opcode, TG_I32, TG_BOOL, false,
                    (ptx_reg[3]){ptx_u32(w, IR_SUB, a.rest, b.rest), ptx_int(w, gap)});
}
