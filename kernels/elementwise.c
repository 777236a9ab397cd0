// Brings tensors of any rank and layout to the four axes of the element-wise kernel.
#include "call.h"
#include "elementwise.tile.h"

enum operation { ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, GATE, ACTIVATE };

enum {
    OPERANDS = 3, // the output first
    KERNEL_RANK = 4,
    LONGEST_AXIS = 1 << 30,
    ALIGNED_STRIDE = 64, // for an axis of one element, where any would do
};

// The operands' common shape, and their strides. The axes end at the end of the arrays.
struct layout {
    int first;
    int64_t extents[TG_MAX_RANK];
    int64_t strides[OPERANDS][TG_MAX_RANK];
};

static bool can_merge(const struct layout *layout, const tg_tensor_info *infos, int axis)
{
    int inner = layout->first;
    bool can = inner < TG_MAX_RANK &&
               layout->extents[inner] * infos[0].shape.extents[axis] <= LONGEST_AXIS;
    for (int i = 0; can && i < OPERANDS; i++)
        can = infos[i].strides[axis] == layout->strides[i][inner] * layout->extents[inner];
    return can;
}

static struct layout merge_axes(const tg_tensor *operands)
{
    struct layout layout = {.first = TG_MAX_RANK};
    tg_tensor_info infos[OPERANDS];
    for (int i = 0; i < OPERANDS; i++)
        infos[i] = kernels_describe(operands[i]);
    for (int axis = infos[0].shape.rank - 1; axis >= 0; axis--) {
        int64_t extent = infos[0].shape.extents[axis];
        if (extent == 1)
            continue;
        if (extent == 0 && layout.first < TG_MAX_RANK) {
            layout.extents[TG_MAX_RANK - 1] = 0;
            layout.first = TG_MAX_RANK - 1;
            break;
        }
        if (can_merge(&layout, infos, axis)) {
            layout.extents[layout.first] *= extent;
            continue;
        }
        layout.extents[--layout.first] = extent;
        for (int i = 0; i < OPERANDS; i++)
            layout.strides[i][layout.first] = infos[i].strides[axis];
    }
    for (int axis = 0; axis < layout.first; axis++) {
        layout.extents[axis] = 1;
        for (int i = 0; i < OPERANDS; i++)
            layout.strides[i][axis] = axis == TG_MAX_RANK - 1 ? 1 : ALIGNED_STRIDE;
    }
    return layout;
}

static int tile_elements(tg_tensor tensor)
{
    return tg_dtype_bits(kernels_describe(tensor).dtype) < 32 ? 2048 : 1024;
}

// `outer` counts through the axes that the kernel has no room for.
static tg_op launch(const tg_tensor *operands, const struct layout *layout, int64_t outer)
{
    enum { INNER = TG_MAX_RANK - KERNEL_RANK };
    const int64_t *extents = layout->extents + INNER;
    struct call call = {0};
    tg_tensor views[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        int64_t offset = 0, rest = outer;
        for (int axis = layout->first; axis < INNER; axis++) {
            offset += rest % layout->extents[axis] * layout->strides[i][axis];
            rest /= layout->extents[axis];
        }
        views[i] =
            call_hold(&call, tg_strided(operands[i], offset,
                                        TG_SHAPE(extents[0], extents[1], extents[2], extents[3]),
                                        layout->strides[i] + INNER));
    }
    int size = tile_elements(views[0]);
    int columns = extents[2] == 1 ? size : kernels_tile_size(extents[3], 16, size);
    bool x_is_z = kernels_same_view(views[1], views[0]);
    bool y_is_z = kernels_same_view(views[2], views[0]);
    tg_op op = elementwise(tg_partition(views[0], TG_SHAPE(1, 1, size / columns, columns)),
                           x_is_z ? call_stand_in(&call, views[1]) : views[1],
                           y_is_z ? call_stand_in(&call, views[2]) : views[2]);
    call_release(&call);
    op = tg_generic(op, "X_REPEATS", layout->strides[1][TG_MAX_RANK - 1] == 0);
    op = tg_generic(op, "Y_REPEATS", layout->strides[2][TG_MAX_RANK - 1] == 0);
    return tg_generic(tg_generic(op, "X_IS_Z", x_is_z), "Y_IS_Z", y_is_z);
}

static tg_op map(enum operation operation, tg_activation activation, tg_tensor z, tg_tensor x,
                 tg_tensor y)
{
    tg_shape shape = kernels_describe(z).shape;
    tg_tensor operands[OPERANDS] = {z, tg_broadcast(x, shape), tg_broadcast(y, shape)};
    struct layout layout = merge_axes(operands);
    int64_t launches = 1;
    for (int axis = 0; axis < TG_MAX_RANK - KERNEL_RANK; axis++)
        launches *= layout.extents[axis];

    tg_op all = {0};
    for (int64_t outer = 0; outer == 0 || (outer < launches && tg_check(all) == TG_OK); outer++) {
        tg_op op = tg_generic(launch(operands, &layout, outer), "OPERATION", operation);
        op = tg_generic(op, "ACTIVATION", activation);
        all = outer ? tg_then(all, op) : op;
    }
    tg_release(operands[1]);
    tg_release(operands[2]);
    return all;
}

static tg_op check_input(const char *function, const char *name, tg_tensor input, tg_tensor output)
{
    tg_tensor_info info = kernels_describe(output);
    return info.dtype ? kernels_check_broadcast(function, name, input, TYPES_ANY, info.shape)
                      : (tg_op){0};
}

static tg_op combine(const char *function, enum operation operation, tg_tensor z, tg_tensor x,
                     tg_tensor y)
{
    REQUIRE_ARGUMENTS_AS(function, ARGUMENT(z, TYPES_ANY, ""), ARGUMENT(x, AS_THE_FIRST, ""),
                         ARGUMENT(y, AS_THE_FIRST, ""));
    RETURN_IF_REFUSED(check_input(function, "x", x, z));
    RETURN_IF_REFUSED(check_input(function, "y", y, z));
    return map(operation, TG_ACTIVATION_IDENTITY, z, x, y);
}

tg_op tg_add(tg_tensor z, tg_tensor x, tg_tensor y)
{
    return combine(__func__, ADD, z, x, y);
}

tg_op tg_subtract(tg_tensor z, tg_tensor x, tg_tensor y)
{
    return combine(__func__, SUBTRACT, z, x, y);
}

tg_op tg_multiply(tg_tensor z, tg_tensor x, tg_tensor y)
{
    return combine(__func__, MULTIPLY, z, x, y);
}

tg_op tg_divide(tg_tensor z, tg_tensor x, tg_tensor y)
{
    return combine(__func__, DIVIDE, z, x, y);
}

tg_op tg_minimum(tg_tensor z, tg_tensor x, tg_tensor y)
{
    return combine(__func__, MINIMUM, z, x, y);
}

tg_op tg_maximum(tg_tensor z, tg_tensor x, tg_tensor y)
{
    return combine(__func__, MAXIMUM, z, x, y);
}

tg_op tg_activate(tg_tensor y, tg_tensor x, tg_activation activation)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, ""), ARGUMENT(y, AS_THE_FIRST, ""));
    RETURN_IF_REFUSED(check_input(__func__, "x", x, y));
    REQUIRE_ACTIVATION(activation);
    return map(ACTIVATE, activation, y, x, x);
}

tg_op tg_gated(tg_tensor z, tg_tensor gate, tg_tensor x, tg_activation activation)
{
    REQUIRE_ARGUMENTS(ARGUMENT(gate, TYPES_FLOATS, ""), ARGUMENT(x, AS_THE_FIRST, ""),
                      ARGUMENT(z, AS_THE_FIRST, ""));
    RETURN_IF_REFUSED(check_input(__func__, "gate", gate, z));
    RETURN_IF_REFUSED(check_input(__func__, "x", x, z));
    REQUIRE_ACTIVATION(activation);
    return map(GATE, activation, z, gate, x);
}

tg_op tg_activate_backward(tg_tensor dx, tg_tensor dy, tg_tensor x, tg_activation activation)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, ""), ARGUMENT(dy, AS_THE_FIRST, ""),
                      ARGUMENT(dx, AS_THE_FIRST, ""));
    REQUIRE_ACTIVATION(activation);
    REQUIRE_SHAPES(x, dx, dy);
    struct call call = {0};
    tg_shape shape = kernels_flat_shape((tg_tensor[]){dx, dy, x}, 3);
    dx = call_output(&call, dx, shape);
    dy = call_input(&call, dy, shape);
    x = call_input(&call, x, shape);
    tg_op op = activate_backward(tg_partition(dx, kernels_tile(dx, tile_elements(dx))), dy, x);
    return call_end(&call, tg_generic(op, "KIND", activation));
}

tg_op tg_gated_backward(tg_tensor dgate, tg_tensor dx, tg_tensor dz, tg_tensor gate, tg_tensor x,
                        tg_activation activation)
{
    REQUIRE_ARGUMENTS(ARGUMENT(gate, TYPES_FLOATS, ""), ARGUMENT(x, AS_THE_FIRST, ""),
                      ARGUMENT(dz, AS_THE_FIRST, ""), ARGUMENT(dgate, AS_THE_FIRST, ""),
                      ARGUMENT(dx, AS_THE_FIRST, ""));
    REQUIRE_ACTIVATION(activation);
    REQUIRE_SHAPES(gate, dgate, dx, dz, x);
    struct call call = {0};
    tg_shape shape = kernels_flat_shape((tg_tensor[]){dgate, dx, dz, gate, x}, 5);
    dgate = call_output(&call, dgate, shape);
    dx = call_output(&call, dx, shape);
    dz = call_input(&call, dz, shape);
    gate = call_input(&call, gate, shape);
    x = call_input(&call, x, shape);
    tg_shape tile = kernels_tile(dx, tile_elements(dx));
    tg_op op = gated_backward(tg_partition(dgate, tile), tg_partition(dx, tile), dz, gate, x);
    return call_end(&call, tg_generic(op, "KIND", activation));
}
