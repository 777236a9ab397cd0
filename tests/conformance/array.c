// Lays tensors out between guard zones, and watches those.
#include "array.h"

#include <inttypes.h>
#include <string.h>

enum { GUARD = 1024 }; // elements on each side

void require_ok(struct arena *arena, tg_status status)
{
    if (status != TG_OK)
        arena_unwind(arena, status);
}

bool shape_next(const tg_shape *shape, int first, int64_t *index)
{
    for (int axis = shape->rank - 1; axis >= first; axis--) {
        if (++index[axis] < shape->extents[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

bool shape_is_empty(const tg_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] == 0)
            return true;
    return false;
}

static size_t mirror_size(const struct array *array)
{
    return (size_t)array->count * (size_t)tg_dtype_bits(array->dtype) / 8;
}

static uint64_t get_bits(const uint8_t *bytes, tg_dtype dtype, int64_t place)
{
    int size = tg_dtype_bits(dtype) / 8;
    uint64_t bits = 0;
    if (size == 0)
        return bytes[place / 2] >> place % 2 * 4 & 15;
    memcpy(&bits, bytes + place * size, (size_t)size);
    return bits;
}

static void set_bits(uint8_t *bytes, tg_dtype dtype, int64_t place, uint64_t bits)
{
    int size = tg_dtype_bits(dtype) / 8;
    if (size == 0)
        bytes[place / 2] = (bytes[place / 2] & (place % 2 ? 0x0F : 0xF0)) | bits << place % 2 * 4;
    else
        memcpy(bytes + place * size, &bits, (size_t)size);
}

// Where an element lies in the mirror.
static int64_t place_of(const struct array *array, const int64_t *index)
{
    int64_t place = GUARD + array->offset - array->first;
    for (int axis = 0; axis < array->shape.rank; axis++) {
        if (index[axis] < (axis ? 0 : array->watched) || index[axis] >= array->shape.extents[axis])
            arena_fail(array->arena, TG_INVALID, "the script's index %" PRId64 " is outside %s",
                       index[axis], array->name);
        place += index[axis] * array->strides[axis];
    }
    return place;
}

void array_allocate(struct array *array, int salt)
{
    int64_t end = GUARD + array->offset + 1 + GUARD;
    for (int axis = 0; axis < array->shape.rank; axis++)
        if (array->shape.extents[axis] > 0 && array->strides[axis] > 0)
            end += (array->shape.extents[axis] - 1) * array->strides[axis];
    array->first = array->watched * array->strides[0];
    array->count = end + end % 2 - array->first;
    if (!array->dtype) {
        array->table = ARENA_NEW(array->arena, struct number, (size_t)array->count);
        return;
    }
    array->bytes[BEFORE] = ARENA_NEW(array->arena, uint8_t, mirror_size(array));
    array->bytes[AFTER] = ARENA_NEW(array->arena, uint8_t, mirror_size(array));
    uint64_t poison = number_poison(array->dtype, salt);
    for (int64_t place = 0; place < array->count; place++)
        set_bits(array->bytes[AFTER], array->dtype, place, poison);
}

void array_set(struct array *array, const int64_t *index, struct number value)
{
    if (array->table)
        array->table[place_of(array, index)] = value;
    else
        set_bits(array->bytes[AFTER], array->dtype, place_of(array, index),
                 number_encode(array->dtype, value));
}

struct number array_get(const struct array *array, enum moment moment, const int64_t *index)
{
    int64_t place = place_of(array, index);
    if (array->table)
        return array->table[place];
    return number_decode(array->dtype, get_bits(array->bytes[moment], array->dtype, place));
}

void array_upload(struct array *array)
{
    if (array->table)
        return;
    int64_t end = array->first + array->count;
    memcpy(array->bytes[BEFORE], array->bytes[AFTER], mirror_size(array));
    array->storage = tg_empty(array->dtype, TG_SHAPE(end / GUARD + 1, GUARD)); // may pass 2^31
    array->mirrored =
        tg_strided(array->storage, array->first, TG_SHAPE(array->count), (int64_t[]){1});
    array->view = tg_strided(array->storage, GUARD + array->offset, array->shape, array->strides);
    array->is_on_device = true;
    require_ok(array->arena, tg_check(array->view));
    require_ok(array->arena,
               tg_sync(tg_write(array->mirrored, array->bytes[AFTER], mirror_size(array))));
}

void array_release(struct array *array)
{
    if (!array->is_on_device)
        return;
    tg_release(array->view);
    tg_release(array->mirrored);
    tg_release(array->storage);
}

void array_download(struct array *array)
{
    if (array->table)
        return;
    size_t size = mirror_size(array);
    memcpy(array->bytes[BEFORE], array->bytes[AFTER], size);
    require_ok(array->arena, tg_sync(tg_read(array->mirrored, array->bytes[AFTER], size)));

    uint8_t *allowed = arena_copy(array->arena, array->bytes[BEFORE], size, 1);
    int64_t index[TG_MAX_RANK] = {array->watched};
    for (bool more = array->may_change && !shape_is_empty(&array->shape); more;
         more = shape_next(&array->shape, 0, index)) {
        int64_t place = place_of(array, index);
        set_bits(allowed, array->dtype, place, get_bits(array->bytes[AFTER], array->dtype, place));
    }
    for (int64_t place = 0; place < array->count; place++)
        if (get_bits(allowed, array->dtype, place) !=
            get_bits(array->bytes[AFTER], array->dtype, place))
            arena_fail(array->arena, TG_CHECK_FAILED, "a stray write at %s + %" PRId64, array->name,
                       array->first + place - GUARD - array->offset);
}
