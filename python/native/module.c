// The extension module tegula._native: compiling, errors, and what the Python half does for it.
#include "binding.h"

#include <pthread.h>
#include <string.h>

static PyObject *interop;

PyObject *call_interop(const char *function, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    PyObject *arguments = Py_VaBuildValue(format, list);
    va_end(list);
    PyObject *callee = arguments ? PyObject_GetAttrString(interop, function) : NULL;
    PyObject *result = callee ? PyObject_CallObject(callee, arguments) : NULL;
    Py_XDECREF(callee);
    Py_XDECREF(arguments);
    return result;
}

PyObject *raise_status(tg_status status)
{
    PyObject *message = PyUnicode_DecodeUTF8(tg_error(), (Py_ssize_t)strlen(tg_error()), "replace");
    PyObject *error = message ? call_interop("error", "(iN)", (int)status, message) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

static bool find_dtype(PyObject *name, tg_dtype *dtype)
{
    for (int i = TG_BOOL; PyUnicode_Check(name) && tg_dtype_bits((tg_dtype)i) > 0; i++) {
        *dtype = (tg_dtype)i;
        if (PyUnicode_CompareWithASCIIString(name, tg_dtype_name(*dtype)) == 0)
            return true;
    }
    return false;
}

bool read_dtype(PyObject *object, tg_dtype *dtype)
{
    if (find_dtype(object, dtype))
        return true;
    PyObject *name = call_interop("element_type", "(O)", object);
    bool is_found = name && find_dtype(name, dtype);
    if (name && !is_found)
        PyErr_Format(PyExc_TypeError, "%R is neither an integer nor an element type", object);
    Py_XDECREF(name);
    return is_found;
}

// The texts belong to the tuple's items; the array is for PyMem_Free.
static const char **read_texts(PyObject *tuple, int *count)
{
    *count = (int)PyTuple_GET_SIZE(tuple);
    const char **texts = PyMem_Calloc((size_t)*count + 1, sizeof *texts);
    if (!texts)
        PyErr_NoMemory();
    for (int i = 0; texts && i < *count; i++) {
        if (!PyArg_Parse(PyTuple_GET_ITEM(tuple, i), "y", &texts[i])) {
            PyMem_Free(texts);
            texts = NULL;
        }
    }
    return texts;
}

static PyObject *open_with(PyObject *class, const char *source, const tg_module_options *options)
{
    PyThreadState *thread = PyEval_SaveThread();
    tg_module module =
        source ? tg_module_compile(source, options) : tg_module_load(options->name, options);
    PyEval_RestoreThread(thread);
    tg_status status = tg_check(module);
    PyObject *kernels = status == TG_OK ? kernels_of(module, class) : raise_status(status);
    tg_release(module);
    return kernels;
}

static PyObject *open_module(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *class;
    const char *source;
    PyObject *defines;
    PyObject *folders;
    int no_unsafe;
    tg_module_options options = {0};
    if (!PyArg_ParseTuple(arguments, "OzyO!O!p", &class, &source, &options.name, &PyTuple_Type,
                          &defines, &PyTuple_Type, &folders, &no_unsafe))
        return NULL;
    options.no_unsafe = no_unsafe;
    options.defines = read_texts(defines, &options.define_count);
    options.folders = options.defines ? read_texts(folders, &options.folder_count) : NULL;
    PyObject *kernels = options.folders ? open_with(class, source, &options) : NULL;
    PyMem_Free((void *)options.defines);
    PyMem_Free((void *)options.folders);
    return kernels;
}

static PyMethodDef functions[] = {
    {"open_module", open_module, METH_VARARGS,
     "Gives the kernels of a source, or of the file `name` if the source is None."},
    {"library_functions", library_functions, METH_O, "Gives the functions of library.def."},
    {"attach_search", search_attach, METH_VARARGS, "Gives a kernel that tunes itself."},
    {"xla_handlers", xla_handlers, METH_NOARGS, "Gives capsules for the CPU and for CUDA."},
    {"synchronize", synchronize, METH_NOARGS,
     "Waits for all launches, and raises the first failure among them."},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tegula._native",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void)
{
    if (pthread_atfork(NULL, NULL, loan_forget_streams) != 0)
        return PyErr_NoMemory();
    interop = PyImport_ImportModule("tegula._interop");
    PyObject *module = interop ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddType(module, &launcher_type) != 0 ||
                   PyModule_AddStringConstant(module, "VERSION", TG_VERSION) != 0))
        Py_CLEAR(module);
    return module;
}
