// The Kernel type: calling one launches it.
#include "binding.h"

#include <stddef.h>
#include <string.h>

struct kernel {
    PyObject base;
    vectorcallfunc call;
    tg_kernel handle;
    tg_kernel_info info;
    uint8_t kinds[MAX_ARGUMENTS]; // each a tg_parameter_kind
};

static bool read_integer(PyObject *number, tg_argument *argument)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    *argument = overflow == 0 ? tg_signed_argument(value)
                              : tg_unsigned_argument(PyLong_AsUnsignedLongLong(number));
    return !PyErr_Occurred();
}

static bool read_scalar(const struct kernel *kernel, int index, PyObject *object,
                        tg_argument *argument)
{
    if (PyLong_Check(object))
        return read_integer(object, argument);
    if (PyFloat_Check(object)) {
        *argument = tg_real_argument(PyFloat_AS_DOUBLE(object));
        return true;
    }
    tg_parameter_info parameter = {.name = ""};
    tg_kernel_parameter(kernel->handle, index, &parameter);
    PyObject *number = call_interop("number", "(Oss)", object, kernel->info.name, parameter.name);
    bool is_read = number && read_scalar(kernel, index, number, argument);
    Py_XDECREF(number);
    return is_read;
}

static bool read_arguments(const struct kernel *kernel, PyObject *const *objects,
                           const struct loan *loan, tg_argument *arguments)
{
    for (int i = 0; i < kernel->info.parameter_count; i++) {
        if (kernel->kinds[i] == TG_PARAMETER_MUT)
            arguments[i] = tg_pieces_argument(tg_mut(loan->tensors[i]));
        else if (kernel->kinds[i] != TG_PARAMETER_SCALAR)
            arguments[i] = tg_tensor_argument(loan->tensors[i]);
        else if (!read_scalar(kernel, i, objects[i], &arguments[i]))
            return false;
    }
    return true;
}

static bool set_hints(tg_op *op, PyObject *hints)
{
    if (!PyDict_Check(hints))
        return PyErr_Format(PyExc_TypeError, "'hints' must be a dict, such as {'warps': 8}");
    PyObject *key;
    PyObject *object;
    for (Py_ssize_t position = 0; PyDict_Next(hints, &position, &key, &object);) {
        const char *name = PyUnicode_AsUTF8(key);
        long long value = name ? PyLong_AsLongLong(object) : 0;
        if (PyErr_Occurred())
            return false;
        *op = tg_hint(*op, name, value);
    }
    return true;
}

static bool set_grid(tg_op *op, PyObject *counts)
{
    if (!PyTuple_Check(counts) || PyTuple_GET_SIZE(counts) > TG_MAX_RANK)
        return PyErr_Format(PyExc_TypeError, "'grid' must be a tuple of up to %d integers",
                            TG_MAX_RANK);
    tg_shape grid = {.rank = (int)PyTuple_GET_SIZE(counts)};
    for (int axis = 0; axis < grid.rank; axis++) {
        grid.extents[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(counts, axis));
        if (PyErr_Occurred())
            return false;
    }
    *op = tg_grid(*op, grid);
    return true;
}

static bool set_keyword(tg_op *op, PyObject *keyword, PyObject *object)
{
    const char *name = PyUnicode_AsUTF8(keyword);
    if (!name)
        return false;
    if (PyLong_Check(object) || PyIndex_Check(object)) {
        long long value = PyLong_AsLongLong(object);
        *op = tg_generic(*op, name, value);
        return !PyErr_Occurred();
    }
    if (strcmp(name, "hints") == 0)
        return object == Py_None || set_hints(op, object);
    if (strcmp(name, "grid") == 0)
        return object == Py_None || set_grid(op, object);
    tg_dtype dtype;
    if (!read_dtype(object, &dtype))
        return false;
    *op = tg_generic_type(*op, name, dtype);
    return true;
}

static bool make_launch(const struct kernel *kernel, PyObject *const *objects, PyObject *keywords,
                        const struct loan *loan, tg_op *op)
{
    int count = kernel->info.parameter_count;
    tg_argument arguments[MAX_ARGUMENTS];
    if (!read_arguments(kernel, objects, loan, arguments))
        return false;
    *op = tg_launch_unsafe(kernel->handle, arguments, count); // its name has said if it is
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        if (!set_keyword(op, PyTuple_GET_ITEM(keywords, i), objects[count + i])) {
            tg_release(*op);
            return false;
        }
    }
    return true;
}

static PyObject *call_kernel(PyObject *self, PyObject *const *objects, size_t flags,
                             PyObject *keywords)
{
    const struct kernel *kernel = (struct kernel *)self;
    int count = kernel->info.parameter_count;
    if (PyVectorcall_NARGS(flags) != count)
        return PyErr_Format(PyExc_TypeError, "%s takes %d arguments, but was given %zd",
                            kernel->info.signature, count, PyVectorcall_NARGS(flags));
    if (count > MAX_ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "from Python, a kernel takes up to %d arguments",
                            MAX_ARGUMENTS);
    PyObject *arrays[MAX_ARGUMENTS];
    for (int i = 0; i < count; i++)
        arrays[i] = kernel->kinds[i] == TG_PARAMETER_SCALAR ? NULL : objects[i];
    struct loan loan;
    tg_op op;
    if (!loan_begin(&loan, arrays, count))
        return NULL;
    if (make_launch(kernel, objects, keywords, &loan, &op))
        return loan_run(&loan, op);
    loan_end(&loan);
    return NULL;
}

static void destroy_kernel(PyObject *self)
{
    tg_release(((struct kernel *)self)->handle);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *get_name(PyObject *self, void *unused)
{
    (void)unused;
    const tg_kernel_info *info = &((struct kernel *)self)->info;
    return PyUnicode_FromFormat("%s%s", info->name, info->is_unsafe ? "_unsafe" : "");
}

static PyObject *get_signature(PyObject *self, void *unused)
{
    (void)unused;
    return PyUnicode_FromFormat("%s", ((struct kernel *)self)->info.signature);
}

static PyObject *represent(PyObject *self)
{
    return PyUnicode_FromFormat("<tegula.Kernel %s>", ((struct kernel *)self)->info.signature);
}

static PyGetSetDef properties[] = {
    {"name", get_name, NULL, "Its name; that of an unsafe kernel ends in _unsafe.", NULL},
    {"signature", get_signature, NULL, "Its declaration, on one line.", NULL},
    {0},
};

PyTypeObject kernel_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "tegula.Kernel",
    .tp_doc = "A kernel. Call it with its arguments, then its generics, hints and grid by keyword.",
    .tp_basicsize = sizeof(struct kernel),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(struct kernel, call),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = destroy_kernel,
    .tp_repr = represent,
    .tp_getset = properties,
};

static PyObject *create_kernel(tg_module module, int index)
{
    struct kernel *kernel = PyObject_New(struct kernel, &kernel_type);
    if (!kernel)
        return NULL;
    kernel->call = call_kernel;
    kernel->handle = tg_module_kernel_at(module, index);
    tg_status status = tg_kernel_describe(kernel->handle, &kernel->info);
    for (int i = 0; status == TG_OK && i < kernel->info.parameter_count && i < MAX_ARGUMENTS; i++) {
        tg_parameter_info parameter = {0};
        status = tg_kernel_parameter(kernel->handle, i, &parameter);
        kernel->kinds[i] = (uint8_t)parameter.kind;
    }
    if (status == TG_OK)
        return &kernel->base;
    raise_status(status);
    Py_DECREF(kernel);
    return NULL;
}

PyObject *kernels_of(tg_module module)
{
    int count = tg_module_kernel_count(module);
    PyObject *kernels = PyTuple_New(count);
    for (int i = 0; kernels && i < count; i++) {
        PyObject *kernel = create_kernel(module, i);
        if (kernel)
            PyTuple_SET_ITEM(kernels, i, kernel);
        else
            Py_CLEAR(kernels);
    }
    return kernels;
}
