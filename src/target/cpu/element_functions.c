// The table of element functions, with their scalar steps and the rows that all processors share.
#include "target/cpu/element_math.h"
#include "target/cpu/loops.h"

#include <pthread.h>

// As f32, every value of f8e4m3, f8e5m2, f8e8m0 and f4e2m1.
static uint32_t small_floats[TG_F4E2M1 - TG_F8E4M3 + 1][256];

static void fill_small_floats(void)
{
    for (tg_dtype dtype = TG_F8E4M3; dtype <= TG_F4E2M1; dtype++)
        for (unsigned bits = 0; bits < 1U << tg_dtype_bits(dtype); bits++)
            small_floats[dtype - TG_F8E4M3][bits] = (uint32_t)dtype_convert(dtype, TG_F32, bits);
}

#define WIDE(name, opcode, types_in, types_out, A, B, R, ...)                       \
    static const void *scalar_##name(const void *code, char *scratch)               \
    {                                                                               \
        const struct scalar_step *step = code;                                      \
        A a = ELEMENT_AT(A, scratch + step->from[0]);                               \
        UNUSED B b = ELEMENT_AT(B, scratch + step->from[1]),                        \
                 c = ELEMENT_AT(B, scratch + step->from[2]);                        \
        R result = (R)(__VA_ARGS__);                                                \
        ELEMENT_AT(u64, scratch + step->to) = element_read(&result, sizeof result); \
        return step + 1;                                                            \
    }
#define TUNED WIDE
#define NARROW WIDE
#define SERIAL WIDE
#include "target/cpu/elementwise.def"

#define WIDE(...)
#define TUNED(...)
#define NARROW(name, opcode, types_in, types_out, ...) DEFINE_BLOCK_ROW(, name, __VA_ARGS__)
#define SERIAL(name, opcode, types_in, types_out, A, B, R, ...)                      \
    static void row_##name(void *to, const void *as, const void *bs, const void *cs, \
                           int32_t count, unsigned moving)                           \
    {                                                                                \
        (void)cs;                                                                    \
        for (int32_t element = 0; element < count; element++) {                      \
            A a = ((const A *)as)[moving & 1 ? element : 0];                         \
            UNUSED B b = ((const B *)bs)[moving & 2 ? element : 0];                  \
            ((R *)to)[element] = (R)(__VA_ARGS__);                                   \
        }                                                                            \
    }
#include "target/cpu/elementwise.def"

static const struct element_function element_functions[ELEMENT_FUNCTION_COUNT] = {
#define WIDE(name, opcode, from, to, ...) {ELEMENTS_##name, opcode, from, to, scalar_##name, NULL},
#define TUNED WIDE
#define NARROW(name, opcode, from, to, ...) \
    {ELEMENTS_##name, opcode, from, to, scalar_##name, row_##name},
#define SERIAL NARROW
#include "target/cpu/elementwise.def"
};

const struct element_function *element_function_find(enum ir_opcode opcode, tg_dtype from,
                                                     tg_dtype to)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_small_floats);
    for (int i = 0; i < ELEMENT_FUNCTION_COUNT; i++) {
        const struct element_function *function = &element_functions[i];
        if (function->opcode == opcode && dtype_in(from, function->from) &&
            dtype_in(to, function->to))
            return function;
    }
    return NULL;
}
