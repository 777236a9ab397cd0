// Copies boxes two axes at a time: as rows, fills or transpositions where the strides allow.
#include "target/cpu/box.h"

enum { CACHE_LINE = 64, PREFETCH_BYTES = 4096 };

typedef uint32_t __attribute__((vector_size(16), aligned(1), may_alias)) quad;

void fill_elements(void *to, uint64_t count, int size, uint64_t bits)
{
    for (int width = 8 * size; width < 64; width *= 2)
        bits |= bits << width;
    char *place = to, *end = place + count * (uint64_t)size;
    if (bits == 0) {
        memset(place, 0, (size_t)(end - place));
        return;
    }
    uint32_t low = (uint32_t)bits, high = (uint32_t)(bits >> 32);
    for (; end - place >= 16; place += 16)
        ELEMENT_AT(quad, place) = (quad){low, high, low, high};
    for (; place < end; place += size)
        element_write(place, size, bits);
}

ALWAYS_INLINE void copy_sized(struct box_axis row, int size, uint64_t to, uint64_t from)
{
    for (uint64_t i = 0; i < row.extent; i++, to += row.to, from += row.from)
        memcpy(pointer_to(to), pointer_to(from), (size_t)size);
}

static void copy_row(struct box_axis row, int size, uint64_t to, uint64_t from)
{
    if (row.to == (uint64_t)size && row.from == 0)
        fill_elements(pointer_to(to), row.extent, size, element_read(pointer_to(from), size));
    else if (size == 1)
        copy_sized(row, 1, to, from);
    else if (size == 2)
        copy_sized(row, 2, to, from);
    else if (size == 4)
        copy_sized(row, 4, to, from);
    else
        copy_sized(row, 8, to, from);
}

// Transposes four by four elements of 4 bytes.
ALWAYS_INLINE void transpose_quads(uint64_t to, uint64_t to_row, uint64_t from, uint64_t from_row)
{
    quad a = *(quad *)pointer_to(from), b = *(quad *)pointer_to(from + from_row);
    quad c = *(quad *)pointer_to(from + 2 * from_row), d = *(quad *)pointer_to(from + 3 * from_row);
    quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    quad ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
    quad cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
    *(quad *)pointer_to(to) = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
    *(quad *)pointer_to(to + to_row) = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
    *(quad *)pointer_to(to + 2 * to_row) = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
    *(quad *)pointer_to(to + 3 * to_row) = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
}

// Goes by strips one cache line wide, so that each line is written whole.
static void transpose_plane(struct box_axis row, struct box_axis rows, uint64_t to, uint64_t from)
{
    for (uint64_t strip = 0; strip < row.extent; strip += 16)
        for (uint64_t i = 0; i < rows.extent; i += 4)
            for (uint64_t j = strip; j < strip + 16 && j < row.extent; j += 4)
                transpose_quads(to + i * rows.to + j * 4, rows.to, from + j * row.from + i * 4,
                                row.from);
}

// The processor does not foresee short rows that lie pages apart, so later ones are asked for
// early.
static void copy_rows(struct box_axis rows, uint64_t bytes, uint64_t to, uint64_t from)
{
    uint64_t ahead =
        rows.extent > 1 && bytes <= PREFETCH_BYTES ? PREFETCH_BYTES / bytes : rows.extent;
    for (uint64_t i = 0; i < rows.extent; i++, to += rows.to, from += rows.from) {
        for (uint64_t line = 0; i + ahead < rows.extent && line < bytes; line += CACHE_LINE)
            __builtin_prefetch(pointer_to(from + ahead * rows.from + line), 0, 2);
        if (bytes == CACHE_LINE) // a call would cost more than the copy
            memcpy(pointer_to(to), pointer_to(from), CACHE_LINE);
        else
            memcpy(pointer_to(to), pointer_to(from), bytes);
    }
}

static void copy_plane(struct box_axis row, struct box_axis rows, int size, uint64_t to,
                       uint64_t from)
{
    if (row.to == (uint64_t)size && row.from == (uint64_t)size) {
        copy_rows(rows, row.extent * row.to, to, from);
    } else if (size == 4 && row.to == 4 && rows.from == 4 && (row.extent | rows.extent) % 4 == 0) {
        transpose_plane(row, rows, to, from);
    } else {
        for (uint64_t i = 0; i < rows.extent; i++, to += rows.to, from += rows.from)
            copy_row(row, size, to, from);
    }
}

static void copy_axes(const struct box *box, int rank, uint64_t to, uint64_t from)
{
    if (rank <= 2) {
        struct box_axis single = {1, 1, 1};
        copy_plane(rank > 0 ? box->axes[0] : single, rank > 1 ? box->axes[1] : single, box->size,
                   to, from);
        return;
    }
    struct box_axis axis = box->axes[rank - 1];
    for (uint64_t i = 0; i < axis.extent; i++, to += axis.to, from += axis.from)
        copy_axes(box, rank - 1, to, from);
}

void box_copy(const struct box *box, uint64_t to, uint64_t from)
{
    if (box->rank == 0)
        element_write(pointer_to(to), box->size, element_read(pointer_to(from), box->size));
    else
        copy_axes(box, box->rank, to, from);
}
