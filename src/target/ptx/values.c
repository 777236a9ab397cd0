// Gives a value in the layout that its user wants, and computes the ops that have no effect.
#include "target/ptx/product.h"
#include "target/ptx/staging.h"

struct known_tile { // the last of an op's list is the one that it was computed in
    struct tile tile;
    int scope;
    struct known_tile *next;
};

struct tile ptx_new_tile(struct generator *g, struct layout layout)
{
    return (struct tile){layout, ARENA_NEW(g->arena, ptx_reg, (size_t)layout_registers(layout))};
}

void ptx_remember(struct generator *g, const struct ir_op *op, struct tile tile)
{
    struct known_tile *known = ARENA_NEW(g->arena, struct known_tile, 1);
    *known = (struct known_tile){tile, g->w->scope, value_of(g, op)->known};
    value_of(g, op)->known = known;
}

struct tile ptx_renamed(struct generator *g, struct tile source, struct layout layout,
                        struct bit_map map, uint32_t fixed)
{
    struct tile tile = ptx_new_tile(g, layout);
    for (int r = layout_registers(layout) - 1; r >= 0; r--) {
        uint32_t lane = bit_map_apply(&map, layout_lane(layout, r)) | fixed;
        tile.lanes[r] = source.lanes[layout_register(source.layout, lane)];
    }
    return tile;
}

struct tile ptx_converted(struct generator *g, struct tile tile, tg_dtype from, tg_dtype to)
{
    if (from == to)
        return tile;
    if (dtype_in(from, DTYPES_NARROW) && to != TG_F32) {
        tile = ptx_converted(g, tile, from, TG_F32);
        from = TG_F32;
    }
    struct tile result = ptx_new_tile(g, tile.layout);
    for (int r = 0, count = layout_registers(tile.layout); r < count; r++)
        result.lanes[r] = ptx_convert(g->w, from, to, tile.lanes[r]);
    return result;
}

static struct tile uniform(struct generator *g, struct layout layout, ptx_reg value)
{
    struct tile tile = ptx_new_tile(g, layout);
    for (int r = layout_registers(layout) - 1; r >= 0; r--)
        tile.lanes[r] = value;
    return tile;
}

static ptx_reg parameter(struct generator *g, const struct ir_op *op)
{
    tg_dtype dtype = op->type.dtype == TG_BOOL ? TG_U8 : op->type.dtype;
    ptx_reg value = ptx_variable(g->w, ptx_width_of(dtype));
    ptx_define(g->w, 0, "ld.param.~# =, [slot#]", dtype_is_signed(dtype) ? "s" : "u",
               8 * dtype_size(dtype), value, op->attributes.index);
    return op->type.dtype == TG_BOOL ? ptx_u32_with(g->w, IR_NE, value, 0) : value;
}

static struct tile iota(struct generator *g, struct ir_type type, struct layout layout)
{
    struct tile tile = ptx_new_tile(g, layout);
    ptx_reg first = ptx_thread_index(g, layout, type, 0);
    for (int r = 0, count = layout_registers(layout); r < count; r++)
        tile.lanes[r] = ptx_u32_with(g->w, IR_ADD, first, layout_lane(layout, r));
    return tile;
}

// Whether it is an exact f32 division with enough lanes to a divisor to repay inverting that.
static bool has_common_divisors(const struct ir_op *op, struct tile divisors)
{
    if (op->opcode != IR_DIV || op->type.dtype != TG_F32 || op->attributes.fast)
        return false;
    int sharers = 0;
    for (int r = 0, count = layout_registers(divisors.layout); r < count; r++)
        sharers += divisors.lanes[r] == divisors.lanes[0];
    return sharers >= 8;
}

static struct tile lanewise(struct generator *g, const struct ir_op *op, struct layout layout)
{
    struct tile operands[3] = {0}, tile = ptx_new_tile(g, layout);
    for (int k = 0; k < op->operand_count; k++)
        operands[k] = ptx_tile(g, op->operands[k], layout);
    if (op->opcode == IR_KNOWN)
        return operands[0];
    bool inverts = has_common_divisors(op, operands[1]);
    // A producer computes scalars again, and the assembler might fuse only one of the two copies.
    bool is_fast = op->attributes.fast && (op->type.rank || op->opcode != IR_MUL);
    for (int r = 0, count = layout_registers(layout); r < count; r++) {
        ptx_reg lanes[3] = {0};
        for (int k = 0; k < op->operand_count; k++)
            lanes[k] = operands[k].lanes[r];
        tile.lanes[r] = inverts ? ptx_divide_by_common(g->w, lanes[0], lanes[1])
                                : ptx_index_lane(g->w, op, lanes);
        if (!tile.lanes[r])
            tile.lanes[r] = ptx_lane(g->w, op->opcode, op->operands[0]->type.dtype, op->type.dtype,
                                     is_fast, lanes);
    }
    return tile;
}

static struct tile moved(struct generator *g, const struct ir_op *op, int k, struct layout layout)
{
    struct bit_map map = bit_map_of(op);
    return ptx_renamed(g, ptx_tile(g, op->operands[k], layout_mapped(layout, map)), layout, map, 0);
}

static struct tile concat(struct generator *g, const struct ir_op *op, struct layout layout)
{
    int axis = op->attributes.index;
    uint32_t half = (uint32_t)op->type.shape[axis] / 2 << axis_shift(op->type, axis);
    struct tile tile = moved(g, op, 0, layout), second = moved(g, op, 1, layout);
    ptx_reg holds_second = ptx_thread_holds(g, layout, half, half);
    for (int r = 0, count = layout_registers(layout); r < count; r++)
        if ((layout_lane(layout, r) | layout_thread_mask(layout)) & half)
            tile.lanes[r] = ptx_select(g->w, holds_second, second.lanes[r], tile.lanes[r]);
    return tile;
}

static struct tile slice(struct generator *g, const struct ir_op *op, struct layout layout)
{
    struct ir_type whole = op->operands[0]->type;
    struct bit_map map = bit_map_of(op);
    uint32_t start = 0, kept = bit_map_apply(&map, (1U << map.from_bits) - 1);
    for (int axis = 0; axis < whole.rank; axis++)
        start |= (uint32_t)op->attributes.axes[axis] << axis_shift(whole, axis);
    struct tile source = ptx_planned_tile(g, op->operands[0]);
    struct tile tile =
        ptx_renamed(g, source, layout_mapped(source.layout, bit_map_inverse(map)), map, start);
    if (!(layout_thread_mask(source.layout) & ~kept))
        return tile;
    ptx_reg is_good = ptx_both(g->w, ptx_is_owner(g, source.layout),
                               ptx_thread_holds(g, source.layout, ~kept, start));
    return ptx_spread(g, tile, op->type.dtype, layout, is_good);
}

struct tile ptx_compute(struct generator *g, const struct ir_op *op, struct layout layout)
{
    if (value_of(g, op)->staged) {
        struct shared_tile shared = ptx_staged_tile(g, op);
        value_of(g, op)->staged->batch->is_read_by_threads = true;
        return ptx_read_shared(g, &shared, op->type.dtype, layout, (struct part){0});
    }
    switch (op->opcode) {
    case IR_CONSTANT:
        return uniform(g, layout, ptx_lane_constant(g->w, op->type.dtype, op->attributes.bits));
    case IR_PARAMETER:
        return uniform(g, layout, parameter(g, op));
    case IR_BLOCK_ID:
        return uniform(g, layout, ptx_special(g->w, "%ctaid.x"));
    case IR_BLOCK_COUNT:
        return uniform(g, layout, ptx_special(g->w, "%nctaid.x"));
    case IR_IOTA:
        return iota(g, op->type, layout);
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_PERMUTE:
        return moved(g, op, 0, layout);
    case IR_CONCAT:
        return concat(g, op, layout);
    case IR_SLICE:
        return slice(g, op, layout);
    case IR_REDUCE:
        return ptx_reduce(g, op);
    case IR_SCAN:
        return ptx_scan(g, op);
    case IR_MMA:
        return ptx_multiply(g, op);
    default:
        if (!ir_is_lanewise(op))
            arena_fail(g->arena, TG_INTERNAL_ERROR, "'%s' reached the PTX generator",
                       ir_opcodes[op->opcode].name);
        return lanewise(g, op, layout);
    }
}

struct tile ptx_tile(struct generator *g, const struct ir_op *op, struct layout layout)
{
    const struct value *value = value_of(g, op);
    const struct known_tile *home = NULL;
    if (op->opcode == IR_MMA)
        ptx_land(g, op);
    for (const struct known_tile *known = value->known; known; known = known->next) {
        if (known->scope && !g->w->is_open[known->scope - 1])
            continue;
        if (layout_equals(known->tile.layout, layout))
            return known->tile;
        home = known;
    }
    if (!home && !value->is_lazy)
        arena_fail(g->arena, TG_INTERNAL_ERROR, "'%s' is used before the PTX generator has it",
                   ir_opcodes[op->opcode].name);
    struct tile tile = value->is_lazy ? ptx_compute(g, op, layout)
                                      : ptx_relayout(g, home->tile, op->type.dtype, layout);
    ptx_remember(g, op, tile);
    return tile;
}

struct tile ptx_planned_tile(struct generator *g, const struct ir_op *op)
{
    return ptx_tile(g, op, value_of(g, op)->layout);
}

ptx_reg ptx_scalar(struct generator *g, const struct ir_op *op)
{
    return ptx_tile(g, op, layout_of_copies(0)).lanes[0];
}
