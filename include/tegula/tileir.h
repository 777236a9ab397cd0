// Builds a kernel in NVIDIA's Tile IR, op by op, and gives its bytecode or its cubin. This is the
// library tegula_tileir, which needs no other part of Tegula. Nothing built here is checked for
// memory safety, and it is the assembler that checks types.
//
// Types, values and places are positive numbers that belong to their builder. A failure sticks:
// from then on every call gives 0 or does nothing, so it is enough to check the last one.
// One thread at a time may use a builder. It copies what it is given.
#ifndef TEGULA_TILEIR_H
#define TEGULA_TILEIR_H

#include <tegula/base.h>

#ifndef TG_TILEIR_API
#define TG_TILEIR_API TG_API
#endif

typedef struct tg_tileir tg_tileir;

typedef struct tg_tileir_options {
    const char *name; // of the entry
    int architecture; // such as 90
    int version;      // of the bytecode: 1302 to 1305. 0 is 1302, which every later tileiras reads
    const char *file; // optional: the source that the kernel comes from, and its place there
    int line, column;
    int num_cta_in_cga, num_worker_warps_per_cta, occupancy; // hints; 0 leaves one unset
    uint64_t spare[4];
} tg_tileir_options;

// NULL if memory ran out, which the other functions take as a builder that has failed.
TG_TILEIR_API tg_tileir *tg_tileir_create(const tg_tileir_options *options);
TG_TILEIR_API void tg_tileir_destroy(tg_tileir *builder);

// The message of its failure, or "".
TG_TILEIR_API const char *tg_tileir_error(const tg_tileir *builder);

// Types. Integers have no sign: the ops that care take one.
TG_TILEIR_API int tg_tileir_token(tg_tileir *builder);
TG_TILEIR_API int tg_tileir_tile(tg_tileir *builder, tg_dtype dtype, tg_shape shape);
TG_TILEIR_API int tg_tileir_pointers(tg_tileir *builder, tg_dtype dtype, tg_shape shape);

#define TG_TILEIR_DYNAMIC INT64_MIN // an extent or a stride that make_tensor_view takes as a value
TG_TILEIR_API int tg_tileir_tensor_view(tg_tileir *builder, tg_dtype dtype, tg_shape shape,
                                        const int64_t *strides);

// A partition view if `steps` is NULL, and else a strided view. `padding` is NULL, "zero",
// "neg_zero", "nan", "pos_inf" or "neg_inf".
TG_TILEIR_API int tg_tileir_tiled_view(tg_tileir *builder, int tensor_view, tg_shape tile,
                                       const int64_t *steps, const char *padding);

// Adds a parameter to the entry, before its first op, and gives its value.
TG_TILEIR_API int tg_tileir_parameter(tg_tileir *builder, int type);

// An op's result types, operands or attribute; the manual's tileir-builder.md lists them. A field
// with no name is passed over.
typedef struct tg_tileir_field {
    const char *name;
    const char *text; // of a word or a string; or else NULL, and it has numbers
    const int64_t *numbers;
    int count;
} tg_tileir_field;

// Appends an op, named as in NVIDIA's manual. It gives the first result, and the others follow it.
TG_TILEIR_API int tg_tileir_op(tg_tileir *builder, const char *name, const tg_tileir_field *fields,
                               int count);

// Each region of the latest op is entered, written and left in turn; after the last, the op's
// results can be used. Entering gives the first of the region's arguments.
TG_TILEIR_API int tg_tileir_enter(tg_tileir *builder, const int64_t *argument_types, int count);
TG_TILEIR_API void tg_tileir_leave(tg_tileir *builder);

// Gives the ops that follow a place in the source, and returns it. `caller` is the place where this
// code was inlined, or 0.
TG_TILEIR_API int tg_tileir_locate(tg_tileir *builder, const char *file, int line, int column,
                                   int caller);

// The bytes last as long as the builder. The cubin is made by tileiras; launch its entry with
// blocks of one thread and no dynamic shared memory.
TG_TILEIR_API tg_status tg_tileir_bytecode(tg_tileir *builder, const void **bytes, size_t *size);
TG_TILEIR_API tg_status tg_tileir_cubin(tg_tileir *builder, const void **bytes, size_t *size);

// TG_TILEIR_OP(b, "shri", TG_TILEIR_NUMBERS("results", type), TG_TILEIR_NUMBERS("operands", x, y),
//              TG_TILEIR_TEXT("signedness", "signed"))
#ifndef __cplusplus
#define TG_TILEIR_OP(builder, name, ...)                              \
    tg_tileir_op((builder), (name), (tg_tileir_field[]){__VA_ARGS__}, \
                 (int)(sizeof((tg_tileir_field[]){__VA_ARGS__}) / sizeof(tg_tileir_field)))
#define TG_TILEIR_NUMBERS(name, ...)                           \
    ((tg_tileir_field){(name), NULL, (int64_t[]){__VA_ARGS__}, \
                       (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))})
#define TG_TILEIR_TEXT(name, text) ((tg_tileir_field){(name), (text), NULL, 0})
#endif

#endif
