// What the parts of the Tile IR builder share. Each public function begins with BEGIN, and a
// failure anywhere below it unwinds to there. So none of them may call another.
#ifndef TEGULA_TARGET_TILEIR_BUILDER_BUILDER_H
#define TEGULA_TARGET_TILEIR_BUILDER_BUILDER_H

#include "base/dtype.h"
#include "base/table.h"
#include "target/tileir/builder/tileiras.h"

#include <tegula/tileir.h>

// Runs of bytes, numbered from 0 in the order of their first use.
struct pool {
    struct table numbers;
    struct buffer contents;
    int count;
    size_t *offsets;
};

// The ops of one region.
struct block {
    struct block *outer;
    bool is_open;
    struct buffer code;
    int op_count;
    int next_number; // a region's values are numbered on from those around it, and then forgotten
    int regions_due; // of its latest op
    int first_result, result_count; // and that op's values
};

struct value_entry {
    const struct block *block; // NULL until its op's regions are written
    int number;                // in the bytecode
};

struct type_entry {
    enum { INNER_TYPE, TILE_TYPE, TENSOR_VIEW_TYPE, OTHER_TYPE } kind; // callers see no inner one
    tg_dtype dtype;
    int rank;
    int64_t elements;
};

struct tg_tileir {
    struct arena arena;
    jmp_buf escape;
    tg_status status;
    char message[STATUS_MESSAGE_SIZE];
    tg_tileir_options options; // without its strings

    struct pool strings, types, constants, debug;
    struct buffer entry; // the next entry of a pool, while it is built
    int type_count, value_count, parameter_count;
    struct type_entry *type_entries; // a caller's type or value is one more than its place in these
    struct value_entry *values;
    int64_t *parameter_types;
    struct block *block;     // the innermost open one
    struct buffer assembled; // outside the arena, until it is copied there

    struct buffer lines;    // the debug entry of the function, then of each op
    struct buffer is_place; // a byte for each debug entry
    int name, unit, subprogram;
    int place; // the debug entry that new ops get
};

#define BEGIN(b, failed)               \
    do {                               \
        if (!(b) || (b)->status)       \
            return failed;             \
        if (setjmp((b)->escape)) {     \
            builder_keep_failure((b)); \
            return failed;             \
        }                              \
    } while (0)

#define REFUSE(b, ...) arena_fail(&(b)->arena, TG_INVALID, __VA_ARGS__)

enum attribute_tag {
    ATTRIBUTE_INTEGER = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_BOOL = 3,
    ATTRIBUTE_ARRAY = 6,
    ATTRIBUTE_DIV_BY = 8,
    ATTRIBUTE_DICTIONARY = 10,
    ATTRIBUTE_HINTS = 11,
    ATTRIBUTE_BOUNDED = 12,
};

// builder.c: values and regions.
void builder_keep_failure(tg_tileir *b);
int builder_value_number(tg_tileir *b, int64_t value); // fails unless it is visible here
int builder_end_op(tg_tileir *b, int result_count, int region_count); // gives its first result

// encoding.c

// Appends each number as a varint.
#define PUT(buffer, ...)                                                      \
    put_varints((buffer), sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
                (int64_t[]){__VA_ARGS__})
void put_varints(struct buffer *buffer, size_t count, const int64_t *numbers);
void put_signed(struct buffer *buffer, int64_t number);
void put_fixed(struct buffer *buffer, uint64_t number, int size);
void put_array(struct buffer *buffer, int count, const int64_t *numbers, int size); // counted
void put_buffer(struct buffer *buffer, const struct buffer *contents);

int builder_intern(tg_tileir *b, struct pool *pool); // the builder's `entry`, which this empties
int builder_string(tg_tileir *b, const char *text);

// The place of `word` among `words`, which spaces separate. `what` is for the message.
int builder_word(tg_tileir *b, const char *what, const char *words, const char *word);

struct named_hint {
    const char *name; // NULL leaves it out
    int64_t value;
    bool is_bool;
};
void put_hints(tg_tileir *b, struct buffer *buffer, int count, const struct named_hint *hints);

// types.c
struct type_entry builder_type(tg_tileir *b, int64_t type); // fails if there is none
void put_types(tg_tileir *b, struct buffer *buffer, int count, const int64_t *types);
int builder_element_type(tg_tileir *b, tg_dtype dtype); // these two give numbers in the pool
int builder_function_type(tg_tileir *b);

// lines.c
void builder_begin_lines(tg_tileir *b, const char *file, int line, int column);

#endif
