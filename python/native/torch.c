// What a launch owes PyTorch beyond DLPack, by the cheapest calls that it offers.
#include "binding.h"

enum { TRACING_TESTS = 3 };

// As tegula._interop.torch_hooks gives them. They are kept for ever.
static struct {
    PyObject *tracing_tests[TRACING_TESTS];
    PyObject *is_negated, *increment_versions;
} hooks;

static bool find_hooks(void)
{
    if (hooks.increment_versions)
        return true;
    PyObject *found = call_interop("torch_hooks", "()");
    return found &&
           PyArg_ParseTuple(found, "(OOO)OO", &hooks.tracing_tests[0], &hooks.tracing_tests[1],
                            &hooks.tracing_tests[2], &hooks.is_negated, &hooks.increment_versions);
}

// Takes over a call's result. -1 if it has raised.
static int truth_of(PyObject *result)
{
    int truth = result ? PyObject_IsTrue(result) : -1;
    Py_XDECREF(result);
    return truth;
}

int torch_may_trace(void)
{
    int truth = find_hooks() ? 0 : -1;
    for (int i = 0; i < TRACING_TESTS && truth == 0; i++)
        truth = truth_of(PyObject_CallNoArgs(hooks.tracing_tests[i]));
    return truth;
}

// DLPack would give the elements without their sign.
bool torch_check_view(PyObject *tensor, const struct launcher *launcher, int index)
{
    int is_negated = find_hooks() ? truth_of(PyObject_CallOneArg(hooks.is_negated, tensor)) : -1;
    if (is_negated > 0)
        Py_XDECREF(call_interop("refuse_negated", "(Oi)", launcher, index));
    return is_negated == 0;
}

bool torch_note_writes(PyObject *const *tensors, int count)
{
    if (count == 0)
        return true;
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(tensors[i]));
    bool is_noted = tuple && truth_of(PyObject_CallOneArg(hooks.increment_versions, tuple)) >= 0;
    Py_XDECREF(tuple);
    return is_noted;
}
