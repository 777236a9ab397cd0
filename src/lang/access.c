// Reads, writes and atomic updates of places. Memory ops see bools and 4-bit elements as bytes.
#include "lang/address.h"

static struct ir_type squeezed(struct ir_type type)
{
    struct ir_type kept = ir_scalar(type.dtype);
    for (int axis = 0; axis < type.rank; axis++)
        if (type.shape[axis] != 1)
            kept.shape[kept.rank++] = type.shape[axis];
    return kept;
}

// The mask in force, in a shape that broadcasts to `shape`. An element of the access is true if any
// element of the mask that it broadcasts to is.
struct ir_op *mask_for(struct lowering *l, const struct node *node, struct ir_type shape)
{
    struct ir_op *mask = l->mask;
    struct ir_type both;
    if (shape.rank && shape.rank < mask->type.rank) {
        if (ir_same_shape(squeezed(shape), squeezed(mask->type)))
            return ir_reshape(l->f, mask, shape);
        // An index tile runs along the leading axes of the access that it is for.
        bool leads = l->in_subscript;
        for (int axis = 0; axis < shape.rank; axis++)
            leads &= mask->type.shape[axis] == shape.shape[axis] || mask->type.shape[axis] == 1;
        for (int axis = shape.rank; axis < mask->type.rank && leads; axis++)
            mask = ir_combine(l->f, IR_REDUCE, mask, axis, IR_OR);
        if (leads)
            return ir_reshape(l->f, mask, ir_tile(TG_BOOL, shape.rank, mask->type.shape));
    }
    if (!ir_broadcast_shape(mask->type, shape, &both))
        lower_error(
            l, node, "shape the mask like the access, as with iota<B, 1>()",
            "the mask of `where` has shape %s, which does not broadcast to this access of %s",
            tile_text(l, mask->type), tile_text(l, shape));
    int extra = mask->type.rank - shape.rank;
    for (int axis = 0; axis < mask->type.rank; axis++)
        if (axis < extra || shape.shape[axis - extra] == 1)
            mask = ir_combine(l->f, IR_REDUCE, mask, axis, IR_OR);
    return extra > 0
               ? ir_reshape(l->f, mask, ir_tile(TG_BOOL, shape.rank, mask->type.shape + extra))
               : mask;
}

static struct ir_access access_of(struct lowering *l, struct value target,
                                  const struct ir_access *atomic)
{
    const struct place *place = target.place;
    struct ir_access access = place->access;
    if (atomic || place->kind == PARAMETER_ATOMIC) {
        access.order = atomic ? atomic->order : IR_RELAXED;
        access.scope = atomic ? atomic->scope : IR_SCOPE_DEVICE;
    }
    if (l->chain && access.chain != IR_CHAIN_NONE)
        access.chain = l->chain;
    if (l->is_unchecked)
        access.parameter = -1;
    l->f->position = lower_location(l, target.node->location);
    return access;
}

static struct ir_op *to_stored(struct ir_function *f, struct ir_op *op)
{
    if (dtype_in(op->type.dtype, DTYPES_PACKED))
        return ir_pack(f, op);
    return op->type.dtype == TG_BOOL ? ir_convert(f, op, TG_U8) : op;
}

// Scalar padding, as it would lie in memory.
static struct ir_op *stored_padding(struct ir_function *f, struct ir_op *padding)
{
    if (!dtype_in(padding->type.dtype, DTYPES_PACKED))
        return to_stored(f, padding);
    struct ir_op *half = ir_convert(f, ir_convert(f, ir_bitcast(f, padding, TG_I4), TG_I8), TG_U8);
    return ir_binary_with(f, IR_MUL, ir_binary_with(f, IR_AND, half, 15), 17);
}

// A load with padding `value`, or a store of it.
static struct ir_op *move_section(struct ir_function *f, enum ir_opcode opcode,
                                  const struct address *address, struct ir_access access,
                                  struct ir_op *value)
{
    if (!address->whole_view)
        return ir_section(f, opcode, address->box, access, address->view, value, address->starts);
    struct ir_op *branch = ir_begin_if(f, address->is_whole);
    for (int side = 0; side < 2; side++) {
        f->cursor = branch->regions[side];
        struct ir_op *tile =
            ir_section(f, opcode, address->box, access, side ? address->view : address->whole_view,
                       value, address->starts);
        if (opcode == IR_LOAD)
            ir_yield(f, f->cursor, tile);
    }
    ir_end(f, branch);
    return opcode == IR_LOAD ? ir_result(f, branch, 0) : NULL;
}

static struct ir_op *read_section(struct ir_function *f, const struct address *address,
                                  struct ir_access access, struct ir_op *padding)
{
    tg_dtype dtype = padding->type.dtype;
    padding = stored_padding(f, padding);
    struct ir_op *branch =
        ir_is_integer(address->enabled, 1) ? NULL : ir_begin_if(f, address->enabled);
    struct ir_op *tile = move_section(f, IR_LOAD, address, access, padding);
    if (branch) {
        ir_yield(f, branch->regions[0], tile);
        f->cursor = branch->regions[1];
        ir_yield(f, branch->regions[1], ir_broadcast(f, padding, tile->type));
        ir_end(f, branch);
        tile = ir_result(f, branch, 0);
    }
    tile = dtype_in(dtype, DTYPES_PACKED) ? ir_unpack(f, tile, dtype) : ir_convert(f, tile, dtype);
    return ir_reshape(f, tile, address->shape);
}

static struct ir_op *read_elements(struct ir_function *f, const struct address *address,
                                   struct ir_access access, struct ir_op *base,
                                   struct ir_op *padding)
{
    tg_dtype dtype = padding->type.dtype;
    struct ir_op *offsets = ir_broadcast(f, address->offsets, address->shape);
    if (!dtype_in(dtype, DTYPES_PACKED))
        return ir_convert(f,
                          ir_elements_access(f, IR_GATHER, access, base, offsets, address->enabled,
                                             to_stored(f, padding)),
                          dtype);
    struct ir_op *bytes =
        ir_elements_access(f, IR_GATHER, access, base, ir_binary_with(f, IR_SHR, offsets, 1),
                           address->enabled, stored_padding(f, padding));
    struct ir_op *shift =
        ir_convert(f, ir_binary_with(f, IR_MUL, ir_binary_with(f, IR_AND, offsets, 1), 4), TG_U8);
    return ir_bitcast(f, ir_convert(f, ir_binary(f, IR_SHR, bytes, shift), TG_I4), dtype);
}

struct ir_op *read_place(struct lowering *l, struct value target, const struct value *padding,
                         const struct ir_access *atomic)
{
    struct ir_function *f = l->f;
    const struct location *position = f->position;
    const struct place *place = target.place;
    struct ir_op *filler =
        padding ? convert_implicitly(l, *padding, place->dtype) : ir_real(f, place->dtype, 0);
    struct ir_access access = access_of(l, target, atomic);
    struct address address;
    bool by_elements = access.order != IR_WEAK || filler->type.rank;
    find_address(l, target,
                 (by_elements ? ADDRESS_BY_ELEMENTS : 0) | (padding ? ADDRESS_PADDED : 0),
                 &address);
    if (padding && filler->type.rank)
        filler = fit_shape(l, padding->node, filler, address.shape);
    struct ir_op *value = address.view ? read_section(f, &address, access, filler)
                                       : read_elements(f, &address, access, place->base, filler);
    f->position = position;
    return value;
}

static void require_writable(struct lowering *l, struct value target)
{
    const struct place *place = target.place;
    if (place->kind == PARAMETER_CONST || place->is_read_only)
        lower_error(l, target.node,
                    place->is_read_only ? "make the helper's parameter `mut`"
                    : place->access.parameter < 0
                        ? "drop the pointer's `const`"
                        : "declare it `mut` and cut it with `at`, or declare it `atomic`",
                    "'%s' is const here, and is read-only", place->name);
}

void write_place(struct lowering *l, struct value target, struct value value,
                 const struct ir_access *atomic)
{
    struct ir_function *f = l->f;
    const struct location *position = f->position;
    require_writable(l, target);
    struct ir_access access = access_of(l, target, atomic);
    struct address address;
    find_address(l, target, ADDRESS_WRITE | (access.order != IR_WEAK ? ADDRESS_BY_ELEMENTS : 0),
                 &address);
    struct ir_op *tile =
        to_stored(f, fit_shape(l, value.node, convert_implicitly(l, value, target.place->dtype),
                               address.shape));
    if (address.view) {
        tile = ir_reshape(f, tile, address.box);
        struct ir_op *branch =
            ir_is_integer(address.enabled, 1) ? NULL : ir_begin_if(f, address.enabled);
        move_section(f, IR_STORE, &address, access, tile);
        if (branch)
            ir_end(f, branch);
    } else {
        ir_elements_access(f, IR_SCATTER, access, target.place->base, address.offsets,
                           address.enabled, tile);
    }
    f->position = position;
}

// Floats without a sign order as signed integers do, and those with one as unsigned integers do,
// in reverse. A NaN is given the bits that win.
static struct ir_op *keep_float(struct ir_function *f, enum ir_atomic kind, struct ir_access access,
                                struct ir_op *base, const struct address *address,
                                struct ir_op *value)
{
    int width = tg_dtype_bits(value->type.dtype);
    tg_dtype with_sign = dtype_integer(width, true), without = dtype_integer(width, false);
    struct ir_op *nan =
        ir_integer(f, with_sign, kind == IR_ATOMIC_MAX ? dtype_highest(with_sign) : -1);
    struct ir_op *is_nan = ir_binary(f, IR_NE, value, value);
    struct ir_op *bits = ir_select(f, is_nan, nan, ir_bitcast(f, value, with_sign));
    struct ir_op *has_sign = ir_binary_with(f, IR_LT, bits, 0);
    struct ir_op *positive =
        ir_atomic(f, kind, access, base, address->offsets,
                  ir_binary(f, IR_AND, address->enabled, ir_not(f, has_sign)), bits, NULL);
    struct ir_op *mask = ir_binary(f, IR_AND, address->enabled, has_sign);
    struct ir_op *negative =
        ir_atomic(f, kind == IR_ATOMIC_MAX ? IR_ATOMIC_MIN : IR_ATOMIC_MAX, access, base,
                  address->offsets, mask, ir_bitcast(f, bits, without), NULL);
    return ir_bitcast(f, ir_binary(f, IR_OR, positive, ir_bitcast(f, negative, with_sign)),
                      value->type.dtype);
}

static struct ir_op *update_elements(struct ir_function *f, enum ir_atomic kind,
                                     struct ir_access access, struct ir_op *base,
                                     const struct address *address, struct ir_op *value,
                                     struct ir_op *expected)
{
    tg_dtype dtype = value->type.dtype;
    if (!dtype_is_float(dtype) || kind == IR_ATOMIC_ADD || kind == IR_ATOMIC_EXCHANGE)
        return ir_atomic(f, kind, access, base, address->offsets, address->enabled, value,
                         expected);
    if (!expected)
        return keep_float(f, kind, access, base, address, value);
    tg_dtype bits = dtype_integer(tg_dtype_bits(dtype), false);
    value = ir_bitcast(f, value, bits);
    return ir_bitcast(
        f, update_elements(f, kind, access, base, address, value, ir_bitcast(f, expected, bits)),
        dtype);
}

struct ir_op *update_place(struct lowering *l, struct value target, enum ir_atomic kind,
                           struct ir_op *value, struct ir_op *expected,
                           const struct ir_access *atomic)
{
    const unsigned words =
        DTYPE_BIT(TG_I32) | DTYPE_BIT(TG_U32) | DTYPE_BIT(TG_I64) | DTYPE_BIT(TG_U64);
    const unsigned halves = DTYPE_BIT(TG_F16) | DTYPE_BIT(TG_BF16);
    bool is_bitwise = kind == IR_ATOMIC_AND || kind == IR_ATOMIC_OR || kind == IR_ATOMIC_XOR;
    unsigned accepted =
        words | (is_bitwise ? 0 : DTYPES_REAL) | (kind == IR_ATOMIC_ADD ? halves : 0);
    const struct location *position = l->f->position;
    require_writable(l, target);
    if (!dtype_in(target.place->dtype, accepted))
        lower_error(
            l, NULL,
            "integers of 32 and 64 bits take every atomic operation; f32 and f64 all but the "
            "bitwise ones; f16 and bf16 add",
            "this atomic operation does not take %s", tg_dtype_name(target.place->dtype));
    struct ir_access access = access_of(
        l, target,
        atomic ? atomic : &(struct ir_access){.order = IR_RELAXED, .scope = IR_SCOPE_DEVICE});
    struct address address;
    find_address(l, target, ADDRESS_WRITE | ADDRESS_BY_ELEMENTS, &address);
    for (int k = 0; k < target.place->rank; k++)
        warn_if_padding_counts(l, target.node, target.place->axes[k].index.op, value);
    value = fit_shape(l, target.node, value, address.shape);
    expected = expected ? fit_shape(l, target.node, expected, address.shape) : NULL;
    struct ir_op *old =
        update_elements(l->f, kind, access, target.place->base, &address, value, expected);
    l->f->position = position;
    return old;
}
