// Matches a launch's arguments to a kernel's signature.
//
// Every route to a launch comes through here: a first launch, a rebinding, the tuner and a
// precompiled variant. So this trusts nothing of an argument, not even of a module variable.
//
// This runs at every launch, so work that only a message needs is done only on failure. Slot
// classes are as coarse as speed allows, since each new combination costs a compilation.
#include "runtime/launch/bind.h"

#include "base/float_mode.h"
#include "base/image.h"
#include "ir/passes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REFUSE(kernel, format, ...) FAIL(TG_INVALID, "%s: " format, (kernel)->name, __VA_ARGS__)

#define STRIDE_LIMIT (INT64_C(1) << 38)
enum { ALIGNED_ELEMENTS = 32 }; // that many of any type are aligned

struct binder {
    const struct kernel *kernel;
    const struct launch_request *request;
    int64_t *generics;
    uint8_t *classes; // by slot - SLOT_FIRST_PARAMETER
    uint64_t *frame;
    const char *origins[MAX_GENERICS]; // the parameter that an inferred generic came from
};

static int extent_slot(const struct parameter *parameter, int axis)
{
    return parameter->slot + 1 + 2 * axis;
}

static void set_slot(struct binder *binder, int slot, uint64_t bits, enum slot_class class)
{
    binder->frame[slot] = bits;
    binder->classes[slot - SLOT_FIRST_PARAMETER] = (uint8_t) class;
}

__attribute__((cold)) static tg_status refuse_generic(const struct binder *binder,
                                                      const struct parameter *parameter, int index,
                                                      int64_t value)
{
    const struct generic *generic = &binder->kernel->generics[index];
    const int64_t *given = binder->request->generics;
    int64_t values[2] = {value, binder->generics[index]};
    char texts[2][24];
    for (int i = 0; i < 2; i++) {
        if (generic->kind == GENERIC_TYPE)
            snprintf(texts[i], sizeof texts[i], "%s", tg_dtype_name((tg_dtype)values[i]));
        else
            snprintf(texts[i], sizeof texts[i], "%" PRId64, values[i]);
    }
    if (given && given[index] != GENERIC_UNSET)
        return REFUSE(binder->kernel, "'%s' has %s = %s, but the launch gives %s = %s",
                      parameter->name, generic->name, texts[0], generic->name, texts[1]);
    return REFUSE(binder->kernel, "'%s' has %s = %s, but '%s' has %s = %s", parameter->name,
                  generic->name, texts[0], binder->origins[index], generic->name, texts[1]);
}

static inline tg_status infer(struct binder *binder, const struct parameter *parameter, int generic,
                              int64_t value)
{
    if (binder->generics[generic] == GENERIC_UNSET) {
        binder->generics[generic] = value;
        binder->origins[generic] = parameter->name;
    }
    if (binder->generics[generic] != value)
        return refuse_generic(binder, parameter, generic, value);
    return TG_OK;
}

static inline tg_status bind_element_type(struct binder *binder, const struct parameter *parameter,
                                          const struct argument *argument)
{
    if (argument->kind != ARGUMENT_TENSOR)
        return REFUSE(binder->kernel, "'%s' takes a tensor, but was given a number",
                      parameter->name);
    if (parameter->generic >= 0)
        return infer(binder, parameter, parameter->generic, argument->dtype);
    if (argument->dtype != parameter->dtype)
        return REFUSE(binder->kernel, "'%s' must have element type %s, but has %s", parameter->name,
                      tg_dtype_name(parameter->dtype), tg_dtype_name(argument->dtype));
    return TG_OK;
}

static void bind_address(struct binder *binder, const struct parameter *parameter,
                         const struct argument *argument)
{
    static const uint8_t classes[] = {
        CLASS_ANY, [4] = CLASS_ADDRESS_BY_4, [8] = CLASS_ADDRESS_BY_8, [16] = CLASS_ALIGNED};
    set_slot(binder, parameter->slot, argument->address,
             classes[assumed_alignment(argument->address, argument->dtype)]);
}

static enum slot_class stride_class(int64_t stride, tg_dtype dtype)
{
    if (stride == 1)
        return CLASS_UNIT;
    if (stride <= 0 || stride >= STRIDE_LIMIT)
        return CLASS_ANY;
    static const uint8_t classes[] = {
        CLASS_POSITIVE, [4] = CLASS_STRIDE_BY_4, [8] = CLASS_STRIDE_BY_8, [16] = CLASS_ALIGNED};
    uint64_t bits = (uint64_t)(stride * tg_dtype_bits(dtype));
    return classes[bits % 8 == 0 ? assumed_alignment(bits / 8, dtype) : 0];
}

static enum slot_class extent_class(int64_t extent, int64_t stride)
{
    if (extent == 0)
        return CLASS_EMPTY;
    if (stride != 1 || extent % 8 != 0)
        return CLASS_POSITIVE;
    return extent % 16 == 0 ? CLASS_BY_16 : CLASS_BY_8;
}

// A stride that never leads to another element may be anything, so it is what a contiguous tensor
// with aligned rows would have.
static int64_t idle_stride(int64_t inner_extent, int64_t inner_stride)
{
    int64_t dense;
    if (__builtin_mul_overflow(inner_extent, inner_stride, &dense) || dense <= 0 ||
        dense >= STRIDE_LIMIT - ALIGNED_ELEMENTS)
        return ALIGNED_ELEMENTS;
    return (dense + ALIGNED_ELEMENTS - 1) / ALIGNED_ELEMENTS * ALIGNED_ELEMENTS;
}

static void bind_layout(struct binder *binder, const struct parameter *parameter,
                        const struct argument *argument, bool is_empty)
{
    const int64_t *extents = argument->shape->extents;
    int last = parameter->rank - 1;
    int64_t stride = 1;
    for (int axis = last; axis >= 0; axis--) {
        if (extents[axis] > 1 && !is_empty)
            stride = argument->strides[axis];
        else if (axis < last)
            stride = idle_stride(extents[axis + 1], stride);
        int slot = extent_slot(parameter, axis);
        set_slot(binder, slot, (uint64_t)extents[axis], extent_class(extents[axis], stride));
        set_slot(binder, slot + 1, (uint64_t)stride, stride_class(stride, argument->dtype));
    }
}

static tg_status check_packing(const struct binder *binder, const struct parameter *parameter)
{
    const uint64_t *last = &binder->frame[extent_slot(parameter, parameter->rank - 1)];
    if (parameter->rank == 0 || last[0] % 2 != 0 || last[1] != 1)
        return REFUSE(binder->kernel,
                      "'%s' has 4-bit elements, so its last axis needs an even extent and a "
                      "stride of 1",
                      parameter->name);
    for (int axis = 0; axis < parameter->rank - 1; axis++)
        if (binder->frame[extent_slot(parameter, axis) + 1] % 2 != 0)
            return REFUSE(binder->kernel,
                          "'%s' has 4-bit elements, so its stride on axis %d must be even",
                          parameter->name, axis);
    return TG_OK;
}

// The lowering knows a named extent only by its first slot, so that takes the best class of any.
static tg_status match_extent(struct binder *binder, const struct parameter *parameter, int axis)
{
    const struct extent *extent = &binder->kernel->extents[parameter->axes[axis].extent];
    const struct parameter *first = &binder->kernel->parameters[extent->parameter];
    int home = extent_slot(first, extent->axis), slot = extent_slot(parameter, axis);
    if (binder->frame[slot] != binder->frame[home])
        return REFUSE(binder->kernel,
                      "'%s' has %s = %" PRIu64 " on axis %d, but '%s' has %s = %" PRIu64
                      " on axis %d",
                      parameter->name, extent->name, binder->frame[slot], axis, first->name,
                      extent->name, binder->frame[home], extent->axis);
    uint8_t class = binder->classes[slot - SLOT_FIRST_PARAMETER];
    if (class == CLASS_BY_8 || class == CLASS_BY_16)
        binder->classes[home - SLOT_FIRST_PARAMETER] = class;
    return TG_OK;
}

static tg_status bind_partition(struct binder *binder, const struct parameter *parameter,
                                const struct argument *argument)
{
    const struct kernel *kernel = binder->kernel;
    if (argument->piece->rank != parameter->rank)
        return REFUSE(kernel, "'%s' has rank %d, but its partition has rank %d", parameter->name,
                      parameter->rank, argument->piece->rank);
    for (int axis = 0; axis < parameter->rank; axis++) {
        const struct parameter_axis *declared = &parameter->axes[axis];
        int64_t size = argument->piece->extents[axis], extent = argument->shape->extents[axis];
        if (declared->cut == CUT_WHOLE && size < extent)
            return REFUSE(kernel,
                          "the kernel leaves axis %d of '%s' whole, so a piece has all %" PRId64
                          " elements there, but the partition gives %" PRId64,
                          axis, parameter->name, extent, size);
        if (declared->cut != CUT_WHOLE && (size < 1 || size > INT32_MAX))
            return REFUSE(kernel,
                          "the partition of '%s' has size %" PRId64
                          " on axis %d, which must be from 1 to 2^31 - 1",
                          parameter->name, size, axis);
        if (declared->cut == CUT_SIZED && declared->piece_generic >= 0)
            TRY(infer(binder, parameter, declared->piece_generic, size));
    }
    return TG_OK;
}

// The code has a module variable's extents as constants.
static tg_status match_variable(const struct binder *binder, const struct parameter *parameter,
                                const tg_shape *shape)
{
    const tg_shape *declared = &binder->request->module->variables[parameter->variable].shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] != declared->extents[axis])
            return REFUSE(binder->kernel,
                          "the module variable '%s' has extent %" PRId64
                          " on axis %d, but its tensor has %" PRId64,
                          parameter->name, declared->extents[axis], axis, shape->extents[axis]);
    return TG_OK;
}

static tg_status bind_tensor(struct binder *binder, const struct parameter *parameter,
                             const struct argument *argument)
{
    TRY(bind_element_type(binder, parameter, argument));
    const tg_shape *shape = argument->shape;
    if (shape->rank != parameter->rank)
        return REFUSE(binder->kernel, "'%s' must have rank %d, but has rank %d", parameter->name,
                      parameter->rank, shape->rank);
    bool is_empty = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        if ((uint64_t)shape->extents[axis] > INT32_MAX)
            return REFUSE(binder->kernel,
                          "'%s' has %" PRId64 " elements on axis %d; the limit is 2^31 - 1",
                          parameter->name, shape->extents[axis], axis);
        is_empty |= shape->extents[axis] == 0;
    }
    if (parameter->variable >= 0)
        TRY(match_variable(binder, parameter, shape));
    bind_address(binder, parameter, argument);
    bind_layout(binder, parameter, argument, is_empty);
    if (dtype_in(argument->dtype, DTYPES_PACKED))
        TRY(check_packing(binder, parameter));
    for (int axis = 0; axis < shape->rank; axis++) {
        if (parameter->axes[axis].extent >= 0)
            TRY(match_extent(binder, parameter, axis));
        else if (parameter->axes[axis].generic >= 0)
            TRY(infer(binder, parameter, parameter->axes[axis].generic, shape->extents[axis]));
    }
    return argument->piece ? bind_partition(binder, parameter, argument) : TG_OK;
}

static tg_status bind_pointer(struct binder *binder, const struct parameter *parameter,
                              const struct argument *argument)
{
    TRY(bind_element_type(binder, parameter, argument));
    uint64_t span = 1;
    bool is_empty = false;
    for (int axis = 0; axis < argument->shape->rank; axis++) {
        int64_t extent = argument->shape->extents[axis];
        is_empty |= extent == 0;
        if (extent > 1 && argument->strides[axis] > 0)
            span += (uint64_t)(extent - 1) * (uint64_t)argument->strides[axis];
    }
    bind_address(binder, parameter, argument);
    set_slot(binder, extent_slot(parameter, 0), is_empty ? 0 : span, CLASS_ANY);
    set_slot(binder, extent_slot(parameter, 0) + 1, 1, CLASS_UNIT);
    return TG_OK;
}

static tg_status scalar_type(const struct binder *binder, int index, tg_dtype *dtype)
{
    const struct kernel *kernel = binder->kernel;
    const struct parameter *parameter = &kernel->parameters[index];
    *dtype = parameter->dtype;
    if (parameter->generic < 0)
        return TG_OK;
    if (binder->generics[parameter->generic] != GENERIC_UNSET) {
        *dtype = (tg_dtype)binder->generics[parameter->generic];
        return TG_OK;
    }
    if (!binder->request->module)
        return REFUSE(kernel, "the type of '%s' is %s, which the launch must give", parameter->name,
                      kernel->generics[parameter->generic].name);
    int64_t unknown[MAX_SLOTS / 2];
    for (int i = 0; i < kernel->extent_count; i++)
        unknown[i] = -1;
    tg_shape shape;
    return module_parameter_type(binder->request->module, kernel, index, binder->generics, unknown,
                                 dtype, &shape);
}

static void bind_float(struct binder *binder, int slot, tg_dtype dtype,
                       const struct argument *argument)
{
    tg_dtype given = argument->kind == ARGUMENT_REAL     ? TG_F64
                     : argument->kind == ARGUMENT_SIGNED ? TG_I64
                                                         : TG_U64;
    femode_t mode = float_mode_reset();
    uint64_t bits = dtype_convert(given, dtype, argument->unsigned_value);
    double real = binder->kernel->has_fast_math && dtype == TG_F32 ? dtype_decode(dtype, bits) : 0;
    set_slot(binder, slot, bits,
             real >= 1 / IR_MODERATE && real <= IR_MODERATE ? CLASS_MODERATE : CLASS_ANY);
    float_mode_restore(mode);
}

// A launcher passes a scalar of generic type as a double, which is exact for integers below 2^53.
static bool stands_for_integer(const struct parameter *parameter, double value)
{
    return parameter->generic >= 0 && value > -0x1p53 && value < 0x1p53 &&
           value == (double)(int64_t)value;
}

static tg_status bind_scalar(struct binder *binder, int index)
{
    const struct kernel *kernel = binder->kernel;
    const struct parameter *parameter = &kernel->parameters[index];
    const struct argument *argument = &binder->request->arguments[index];
    tg_dtype dtype;
    TRY(scalar_type(binder, index, &dtype));
    bool is_signed = argument->kind == ARGUMENT_SIGNED, is_real = argument->kind == ARGUMENT_REAL;
    if (argument->kind == ARGUMENT_TENSOR ||
        (is_real && !dtype_is_float(dtype) && !stands_for_integer(parameter, argument->real_value)))
        return REFUSE(kernel, "'%s' is a scalar of type %s, but was given a %s", parameter->name,
                      tg_dtype_name(dtype), is_real ? "real number" : "tensor");
    if (dtype_is_float(dtype)) {
        bind_float(binder, parameter->slot, dtype, argument);
        return TG_OK;
    }
    wide value = is_signed ? (wide)argument->signed_value : (wide)argument->unsigned_value;
    if (is_real)
        value = (int64_t)argument->real_value;
    if (value < dtype_lowest(dtype) || value > dtype_highest(dtype))
        return REFUSE(kernel, "'%s' has type %s, which cannot hold %s%" PRIu64, parameter->name,
                      tg_dtype_name(dtype), value < 0 ? "-" : "",
                      (uint64_t)(value < 0 ? -value : value));
    binder->frame[parameter->slot] = dtype_wrap(dtype, value);
    return TG_OK;
}

static tg_status bind_grid_rank(const struct kernel *kernel, const tg_shape *grid, int32_t *rank)
{
    *rank = kernel->grid_rank;
    if (!grid && kernel->needs_grid)
        return REFUSE(kernel, "%s",
                      "the kernel has no `at` and no `mut`, so the launch must give "
                      "its grid (tg_grid)");
    if (!grid)
        return TG_OK;
    if (grid->rank < 0 || grid->rank > TG_MAX_RANK)
        return REFUSE(kernel, "the grid has rank %d; the limit is %d", grid->rank, TG_MAX_RANK);
    if (!kernel->needs_grid && grid->rank != kernel->grid_rank)
        return REFUSE(kernel, "the launch's grid has rank %d, but the kernel's pieces give rank %d",
                      grid->rank, kernel->grid_rank);
    for (int axis = 0; axis < grid->rank; axis++)
        if ((uint64_t)grid->extents[axis] > INT32_MAX)
            return REFUSE(kernel,
                          "the grid has %" PRId64
                          " programs on axis %d, which must be from 0 to 2^31 - 1",
                          grid->extents[axis], axis);
    *rank = grid->rank;
    return TG_OK;
}

static tg_status bind_memories(struct binder *binder)
{
    for (int i = 0; i < binder->kernel->parameter_count; i++) {
        const struct parameter *parameter = &binder->kernel->parameters[i];
        const struct argument *argument = &binder->request->arguments[i];
        if (parameter->kind == PARAMETER_POINTER || parameter->kind == PARAMETER_CONST_POINTER)
            TRY(bind_pointer(binder, parameter, argument));
        else if (parameter->kind != PARAMETER_SCALAR)
            TRY(bind_tensor(binder, parameter, argument));
    }
    return TG_OK;
}

tg_status bind_arguments(const struct kernel *kernel, const struct launch_request *request,
                         struct variant *variant, uint64_t *frame)
{
    memset(variant, 0, variant_size(kernel));
    variant->flags = request->flags;
    variant->architecture = request->architecture;
    if (request->hints)
        memcpy(variant->hints, request->hints, sizeof variant->hints);
    TRY(bind_grid_rank(kernel, request->grid, &variant->grid_rank));
    for (int i = 0; i < kernel->generic_count; i++)
        variant->data[i] = request->generics ? request->generics[i] : GENERIC_UNSET;

    struct binder binder; // not zeroed: an origin is read only after it is set
    binder.kernel = kernel;
    binder.request = request;
    binder.generics = variant->data;
    binder.classes = (uint8_t *)&variant->data[kernel->generic_count];
    binder.frame = frame;
    TRY(bind_memories(&binder));

    for (int i = 0; i < kernel->generic_count; i++)
        if (variant->data[i] == GENERIC_UNSET && !kernel->generics[i].has_default)
            return REFUSE(kernel,
                          "the generic '%s' has no value: give it at the launch or by a "
                          "partition, or give it a default",
                          kernel->generics[i].name);
    for (int i = 0; i < kernel->parameter_count; i++)
        if (kernel->parameters[i].kind == PARAMETER_SCALAR)
            TRY(bind_scalar(&binder, i));
    return TG_OK;
}

// Enough programs for any values of the offsets; see lang/segments.h.
static tg_status count_in_segments(const struct kernel *kernel, const struct plan_cut *cut,
                                   uint64_t extent, const struct argument *offsets, uint64_t *count)
{
    uint64_t bounds = (uint64_t)offsets->shape->extents[0], size = (uint64_t)cut->size;
    *count = bounds > 1 ? extent / size + bounds - 1 : 0;
    if (extent + size > INT32_MAX || *count > INT32_MAX)
        return REFUSE(kernel,
                      "on axis %d of '%s', the count of pieces or the end of the last could pass "
                      "the limit of 2^31 - 1",
                      cut->axis, kernel->parameters[cut->parameter].name);
    return TG_OK;
}

static tg_status count_pieces(const struct kernel *kernel, const struct argument *arguments,
                              const struct plan_cut *cut, uint64_t *count)
{
    const struct argument *argument = &arguments[cut->parameter];
    const struct parameter *parameter = &kernel->parameters[cut->parameter];
    uint32_t extent = (uint32_t)argument->shape->extents[cut->axis], size = (uint32_t)cut->size;
    if (argument->piece && argument->piece->extents[cut->axis] != cut->size)
        return REFUSE(kernel,
                      "the partition of '%s' has size %" PRId64
                      " on axis %d, but the kernel's pieces have size %d",
                      parameter->name, argument->piece->extents[cut->axis], cut->axis, cut->size);
    if (size % 2 != 0 && dtype_in(argument->dtype, DTYPES_PACKED) &&
        parameter->kind == PARAMETER_MUT && cut->axis == parameter->rank - 1)
        return REFUSE(kernel,
                      "'%s' has 4-bit elements, so its pieces need an even size on the last "
                      "axis, not %d",
                      parameter->name, cut->size);
    int offsets = parameter->axes[cut->axis].offsets;
    if (offsets >= 0)
        return count_in_segments(kernel, cut, extent, &arguments[offsets], count);
    *count = (extent + size - 1) / size;
    if (*count * size > INT32_MAX)
        return REFUSE(kernel,
                      "the last piece of '%s' on axis %d ends at element %" PRIu64
                      "; the limit is 2^31 - 1",
                      parameter->name, cut->axis, *count * size);
    return TG_OK;
}

static tg_status count_grid(const struct kernel *kernel, const struct launch_request *request,
                            const struct plan *plan, uint64_t *grid)
{
    const char *first[TG_MAX_RANK] = {0}; // the parameter that gave each axis its count
    for (int axis = 0; axis < TG_MAX_RANK; axis++)
        grid[axis] = 1;
    for (int i = 0; i < plan->cut_count; i++) {
        const struct plan_cut *cut = &plan->cuts[i];
        const char *name = kernel->parameters[cut->parameter].name;
        uint64_t count;
        TRY(count_pieces(kernel, request->arguments, cut, &count));
        if (first[cut->grid_axis] && grid[cut->grid_axis] != count)
            return REFUSE(
                kernel, "'%s' has %" PRIu64 " pieces on axis %d of the grid, but '%s' has %" PRIu64,
                name, count, cut->grid_axis, first[cut->grid_axis], grid[cut->grid_axis]);
        first[cut->grid_axis] = name;
        grid[cut->grid_axis] = count;
    }
    for (int axis = 0; request->grid && axis < request->grid->rank; axis++) {
        uint64_t count = (uint64_t)request->grid->extents[axis];
        if (first[axis] && count > grid[axis])
            return REFUSE(kernel,
                          "the launch's grid has %" PRIu64
                          " programs on axis %d, but '%s' has only %" PRIu64 " pieces there",
                          count, axis, first[axis], grid[axis]);
        grid[axis] = count;
    }
    return TG_OK;
}

static tg_status count_programs(const struct kernel *kernel, int rank, uint64_t *frame)
{
    int64_t programs = 1;
    bool overflows = false, is_empty = false;
    for (int axis = 0; axis < rank; axis++) {
        overflows |= __builtin_mul_overflow(programs, frame[SLOT_GRID + axis], &programs);
        is_empty |= frame[SLOT_GRID + axis] == 0;
    }
    if (overflows && !is_empty)
        return REFUSE(kernel, "%s", "the grid has more than 2^63 - 1 programs");
    frame[SLOT_PROGRAMS] = (uint64_t)programs;
    return TG_OK;
}

static tg_status ask_for(const struct kernel *kernel, uint32_t flag, struct variant *variant,
                         bool *again)
{
    if (variant->flags & flag)
        return FAIL(TG_INTERNAL_ERROR, "%s: no compilation fits this launch", kernel->name);
    variant->flags |= flag;
    *again = flag != 0;
    return TG_OK;
}

tg_status bind_grid(const struct kernel *kernel, const struct launch_request *request,
                    const struct plan *plan, struct variant *variant, uint64_t *frame, bool *again)
{
    *again = false;
    TRY(count_grid(kernel, request, plan, &frame[SLOT_GRID]));
    TRY(count_programs(kernel, variant->grid_rank, frame));
    bool is_huge = frame[SLOT_PROGRAMS] > IMAGE_MAX_BLOCKS && !plan->loops;
    return ask_for(kernel, is_huge ? IR_HUGE_GRID : 0, variant, again);
}

tg_status bind_checks(const struct kernel *kernel, const struct plan *plan, struct variant *variant,
                      const uint64_t *frame, bool *again)
{
    bool decided = true;
    TRY(plan_run_launch_checks(plan, frame, &decided));
    return ask_for(kernel, decided ? 0 : IR_KEEP_CHECKS, variant, again);
}

tg_status bind_plan(const struct kernel *kernel, const struct launch_request *request,
                    const struct plan *plan, struct variant *variant, uint64_t *frame, bool *again)
{
    TRY(bind_grid(kernel, request, plan, variant, frame, again));
    return *again ? TG_OK : bind_checks(kernel, plan, variant, frame, again);
}

// Where the plan has a launch of its own, each block of a cluster runs its own programs. Elsewhere
// a cluster is launched as one block.
uint32_t bind_block_count(const struct plan *plan, const uint64_t *frame, int processors)
{
    bool has_launch = plan->launch.threads > 0;
    uint64_t programs = frame[SLOT_PROGRAMS];
    if (!plan->loops || (!has_launch && !plan->hints[HINT_PERSISTENT]))
        return programs < IMAGE_MAX_BLOCKS ? (uint32_t)programs : IMAGE_MAX_BLOCKS;
    int occupancy = plan->hints[HINT_OCCUPANCY];
    int cluster = has_launch ? plan->launch.cluster : plan->hints[HINT_CLUSTER];
    uint64_t size = cluster > 1 ? (uint64_t)cluster : 1, launched = has_launch ? size : 1;
    uint64_t resident = (uint64_t)processors * (uint64_t)(occupancy > 1 ? occupancy : 1) / size;
    uint64_t needed = (programs + launched - 1) / launched, most = resident > 1 ? resident : 1;
    return (uint32_t)((needed < most ? needed : most) * launched);
}

tg_status bind_generic(const struct kernel *kernel, const char *name, bool is_type, int64_t value,
                       int64_t *generics)
{
    int index = 0;
    while (index < kernel->generic_count && strcmp(kernel->generics[index].name, name) != 0)
        index++;
    if (index == kernel->generic_count)
        return REFUSE(kernel, "there is no generic '%s' in %s", name, kernel->signature);
    enum generic_kind kind = kernel->generics[index].kind;
    if (is_type != (kind == GENERIC_TYPE))
        return REFUSE(kernel, "the generic '%s' takes a %s", name,
                      is_type ? "number, not a type" : "type, not a number");
    if (kind == GENERIC_TYPE && (value <= DTYPE_NONE || value >= DTYPE_COUNT))
        return REFUSE(kernel, "the generic '%s' was given %" PRId64 ", which is no element type",
                      name, value);
    int64_t lowest = kind == GENERIC_BOOL ? 0 : INT32_MIN;
    int64_t highest = kind == GENERIC_BOOL ? 1 : INT32_MAX;
    if (value < lowest || value > highest)
        return REFUSE(kernel, "the generic '%s' is %s, which cannot hold %" PRId64, name,
                      kind == GENERIC_BOOL ? "a bool" : "an int", value);
    generics[index] = value;
    return TG_OK;
}
