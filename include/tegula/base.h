// What every part of the API shares: statuses, element types and shapes.
//
// A compiled program works with any later library of the same soname, since a struct grows in only
// two ways. One that the caller allocates takes new fields from its `spare` room: start it zeroed,
// as any initialiser does, and zero keeps today's behaviour. One that the library shows to a
// callback grows at its end. The other structs, and the numbers of the enums, never change.
#ifndef TEGULA_BASE_H
#define TEGULA_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TG_API extern "C" __attribute__((visibility("default")))
#else
#define TG_API extern __attribute__((visibility("default")))
#endif

#define TG_VERSION "0.2.0"
#define TG_MAX_RANK 8

// The TG_VERSION of the library that is loaded.
TG_API const char *tg_version(void);

typedef enum tg_status {
    TG_OK = 0,
    TG_INVALID = 1,       // an argument, a file or a launch was refused; nothing was written
    TG_COMPILE_ERROR = 2, // the kernel's source is wrong
    TG_CHECK_FAILED = 3,  // an index check or an assert failed
    TG_OUT_OF_MEMORY = 4, // on the host or the device; the program can go on
    TG_UNAVAILABLE = 5,   // a device, driver or assembler is missing or unusable
    TG_DEVICE_ERROR = 6,  // the driver reported a fault
    TG_IO_ERROR = 7,
    TG_TIMEOUT = 8,
    TG_INTERNAL_ERROR = 9, // a fault in Tegula itself
} tg_status;

// The message of this thread's latest failure. It is valid until the thread's next Tegula call.
TG_API const char *tg_error(void);

// The numbers are also part of stored files.
typedef enum tg_dtype {
    TG_BOOL = 1,
    TG_I8 = 2,
    TG_I16 = 3,
    TG_I32 = 4,
    TG_I64 = 5,
    TG_U8 = 6,
    TG_U16 = 7,
    TG_U32 = 8,
    TG_U64 = 9,
    TG_F16 = 10,
    TG_BF16 = 11,
    TG_F32 = 12,
    TG_F64 = 13,
    TG_TF32 = 14,
    TG_F8E4M3 = 15,
    TG_F8E5M2 = 16,
    TG_F8E8M0 = 17,
    TG_F4E2M1 = 18, // 4-bit types pack two to a byte along the last axis, low half first
    TG_I4 = 19,
    TG_U4 = 20,
} tg_dtype;

// The type's name in the kernel language, such as "f32"; "invalid" for any other number.
TG_API const char *tg_dtype_name(tg_dtype dtype);

// The bits that one element takes in memory; 0 for an invalid type.
TG_API int tg_dtype_bits(tg_dtype dtype);

typedef struct tg_shape {
    int rank;
    int64_t extents[TG_MAX_RANK];
} tg_shape;

// TG_SHAPE(2, 3) is a shape of rank 2; TG_SCALAR is the shape of rank 0.
#ifdef __cplusplus
template <typename... T> inline tg_shape tg_shape_from(T... extents)
{
    return tg_shape{static_cast<int>(sizeof...(T)), {static_cast<int64_t>(extents)...}};
}
#define TG_SHAPE(...) tg_shape_from(__VA_ARGS__)
#define TG_SCALAR (tg_shape{})
#else
#define TG_SHAPE(...) \
    ((tg_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define TG_SCALAR ((tg_shape){0, {0}})
#endif

#endif
