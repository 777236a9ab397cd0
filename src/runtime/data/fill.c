// Copies, conversions and fills of tensors with any strides, and constructors that compute their
// elements. All are launches of the kernels in fill.tile.
#include "base/memory.h"
#include "runtime/data/strided.h"
#include "runtime/launch/launch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tegula/data.h>

extern const char fill_source[];

enum { LONGEST_RUN = 1 << 30, TILE_ELEMENTS = 2048 };

static tg_op launch_builtin(const char *name, const tg_argument *arguments, int count,
                            launch_adapter *adapter)
{
    static void *state;
    struct loaded_module *loaded = module_remembered(&state);
    if (!loaded) {
        struct module_file file = {"fill.tile", fill_source, strlen(fill_source), 0, NULL};
        struct module_options options = {.file_count = 1, .files = &file, .sealed = true};
        tg_status status = module_open_once(&state, &options, NULL, 0, true, &loaded);
        if (status != TG_OK)
            return op_from_node(status, NULL);
    }
    ptrdiff_t index = module_find_kernel(loaded->module, name) - loaded->module->kernels;
    return launch_create(&loaded->kernels[index], arguments, count, adapter);
}

// One axis of the one or two tensors of a launch.
struct axis {
    int64_t extent;
    int64_t strides[2];
};

// Lists the axes that matter, from the sparsest in the output to the densest. Packed elements must
// keep their last axis.
static int order_axes(const struct layout *layouts, int count, struct axis *axes)
{
    const struct layout *to = &layouts[0], *from = &layouts[count - 1];
    bool may_move = !dtype_in(to->dtype, DTYPES_PACKED) && !dtype_in(from->dtype, DTYPES_PACKED);
    int rank = 0;
    for (int i = 0; i < to->shape.rank; i++) {
        struct axis axis = {to->shape.extents[i], {to->strides[i], from->strides[i]}};
        if (axis.extent == 1)
            continue;
        int place = rank++;
        for (; may_move && place > 0 && labs(axes[place - 1].strides[0]) < labs(axis.strides[0]);
             place--)
            axes[place] = axes[place - 1];
        axes[place] = axis;
    }
    return rank;
}

static bool continues(const struct axis *outer, const struct axis *inner)
{
    return outer->extent * inner->extent <= LONGEST_RUN &&
           outer->strides[0] == (wide)inner->strides[0] * inner->extent &&
           outer->strides[1] == (wide)inner->strides[1] * inner->extent;
}

static int merge_axes(struct axis *axes, int rank)
{
    int kept = 0;
    for (int i = 0; i < rank; i++) {
        struct axis axis = axes[i];
        if (kept > 0 && continues(&axes[kept - 1], &axis))
            axis.extent *= axes[--kept].extent;
        axes[kept++] = axis;
    }
    return kept;
}

// Few tile shapes, since each is a compilation: a row, a square to transpose, or a narrow column.
static void choose_tile(const struct axis *axes, int rank, int64_t *generics)
{
    int64_t columns = TILE_ELEMENTS;
    if (rank > 1 && axes[rank - 1].extent <= 8)
        columns = 8;
    else if (rank > 1 && (axes[rank - 1].extent < TILE_ELEMENTS || axes[rank - 1].strides[1] != 1))
        columns = 64;
    generics[0] = TILE_ELEMENTS / columns;
    generics[1] = columns;
}

static tg_status check_shapes(const struct layout *to, const struct layout *from)
{
    if (!shapes_equal(&to->shape, &from->shape))
        return FAIL(TG_INVALID, "'to' has shape %s, but 'from' has shape %s",
                    shape_text(&to->shape).text, shape_text(&from->shape).text);
    return TG_OK;
}

static tg_status to_full_rank(struct layout *layouts, int count, int64_t *generics)
{
    TRY(check_shapes(&layouts[0], &layouts[count - 1]));
    struct axis axes[TG_MAX_RANK];
    int rank = merge_axes(axes, order_axes(layouts, count, axes));
    choose_tile(axes, rank, generics);
    for (int i = 0; i < count; i++) {
        layouts[i].shape.rank = TG_MAX_RANK;
        for (int place = 0; place < TG_MAX_RANK; place++) {
            int axis = place - (TG_MAX_RANK - rank);
            layouts[i].shape.extents[place] = axis < 0 ? 1 : axes[axis].extent;
            layouts[i].strides[place] = axis < 0 ? 1 : axes[axis].strides[i];
        }
    }
    return TG_OK;
}

// Moving unsigned integers keeps every bit, and lets types of one size share a compilation.
static void to_bits(struct layout *layout)
{
    if (dtype_in(layout->dtype, DTYPES_PACKED)) {
        int last = layout->shape.rank - 1;
        layout->shape.extents[last] /= 2;
        for (int axis = 0; axis < last; axis++)
            layout->strides[axis] /= 2;
    }
    layout->dtype = dtype_integer(8 * dtype_size(layout->dtype), false);
}

static tg_status adapt_conversion(struct layout *layouts, int64_t *generics)
{
    if (layouts[0].dtype == layouts[1].dtype) {
        TRY(check_shapes(&layouts[0], &layouts[1]));
        to_bits(&layouts[0]);
        to_bits(&layouts[1]);
    }
    return to_full_rank(layouts, 2, generics);
}

static tg_status adapt_fill(struct layout *layouts, int64_t *generics)
{
    to_bits(&layouts[0]);
    return to_full_rank(layouts, 1, generics);
}

tg_op tg_convert(tg_tensor to, tg_tensor from)
{
    tg_argument arguments[] = {tg_pieces_argument(tg_mut(to)), tg_tensor_argument(from)};
    return launch_builtin("convert", arguments, COUNT_OF(arguments), adapt_conversion);
}

tg_op strided_copy(struct tensor *to, struct tensor *from)
{
    tg_tensor output = tensor_handle(TG_OK, tensor_retain(to));
    tg_tensor input = tensor_handle(TG_OK, tensor_retain(from));
    tg_op op = tg_convert(output, input);
    tg_release(output);
    tg_release(input);
    return op;
}

tg_op strided_fill(struct tensor *to, uint64_t bits)
{
    tg_tensor output = tensor_handle(TG_OK, tensor_retain(to));
    if (dtype_in(to->dtype, DTYPES_PACKED))
        bits |= bits << 4;
    tg_argument arguments[] = {tg_pieces_argument(tg_mut(output)), tg_unsigned_argument(bits)};
    tg_op op = launch_builtin("fill", arguments, COUNT_OF(arguments), adapt_fill);
    tg_release(output);
    return op;
}

// The first two arguments, the run and where it begins, are filled in here.
static tg_status fill_runs(struct tensor *tensor, const char *kernel, tg_argument *arguments,
                           int count)
{
    for (int64_t first = 0; first < tensor->count; first += LONGEST_RUN) {
        int64_t length = tensor->count - first < LONGEST_RUN ? tensor->count - first : LONGEST_RUN;
        uint64_t offset = (uint64_t)(first / 8 * tg_dtype_bits(tensor->dtype));
        struct layout layout = {tensor->address + offset, tensor->dtype, TG_SHAPE(length), {1}};
        struct tensor *view = NULL;
        TRY(tensor_create(tensor->storage, &layout, false, &view));
        tg_tensor run = tensor_handle(TG_OK, view);
        arguments[0] = tg_pieces_argument(tg_mut(run));
        arguments[1] = tg_signed_argument(first);
        tg_status status = tg_submit(launch_builtin(kernel, arguments, count, NULL));
        tg_release(run);
        TRY(status);
    }
    return TG_OK;
}

static tg_tensor generate(tg_dtype dtype, tg_shape shape, const char *kernel,
                          tg_argument *arguments, int count)
{
    struct device *device;
    struct tensor *tensor = NULL;
    tg_status status = device_current(&device);
    if (status == TG_OK)
        status = tensor_allocate(device, dtype, &shape, false, &tensor);
    if (status != TG_OK)
        return tensor_handle(status, NULL);
    status = fill_runs(tensor, kernel, arguments, count);
    if (status == TG_OK)
        return tensor_handle(TG_OK, tensor);
    tg_tensor failed = tensor_handle(status, NULL);
    tensor_release(tensor);
    return failed;
}

static tg_tensor ramp(tg_dtype dtype, int64_t count, double start, double step, int64_t end,
                      double last)
{
    tg_argument arguments[] = {[2] = tg_real_argument(start),
                               tg_real_argument(step),
                               tg_signed_argument(end),
                               tg_real_argument(last)};
    return generate(dtype, TG_SHAPE(count), "ramp", arguments, COUNT_OF(arguments));
}

tg_tensor tg_arange(tg_dtype dtype, double start, double stop, double step)
{
    double count = step != 0 && isfinite(step) ? ceil((stop - start) / step) : NAN;
    if (!isfinite(count) || count > INT32_MAX)
        return tensor_handle(FAIL(TG_INVALID,
                                  "tg_arange from %g to %g by %g must be finite, with a step other "
                                  "than 0 and at most 2^31 - 1 elements",
                                  start, stop, step),
                             NULL);
    return ramp(dtype, count > 0 ? (int64_t)count : 0, start, step, -1, 0);
}

tg_tensor tg_linspace(tg_dtype dtype, double first, double last, int64_t count)
{
    if (count <= 1)
        return ramp(dtype, count, first, 0, -1, 0);
    return ramp(dtype, count, first, (last - first) / (double)(count - 1), count - 1, last);
}

tg_tensor tg_eye(tg_dtype dtype, int64_t rows, int64_t columns)
{
    tg_argument arguments[] = {[2] = tg_signed_argument(columns)};
    return generate(dtype, TG_SHAPE(rows, columns), "eye", arguments, COUNT_OF(arguments));
}

tg_tensor tg_uniform(tg_dtype dtype, tg_shape shape, double low, double high, uint64_t seed)
{
    if (!isfinite(high - low) || high < low)
        return tensor_handle(
            FAIL(TG_INVALID, "tg_uniform needs a finite range, but was given %g to %g", low, high),
            NULL);
    tg_argument arguments[] = {[2] = tg_unsigned_argument(seed),
                               tg_real_argument(low),
                               tg_real_argument(high),
                               tg_signed_argument(!dtype_is_float(dtype))};
    return generate(dtype, shape, "uniform", arguments, COUNT_OF(arguments));
}

tg_tensor tg_normal(tg_dtype dtype, tg_shape shape, double mean, double deviation, uint64_t seed)
{
    if (!isfinite(mean) || !isfinite(deviation) || deviation < 0)
        return tensor_handle(FAIL(TG_INVALID,
                                  "tg_normal needs a finite mean and a finite deviation of 0 or "
                                  "more, but was given %g and %g",
                                  mean, deviation),
                             NULL);
    tg_argument arguments[] = {
        [2] = tg_unsigned_argument(seed), tg_real_argument(mean), tg_real_argument(deviation)};
    return generate(dtype, shape, "normal", arguments, COUNT_OF(arguments));
}
