// Lowers the ops that read or write: sections through views, and the rest through pointers.
//
// Whether a section becomes a TMA copy or 16-byte accesses depends on what the assembler knows of
// its view, so each view is made beside its use, from values that carry their facts.
#include "target/tileir/lower.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

static int trailing_zeros(int64_t power_of_two)
{
    return __builtin_ctzll((uint64_t)power_of_two);
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

// A scalar index as `dtype`, which must hold it, with its facts.
static int index_value(struct lowering *l, const struct ir_op *op, tg_dtype dtype)
{
    if (ir_is_constant(op))
        return write_constant(l, ir_scalar(dtype), dtype_wrap(dtype, ir_integer_value(op)));
    return write_facts(l, write_convert(l, value_of(l, op), op->type, dtype), dtype, op->facts);
}

// The addresses in `base` as pointers to `dtype`.
static int write_pointers(struct lowering *l, const struct ir_op *base, tg_dtype dtype)
{
    int address = value_of(l, base);
    int type = type_pointers(l->b, ir_retype(base->type, dtype));
    int pointers = WRITE_OP(l->b, TILE_INT_TO_PTR, type, address);
    return write_divisible(l, pointers, type, base->facts.zeros);
}

// tileiras 13.5 fails where it would prefetch two types with cp.async: it aborts on 16 bytes of
// tf32, and exits with 5 on a gather of f8e8m0 scales for sm_100. So those are loaded as other
// types of their size. TMA takes tf32, and 13.2 cannot cast to it exactly.
static struct ir_type loaded_type(const struct lowering *l, const struct ir_op *op)
{
    bool may_use_tma = op->opcode == IR_LOAD && l->wants_tma && l->toolchain->architecture >= 90;
    if (op->type.dtype == TG_TF32 && !may_use_tma && l->b->version >= FORMAT_13_3)
        return ir_retype(op->type, TG_F32);
    return op->type.dtype == TG_F8E8M0 && op->opcode == IR_GATHER ? ir_retype(op->type, TG_U8)
                                                                  : op->type;
}

// Sections.

// How a section's start on one axis is reached: by a tile's index, or by moving the view there.
struct section_axis {
    const struct ir_op *start, *extent, *stride;
    int32_t step; // between the tiles that indices count; 0 if the view is moved
};

struct section {
    const struct ir_op *view;
    struct ir_type tile;
    struct section_axis axes[TG_MAX_RANK];
    tg_dtype index_dtype; // of the extents and strides
    bool is_strided;      // some tiles overlap, so it is not a partition
};

static struct section plan_section(const struct lowering *l, const struct ir_op *op)
{
    struct section section = {.view = op->operands[0], .index_dtype = TG_I32};
    section.tile = op->opcode == IR_LOAD ? loaded_type(l, op) : op->operands[1]->type;
    int rank = section.tile.rank;
    for (int i = 0; i < rank; i++) {
        struct section_axis *axis = &section.axes[i];
        axis->start = op->operands[2 + i];
        axis->extent = section.view->operands[2 + i];
        axis->stride = section.view->operands[2 + rank + i];
        if (axis->stride->facts.high > INT32_MAX || axis->stride->facts.low < INT32_MIN)
            section.index_dtype = TG_I64;

        int32_t size = section.tile.shape[i];
        axis->step = 1 << least(axis->start->facts.zeros, trailing_zeros(size));
        if (axis->step < size && l->b->version < FORMAT_13_3)
            axis->step = 0;
        section.is_strided |= axis->step != 0 && axis->step < size;
    }
    return section;
}

static int write_base(struct lowering *l, const struct section *section)
{
    struct bytecode *b = l->b;
    tg_dtype dtype = section->tile.dtype;
    const struct ir_op *base = section->view->operands[0], *offset = section->view->operands[1];
    int type = type_pointers(b, ir_scalar(dtype));
    int pointer = write_pointers(l, base, dtype);
    int zeros = offset->facts.zeros;
    if (!ir_is_integer(offset, 0)) {
        int elements = index_value(l, offset, TG_I64);
        pointer = WRITE_OP(b, TILE_OFFSET, type, pointer, elements);
    }
    for (int i = 0; i < section->tile.rank; i++) {
        const struct section_axis *axis = &section->axes[i];
        if (axis->step != 0)
            continue;
        int start = index_value(l, axis->start, TG_I64);
        int stride = index_value(l, axis->stride, TG_I64);
        int elements =
            WRITE_OP(b, TILE_MULI, type_tile(b, ir_scalar(TG_I64)), TILE_MAY_WRAP, start, stride);
        pointer = WRITE_OP(b, TILE_OFFSET, type, pointer, elements);
        zeros = least(zeros, axis->start->facts.zeros + axis->stride->facts.zeros);
    }
    zeros += trailing_zeros(dtype_size(dtype));
    return write_divisible(l, pointer, type, least(zeros, base->facts.zeros));
}

// A view's extents, or its strides: the constants are part of its type, and the rest operands.
struct dimensions {
    int64_t in_type[TG_MAX_RANK];
    int operands[TG_MAX_RANK];
    int count, operand_count;
};

static void add_operand(struct dimensions *dimensions, int value)
{
    dimensions->in_type[dimensions->count++] = TILE_DYNAMIC;
    dimensions->operands[dimensions->operand_count++] = value;
}

static void add_dimension(struct lowering *l, struct dimensions *dimensions, const struct ir_op *op,
                          tg_dtype dtype)
{
    if (ir_is_constant(op) && ir_integer_value(op) > 0)
        dimensions->in_type[dimensions->count++] = (int64_t)ir_integer_value(op);
    else
        add_operand(dimensions, index_value(l, op, dtype));
}

static int write_remaining_extent(struct lowering *l, const struct section_axis *axis,
                                  tg_dtype dtype)
{
    int extent = index_value(l, axis->extent, dtype);
    int start = index_value(l, axis->start, dtype);
    int rest =
        WRITE_OP(l->b, TILE_SUBI, type_tile(l->b, ir_scalar(dtype)), TILE_MAY_WRAP, extent, start);
    int zeros = least(axis->extent->facts.zeros, axis->start->facts.zeros);
    return write_facts(l, rest, dtype, (struct ir_facts){0, INT32_MAX, zeros});
}

static int write_view(struct lowering *l, const struct section *section, enum tile_padding padding)
{
    struct bytecode *b = l->b;
    struct dimensions extents = {0}, strides = {0};
    int32_t steps[TG_MAX_RANK];
    int base = write_base(l, section);
    for (int i = 0; i < section->tile.rank; i++) {
        const struct section_axis *axis = &section->axes[i];
        steps[i] = axis->step;
        if (axis->step == 0)
            add_operand(&extents, write_remaining_extent(l, axis, section->index_dtype));
        else
            add_dimension(l, &extents, axis->extent, section->index_dtype);
        add_dimension(l, &strides, axis->stride, section->index_dtype);
    }

    int type =
        type_tensor_view(b, section->tile.dtype, extents.count, extents.in_type, strides.in_type);
    PUT(&b->block.code, TILE_MAKE_TENSOR_VIEW, 1, type, base);
    put_list(&b->block.code, extents.operand_count, extents.operands);
    put_list(&b->block.code, strides.operand_count, strides.operands);
    int tensor = bytecode_define(b, 1);

    type = type_tiled_view(b, type, section->tile, section->is_strided ? steps : NULL, padding);
    return WRITE_OP(b, section->is_strided ? TILE_MAKE_STRIDED_VIEW : TILE_MAKE_PARTITION_VIEW,
                    type, tensor);
}

// The j of a start that is j * step, if that product cannot have wrapped.
static const struct ir_op *exact_factor(const struct ir_op *start, int32_t step)
{
    while (start->opcode == IR_KNOWN)
        start = start->operands[0];
    if (start->opcode != IR_MUL || !ir_is_integer(start->operands[1], step))
        return NULL;
    const struct ir_op *factor = start->operands[0];
    return factor->facts.low * step >= INT32_MIN && factor->facts.high * step <= INT32_MAX ? factor
                                                                                           : NULL;
}

static int write_tile_index(struct lowering *l, const struct section_axis *axis)
{
    struct ir_type scalar = ir_scalar(TG_I32);
    if (axis->step == 0)
        return write_constant(l, scalar, 0);
    if (ir_is_constant(axis->start))
        return write_constant(l, scalar, axis->start->attributes.bits / (uint64_t)axis->step);
    const struct ir_op *factor =
        axis->step == 1 ? axis->start : exact_factor(axis->start, axis->step);
    if (factor)
        return value_of(l, factor);
    int start = value_of(l, axis->start);
    int shift = write_constant(l, scalar, (uint64_t)trailing_zeros(axis->step));
    return WRITE_OP(l->b, TILE_SHRI, type_tile(l->b, scalar), false, start, shift);
}

static enum tile_padding padding_of(const struct ir_op *constant)
{
    if (constant->attributes.bits == 0)
        return TILE_PAD_ZERO;
    double value = dtype_decode(constant->type.dtype, constant->attributes.bits);
    if (isnan(value))
        return TILE_PAD_NAN;
    if (isinf(value))
        return value > 0 ? TILE_PAD_INFINITY : TILE_PAD_NEGATIVE_INFINITY;
    return TILE_PAD_NEGATIVE_ZERO;
}

// A mere row or column is not worth the warps that TMA would take for it.
static bool is_matrix(struct ir_type tile)
{
    int long_axes = 0;
    for (int axis = 0; axis < tile.rank; axis++)
        long_axes += tile.shape[axis] > 1;
    return long_axes > 1;
}

// The fields of a load or store between its types and its operands.
static void put_section_attributes(struct lowering *l, struct ir_type tile, int latency)
{
    bool allows_tma = l->wants_tma && is_matrix(tile);
    enum { HAS_HINTS = 2, HAS_TOKEN = 4 };
    struct buffer *code = &l->b->block.code;
    const struct bytecode_hint hints[] = {{"allow_tma", !allows_tma, true},
                                          {"latency", latency, false}};
    bool has_hints = latency || !allows_tma;
    PUT(code, HAS_TOKEN | (has_hints ? HAS_HINTS : 0), TILE_WEAK);
    if (has_hints)
        bytecode_put_hints(l->b, code, l->toolchain->architecture, COUNT_OF(hints), hints);
    if (l->b->version >= FORMAT_13_4) // no axis is promised to lie wholly inside the view
        put_list(code, tile.rank, (int[TG_MAX_RANK]){0});
}

static int lower_section(struct lowering *l, const struct ir_op *op)
{
    struct bytecode *b = l->b;
    bool is_load = op->opcode == IR_LOAD;
    struct section section = plan_section(l, op);
    int view = write_view(l, &section, is_load ? padding_of(op->operands[1]) : TILE_PAD_NONE);
    int rank = section.tile.rank, indices[TG_MAX_RANK];
    for (int i = 0; i < rank; i++)
        indices[i] = write_tile_index(l, &section.axes[i]);
    int token = token_before(l, op);

    if (is_load) {
        int type = type_tile(b, section.tile);
        PUT(&b->block.code, TILE_LOAD_VIEW, 2, type, type_token(b));
        put_section_attributes(l, section.tile, l->function->plan->hints[HINT_LATENCY]);
    } else {
        int tile = value_of(l, op->operands[1]);
        PUT(&b->block.code, TILE_STORE_VIEW, 1, type_token(b));
        put_section_attributes(l, section.tile, 0);
        PUT(&b->block.code, tile);
    }
    PUT(&b->block.code, view);
    put_list(&b->block.code, rank, indices);
    PUT(&b->block.code, token);
    int result = bytecode_define(b, 1 + is_load);
    token_after(l, op, result + is_load);
    return is_load ? write_bitcast(l, result, section.tile, op->type.dtype) : result;
}

// Gathers, scatters and atomics.

struct lanes {
    int pointers, mask, values, token;
    int type, token_type;
    bool is_masked;
    enum tile_order order;
    enum tile_scope scope;
};

static int write_lane_pointers(struct lowering *l, const struct ir_op *op, struct ir_type type)
{
    struct bytecode *b = l->b;
    int pointers = write_pointers(l, op->operands[0], type.dtype);
    int all = type_pointers(b, type);
    if (op->operands[0]->type.rank < type.rank) {
        pointers = WRITE_OP(b, TILE_RESHAPE, type_pointers(b, single_lane(type)), pointers);
        pointers = WRITE_OP(b, TILE_BROADCAST, all, pointers);
    }
    int offsets = value_of(l, op->operands[1]);
    return WRITE_OP(b, TILE_OFFSET, all, pointers, offsets);
}

static struct lanes prepare_lanes(struct lowering *l, const struct ir_op *op)
{
    static const enum tile_order orders[] = {
        [IR_WEAK] = TILE_WEAK,
        [IR_RELAXED] = TILE_RELAXED,
        [IR_ACQUIRE] = TILE_ACQUIRE,
        [IR_RELEASE] = TILE_RELEASE,
        [IR_ACQUIRE_RELEASE] = TILE_ACQUIRE_RELEASE,
    };
    static const enum tile_scope scopes[] = {
        [IR_SCOPE_PROGRAM] = TILE_SCOPE_BLOCK,
        [IR_SCOPE_DEVICE] = TILE_SCOPE_DEVICE,
        [IR_SCOPE_SYSTEM] = TILE_SCOPE_SYSTEM,
    };
    const struct ir_op *mask = op->operands[2], *values = op->operands[3];
    struct lanes lanes = {
        .is_masked = !ir_is_integer(mask, 1),
        .order = orders[op->attributes.access.order],
        .scope = scopes[op->attributes.access.scope],
    };
    struct ir_type type = op->opcode == IR_GATHER ? loaded_type(l, op) : values->type;
    lanes.type = type_tile(l->b, type);
    lanes.token_type = type_token(l->b);
    lanes.pointers = write_lane_pointers(l, op, type);
    lanes.mask = lanes.is_masked ? value_of(l, mask) : 0;
    lanes.values = ir_is_constant(values)
                       ? write_constant(l, type, values->attributes.bits)
                       : write_bitcast(l, value_of(l, values), values->type, type.dtype);
    lanes.token = token_before(l, op);
    return lanes;
}

// Ends an op with its token, and gives its first result.
static int finish_lanes(struct lowering *l, const struct ir_op *op, const struct lanes *lanes)
{
    bool has_value = op->opcode != IR_SCATTER;
    PUT(&l->b->block.code, lanes->token);
    int result = bytecode_define(l->b, 1 + has_value);
    token_after(l, op, result + has_value);
    return result;
}

static int lower_gather(struct lowering *l, const struct ir_op *op)
{
    enum { HAS_SCOPE = 1, HAS_MASK_AND_PADDING = 4 | 8, HAS_TOKEN = 16 };
    struct buffer *code = &l->b->block.code;
    struct lanes lanes = prepare_lanes(l, op);
    int flags = HAS_TOKEN | (lanes.is_masked ? HAS_MASK_AND_PADDING : 0);
    PUT(code, TILE_LOAD_PTR, lanes.type, lanes.token_type);
    if (lanes.order == TILE_WEAK)
        PUT(code, flags, TILE_WEAK);
    else
        PUT(code, flags | HAS_SCOPE, lanes.order == TILE_RELAXED ? TILE_RELAXED : TILE_ACQUIRE,
            lanes.scope);
    PUT(code, lanes.pointers);
    if (lanes.is_masked)
        PUT(code, lanes.mask, lanes.values);
    return write_bitcast(l, finish_lanes(l, op, &lanes), loaded_type(l, op), op->type.dtype);
}

// Weak stores to one element would race with each other, so even those are relaxed.
static int lower_scatter(struct lowering *l, const struct ir_op *op)
{
    enum { HAS_SCOPE = 1, HAS_MASK = 4, HAS_TOKEN = 8 };
    struct buffer *code = &l->b->block.code;
    struct lanes lanes = prepare_lanes(l, op);
    PUT(code, TILE_STORE_PTR, lanes.token_type,
        HAS_SCOPE | HAS_TOKEN | (lanes.is_masked ? HAS_MASK : 0),
        lanes.order <= TILE_RELAXED ? TILE_RELAXED : TILE_RELEASE,
        lanes.order == TILE_WEAK ? TILE_SCOPE_BLOCK : lanes.scope, lanes.pointers, lanes.values);
    if (lanes.is_masked)
        PUT(code, lanes.mask);
    return finish_lanes(l, op, &lanes);
}

static enum tile_atomic atomic_mode(enum ir_atomic kind, tg_dtype dtype)
{
    switch (kind) {
    case IR_ATOMIC_ADD:
        return dtype_is_float(dtype) ? TILE_ATOMIC_ADDF : TILE_ATOMIC_ADD;
    case IR_ATOMIC_MIN:
        return dtype_is_signed(dtype) ? TILE_ATOMIC_MIN : TILE_ATOMIC_UMIN;
    case IR_ATOMIC_MAX:
        return dtype_is_signed(dtype) ? TILE_ATOMIC_MAX : TILE_ATOMIC_UMAX;
    case IR_ATOMIC_AND:
        return TILE_ATOMIC_AND;
    case IR_ATOMIC_OR:
        return TILE_ATOMIC_OR;
    case IR_ATOMIC_XOR:
        return TILE_ATOMIC_XOR;
    default:
        return TILE_ATOMIC_EXCHANGE;
    }
}

static void require_atomic(const struct lowering *l, const struct ir_op *op)
{
    if (op->type.dtype != TG_BF16)
        return;
    if (l->toolchain->architecture < 90)
        source_error(l->b->arena, op->location, "add into an f32 or f16 tensor",
                     "an atomic add of bf16 needs sm_90 or later, and this GPU is sm_%d",
                     l->toolchain->architecture);
    if (l->b->version < FORMAT_13_3)
        source_error(l->b->arena, op->location,
                     "use a newer tileiras, or add into an f32 or f16 tensor",
                     "an atomic add of bf16 needs tileiras 13.3 or later");
}

static int lower_atomic(struct lowering *l, const struct ir_op *op)
{
    enum { HAS_MASK = 1, HAS_TOKEN = 2 };
    require_atomic(l, op);
    struct buffer *code = &l->b->block.code;
    struct lanes lanes = prepare_lanes(l, op);
    bool compares = op->attributes.index == IR_ATOMIC_COMPARE_EXCHANGE;
    int expected = compares ? value_of(l, op->operands[4]) : 0;
    PUT(code, compares ? TILE_ATOMIC_CAS : TILE_ATOMIC_RMW, lanes.type, lanes.token_type,
        HAS_TOKEN | (lanes.is_masked ? HAS_MASK : 0),
        lanes.order == TILE_WEAK ? TILE_RELAXED : lanes.order, lanes.scope);
    if (compares)
        PUT(code, lanes.pointers, expected, lanes.values);
    else
        PUT(code, atomic_mode(op->attributes.index, op->type.dtype), lanes.pointers, lanes.values);
    if (!lanes.is_masked)
        return finish_lanes(l, op, &lanes);

    PUT(code, lanes.mask);
    int old = finish_lanes(l, op, &lanes);
    int zero = write_constant(l, op->type, 0);
    return WRITE_OP(l->b, TILE_SELECT, lanes.type, lanes.mask, old, zero);
}

// Printing.

// The format with the length modifiers of its 64-bit operands.
static const char *widened_format(struct arena *arena, const char *text)
{
    struct buffer format = {.arena = arena};
    bool in_conversion = false;
    for (; *text; text++) {
        if (*text == '%') {
            in_conversion = !in_conversion;
        } else if (in_conversion && strchr("duxXofegEG", *text)) {
            buffer_print(&format, "%s", strchr("duxXo", *text) ? "ll" : "l");
            in_conversion = false;
        }
        buffer_byte(&format, (uint8_t)*text);
    }
    return buffer_text(&format);
}

static int lower_print(struct lowering *l, const struct ir_op *op)
{
    enum { HAS_TOKEN = 1 };
    struct bytecode *b = l->b;
    int *operands = ARENA_NEW(b->arena, int, op->operand_count + 1);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = value_of(l, op->operands[i]);
    int token = token_before(l, op);
    int format = bytecode_string(b, widened_format(b->arena, op->attributes.text));
    PUT(&b->block.code, TILE_PRINT, 1, type_token(b), HAS_TOKEN, format);
    put_list(&b->block.code, op->operand_count, operands);
    token_after(l, op, WRITE_OP(b, token));
    return 0;
}

int lower_access(struct lowering *l, const struct ir_op *op)
{
    switch (op->opcode) {
    case IR_LOAD:
    case IR_STORE:
        return lower_section(l, op);
    case IR_GATHER:
        return lower_gather(l, op);
    case IR_SCATTER:
        return lower_scatter(l, op);
    case IR_ATOMIC:
        return lower_atomic(l, op);
    case IR_PRINT:
        return lower_print(l, op);
    case IR_FENCE:
        token_after(l, op, token_before(l, op));
        return 0;
    default:
        arena_fail(l->b->arena, TG_INTERNAL_ERROR, "'%s' reached the Tile IR writer",
                   ir_opcodes[op->opcode].name);
    }
}
