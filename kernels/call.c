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
        tg_shape shape = kernels_describe(tensors[i]).shape;
        append(&list, "%s%s", i ? ", " : "", shape.rank ? "" : "a scalar");
        for (int axis = 0; axis < shape.rank; axis++)
            append(&list, "[%" PRId64 "]", shape.extents[axis]);
    }
    return kernels_refuse(function, "%s must have one shape, and have %s", names, list.bytes);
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
