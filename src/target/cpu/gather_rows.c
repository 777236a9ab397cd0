// Gathers with no mask, row by row. Where the offsets are a row's plus a column's, as in
// x[rows][columns], their sum is never made. Columns that are neighbours in memory, as clamped ones
// mostly are, are copied a block at a time.
#include "target/cpu/compiler.h"

struct gather_rows_step {
    step_function *run;
    int32_t to, base, is_active, fallback; // the last three are one lane each
    int32_t row_offsets, column_offsets;
    int32_t rows, width, size;
};

// Whether a block of columns counts up from `first`.
ALWAYS_INLINE bool counts_from(const u64 *columns, u64 first)
{
    if (columns[BLOCK_LANES - 1] != first + BLOCK_LANES - 1)
        return false;
    u64 gaps = 0;
    for (int lane = 0; lane < BLOCK_LANES; lane++)
        gaps |= columns[lane] - first - (u64)lane;
    return gaps == 0;
}

// How many of the columns, in whole blocks, are neighbours from the first on.
ALWAYS_INLINE size_t count_neighbours(const u64 *columns, size_t most)
{
    size_t count = 0;
    while (count + BLOCK_LANES <= most && counts_from(&columns[count], columns[0] + count))
        count += BLOCK_LANES;
    return count;
}

// The step is a copy, so that writing the result cannot seem to change it.
ALWAYS_INLINE void gather_rows(struct gather_rows_step step, char *scratch, size_t size)
{
    static const u64 one_row = 0;
    const u64 *rows =
        step.row_offsets == NO_OPERAND ? &one_row : &LANE_AT(u64, scratch + step.row_offsets);
    uint64_t base = LANE_AT(u64, scratch + step.base);
    size_t width = (size_t)step.width;
    for (size_t first = 0, count; first < width; first += count) {
        const u64 *columns = &LANE_AT(u64, scratch + step.column_offsets) + first;
        char *to = scratch + step.to + first * size;
        count = count_neighbours(columns, width - first);
        uint64_t start = base + columns[0] * size;
        for (int32_t row = 0; count > 0 && row < step.rows; row++, to += width * size) {
            const char *from = pointer_to(start + rows[row] * size);
            for (size_t done = 0; done < count * size; done += BLOCK_LANES * size)
                memcpy(to + done, from + done, BLOCK_LANES * size);
        }
        if (count > 0)
            continue;
        count = width - first < BLOCK_LANES ? width - first : BLOCK_LANES;
        for (int32_t row = 0; row < step.rows; row++, to += width * size) {
            start = base + rows[row] * size;
            for (size_t lane = 0; lane < count; lane++)
                memcpy(to + lane * size, pointer_to(start + columns[lane] * size), size);
        }
    }
}

static const void *run_gather_rows(const void *code, char *scratch)
{
    const struct gather_rows_step *step = code;
    if (!scratch[step->is_active])
        for (ptrdiff_t lane = 0; lane < (ptrdiff_t)step->rows * step->width; lane++)
            memcpy(scratch + step->to + lane * step->size, scratch + step->fallback,
                   (size_t)step->size);
    else if (step->size == 1)
        gather_rows(*step, scratch, 1);
    else if (step->size == 2)
        gather_rows(*step, scratch, 2);
    else if (step->size == 4)
        gather_rows(*step, scratch, 4);
    else
        gather_rows(*step, scratch, 8);
    return step + 1;
}

// By the IR alone, since a sum is judged before its gather's other operands are compiled.
static bool is_one_lane(const struct ir_op *op)
{
    while (op->opcode == IR_BROADCAST || op->opcode == IR_RESHAPE)
        op = op->operands[0];
    return op->opcode == IR_CONSTANT || ir_lanes(op->type) == 1;
}

bool cpu_gathers_rows(const struct compiler *c, const struct ir_op *op)
{
    return op->opcode == IR_GATHER && op->attributes.access.order == IR_WEAK &&
           !c->toolchain->sanitize && ir_lanes(op->type) >= BLOCK_LANES &&
           is_one_lane(op->operands[0]) && is_one_lane(op->operands[2]) &&
           is_one_lane(op->operands[3]);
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

bool cpu_leave_sum_to_gather(struct compiler *c, const struct ir_op *sum)
{
    if (find_row_term(c, sum) < 0)
        return false;
    for (int k = 0; k < 2; k++) {
        struct storage *storage = operand_value(c, sum, k).storage;
        if (storage->needed_until < c->lifetimes[sum->id].last_use)
            storage->needed_until = c->lifetimes[sum->id].last_use;
    }
    return true;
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

struct value cpu_compile_gather_rows(struct compiler *c, const struct ir_op *op)
{
    const struct ir_op *offsets = op->operands[1];
    struct gather_rows_step step = {.run = run_gather_rows,
                                    .base = operand_value(c, op, 0).offset,
                                    .is_active = operand_value(c, op, 2).offset,
                                    .fallback = operand_value(c, op, 3).offset,
                                    .width = (int32_t)ir_lanes(op->type),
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
    step.rows = (int32_t)ir_lanes(op->type) / step.width;
    struct value result = cpu_new_value(c, op->type);
    step.to = result.offset;
    EMIT(c, step);
    return result;
}
