// Compiles matrix products: chooses between panels and dot products, and brings the operands to
// the type and layout that the choice needs.
#include "target/cpu/compiler.h"

// With this few rows, transposing b costs more than summing across each vector does.
enum { FEW_ROWS = 8 };

struct product {
    struct value a, b, sum;
    int row_axis, column_axis;
    struct loan b_loan;
};

static struct value transposed(struct value value)
{
    return value_swap(value, value.type.rank - 2, value.type.rank - 1);
}

static bool has_unit_rows(struct value value)
{
    int last = value.type.rank - 1;
    return value.strides[last] == 1 || value.type.shape[last] == 1;
}

static struct value with_unit_rows(struct compiler *c, struct value value)
{
    return has_unit_rows(value) ? value : cpu_duplicate(c, value);
}

static struct matrix matrix_of(struct value value)
{
    int last = value.type.rank - 1;
    return (struct matrix){value.offset, last == 2 ? value.strides[0] : 0, value.strides[last - 1],
                           value.strides[last]};
}

static void emit_product(struct compiler *c, step_function *run, const struct product *p,
                         struct value to)
{
    struct product_step step = {.run = run,
                                .to = matrix_of(to),
                                .sum = matrix_of(p->sum),
                                .a = matrix_of(p->a),
                                .b = matrix_of(p->b),
                                .batches = p->row_axis ? to.type.shape[0] : 1,
                                .rows = to.type.shape[p->row_axis],
                                .columns = to.type.shape[p->column_axis],
                                .depth = p->a.type.shape[p->column_axis],
                                .b_dtype = p->b.type.dtype,
                                .b_loan = p->b_loan};
    EMIT(c, step);
}

static struct value place_result(struct compiler *c, const struct product *p)
{
    bool is_factor = p->sum.storage == p->a.storage || p->sum.storage == p->b.storage;
    return cpu_is_spent(c, p->sum) && !is_factor ? p->sum : cpu_new_value(c, p->sum.type);
}

static struct value by_panels(struct compiler *c, struct product p)
{
    tg_dtype dtype = p.sum.type.dtype;
    p.a = cpu_convert(c, p.a, dtype);
    p.b = with_unit_rows(c, cpu_convert(c, p.b, dtype));
    if (p.sum.strides[p.column_axis] > 1)
        p.sum = cpu_duplicate(c, p.sum);
    struct value result = place_result(c, &p);
    emit_product(c,
                 dtype == TG_F32   ? c->loops->product_f32
                 : dtype == TG_F64 ? c->loops->product_f64
                                   : c->loops->product_i32,
                 &p, result);
    return result;
}

static bool moves_elements(const struct ir_op *op)
{
    return op->opcode == IR_PERMUTE || op->opcode == IR_RESHAPE;
}

bool cpu_product_converts(const struct compiler *c, const struct ir_op *convert)
{
    tg_dtype from = convert->operands[0]->type.dtype;
    bool is_codes = from == TG_I8 && convert->type.dtype == TG_F32;
    const struct ir_op *factor = convert, *user = cpu_only_user(c, convert);
    for (; is_codes && user && moves_elements(user); user = cpu_only_user(c, user))
        factor = user;
    return user && user->opcode == IR_MMA && user->operands[2] != factor &&
           (is_codes || dtype_in(from, DTYPES_NARROW));
}

// Whether b's batches are the runs of one matrix's rows, as the groups of quantised weights are.
static bool has_runs(const struct product *p)
{
    return p->row_axis == 1 && p->b.type.shape[0] > 1 && p->a.type.shape[1] == 1 &&
           p->b.type.shape[1] % BLOCK_ELEMENTS == 0 &&
           value_is_dense(value_swap(transposed(p->b), 0, 1));
}

// Weights that are used once go fastest straight from memory, where fetching overlaps the sums.
static struct loan borrow_columns(struct compiler *c, const struct ir_op *factor,
                                  const struct product *p)
{
    while (cpu_only_user(c, factor) &&
           (factor->opcode == IR_CONVERT || factor->opcode == IR_BITCAST || moves_elements(factor)))
        factor = factor->operands[0];
    if (factor->opcode != IR_LOAD || !cpu_only_user(c, factor) ||
        c->values[factor->id].storage != p->b.storage)
        return (struct loan){0};
    if (has_runs(p))
        return cpu_lend_rows(c, factor, p->b.type.shape[0] * p->b.type.shape[1]);
    if (p->row_axis != 0 || !value_is_dense(transposed(p->b)))
        return (struct loan){0};
    return cpu_lend_rows(c, factor, p->b.type.shape[0]);
}

// The larger factor takes b's place, where it is read without being converted first.
static struct value by_dot_products(struct compiler *c, const struct ir_op *op, struct product p)
{
    struct product given = p;
    bool swaps = p.sum.type.shape[p.row_axis] > p.sum.type.shape[p.column_axis];
    if (swaps) {
        struct value a = p.a;
        p.a = transposed(p.b);
        p.b = transposed(a);
        p.sum = transposed(p.sum);
    }
    p.a = with_unit_rows(c, cpu_convert(c, p.a, TG_F32));
    if (p.b.type.dtype != TG_F16 && p.b.type.dtype != TG_BF16 && p.b.type.dtype != TG_I8)
        p.b = cpu_convert(c, p.b, TG_F32);
    p.b = transposed(with_unit_rows(c, transposed(p.b)));
    p.b_loan = borrow_columns(c, op->operands[swaps ? 0 : 1], &p);
    if (!has_runs(&p)) {
        struct value result = place_result(c, &given);
        emit_product(c, c->loops->dot_products, &p, swaps ? transposed(result) : result);
        return result;
    }
    // The results for a row's runs lie side by side.
    struct value to = value_swap(cpu_new_value(c, value_swap(p.sum, 0, 2).type), 0, 2);
    emit_product(c, c->loops->run_products, &p, to);
    return swaps ? transposed(to) : to;
}

static bool suits_dot_products(const struct product *p)
{
    if (p->sum.type.dtype != TG_F32 || p->a.type.shape[p->column_axis] < BLOCK_ELEMENTS)
        return false;
    if (p->sum.type.shape[p->column_axis] < BLOCK_ELEMENTS)
        return true;
    return p->sum.type.shape[p->row_axis] <= FEW_ROWS && has_unit_rows(transposed(p->b));
}

// Multiplies each run of a row's elements by its scale.
static struct value scale_rows(struct compiler *c, struct value factor, struct value scales)
{
    int32_t rows = scales.type.shape[0], runs = scales.type.shape[1];
    struct ir_type grouped =
        ir_tile(TG_F32, 3, (int32_t[]){rows, runs, factor.type.shape[1] / runs});
    struct value operands[2];
    operands[0] = cpu_reshape(c, cpu_convert(c, factor, TG_F32), grouped);
    operands[1] = value_broadcast(cpu_convert(c, scales, TG_F32), grouped);
    return cpu_reshape(c, cpu_map_elements(c, IR_MUL, TG_F32, 2, operands, false), factor.type);
}

struct value cpu_compile_product(struct compiler *c, const struct ir_op *op)
{
    struct product p = {operand_value(c, op, 0), operand_value(c, op, 1), operand_value(c, op, 2),
                        .row_axis = op->type.rank - 2, .column_axis = op->type.rank - 1};
    if (op->opcode == IR_MMA_SCALED) {
        p.a = scale_rows(c, p.a, operand_value(c, op, 3));
        p.b = transposed(scale_rows(c, transposed(p.b), transposed(operand_value(c, op, 4))));
    }
    return suits_dot_products(&p) ? by_dot_products(c, op, p) : by_panels(c, p);
}
