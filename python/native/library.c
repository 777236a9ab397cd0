// The kernel library's functions. Each takes its arrays and then its numbers, all by position;
// tegula.kernels gives them names and defaults.
#include "binding.h"

#include <tegula/kernels.h>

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

// Nor do they lend 4-bit integers, so bytes stand for pairs of them if they are half as many as the
// columns of `matrix`. Gives a new handle to those pairs, or a zeroed one.
static tg_tensor pairs_in(tg_tensor codes, tg_tensor matrix)
{
    tg_tensor_info own, other;
    bool are_pairs = tg_tensor_describe(codes, &own) == TG_OK &&
                     tg_tensor_describe(matrix, &other) == TG_OK &&
                     (own.dtype == TG_U8 || own.dtype == TG_I8) &&
                     2 * own.shape.extents[1] == other.shape.extents[1] && own.shape.extents[1];
    return are_pairs ? tg_reinterpret(codes, own.dtype == TG_U8 ? TG_U4 : TG_I4) : (tg_tensor){0};
}

static tg_op tg_gemm_of_codes(const tg_tensor *t, const tg_gemm_options *options)
{
    tg_tensor pairs = pairs_in(t[2], t[1]);
    tg_op op = tg_gemm_quantized(t[0], t[1], pairs.id ? pairs : t[2], t[3], t[4], options);
    tg_release(pairs);
    return op;
}

static tg_op tg_quantize_to_codes(const tg_tensor *t)
{
    tg_tensor pairs = pairs_in(t[0], t[3]);
    tg_op op = tg_quantize(pairs.id ? pairs : t[0], t[1], t[2], t[3]);
    tg_release(pairs);
    return op;
}

#define FUNCTION(name, output_count, array_count, number_count, ...) \
    static tg_op make_##name(const tg_tensor *t, const double *n)    \
    {                                                                \
        (void)n;                                                     \
        return tg_##name(__VA_ARGS__);                               \
    }
#include "library.def"
#undef FUNCTION

static const struct function {
    const char *name;
    tg_op (*make)(const tg_tensor *arrays, const double *numbers);
    int output_count, array_count, number_count;
} functions[] = {
#define FUNCTION(name, output_count, array_count, number_count, ...) \
    {#name, make_##name, (output_count), (array_count), (number_count)},
#include "library.def"
};

static tg_op make_call(const struct launcher *launcher, const struct request *request,
                       const tg_tensor *tensors, const int *ranks)
{
    (void)ranks;
    double numbers[MAX_ARGUMENTS];
    for (int i = 0, count = 0; i < launcher->info.parameter_count; i++)
        if (launcher->kinds[i] == TG_PARAMETER_SCALAR)
            numbers[count++] = request->arguments[i].as.real_value;
    return launcher->function(tensors, numbers);
}

static PyObject *create_function(const struct function *function, PyObject *class)
{
    struct launcher *launcher = launcher_create(class);
    if (!launcher)
        return NULL;
    launcher->make = make_call;
    launcher->function = function->make;
    launcher->info.name = launcher->info.signature = function->name;
    launcher->info.parameter_count = function->array_count + function->number_count;
    for (int i = 0; i < function->array_count; i++)
        launcher->kinds[i] = i < function->output_count ? TG_PARAMETER_MUT : TG_PARAMETER_CONST;
    return &launcher->base;
}

PyObject *library_functions(PyObject *module, PyObject *class)
{
    (void)module;
    const int count = sizeof functions / sizeof functions[0];
    PyObject *all = PyTuple_New(count);
    for (int i = 0; all && i < count; i++) {
        PyObject *function = create_function(&functions[i], class);
        if (function)
            PyTuple_SET_ITEM(all, i, function);
        else
            Py_CLEAR(all);
    }
    return all;
}
