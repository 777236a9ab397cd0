// The base type of kernels and library functions: calling one launches it.
//
// A subclass's `__call__`, in Python, says what any call does, and is what torch.compile traces.
// The interpreter comes here first, and goes on to that only for a call that is not a plain launch.
#include "binding.h"

#include <stddef.h>

// A call's arrays by parameter, and those of PyTorch that it writes.
struct arrays {
    PyObject *all[MAX_ARGUMENTS], *written[MAX_ARGUMENTS];
    int written_count;
};

static bool sort_arrays(struct arrays *arrays, const struct launcher *launcher,
                        PyObject *const *objects)
{
    arrays->written_count = 0;
    for (int i = 0; i < launcher->info.parameter_count; i++) {
        arrays->all[i] = launcher->kinds[i] == TG_PARAMETER_SCALAR ? NULL : objects[i];
        int family = arrays->all[i] ? family_of(objects[i]) : FAMILY_OTHER;
        if (family < 0 || (family == FAMILY_TORCH && !torch_check_view(objects[i], launcher, i)))
            return false;
        if (family == FAMILY_TORCH && launcher_writes(launcher, i))
            arrays->written[arrays->written_count++] = objects[i];
    }
    return true;
}

// On success the loan has begun.
static bool make_op(const struct launcher *launcher, const struct request *request,
                    const struct arrays *arrays, struct loan *loan, tg_op *op, tg_choice *chosen)
{
    if (!loan_begin(loan, arrays->all, launcher->info.parameter_count))
        return false;
    *op = launcher->make(launcher, request, loan->tensors, loan->ranks);
    if (!launcher->search)
        return true;
    PyThreadState *thread = PyEval_SaveThread();
    *op = search_apply(launcher->search, *op, chosen);
    PyEval_RestoreThread(thread);
    if (!PyErr_Occurred())
        return true;
    tg_release(*op);
    loan_end(loan);
    return false;
}

static PyObject *launch(PyObject *self, PyObject *const *objects, Py_ssize_t count,
                        PyObject *keywords)
{
    const struct launcher *launcher = (struct launcher *)self;
    struct request request;
    struct arrays arrays;
    struct loan loan;
    tg_op op;
    if (!request_read(&request, launcher, objects, count, keywords) ||
        !sort_arrays(&arrays, launcher, objects) ||
        !make_op(launcher, &request, &arrays, &loan, &op, NULL))
        return NULL;
    // Before it runs, since a launch that fails a check may have written too.
    if (torch_note_writes(arrays.written, arrays.written_count))
        return loan_run(&loan, op);
    tg_release(op);
    loan_end(&loan);
    return NULL;
}

static PyObject *settings_of(const tg_choice *choice)
{
    PyObject *settings = PyTuple_New(choice->count);
    for (int i = 0; settings && i < choice->count; i++) {
        const tg_setting *setting = &choice->settings[i];
        PyObject *pair = Py_BuildValue("(sL)", setting->name, (long long)setting->value);
        if (pair)
            PyTuple_SET_ITEM(settings, i, pair);
        else
            Py_CLEAR(settings);
    }
    return settings;
}

static PyObject *choose(PyObject *self, PyObject *const *objects, Py_ssize_t count,
                        PyObject *keywords)
{
    const struct launcher *launcher = (struct launcher *)self;
    struct request request;
    struct arrays arrays;
    struct loan loan;
    tg_op op;
    tg_choice chosen = {0};
    if (!request_read(&request, launcher, objects, count, keywords) ||
        !sort_arrays(&arrays, launcher, objects) ||
        !make_op(launcher, &request, &arrays, &loan, &op, &chosen))
        return NULL;
    tg_status status = tg_check(op);
    PyObject *settings = status == TG_OK ? settings_of(&chosen) : raise_status(status);
    tg_release(op);
    loan_end(&loan);
    return settings;
}

static void keep_text(void *context, const void *bytes, size_t size)
{
    PyGILState_STATE state = PyGILState_Ensure();
    *(PyObject **)context = PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)size, "replace");
    PyGILState_Release(state);
}

static PyObject *explain(PyObject *self, PyObject *const *objects, Py_ssize_t count,
                         PyObject *keywords)
{
    const struct launcher *launcher = (struct launcher *)self;
    struct request request;
    struct arrays arrays;
    struct loan loan;
    tg_op op;
    int architecture;
    if (count < 1)
        return PyErr_Format(PyExc_TypeError, "the architecture is missing");
    if (!PyArg_Parse(objects[0], "i", &architecture) ||
        !request_read(&request, launcher, objects + 1, count - 1, keywords) ||
        !sort_arrays(&arrays, launcher, objects + 1) ||
        !make_op(launcher, &request, &arrays, &loan, &op, NULL))
        return NULL;
    PyObject *text = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = tg_explain(op, architecture, keep_text, &text);
    PyEval_RestoreThread(thread);
    if (status != TG_OK)
        raise_status(status);
    loan_end(&loan);
    return text;
}

// -1 if it has raised.
static int needs_python(const struct launcher *launcher, PyObject *const *objects, Py_ssize_t count)
{
    if (count != launcher->info.parameter_count)
        return true;
    bool has_torch = false;
    for (int i = 0; i < count; i++) {
        int family =
            launcher->kinds[i] == TG_PARAMETER_SCALAR ? FAMILY_OTHER : family_of(objects[i]);
        if (family < 0 || family == FAMILY_SYMBOLIC)
            return family < 0 ? -1 : true;
        has_torch |= family == FAMILY_TORCH;
    }
    return has_torch ? torch_may_trace() : false;
}

static PyObject *call(PyObject *self, PyObject *const *objects, size_t flags, PyObject *keywords)
{
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    int is_special = needs_python((struct launcher *)self, objects, count);
    if (is_special == 0)
        return launch(self, objects, count, keywords);
    PyObject *method = is_special > 0 ? PyObject_GetAttrString(self, "__call__") : NULL;
    PyObject *result = method ? PyObject_Vectorcall(method, objects, flags, keywords) : NULL;
    Py_XDECREF(method);
    return result;
}

static void destroy(PyObject *self)
{
    struct launcher *launcher = (struct launcher *)self;
    search_destroy(launcher->search);
    if (!launcher->untuned)
        tg_release(launcher->kernel);
    Py_XDECREF(launcher->untuned);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *get_name(PyObject *self, void *unused)
{
    (void)unused;
    const tg_kernel_info *info = &((struct launcher *)self)->info;
    return PyUnicode_FromFormat("%s%s", info->name, info->is_unsafe ? "_unsafe" : "");
}

static PyObject *get_signature(PyObject *self, void *unused)
{
    (void)unused;
    return PyUnicode_FromFormat("%s", ((struct launcher *)self)->info.signature);
}

static PyObject *describe_parameter(const struct launcher *launcher, int index)
{
    tg_parameter_info parameter = {.name = ""};
    if (!launcher->function)
        tg_kernel_parameter(launcher->kernel, index, &parameter);
    bool is_scalar = launcher->kinds[index] == TG_PARAMETER_SCALAR;
    return Py_BuildValue("(ss)", parameter.name,
                         is_scalar                          ? "scalar"
                         : launcher_writes(launcher, index) ? "written"
                                                            : "read");
}

static PyObject *describe_generic(const struct launcher *launcher, int index)
{
    tg_generic_info generic = {.name = ""};
    tg_kernel_generic(launcher->kernel, index, &generic);
    return PyUnicode_FromString(generic.name);
}

static PyObject *list_of(const struct launcher *launcher, int count,
                         PyObject *(*item_of)(const struct launcher *, int))
{
    PyObject *items = PyTuple_New(count);
    for (int i = 0; items && i < count; i++) {
        PyObject *item = item_of(launcher, i);
        if (item)
            PyTuple_SET_ITEM(items, i, item);
        else
            Py_CLEAR(items);
    }
    return items;
}

static PyObject *describe(PyObject *self, PyObject *unused)
{
    (void)unused;
    const struct launcher *launcher = (struct launcher *)self;
    const tg_kernel_info *info = &launcher->info;
    return Py_BuildValue("(NNO)", list_of(launcher, info->parameter_count, describe_parameter),
                         list_of(launcher, info->generic_count, describe_generic),
                         info->uses_variables ? Py_True : Py_False);
}

static PyGetSetDef properties[] = {
    {"name", get_name, NULL, "Its name; that of an unsafe kernel ends in _unsafe.", NULL},
    {"signature", get_signature, NULL, "Its declaration, on one line.", NULL},
    {0},
};

#define WITH_KEYWORDS(function) \
    (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

static PyMethodDef methods[] = {
    {"_launch", WITH_KEYWORDS(launch), "Launches now, whoever may be tracing."},
    {"_choose", WITH_KEYWORDS(choose), "Gives the settings with which `_launch` would."},
    {"_explain", WITH_KEYWORDS(explain), "Explains a launch for an architecture, given first."},
    {"_prepare_for_xla", WITH_KEYWORDS(xla_prepare), "Keeps a call under a number, given first."},
    {"_describe", describe, METH_NOARGS, "Its parameters, its generics, and if it has state."},
    {0},
};

PyTypeObject launcher_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "tegula._native.Launcher",
    .tp_basicsize = sizeof(struct launcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_vectorcall_offset = offsetof(struct launcher, call),
    .tp_dealloc = destroy,
    .tp_methods = methods,
    .tp_getset = properties,
};

struct launcher *launcher_create(PyObject *class)
{
    PyTypeObject *type = (PyTypeObject *)class;
    if (!PyType_Check(class) || type == &launcher_type || !PyType_IsSubtype(type, &launcher_type))
        return (struct launcher *)PyErr_Format(PyExc_TypeError, "%R is no kind of launcher", class);
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL; // a class with its own `__call__` has lost it
    struct launcher *launcher = (struct launcher *)type->tp_alloc(type, 0);
    if (launcher)
        launcher->call = call;
    return launcher;
}
