// Operators and casts, on numbers and on pointers.
#include "lang/lower.h"

static _Noreturn void refuse_type(struct lowering *l, const struct node *node,
                                  enum ir_opcode opcode, tg_dtype dtype)
{
    const char *name =
        node->kind == NODE_CALL ? node->symbol->name : operations[node->operation].text;
    const char *fix = opcode == IR_REM     ? "use fmod"
                      : opcode == IR_MULHI ? "cast to an unsigned type"
                                           : "cast it, or use bitcast";
    lower_error(l, node, fix, "`%s` does not take %s", name, tg_dtype_name(dtype));
}

struct value lower_elementwise(struct lowering *l, const struct node *node, enum ir_opcode opcode,
                               int count, const struct value *operands)
{
    struct value values[3] = {read_number_value(l, operands[0])}, type = values[0];
    struct ir_type shape = values[0].op->type;
    for (int k = 1; k < count; k++) {
        values[k] = read_number_value(l, operands[k]);
        type = common_type(type, values[k]);
        shape = common_shape(l, node, shape, values[k].op->type);
    }
    unsigned accepted = ir_opcodes[opcode].dtypes;
    tg_dtype dtype = count > 1 ? type.dtype : shape.dtype;
    bool is_fmod = opcode == IR_REM && node->kind == NODE_CALL;
    if ((accepted == DTYPES_REAL || is_fmod) && !dtype_is_float(dtype)) {
        dtype = TG_F64;
        type.is_literal = true;
    } else if (dtype == TG_BOOL && !dtype_in(dtype, accepted)) {
        dtype = TG_I32;
    }
    tg_dtype working = dtype_in(dtype, accepted) ? dtype : working_type(dtype);
    if (!dtype_in(working, accepted) || (opcode == IR_REM && !is_fmod && dtype_is_float(dtype)))
        refuse_type(l, node, opcode, dtype);

    struct ir_op *ops[3];
    bool has_wrapped = false;
    for (int k = 0; k < count; k++) {
        warn_if_widened(l, values[k], dtype);
        has_wrapped |= values[k].may_have_wrapped && values[k].op->type.dtype == dtype;
        ops[k] = ir_broadcast(
            l->f, ir_convert(l->f, ir_convert(l->f, values[k].op, dtype), working), shape);
    }
    bool compares = ir_opcodes[opcode].form == IR_FORM_COMPARE;
    struct ir_op *op =
        ir_build(l->f, opcode, ir_retype(shape, compares ? TG_BOOL : working), NULL, count, ops);
    struct value result = data_value(compares ? op : ir_convert(l->f, op, dtype));
    result.may_have_wrapped =
        count == 2 && (may_wrap(opcode, values[0].op, values[1].op, dtype) ||
                       (has_wrapped && (opcode == IR_DIV || opcode == IR_MIN || opcode == IR_MAX)));
    result.is_literal =
        !compares && type.is_literal && (dtype_is_float(dtype) || ir_is_constant(op));
    return result;
}

// The result has the left operand's type, and a count too large for that type stays too large.
static struct value lower_shift(struct lowering *l, const struct node *node, struct value a,
                                struct value b)
{
    struct ir_function *f = l->f;
    enum ir_opcode opcode = operations[node->operation].opcode;
    struct ir_op *count = integer_of(l, b);
    tg_dtype dtype = a.op->type.dtype == TG_BOOL ? TG_I32 : a.op->type.dtype;
    if (dtype_is_float(dtype))
        refuse_type(l, node, opcode, dtype);
    if (a.is_literal && !b.is_literal && tg_dtype_bits(b.op->type.dtype) >= 32)
        dtype = common_type(a, b).dtype;
    common_shape(l, node, a.op->type, count->type);
    tg_dtype working = working_type(dtype);
    int bits = tg_dtype_bits(count->type.dtype);
    if (bits > tg_dtype_bits(working))
        count = ir_binary_with(f, IR_MIN, ir_convert(f, count, dtype_integer(bits, false)), 64);
    struct value result = data_value(ir_convert(
        f, ir_binary(f, opcode, ir_convert(f, a.op, working), ir_convert(f, count, working)),
        dtype));
    result.is_literal = a.is_literal && b.is_literal && ir_is_constant(result.op);
    return result;
}

static struct value lower_pointers(struct lowering *l, const struct node *node, struct value a,
                                   struct value b)
{
    struct ir_function *f = l->f;
    enum ir_opcode opcode = operations[node->operation].opcode;
    common_shape(l, node, a.op->type, b.op->type);
    if (opcode == IR_ADD && !a.is_pointer)
        return lower_pointers(l, node, b, a);
    if ((opcode == IR_ADD || opcode == IR_SUB) && a.is_pointer && !b.is_pointer) {
        struct ir_op *bytes =
            ir_binary_with(f, IR_MUL, ir_convert(f, integer_of(l, b), TG_U64), dtype_size(a.dtype));
        a.op = ir_binary(f, opcode, a.op, bytes);
        return a;
    }
    if (opcode != IR_SUB || !a.is_pointer || a.dtype != b.dtype)
        lower_error(l, node, "add or subtract an integer, or cast to u64",
                    "`%s` does not take these pointers", operations[node->operation].text);
    return data_value(ir_binary_with(
        f, IR_DIV, ir_convert(f, ir_binary(f, IR_SUB, a.op, b.op), TG_I64), dtype_size(a.dtype)));
}

// Adds to `result` each origin of `from`, moved by `distance`.
static void move_origins(struct lowering *l, struct value *result, const struct origin *from,
                         enum ir_opcode opcode, struct ir_op *distance)
{
    tg_dtype dtype = result->op->type.dtype;
    for (; from && dtype_in(dtype, DTYPES_INTEGER); from = from->next) {
        const struct origin *same = result->origins;
        while (same && same->start != from->start)
            same = same->next;
        if (same)
            continue;
        struct ir_op *offset = ir_binary(l->f, opcode, ir_convert(l->f, from->offset, dtype),
                                         ir_convert(l->f, distance, dtype));
        result->origins = arena_copy(
            l->arena, &(struct origin){from->start, offset, result->origins}, 1, sizeof *from);
    }
}

struct value lower_operator(struct lowering *l, const struct node *node, struct value a,
                            struct value b)
{
    enum operation operation = node->operation;
    enum ir_opcode opcode = operations[operation].opcode;
    if (a.kind == VALUE_TYPE && (opcode == IR_EQ || opcode == IR_NE))
        return data_value(ir_bool(l->f, (type_of(l, a) == type_of(l, b)) == (opcode == IR_EQ)));
    a = read_value(l, a);
    b = read_value(l, b);
    if (ir_opcodes[opcode].form == IR_FORM_COMPARE)
        a.is_pointer = b.is_pointer = false;
    if (a.is_pointer || b.is_pointer)
        return lower_pointers(l, node, a, b);
    if (opcode == IR_SHL || opcode == IR_SHR)
        return lower_shift(l, node, a, b);

    bool swaps = operation == OPERATION_GREATER || operation == OPERATION_GREATER_EQUAL;
    struct value result =
        lower_elementwise(l, node, opcode, 2, (struct value[]){swaps ? b : a, swaps ? a : b});
    if (opcode == IR_ADD || opcode == IR_SUB)
        move_origins(l, &result, a.origins, opcode, b.op);
    if (opcode == IR_ADD)
        move_origins(l, &result, b.origins, opcode, a.op);
    return result;
}

struct value lower_unary(struct lowering *l, const struct node *node)
{
    struct value a = lower_expression(l, node->a);
    switch (node->operation) {
    case OPERATION_AND:
        return address_of(l, a);
    case OPERATION_MULTIPLY:
        return pointer_place(l, read_value(l, a), NULL);
    case OPERATION_NOT:
        return data_value(ir_not(l->f, truth_of(l, a)));
    case OPERATION_SUBTRACT:
        return lower_elementwise(l, node, IR_NEG, 1, &a);
    case OPERATION_ADD:
        return read_number_value(l, a);
    default:
        break;
    }
    a = read_number_value(l, a);
    struct value ones = a; // so `~` of a bool is its negation, as in NumPy
    ones.op = dtype_is_float(a.op->type.dtype) ? a.op : ir_integer(l->f, a.op->type.dtype, -1);
    return lower_elementwise(l, node, IR_XOR, 2, (struct value[]){a, ones});
}

struct value lower_cast(struct lowering *l, struct value type, struct value value)
{
    value = read_value(l, value);
    if (type.is_pointer) {
        type.kind = VALUE_DATA;
        type.op = ir_convert(l->f, value.is_pointer ? value.op : integer_of(l, value), TG_U64);
        return type;
    }
    tg_dtype dtype = type_of(l, type);
    struct value result = data_value(ir_convert(l->f, value.op, dtype));
    if (tg_dtype_bits(dtype) >= 32)
        move_origins(l, &result, value.origins, IR_ADD, ir_integer(l->f, TG_I32, 0));
    return result;
}
