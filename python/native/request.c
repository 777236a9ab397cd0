// Reads a call's scalars and keywords, so that its op can be made without the GIL.
#include "binding.h"

#include <string.h>

static bool read_integer(PyObject *number, tg_argument *argument)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    *argument = overflow == 0 ? tg_signed_argument(value)
                              : tg_unsigned_argument(PyLong_AsUnsignedLongLong(number));
    return !PyErr_Occurred();
}

static bool read_scalar(const struct launcher *launcher, int index, PyObject *object,
                        tg_argument *argument)
{
    if (launcher->function) {
        *argument = tg_real_argument(PyFloat_AsDouble(object));
        return !PyErr_Occurred();
    }
    if (PyLong_Check(object))
        return read_integer(object, argument);
    if (PyFloat_Check(object)) {
        *argument = tg_real_argument(PyFloat_AS_DOUBLE(object));
        return true;
    }
    tg_parameter_info parameter = {.name = ""};
    tg_kernel_parameter(launcher->kernel, index, &parameter);
    PyObject *number = call_interop("number", "(Oss)", object, launcher->info.name, parameter.name);
    bool is_read = number && read_scalar(launcher, index, number, argument);
    Py_XDECREF(number);
    return is_read;
}

static bool add_setting(struct request *request, struct setting setting)
{
    if (PyErr_Occurred())
        return false;
    if (request->setting_count == MAX_SETTINGS)
        return PyErr_Format(PyExc_TypeError, "a launch takes up to %d generics and hints",
                            MAX_SETTINGS);
    request->settings[request->setting_count++] = setting;
    return true;
}

static bool read_hints(struct request *request, PyObject *hints)
{
    if (!PyDict_Check(hints))
        return PyErr_Format(PyExc_TypeError, "'hints' must be a dict, such as {'warps': 8}");
    PyObject *key;
    PyObject *object;
    for (Py_ssize_t position = 0; PyDict_Next(hints, &position, &key, &object);) {
        const char *name = PyUnicode_AsUTF8(key);
        long long value = name ? PyLong_AsLongLong(object) : 0;
        if (!add_setting(request, (struct setting){SETTING_HINT, name, value}))
            return false;
    }
    return true;
}

static bool read_grid(struct request *request, PyObject *counts)
{
    if (!PyTuple_Check(counts) || PyTuple_GET_SIZE(counts) > TG_MAX_RANK)
        return PyErr_Format(PyExc_TypeError, "'grid' must be a tuple of up to %d integers",
                            TG_MAX_RANK);
    request->has_grid = true;
    request->grid = (tg_shape){.rank = (int)PyTuple_GET_SIZE(counts)};
    for (int axis = 0; axis < request->grid.rank; axis++) {
        request->grid.extents[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(counts, axis));
        if (PyErr_Occurred())
            return false;
    }
    return true;
}

static bool read_keyword(struct request *request, PyObject *keyword, PyObject *object)
{
    const char *name = PyUnicode_AsUTF8(keyword);
    if (!name)
        return false;
    if (PyLong_Check(object) || PyIndex_Check(object))
        return add_setting(request,
                           (struct setting){SETTING_GENERIC, name, PyLong_AsLongLong(object)});
    if (strcmp(name, "hints") == 0)
        return object == Py_None || read_hints(request, object);
    if (strcmp(name, "grid") == 0)
        return object == Py_None || read_grid(request, object);
    tg_dtype dtype;
    return read_dtype(object, &dtype) &&
           add_setting(request, (struct setting){SETTING_TYPE, name, dtype});
}

bool request_read(struct request *request, const struct launcher *launcher,
                  PyObject *const *objects, Py_ssize_t count, PyObject *keywords)
{
    if (count != launcher->info.parameter_count)
        return PyErr_Format(PyExc_TypeError, "%s takes %d arguments, but was given %zd",
                            launcher->info.signature, launcher->info.parameter_count, count);
    request->has_grid = false;
    request->setting_count = 0;
    for (int i = 0; i < count; i++)
        if (launcher->kinds[i] == TG_PARAMETER_SCALAR &&
            !read_scalar(launcher, i, objects[i], &request->arguments[i]))
            return false;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++)
        if (!read_keyword(request, PyTuple_GET_ITEM(keywords, i), objects[count + i]))
            return false;
    return true;
}
