// The container of Tile IR bytecode, in the layouts of 13.2 to 13.5.
//
// A file is a header and five sections: functions, constants, debug entries, types and strings.
#include "target/tileir/bytecode.h"

#include <string.h>

enum {
    SECTION_END,
    SECTION_STRINGS,
    SECTION_FUNCTIONS,
    SECTION_DEBUG,
    SECTION_CONSTANTS,
    SECTION_TYPES
};
enum { SECTION_IS_ALIGNED = 0x80, FILLER = 0xcb };
enum { FUNCTION_IS_ENTRY = 2, FUNCTION_HAS_HINTS = 4 };
enum { DEBUG_UNIT = 1, DEBUG_FILE = 2, DEBUG_LINE = 4, DEBUG_SUBPROGRAM = 5, DEBUG_CALL = 6 };

enum {
    TYPE_POINTER = 12,
    TYPE_TILE = 13,
    TYPE_TENSOR_VIEW = 14,
    TYPE_PARTITION_VIEW = 15,
    TYPE_FUNCTION = 16,
    TYPE_TOKEN = 17,
    TYPE_STRIDED_VIEW = 21,
};

// Integers have no sign; the ops that care take one.
static const uint8_t element_tags[DTYPE_COUNT] = {
    [TG_BOOL] = 0,    [TG_I8] = 1,      [TG_U8] = 1,      [TG_I16] = 2, [TG_U16] = 2,
    [TG_I32] = 3,     [TG_U32] = 3,     [TG_I64] = 4,     [TG_U64] = 4, [TG_F16] = 5,
    [TG_BF16] = 6,    [TG_F32] = 7,     [TG_TF32] = 8,    [TG_F64] = 9, [TG_F8E4M3] = 10,
    [TG_F8E5M2] = 11, [TG_F8E8M0] = 18, [TG_F4E2M1] = 19, [TG_I4] = 22,
};

static void put_varint(struct buffer *buffer, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_byte(buffer, (uint8_t)(number | 0x80));
    buffer_byte(buffer, (uint8_t)number);
}

void put_varints(struct buffer *buffer, size_t count, const int64_t *numbers)
{
    for (size_t i = 0; i < count; i++)
        put_varint(buffer, (uint64_t)numbers[i]);
}

void put_signed(struct buffer *buffer, int64_t number)
{
    uint64_t doubled = (uint64_t)number << 1;
    put_varint(buffer, number < 0 ? ~doubled : doubled);
}

void put_list(struct buffer *buffer, int count, const int *numbers)
{
    PUT(buffer, count);
    for (int i = 0; i < count; i++)
        PUT(buffer, numbers[i]);
}

static void put_fixed(struct buffer *buffer, uint64_t number, int size)
{
    for (int i = 0; i < size; i++)
        buffer_byte(buffer, (uint8_t)(number >> 8 * i));
}

void put_int32_array(struct buffer *buffer, int count, const int32_t *numbers)
{
    PUT(buffer, count);
    for (int i = 0; i < count; i++)
        put_fixed(buffer, (uint64_t)numbers[i], 4);
}

static void put_int64_array(struct buffer *buffer, int count, const int64_t *numbers)
{
    PUT(buffer, count);
    for (int i = 0; i < count; i++)
        put_fixed(buffer, (uint64_t)numbers[i], 8);
}

static void put_buffer(struct buffer *buffer, const struct buffer *contents)
{
    buffer_append(buffer, buffer_text(contents), contents->size);
}

static void align(struct buffer *buffer, int alignment)
{
    for (size_t left = -buffer->size % (size_t)alignment; left > 0; left--)
        buffer_byte(buffer, FILLER);
}

static struct buffer new_buffer(const struct bytecode *b)
{
    return (struct buffer){.arena = b->arena};
}

static int intern_bytes(struct bytecode *b, struct pool *pool, const char *bytes, size_t size)
{
    void **number = table_slot(b->arena, &pool->numbers, bytes, size);
    if (!*number) {
        *number = arena_copy(b->arena, &pool->count, 1, sizeof pool->count);
        ARENA_PUSH(b->arena, pool->offsets, pool->count, pool->contents.size);
        pool->contents.arena = b->arena;
        buffer_append(&pool->contents, bytes, size);
    }
    return *(int *)*number;
}

// Entries are built in one scratch buffer, which this empties.
static int intern(struct bytecode *b, struct pool *pool)
{
    int number = intern_bytes(b, pool, b->entry.bytes, b->entry.size);
    b->entry.size = 0;
    return number;
}

int bytecode_string(struct bytecode *b, const char *text)
{
    return intern_bytes(b, &b->strings, text, strlen(text));
}

// Types.

static int type_element(struct bytecode *b, tg_dtype dtype)
{
    PUT(&b->entry, element_tags[dtype]);
    return intern(b, &b->types);
}

int type_token(struct bytecode *b)
{
    PUT(&b->entry, TYPE_TOKEN);
    return intern(b, &b->types);
}

static int type_tile_of(struct bytecode *b, int element, struct ir_type shape)
{
    PUT(&b->entry, TYPE_TILE, element, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        put_fixed(&b->entry, (uint64_t)shape.shape[axis], 8);
    return intern(b, &b->types);
}

int type_tile(struct bytecode *b, struct ir_type type)
{
    return type_tile_of(b, type_element(b, type.dtype), type);
}

// The start of a pointer's or a tensor view's entry.
static void begin_memory_type(struct bytecode *b, int tag, tg_dtype dtype)
{
    int element = type_element(b, dtype);
    PUT(&b->entry, tag);
    if (b->version >= FORMAT_13_4)
        PUT(&b->entry, 0); // no pointer attribute
    PUT(&b->entry, element);
}

int type_pointers(struct bytecode *b, struct ir_type type)
{
    begin_memory_type(b, TYPE_POINTER, type.dtype);
    return type_tile_of(b, intern(b, &b->types), type);
}

int type_tensor_view(struct bytecode *b, tg_dtype dtype, int rank, const int64_t *extents,
                     const int64_t *strides)
{
    begin_memory_type(b, TYPE_TENSOR_VIEW, dtype);
    put_int64_array(&b->entry, rank, extents);
    put_int64_array(&b->entry, rank, strides);
    return intern(b, &b->types);
}

int type_tiled_view(struct bytecode *b, int tensor_view, struct ir_type tile, const int32_t *steps,
                    enum tile_padding padding)
{
    static const int32_t same_axes[TG_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    bool is_padded = padding != TILE_PAD_NONE;
    PUT(&b->entry, steps ? TYPE_STRIDED_VIEW : TYPE_PARTITION_VIEW);
    if (b->version >= FORMAT_13_3)
        PUT(&b->entry, is_padded);
    put_int32_array(&b->entry, tile.rank, tile.shape);
    if (steps)
        put_int32_array(&b->entry, tile.rank, steps);
    PUT(&b->entry, tensor_view);
    put_int32_array(&b->entry, tile.rank, same_axes);
    if (b->version < FORMAT_13_3)
        PUT(&b->entry, is_padded);
    if (is_padded)
        PUT(&b->entry, padding);
    return intern(b, &b->types);
}

// Constants and attributes.

int bytecode_splat(struct bytecode *b, tg_dtype dtype, uint64_t bits)
{
    int size = dtype_size(dtype);
    if (dtype == TG_BOOL && bits)
        bits = 0xff;
    if (dtype == TG_TF32) { // only its 19 bits are written
        bits >>= 13;
        size = 3;
    }
    PUT(&b->entry, size);
    put_fixed(&b->entry, bits, size);
    return intern(b, &b->constants);
}

void bytecode_put_scalar(struct bytecode *b, tg_dtype dtype, uint64_t bits)
{
    if (dtype_is_float(dtype)) {
        PUT(&b->block.code, TILE_ATTRIBUTE_FLOAT, type_element(b, dtype));
        put_signed(&b->block.code, (int64_t)bits);
    } else {
        PUT(&b->block.code, TILE_ATTRIBUTE_INTEGER, type_element(b, dtype), (int64_t)bits);
    }
}

void bytecode_put_hints(struct bytecode *b, struct buffer *buffer, int architecture, int count,
                        const struct bytecode_hint *hints)
{
    int given = 0;
    for (int i = 0; i < count; i++)
        given += hints[i].value != 0;
    int key = bytecode_string(b, arena_format(b->arena, "sm_%d", architecture));
    PUT(buffer, 1, key, TILE_ATTRIBUTE_DICTIONARY, given);
    for (int i = 0; i < count; i++) {
        if (hints[i].value == 0)
            continue;
        PUT(buffer, bytecode_string(b, hints[i].name));
        if (hints[i].forbids)
            PUT(buffer, TILE_ATTRIBUTE_BOOL, false);
        else
            PUT(buffer, TILE_ATTRIBUTE_INTEGER, type_element(b, TG_I32), hints[i].value);
    }
}

// Line information. Debug entries are numbered from 1.

#define DEBUG_ENTRY(b, ...) (PUT(&(b)->entry, __VA_ARGS__), intern((b), &(b)->debug) + 1)

// The assembler copies a file's name into PTX unquoted, and fails on what PTX cannot hold.
static int debug_file_name(struct bytecode *b, const struct source *source)
{
    char *name = arena_string(b->arena, source->name, strlen(source->name));
    for (unsigned char *c = (unsigned char *)name; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            *c = '_';
    return bytecode_string(b, name);
}

static int debug_file(struct bytecode *b, const struct source *source)
{
    int name = debug_file_name(b, source);
    return DEBUG_ENTRY(b, DEBUG_FILE, name, bytecode_string(b, "."));
}

static int debug_subprogram(struct bytecode *b, const struct source *source, uint32_t line,
                            int name)
{
    int file = debug_file(b, source);
    PUT(&b->entry, DEBUG_SUBPROGRAM, file, line, name, name, b->unit, line);
    if (b->version >= FORMAT_13_5)
        PUT(&b->entry, 0); // flags
    return intern(b, &b->debug) + 1;
}

static int debug_place(struct bytecode *b, const struct location *location)
{
    const int *known = table_find(&b->places, &location, sizeof(void *));
    if (known)
        return *known;

    // The helpers of one file share a scope.
    int scope = location_caller(location)
                    ? debug_subprogram(b, location->source, 1, bytecode_string(b, "helper"))
                    : b->subprogram;
    int file_name = debug_file_name(b, location->source);
    int place = DEBUG_ENTRY(b, DEBUG_LINE, scope, file_name, location->line, location->column);
    if (location_caller(location)) {
        int caller = debug_place(b, location_caller(location));
        place = DEBUG_ENTRY(b, DEBUG_CALL, place, caller);
    }
    *table_slot(b->arena, &b->places, &location, sizeof(void *)) =
        arena_copy(b->arena, &place, 1, sizeof place);
    return place;
}

void bytecode_locate(struct bytecode *b, const struct location *location)
{
    b->place = debug_place(b, location);
}

// Ops and regions.

static void count_op(struct bytecode *b)
{
    b->block.op_count++;
    put_fixed(&b->lines, (uint64_t)b->place, 8);
}

int bytecode_results(struct bytecode *b, int count)
{
    b->block.next_value += count;
    return b->block.next_value - count;
}

int bytecode_define(struct bytecode *b, int result_count)
{
    count_op(b);
    return bytecode_results(b, result_count);
}

void bytecode_regions(struct bytecode *b, int count)
{
    PUT(&b->block.code, count);
    count_op(b);
}

int bytecode_enter(struct bytecode *b, int count, const int *argument_types, struct block *outer)
{
    PUT(&b->block.code, 1); // a region is one block
    put_list(&b->block.code, count, argument_types);
    *outer = b->block;
    b->block = (struct block){.code = new_buffer(b), .next_value = outer->next_value};
    return bytecode_results(b, count);
}

void bytecode_leave(struct bytecode *b, const struct block *outer)
{
    struct block inner = b->block;
    b->block = *outer;
    PUT(&b->block.code, inner.op_count);
    put_buffer(&b->block.code, &inner.code);
}

void bytecode_terminator(struct bytecode *b, enum tile_opcode opcode, int count, const int *values)
{
    PUT(&b->block.code, opcode, 0);
    put_list(&b->block.code, count, values);
    count_op(b);
}

// The file.

void bytecode_begin(struct bytecode *b, struct arena *arena, int version, const char *name,
                    const struct location *location, int parameter_count)
{
    *b = (struct bytecode){.arena = arena, .version = version};
    b->entry = b->lines = b->block.code = new_buffer(b);
    b->block.next_value = parameter_count;
    b->name = bytecode_string(b, name);
    int file = debug_file(b, location->source);
    b->unit = DEBUG_ENTRY(b, DEBUG_UNIT, file);
    b->subprogram = debug_subprogram(b, location->source, location->line, b->name);
    bytecode_locate(b, location);
    put_fixed(&b->lines, (uint64_t)b->place, 8);
}

static void put_pool(struct buffer *section, const struct pool *pool, int offset_size)
{
    PUT(section, pool->count);
    align(section, offset_size);
    for (int i = 0; i < pool->count; i++)
        put_fixed(section, pool->offsets[i], offset_size);
    put_buffer(section, &pool->contents);
}

// Moves `section` to the end of the file.
static void put_section(struct buffer *file, int tag, int alignment, struct buffer *section)
{
    buffer_byte(file, (uint8_t)(tag | SECTION_IS_ALIGNED));
    PUT(file, (int64_t)section->size, alignment);
    align(file, alignment);
    put_buffer(file, section);
    section->size = 0;
}

static void put_function(struct bytecode *b, int type, const struct buffer *hints,
                         struct buffer *section)
{
    // From 13.5 an entry always has hints, and attributes for its parameters.
    int flags = FUNCTION_IS_ENTRY | (b->version < FORMAT_13_5 ? FUNCTION_HAS_HINTS : 0);
    int debug_position = 1;
    PUT(section, 1, b->name, type, flags, debug_position, TILE_ATTRIBUTE_HINTS);
    put_buffer(section, hints);
    if (b->version >= FORMAT_13_5)
        PUT(section, TILE_ATTRIBUTE_ARRAY, 0);
    PUT(section, (int64_t)b->block.code.size);
    put_buffer(section, &b->block.code);
}

static void put_debug(const struct bytecode *b, struct buffer *section)
{
    PUT(section, 1); // one function, whose lines start at 0
    align(section, 4);
    put_fixed(section, 0, 4);
    PUT(section, (int64_t)b->lines.size / 8);
    align(section, 8);
    put_buffer(section, &b->lines);
    put_pool(section, &b->debug, 4);
}

void bytecode_finish(struct bytecode *b, const int *parameter_types, int parameter_count,
                     const struct buffer *hints, struct buffer *file)
{
    PUT(&b->entry, TYPE_FUNCTION);
    put_list(&b->entry, parameter_count, parameter_types);
    PUT(&b->entry, 0); // no results
    int type = intern(b, &b->types);

    struct buffer whole = new_buffer(b), section = new_buffer(b);
    buffer_append(&whole, "\177TileIR", 8);
    PUT(&whole, b->version / 100, b->version % 100, 0, 0);
    put_function(b, type, hints, &section);
    put_section(&whole, SECTION_FUNCTIONS, 8, &section);
    put_pool(&section, &b->constants, 8);
    put_section(&whole, SECTION_CONSTANTS, 8, &section);
    put_debug(b, &section);
    put_section(&whole, SECTION_DEBUG, 8, &section);
    put_pool(&section, &b->types, 4);
    put_section(&whole, SECTION_TYPES, 4, &section);
    put_pool(&section, &b->strings, 4);
    put_section(&whole, SECTION_STRINGS, 4, &section);
    buffer_byte(&whole, SECTION_END);
    put_buffer(file, &whole);
}
