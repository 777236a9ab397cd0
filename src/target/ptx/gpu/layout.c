#include "target/ptx/gpu/layout.h"

#include <string.h>

int bits_of(int64_t power_of_two)
{
    return __builtin_ctzll((uint64_t)power_of_two);
}

int elements_in_word(tg_dtype dtype)
{
    enum { WORD_BYTES = 4 };
    return dtype_size(dtype) < WORD_BYTES ? WORD_BYTES / dtype_size(dtype) : 1;
}

int vector_bits(tg_dtype dtype, int available_bits)
{
    int most = bits_of(VECTOR_BYTES / dtype_size(dtype));
    if (available_bits < bits_of(elements_in_word(dtype)))
        return 0;
    return available_bits < most ? available_bits : most;
}

struct ir_type type_transposed(struct ir_type type)
{
    int32_t last = type.shape[type.rank - 1];
    type.shape[type.rank - 1] = type.shape[type.rank - 2];
    type.shape[type.rank - 2] = last;
    return type;
}

int axis_shift(struct ir_type type, int axis)
{
    int shift = 0;
    while (++axis < type.rank)
        shift += bits_of(type.shape[axis]);
    return shift;
}

uint32_t axis_mask(struct ir_type type, int axis)
{
    return (uint32_t)(type.shape[axis] - 1) << axis_shift(type, axis);
}

int axis_index(struct ir_type type, int axis, uint32_t element)
{
    return (int)(element >> axis_shift(type, axis)) & (type.shape[axis] - 1);
}

struct bit_map bit_map_dropping(int bits, uint32_t dropped)
{
    struct bit_map map = {.from_bits = bits};
    for (int bit = 0; bit < bits; bit++)
        map.to[bit] = (signed char)(dropped >> bit & 1 ? NO_BIT : map.to_bits++);
    return map;
}

struct bit_map bit_map_permuting(struct ir_type operand, const int32_t *axes)
{
    struct bit_map map = {.to_bits = bits_of(ir_element_count(operand))};
    for (int axis = operand.rank - 1; axis >= 0; axis--)
        for (int bit = 0; bit < bits_of(operand.shape[axes[axis]]); bit++)
            map.to[map.from_bits++] = (signed char)(axis_shift(operand, axes[axis]) + bit);
    return map;
}

struct bit_map bit_map_transposing(struct ir_type operand)
{
    int32_t axes[TG_MAX_RANK] = {0};
    for (int axis = 0; axis < operand.rank; axis++)
        axes[axis] = axis < operand.rank - 2 ? axis : 2 * operand.rank - 3 - axis;
    return bit_map_permuting(operand, axes);
}

struct bit_map bit_map_inverse(struct bit_map map)
{
    struct bit_map inverse = {.from_bits = map.to_bits, .to_bits = map.from_bits};
    memset(inverse.to, NO_BIT, sizeof inverse.to);
    for (int bit = 0; bit < map.from_bits; bit++)
        if (map.to[bit] != NO_BIT)
            inverse.to[map.to[bit]] = (signed char)bit;
    return inverse;
}

// Drops the high bits of each axis on which `small` is the shorter.
static struct bit_map shrinking(struct ir_type large, struct ir_type small)
{
    uint32_t dropped = 0;
    for (int axis = 0; axis < large.rank; axis++)
        dropped |= (uint32_t)(large.shape[axis] - (small.rank ? small.shape[axis] : 1))
                   << axis_shift(large, axis);
    return bit_map_dropping(bits_of(ir_element_count(large)), dropped);
}

struct bit_map bit_map_of(const struct ir_op *op)
{
    struct ir_type operand = op->operands[0]->type;
    switch (op->opcode) {
    case IR_PERMUTE:
        return bit_map_permuting(operand, op->attributes.axes);
    case IR_BROADCAST:
    case IR_CONCAT:
        return shrinking(op->type, operand);
    case IR_SLICE:
    case IR_REDUCE:
        return bit_map_inverse(shrinking(operand, op->type));
    default:
        return bit_map_dropping(bits_of(ir_element_count(operand)), 0);
    }
}

uint32_t slice_start(const struct ir_op *op)
{
    uint32_t start = 0;
    for (int axis = 0; axis < op->type.rank && op->opcode == IR_SLICE; axis++)
        start |= (uint32_t)op->attributes.axes[axis] << axis_shift(op->operands[0]->type, axis);
    return start;
}

uint32_t bit_map_apply(const struct bit_map *map, uint32_t element)
{
    uint32_t mapped = 0;
    for (; element; element &= element - 1)
        if (map->to[bits_of(element)] != NO_BIT)
            mapped |= 1U << map->to[bits_of(element)];
    return mapped;
}

struct layout layout_of_copies(int bits)
{
    struct layout layout = {.bits = (signed char)bits};
    memset(layout.threads, NO_BIT, sizeof layout.threads);
    return layout;
}

struct layout layout_mapped(struct layout layout, struct bit_map map)
{
    struct layout mapped = layout_of_copies(map.to_bits);
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (layout.threads[bit] != NO_BIT)
            mapped.threads[bit] = map.to[layout.threads[bit]];
    return mapped;
}

bool layout_equals(struct layout a, struct layout b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

struct layout layout_along(struct ir_type type, int axis, int run_bits, int thread_bits)
{
    struct layout layout = layout_of_copies(bits_of(ir_element_count(type)));
    if (type.rank == 0)
        return layout;
    signed char order[MAX_TILE_BITS] = {0};
    int count = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int bit = 0; bit < layout.bits; bit++)
            if ((int)(axis_mask(type, axis) >> bit & 1) != pass)
                order[count++] = (signed char)bit;
    while (run_bits > 0 && (count - run_bits < thread_bits || 1 << run_bits > type.shape[axis]))
        run_bits--;
    for (int bit = 0; bit < thread_bits && run_bits + bit < count; bit++)
        layout.threads[bit] = order[run_bits + bit];
    return layout;
}

uint32_t layout_thread_mask(struct layout layout)
{
    uint32_t mask = 0;
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (layout.threads[bit] != NO_BIT)
            mask |= 1U << layout.threads[bit];
    return mask;
}

uint32_t layout_register_mask(struct layout layout)
{
    return ((1U << layout.bits) - 1) & ~layout_thread_mask(layout);
}

int layout_thread_bit(struct layout layout, int element_bit)
{
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (layout.threads[bit] == element_bit)
            return bit;
    return NO_BIT;
}

int layout_registers(struct layout layout)
{
    return 1 << __builtin_popcount(layout_register_mask(layout));
}

uint32_t layout_element(struct layout layout, int reg)
{
    uint32_t element = 0;
    for (uint32_t mask = layout_register_mask(layout); reg; mask &= mask - 1, reg >>= 1)
        element |= reg & 1 ? mask & -mask : 0;
    return element;
}

int layout_register(struct layout layout, uint32_t element)
{
    int reg = 0;
    uint32_t mask = layout_register_mask(layout);
    for (int bit = 0; mask & element; mask &= mask - 1, bit++)
        reg |= element & mask & -mask ? 1 << bit : 0;
    return reg;
}

struct part layout_owners(struct layout layout, int thread_bits)
{
    struct part owners = {0};
    for (int bit = 0; bit < thread_bits; bit++)
        owners.mask |= (uint32_t)(layout.threads[bit] == NO_BIT) << bit;
    return owners;
}

struct part layout_holders(struct layout layout, struct part elements)
{
    struct part threads = {0};
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (layout.threads[bit] != NO_BIT && elements.mask >> layout.threads[bit] & 1) {
            threads.mask |= 1U << bit;
            threads.bits |= (elements.bits >> layout.threads[bit] & 1) << bit;
        }
    return threads;
}
