// Gathers with no mask, row by row. Where the offsets are a row's plus a column's, as in
// x[rows][columns], their sum is never made. Columns that are neighbours in memory, as clamped ones
// mostly are, are copied a vector at a time.
//
// Gathers go down and up the rows by turns. Rows that lie a power of two apart share a set of the
// L1 cache, which holds only some of them, and each gather then starts with those.
#include "target/cpu/compiler.h"

// By the IR alone, since a sum is judged before its gather's other operands are compiled.
static bool is_one_element(const struct ir_op *op)
{
    while (op->opcode == IR_BROADCAST || op->opcode == IR_RESHAPE)
        op = op->operands[0];
    return op->opcode == IR_CONSTANT || ir_element_count(op->type) == 1;
}

bool cpu_gathers_rows(const struct compiler *c, const struct ir_op *op)
{
    return op->opcode == IR_GATHER && op->attributes.access.order == IR_WEAK &&
           !c->toolchain->sanitize && ir_element_count(op->type) >= BLOCK_ELEMENTS &&
           is_one_element(op->operands[0]) && is_one_element(op->operands[2]) &&
           is_one_element(op->operands[3]);
}

static bool is_of_columns(struct value value)
{
    for (int axis = 0; axis < value.type.rank - 1; axis++)
        if (value.strides[axis] != 0)
            return false;
    return true;
}

// Which operand of the offsets' sum is the rows', where the other is the columns'; or else -1.
static int find_row_term(const struct compiler *c, const struct ir_op *sum)
{
    const struct ir_op *gather = sum->opcode == IR_ADD ? cpu_only_user(c, sum) : NULL;
    if (!gather || !cpu_gathers_rows(c, gather) || gather->operands[1] != sum ||
        sum->type.rank == 0)
        return -1;
    for (int k = 0; k < 2; k++)
        if (operand_value(c, sum, k).strides[sum->type.rank - 1] == 0 &&
            is_of_columns(operand_value(c, sum, !k)))
            return k;
    return -1;
}

bool cpu_gather_adds(const struct compiler *c, const struct ir_op *sum)
{
    return find_row_term(c, sum) >= 0;
}

// Leaves out the axes from `first` up to `end`, along which the value repeats.
static int32_t dense_offset(struct compiler *c, struct value value, struct ir_type shape, int first,
                            int end)
{
    value = value_broadcast(value, shape);
    for (int axis = first; axis < end; axis++)
        value = value_slice(value, axis, 0, 1, 1);
    return cpu_dense(c, value).offset;
}

static void emit_gather(struct compiler *c, const struct ir_op *op, int32_t to, int32_t weight)
{
    const struct ir_op *offsets = op->operands[1];
    struct gather_rows_step step = {.run = c->loops->gather_rows,
                                    .to = to,
                                    .weight = weight,
                                    .is_upward = c->gather_count++ % 2,
                                    .base = operand_value(c, op, 0).offset,
                                    .is_active = operand_value(c, op, 2).offset,
                                    .fallback = operand_value(c, op, 3).offset,
                                    .width = (int32_t)ir_element_count(op->type),
                                    .size = dtype_size(op->type.dtype)};
    int term = find_row_term(c, offsets), last = op->type.rank - 1;
    if (term >= 0) {
        step.row_offsets =
            dense_offset(c, operand_value(c, offsets, term), op->type, last, last + 1);
        step.column_offsets = dense_offset(c, operand_value(c, offsets, !term), op->type, 0, last);
        step.width = op->type.shape[last];
    } else {
        step.row_offsets = NO_OPERAND;
        step.column_offsets = dense_offset(c, operand_value(c, op, 1), op->type, 0, 0);
    }
    step.rows = (int32_t)ir_element_count(op->type) / step.width;
    EMIT(c, step);
}

// Whether a sum does the gather itself, as in `sum + weight * x[rows][columns]`. The gather then
// happens later than it stands, so nothing may write its tensor.
static bool is_left_to_sum(const struct compiler *c, const struct ir_op *op)
{
    if (!cpu_gathers_rows(c, op) || op->type.dtype != TG_F32 ||
        op->attributes.access.chain != IR_CHAIN_NONE || !ir_is_integer(op->operands[2], 1))
        return false;
    const struct ir_op *product = cpu_only_user(c, op);
    return product && cpu_sum_multiplies(c, product) &&
           is_one_element(product->operands[product->operands[0] == op]);
}

struct value cpu_compile_gather_rows(struct compiler *c, const struct ir_op *op)
{
    if (is_left_to_sum(c, op)) {
        cpu_leave_to_user(c, op);
        return (struct value){0};
    }
    struct value result = cpu_new_value(c, op->type);
    emit_gather(c, op, result.offset, NO_OPERAND);
    return result;
}

bool cpu_add_gathered(struct compiler *c, const struct ir_op *product, struct value *sum)
{
    int k = is_left_to_sum(c, product->operands[1]);
    if (!is_left_to_sum(c, product->operands[k]))
        return false;
    struct value weight = operand_value(c, product, !k);
    if (!cpu_is_spent(c, *sum) || sum->storage == weight.storage)
        *sum = cpu_duplicate(c, *sum);
    emit_gather(c, product->operands[k], sum->offset, weight.offset);
    return true;
}
