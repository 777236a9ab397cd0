// The loops of vector.inc for gather_rows.c.

enum { RUN_ELEMENTS = 8 }; // neighbours are found and copied so many at a time

// Whether a run of columns counts up from `first`.
TARGET ALWAYS_INLINE bool counts_from(const u64 *columns, u64 first)
{
    if (columns[RUN_ELEMENTS - 1] != first + RUN_ELEMENTS - 1)
        return false;
    u64 gaps = 0;
    for (int element = 0; element < RUN_ELEMENTS; element++)
        gaps |= columns[element] - first - (u64)element;
    return gaps == 0;
}

// How many of the columns, in whole runs, are neighbours from the first on.
TARGET ALWAYS_INLINE size_t count_neighbours(const u64 *columns, size_t most)
{
    size_t count = 0;
    while (count + RUN_ELEMENTS <= most && counts_from(&columns[count], columns[0] + count))
        count += RUN_ELEMENTS;
    return count;
}

// Copies `count` elements, a whole number of runs; or if there is a weight, adds that multiple of
// them.
TARGET ALWAYS_INLINE void take_runs(char *to, const char *from, size_t count, size_t size,
                                    const f32 *weight)
{
    typedef float __attribute__((vector_size(RUN_ELEMENTS * 4), aligned(1), may_alias)) run;
    for (size_t done = 0; done < count * size; done += RUN_ELEMENTS * size) {
        if (weight)
            *(run *)(to + done) += *weight * *(const run *)(from + done);
        else
            memcpy(to + done, from + done, RUN_ELEMENTS * size);
    }
}

TARGET ALWAYS_INLINE void take_element(char *to, const char *from, size_t size, const f32 *weight)
{
    if (weight)
        ELEMENT_AT(f32, to) += *weight * f32_from_bits((u32)element_read(from, 4));
    else
        memcpy(to, from, size);
}

// The step is a copy, so that writing the result cannot seem to change it.
TARGET ALWAYS_INLINE void gather_rows(struct gather_rows_step step, char *scratch, size_t size,
                                      const f32 *weight)
{
    static const u64 one_row = 0;
    const u64 *rows =
        step.row_offsets == NO_OPERAND ? &one_row : &ELEMENT_AT(u64, scratch + step.row_offsets);
    uint64_t base = ELEMENT_AT(u64, scratch + step.base);
    size_t width = (size_t)step.width;
    ptrdiff_t first_row = step.is_upward ? step.rows - 1 : 0, next = step.is_upward ? -1 : 1;
    ptrdiff_t end = first_row + next * step.rows, pitch = (ptrdiff_t)(width * size);
    for (size_t first = 0, count; first < width; first += count) {
        const u64 *columns = &ELEMENT_AT(u64, scratch + step.column_offsets) + first;
        char *to = scratch + step.to + first * size;
        count = count_neighbours(columns, width - first);
        uint64_t start = base + columns[0] * size;
        for (ptrdiff_t row = first_row; count > 0 && row != end; row += next)
            take_runs(to + row * pitch, pointer_to(start + rows[row] * size), count, size, weight);
        if (count > 0)
            continue;
        count = width - first < RUN_ELEMENTS ? width - first : RUN_ELEMENTS;
        for (ptrdiff_t row = first_row; row != end; row += next) {
            start = base + rows[row] * size;
            for (size_t element = 0; element < count; element++)
                take_element(to + row * pitch + element * size,
                             pointer_to(start + columns[element] * size), size, weight);
        }
    }
}

TARGET static const void *run_gather_rows(const void *code, char *scratch)
{
    const struct gather_rows_step *step = code;
    if (step->weight != NO_OPERAND)
        gather_rows(*step, scratch, 4, &(f32){ELEMENT_AT(f32, scratch + step->weight)});
    else if (!scratch[step->is_active])
        for (ptrdiff_t element = 0; element < (ptrdiff_t)step->rows * step->width; element++)
            memcpy(scratch + step->to + element * step->size, scratch + step->fallback,
                   (size_t)step->size);
    else if (step->size == 1)
        gather_rows(*step, scratch, 1, NULL);
    else if (step->size == 2)
        gather_rows(*step, scratch, 2, NULL);
    else if (step->size == 4)
        gather_rows(*step, scratch, 4, NULL);
    else
        gather_rows(*step, scratch, 8, NULL);
    return step + 1;
}
