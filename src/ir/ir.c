// The op table, types, and questions about ops.
#include "ir/ir.h"

#include <string.h>

const struct ir_opcode_info ir_opcodes[IR_OPCODE_COUNT] = {
#define OP(name, text, form, operands, dtypes, is_builtin, meaning) \
    {text, IR_FORM_##form, operands, dtypes, is_builtin, meaning},
#include "ir/ops.def"
#undef OP
};

struct ir_type ir_scalar(tg_dtype dtype)
{
    return (struct ir_type){.dtype = dtype};
}

struct ir_type ir_tile(tg_dtype dtype, int rank, const int32_t *shape)
{
    struct ir_type type = {.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        type.shape[axis] = shape[axis];
    return type;
}

struct ir_type ir_retype(struct ir_type type, tg_dtype dtype)
{
    type.dtype = dtype;
    return type;
}

int64_t ir_element_count(struct ir_type type)
{
    const int64_t most = INT64_C(1) << 40;
    int64_t elements = 1;
    for (int axis = 0; axis < type.rank; axis++) {
        wide product = (wide)elements * type.shape[axis];
        elements = product > most ? most : (int64_t)product;
    }
    return elements;
}

bool ir_same_shape(struct ir_type a, struct ir_type b)
{
    return a.rank == b.rank && memcmp(a.shape, b.shape, sizeof a.shape) == 0;
}

bool ir_same_type(struct ir_type a, struct ir_type b)
{
    return a.dtype == b.dtype && ir_same_shape(a, b);
}

const char *ir_type_text(struct arena *arena, struct ir_type type)
{
    struct buffer text = {.arena = arena};
    buffer_print(&text, "%s", type.dtype == DTYPE_NONE ? "void" : tg_dtype_name(type.dtype));
    for (int axis = 0; axis < type.rank; axis++)
        buffer_print(&text, "[%d]", type.shape[axis]);
    return buffer_text(&text);
}

enum ir_form ir_form_of(const struct ir_op *op)
{
    return ir_opcodes[op->opcode].form;
}

bool ir_is_pure(const struct ir_op *op)
{
    return ir_form_of(op) <= IR_FORM_ADDRESS;
}

bool ir_is_elementwise(const struct ir_op *op)
{
    return ir_form_of(op) >= IR_FORM_MAP && ir_form_of(op) <= IR_FORM_ELEMENTS;
}

bool ir_must_run_once(const struct ir_op *op)
{
    if (!(ir_is_elementwise(op) || op->opcode == IR_PACK) || dtype_is_float(op->type.dtype))
        return false;
    for (int k = 0; k < op->operand_count; k++) {
        const struct ir_op *operand = op->operands[k];
        while (ir_form_of(operand) == IR_FORM_SHAPE && operand->operand_count == 1)
            operand = operand->operands[0];
        if (dtype_is_float(operand->type.dtype) && ir_is_pure(operand) &&
            ir_form_of(operand) != IR_FORM_LEAF)
            return true;
    }
    return false;
}

bool ir_is_constant(const struct ir_op *op)
{
    return op->opcode == IR_CONSTANT;
}

bool ir_is_integer(const struct ir_op *op, wide value)
{
    return ir_is_constant(op) && !dtype_is_float(op->type.dtype) && ir_integer_value(op) == value;
}

wide ir_integer_value(const struct ir_op *constant)
{
    return dtype_integer_value(constant->type.dtype, constant->attributes.bits);
}

enum ir_opcode ir_combiner(const struct ir_op *op)
{
    const struct ir_region *region = op->regions[0];
    const struct ir_op *result = region->yields[0];
    bool is_direct = result->operand_count == 2 && result->operands[0] == region->arguments[0] &&
                     result->operands[1] == region->arguments[1];
    return is_direct ? result->opcode : IR_CONSTANT;
}

int ir_first_carried_operand(const struct ir_op *loop)
{
    return loop->opcode == IR_FOR ? 3 : 0;
}

int ir_first_carried_argument(const struct ir_op *loop)
{
    return loop->opcode == IR_FOR ? 1 : 0;
}

void ir_walk(const struct ir_region *region, void (*visit)(struct ir_op *, void *), void *context)
{
    IR_EACH_OP (op, region) {
        visit(op, context);
        for (int k = 0; k < 2 && op->regions[k]; k++)
            ir_walk(op->regions[k], visit, context);
    }
}
