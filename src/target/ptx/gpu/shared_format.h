// Where each element of a tile lies in shared memory.
#ifndef TEGULA_TARGET_PTX_GPU_SHARED_FORMAT_H
#define TEGULA_TARGET_PTX_GPU_SHARED_FORMAT_H

#include "target/ptx/gpu/layout.h"

enum {
    SWIZZLE_BYTES = 128, // of the longest line
    ATOM_LINES = 8,      // after which the swizzle repeats
    SHARED_ALIGNMENT = ATOM_LINES * SWIZZLE_BYTES,
};

// An element's offset combines the offsets of its number's bits: by exclusive or below
// SHARED_ALIGNMENT, and by sum above. It is then swizzled as TMA and wgmma do for lines of
// `swizzle` bytes, if that is not 0.
struct shared_format {
    int bits, swizzle, bytes;
    int32_t offsets[MAX_TILE_BITS];
    int32_t origin; // the offset of element 0, which only a slice has
};

// Lines along the contiguous axis, for all the other axes; then the same for the lines' next part.
// Only the box of `extents` has room, unless that is NULL.
struct shared_format shared_format_of(struct ir_type type, int contiguous_axis,
                                      const int32_t *extents);
struct shared_format shared_format_mapped(struct shared_format format, struct bit_map map);

int32_t shared_offset(const struct shared_format *format, uint32_t element); // before the swizzle
int32_t shared_swizzled(const struct shared_format *format, int32_t offset);

static inline int round_up(int number, int unit)
{
    return (number + unit - 1) / unit * unit;
}

#endif
