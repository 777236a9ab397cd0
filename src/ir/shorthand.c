// The shorthand of build.h for ops without regions: works out types and broadcasts operands.
#include "ir/build.h"
#include "ir/facts.h"

#include <math.h>

struct ir_op *ir_constant(struct ir_function *f, struct ir_type type, uint64_t bits)
{
    return ir_build(f, IR_CONSTANT, type, &(struct ir_attributes){.bits = bits}, 0, NULL);
}

struct ir_op *ir_integer(struct ir_function *f, tg_dtype dtype, wide value)
{
    return ir_constant(f, ir_scalar(dtype),
                       dtype == TG_BOOL ? value != 0 : dtype_wrap(dtype, value));
}

struct ir_op *ir_real(struct ir_function *f, tg_dtype dtype, double value)
{
    return ir_constant(f, ir_scalar(dtype), dtype_encode(dtype, value));
}

struct ir_op *ir_bool(struct ir_function *f, bool value)
{
    return ir_constant(f, ir_scalar(TG_BOOL), value);
}

struct ir_op *ir_leaf(struct ir_function *f, enum ir_opcode opcode, tg_dtype dtype, int index,
                      const struct ir_facts *facts)
{
    struct ir_op *op =
        ir_build(f, opcode, ir_scalar(dtype), &(struct ir_attributes){.index = index}, 0, NULL);
    if (facts)
        op->facts = facts_both(op->facts, *facts);
    return op;
}

struct ir_op *ir_known(struct ir_function *f, struct ir_op *value, struct ir_facts facts)
{
    // The facts go in the attributes too, so that ops with different facts are not taken as equal.
    struct ir_attributes key = {.bits = (uint64_t)facts.high,
                                .index = facts.zeros,
                                .axes = {(int32_t)(uint32_t)(facts.low & INT32_MAX)}};
    struct ir_op *op = ir_build(f, IR_KNOWN, value->type, &key, 1, &value);
    if (op->opcode == IR_KNOWN)
        op->facts = facts_both(op->facts, facts);
    return op;
}

struct ir_op *ir_element_index(struct ir_function *f, struct ir_type type, int axis)
{
    struct ir_op *iota = ir_build(f, IR_IOTA, ir_tile(TG_I32, 1, &type.shape[axis]), NULL, 0, NULL);
    struct ir_type line = type;
    for (int other = 0; other < type.rank; other++)
        line.shape[other] = other == axis ? type.shape[axis] : 1;
    return ir_broadcast(f, ir_reshape(f, iota, line), type);
}

bool ir_broadcast_shape(struct ir_type a, struct ir_type b, struct ir_type *both)
{
    struct ir_type type = {.dtype = a.dtype, .rank = a.rank > b.rank ? a.rank : b.rank};
    for (int back = 1; back <= type.rank; back++) {
        int32_t x = back <= a.rank ? a.shape[a.rank - back] : 1;
        int32_t y = back <= b.rank ? b.shape[b.rank - back] : 1;
        if (x != y && x != 1 && y != 1)
            return false;
        type.shape[type.rank - back] = x == 1 ? y : x;
    }
    *both = type;
    return true;
}

// Broadcasts the operands in place, and gives their shape.
static struct ir_type broadcast_together(struct ir_function *f, int count, struct ir_op **operands)
{
    struct ir_type shape = operands[0]->type;
    for (int k = 1; k < count; k++)
        if (!ir_broadcast_shape(shape, operands[k]->type, &shape))
            arena_fail(f->arena, TG_INTERNAL_ERROR, "%s:%u: operands do not broadcast",
                       f->position->source->name, f->position->line);
    for (int k = 0; k < count; k++)
        operands[k] = ir_broadcast(f, operands[k], shape);
    return shape;
}

struct ir_op *ir_unary(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a)
{
    return ir_build(f, opcode, a->type, NULL, 1, &a);
}

struct ir_op *ir_binary(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a,
                        struct ir_op *b)
{
    struct ir_op *operands[] = {a, b};
    struct ir_type type = broadcast_together(f, 2, operands);
    if (ir_opcodes[opcode].form == IR_FORM_COMPARE)
        type.dtype = TG_BOOL;
    return ir_build(f, opcode, type, NULL, 2, operands);
}

struct ir_op *ir_binary_with(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a, wide b)
{
    tg_dtype dtype = a->type.dtype;
    return ir_binary(f, opcode, a,
                     dtype_is_float(dtype) ? ir_real(f, dtype, (double)b)
                                           : ir_integer(f, dtype, b));
}

struct ir_op *ir_select(struct ir_function *f, struct ir_op *condition, struct ir_op *a,
                        struct ir_op *b)
{
    struct ir_op *operands[] = {condition, a, b};
    struct ir_type shape = broadcast_together(f, 3, operands);
    return ir_build(f, IR_SELECT, ir_retype(shape, a->type.dtype), NULL, 3, operands);
}

struct ir_op *ir_not(struct ir_function *f, struct ir_op *condition)
{
    return ir_binary_with(f, IR_XOR, condition, 1);
}

struct ir_op *ir_within(struct ir_function *f, struct ir_op *index, struct ir_op *extent)
{
    struct ir_op *low = ir_binary(f, IR_LE, ir_integer(f, index->type.dtype, 0), index);
    return ir_binary(f, IR_AND, low, ir_binary(f, IR_LT, index, extent));
}

struct ir_op *ir_bitcast(struct ir_function *f, struct ir_op *a, tg_dtype dtype)
{
    return ir_build(f, IR_BITCAST, ir_retype(a->type, dtype), NULL, 1, &a);
}

struct ir_op *ir_broadcast(struct ir_function *f, struct ir_op *a, struct ir_type shape)
{
    if (ir_same_shape(a->type, shape))
        return a;
    if (a->type.rank && a->type.rank < shape.rank) {
        struct ir_type raised = shape;
        int added = shape.rank - a->type.rank;
        for (int axis = 0; axis < shape.rank; axis++)
            raised.shape[axis] = axis < added ? 1 : a->type.shape[axis - added];
        a = ir_reshape(f, a, raised);
    }
    return ir_build(f, IR_BROADCAST, ir_retype(shape, a->type.dtype), NULL, 1, &a);
}

struct ir_op *ir_reshape(struct ir_function *f, struct ir_op *a, struct ir_type shape)
{
    return ir_build(f, IR_RESHAPE, ir_retype(shape, a->type.dtype), NULL, 1, &a);
}

struct ir_op *ir_permute(struct ir_function *f, struct ir_op *a, const int32_t *axes)
{
    struct ir_attributes attributes = {0};
    struct ir_type type = a->type;
    for (int axis = 0; axis < type.rank; axis++) {
        attributes.axes[axis] = axes[axis];
        type.shape[axis] = a->type.shape[axes[axis]];
    }
    return ir_build(f, IR_PERMUTE, type, &attributes, 1, &a);
}

struct ir_op *ir_slice(struct ir_function *f, struct ir_op *a, int axis, int start, int size)
{
    struct ir_attributes attributes = {0};
    struct ir_type type = a->type;
    attributes.axes[axis] = start;
    type.shape[axis] = size;
    return ir_build(f, IR_SLICE, type, &attributes, 1, &a);
}

struct ir_op *ir_concat(struct ir_function *f, struct ir_op *a, struct ir_op *b, int axis)
{
    struct ir_type type = a->type;
    type.shape[axis] += b->type.shape[axis];
    return ir_build(f, IR_CONCAT, type, &(struct ir_attributes){.index = axis}, 2,
                    (struct ir_op *[]){a, b});
}

struct ir_op *ir_pack(struct ir_function *f, struct ir_op *a)
{
    struct ir_type type = ir_retype(a->type, TG_U8);
    type.shape[type.rank - 1] = type.shape[type.rank - 1] * tg_dtype_bits(a->type.dtype) / 8;
    return ir_build(f, IR_PACK, type, NULL, 1, &a);
}

struct ir_op *ir_unpack(struct ir_function *f, struct ir_op *bytes, tg_dtype dtype)
{
    struct ir_type type = ir_retype(bytes->type, dtype);
    type.shape[type.rank - 1] = type.shape[type.rank - 1] * 8 / tg_dtype_bits(dtype);
    return ir_build(f, IR_UNPACK, type, NULL, 1, &bytes);
}

struct ir_op *ir_take(struct ir_function *f, struct ir_op *tile, int axis, struct ir_op *indices)
{
    struct ir_type type = tile->type;
    type.shape[axis] = indices->type.shape[0];
    return ir_build(f, IR_TAKE, type, &(struct ir_attributes){.index = axis}, 2,
                    (struct ir_op *[]){tile, indices});
}

struct ir_op *ir_put(struct ir_function *f, enum ir_put kind, struct ir_op *tile, int axis,
                     struct ir_op *indices, struct ir_op *values, struct ir_op *mask)
{
    return ir_build(f, IR_PUT, tile->type, &(struct ir_attributes){.bits = kind, .index = axis}, 4,
                    (struct ir_op *[]){tile, indices, values, ir_broadcast(f, mask, values->type)});
}

static uint64_t identity_of(enum ir_opcode combiner, tg_dtype dtype)
{
    switch (combiner) {
    case IR_ADD:
        return dtype_encode(dtype, -0.0); // adding +0 would change a sum of -0
    case IR_MUL:
        return dtype_encode(dtype, 1);
    case IR_MIN:
        return dtype_encode(dtype, INFINITY);
    case IR_MAX:
        return dtype == TG_BOOL ? 0 : dtype_encode(dtype, -INFINITY);
    case IR_AND:
        return dtype == TG_BOOL ? 1 : dtype_wrap(dtype, -1);
    default:
        return 0;
    }
}

struct ir_op *ir_combine(struct ir_function *f, enum ir_opcode reduce_or_scan, struct ir_op *a,
                         int axis, enum ir_opcode combiner)
{
    if (a->type.shape[axis] == 1)
        return a;
    struct ir_op *op =
        ir_begin_combine(f, reduce_or_scan, a, axis, identity_of(combiner, a->type.dtype));
    struct ir_region *body = op->regions[0];
    ir_yield(f, body, ir_binary(f, combiner, body->arguments[0], body->arguments[1]));
    ir_end(f, op);
    return op;
}

struct ir_op *ir_view(struct ir_function *f, tg_dtype dtype, int rank, struct ir_op *base,
                      struct ir_op *offset, struct ir_op *const *extents,
                      struct ir_op *const *strides)
{
    struct ir_op *operands[2 + 2 * TG_MAX_RANK] = {base, offset};
    for (int axis = 0; axis < rank; axis++) {
        operands[2 + axis] = extents[axis];
        operands[2 + rank + axis] = strides[axis];
    }
    return ir_build(f, IR_VIEW, (struct ir_type){.dtype = dtype, .rank = rank}, NULL, 2 + 2 * rank,
                    operands);
}

struct ir_op *ir_section(struct ir_function *f, enum ir_opcode opcode, struct ir_type type,
                         struct ir_access access, struct ir_op *view, struct ir_op *value,
                         struct ir_op *const *starts)
{
    struct ir_op *operands[2 + TG_MAX_RANK] = {view, value};
    for (int axis = 0; axis < view->type.rank; axis++)
        operands[2 + axis] = starts[axis];
    type = opcode == IR_LOAD ? ir_retype(type, view->type.dtype) : ir_scalar(DTYPE_NONE);
    return ir_build(f, opcode, type, &(struct ir_attributes){.access = access}, 2 + view->type.rank,
                    operands);
}

static struct ir_op *access_elements(struct ir_function *f, enum ir_opcode opcode,
                                     struct ir_attributes attributes, int count,
                                     struct ir_op **operands)
{
    int first = operands[0]->type.rank == 0;
    broadcast_together(f, count - first, operands + first);
    struct ir_type type = opcode == IR_SCATTER ? ir_scalar(DTYPE_NONE) : operands[3]->type;
    return ir_build(f, opcode, type, &attributes, count, operands);
}

struct ir_op *ir_elements_access(struct ir_function *f, enum ir_opcode opcode,
                                 struct ir_access access, struct ir_op *base, struct ir_op *offsets,
                                 struct ir_op *mask, struct ir_op *value)
{
    return access_elements(f, opcode, (struct ir_attributes){.access = access}, 4,
                           (struct ir_op *[]){base, offsets, mask, value});
}

struct ir_op *ir_atomic(struct ir_function *f, enum ir_atomic kind, struct ir_access access,
                        struct ir_op *base, struct ir_op *offsets, struct ir_op *mask,
                        struct ir_op *value, struct ir_op *expected)
{
    return access_elements(
        f, IR_ATOMIC, (struct ir_attributes){.index = (int32_t)kind, .access = access},
        expected ? 5 : 4, (struct ir_op *[]){base, offsets, mask, value, expected});
}

void ir_assume(struct ir_function *f, struct ir_op *condition)
{
    if (!ir_is_constant(condition))
        ir_build(f, IR_ASSUME, ir_scalar(DTYPE_NONE), NULL, 1, &condition);
}

struct ir_op *ir_scale_products(struct ir_function *f, struct ir_op *const *x, struct ir_op *sum)
{
    int32_t runs = x[1]->type.shape[1], depth = x[0]->type.shape[1] / runs;
    tg_dtype dtype = x[0]->type.dtype == TG_F4E2M1 ? TG_F16 : x[0]->type.dtype;
    for (int run = 0; run < runs; run++) {
        struct ir_op *operands[3] = {[2] = ir_constant(f, sum->type, 0)}, *scales[2];
        for (int side = 0; side < 2; side++) {
            struct ir_op *whole = ir_convert(f, x[side ? 2 : 0], dtype);
            operands[side] = ir_slice(f, whole, 1 - side, run * depth, depth);
            scales[side] = ir_slice(f, x[side ? 3 : 1], 1 - side, run, 1);
        }
        struct ir_op *product = ir_build(f, IR_MMA, sum->type, NULL, 3, operands);
        struct ir_op *scale = ir_binary(f, IR_MUL, scales[0], scales[1]);
        sum = ir_build(f, IR_FMA, sum->type, NULL, 3, (struct ir_op *[]){product, scale, sum});
    }
    return sum;
}
