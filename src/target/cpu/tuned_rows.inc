// The rows of vector.inc that compilers vectorise poorly: conversions of f16, and those that mix
// bools with elements of 32 bits.

TARGET ALWAYS_INLINE u32_vector nan_mask(f32_vector values)
{
    return (u32_vector)(values != values); // NOLINT(misc-redundant-expression)
}

// The instructions keep a NaN's payload, which dtype_convert does not. A lone operand is dense.
TARGET static void row_F16_TO_F32(void *to, const void *a, const void *b, const void *c,
                                  int32_t count, unsigned moving)
{
    (void)b, (void)c, (void)moving;
    for (int32_t element = 0; element < count; element += VECTOR_LANES) {
        f32_vector values = LOAD_F16((const u16 *)a + element);
        ELEMENT_AT(u32_vector, (u32 *)to + element) =
            (u32_vector)values & ~(nan_mask(values) >> 10);
    }
}

TARGET static void row_F32_TO_F16(void *to, const void *a, const void *b, const void *c,
                                  int32_t count, unsigned moving)
{
    (void)b, (void)c, (void)moving;
    for (int32_t element = 0; element < count; element += VECTOR_LANES) {
        f32_vector values = *(const f32_vector *)((const f32 *)a + element);
        u32_vector nans = nan_mask(values);
        STORE_F16((u16 *)to + element, (f32_vector)(((u32_vector)values & ~nans) | nans >> 1));
    }
}

// Where operand k has the vector that starts at `element`.
#define VECTOR_AT(type, elements, k) ((const type *)(elements) + (moving >> (k)&1 ? element : 0))

#define DEFINE_TEST_ROW(name, T, operator)                                                     \
    TARGET static void row_##name##_##T(void *to, const void *a, const void *b, const void *c, \
                                        int32_t count, unsigned moving)                        \
    {                                                                                          \
        (void)c;                                                                               \
        for (int32_t element = 0; element < count; element += VECTOR_LANES) {                  \
            T##_vector left = *(const T##_vector *)VECTOR_AT(T, a, 0);                         \
            T##_vector right = *(const T##_vector *)VECTOR_AT(T, b, 1);                        \
            STORE_BOOLS((u8 *)to + element, (u32_vector)(left operator right));                \
        }                                                                                      \
    }

DEFINE_TEST_ROW(EQ, u32, ==)
DEFINE_TEST_ROW(NE, u32, !=)
DEFINE_TEST_ROW(LT, u32, <)
DEFINE_TEST_ROW(LE, u32, <=)
DEFINE_TEST_ROW(LT, i32, <)
DEFINE_TEST_ROW(LE, i32, <=)
DEFINE_TEST_ROW(EQ, f32, ==)
DEFINE_TEST_ROW(NE, f32, !=)
DEFINE_TEST_ROW(LT, f32, <)
DEFINE_TEST_ROW(LE, f32, <=)

TARGET static void row_SELECT_u32(void *to, const void *a, const void *b, const void *c,
                                  int32_t count, unsigned moving)
{
    for (int32_t element = 0; element < count; element += VECTOR_LANES) {
        u32_vector mask = (u32_vector)LOAD_BOOLS(VECTOR_AT(u8, a, 0));
        u32_vector if_true = *(const u32_vector *)VECTOR_AT(u32, b, 1);
        u32_vector if_false = *(const u32_vector *)VECTOR_AT(u32, c, 2);
        ELEMENT_AT(u32_vector, (u32 *)to + element) = (if_true & mask) | (if_false & ~mask);
    }
}
