#include "call.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct text {
    char bytes[512];
};

__attribute__((format(printf, 2, 3))) static void append(struct text *text, const char *format, ...)
{
    size_t used = strlen(text->bytes);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text->bytes + used, sizeof text->bytes - used, format, arguments);
    va_end(arguments);
}

static void append_shape(struct text *text, tg_shape shape)
{
    append(text, "%s", shape.rank ? "" : "a scalar");
    for (int axis = 0; axis < shape.rank; axis++)
        append(text, "[%" PRId64 "]", shape.extents[axis]);
}

int kernels_type_of(tg_tensor tensor)
{
    tg_dtype dtype = kernels_describe(tensor).dtype;
    return dtype ? 1 << dtype : -1;
}

tg_op kernels_refuse(const char *function, const char *format, ...)
{
    struct text cause, message = {""};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause.bytes, sizeof cause.bytes, format, arguments);
    va_end(arguments);
    append(&message, "%s: %s", function, cause.bytes);
    return tg_refuse(message.bytes);
}

tg_op kernels_check_type(const char *function, const char *name, tg_tensor tensor, int types)
{
    tg_dtype dtype = kernels_describe(tensor).dtype;
    if (!dtype || types >> dtype & 1)
        return (tg_op){0};
    struct text list = {""};
    for (tg_dtype each = TG_BOOL; types >> each && types != TYPES_WHOLE_BYTES; each++)
        if (types >> each & 1)
            append(&list, "%s%s",
                   !list.bytes[0]      ? ""
                   : types >> each > 1 ? ", "
                                       : " or ",
                   tg_dtype_name(each));
    return kernels_refuse(function, "'%s' is %s, and must be %s", name, tg_dtype_name(dtype),
                          list.bytes[0] ? list.bytes : "of 8 bits or more");
}

tg_op kernels_check_shapes(const char *function, const char *names, const tg_tensor *tensors,
                           int count)
{
    bool agree = true;
    for (int i = 0; i < count; i++) {
        if (tg_check(tensors[i]) != TG_OK)
            return (tg_op){0};
        agree &= kernels_same_shape(tensors[i], tensors[0]);
    }
    if (agree)
        return (tg_op){0};
    struct text list = {""};
    for (int i = 0; i < count; i++) {
        append(&list, "%s", i ? ", " : "");
        append_shape(&list, kernels_describe(tensors[i]).shape);
    }
    return kernels_refuse(function, "%s must have one shape, and have %s", names, list.bytes);
}

tg_op kernels_check_rank(const char *function, const char *name, tg_tensor tensor, int rank)
{
    if (tg_check(tensor) != TG_OK)
        return tg_touch(tensor);
    int own = kernels_describe(tensor).shape.rank;
    REQUIRE_AS(function, own == rank, "'%s' has rank %d, and must have rank %d", name, own, rank);
    return (tg_op){0};
}

tg_op kernels_check_shape(const char *function, const char *name, tg_tensor tensor, tg_shape shape)
{
    if (tg_check(tensor) != TG_OK)
        return tg_touch(tensor);
    struct text own = {""}, wanted = {""};
    tg_shape given = kernels_describe(tensor).shape;
    if (given.rank == shape.rank &&
        !memcmp(given.extents, shape.extents, (size_t)shape.rank * sizeof *shape.extents))
        return (tg_op){0};
    append_shape(&own, given);
    append_shape(&wanted, shape);
    return kernels_refuse(function, "'%s' is %s, and must be %s", name, own.bytes, wanted.bytes);
}

// The extent of each letter, and the argument that first had it. '*' is a count of rows.
struct extents {
    int64_t values['Z' - '*' + 1];
    const char *sources['Z' - '*' + 1];
};

static int place_of(char letter)
{
    return (letter >= 'a' ? letter - 'a' + 'A' : letter) - '*';
}

static tg_op refuse_axes(const char *function, const struct argument *argument, const char *axes,
                         const struct extents *known, const char *source)
{
    struct text own = {""}, wanted = {""};
    append_shape(&own, kernels_describe(argument->tensor).shape);
    for (; *axes; axes++) {
        int place = place_of(*axes);
        if (known->sources[place])
            append(&wanted, "[%" PRId64 "]", known->values[place]);
        else
            append(&wanted, "[%c]", '*' + place);
    }
    if (source)
        append(&wanted, ", to agree with '%s'", source);
    return kernels_refuse(function, "'%s' is %s, and must be %s", argument->name, own.bytes,
                          wanted.bytes);
}

static tg_op check_axes(const char *function, const struct argument *argument, tg_shape shape,
                        struct extents *known)
{
    const char *axes = argument->axes;
    if (*axes == '*')
        shape = kernels_row_shape(argument->tensor);
    axes += *axes >= 'a' && shape.rank < (int)strlen(axes);
    if (shape.rank != (int)strlen(axes))
        return refuse_axes(function, argument, axes, known, NULL);
    for (int axis = 0; axis < shape.rank; axis++) {
        int place = place_of(axes[axis]);
        if (known->sources[place] && known->values[place] != shape.extents[axis])
            return refuse_axes(function, argument, axes, known, known->sources[place]);
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        int place = place_of(axes[axis]);
        known->values[place] = shape.extents[axis];
        known->sources[place] = known->sources[place] ? known->sources[place] : argument->name;
    }
    return (tg_op){0};
}

tg_op kernels_check_arguments(const char *function, const struct argument *arguments, int count)
{
    struct extents known = {0};
    tg_dtype first = 0;
    for (const struct argument *each = arguments; each < arguments + count; each++) {
        tg_tensor_info info =
            each->tensor.id ? kernels_describe(each->tensor) : (tg_tensor_info){0};
        first = each == arguments ? info.dtype : first;
        if (!info.dtype)
            continue;
        REQUIRE_AS(function, each->types != AS_THE_FIRST || !first || info.dtype == first,
                   "'%s' is %s, and must be %s, as '%s' is", each->name, tg_dtype_name(info.dtype),
                   tg_dtype_name(first), arguments->name);
        if (each->types != AS_THE_FIRST && !(each->types & 1 << info.dtype))
            return kernels_check_type(function, each->name, each->tensor, each->types);
        if (*each->axes)
            RETURN_IF_REFUSED(check_axes(function, each, info.shape, &known));
    }
    return (tg_op){0};
}

tg_op kernels_check_broadcast(const char *function, const char *name, tg_tensor tensor, int types,
                              tg_shape shape)
{
    if (!tensor.id)
        return (tg_op){0};
    RETURN_IF_REFUSED(kernels_check_type(function, name, tensor, types));
    tg_shape given = kernels_describe(tensor).shape;
    bool fits = given.rank <= shape.rank;
    for (int back = 1; fits && back <= given.rank; back++) {
        int64_t extent = given.extents[given.rank - back];
        fits = extent == 1 || extent == shape.extents[shape.rank - back];
    }
    if (fits)
        return (tg_op){0};
    struct text own = {""}, wanted = {""};
    append_shape(&own, given);
    append_shape(&wanted, shape);
    return kernels_refuse(function, "'%s' is %s, which does not broadcast to %s", name, own.bytes,
                          wanted.bytes);
}

tg_tensor call_hold(struct call *call, tg_tensor tensor)
{
    return call->held[call->count++] = tensor;
}

tg_tensor call_scratch(struct call *call, tg_tensor neighbor, tg_dtype dtype, tg_shape shape)
{
    return call_hold(call, kernels_scratch(neighbor, dtype, shape));
}

tg_tensor call_stand_in(struct call *call, tg_tensor tensor)
{
    tg_tensor_info info = kernels_describe(tensor);
    tg_tensor element = kernels_scratch(tensor, info.dtype, TG_SCALAR);
    tg_tensor repeated = tg_broadcast(element, info.shape);
    tg_release(element);
    return call_hold(call, repeated);
}

tg_tensor call_transposed(struct call *call, tg_tensor matrix)
{
    return call_hold(call, tg_permute(matrix, TG_SHAPE(1, 0)));
}

// Its first stride is as aligned as the others are.
tg_tensor call_batch_of_one(struct call *call, tg_tensor matrix)
{
    tg_tensor_info info = kernels_describe(matrix);
    if (info.shape.rank != 2)
        return matrix;
    int64_t across = info.strides[0], along = info.strides[1];
    tg_shape shape = TG_SHAPE(1, info.shape.extents[0], info.shape.extents[1]);
    int64_t strides[] = {across > along ? across : along, across, along};
    return call_hold(call, tg_strided(matrix, 0, shape, strides));
}

static tg_op chain(tg_op first, tg_op second)
{
    return !first.id ? second : !second.id ? first : tg_then(first, second);
}

static tg_tensor reshaped(struct call *call, tg_tensor tensor, tg_shape shape, bool is_read,
                          bool is_written)
{
    tg_tensor view = tg_reshape(tensor, shape);
    tg_tensor_info info = kernels_describe(tensor);
    if (tg_check(view) == TG_OK || !info.dtype || info.is_contiguous)
        return call_hold(call, view);
    tg_tensor copy = kernels_scratch(tensor, info.dtype, info.shape);
    if (is_read)
        call_add(call, tg_copy(copy, tensor));
    if (is_written)
        call->copies_back = chain(call->copies_back, tg_copy(tensor, copy));
    view = tg_reshape(copy, shape);
    tg_release(copy);
    return call_hold(call, view);
}

tg_tensor call_input(struct call *call, tg_tensor tensor, tg_shape shape)
{
    return reshaped(call, tensor, shape, true, false);
}

tg_tensor call_output(struct call *call, tg_tensor tensor, tg_shape shape)
{
    return reshaped(call, tensor, shape, false, true);
}

tg_tensor call_updated(struct call *call, tg_tensor tensor, tg_shape shape)
{
    return reshaped(call, tensor, shape, true, true);
}

void call_add(struct call *call, tg_op op)
{
    call->launches = chain(call->launches, op);
}

void call_release(struct call *call)
{
    while (call->count)
        tg_release(call->held[--call->count]);
}

tg_op call_end(struct call *call, tg_op last)
{
    call_release(call);
    return chain(chain(call->launches, last), call->copies_back);
}
