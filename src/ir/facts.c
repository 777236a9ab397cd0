#include "ir/facts.h"

enum { MOST_ZEROS = 62 };

static int fewer(int a, int b)
{
    return a < b ? a : b;
}

struct ir_facts facts_any(tg_dtype dtype)
{
    if (dtype == DTYPE_NONE || dtype_is_float(dtype))
        return (struct ir_facts){0, UINT64_MAX, 0};
    return (struct ir_facts){dtype_lowest(dtype), dtype_highest(dtype), 0};
}

struct ir_facts facts_of_bits(tg_dtype dtype, uint64_t bits)
{
    wide value = dtype_is_float(dtype) ? (wide)bits : dtype_integer_value(dtype, bits);
    return (struct ir_facts){value, value,
                             bits ? fewer(__builtin_ctzll(bits), MOST_ZEROS) : MOST_ZEROS};
}

struct ir_facts facts_either(struct ir_facts a, struct ir_facts b)
{
    return (struct ir_facts){wide_min(a.low, b.low), wide_max(a.high, b.high),
                             fewer(a.zeros, b.zeros)};
}

// Moves the ends inward to the nearest multiples.
static struct ir_facts tighten(struct ir_facts facts)
{
    wide mask = ((wide)1 << facts.zeros) - 1;
    wide low = (facts.low + mask) & ~mask, high = facts.high & ~mask;
    return low <= high ? (struct ir_facts){low, high, facts.zeros} : facts;
}

struct ir_facts facts_both(struct ir_facts a, struct ir_facts b)
{
    struct ir_facts both = {wide_max(a.low, b.low), wide_min(a.high, b.high),
                            a.zeros > b.zeros ? a.zeros : b.zeros};
    return both.low <= both.high ? tighten(both) : a;
}

bool facts_fit(struct ir_facts facts, tg_dtype dtype)
{
    return facts.low >= dtype_lowest(dtype) && facts.high <= dtype_highest(dtype);
}

// A range that no type holds.
static struct ir_facts unbounded(int zeros)
{
    return (struct ir_facts){-((wide)1 << 100), (wide)1 << 100, zeros};
}

static struct ir_facts product(struct ir_facts a, struct ir_facts b)
{
    int zeros = fewer(a.zeros + b.zeros, MOST_ZEROS);
    struct ir_facts range = {0, 0, zeros};
    for (int corner = 0; corner < 4; corner++) {
        wide value;
        if (__builtin_mul_overflow(corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low,
                                   &value))
            return unbounded(zeros);
        range.low = corner ? wide_min(range.low, value) : value;
        range.high = corner ? wide_max(range.high, value) : value;
    }
    return range;
}

static wide magnitude(struct ir_facts a)
{
    return wide_max(-a.low, a.high);
}

static struct ir_facts quotient(struct ir_facts a, struct ir_facts b)
{
    if (b.low <= 0 && b.high >= 0)
        return (struct ir_facts){a.low >= 0 && b.low == 0 ? 0 : -magnitude(a), magnitude(a), 0};
    wide corners[] = {a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high};
    struct ir_facts range = {corners[0], corners[0], 0};
    for (int k = 1; k < 4; k++)
        range = facts_either(range, (struct ir_facts){corners[k], corners[k], 0});
    if (b.low == b.high && b.low == (wide)1 << b.zeros && a.zeros > b.zeros)
        range.zeros = a.zeros - b.zeros;
    return range;
}

static struct ir_facts remainder_of(struct ir_facts a, struct ir_facts b)
{
    int zeros = fewer(a.zeros, b.zeros);
    struct ir_facts range = {wide_min(a.low, 0), wide_max(a.high, 0), zeros};
    if (b.low <= 0 && b.high >= 0)
        return range;
    if (a.low >= 0 && a.high < b.low)
        return a;
    if (a.low >= 0 && b.low == b.high && a.low / b.low == a.high / b.low)
        return (struct ir_facts){a.low % b.low, a.high % b.low, zeros};
    if (b.low == b.high && b.low == (wide)1 << b.zeros && a.zeros >= b.zeros)
        return (struct ir_facts){0, 0, MOST_ZEROS};
    range.low = wide_max(range.low, 1 - magnitude(b));
    range.high = wide_min(range.high, magnitude(b) - 1);
    return range;
}

static struct ir_facts bitwise(enum ir_opcode opcode, struct ir_facts a, struct ir_facts b)
{
    if (opcode == IR_AND) {
        int zeros = a.zeros > b.zeros ? a.zeros : b.zeros;
        if (a.low < 0 && b.low < 0)
            return unbounded(zeros);
        wide high = a.low < 0 ? b.high : b.low < 0 ? a.high : wide_min(a.high, b.high);
        return (struct ir_facts){0, high, zeros};
    }
    int zeros = fewer(a.zeros, b.zeros);
    if (a.low < 0 || b.low < 0)
        return unbounded(zeros);
    wide ones = 0;
    while (ones < wide_max(a.high, b.high))
        ones = 2 * ones + 1;
    return (struct ir_facts){opcode == IR_OR ? wide_max(a.low, b.low) : 0, ones, zeros};
}

static wide floor_shift(wide value, wide count)
{
    return value < 0 ? ~(~value >> (int)count) : value >> (int)count;
}

static struct ir_facts shifted(enum ir_opcode opcode, tg_dtype dtype, struct ir_facts a,
                               struct ir_facts count)
{
    bool is_short = count.low >= 0 && count.high < tg_dtype_bits(dtype);
    if (opcode == IR_SHL && !is_short)
        return unbounded(a.zeros);
    if (opcode == IR_SHL)
        return product(a, (struct ir_facts){(wide)1 << (int)count.low, (wide)1 << (int)count.high,
                                            fewer((int)count.low, MOST_ZEROS)});
    if (!is_short)
        return (struct ir_facts){wide_min(a.low, 0), wide_max(a.high, 0), 0};
    return (struct ir_facts){floor_shift(a.low, a.low < 0 ? count.low : count.high),
                             floor_shift(a.high, a.high < 0 ? count.high : count.low),
                             a.zeros > count.high ? a.zeros - (int)count.high : 0};
}

static struct ir_facts comparison(enum ir_opcode opcode, struct ir_facts a, struct ir_facts b)
{
    bool apart = a.high < b.low || b.high < a.low;
    switch (opcode) {
    case IR_LT:
        return (struct ir_facts){a.high < b.low, a.low < b.high, 0};
    case IR_LE:
        return (struct ir_facts){a.high <= b.low, a.low <= b.high, 0};
    case IR_EQ:
        return (struct ir_facts){0, !apart, 0};
    default:
        return (struct ir_facts){apart, 1, 0};
    }
}

// The range of the result as an exact integer, before it wraps.
static struct ir_facts exact(enum ir_opcode opcode, tg_dtype dtype, const struct ir_facts *operands)
{
    struct ir_facts a = operands[0], b = operands[ir_opcodes[opcode].operand_count > 1];
    int zeros = fewer(a.zeros, b.zeros);
    switch (opcode) {
    case IR_ADD:
        return (struct ir_facts){a.low + b.low, a.high + b.high, zeros};
    case IR_SUB:
        return (struct ir_facts){a.low - b.high, a.high - b.low, zeros};
    case IR_NEG:
        return (struct ir_facts){-a.high, -a.low, zeros};
    case IR_ABS:
        return (struct ir_facts){wide_max(wide_max(a.low, -a.high), 0), magnitude(a), zeros};
    case IR_MIN:
        return (struct ir_facts){wide_min(a.low, b.low), wide_min(a.high, b.high), zeros};
    case IR_MAX:
        return (struct ir_facts){wide_max(a.low, b.low), wide_max(a.high, b.high), zeros};
    case IR_MUL:
        return product(a, b);
    case IR_DIV:
        return quotient(a, b);
    case IR_REM:
        return remainder_of(a, b);
    case IR_AND:
    case IR_OR:
    case IR_XOR:
        return bitwise(opcode, a, b);
    case IR_SHL:
    case IR_SHR:
        return shifted(opcode, dtype, a, b);
    case IR_CONVERT:
    case IR_BITCAST:
    case IR_KNOWN:
        return a;
    default:
        return ir_opcodes[opcode].form == IR_FORM_COMPARE ? comparison(opcode, a, b) : unbounded(0);
    }
}

struct ir_facts facts_apply(enum ir_opcode opcode, tg_dtype from, tg_dtype to,
                            const struct ir_facts *operands)
{
    if (opcode == IR_SELECT) {
        if (operands[0].low == operands[0].high)
            return operands[operands[0].low ? 1 : 2];
        return facts_either(operands[1], operands[2]);
    }

    uint64_t bits[3] = {0};
    bool is_single = ir_opcodes[opcode].form != IR_FORM_MATH;
    for (int k = 0; k < ir_opcodes[opcode].operand_count && is_single; k++) {
        is_single = operands[k].low == operands[k].high;
        bits[k] =
            dtype_is_float(from) ? (uint64_t)operands[k].low : dtype_wrap(from, operands[k].low);
    }
    if (is_single)
        return facts_of_bits(to, ir_evaluate(opcode, from, to, bits));

    struct ir_facts any = facts_any(to);
    if (dtype_is_float(from) || dtype_is_float(to))
        return any;
    struct ir_facts range = exact(opcode, from, operands);
    any.zeros = range.zeros; // wrapping keeps the low bits
    return tighten(facts_fit(range, to) ? range : any);
}

struct ir_facts facts_derive(const struct ir_op *op)
{
    if (op->opcode == IR_CONSTANT)
        return facts_of_bits(op->type.dtype, op->attributes.bits);
    if (op->opcode == IR_IOTA)
        return (struct ir_facts){0, op->type.shape[0] - 1, 0};
    if (dtype_is_float(op->type.dtype))
        return facts_any(op->type.dtype);
    if (ir_is_elementwise(op)) {
        struct ir_facts operands[3] = {{0}};
        for (int k = 0; k < op->operand_count && k < 3; k++)
            operands[k] = op->operands[k]->facts;
        return facts_apply(op->opcode, op->operands[0]->type.dtype, op->type.dtype, operands);
    }
    if (ir_form_of(op) == IR_FORM_SHAPE && op->opcode != IR_PACK && op->opcode != IR_UNPACK)
        return facts_either(op->operands[0]->facts, op->operands[op->operand_count - 1]->facts);
    return facts_any(op->type.dtype);
}

bool facts_never_wraps(const struct ir_op *op)
{
    tg_dtype from = op->operands[0]->type.dtype;
    struct ir_facts operands[] = {op->operands[0]->facts,
                                  op->operands[op->operand_count - 1]->facts};
    return !dtype_is_float(from) && facts_fit(exact(op->opcode, from, operands), op->type.dtype);
}
