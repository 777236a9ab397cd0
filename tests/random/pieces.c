// The pieces of the outputs: their cuts, the offsets of segments, and who owns each element.
#include "random/generator.h"

enum { MARKS_IN_A_ROW = 1000 };

static bool offsets_ascend(const struct trial *trial, int64_t extent)
{
    const struct layout *tensor = &trial->tensors[TENSOR_OFFSETS];
    wide low = 0;
    for (int i = 0; i < tensor->shape.extents[0]; i++) {
        wide offset = dtype_integer_value(tensor->dtype, trial->offsets[i]);
        if (offset < low || offset > extent)
            return false;
        low = offset;
    }
    return true;
}

// Segments that are empty, of whole pieces and ragged, with rows before and after them at times.
static void draw_ascending(struct generator *g, int count, int extent, int size)
{
    uint64_t *offsets = g->trial->offsets;
    int offset = chance(g, 70) ? 0 : below(g, extent / 2 + 1);
    for (int i = 0; i < count; i++) {
        offsets[i] = (uint64_t)(i > 0 && i == count - 1 && chance(g, 70) ? extent : offset);
        if (chance(g, 80))
            offset += chance(g, 40) ? size * (1 + below(g, 2)) : below(g, 2 * extent / count + 2);
        offset = offset < extent ? offset : extent;
    }
}

static void spoil_offset(struct generator *g, int count, int extent)
{
    tg_dtype dtype = g->trial->tensors[TENSOR_OFFSETS].dtype;
    uint64_t *offset = &g->trial->offsets[below(g, count)];
    const wide values[] = {
        below(g, extent + 1),
        0,
        extent,
        extent + 1 + below(g, 2) * 40,
        -1 - below(g, 2) * 40,
        dtype_lowest(dtype),
        dtype_highest(dtype),
        (wide)*offset + ((wide)1 << 32), // good in its low half
    };
    *offset = dtype_wrap(dtype, PICK(g, values));
}

void choose_segments(struct generator *g)
{
    static const tg_dtype dtypes[] = {TG_I32, TG_I32, TG_I32, TG_U32, TG_I64,
                                      TG_U64, TG_I16, TG_U16, TG_I8,  TG_U8};
    struct trial *trial = g->trial;
    struct layout *offsets = &trial->tensors[TENSOR_OFFSETS];
    struct layout *claims = &trial->tensors[TENSOR_CLAIMS];
    offsets->dtype = claims->dtype = TG_I32;
    offsets->shape = TG_SHAPE(1);
    claims->shape = TG_SHAPE(1, 1);
    trial->segmented_axis = chance(g, 80) ? -1 : !trial->owns_rows && chance(g, 25);
    if (trial->segmented_axis < 0)
        return;
    int extent = (int)trial->tensors[TENSOR_Z].shape.extents[trial->segmented_axis];
    int count = chance(g, 4) ? below(g, 2) : 2 + below(g, MAX_OFFSETS - 1);
    do
        offsets->dtype = PICK(g, dtypes);
    while (dtype_highest(offsets->dtype) < extent);
    offsets->shape = TG_SHAPE(count);
    draw_ascending(g, count, extent, trial->piece[trial->segmented_axis]);
    if (count < 2 || chance(g, 65))
        return;
    do
        spoil_offset(g, count, extent);
    while (offsets_ascend(trial, extent) || chance(g, 40));
    trial->has_bad_offsets = trial->may_fail = true;
    claims->shape = trial->tensors[TENSOR_Z].shape;
}

void write_cuts(struct generator *g)
{
    const struct trial *trial = g->trial;
    for (int axis = 0; axis < 2; axis++) {
        const char *segments = axis == trial->segmented_axis ? " in offsets[g]" : "";
        if (axis == 0 && trial->piece[0] == 1)
            emit(g, NULL, "[m%s]", segments);
        else if (axis == 1 && trial->owns_rows)
            emit(g, NULL, "[:]");
        else
            emit(g, NULL, "[%c : %d%s]", "mn"[axis], trial -> piece[axis], segments);
    }
}

void write_own_mark(struct generator *g)
{
    const struct trial *trial = g->trial;
    int rows = trial->piece[0];
    int columns =
        trial->owns_rows ? (int)trial->tensors[TENSOR_Z].shape.extents[1] : trial->piece[1];
    emit(g, NULL, "    const int me = (m / %d%s) * %d + n / %d%s + 1;\n", rows,
         trial->segmented_axis == 0 ? " + g" : "", MARKS_IN_A_ROW, columns,
         trial->segmented_axis == 1 ? " + g" : "");
    if (trial->has_bad_offsets)
        emit(g, NULL,
             "    claims[m : %d][n : %d] += pad(mark[m : %d][n : %d], -1) < 0 ? 0 : %d + me;\n",
             rows, columns, rows, columns, ONE_CLAIM);
}

int64_t trial_places(const struct trial *trial, int axis)
{
    int64_t extent = trial->tensors[TENSOR_Z].shape.extents[axis];
    if (axis == 1 && trial->owns_rows)
        return 1;
    int64_t offsets = trial->tensors[TENSOR_OFFSETS].shape.extents[0];
    return (extent - 1) / trial->piece[axis] +
           (axis == trial->segmented_axis && offsets > 1 ? offsets - 1 : 1);
}

// The place on a grid axis of the programs that own an index; -1 if it is in no segment.
static int64_t place_of(const struct trial *trial, int axis, int64_t index)
{
    int size = trial->piece[axis];
    if (axis != trial->segmented_axis)
        return axis == 1 && trial->owns_rows ? 0 : index / size;
    for (int i = 0; i + 1 < trial->tensors[TENSOR_OFFSETS].shape.extents[0]; i++) {
        int64_t start = (int64_t)trial->offsets[i];
        if (index >= start && index < (int64_t)trial->offsets[i + 1])
            return (index - (index - start) % size) / size + i;
    }
    return -1;
}

int32_t trial_owner(const struct trial *trial, int64_t row, int64_t column)
{
    int64_t down = place_of(trial, 0, row), across = place_of(trial, 1, column);
    return down < 0 || across < 0 ? 0 : (int32_t)(down * MARKS_IN_A_ROW + across + 1);
}
