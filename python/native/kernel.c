// A module's kernels, as launchers.
#include "binding.h"

// A tensor of rank 0 serves as one element of any rank, and any tensor as a vector of its elements.
static bool needs_reshape(int rank, int wanted)
{
    return rank >= 0 && rank != wanted && (wanted == 1 || (rank == 0 && wanted > 0));
}

static tg_tensor reshape(tg_tensor tensor, int rank)
{
    tg_tensor_info info = {0};
    tg_tensor_describe(tensor, &info); // if it fails, the view carries the same failure
    tg_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.extents[axis] = info.count;
    return tg_reshape(tensor, shape);
}

static tg_op apply_setting(tg_op op, const struct setting *setting)
{
    if (setting->kind == SETTING_TYPE)
        return tg_generic_type(op, setting->name, (tg_dtype)setting->value);
    return setting->kind == SETTING_HINT ? tg_hint(op, setting->name, setting->value)
                                         : tg_generic(op, setting->name, setting->value);
}

static tg_op make_launch(const struct launcher *launcher, const struct request *request,
                         const tg_tensor *tensors, const int *ranks)
{
    int count = launcher->info.parameter_count, view_count = 0;
    tg_argument arguments[MAX_ARGUMENTS];
    tg_tensor views[MAX_ARGUMENTS];
    for (int i = 0; i < count; i++) {
        if (launcher->kinds[i] == TG_PARAMETER_SCALAR) {
            arguments[i] = request->arguments[i];
            continue;
        }
        tg_tensor tensor = tensors[i];
        if (needs_reshape(ranks[i], launcher->ranks[i]))
            tensor = views[view_count++] = reshape(tensor, launcher->ranks[i]);
        arguments[i] = launcher->kinds[i] == TG_PARAMETER_MUT ? tg_pieces_argument(tg_mut(tensor))
                                                              : tg_tensor_argument(tensor);
    }
    // Its name has said if it is unsafe.
    tg_op op = tg_launch_unsafe(launcher->kernel, count > 0 ? arguments : NULL, count);
    for (int i = 0; i < view_count; i++)
        tg_release(views[i]);
    for (int i = 0; i < request->setting_count; i++)
        op = apply_setting(op, &request->settings[i]);
    return request->has_grid ? tg_grid(op, request->grid) : op;
}

static tg_status describe(struct launcher *launcher)
{
    tg_status status = tg_kernel_describe(launcher->kernel, &launcher->info);
    for (int i = 0; status == TG_OK && i < launcher->info.parameter_count; i++) {
        tg_parameter_info parameter = {0};
        status = tg_kernel_parameter(launcher->kernel, i, &parameter);
        launcher->kinds[i] = (uint8_t)parameter.kind;
        launcher->ranks[i] = (uint8_t)parameter.rank;
    }
    return status;
}

static PyObject *create_kernel(tg_module module, int index, PyObject *class)
{
    struct launcher *launcher = launcher_create(class);
    if (!launcher)
        return NULL;
    launcher->make = make_launch;
    launcher->kernel = tg_module_kernel_at(module, index);
    tg_status status = describe(launcher);
    if (status == TG_OK)
        return &launcher->base;
    raise_status(status);
    Py_DECREF(launcher);
    return NULL;
}

PyObject *kernels_of(tg_module module, PyObject *class)
{
    int count = tg_module_kernel_count(module);
    PyObject *kernels = PyTuple_New(count);
    for (int i = 0; kernels && i < count; i++) {
        PyObject *kernel = create_kernel(module, i, class);
        if (kernel)
            PyTuple_SET_ITEM(kernels, i, kernel);
        else
            Py_CLEAR(kernels);
    }
    return kernels;
}
