#include "target/ptx/gpu/shared_format.h"

// Gives the bits of an axis, from `first` on, offsets that double from the format's size so far.
static void extend(struct shared_format *format, struct ir_type type, int axis, int first,
                   int extent)
{
    if (extent >> first > 1 && format->bytes & (format->bytes - 1))
        format->bytes = round_up(format->bytes, SHARED_ALIGNMENT);
    for (int bit = first; bit < bits_of(type.shape[axis]); bit++)
        format->offsets[axis_shift(type, axis) + bit] = format->bytes << (bit - first);
    format->bytes *= extent >> first;
}

struct shared_format shared_format_of(struct ir_type type, int contiguous_axis,
                                      const int32_t *extents)
{
    extents = extents ? extents : type.shape;
    int size = dtype_size(type.dtype), length = extents[contiguous_axis];
    struct shared_format format = {.bits = bits_of(ir_element_count(type)), .bytes = size};
    int line = 0; // its bits; a vector is left in order
    if (ir_element_count(type) > type.shape[contiguous_axis]) {
        while (line < bits_of(length) && size << line < SWIZZLE_BYTES)
            line++;
        extend(&format, type, contiguous_axis, 0, 1 << line);
        format.swizzle = format.bytes > VECTOR_BYTES ? format.bytes : 0;
    }
    for (int axis = type.rank - 1; axis >= 0; axis--)
        if (axis != contiguous_axis)
            extend(&format, type, axis, 0, extents[axis]);
    extend(&format, type, contiguous_axis, line, length);
    return format;
}

struct shared_format shared_format_mapped(struct shared_format format, struct bit_map map)
{
    struct shared_format mapped = {map.from_bits, format.swizzle, format.bytes, {0}, format.origin};
    for (int bit = 0; bit < map.from_bits; bit++)
        mapped.offsets[bit] = map.to[bit] == NO_BIT ? 0 : format.offsets[map.to[bit]];
    return mapped;
}

int32_t shared_offset(const struct shared_format *format, uint32_t element)
{
    int32_t low = format->origin % SHARED_ALIGNMENT, high = format->origin - low;
    for (; element; element &= element - 1) {
        low ^= format->offsets[bits_of(element)] % SHARED_ALIGNMENT;
        high += format->offsets[bits_of(element)] & -SHARED_ALIGNMENT;
    }
    return high + low;
}

int32_t shared_swizzled(const struct shared_format *format, int32_t offset)
{
    return format->swizzle ? offset ^ (offset >> 3 & (format->swizzle - VECTOR_BYTES)) : offset;
}
