#include "target/ptx/gpu/product.h"

enum { ATOM_BITS = 3 };

// Whether `count` bits from `first` have the offsets unit, 2 unit, 4 unit...
static bool doubles(const struct shared_format *format, int first, int count, int32_t unit)
{
    for (int i = 0; i < count; i++)
        if (format->offsets[first + i] != unit << i)
            return false;
    return true;
}

// Memory is atoms of eight swizzled lines. A line runs along the depth, or if it is transposed
// along the rows.
struct matrix_description product_describe(const struct product *p, int k,
                                           const struct shared_format *format)
{
    int size = dtype_size(p->dtypes[k]), rows = k ? p->column_bits : GROUP_ROW_BITS;
    int row = p->depth_bits, line = format->swizzle;
    struct matrix_description d = {.is_transposed = format->offsets[0] != size,
                                   .leading = VECTOR_BYTES};
    if (!line)
        return d;
    if (!d.is_transposed) {
        d.stride = rows > ATOM_BITS ? format->offsets[row + ATOM_BITS] : line << ATOM_BITS;
        d.is_valid = doubles(format, 0, bits_of(STEP_BYTES / size), size) &&
                     doubles(format, row, ATOM_BITS, line) &&
                     doubles(format, row + ATOM_BITS, rows - ATOM_BITS, d.stride);
        return d;
    }
    int in_line = bits_of(line / size);
    d.stride = format->offsets[ATOM_BITS];
    d.leading = rows > in_line ? format->offsets[row + in_line] : d.stride;
    d.is_valid = size == 2 && rows >= in_line && doubles(format, row, in_line, size) &&
                 doubles(format, 0, ATOM_BITS, line) &&
                 doubles(format, row + in_line, rows - in_line, d.leading);
    return d;
}
