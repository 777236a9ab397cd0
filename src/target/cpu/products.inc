// The matrix products of vector.inc. They touch no lane outside their matrices.

#define PLAIN_MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#ifndef MULTIPLY_ADD
#define MULTIPLY_ADD PLAIN_MULTIPLY_ADD
#endif

enum { PANEL_ROWS = 4, DOT_COLUMNS = 4 };

// A place in a product's result.
struct corner {
    ptrdiff_t batch, row, column;
};

ALWAYS_INLINE void *element_at(char *scratch, const struct matrix *matrix, ptrdiff_t size,
                               ptrdiff_t batch, ptrdiff_t row, ptrdiff_t column)
{
    return scratch + matrix->offset +
           size * (batch * matrix->batch_stride + row * matrix->row_stride +
                   column * matrix->column_stride);
}

// Defines a panel: `rows` by `count` items of the result, held in registers over the whole depth.
// An item is a V: a vector of T, or one T. Subtracting 0 repeats a lane and changes no value.
#define DEFINE_PANEL(name, T, V, multiply_add)                                                  \
    TARGET ALWAYS_INLINE void name(const struct product_step *step, char *scratch,              \
                                   struct corner at, int rows, int count)                       \
    {                                                                                           \
        const T *a = element_at(scratch, &step->a, sizeof(T), at.batch, at.row, 0);             \
        const T *b = element_at(scratch, &step->b, sizeof(T), at.batch, 0, at.column);          \
        const T *sum = element_at(scratch, &step->sum, sizeof(T), at.batch, at.row, at.column); \
        T *to = element_at(scratch, &step->to, sizeof(T), at.batch, at.row, at.column);         \
        ptrdiff_t a_row = step->a.row_stride, a_column = step->a.column_stride;                 \
        ptrdiff_t b_row = step->b.row_stride, sum_row = step->sum.row_stride;                   \
        ptrdiff_t to_row = step->to.row_stride;                                                 \
        V sums[PANEL_ROWS][PANEL_VECTORS];                                                      \
        UNROLLED for (int i = 0; i < rows; i++)                                                 \
            UNROLLED for (int j = 0; j < count; j++) if (step->sum.column_stride) sums[i][j] =  \
                ((const V *)(sum + i * sum_row))[j];                                            \
        else sums[i][j] = sum[i * sum_row] - (V){0};                                            \
        for (ptrdiff_t k = 0, depth = step->depth; k < depth; k++)                              \
            UNROLLED for (int i = 0; i < rows; i++)                                             \
            {                                                                                   \
                V factor = a[i * a_row + k * a_column] - (V){0};                                \
                UNROLLED for (int j = 0; j < count; j++) sums[i][j] =                           \
                    multiply_add(factor, ((const V *)(b + k * b_row))[j], sums[i][j]);          \
            }                                                                                   \
        UNROLLED for (int i = 0; i < rows; i++)                                                 \
            UNROLLED for (int j = 0; j < count; j++)((V *)(to + i * to_row))[j] = sums[i][j];   \
    }

// Covers what columns it can with panels `count` items wide, a column of panels at a time, so that
// their part of b stays in the cache.
#define SWEEP(panel, count, lanes, height)                                                    \
    for (; at.column + (ptrdiff_t)(count) * (lanes) <= step->columns;                         \
         at.column += (ptrdiff_t)(count) * (lanes)) {                                         \
        for (at.row = 0; (height) > 1 && at.row + (height) <= step->rows; at.row += (height)) \
            panel(step, scratch, at, height, count);                                          \
        for (; at.row < step->rows; at.row++)                                                 \
            panel(step, scratch, at, 1, count);                                               \
    }

#define DEFINE_PRODUCT(T, multiply_add, height)                                \
    DEFINE_PANEL(vector_panel_##T, T, T##_vector, multiply_add)                \
    DEFINE_PANEL(scalar_panel_##T, T, T, PLAIN_MULTIPLY_ADD)                   \
    TARGET static const void *run_product_##T(const void *code, char *scratch) \
    {                                                                          \
        const struct product_step *step = code;                                \
        int lanes = VECTOR_BYTES / sizeof(T);                                  \
        for (struct corner at = {0}; at.batch < step->batches; at.batch++) {   \
            at.column = 0;                                                     \
            SWEEP(vector_panel_##T, PANEL_VECTORS, lanes, height)              \
            if (PANEL_VECTORS > 2 && (height) > 1)                             \
                SWEEP(vector_panel_##T, 2, lanes, height)                      \
            SWEEP(vector_panel_##T, 1, lanes, height)                          \
            SWEEP(scalar_panel_##T, 1, 1, height)                              \
        }                                                                      \
        return step + 1;                                                       \
    }

DEFINE_PRODUCT(f32, MULTIPLY_ADD, PANEL_ROWS)
DEFINE_PRODUCT(f64, PLAIN_MULTIPLY_ADD, 1)
DEFINE_PRODUCT(u32, PLAIN_MULTIPLY_ADD, 1)

ALWAYS_INLINE f32 lane_as_f32(const void *lanes, ptrdiff_t lane, tg_dtype dtype)
{
    if (dtype == TG_F32)
        return ((const f32 *)lanes)[lane];
    u32 bits = ((const u16 *)lanes)[lane];
    return f32_from_bits(dtype == TG_F16 ? f16_to_f32_bits(bits) : bits << 16);
}

TARGET ALWAYS_INLINE f32_vector vector_as_f32(const void *lanes, ptrdiff_t first, tg_dtype dtype)
{
    if (dtype == TG_F32)
        return *(const f32_vector *)((const f32 *)lanes + first);
#ifdef LOAD_F16
    const u16 *halves = (const u16 *)lanes + first;
    return dtype == TG_F16 ? LOAD_F16(halves) : LOAD_BF16(halves);
#else
    f32 widened[VECTOR_LANES];
    for (int lane = 0; lane < VECTOR_LANES; lane++)
        widened[lane] = lane_as_f32(lanes, first + lane, dtype);
    return *(const f32_vector *)widened;
#endif
}

// Computes `count` results of one row, each with its vectors along the depth.
TARGET ALWAYS_INLINE void dot_panel(const struct product_step *step, char *scratch,
                                    struct corner at, int count, tg_dtype dtype)
{
    const f32 *a = element_at(scratch, &step->a, 4, at.batch, at.row, 0);
    const void *b = element_at(scratch, &step->b, dtype == TG_F32 ? 4 : 2, at.batch, 0, at.column);
    ptrdiff_t b_column = step->b.column_stride, whole = step->depth & -VECTOR_LANES;
    if (step->b_loan.address) {
        b_column = LANE_AT(i64, scratch + step->b_loan.stride);
        b = pointer_to(LANE_AT(u64, scratch + step->b_loan.address) +
                       (u64)at.column * (u64)b_column * (dtype == TG_F32 ? 4 : 2));
    }
    f32_vector sums[DOT_COLUMNS] = {0};
    for (ptrdiff_t k = 0; k < whole; k += VECTOR_LANES) {
        f32_vector factor = *(const f32_vector *)(a + k);
        UNROLLED
        for (int j = 0; j < count; j++)
            sums[j] = MULTIPLY_ADD(factor, vector_as_f32(b, j * b_column + k, dtype), sums[j]);
    }
    UNROLLED
    for (int j = 0; j < count; j++) {
        f32 dot = sum_of_lanes(sums[j]);
        for (ptrdiff_t k = whole; k < step->depth; k++)
            dot += a[k] * lane_as_f32(b, j * b_column + k, dtype);
        const f32 *sum = element_at(scratch, &step->sum, 4, at.batch, at.row, at.column + j);
        *(f32 *)element_at(scratch, &step->to, 4, at.batch, at.row, at.column + j) = *sum + dot;
    }
}

TARGET ALWAYS_INLINE void dot_products(const struct product_step *step, char *scratch,
                                       tg_dtype dtype)
{
    for (struct corner at = {0}; at.batch < step->batches; at.batch++) {
        for (at.column = 0; at.column + DOT_COLUMNS <= step->columns; at.column += DOT_COLUMNS)
            for (at.row = 0; at.row < step->rows; at.row++)
                dot_panel(step, scratch, at, DOT_COLUMNS, dtype);
        for (; at.column < step->columns; at.column++)
            for (at.row = 0; at.row < step->rows; at.row++)
                dot_panel(step, scratch, at, 1, dtype);
    }
}

TARGET static const void *run_dot_products(const void *code, char *scratch)
{
    const struct product_step *step = code;
    if (step->b_dtype == TG_F16)
        dot_products(step, scratch, TG_F16);
    else if (step->b_dtype == TG_BF16)
        dot_products(step, scratch, TG_BF16);
    else
        dot_products(step, scratch, TG_F32);
    return step + 1;
}
