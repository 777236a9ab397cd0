// Finds the runs of a gather's or a scatter's lanes that are neighbours in memory.
#include "target/ptx/generator.h"

enum { MAX_STEPS = 256 }; // of one search

struct search {
    int count; // a run has 1 << count lanes
    int steps;
};

// Which bits of an op's lane numbers vary within a run, from the fastest; some may be NO_BIT.
struct varying {
    signed char bits[4];
};

static bool moves_lanes(const struct ir_op *op)
{
    return op->opcode == IR_BROADCAST || op->opcode == IR_RESHAPE || op->opcode == IR_PERMUTE;
}

static struct varying in_operand(const struct search *s, const struct ir_op *op, struct varying v)
{
    struct bit_map map = bit_map_of(op);
    for (int i = 0; i < s->count; i++)
        if (v.bits[i] != NO_BIT)
            v.bits[i] = map.to[v.bits[i]];
    return v;
}

static bool counts(struct search *s, const struct ir_op *op, struct varying v);
static bool is_level(struct search *s, const struct ir_op *op, struct varying v);

static bool is_level_multiple(struct search *s, const struct ir_op *op, struct varying v)
{
    return op->facts.zeros >= s->count && is_level(s, op, v);
}

// It has one value all along a run.
static bool is_level(struct search *s, const struct ir_op *op, struct varying v)
{
    bool varies = false;
    for (int i = 0; i < s->count; i++)
        varies |= v.bits[i] != NO_BIT;
    if (!varies || ir_is_constant(op))
        return true;
    if (++s->steps > MAX_STEPS)
        return false;
    if (moves_lanes(op))
        return is_level(s, op->operands[0], in_operand(s, op, v));
    int rising = op->opcode == IR_LE;
    if ((op->opcode == IR_LT || op->opcode == IR_LE) && counts(s, op->operands[rising], v))
        return is_level_multiple(s, op->operands[!rising], v);
    bool are_level = ir_is_lanewise(op);
    for (int k = 0; k < op->operand_count && are_level; k++)
        are_level = is_level(s, op->operands[k], v);
    return are_level;
}

// It counts by 1 along a run, from a multiple of the run's length: so no type's end cuts a run.
static bool counts(struct search *s, const struct ir_op *op, struct varying v)
{
    struct ir_op *const *x = op->operands;
    if (++s->steps > MAX_STEPS || !dtype_in(op->type.dtype, DTYPES_INTEGER))
        return false;
    if (moves_lanes(op))
        return counts(s, x[0], in_operand(s, op, v));
    switch (op->opcode) {
    case IR_IOTA:
        for (int i = 0; i < s->count; i++)
            if (v.bits[i] != i)
                return false;
        return true;
    case IR_CONVERT:
    case IR_KNOWN:
        return counts(s, x[0], v);
    case IR_ADD:
        return is_level_multiple(s, x[0], v) ? counts(s, x[1], v)
                                             : is_level_multiple(s, x[1], v) && counts(s, x[0], v);
    default:
        return false;
    }
}

int ptx_pointer_run_bits(const struct ir_op *op, int most)
{
    const struct ir_op *base = op->operands[0], *values = op->operands[3];
    tg_dtype dtype = values->type.dtype;
    if (op->opcode == IR_ATOMIC || op->attributes.access.order != IR_WEAK || base->type.rank)
        return 0;
    const struct varying lowest = {{0, 1, 2, 3}};
    int bits = bits_of(ir_lanes(values->type));
    for (int count = ptx_run_bits(dtype, most < bits ? most : bits); count > 0;
         count = ptx_run_bits(dtype, count - 1)) {
        struct search s = {count, 0};
        if (base->facts.zeros >= count + bits_of(dtype_size(dtype)) &&
            counts(&s, op->operands[1], lowest) && is_level(&s, op->operands[2], lowest) &&
            (op->opcode == IR_SCATTER || is_level(&s, values, lowest)))
            return count;
    }
    return 0;
}
