// Built-ins that combine lanes: reductions, scans and matrix products.
#include "lang/builtins.h"

struct value builtin_reduction(struct lowering *l, const struct call *call)
{
    struct ir_op *tile = tile_argument(l, call, 0, 1);
    int axis = axis_of(l, call->arguments[1], tile->type.rank);
    tg_dtype dtype = tile->type.dtype, working = working_type(dtype);
    enum ir_opcode combiner = call_is(call, "reduce_prod") ? IR_MUL : IR_ADD;
    if (call_is(call, "reduce_any") || call_is(call, "reduce_all")) {
        combiner = call_is(call, "reduce_any") ? IR_OR : IR_AND;
        dtype = working = TG_BOOL;
    } else if (call_is(call, "reduce_max") || call_is(call, "reduce_min")) {
        combiner = call_is(call, "reduce_max") ? IR_MAX : IR_MIN;
    } else if (dtype != TG_I4) {
        dtype = working;
    }
    enum ir_opcode opcode = call_is(call, "scan_sum") ? IR_SCAN : IR_REDUCE;
    return data_value(ir_convert(
        l->f, ir_combine(l->f, opcode, ir_convert(l->f, tile, working), axis, combiner), dtype));
}

struct value builtin_search(struct lowering *l, const struct call *call)
{
    struct ir_function *f = l->f;
    struct ir_op *tile = tile_argument(l, call, 0, 1);
    int axis = axis_of(l, call->arguments[1], tile->type.rank), last = tile->type.shape[axis] - 1;
    tile = ir_convert(f, tile, working_type(tile->type.dtype));
    struct ir_op *best =
        ir_combine(f, IR_REDUCE, tile, axis, call_is(call, "reduce_argmax") ? IR_MAX : IR_MIN);
    struct ir_op *is_best = ir_binary(f, IR_EQ, tile, best);
    is_best = ir_binary(f, IR_OR, is_best, ir_binary(f, IR_NE, tile, tile));
    struct ir_op *places =
        ir_select(f, is_best, ir_lane_index(f, tile->type, axis), ir_integer(f, TG_I32, last));
    return data_value(ir_combine(f, IR_REDUCE, places, axis, IR_MIN));
}

// Whether `op` is made of the region's arguments and constants alone.
static bool is_closed(const struct ir_region *body, const struct ir_op *op)
{
    return op->region == body ? op->opcode != IR_RESULT : ir_is_constant(op);
}

static void note_effect(struct ir_op *op, void *found)
{
    *(bool *)found |= op->opcode != IR_IF && (!ir_is_pure(op) || op->type.rank);
}

static bool is_plain_arithmetic(const struct ir_region *body)
{
    bool is_more = !is_closed(body, body->yields[0]);
    ir_walk(body, note_effect, &is_more);
    IR_EACH_OP (op, body)
        for (int k = 0; k < op->operand_count; k++)
            is_more |= !is_closed(body, op->operands[k]);
    return !is_more;
}

static struct value apply(struct lowering *l, const struct call *call, struct value *pair)
{
    const struct symbol *symbol = call->arguments[2].node->symbol;
    struct call inner = {
        .node = call->node, .builtin = symbol->builtin, .count = 2, .arguments = pair};
    if (symbol->function)
        return inline_call(l, symbol->function, &inner);
    if (inner.builtin->opcode == IR_CONSTANT || inner.builtin->most != 2)
        lower_error(l, call->arguments[2].node, "wrap it in a helper",
                    "'%s' is not a function of two numbers", symbol->name);
    return inner.builtin->lower(l, &inner);
}

struct value builtin_combine(struct lowering *l, const struct call *call)
{
    struct ir_function *f = l->f;
    struct ir_op *tile = tile_argument(l, call, 0, 1);
    int axis = axis_of(l, call->arguments[1], tile->type.rank);
    tg_dtype dtype = tile->type.dtype, working = dtype == TG_BOOL ? dtype : working_type(dtype);
    if (call->arguments[2].kind != VALUE_FUNCTION)
        lower_error(l, call->arguments[2].node, "name a helper of two scalars",
                    "'%s' needs a function here", call->builtin->name);
    struct ir_op *identity =
        ir_convert(f, convert_implicitly(l, call->arguments[3], dtype), working);
    if (!ir_is_constant(identity) || identity->type.rank)
        lower_error(l, call->arguments[3].node, "write a literal, such as 0 or -INFINITY",
                    "the identity must be a compile-time scalar");

    // The builder turns the function's branches into selects, which it does only when optimising.
    bool optimize = f->optimize;
    struct ir_op *op =
        ir_begin_combine(f, call_is(call, "scan") ? IR_SCAN : IR_REDUCE,
                         ir_convert(f, tile, working), axis, identity->attributes.bits);
    struct ir_region *body = op->regions[0];
    struct value pair[2];
    f->optimize = true;
    for (int k = 0; k < 2; k++)
        pair[k] = (struct value){.kind = VALUE_DATA,
                                 .op = ir_convert(f, body->arguments[k], dtype),
                                 .node = call->arguments[0].node};
    struct value result = apply(l, call, pair);
    result.node = call->arguments[2].node;
    ir_yield(f, body, ir_convert(f, convert_like(l, result, pair[0]).op, working));
    f->optimize = optimize;
    if (!is_plain_arithmetic(body))
        lower_error(
            l, result.node, "use only arithmetic and `if` in it",
            "the function of '%s' may not loop, use tiles or memory, or depend on the program",
            call->builtin->name);
    ir_end(f, op);
    return data_value(ir_convert(f, op, dtype));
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

struct value builtin_mma(struct lowering *l, const struct call *call)
{
    const unsigned bytes = DTYPE_BIT(TG_I8) | DTYPE_BIT(TG_U8) | DTYPE_BIT(TG_I4);
    struct ir_op *operands[3] = {tile_argument(l, call, 0, 2)};
    operands[1] = tile_argument(l, call, 1, 2);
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
            DTYPE_BIT(TG_F8E4M3) |
            (k & 1 ? DTYPE_BIT(TG_F8E8M0) : DTYPE_BIT(TG_F8E5M2) | DTYPE_BIT(TG_F4E2M1));
        if (!dtype_in(x[k]->type.dtype, accepted) || x[k]->type.dtype != x[k & 1]->type.dtype)
            lower_error(
                l, call->arguments[k].node,
                "both matrices are f8e4m3, f8e5m2 or f4e2m1, and both scales f8e8m0 or f8e4m3",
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
    return data_value(
        ir_build(l->f, IR_MMA_SCALED, type, NULL, 5,
                 (struct ir_op *[]){x[0], x[2], accumulator(l, call, type), x[1], x[3]}));
}
