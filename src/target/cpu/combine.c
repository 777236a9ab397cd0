// Compiles reductions and scans. Their region is applied to whole slices of the tile at once, in
// a tree, so that any function of two scalars runs as vectorised rows.
#include "target/cpu/compiler.h"

static struct value combine(struct compiler *c, const struct ir_op *owner, struct value earlier,
                            struct value later)
{
    const struct ir_region *region = owner->regions[0];
    c->values[region->arguments[0]->id] = earlier;
    c->values[region->arguments[1]->id] = later;
    IR_EACH_OP (op, region)
        c->values[op->id] = ir_form_of(op) == IR_FORM_LEAF ? cpu_compile_leaf(c, op)
                                                           : cpu_compile_elementwise(c, op, false);
    return value_broadcast(c->values[region->yields[0]->id], earlier.type);
}

static bool is_commutative(enum ir_opcode opcode)
{
    return opcode == IR_ADD || opcode == IR_MUL || opcode == IR_MIN || opcode == IR_MAX ||
           opcode == IR_AND || opcode == IR_OR || opcode == IR_XOR;
}

static struct value reduce_in_tree(struct compiler *c, const struct ir_op *op, struct value value)
{
    int axis = op->attributes.index;
    int32_t count = value.type.shape[axis], half = count / 2;
    if (count == 1)
        return value;
    // Halves are contiguous, but only neighbours keep the elements in order.
    bool by_halves = is_commutative(ir_combiner(op));
    struct value earlier = value_slice(value, axis, 0, half, by_halves ? 1 : 2);
    struct value later = value_slice(value, axis, by_halves ? half : 1, half, by_halves ? 1 : 2);
    struct value result = reduce_in_tree(c, op, combine(c, op, earlier, later));
    return count % 2 ? combine(c, op, result, value_slice(value, axis, count - 1, 1, 1)) : result;
}

static bool can_fold(const struct ir_op *op, struct value value)
{
    enum ir_opcode combiner = ir_combiner(op);
    int axis = op->attributes.index;
    return value.type.dtype == TG_F32 && value_is_dense(value) && value.strides[axis] == 1 &&
           (combiner == IR_ADD || combiner == IR_MIN || combiner == IR_MAX);
}

struct value cpu_compile_reduce(struct compiler *c, const struct ir_op *op)
{
    struct value value = operand_value(c, op, 0);
    if (!can_fold(op, value))
        return reduce_in_tree(c, op, value);
    struct value result = cpu_new_value(c, op->type);
    struct fold_step step = {.run = c->loops->fold,
                             .combiner = ir_combiner(op),
                             .to = result.offset,
                             .from = value.offset,
                             .rows = (int32_t)ir_element_count(op->type),
                             .width = value.type.shape[op->attributes.index]};
    EMIT(c, step);
    return result;
}

// After each round, an element holds the combination of twice as many elements before it.
struct value cpu_compile_scan(struct compiler *c, const struct ir_op *op)
{
    struct value value = operand_value(c, op, 0);
    int axis = op->attributes.index, mark = c->storage_count;
    int32_t count = value.type.shape[axis];
    for (int32_t reach = 1; reach < count; reach *= 2) {
        struct value rest = combine(c, op, value_slice(value, axis, 0, count - reach, 1),
                                    value_slice(value, axis, reach, count - reach, 1));
        value = cpu_concat(c, value_slice(value, axis, 0, reach, 1), rest, axis);
        cpu_release_since(c, mark, value);
    }
    return value;
}
