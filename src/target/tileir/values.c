// Lowers the ops that have no effect and no region: arithmetic, conversions, shapes and products.
#include "target/tileir/lower.h"

enum { MAX_OPERANDS = 5, MAX_USEFUL_ZEROS = 12 };

// The attributes that stand between a lane-by-lane op's type and its operands.
enum fields {
    ABSENT, // Tile IR has no such op
    PLAIN,
    WRAPS,
    SIGNED,
    SIGNED_TRUNCATES,
    ROUNDS,
    FLUSHES,
    KEEPS_NAN,
    DROPS_NAN,
    ACCURACY,
};

struct lanewise {
    enum tile_opcode opcode;
    enum fields fields;
};

static const struct lanewise integer_ops[IR_OPCODE_COUNT] = {
    [IR_ADD] = {TILE_ADDI, WRAPS},  [IR_SUB] = {TILE_SUBI, WRAPS},
    [IR_MUL] = {TILE_MULI, WRAPS},  [IR_DIV] = {TILE_DIVI, SIGNED_TRUNCATES},
    [IR_REM] = {TILE_REMI, SIGNED}, [IR_NEG] = {TILE_NEGI, WRAPS},
    [IR_AND] = {TILE_ANDI, PLAIN},  [IR_OR] = {TILE_ORI, PLAIN},
    [IR_XOR] = {TILE_XORI, PLAIN},  [IR_SHL] = {TILE_SHLI, WRAPS},
    [IR_SHR] = {TILE_SHRI, SIGNED}, [IR_MULHI] = {TILE_MULHII, PLAIN},
    [IR_MIN] = {TILE_MINI, SIGNED}, [IR_MAX] = {TILE_MAXI, SIGNED},
};

static const struct lanewise float_ops[IR_OPCODE_COUNT] = {
    [IR_ADD] = {TILE_ADDF, ROUNDS},     [IR_SUB] = {TILE_SUBF, ROUNDS},
    [IR_MUL] = {TILE_MULF, ROUNDS},     [IR_DIV] = {TILE_DIVF, ROUNDS},
    [IR_REM] = {TILE_REMF, PLAIN},      [IR_NEG] = {TILE_NEGF, PLAIN},
    [IR_ABS] = {TILE_ABSF, PLAIN},      [IR_MIN] = {TILE_MINF, KEEPS_NAN},
    [IR_MAX] = {TILE_MAXF, KEEPS_NAN},  [IR_FMIN] = {TILE_MINF, DROPS_NAN},
    [IR_FMAX] = {TILE_MAXF, DROPS_NAN}, [IR_FMA] = {TILE_FMA, ROUNDS},
    [IR_FLOOR] = {TILE_FLOOR, PLAIN},   [IR_CEIL] = {TILE_CEIL, PLAIN},
    [IR_SQRT] = {TILE_SQRT, ROUNDS},    [IR_RSQRT] = {TILE_RSQRT, FLUSHES},
    [IR_EXP] = {TILE_EXP, ACCURACY},    [IR_EXP2] = {TILE_EXP2, FLUSHES},
    [IR_LOG] = {TILE_LOG, PLAIN},       [IR_LOG2] = {TILE_LOG2, PLAIN},
    [IR_SIN] = {TILE_SIN, PLAIN},       [IR_COS] = {TILE_COS, PLAIN},
    [IR_TAN] = {TILE_TAN, PLAIN},       [IR_SINH] = {TILE_SINH, PLAIN},
    [IR_COSH] = {TILE_COSH, PLAIN},     [IR_TANH] = {TILE_TANH, ACCURACY},
    [IR_POW] = {TILE_POW, PLAIN},       [IR_ATAN2] = {TILE_ATAN2, PLAIN},
};

struct ir_type single_lane(struct ir_type type)
{
    for (int axis = 0; axis < type.rank; axis++)
        type.shape[axis] = 1;
    return type;
}

int write_constant(struct lowering *l, struct ir_type type, uint64_t bits)
{
    int tile = type_tile(l->b, type);
    return WRITE_OP(l->b, TILE_CONSTANT, tile, bytecode_splat(l->b, type.dtype, bits));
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
    return WRITE_OP(l->b, TILE_ASSUME, type, TILE_ATTRIBUTE_DIV_BY, divisor, 0, value);
}

int write_facts(struct lowering *l, int value, tg_dtype dtype, struct ir_facts facts)
{
    if (dtype_size(dtype) < 4)
        return value;
    // Tile IR reads bounds as signed.
    tg_dtype as_signed = dtype_integer(8 * dtype_size(dtype), true);
    wide lowest = dtype_lowest(as_signed), highest = dtype_highest(as_signed);
    int type = type_tile(l->b, ir_scalar(dtype));
    if (facts.low <= facts.high && facts.high <= highest &&
        (facts.low > lowest || facts.high < highest)) {
        enum { BOTH_BOUNDS = 3 };
        struct buffer *code = &l->b->block.code;
        PUT(code, TILE_ASSUME, type, TILE_ATTRIBUTE_BOUNDED, BOTH_BOUNDS);
        put_signed(code, (int64_t)facts.low);
        put_signed(code, (int64_t)facts.high);
        value = WRITE_OP(l->b, value);
    }
    return write_divisible(l, value, type, facts.zeros);
}

// Only these two are quicker for being less exact. The plain approximate division is left alone,
// since it turns some infinities into NaN.
static void put_rounding(struct buffer *code, enum ir_opcode opcode, bool fast)
{
    if (fast && opcode == IR_DIV)
        PUT(code, true, TILE_ROUND_FULL);
    else if (fast && opcode == IR_SQRT)
        PUT(code, true, TILE_ROUND_APPROXIMATE);
    else
        PUT(code, false, TILE_ROUND_NEAREST_EVEN);
}

static void put_fields(struct bytecode *b, const struct ir_op *op, enum fields fields)
{
    struct buffer *code = &b->block.code;
    bool fast = op->attributes.fast && op->type.dtype == TG_F32;
    if (fields == WRAPS)
        PUT(code, TILE_MAY_WRAP);
    else if (fields == SIGNED)
        PUT(code, dtype_is_signed(op->type.dtype));
    else if (fields == SIGNED_TRUNCATES)
        PUT(code, dtype_is_signed(op->type.dtype), TILE_ROUND_ZERO);
    else if (fields == ROUNDS)
        put_rounding(code, op->opcode, fast);
    else if (fields == FLUSHES)
        PUT(code, fast);
    else if (fields == KEEPS_NAN || fields == DROPS_NAN)
        PUT(code, fields == KEEPS_NAN);
    else if (fields == ACCURACY && (op->opcode != IR_EXP || b->version >= FORMAT_13_3))
        PUT(code, fast ? TILE_ROUND_APPROXIMATE : TILE_ROUND_FULL);
}

static int lower_arithmetic(struct lowering *l, const struct ir_op *op, const int *operands)
{
    tg_dtype dtype = op->type.dtype;
    struct lanewise how = (dtype_is_float(dtype) ? float_ops : integer_ops)[op->opcode];
    if (how.fields == ABSENT)
        arena_fail(l->b->arena, TG_INTERNAL_ERROR, "'%s' of %s reached the Tile IR writer",
                   ir_opcodes[op->opcode].name, tg_dtype_name(dtype));
    PUT(&l->b->block.code, how.opcode, type_tile(l->b, op->type));
    put_fields(l->b, op, how.fields);
    for (int i = 0; i < op->operand_count; i++)
        PUT(&l->b->block.code, operands[i]);
    return bytecode_define(l->b, 1);
}

static int lower_compare(struct lowering *l, const struct ir_op *op, const int *operands)
{
    static const enum tile_predicate predicates[IR_OPCODE_COUNT] = {[IR_EQ] = TILE_EQUAL,
                                                                    [IR_NE] = TILE_NOT_EQUAL,
                                                                    [IR_LT] = TILE_LESS,
                                                                    [IR_LE] = TILE_LESS_OR_EQUAL};
    tg_dtype dtype = op->operands[0]->type.dtype;
    int type = type_tile(l->b, op->type);
    if (dtype_is_float(dtype)) {
        bool is_ordered = op->opcode != IR_NE;
        return WRITE_OP(l->b, TILE_CMPF, type, predicates[op->opcode], is_ordered, operands[0],
                        operands[1]);
    }
    return WRITE_OP(l->b, TILE_CMPI, type, predicates[op->opcode], dtype_is_signed(dtype),
                    operands[0], operands[1]);
}

static int write_integer_convert(struct lowering *l, int value, tg_dtype from, struct ir_type to)
{
    int from_bits = from == TG_BOOL ? 1 : tg_dtype_bits(from);
    int to_bits = to.dtype == TG_BOOL ? 1 : tg_dtype_bits(to.dtype);
    if (to_bits > from_bits)
        return WRITE_OP(l->b, TILE_EXTI, type_tile(l->b, to), dtype_is_signed(from), value);
    if (to_bits < from_bits)
        return WRITE_OP(l->b, TILE_TRUNCI, type_tile(l->b, to), TILE_MAY_WRAP, value);
    return value;
}

int write_convert(struct lowering *l, int value, struct ir_type from, tg_dtype to)
{
    struct bytecode *b = l->b;
    if (from.dtype == to)
        return value;
    if (!dtype_is_float(from.dtype) && !dtype_is_float(to))
        return write_integer_convert(l, value, from.dtype, ir_retype(from, to));
    if (from.dtype == TG_BOOL)
        value = write_integer_convert(l, value, TG_BOOL, ir_retype(from, TG_U32));

    int type = type_tile(b, ir_retype(from, to));
    if (!dtype_is_float(from.dtype))
        return WRITE_OP(b, TILE_ITOF, type, dtype_is_signed(from.dtype), TILE_ROUND_NEAREST_EVEN,
                        value);
    if (dtype_is_float(to))
        return WRITE_OP(b, TILE_FTOF, type,
                        to == TG_F8E8M0 ? TILE_ROUND_ZERO : TILE_ROUND_NEAREST_EVEN, value);
    PUT(&b->block.code, TILE_FTOI, type);
    if (b->version >= FORMAT_13_4)
        PUT(&b->block.code, false); // it need not saturate: the value fits
    return WRITE_OP(b, dtype_is_signed(to), TILE_ROUND_INTEGER_TO_ZERO, value);
}

static struct ir_type flattened(struct ir_type type)
{
    return ir_tile(type.dtype, 1, (int32_t[]){(int32_t)ir_lanes(type)});
}

// Tile IR's bitcast takes a tf32 for 19 bits wide, but its pack and unpack see all 32.
static int write_tf32_bitcast(struct lowering *l, int value, struct ir_type from, tg_dtype to)
{
    struct ir_type result = ir_retype(from, to), single = ir_retype(from, TG_F32);
    if (l->b->version < FORMAT_13_3 && to == TG_TF32)
        return write_convert(l, write_bitcast(l, value, from, TG_F32), single, to);
    if (l->b->version < FORMAT_13_3)
        return write_bitcast(l, write_convert(l, value, from, TG_F32), single, to);
    struct ir_type bytes = ir_tile(TG_U8, 1, (int32_t[]){4 * (int32_t)ir_lanes(from)});
    value = write_reshape(l, value, flattened(from));
    value = WRITE_OP(l->b, TILE_PACK, type_tile(l->b, bytes), value);
    value = WRITE_OP(l->b, TILE_UNPACK, type_tile(l->b, flattened(result)), value);
    return write_reshape(l, value, result);
}

int write_bitcast(struct lowering *l, int value, struct ir_type from, tg_dtype to)
{
    if (from.dtype == to || (dtype_is_integer(from.dtype) && dtype_is_integer(to)))
        return value;
    if (from.dtype == TG_TF32 || to == TG_TF32)
        return write_tf32_bitcast(l, value, from, to);
    return WRITE_OP(l->b, TILE_BITCAST, type_tile(l->b, ir_retype(from, to)), value);
}

int write_reshape(struct lowering *l, int value, struct ir_type type)
{
    return WRITE_OP(l->b, TILE_RESHAPE, type_tile(l->b, type), value);
}

static int lower_broadcast(struct lowering *l, const struct ir_op *op, int value)
{
    if (op->operands[0]->type.rank < op->type.rank)
        value = write_reshape(l, value, single_lane(op->type));
    return WRITE_OP(l->b, TILE_BROADCAST, type_tile(l->b, op->type), value);
}

static int lower_slice(struct lowering *l, const struct ir_op *op, int value)
{
    int operands[1 + TG_MAX_RANK] = {value};
    for (int axis = 0; axis < op->type.rank; axis++) {
        int32_t index = op->attributes.axes[axis] / op->type.shape[axis];
        operands[1 + axis] = write_constant(l, ir_scalar(TG_I32), (uint64_t)index);
    }
    PUT(&l->b->block.code, TILE_EXTRACT, 1, type_tile(l->b, op->type));
    put_list(&l->b->block.code, 1 + op->type.rank, operands);
    return bytecode_define(l->b, 1);
}

static int lower_pack_or_unpack(struct lowering *l, const struct ir_op *op, int value)
{
    struct ir_type from = flattened(op->operands[0]->type), to = flattened(op->type);
    value = write_reshape(l, value, from);
    if (from.shape[0] == to.shape[0])
        value = write_bitcast(l, value, from, to.dtype);
    else
        value = WRITE_OP(l->b, op->opcode == IR_PACK ? TILE_PACK : TILE_UNPACK, type_tile(l->b, to),
                         value);
    return write_reshape(l, value, op->type);
}

static int lower_mma(struct lowering *l, const struct ir_op *op, const int *operands)
{
    struct bytecode *b = l->b;
    int type = type_tile(b, op->type);
    if (dtype_is_float(op->type.dtype)) {
        PUT(&b->block.code, TILE_MMAF, type);
        if (b->version >= FORMAT_13_3)
            PUT(&b->block.code, false); // sums at full precision
        return WRITE_OP(b, operands[0], operands[1], operands[2]);
    }
    // mmai saturates. One product is too short to overflow, so it is made alone. tileiras 13.5
    // would fold an addition back into it, but not this subtraction, which ends as one addition.
    int zero = write_constant(l, op->type, 0);
    int product =
        WRITE_OP(b, TILE_MMAI, type, dtype_is_signed(op->operands[0]->type.dtype),
                 dtype_is_signed(op->operands[1]->type.dtype), operands[0], operands[1], zero);
    int negated = WRITE_OP(b, TILE_NEGI, type, TILE_MAY_WRAP, product);
    return WRITE_OP(b, TILE_SUBI, type, TILE_MAY_WRAP, operands[2], negated);
}

static int lower_block_query(struct lowering *l, const struct ir_op *op)
{
    int type = type_tile(l->b, op->type);
    PUT(&l->b->block.code,
        op->opcode == IR_BLOCK_ID ? TILE_GET_TILE_BLOCK_ID : TILE_GET_NUM_TILE_BLOCKS, type, type,
        type);
    return bytecode_define(l->b, 3); // a launch is a line, so only the first axis matters
}

static int lower_shape(struct lowering *l, const struct ir_op *op, const int *operands)
{
    struct bytecode *b = l->b;
    switch (op->opcode) {
    case IR_BROADCAST:
        return lower_broadcast(l, op, operands[0]);
    case IR_RESHAPE:
        return write_reshape(l, operands[0], op->type);
    case IR_PERMUTE:
        PUT(&b->block.code, TILE_PERMUTE, type_tile(b, op->type));
        put_int32_array(&b->block.code, op->type.rank, op->attributes.axes);
        return WRITE_OP(b, operands[0]);
    case IR_SLICE:
        return lower_slice(l, op, operands[0]);
    case IR_CONCAT:
        return WRITE_OP(b, TILE_CAT, type_tile(b, op->type), op->attributes.index, operands[0],
                        operands[1]);
    default:
        return lower_pack_or_unpack(l, op, operands[0]);
    }
}

int lower_pure(struct lowering *l, const struct ir_op *op)
{
    struct bytecode *b = l->b;
    int operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = value_of(l, op->operands[i]);
    if (ir_form_of(op) == IR_FORM_COMPARE)
        return lower_compare(l, op, operands);
    if (ir_form_of(op) == IR_FORM_SHAPE)
        return lower_shape(l, op, operands);

    switch (op->opcode) {
    case IR_IOTA:
        return WRITE_OP(b, TILE_IOTA, type_tile(b, op->type));
    case IR_BLOCK_ID:
    case IR_BLOCK_COUNT:
        return lower_block_query(l, op);
    case IR_SELECT:
        return WRITE_OP(b, TILE_SELECT, type_tile(b, op->type), operands[0], operands[1],
                        operands[2]);
    case IR_CONVERT:
        return write_convert(l, operands[0], op->operands[0]->type, op->type.dtype);
    case IR_BITCAST:
        return write_bitcast(l, operands[0], op->operands[0]->type, op->type.dtype);
    case IR_KNOWN:
        return op->type.rank ? operands[0] : write_facts(l, operands[0], op->type.dtype, op->facts);
    case IR_MMA:
        return lower_mma(l, op, operands);
    case IR_MMA_SCALED:
        return WRITE_OP(b, TILE_MMAF_SCALED, type_tile(b, op->type), operands[0], operands[1],
                        operands[2], operands[3], operands[4]);
    default:
        return lower_arithmetic(l, op, operands);
    }
}
