// `reduce` and `scan`, by a function of the user's.
//
// Plain arithmetic on up to 64 bits becomes one op of the IR, with a struct packed in an integer.
// Anything else is applied to whole tiles, once for each bit of the axis.
#include "lang/builtins.h"

#include "lang/network.h"

struct combiner {
    struct lowering *l;
    bool is_scan;
    struct ir_op *elements; // the function, on two elements
    struct value identity;
};

// Whether `op` is made of the region's arguments and constants alone.
static bool is_closed(const struct ir_region *body, const struct ir_op *op)
{
    return op->region->depth >= body->depth || ir_is_constant(op);
}

static bool is_plain_arithmetic(const struct ir_region *body, const struct ir_region *region)
{
    bool is_plain = true;
    for (int k = 0; k < region->yield_count; k++)
        is_plain &= is_closed(body, region->yields[k]);
    IR_EACH_OP (op, region) {
        is_plain &= op->opcode == IR_IF ? is_plain_arithmetic(body, op->regions[0]) &&
                                              is_plain_arithmetic(body, op->regions[1])
                                        : ir_is_elementwise(op) && !op->type.rank;
        for (int k = 0; k < op->operand_count; k++)
            is_plain &= is_closed(body, op->operands[k]);
    }
    return is_plain;
}

// The function also meets padding, and some elements twice.
static void note_effect(struct ir_op *op, void *found)
{
    *(bool *)found |= op->opcode == IR_SCATTER || op->opcode == IR_ATOMIC;
}

static struct value apply(struct lowering *l, const struct call *call, int function,
                          struct value *arguments)
{
    const struct symbol *symbol = call->arguments[function].node->symbol;
    struct call inner = {.node = call->node,
                         .builtin = symbol->builtin,
                         .count = call->count - function,
                         .arguments = arguments};
    if (symbol->function)
        return inline_call(l, symbol->function, &inner);
    if (inner.builtin->opcode == IR_CONSTANT || inner.builtin->most != 2 || inner.count != 2)
        lower_error(l, call->arguments[function].node, "wrap it in a helper",
                    "'%s' is not a function of two numbers", symbol->name);
    return inner.builtin->lower(l, &inner);
}

// Lowers the function on two elements, and on the arguments that follow the identity.
static struct ir_op *lower_function(struct lowering *l, const struct call *call, int function,
                                    struct value tile)
{
    struct value *arguments = arena_copy(l->arena, call->arguments + function,
                                         (size_t)(call->count - function), sizeof tile);
    struct ir_op *elements = begin_elements(l);
    for (int k = 0; k < 2; k++)
        arguments[k] = element_of(l, elements, tile);
    struct value model = arguments[0], result = apply(l, call, function, arguments);
    result.node = call->arguments[function].node;
    end_elements(l, elements, convert_like(l, result, model));
    bool has_effect = false;
    ir_walk(elements->regions[0], note_effect, &has_effect);
    if (has_effect)
        lower_error(l, result.node, "compute its result from its arguments",
                    "the function of '%s' may not write to memory", call->builtin->name);
    return elements;
}

static struct value combine(const struct combiner *c, struct value earlier, struct value later)
{
    return run_elements(c->l, c->elements, c->identity, shape_of(later), 2,
                        (struct value[]){earlier, later});
}

static tg_dtype held_type(tg_dtype dtype)
{
    return dtype == TG_BOOL ? dtype : working_type(dtype);
}

static int packed_bits(struct value value)
{
    int bits = 0;
    for (int k = 0; k < part_count(value); k++)
        bits += 8 * dtype_size(held_type(part_of(value, k).op->type.dtype));
    return bits;
}

static struct ir_op *packed(struct ir_function *f, struct value value)
{
    if (!value.record)
        return ir_convert(f, value.op, held_type(value.op->type.dtype));
    tg_dtype dtype = packed_bits(value) > 32 ? TG_U64 : TG_U32;
    struct ir_op *whole = NULL;
    for (int k = 0, shift = 0; k < part_count(value); k++) {
        struct ir_op *member = value.members[k].op;
        member = as_bits(f, ir_convert(f, member, held_type(member->type.dtype)));
        struct ir_op *moved = ir_binary_with(f, IR_SHL, ir_convert(f, member, dtype), shift);
        whole = whole ? ir_binary(f, IR_OR, whole, moved) : moved;
        shift += tg_dtype_bits(member->type.dtype);
    }
    return whole;
}

static struct value unpacked(const struct combiner *c, struct ir_op *whole)
{
    struct ir_function *f = c->l->f;
    struct value value = c->identity, *parts = own_parts(c->l, &value);
    for (int k = 0, shift = 0; k < part_count(value); k++) {
        tg_dtype dtype = parts[k].op->type.dtype, held = held_type(dtype);
        struct ir_op *part = whole;
        if (value.record) {
            part = ir_binary_with(f, IR_SHR, whole, shift);
            part =
                from_bits(f, ir_convert(f, part, dtype_integer(8 * dtype_size(held), false)), held);
        }
        parts[k] = data_value(ir_convert(f, part, dtype));
        shift += 8 * dtype_size(held);
    }
    return value;
}

static struct value combine_packed(const struct combiner *c, struct value tile, int axis)
{
    struct ir_function *f = c->l->f;
    uint64_t identity = packed(f, c->identity)->attributes.bits;
    struct ir_op *op =
        ir_begin_combine(f, c->is_scan ? IR_SCAN : IR_REDUCE, packed(f, tile), axis, identity);
    struct ir_region *body = op->regions[0];
    struct value earlier = unpacked(c, body->arguments[0]);
    ir_yield(f, body, packed(f, combine(c, earlier, unpacked(c, body->arguments[1]))));
    ir_end(f, op);
    return unpacked(c, op);
}

static struct value half_of(struct lowering *l, struct value tile, int axis, int32_t bit,
                            bool has_bit)
{
    struct value *parts = own_parts(l, &tile);
    for (int k = 0; k < part_count(tile); k++)
        parts[k] = data_value(network_half(l->f, parts[k].op, axis, bit, has_bit));
    return tile;
}

// A GPU's thread mostly holds the lowest two bits of a place and the highest, which therefore go
// first: there are then fewer elements to pass between threads.
static struct value reduce_by_bits(const struct combiner *c, struct value tile, int axis)
{
    enum { IN_A_RUN = 4, ACROSS_THREADS = 256 };
    int32_t whole = shape_of(tile).shape[axis];
    for (int32_t left = whole; left > 1; left /= 2) {
        int32_t bit = left * IN_A_RUN <= whole && left > ACROSS_THREADS ? left / 2 : 1;
        struct value earlier = half_of(c->l, tile, axis, bit, false);
        tile = combine(c, earlier, half_of(c->l, tile, axis, bit, true));
    }
    return tile;
}

// Before each step, `tile` is scanned in runs of `bit`, and `totals` has an element for each run.
static struct value scan_by_bits(const struct combiner *c, struct value tile, int axis)
{
    struct lowering *l = c->l;
    struct ir_type shape = shape_of(tile);
    struct value totals = tile;
    for (int32_t bit = 1; bit < shape.shape[axis]; bit *= 2) {
        struct value before = half_of(l, totals, axis, 1, false);
        totals = combine(c, before, half_of(l, totals, axis, 1, true));
        struct value *parts = own_parts(l, &before);
        for (int k = 0; k < part_count(before); k++)
            parts[k].op = network_repeat(l->f, parts[k].op, axis, 2 * bit);
        struct value later = combine(c, before, tile);
        tile = select_values(l, network_has_bit(l->f, shape, axis, bit), later, tile);
    }
    return tile;
}

static struct value combine_by_bits(const struct combiner *c, struct value tile, int axis)
{
    struct ir_function *f = c->l->f;
    int32_t extent = c->is_scan ? shape_of(tile).shape[axis] : 1;
    struct value *parts = own_parts(c->l, &tile);
    for (int k = 0; k < part_count(tile); k++)
        parts[k] = data_value(network_pad(f, parts[k].op, axis, part_of(c->identity, k).op, false));
    tile = (c->is_scan ? scan_by_bits : reduce_by_bits)(c, tile, axis);
    parts = own_parts(c->l, &tile);
    for (int k = 0; k < part_count(tile); k++)
        parts[k].op = ir_slice(f, parts[k].op, axis, 0, extent);
    return tile;
}

static struct value identity_of(struct lowering *l, struct value given, struct value tile)
{
    struct value identity = convert_like(l, given, zero_of(l, tile, ir_scalar(DTYPE_NONE)));
    for (int k = 0; k < part_count(identity); k++)
        if (!ir_is_constant(part_of(identity, k).op))
            lower_error(l, given.node, "write a literal, such as 0 or -INFINITY",
                        "the identity must be a compile-time scalar");
    return identity;
}

struct value builtin_combine(struct lowering *l, const struct call *call)
{
    struct ir_function *f = l->f;
    struct combiner c = {.l = l, .is_scan = call_is(call, "scan")};
    int function = c.is_scan || call->arguments[1].kind != VALUE_FUNCTION ? 2 : 1;
    struct value tile = read_object(l, call->arguments[0]);
    struct call first_part = {.builtin = call->builtin,
                              .arguments = (struct value[]){part_of(tile, 0)}};
    int rank = tile_argument(l, &first_part, 0, function - 1)->type.rank;
    int first = function == 2 ? axis_of(l, call->arguments[1], rank) : 0;
    if (call->arguments[function].kind != VALUE_FUNCTION || call->count < function + 2)
        lower_error(l, call->arguments[function].node, "name a helper of two scalars",
                    "'%s' needs a function here, and then its identity", call->builtin->name);
    c.identity = identity_of(l, call->arguments[function + 1], tile);

    // Only when optimising does the builder lift what is the same for all elements.
    bool optimize = f->optimize;
    struct ir_op *mask = l->mask;
    f->optimize = true;
    l->mask = NULL;
    c.elements = lower_function(l, call, function, tile);
    const struct ir_region *body = c.elements->regions[0];
    bool is_packed = packed_bits(tile) <= 64 && is_plain_arithmetic(body, body);
    for (int axis = function == 2 ? first : rank - 1; axis >= first; axis--)
        tile = (is_packed ? combine_packed : combine_by_bits)(&c, tile, axis);
    f->optimize = optimize;
    l->mask = mask;
    tile.node = NULL;
    return function == 2 ? tile : convert_like(l, tile, c.identity);
}
