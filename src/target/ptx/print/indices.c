// Sums and comparisons of indices, of which a thread's elements differ only by constants. Keeping
// those apart saves a register and an addition for each element of a mask, and lets the addresses
// of a row be one register and immediate offsets.
#include "target/ptx/print/printer.h"

struct index {
    ptx_reg rest;
    int64_t constant;
};

static struct index split_sum(struct ptx_writer *w, ptx_reg value)
{
    struct ptx_definition sum = ptx_definition(w, value);
    if (!ptx_operand_of(w, value, sum.width == PTX_64 ? "add.s64" : "add.s32"))
        return (struct index){value, 0};
    struct ptx_definition second = ptx_definition(w, sum.operands[1]);
    bool fits = sum.width != PTX_64 || (int64_t)second.bits == (int32_t)second.bits;
    return second.is_constant && fits ? (struct index){sum.operands[0], (int32_t)second.bits}
                                      : (struct index){value, 0};
}

static struct index split(struct ptx_writer *w, ptx_reg value)
{
    struct ptx_definition own = ptx_definition(w, value);
    if (own.is_constant)
        return (struct index){ptx_int(w, 0), (int32_t)own.bits};
    return split_sum(w, value);
}

// An i32 sum may be widened in parts only if it cannot have wrapped.
static struct index split_wide(struct ptx_writer *w, ptx_reg value, struct ir_facts facts)
{
    ptx_reg word = ptx_operand_of(w, value, "cvt.s64.s32");
    struct index narrow = word ? split(w, word) : (struct index){0};
    if (narrow.constant && facts.low - narrow.constant >= INT32_MIN &&
        facts.high - narrow.constant <= INT32_MAX)
        return (struct index){ptx_convert(w, TG_I32, TG_I64, narrow.rest), narrow.constant};
    return split_sum(w, value);
}

static ptx_reg add_wide(struct ptx_writer *w, const struct ir_op *op, const ptx_reg *elements)
{
    struct index a = split_wide(w, elements[0], op->operands[0]->facts);
    struct index b = split_wide(w, elements[1], op->operands[1]->facts);
    return ptx_i64_with(w, IR_ADD, ptx_i64(w, IR_ADD, a.rest, b.rest), a.constant + b.constant);
}

ptx_reg ptx_peel_constant(struct ptx_writer *w, ptx_reg value, int most, int *constant)
{
    struct index index = split(w, value);
    *constant = index.constant > 0 && index.constant <= most ? (int)index.constant : 0;
    return *constant ? index.rest : value;
}

ptx_reg ptx_index_address(struct ptx_writer *w, ptx_reg base, ptx_reg offset, int size)
{
    struct index index = split_sum(w, offset);
    ptx_reg first = ptx_i64(w, IR_ADD, base, ptx_i64_with(w, IR_MUL, index.rest, size));
    return ptx_i64_with(w, IR_ADD, first, index.constant * size);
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
    if (op->opcode == IR_ADD && op->type.rank && op->type.dtype == TG_I64)
        return add_wide(w, op, elements);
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
