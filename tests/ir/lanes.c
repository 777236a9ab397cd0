// A plain evaluator of pure tile ops, written straight from ops.def.
#include "ir/lanes.h"

struct job {
    void (*run)(struct ir_function *f, const void *context);
    const void *context;
};

static void run_job(struct arena *arena, void *context)
{
    static const struct source source = {.name = "test", .text = ""};
    static const struct location location = {.source = &source, .line = 1, .column = 1};
    const struct job *job = context;
    job->run(ir_function_new(arena, "test", &location), job->context);
}

tg_status with_function(void (*job)(struct ir_function *f, const void *context),
                        const void *context)
{
    struct arena arena = {0};
    tg_status status = arena_try(&arena, run_job, &(struct job){job, context});
    arena_release(&arena);
    return status;
}

struct ir_op *counting_tile(struct ir_function *f, struct ir_type shape, int first)
{
    struct ir_op *count = ir_integer(f, TG_I32, 0);
    for (int k = 0; k < shape.rank; k++)
        count = ir_binary(f, IR_ADD, ir_binary_with(f, IR_MUL, count, shape.shape[k]),
                          ir_element_index(f, shape, k));
    return ir_binary_with(f, IR_ADD, count, first);
}

void keep_value(struct ir_function *f, struct ir_op *value)
{
    struct ir_op *base = ir_integer(f, TG_U64, 0), *offset = ir_integer(f, TG_I64, 0);
    ir_elements_access(f, IR_SCATTER, (struct ir_access){.chain = IR_CHAIN_SHARED, .parameter = -1},
                       base, offset, ir_bool(f, true), value);
}

const struct ir_op *kept_value(const struct ir_function *f)
{
    assert_int_equal(f->body->last->opcode, IR_SCATTER);
    return f->body->last->operands[3];
}

void lane_places(struct ir_type type, int64_t lane, int32_t *places)
{
    for (int k = type.rank - 1; k >= 0; k--) {
        places[k] = (int32_t)(lane % type.shape[k]);
        lane /= type.shape[k];
    }
}

int64_t lane_at(struct ir_type type, const int32_t *places)
{
    int64_t lane = 0;
    for (int k = 0; k < type.rank; k++)
        lane = lane * type.shape[k] + places[k];
    return lane;
}

static uint64_t repacked_lane(const struct ir_op *op, const uint64_t *source, int64_t lane)
{
    int from = tg_dtype_bits(op->operands[0]->type.dtype), to = tg_dtype_bits(op->type.dtype);
    uint64_t bits = 0;
    for (int bit = 0; bit < to; bit++)
        bits |= (source[(lane * to + bit) / from] >> (lane * to + bit) % from & 1) << bit;
    return bits;
}

static uint64_t moved_lane(const struct ir_op *op, uint64_t *const *values, int64_t lane)
{
    const struct ir_op *source = op->operands[0];
    if (op->opcode == IR_RESHAPE)
        return values[source->id][lane];
    if (op->opcode == IR_PACK || op->opcode == IR_UNPACK)
        return repacked_lane(op, values[source->id], lane);
    int32_t places[TG_MAX_RANK] = {0}, from[TG_MAX_RANK] = {0};
    lane_places(op->type, lane, places);
    for (int k = 0; k < source->type.rank; k++) {
        if (op->opcode == IR_PERMUTE)
            from[op->attributes.axes[k]] = places[k];
        else if (op->opcode == IR_BROADCAST)
            from[k] = places[k] % source->type.shape[k];
        else
            from[k] = places[k] + op->attributes.axes[k];
    }
    int axis = op->attributes.index;
    if (op->opcode == IR_CONCAT && from[axis] >= source->type.shape[axis]) {
        from[axis] -= source->type.shape[axis];
        source = op->operands[1];
    }
    return values[source->id][lane_at(source->type, from)];
}

static uint64_t one_lane(const struct ir_op *op, uint64_t *const *values, int64_t lane)
{
    if (op->operand_count == 0)
        return op->opcode == IR_IOTA ? (uint64_t)lane : op->attributes.bits;
    if (ir_form_of(op) == IR_FORM_SHAPE)
        return moved_lane(op, values, lane);
    uint64_t operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = values[op->operands[i]->id][lane];
    return ir_evaluate(op->opcode, op->operands[0]->type.dtype, op->type.dtype, operands);
}

static void evaluate(struct arena *arena, const struct ir_op *op, uint64_t **values)
{
    if (values[op->id])
        return;
    assert_true(op->opcode == IR_IOTA || op->opcode == IR_CONSTANT || ir_is_elementwise(op) ||
                ir_form_of(op) == IR_FORM_SHAPE);
    for (int i = 0; i < op->operand_count; i++)
        evaluate(arena, op->operands[i], values);
    int64_t count = ir_element_count(op->type);
    values[op->id] = ARENA_NEW(arena, uint64_t, (size_t)count);
    for (int64_t lane = 0; lane < count; lane++)
        values[op->id][lane] = one_lane(op, values, lane);
}

const uint64_t *lanes_of(const struct ir_function *f, const struct ir_op *value)
{
    uint64_t **values = ARENA_NEW(f->arena, uint64_t *, (size_t)f->op_count);
    evaluate(f->arena, value, values);
    return values[value->id];
}

static void tally(struct ir_op *op, void *counts)
{
    ((int *)counts)[op->opcode]++;
}

int count_ops(const struct ir_function *f, enum ir_opcode opcode)
{
    int counts[IR_OPCODE_COUNT] = {0};
    ir_walk(f->body, tally, counts);
    return counts[opcode];
}
