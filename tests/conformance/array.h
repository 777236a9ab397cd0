// A script's tensors, each between two guard zones and mirrored on the host; and its `let` tables.
// Everything here but array_release runs inside arena_try.
#ifndef TEGULA_CONFORMANCE_ARRAY_H
#define TEGULA_CONFORMANCE_ARRAY_H

#include "base/arena.h"
#include "number.h"

#include <tegula/tegula.h>

enum moment { BEFORE, AFTER }; // the latest run

struct array {
    struct arena *arena;
    struct array *next;
    const char *name;
    tg_dtype dtype; // 0 for a table
    tg_shape shape;
    int64_t strides[TG_MAX_RANK];
    int64_t offset;  // in elements, from an aligned address
    int64_t watched; // the first index on axis 0 that the host mirrors
    bool may_change; // in the run that is under way

    struct number *table;
    int64_t first, count; // the elements of the storage that are mirrored
    uint8_t *bytes[2];    // for each moment
    bool is_on_device;
    tg_tensor storage, mirrored, view;
};

// Unwinds with the library's message unless the status is TG_OK.
void require_ok(struct arena *arena, tg_status status);

// Steps `index` over the axes from `first` on, in row-major order. False after the last element.
bool shape_next(const tg_shape *shape, int first, int64_t *index);
bool shape_is_empty(const tg_shape *shape);

void array_allocate(struct array *array, int salt); // all poison
void array_set(struct array *array, const int64_t *index, struct number value);
void array_upload(struct array *array);
void array_release(struct array *array);

struct number array_get(const struct array *array, enum moment moment, const int64_t *index);

// Reads the device's copy, and fails if the run changed what it should not have.
void array_download(struct array *array);

#endif
