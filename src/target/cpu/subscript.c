// Take and put: a tile's elements, by run-time indices along one axis.
#include "target/cpu/compiler.h"

struct subscript_step {
    step_function *run;
    tg_dtype dtype;
    enum ir_put kind;
    int32_t outer, extent, count, inner;
    int32_t tile, indices, part, mask; // offsets of dense tiles; `part` is what is taken or put
};

static const void *run_take(const void *code, char *scratch)
{
    const struct subscript_step *step = code;
    size_t row = (size_t)step->inner * (size_t)dtype_size(step->dtype);
    char *to = scratch + step->part;
    for (size_t outer = 0; outer < (size_t)step->outer; outer++)
        for (size_t k = 0; k < (size_t)step->count; k++, to += row) {
            size_t index = ELEMENT_AT(const u32, scratch + step->indices + 4 * k);
            if (index < (size_t)step->extent)
                memcpy(to, scratch + step->tile + (outer * (size_t)step->extent + index) * row,
                       row);
            else
                memset(to, 0, row);
        }
    return step + 1;
}

static void put_element(const struct subscript_step *step, char *to, const char *from, int size)
{
    uint64_t operands[3] = {element_read(to, size), element_read(from, size)};
    uint64_t bits = step->kind == IR_PUT_SET ? operands[1]
                    : dtype_is_float(step->dtype)
                        ? ir_evaluate(IR_ADD, step->dtype, step->dtype, operands)
                        : operands[0] + operands[1];
    memcpy(to, &bits, (size_t)size);
}

static const void *run_put(const void *code, char *scratch)
{
    const struct subscript_step *step = code;
    size_t size = (size_t)dtype_size(step->dtype), inner = (size_t)step->inner, element = 0;
    for (size_t outer = 0; outer < (size_t)step->outer; outer++)
        for (size_t k = 0; k < (size_t)step->count; k++, element += inner) {
            size_t index = ELEMENT_AT(const u32, scratch + step->indices + 4 * k);
            size_t first = (outer * (size_t)step->extent + index) * inner;
            for (size_t j = 0; index < (size_t)step->extent && j < inner; j++)
                if ((scratch + step->mask)[element + j])
                    put_element(step, scratch + step->tile + (first + j) * size,
                                scratch + step->part + (element + j) * size, (int)size);
        }
    return step + 1;
}

struct value cpu_compile_subscript(struct compiler *c, const struct ir_op *op)
{
    struct ir_type type = op->operands[0]->type;
    int axis = op->attributes.index;
    bool is_take = op->opcode == IR_TAKE;
    struct value tile = (is_take ? cpu_dense : cpu_duplicate)(c, operand_value(c, op, 0));
    struct value part =
        is_take ? cpu_new_value(c, op->type) : cpu_dense(c, operand_value(c, op, 2));
    struct subscript_step step = {.run = is_take ? run_take : run_put,
                                  .dtype = type.dtype,
                                  .kind = (enum ir_put)op->attributes.bits,
                                  .outer = 1,
                                  .extent = type.shape[axis],
                                  .count = op->operands[1]->type.shape[0],
                                  .inner = 1,
                                  .tile = tile.offset,
                                  .part = part.offset};
    for (int k = 0; k < type.rank; k++)
        *(k < axis ? &step.outer : &step.inner) *= k == axis ? 1 : type.shape[k];
    step.indices = cpu_dense(c, operand_value(c, op, 1)).offset;
    step.mask = is_take ? 0 : cpu_dense(c, operand_value(c, op, 3)).offset;
    EMIT(c, step);
    return is_take ? part : tile;
}
