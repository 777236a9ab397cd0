// Lowers the ops that have no effect and no region: arithmetic, conversions, shapes and products.
#include "target/tileir/lower.h"

enum { MAX_OPERANDS = 5, MAX_USEFUL_ZEROS = 12 };

// The attributes of an element-wise op that are not left as the builder has them.
enum attributes { PLAIN, SIGNED, ROUNDS, FLUSHES, KEEPS_NAN, APPROXIMATES };

struct elementwise {
    const char *name; // NULL if Tile IR has no such op
    enum attributes attributes;
};

static const struct elementwise integer_ops[IR_OPCODE_COUNT] = {
    [IR_ADD] = {"addi", PLAIN},  [IR_SUB] = {"subi", PLAIN},  [IR_MUL] = {"muli", PLAIN},
    [IR_DIV] = {"divi", SIGNED}, [IR_REM] = {"remi", SIGNED}, [IR_NEG] = {"negi", PLAIN},
    [IR_AND] = {"andi", PLAIN},  [IR_OR] = {"ori", PLAIN},    [IR_XOR] = {"xori", PLAIN},
    [IR_SHL] = {"shli", PLAIN},  [IR_SHR] = {"shri", SIGNED}, [IR_MULHI] = {"mulhii", PLAIN},
    [IR_MIN] = {"mini", SIGNED}, [IR_MAX] = {"maxi", SIGNED},
};

static const struct elementwise float_ops[IR_OPCODE_COUNT] = {
    [IR_ADD] = {"addf", PLAIN},       [IR_SUB] = {"subf", PLAIN},
    [IR_MUL] = {"mulf", PLAIN},       [IR_DIV] = {"divf", ROUNDS},
    [IR_REM] = {"remf", PLAIN},       [IR_NEG] = {"negf", PLAIN},
    [IR_ABS] = {"absf", PLAIN},       [IR_MIN] = {"minf", KEEPS_NAN},
    [IR_MAX] = {"maxf", KEEPS_NAN},   [IR_FMIN] = {"minf", PLAIN},
    [IR_FMAX] = {"maxf", PLAIN},      [IR_FMA] = {"fma", PLAIN},
    [IR_FLOOR] = {"floor", PLAIN},    [IR_CEIL] = {"ceil", PLAIN},
    [IR_SQRT] = {"sqrt", ROUNDS},     [IR_RSQRT] = {"rsqrt", FLUSHES},
    [IR_EXP] = {"exp", APPROXIMATES}, [IR_EXP2] = {"exp2", FLUSHES},
    [IR_LOG] = {"log", PLAIN},        [IR_LOG2] = {"log2", PLAIN},
    [IR_SIN] = {"sin", PLAIN},        [IR_COS] = {"cos", PLAIN},
    [IR_TAN] = {"tan", PLAIN},        [IR_SINH] = {"sinh", PLAIN},
    [IR_COSH] = {"cosh", PLAIN},      [IR_TANH] = {"tanh", APPROXIMATES},
    [IR_POW] = {"pow", PLAIN},        [IR_ATAN2] = {"atan2", PLAIN},
};

tg_shape tileir_shape(struct ir_type type)
{
    tg_shape shape = {.rank = type.rank};
    for (int axis = 0; axis < type.rank; axis++)
        shape.extents[axis] = type.shape[axis];
    return shape;
}

int type_tile(struct lowering *l, struct ir_type type)
{
    return tg_tileir_tile(l->b, type.dtype, tileir_shape(type));
}

static int write_unary(struct lowering *l, const char *name, struct ir_type type, int value)
{
    return WRITE_OP(l, name, RESULTS(type_tile(l, type)), OPERANDS(value));
}

struct ir_type single_element(struct ir_type type)
{
    for (int axis = 0; axis < type.rank; axis++)
        type.shape[axis] = 1;
    return type;
}

int write_constant(struct lowering *l, struct ir_type type, uint64_t bits)
{
    return WRITE_OP(l, "constant", RESULTS(type_tile(l, type)), NUMBERS("value", (int64_t)bits));
}

int value_of(struct lowering *l, const struct ir_op *op)
{
    return ir_is_constant(op) ? write_constant(l, op->type, op->attributes.bits)
                              : l->values[op->id];
}

int write_divisible(struct lowering *l, int value, int type, int zeros)
{
    if (zeros <= 0)
        return value;
    int divisor = 1 << (zeros < MAX_USEFUL_ZEROS ? zeros : MAX_USEFUL_ZEROS);
    return WRITE_OP(l, "assume", RESULTS(type), NUMBERS("div_by", divisor), OPERANDS(value));
}

int write_facts(struct lowering *l, int value, tg_dtype dtype, struct ir_facts facts)
{
    if (dtype_size(dtype) < 4)
        return value;
    // Tile IR reads bounds as signed.
    tg_dtype as_signed = dtype_integer(8 * dtype_size(dtype), true);
    wide lowest = dtype_lowest(as_signed), highest = dtype_highest(as_signed);
    int type = type_tile(l, ir_scalar(dtype));
    if (facts.low <= facts.high && facts.high <= highest &&
        (facts.low > lowest || facts.high < highest))
        value = WRITE_OP(l, "assume", RESULTS(type), OPERANDS(value),
                         NUMBERS("bounded", (int64_t)facts.low, (int64_t)facts.high));
    return write_divisible(l, value, type, facts.zeros);
}

// Of the ops that round, only two are quicker for being less exact. The plain approximate division
// is left alone, since it turns some infinities into NaN.
static int lower_arithmetic(struct lowering *l, const struct ir_op *op, const int64_t *operands)
{
    tg_dtype dtype = op->type.dtype;
    struct elementwise how = (dtype_is_float(dtype) ? float_ops : integer_ops)[op->opcode];
    if (!how.name)
        arena_fail(l->arena, TG_INTERNAL_ERROR, "'%s' of %s reached the Tile IR writer",
                   ir_opcodes[op->opcode].name, tg_dtype_name(dtype));
    bool fast = op->attributes.fast && dtype == TG_F32 &&
                (op->opcode != IR_EXP || l->toolchain->format_version >= FORMAT_13_3);
    bool flushes = fast && (how.attributes == ROUNDS || how.attributes == FLUSHES);
    bool approximates = fast && (how.attributes == ROUNDS || how.attributes == APPROXIMATES);
    return WRITE_OP(
        l, how.name, RESULTS(type_tile(l, op->type)), LIST("operands", op->operand_count, operands),
        how.attributes == SIGNED ? SIGN("signedness", dtype) : NO_FIELD,
        how.attributes == KEEPS_NAN ? NUMBERS("propagate_nan", true) : NO_FIELD,
        flushes ? NUMBERS("flush_to_zero", true) : NO_FIELD,
        approximates ? WORD("rounding_mode", op->opcode == IR_DIV ? "full" : "approx") : NO_FIELD);
}

static int lower_compare(struct lowering *l, const struct ir_op *op, const int64_t *operands)
{
    static const char *const comparisons[IR_OPCODE_COUNT] = {[IR_EQ] = "equal",
                                                             [IR_NE] = "not_equal",
                                                             [IR_LT] = "less_than",
                                                             [IR_LE] = "less_than_or_equal"};
    tg_dtype dtype = op->operands[0]->type.dtype;
    tg_tileir_field ordering = WORD("ordering", op->opcode == IR_NE ? "unordered" : "ordered");
    return WRITE_OP(l, dtype_is_float(dtype) ? "cmpf" : "cmpi", RESULTS(type_tile(l, op->type)),
                    WORD("comparison", comparisons[op->opcode]), LIST("operands", 2, operands),
                    dtype_is_float(dtype) ? ordering : SIGN("signedness", dtype));
}

static int write_integer_convert(struct lowering *l, int value, tg_dtype from, struct ir_type to)
{
    int from_bits = from == TG_BOOL ? 1 : tg_dtype_bits(from);
    int to_bits = to.dtype == TG_BOOL ? 1 : tg_dtype_bits(to.dtype);
    if (to_bits > from_bits)
        return WRITE_OP(l, "exti", RESULTS(type_tile(l, to)), SIGN("signedness", from),
                        OPERANDS(value));
    return to_bits < from_bits ? write_unary(l, "trunci", to, value) : value;
}

int write_convert(struct lowering *l, int value, struct ir_type from, tg_dtype to)
{
    if (from.dtype == to)
        return value;
    if (!dtype_is_float(from.dtype) && !dtype_is_float(to))
        return write_integer_convert(l, value, from.dtype, ir_retype(from, to));
    if (from.dtype == TG_BOOL)
        value = write_integer_convert(l, value, TG_BOOL, ir_retype(from, TG_U32));

    int type = type_tile(l, ir_retype(from, to));
    if (!dtype_is_float(from.dtype))
        return WRITE_OP(l, "itof", RESULTS(type), SIGN("signedness", from.dtype), OPERANDS(value));
    if (dtype_is_float(to))
        return WRITE_OP(l, "ftof", RESULTS(type), OPERANDS(value),
                        WORD("rounding_mode", to == TG_F8E8M0 ? "zero" : "nearest_even"));
    // It need not saturate: the value fits.
    return WRITE_OP(l, "ftoi", RESULTS(type), SIGN("signedness", to), OPERANDS(value));
}

static struct ir_type flattened(struct ir_type type)
{
    return ir_tile(type.dtype, 1, (int32_t[]){(int32_t)ir_element_count(type)});
}

// Tile IR's bitcast takes a tf32 for 19 bits wide, but its pack and unpack see all 32.
static int write_tf32_bitcast(struct lowering *l, int value, struct ir_type from, tg_dtype to)
{
    struct ir_type result = ir_retype(from, to), single = ir_retype(from, TG_F32);
    if (l->toolchain->format_version < FORMAT_13_3 && to == TG_TF32)
        return write_convert(l, write_bitcast(l, value, from, TG_F32), single, to);
    if (l->toolchain->format_version < FORMAT_13_3)
        return write_bitcast(l, write_convert(l, value, from, TG_F32), single, to);
    struct ir_type bytes = ir_tile(TG_U8, 1, (int32_t[]){4 * (int32_t)ir_element_count(from)});
    value = write_reshape(l, value, flattened(from));
    value = write_unary(l, "pack", bytes, value);
    value = write_unary(l, "unpack", flattened(result), value);
    return write_reshape(l, value, result);
}

int write_bitcast(struct lowering *l, int value, struct ir_type from, tg_dtype to)
{
    if (from.dtype == to || (dtype_is_integer(from.dtype) && dtype_is_integer(to)))
        return value;
    if (from.dtype == TG_TF32 || to == TG_TF32)
        return write_tf32_bitcast(l, value, from, to);
    return write_unary(l, "bitcast", ir_retype(from, to), value);
}

int write_reshape(struct lowering *l, int value, struct ir_type type)
{
    return write_unary(l, "reshape", type, value);
}

static int lower_broadcast(struct lowering *l, const struct ir_op *op, int value)
{
    if (op->operands[0]->type.rank < op->type.rank)
        value = write_reshape(l, value, single_element(op->type));
    return write_unary(l, "broadcast", op->type, value);
}

static int lower_slice(struct lowering *l, const struct ir_op *op, int value)
{
    int64_t operands[1 + TG_MAX_RANK] = {value};
    for (int axis = 0; axis < op->type.rank; axis++) {
        int32_t index = op->attributes.axes[axis] / op->type.shape[axis];
        operands[1 + axis] = write_constant(l, ir_scalar(TG_I32), (uint64_t)index);
    }
    return WRITE_OP(l, "extract", RESULTS(type_tile(l, op->type)),
                    LIST("operands", 1 + op->type.rank, operands));
}

static int lower_pack_or_unpack(struct lowering *l, const struct ir_op *op, int value)
{
    struct ir_type from = flattened(op->operands[0]->type), to = flattened(op->type);
    value = write_reshape(l, value, from);
    if (from.shape[0] == to.shape[0])
        value = write_bitcast(l, value, from, to.dtype);
    else
        value = write_unary(l, op->opcode == IR_PACK ? "pack" : "unpack", to, value);
    return write_reshape(l, value, op->type);
}

static int lower_mma(struct lowering *l, const struct ir_op *op, const int64_t *operands)
{
    int type = type_tile(l, op->type);
    if (dtype_is_float(op->type.dtype))
        return WRITE_OP(l, "mmaf", RESULTS(type), LIST("operands", 3, operands));
    // mmai saturates. One product is too short to overflow, so it is made alone. tileiras 13.5
    // would fold an addition back into it, but not this subtraction, which ends as one addition.
    int zero = write_constant(l, op->type, 0);
    int product = WRITE_OP(l, "mmai", RESULTS(type), OPERANDS(operands[0], operands[1], zero),
                           SIGN("signedness_lhs", op->operands[0]->type.dtype),
                           SIGN("signedness_rhs", op->operands[1]->type.dtype));
    int negated = write_unary(l, "negi", op->type, product);
    return WRITE_OP(l, "subi", RESULTS(type), OPERANDS(operands[2], negated));
}

// A launch is a line, so only the first axis matters.
static int lower_block_query(struct lowering *l, const struct ir_op *op)
{
    int type = type_tile(l, op->type);
    return WRITE_OP(l, op->opcode == IR_BLOCK_ID ? "get_tile_block_id" : "get_num_tile_blocks",
                    RESULTS(type, type, type));
}

static int lower_permute(struct lowering *l, const struct ir_op *op, int value)
{
    int64_t axes[TG_MAX_RANK];
    for (int axis = 0; axis < op->type.rank; axis++)
        axes[axis] = op->attributes.axes[axis];
    return WRITE_OP(l, "permute", RESULTS(type_tile(l, op->type)),
                    LIST("permutation", op->type.rank, axes), OPERANDS(value));
}

static int lower_shape(struct lowering *l, const struct ir_op *op, int first, int second)
{
    switch (op->opcode) {
    case IR_BROADCAST:
        return lower_broadcast(l, op, first);
    case IR_RESHAPE:
        return write_reshape(l, first, op->type);
    case IR_PERMUTE:
        return lower_permute(l, op, first);
    case IR_SLICE:
        return lower_slice(l, op, first);
    case IR_CONCAT:
        return WRITE_OP(l, "cat", RESULTS(type_tile(l, op->type)),
                        NUMBERS("dim", op->attributes.index), OPERANDS(first, second));
    default:
        return lower_pack_or_unpack(l, op, first);
    }
}

int lower_pure(struct lowering *l, const struct ir_op *op)
{
    int64_t operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = value_of(l, op->operands[i]);
    int first = (int)operands[0];
    if (ir_form_of(op) == IR_FORM_COMPARE)
        return lower_compare(l, op, operands);
    if (ir_form_of(op) == IR_FORM_SHAPE)
        return lower_shape(l, op, first, (int)operands[1]);

    switch (op->opcode) {
    case IR_IOTA:
        return WRITE_OP(l, "iota", RESULTS(type_tile(l, op->type)));
    case IR_BLOCK_ID:
    case IR_BLOCK_COUNT:
        return lower_block_query(l, op);
    case IR_SELECT:
    case IR_MMA_SCALED:
        return WRITE_OP(l, op->opcode == IR_SELECT ? "select" : "mmaf_scaled",
                        RESULTS(type_tile(l, op->type)),
                        LIST("operands", op->operand_count, operands));
    case IR_CONVERT:
        return write_convert(l, first, op->operands[0]->type, op->type.dtype);
    case IR_BITCAST:
        return write_bitcast(l, first, op->operands[0]->type, op->type.dtype);
    case IR_KNOWN:
        return op->type.rank ? first : write_facts(l, first, op->type.dtype, op->facts);
    case IR_MMA:
        return lower_mma(l, op, operands);
    default:
        return lower_arithmetic(l, op, operands);
    }
}
