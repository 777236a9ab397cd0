// Tile IR's types.
#include "target/tileir/builder/builder.h"

enum {
    TYPE_POINTER = 12,
    TYPE_TILE = 13,
    TYPE_TENSOR_VIEW = 14,
    TYPE_PARTITION_VIEW = 15,
    TYPE_FUNCTION = 16,
    TYPE_TOKEN = 17,
    TYPE_STRIDED_VIEW = 21,
};

static const uint8_t element_tags[DTYPE_COUNT] = {
    [TG_BOOL] = 0,    [TG_I8] = 1,      [TG_U8] = 1,      [TG_I16] = 2, [TG_U16] = 2,
    [TG_I32] = 3,     [TG_U32] = 3,     [TG_I64] = 4,     [TG_U64] = 4, [TG_F16] = 5,
    [TG_BF16] = 6,    [TG_F32] = 7,     [TG_TF32] = 8,    [TG_F64] = 9, [TG_F8E4M3] = 10,
    [TG_F8E5M2] = 11, [TG_F8E8M0] = 18, [TG_F4E2M1] = 19, [TG_I4] = 22, [TG_U4] = 22,
};

// Gives the number in the pool of the type whose bytes were just written.
static int intern_type(tg_tileir *b, struct type_entry type)
{
    int number = builder_intern(b, &b->types);
    if (number == b->type_count)
        ARENA_PUSH(&b->arena, b->type_entries, b->type_count, type);
    return number;
}

struct type_entry builder_type(tg_tileir *b, int64_t type)
{
    if (type < 1 || type > b->type_count || b->type_entries[type - 1].kind == INNER_TYPE)
        REFUSE(b, "%lld is not a type", (long long)type);
    return b->type_entries[type - 1];
}

void put_types(tg_tileir *b, struct buffer *buffer, int count, const int64_t *types)
{
    for (int i = 0; i < count; i++) {
        builder_type(b, types[i]);
        PUT(buffer, types[i] - 1);
    }
}

int builder_element_type(tg_tileir *b, tg_dtype dtype)
{
    if (!dtype_in(dtype, DTYPES_ALL))
        REFUSE(b, "%d is not an element type", (int)dtype);
    PUT(&b->entry, element_tags[dtype]);
    return intern_type(b, (struct type_entry){.kind = INNER_TYPE});
}

int builder_function_type(tg_tileir *b)
{
    PUT(&b->entry, TYPE_FUNCTION, b->parameter_count);
    put_types(b, &b->entry, b->parameter_count, b->parameter_types);
    PUT(&b->entry, 0); // no results
    return intern_type(b, (struct type_entry){.kind = INNER_TYPE});
}

int tg_tileir_token(tg_tileir *builder)
{
    BEGIN(builder, 0);
    PUT(&builder->entry, TYPE_TOKEN);
    return 1 + intern_type(builder, (struct type_entry){.kind = OTHER_TYPE});
}

static void check_rank(tg_tileir *b, int rank)
{
    if (rank < 0 || rank > TG_MAX_RANK)
        REFUSE(b, "a rank must be from 0 to %d, not %d", TG_MAX_RANK, rank);
}

static int64_t count_elements(tg_tileir *b, const tg_shape *tile)
{
    int64_t count = 1;
    check_rank(b, tile->rank);
    for (int axis = 0; axis < tile->rank; axis++) {
        int64_t extent = tile->extents[axis];
        if (extent < 1 || extent & (extent - 1))
            REFUSE(b, "a tile's extent must be a power of two, not %lld", (long long)extent);
        if (extent > INT32_MAX / count)
            REFUSE(b, "a tile must have fewer than 2^31 elements");
        count *= extent;
    }
    return count;
}

static int tile_of(tg_tileir *b, int element, const tg_shape *shape, struct type_entry type)
{
    type.elements = count_elements(b, shape);
    PUT(&b->entry, TYPE_TILE, element);
    put_array(&b->entry, shape->rank, shape->extents, 8);
    return 1 + intern_type(b, type);
}

int tg_tileir_tile(tg_tileir *builder, tg_dtype dtype, tg_shape shape)
{
    BEGIN(builder, 0);
    return tile_of(builder, builder_element_type(builder, dtype), &shape,
                   (struct type_entry){.kind = TILE_TYPE, .dtype = dtype});
}

// The start of a pointer's or a tensor view's entry.
static void begin_memory_type(tg_tileir *b, int tag, tg_dtype dtype)
{
    int element = builder_element_type(b, dtype);
    PUT(&b->entry, tag);
    if (b->options.version >= FORMAT_13_4)
        PUT(&b->entry, 0); // no pointer attribute
    PUT(&b->entry, element);
}

int tg_tileir_pointers(tg_tileir *builder, tg_dtype dtype, tg_shape shape)
{
    BEGIN(builder, 0);
    begin_memory_type(builder, TYPE_POINTER, dtype);
    int pointer = intern_type(builder, (struct type_entry){.kind = INNER_TYPE});
    return tile_of(builder, pointer, &shape, (struct type_entry){.kind = OTHER_TYPE});
}

int tg_tileir_tensor_view(tg_tileir *builder, tg_dtype dtype, tg_shape shape,
                          const int64_t *strides)
{
    BEGIN(builder, 0);
    check_rank(builder, shape.rank);
    if (shape.rank && !strides)
        REFUSE(builder, "a tensor view needs a stride for each axis");
    begin_memory_type(builder, TYPE_TENSOR_VIEW, dtype);
    put_array(&builder->entry, shape.rank, shape.extents, 8);
    put_array(&builder->entry, shape.rank, strides, 8);
    return 1 + intern_type(builder, (struct type_entry){TENSOR_VIEW_TYPE, .rank = shape.rank});
}

static void check_tiling(tg_tileir *b, int tensor_view, const tg_shape *tile, const int64_t *steps)
{
    struct type_entry view = builder_type(b, tensor_view);
    count_elements(b, tile);
    if (view.kind != TENSOR_VIEW_TYPE || view.rank != tile->rank)
        REFUSE(b, "type %d is not a tensor view of rank %d", tensor_view, tile->rank);
    if (steps && b->options.version < FORMAT_13_3)
        REFUSE(b, "a strided view needs version %d or later", FORMAT_13_3);
    for (int axis = 0; steps && axis < tile->rank; axis++)
        if (steps[axis] < 1 || steps[axis] > INT32_MAX)
            REFUSE(b, "a step must be from 1 to 2^31 - 1, not %lld", (long long)steps[axis]);
}

int tg_tileir_tiled_view(tg_tileir *builder, int tensor_view, tg_shape tile, const int64_t *steps,
                         const char *padding)
{
    static const int64_t same_axes[TG_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    BEGIN(builder, 0);
    check_tiling(builder, tensor_view, &tile, steps);
    struct buffer *entry = &builder->entry;
    PUT(entry, steps ? TYPE_STRIDED_VIEW : TYPE_PARTITION_VIEW);
    if (builder->options.version >= FORMAT_13_3)
        PUT(entry, padding != NULL);
    put_array(entry, tile.rank, tile.extents, 4);
    if (steps)
        put_array(entry, tile.rank, steps, 4);
    PUT(entry, tensor_view - 1);
    put_array(entry, tile.rank, same_axes, 4);
    if (builder->options.version < FORMAT_13_3)
        PUT(entry, padding != NULL);
    if (padding)
        PUT(entry, builder_word(builder, "padding", "zero neg_zero nan pos_inf neg_inf", padding));
    return 1 + intern_type(builder, (struct type_entry){.kind = OTHER_TYPE});
}
