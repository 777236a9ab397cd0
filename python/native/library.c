// The kernel library's functions. Each takes its arrays and then its numbers, all by position;
// tegula.kernels gives them names and defaults.
#include "binding.h"

#include <tegula/kernels.h>

enum { MAX_NUMBERS = 8 };

typedef tg_op op_maker(const tg_tensor *t, const double *n);

// What an int cannot hold becomes -1, which the library refuses.
static int whole(double number)
{
    return number >= 0 && number <= INT_MAX ? (int)number : -1;
}

static int axis_of(double number)
{
    return number >= INT_MIN && number <= INT_MAX ? (int)number : INT_MAX;
}

static bool is_f32(tg_tensor tensor)
{
    tg_tensor_info info;
    return tg_tensor_describe(tensor, &info) == TG_OK && info.dtype == TG_F32;
}

// No array library has tf32 as a type, so it is a way to read f32.
static tg_op tg_gemm_in_tf32(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options)
{
    if (!is_f32(a) || !is_f32(b))
        return tg_refuse("gemm: with tf32=True, 'a' and 'b' must be f32");
    tg_tensor left = tg_reinterpret(a, TG_TF32), right = tg_reinterpret(b, TG_TF32);
    tg_op op = tg_gemm_with(c, left, right, options);
    tg_release(left);
    tg_release(right);
    return op;
}

static PyObject *call_library(op_maker *make, int array_count, int number_count,
                              PyObject *const *objects, Py_ssize_t count)
{
    if (count != array_count + number_count)
        return PyErr_Format(PyExc_TypeError, "expected %d arguments", array_count + number_count);
    double numbers[MAX_NUMBERS];
    for (int i = 0; i < number_count; i++) {
        numbers[i] = PyFloat_AsDouble(objects[array_count + i]);
        if (PyErr_Occurred())
            return NULL;
    }
    struct loan loan;
    if (!loan_begin(&loan, objects, array_count))
        return NULL;
    return loan_run(&loan, make(loan.tensors, numbers));
}

#define FUNCTION(name, array_count, number_count, ...)                                         \
    static tg_op make_##name(const tg_tensor *t, const double *n)                              \
    {                                                                                          \
        (void)n;                                                                               \
        return tg_##name(__VA_ARGS__);                                                         \
    }                                                                                          \
    static PyObject *call_##name(PyObject *module, PyObject *const *objects, Py_ssize_t count) \
    {                                                                                          \
        (void)module;                                                                          \
        return call_library(make_##name, (array_count), (number_count), objects, count);       \
    }
#include "library.def"
#undef FUNCTION

PyMethodDef library_functions[] = {
#define FUNCTION(name, ...) {#name, (PyCFunction)(void (*)(void))call_##name, METH_FASTCALL, NULL},
#include "library.def"
    {0},
};
