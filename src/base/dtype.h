// The traits of element types, and their exact encodings.
//
// One element's value travels as "bits": its encoding in the low bits of a uint64_t, the rest zero.
#ifndef TEGULA_BASE_DTYPE_H
#define TEGULA_BASE_DTYPE_H

#include <tegula/base.h>

__extension__ typedef __int128 wide; // holds any value of any integer type

#define DTYPE_NONE ((tg_dtype)0)
enum { DTYPE_COUNT = TG_U4 + 1 };

// Sets of types, one bit for each.
#define DTYPE_BIT(dtype) (1U << (dtype))
enum {
    DTYPES_BOOL = DTYPE_BIT(TG_BOOL),
    DTYPES_SIGNED = DTYPE_BIT(TG_I8) | DTYPE_BIT(TG_I16) | DTYPE_BIT(TG_I32) | DTYPE_BIT(TG_I64),
    DTYPES_UNSIGNED = DTYPE_BIT(TG_U8) | DTYPE_BIT(TG_U16) | DTYPE_BIT(TG_U32) | DTYPE_BIT(TG_U64),
    DTYPES_INTEGER = DTYPES_SIGNED | DTYPES_UNSIGNED,
    DTYPES_REAL = DTYPE_BIT(TG_F32) | DTYPE_BIT(TG_F64),
    DTYPES_NUMBER = DTYPES_INTEGER | DTYPES_REAL,
    // Floats that are stored, converted and multiplied as matrices; their arithmetic is f32's.
    DTYPES_NARROW = DTYPE_BIT(TG_F16) | DTYPE_BIT(TG_BF16) | DTYPE_BIT(TG_TF32) |
                    DTYPE_BIT(TG_F8E4M3) | DTYPE_BIT(TG_F8E5M2) | DTYPE_BIT(TG_F8E8M0) |
                    DTYPE_BIT(TG_F4E2M1),
    DTYPES_FLOAT = DTYPES_REAL | DTYPES_NARROW,
    DTYPES_NIBBLE = DTYPE_BIT(TG_I4) | DTYPE_BIT(TG_U4),
    DTYPES_PACKED = DTYPE_BIT(TG_F4E2M1) | DTYPES_NIBBLE,
    DTYPES_ALL = DTYPES_BOOL | DTYPES_NUMBER | DTYPES_NARROW | DTYPES_PACKED,
};

static inline bool dtype_in(tg_dtype dtype, unsigned set)
{
    return (unsigned)dtype < DTYPE_COUNT && (DTYPE_BIT(dtype) & set) != 0;
}

static inline bool dtype_is_float(tg_dtype dtype)
{
    return dtype_in(dtype, DTYPES_FLOAT);
}

static inline bool dtype_is_integer(tg_dtype dtype) // i4 and u4 are; bool is not
{
    return dtype_in(dtype, DTYPES_INTEGER | DTYPES_NIBBLE);
}

static inline bool dtype_is_signed(tg_dtype dtype) // a signed integer
{
    return dtype_in(dtype, DTYPES_SIGNED | DTYPE_BIT(TG_I4));
}

int dtype_size(tg_dtype dtype);                        // in bytes; 1 for the 4-bit types
tg_dtype dtype_named(const char *name, size_t length); // DTYPE_NONE if there is none
tg_dtype dtype_integer(int bits, bool is_signed);      // of 8, 16, 32 or 64 bits

// For integers and bool.
wide dtype_lowest(tg_dtype dtype);
wide dtype_highest(tg_dtype dtype);
wide dtype_integer_value(tg_dtype dtype, uint64_t bits);
uint64_t dtype_wrap(tg_dtype dtype, wide value);

// The value of any type's bits: exact, but for 64-bit integers beyond 2^53.
double dtype_decode(tg_dtype dtype, uint64_t bits);

// The bits of `value` in any type, which defines conversion from floats:
// - Integers truncate and saturate, and NaN gives 0. A bool is `value != 0`.
// - Floats round to nearest, ties to even. The 8- and 4-bit floats saturate, infinities included;
//   in f4e2m1, which has no NaN, NaN gives 6.
// - f8e8m0 keeps the exponent of the magnitude, rounding toward zero, within 2^-127 to 2^127.
uint64_t dtype_encode(tg_dtype dtype, double value);

// Converts as a cast in the kernel language does.
uint64_t dtype_convert(tg_dtype from, tg_dtype to, uint64_t bits);

#endif
