// Built-ins that combine elements: reductions, scans and matrix products.
#include "lang/builtins.h"

// Along the call's axis; or along all, to a scalar, if it gives none.
static struct ir_op *combine(struct lowering *l, const struct call *call, struct ir_op *tile,
                             enum ir_opcode combiner)
{
    if (call->count > 1)
        return ir_combine(l->f, call_is(call, "scan_sum") ? IR_SCAN : IR_REDUCE, tile,
                          axis_of(l, call->arguments[1], tile->type.rank), combiner);
    for (int axis = 0; axis < tile->type.rank; axis++)
        tile = ir_combine(l->f, IR_REDUCE, tile, axis, combiner);
    return ir_reshape(l->f, tile, ir_scalar(DTYPE_NONE));
}

struct value builtin_reduction(struct lowering *l, const struct call *call)
{
    struct ir_op *tile = tile_argument(l, call, 0, call->count - 1);
    tg_dtype dtype = tile->type.dtype, working = working_type(dtype);
    enum ir_opcode combiner = call_is(call, "reduce_prod") ? IR_MUL : IR_ADD;
    if (call_is(call, "reduce_any") || call_is(call, "reduce_all")) {
        combiner = call_is(call, "reduce_any") ? IR_OR : IR_AND;
        dtype = working = TG_BOOL;
    } else if (call_is(call, "reduce_max") || call_is(call, "reduce_min")) {
        combiner = call_is(call, "reduce_max") ? IR_MAX : IR_MIN;
    } else if (!dtype_in(dtype, DTYPES_NIBBLE)) {
        dtype = working;
    }
    struct value result = data_value(
        ir_convert(l->f, combine(l, call, ir_convert(l->f, tile, working), combiner), dtype));
    result.may_have_wrapped = may_wrap(combiner, tile, NULL, dtype);
    return result;
}

// Each element's place on the call's axis; or in row-major order, if it gives none.
static struct ir_op *places_in(struct lowering *l, const struct call *call, struct ir_type shape)
{
    if (call->count > 1)
        return ir_element_index(l->f, shape, axis_of(l, call->arguments[1], shape.rank));
    struct ir_op *places = ir_integer(l->f, TG_I32, 0);
    for (int axis = 0; axis < shape.rank; axis++) {
        places = ir_binary_with(l->f, IR_MUL, places, shape.shape[axis]);
        places = ir_binary(l->f, IR_ADD, places, ir_element_index(l->f, shape, axis));
    }
    return places;
}

struct value builtin_search(struct lowering *l, const struct call *call)
{
    struct ir_function *f = l->f;
    struct ir_op *tile = tile_argument(l, call, 0, call->count - 1);
    tile = ir_convert(f, tile, working_type(tile->type.dtype));
    struct ir_op *best = combine(l, call, tile, call_is(call, "reduce_argmax") ? IR_MAX : IR_MIN);
    struct ir_op *is_best = ir_binary(f, IR_EQ, tile, best);
    is_best = ir_binary(f, IR_OR, is_best, ir_binary(f, IR_NE, tile, tile));
    struct ir_op *last =
        ir_integer(f, TG_I32, ir_element_count(tile->type) / ir_element_count(best->type) - 1);
    return data_value(
        combine(l, call, ir_select(f, is_best, places_in(l, call, tile->type), last), IR_MIN));
}

// The shape of a b, of rank 2 or 3.
static struct ir_type product_shape(struct lowering *l, const struct call *call, struct ir_type a,
                                    struct ir_type b, int most_rank)
{
    int rank = a.rank;
    if (rank != b.rank || rank > most_rank || a.shape[rank - 1] != b.shape[rank - 2] ||
        (rank == 3 && a.shape[0] != b.shape[0]))
        lower_error(l, call->node, "multiply [M][K] by [K][N]; transpose one if need be",
                    "'%s' cannot multiply %s by %s", call->builtin->name, tile_text(l, a),
                    tile_text(l, b));
    a.shape[rank - 1] = b.shape[rank - 1];
    require_tile_size(l, call->node, a);
    return a;
}

static struct ir_op *accumulator(struct lowering *l, const struct call *call, struct ir_type type)
{
    struct value zero = data_value(ir_constant(l->f, type, 0));
    return call->count == call->builtin->most
               ? convert_like(l, call->arguments[call->count - 1], zero).op
               : zero.op;
}

// Gives an operand the other's batch axis, if it has none or one of 1.
static struct ir_op *with_batch(struct lowering *l, const struct call *call, struct ir_op *own,
                                struct ir_type other)
{
    int rank = own->type.rank;
    if (other.rank != 3 || rank > 3 || (rank == 3 && own->type.shape[0] != 1))
        return own;
    other.shape[1] = own->type.shape[rank - 2];
    other.shape[2] = own->type.shape[rank - 1];
    require_tile_size(l, call->node, other);
    return ir_broadcast(l->f, own, other);
}

struct value builtin_mma(struct lowering *l, const struct call *call)
{
    const unsigned bytes = DTYPE_BIT(TG_I8) | DTYPE_BIT(TG_U8) | DTYPES_NIBBLE;
    struct ir_op *operands[3] = {tile_argument(l, call, 0, 2)};
    operands[1] = tile_argument(l, call, 1, 2);
    for (int k = 0; k < 2; k++)
        operands[k] = with_batch(l, call, operands[k], operands[1 - k]->type);
    struct ir_type type = product_shape(l, call, operands[0]->type, operands[1]->type, 3);
    tg_dtype dtype = common_type(data_value(operands[0]), data_value(operands[1])).dtype;
    for (int k = 0; k < 2; k++) {
        tg_dtype own = operands[k]->type.dtype;
        if (!dtype_is_float(dtype) && !dtype_in(own, bytes))
            lower_error(l, call->arguments[k].node, "cast it to a float type, i8 or u8",
                        "'mma' does not take %s", tg_dtype_name(own));
        tg_dtype wanted = dtype == TG_F4E2M1      ? TG_F16
                          : dtype == TG_F8E8M0    ? TG_BF16
                          : dtype_is_float(dtype) ? dtype
                                                  : working_type(own);
        operands[k] = ir_convert(l->f, operands[k], wanted);
    }
    type.dtype = dtype == TG_F64 ? TG_F64 : dtype_is_float(dtype) ? TG_F32 : TG_I32;
    operands[2] = accumulator(l, call, type);
    return data_value(ir_build(l->f, IR_MMA, type, NULL, 3, operands));
}

struct value builtin_mma_scaled(struct lowering *l, const struct call *call)
{
    struct ir_op *x[4];
    for (int k = 0; k < 4; k++) {
        x[k] = tile_argument(l, call, k, 2);
        unsigned accepted =
            DTYPE_BIT(TG_F8E4M3) | (k & 1 ? DTYPE_BIT(TG_F8E8M0) | DTYPE_BIT(TG_F32)
                                          : DTYPE_BIT(TG_F8E5M2) | DTYPE_BIT(TG_F4E2M1));
        if (!dtype_in(x[k]->type.dtype, accepted) || x[k]->type.dtype != x[k & 1]->type.dtype)
            lower_error(
                l, call->arguments[k].node,
                "both matrices are f8e4m3, f8e5m2 or f4e2m1, and both scales f8e8m0, f8e4m3 or f32",
                "'mma_scaled' does not take %s here", tg_dtype_name(x[k]->type.dtype));
    }
    struct ir_type type = ir_retype(product_shape(l, call, x[0]->type, x[2]->type, 2), TG_F32);
    int32_t runs = x[1]->type.shape[1];
    if (!ir_same_shape(x[1]->type, (struct ir_type){TG_F32, 2, {type.shape[0], runs}}) ||
        !ir_same_shape(x[3]->type, (struct ir_type){TG_F32, 2, {runs, type.shape[1]}}) ||
        x[0]->type.shape[1] % runs)
        lower_error(l, call->node,
                    "for runs of V along K, the scales are [M][K / V] and [K / V][N]",
                    "scales of %s and %s do not suit %s times %s", tile_text(l, x[1]->type),
                    tile_text(l, x[3]->type), tile_text(l, x[0]->type), tile_text(l, x[2]->type));
    if (x[1]->type.dtype == TG_F32) // no hardware takes such scales
        return data_value(ir_scale_products(l->f, x, accumulator(l, call, type)));
    return data_value(
        ir_build(l->f, IR_MMA_SCALED, type, NULL, 5,
                 (struct ir_op *[]){x[0], x[2], accumulator(l, call, type), x[1], x[3]}));
}
