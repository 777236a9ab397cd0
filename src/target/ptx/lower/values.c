// Gives a value in the layout that its user wants.
#include "base/memory.h"
#include "target/ptx/lower/lower.h"

struct version { // the last of an op's list is the one that it was computed in
    struct gpu_op *value;
    struct version *next;
};

struct gpu_op *lower_add(struct lowering *l, enum gpu_opcode opcode, const struct ir_op *source,
                         int count, struct gpu_op *const *operands)
{
    struct gpu_op *op = gpu_new(l->k, opcode, source);
    for (int i = 0; i < count; i++)
        if (operands[i])
            gpu_add_operand(l->k, op, operands[i]);
    return gpu_insert(l->cursor, NULL, op);
}

struct gpu_op *lower_typed(struct gpu_op *op, struct ir_type type, struct layout layout)
{
    op->type = type;
    op->layout = layout;
    return op;
}

struct gpu_region *lower_step_out(struct lowering *l, int depth)
{
    struct gpu_region *before = l->cursor;
    while (l->cursor->depth > depth)
        l->cursor = l->cursor->owner->region;
    return before;
}

void lower_remember(struct lowering *l, const struct ir_op *op, struct gpu_op *value)
{
    struct version version = {value, l->versions[op->id]};
    l->versions[op->id] = arena_copy(l->k->arena, &version, 1, sizeof version);
}

bool lower_has(const struct lowering *l, const struct ir_op *op)
{
    return l->versions[op->id] != NULL;
}

static bool is_visible(const struct lowering *l, const struct gpu_op *value)
{
    const struct gpu_region *region = l->cursor;
    while (region->depth > value->region->depth)
        region = region->owner->region;
    return region == value->region;
}

struct gpu_op *lower_converted(struct lowering *l, struct gpu_op *tile, tg_dtype dtype)
{
    if (tile->type.dtype == dtype)
        return tile;
    return lower_typed(LOWER(l, GPU_CONVERT, tile->source, tile), ir_retype(tile->type, dtype),
                       tile->layout);
}

static struct gpu_op *lower_slice(struct lowering *l, const struct ir_op *op, struct layout layout)
{
    struct bit_map map = bit_map_of(op);
    struct part elements = {~bit_map_apply(&map, (1U << map.from_bits) - 1), slice_start(op)};
    bool is_free = l->is_producer || choice_of(l->c, op->operands[0])->is_cheap;
    struct gpu_op *source = is_free ? lower_value(l, op->operands[0], layout_mapped(layout, map))
                                    : lower_chosen(l, op->operands[0]);
    struct gpu_op *slice = lower_typed(LOWER(l, GPU_COMPUTE, op, source), op->type,
                                       layout_mapped(source->layout, bit_map_inverse(map)));
    struct part holders = layout_holders(source->layout, elements);
    return holders.mask ? lower_spread(l, slice, layout, holders) : slice;
}

static struct gpu_op *lower_plainly(struct lowering *l, const struct ir_op *op,
                                    struct layout layout)
{
    struct gpu_op **operands =
        ARENA_NEW(l->k->arena, struct gpu_op *, (size_t)op->operand_count + 1);
    struct layout wanted =
        ir_form_of(op) == IR_FORM_SHAPE ? layout_mapped(layout, bit_map_of(op)) : layout;
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = lower_value(l, op->operands[i], wanted);
    if (op->opcode == IR_VIEW)
        return lower_add(l, GPU_TENSOR, op, op->operand_count, operands);
    return lower_typed(lower_add(l, GPU_COMPUTE, op, op->operand_count, operands), op->type,
                       layout);
}

struct gpu_op *lower_compute(struct lowering *l, const struct ir_op *op, struct layout layout)
{
    if (choice_of(l->c, op)->staged && !l->is_producer)
        return lower_typed(LOWER(l, GPU_READ, op, lower_staged(l, op, false)), op->type, layout);
    switch (op->opcode) {
    case IR_LOAD:
        return lower_load(l, op, layout);
    case IR_GATHER:
        return lower_pointers(l, op, layout);
    case IR_SLICE:
        return lower_slice(l, op, layout);
    case IR_REDUCE:
        return lower_reduce(l, op, layout);
    case IR_SCAN:
        return lower_scan(l, op);
    case IR_TAKE:
    case IR_PUT:
        return lower_subscript(l, op, layout);
    case IR_MMA:
        return lower_product(l, op);
    case IR_PROGRAM_ID:
    case IR_PACK:
    case IR_UNPACK:
    case IR_MMA_SCALED:
    case IR_CHECK:
        arena_fail(l->k->arena, TG_INTERNAL_ERROR, "'%s' reached the GPU IR",
                   ir_opcodes[op->opcode].name);
    default:
        return lower_plainly(l, op, layout);
    }
}

// A change of layout is made once, beside the value. So are functions such as cos, and all that the
// producer computes.
struct gpu_op *lower_value(struct lowering *l, const struct ir_op *op, struct layout layout)
{
    struct gpu_op *home = NULL;
    for (const struct version *version = l->versions[op->id]; version; version = version->next) {
        if (!is_visible(l, version->value))
            continue;
        if (layout_equals(version->value->layout, layout))
            return version->value;
        home = version->value;
    }
    bool is_lazy = l->is_producer || choice_of(l->c, op)->is_lazy;
    if (!home && !is_lazy)
        arena_fail(l->k->arena, TG_INTERNAL_ERROR, "'%s' is used before the GPU IR has it",
                   ir_opcodes[op->opcode].name);
    bool is_repeated = is_lazy && !l->is_producer && ir_form_of(op) != IR_FORM_MATH;
    struct gpu_region *cursor =
        lower_step_out(l, is_repeated ? l->cursor->depth : op->region->depth);
    struct gpu_op *value = is_lazy ? lower_compute(l, op, layout) : lower_relayout(l, home, layout);
    l->cursor = cursor;
    lower_remember(l, op, value);
    return value;
}

struct gpu_op *lower_chosen(struct lowering *l, const struct ir_op *op)
{
    return lower_value(l, op, choice_of(l->c, op)->layout);
}

struct gpu_op *lower_scalar(struct lowering *l, const struct ir_op *op)
{
    return lower_value(l, op, layout_of_copies(0));
}
