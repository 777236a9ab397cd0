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

static int type_pointers(struct lowering *l, struct ir_type type)
{
    return tg_tileir_pointers(l->b, type.dtype, tileir_shape(type));
}

// The addresses in `base` as pointers to `dtype`.
static int write_pointers(struct lowering *l, const struct ir_op *base, tg_dtype dtype)
{
    int address = value_of(l, base);
    int type = type_pointers(l, ir_retype(base->type, dtype));
    int pointers = WRITE_OP(l, "int_to_ptr", RESULTS(type), OPERANDS(address));
    return write_divisible(l, pointers, type, base->facts.zeros);
}

// tileiras 13.5 fails where it would prefetch two types with cp.async: it aborts on 16 bytes of
// tf32, and exits with 5 on a gather of f8e8m0 scales for sm_100. So those are loaded as other
// types of their size. TMA takes tf32, and 13.2 cannot cast to it exactly.
static struct ir_type loaded_type(const struct lowering *l, const struct ir_op *op)
{
    bool may_use_tma = op->opcode == IR_LOAD && l->wants_tma && l->toolchain->architecture >= 90;
    if (op->type.dtype == TG_TF32 && !may_use_tma && l->toolchain->format_version >= FORMAT_13_3)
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
        if (axis->step < size && l->toolchain->format_version < FORMAT_13_3)
            axis->step = 0;
        section.is_strided |= axis->step != 0 && axis->step < size;
    }
    return section;
}

static int write_base(struct lowering *l, const struct section *section)
{
    tg_dtype dtype = section->tile.dtype;
    const struct ir_op *base = section->view->operands[0], *offset = section->view->operands[1];
    int type = type_pointers(l, ir_scalar(dtype));
    int pointer = write_pointers(l, base, dtype);
    int zeros = offset->facts.zeros;
    if (!ir_is_integer(offset, 0)) {
        int elements = index_value(l, offset, TG_I64);
        pointer = WRITE_OP(l, "offset", RESULTS(type), OPERANDS(pointer, elements));
    }
    for (int i = 0; i < section->tile.rank; i++) {
        const struct section_axis *axis = &section->axes[i];
        if (axis->step != 0)
            continue;
        int start = index_value(l, axis->start, TG_I64);
        int stride = index_value(l, axis->stride, TG_I64);
        int elements =
            WRITE_OP(l, "muli", RESULTS(type_tile(l, ir_scalar(TG_I64))), OPERANDS(start, stride));
        pointer = WRITE_OP(l, "offset", RESULTS(type), OPERANDS(pointer, elements));
        zeros = least(zeros, axis->start->facts.zeros + axis->stride->facts.zeros);
    }
    zeros += trailing_zeros(dtype_size(dtype));
    return write_divisible(l, pointer, type, least(zeros, base->facts.zeros));
}

// A view's extents, or its strides: the constants are part of its type, and the rest operands.
struct dimensions {
    tg_shape in_type;
    int64_t operands[TG_MAX_RANK];
    int operand_count;
};

static void add_operand(struct dimensions *dimensions, int value)
{
    dimensions->in_type.extents[dimensions->in_type.rank++] = TG_TILEIR_DYNAMIC;
    dimensions->operands[dimensions->operand_count++] = value;
}

static void add_dimension(struct lowering *l, struct dimensions *dimensions, const struct ir_op *op,
                          tg_dtype dtype)
{
    if (ir_is_constant(op) && ir_integer_value(op) > 0)
        dimensions->in_type.extents[dimensions->in_type.rank++] = (int64_t)ir_integer_value(op);
    else
        add_operand(dimensions, index_value(l, op, dtype));
}

static int write_remaining_extent(struct lowering *l, const struct section_axis *axis,
                                  tg_dtype dtype)
{
    int extent = index_value(l, axis->extent, dtype);
    int start = index_value(l, axis->start, dtype);
    int rest =
        WRITE_OP(l, "subi", RESULTS(type_tile(l, ir_scalar(dtype))), OPERANDS(extent, start));
    int zeros = least(axis->extent->facts.zeros, axis->start->facts.zeros);
    return write_facts(l, rest, dtype, (struct ir_facts){0, INT32_MAX, zeros});
}

static int write_view(struct lowering *l, const struct section *section, const char *padding)
{
    struct dimensions extents = {0}, strides = {0};
    int64_t steps[TG_MAX_RANK];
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
        tg_tileir_tensor_view(l->b, section->tile.dtype, extents.in_type, strides.in_type.extents);
    int tensor = WRITE_OP(l, "make_tensor_view", RESULTS(type), OPERANDS(base),
                          LIST("shape", extents.operand_count, extents.operands),
                          LIST("strides", strides.operand_count, strides.operands));
    type = tg_tileir_tiled_view(l->b, type, tileir_shape(section->tile),
                                section->is_strided ? steps : NULL, padding);
    return WRITE_OP(l, section->is_strided ? "make_strided_view" : "make_partition_view",
                    RESULTS(type), OPERANDS(tensor));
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
    return WRITE_OP(l, "shri", RESULTS(type_tile(l, scalar)), WORD("signedness", "unsigned"),
                    OPERANDS(start, shift));
}

static const char *padding_of(const struct ir_op *constant)
{
    if (constant->attributes.bits == 0)
        return "zero";
    double value = dtype_decode(constant->type.dtype, constant->attributes.bits);
    if (isnan(value))
        return "nan";
    if (isinf(value))
        return value > 0 ? "pos_inf" : "neg_inf";
    return "neg_zero";
}

// A mere row or column is not worth the warps that TMA would take for it.
static bool is_matrix(struct ir_type tile)
{
    int long_axes = 0;
    for (int axis = 0; axis < tile.rank; axis++)
        long_axes += tile.shape[axis] > 1;
    return long_axes > 1;
}

static int lower_section(struct lowering *l, const struct ir_op *op)
{
    bool is_load = op->opcode == IR_LOAD;
    struct section section = plan_section(l, op);
    int view = write_view(l, &section, is_load ? padding_of(op->operands[1]) : NULL);
    int64_t indices[TG_MAX_RANK];
    for (int i = 0; i < section.tile.rank; i++)
        indices[i] = write_tile_index(l, &section.axes[i]);
    tg_tileir_field index = LIST("index", section.tile.rank, indices);
    tg_tileir_field token = NUMBERS("token", token_before(l, op));
    tg_tileir_field tma = NUMBERS("allow_tma", l->wants_tma && is_matrix(section.tile));
    int token_type = tg_tileir_token(l->b);
    if (!is_load) {
        int tile = value_of(l, op->operands[1]);
        token_after(l, op,
                    WRITE_OP(l, "store_view_tko", RESULTS(token_type), OPERANDS(tile, view), index,
                             token, tma));
        return 0;
    }
    int result = WRITE_OP(l, "load_view_tko", RESULTS(type_tile(l, section.tile), token_type),
                          OPERANDS(view), index, token, tma,
                          NUMBERS("latency", l->function->plan->hints[HINT_LATENCY]));
    token_after(l, op, result + 1);
    return write_bitcast(l, result, section.tile, op->type.dtype);
}

// Gathers, scatters and atomics.

struct elements {
    int pointers, mask, values, token; // the mask is 0 if all elements take part
    int type, token_type;
};

static int write_element_pointers(struct lowering *l, const struct ir_op *op, struct ir_type type)
{
    int pointers = write_pointers(l, op->operands[0], type.dtype);
    int all = type_pointers(l, type);
    if (op->operands[0]->type.rank < type.rank) {
        pointers = WRITE_OP(l, "reshape", RESULTS(type_pointers(l, single_element(type))),
                            OPERANDS(pointers));
        pointers = WRITE_OP(l, "broadcast", RESULTS(all), OPERANDS(pointers));
    }
    int offsets = value_of(l, op->operands[1]);
    return WRITE_OP(l, "offset", RESULTS(all), OPERANDS(pointers, offsets));
}

static struct elements prepare_elements(struct lowering *l, const struct ir_op *op)
{
    const struct ir_op *mask = op->operands[2], *values = op->operands[3];
    struct ir_type type = op->opcode == IR_GATHER ? loaded_type(l, op) : values->type;
    struct elements elements = {.type = type_tile(l, type)};
    elements.token_type = tg_tileir_token(l->b);
    elements.pointers = write_element_pointers(l, op, type);
    elements.mask = ir_is_integer(mask, 1) ? 0 : value_of(l, mask);
    elements.values = ir_is_constant(values)
                          ? write_constant(l, type, values->attributes.bits)
                          : write_bitcast(l, value_of(l, values), values->type, type.dtype);
    elements.token = token_before(l, op);
    return elements;
}

static tg_tileir_field scope_field(enum ir_scope scope)
{
    static const char *const scopes[] = {
        [IR_SCOPE_PROGRAM] = "tl_blk", [IR_SCOPE_DEVICE] = "device", [IR_SCOPE_SYSTEM] = "sys"};
    return WORD("memory_scope", scopes[scope]);
}

static tg_tileir_field order_field(enum ir_order order)
{
    static const char *const orders[] = {[IR_WEAK] = "weak",
                                         [IR_RELAXED] = "relaxed",
                                         [IR_ACQUIRE] = "acquire",
                                         [IR_RELEASE] = "release",
                                         [IR_ACQUIRE_RELEASE] = "acq_rel"};
    return WORD("memory_ordering", orders[order]);
}

static int lower_gather(struct lowering *l, const struct ir_op *op)
{
    struct ir_access access = op->attributes.access;
    struct elements elements = prepare_elements(l, op);
    int result = WRITE_OP(
        l, "load_ptr_tko", RESULTS(elements.type, elements.token_type), OPERANDS(elements.pointers),
        order_field(access.order <= IR_RELAXED ? access.order : IR_ACQUIRE),
        access.order == IR_WEAK ? NO_FIELD : scope_field(access.scope),
        NUMBERS("mask", elements.mask), NUMBERS("padding", elements.mask ? elements.values : 0),
        NUMBERS("token", elements.token));
    token_after(l, op, result + 1);
    return write_bitcast(l, result, loaded_type(l, op), op->type.dtype);
}

// Weak stores to one element would race with each other, so even those are relaxed.
static int lower_scatter(struct lowering *l, const struct ir_op *op)
{
    struct ir_access access = op->attributes.access;
    struct elements elements = prepare_elements(l, op);
    int token = WRITE_OP(l, "store_ptr_tko", RESULTS(elements.token_type),
                         OPERANDS(elements.pointers, elements.values),
                         order_field(access.order <= IR_RELAXED ? IR_RELAXED : IR_RELEASE),
                         scope_field(access.order == IR_WEAK ? IR_SCOPE_PROGRAM : access.scope),
                         NUMBERS("mask", elements.mask), NUMBERS("token", elements.token));
    token_after(l, op, token);
    return 0;
}

static const char *atomic_mode(enum ir_atomic kind, tg_dtype dtype)
{
    switch (kind) {
    case IR_ATOMIC_ADD:
        return dtype_is_float(dtype) ? "addf" : "add";
    case IR_ATOMIC_MIN:
        return dtype_is_signed(dtype) ? "min" : "umin";
    case IR_ATOMIC_MAX:
        return dtype_is_signed(dtype) ? "max" : "umax";
    case IR_ATOMIC_AND:
        return "and";
    case IR_ATOMIC_OR:
        return "or";
    case IR_ATOMIC_XOR:
        return "xor";
    default:
        return "xchg";
    }
}

static void require_atomic(const struct lowering *l, const struct ir_op *op)
{
    if (op->type.dtype != TG_BF16)
        return;
    if (l->toolchain->architecture < 90)
        source_error(l->arena, op->location, "add into an f32 or f16 tensor",
                     "an atomic add of bf16 needs sm_90 or later, and this GPU is sm_%d",
                     l->toolchain->architecture);
    if (l->toolchain->format_version < FORMAT_13_3)
        source_error(l->arena, op->location,
                     "use a newer tileiras, or add into an f32 or f16 tensor",
                     "an atomic add of bf16 needs tileiras 13.3 or later");
}

static int lower_atomic(struct lowering *l, const struct ir_op *op)
{
    require_atomic(l, op);
    struct ir_access access = op->attributes.access;
    struct elements elements = prepare_elements(l, op);
    bool compares = op->attributes.index == IR_ATOMIC_COMPARE_EXCHANGE;
    int expected = compares ? value_of(l, op->operands[4]) : 0;
    int old = WRITE_OP(
        l, compares ? "atomic_cas_tko" : "atomic_rmw_tko",
        RESULTS(elements.type, elements.token_type),
        compares ? OPERANDS(elements.pointers, expected, elements.values)
                 : OPERANDS(elements.pointers, elements.values),
        compares ? NO_FIELD : WORD("mode", atomic_mode(op->attributes.index, op->type.dtype)),
        order_field(access.order == IR_WEAK ? IR_RELAXED : access.order), scope_field(access.scope),
        NUMBERS("mask", elements.mask), NUMBERS("token", elements.token));
    token_after(l, op, old + 1);
    if (!elements.mask)
        return old;
    int zero = write_constant(l, op->type, 0);
    return WRITE_OP(l, "select", RESULTS(elements.type), OPERANDS(elements.mask, old, zero));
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
    int64_t *operands = ARENA_NEW(l->arena, int64_t, op->operand_count + 1);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = value_of(l, op->operands[i]);
    int token = token_before(l, op);
    token = WRITE_OP(l, "print_tko", RESULTS(tg_tileir_token(l->b)),
                     WORD("format", widened_format(l->arena, op->attributes.text)),
                     LIST("operands", op->operand_count, operands), NUMBERS("token", token));
    token_after(l, op, token);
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
        arena_fail(l->arena, TG_INTERNAL_ERROR, "'%s' reached the Tile IR writer",
                   ir_opcodes[op->opcode].name);
    }
}
