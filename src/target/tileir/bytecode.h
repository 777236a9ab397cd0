// Writes a Tile IR module of one entry: its tables, its types, its line information and its ops.
//
// Values, types, strings and constants are all numbers. It runs inside arena_try.
#ifndef TEGULA_TARGET_TILEIR_BYTECODE_H
#define TEGULA_TARGET_TILEIR_BYTECODE_H

#include "ir/ir.h"
#include "target/tileir/format.h"

// Runs of bytes, numbered in the order of their first use.
struct pool {
    struct table numbers;
    struct buffer contents;
    int count;
    size_t *offsets;
};

// The ops of one region.
struct block {
    struct buffer code;
    int op_count;
    int next_value; // a region's values are numbered on from those around it, and then forgotten
};

struct bytecode {
    struct arena *arena;
    int version;
    struct pool strings, types, constants, debug;
    struct buffer entry; // the next entry of a pool, while it is built
    struct block block;  // the innermost open one
    struct buffer lines; // the debug entry of the function, then of each op
    struct table places; // from a location to its debug entry
    int name, unit, subprogram;
    int place; // the debug entry that new ops get
};

struct bytecode_hint {
    const char *name;
    int value;    // 0 leaves it out
    bool forbids; // it is a permission, which any other value takes away
};

// An op is its opcode, then its fields. These append fields, each as a varint.
#define PUT(buffer, ...)                                                      \
    put_varints((buffer), sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
                (int64_t[]){__VA_ARGS__})
void put_varints(struct buffer *buffer, size_t count, const int64_t *numbers);
void put_signed(struct buffer *buffer, int64_t number);
void put_list(struct buffer *buffer, int count, const int *numbers); // the count, then each
void put_int32_array(struct buffer *buffer, int count, const int32_t *numbers);

// The entry's parameters are the first values.
void bytecode_begin(struct bytecode *b, struct arena *arena, int version, const char *name,
                    const struct location *location, int parameter_count);
void bytecode_finish(struct bytecode *b, const int *parameter_types, int parameter_count,
                     const struct buffer *hints, struct buffer *file);

// Gives the ops that follow this line, and the calls that led there.
void bytecode_locate(struct bytecode *b, const struct location *location);

// Counts the op that was just written, and gives the first of the values that it defines.
int bytecode_define(struct bytecode *b, int result_count);

// Writes a whole op of one result. The fields must not themselves write ops.
#define WRITE_OP(b, ...) (PUT(&(b)->block.code, __VA_ARGS__), bytecode_define((b), 1))

// An op with regions: its fields, bytecode_regions, each region, then bytecode_results.
void bytecode_regions(struct bytecode *b, int count);
int bytecode_enter(struct bytecode *b, int count, const int *argument_types, struct block *outer);
void bytecode_leave(struct bytecode *b, const struct block *outer);
int bytecode_results(struct bytecode *b, int count);

// A yield, continue, break or return.
void bytecode_terminator(struct bytecode *b, enum tile_opcode opcode, int count, const int *values);

int bytecode_string(struct bytecode *b, const char *text);
int bytecode_splat(struct bytecode *b, tg_dtype dtype, uint64_t bits); // a constant's contents
void bytecode_put_scalar(struct bytecode *b, tg_dtype dtype, uint64_t bits); // as an attribute
void bytecode_put_hints(struct bytecode *b, struct buffer *buffer, int architecture, int count,
                        const struct bytecode_hint *hints);

#define TILE_DYNAMIC INT64_MIN // an extent or stride that is an operand, not part of the type

int type_token(struct bytecode *b);
int type_tile(struct bytecode *b, struct ir_type type);
int type_pointers(struct bytecode *b, struct ir_type type); // a tile of pointers to its elements
int type_tensor_view(struct bytecode *b, tg_dtype dtype, int rank, const int64_t *extents,
                     const int64_t *strides);

// Tiles of `tile`'s shape over a tensor view: `steps` apart, or a partition if that is NULL.
int type_tiled_view(struct bytecode *b, int tensor_view, struct ir_type tile, const int32_t *steps,
                    enum tile_padding padding);

#endif
