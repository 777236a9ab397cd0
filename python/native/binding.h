// What the parts of the extension module share. All of it needs the GIL, unless it says otherwise.
#ifndef TEGULA_PYTHON_BINDING_H
#define TEGULA_PYTHON_BINDING_H

#include <Python.h>
#include <tegula/tegula.h>

enum { MAX_ARGUMENTS = 64, MAX_SETTINGS = 64, MAX_GPUS = 64 };

// Raises the exception for a failure and its message, and gives NULL.
PyObject *raise_status(tg_status status);

// Calls a function of tegula._interop, with arguments as Py_BuildValue takes them for a tuple.
PyObject *call_interop(const char *function, const char *format, ...);

// As tegula._interop.family numbers them.
enum family {
    FAMILY_OTHER,
    FAMILY_TORCH,
    FAMILY_SYMBOLIC, // it may stand for an array that is being traced
};

// By the array's type. -1 if it has raised.
int family_of(PyObject *array);

// The arrays of one call, lent to Tegula as tensors. Functions that give false have raised.
struct loan {
    int count;
    tg_tensor tensors[MAX_ARGUMENTS]; // zeroed where the array was NULL or None
    int ranks[MAX_ARGUMENTS];
    PyObject *capsules[MAX_ARGUMENTS];
    struct known_view *views[MAX_ARGUMENTS]; // set where the tensor is kept for later calls
    int gpu;                                 // -1 until a stream has been chosen
    void *native;                            // that CUstream
    tg_stream stream;                        // and its handle, which is not the loan's to release
    bool must_wait;                          // an array is not ordered by that stream
};

// On failure nothing is left to end.
bool loan_begin(struct loan *loan, PyObject *const *arrays, int count);
void loan_end(struct loan *loan);

// Runs the op on the arrays' stream and ends the loan. Gives None, or NULL if it has raised.
PyObject *loan_run(struct loan *loan, tg_op op);

// For the child of a fork, which has no use of its parent's GPUs, and nothing to wait for on them.
void loan_forget_streams(void);

// Makes `synchronize` wait for this GPU too. It needs no GIL.
void note_gpu(int gpu);

PyObject *synchronize(PyObject *module, PyObject *unused);

// Takes a name such as "f16", or the type object of an array library.
bool read_dtype(PyObject *object, tg_dtype *dtype);

// What one call gives besides its arrays. Its texts are borrowed from the call's objects.
struct request {
    tg_argument arguments[MAX_ARGUMENTS]; // set where the parameter is a scalar
    bool has_grid;
    tg_shape grid;
    int setting_count;
    struct setting {
        enum { SETTING_GENERIC, SETTING_TYPE, SETTING_HINT } kind;
        const char *name;
        int64_t value;
    } settings[MAX_SETTINGS];
};

// A kernel, or a function of the library. It never changes once it is made.
struct launcher {
    PyObject base;
    vectorcallfunc call;
    // Needs no GIL. `ranks` are those of the tensors.
    tg_op (*make)(const struct launcher *launcher, const struct request *request,
                  const tg_tensor *tensors, const int *ranks);
    tg_kernel kernel; // zeroed for a function
    tg_op (*function)(const tg_tensor *arrays, const double *numbers);
    tg_kernel_info info;
    uint8_t kinds[MAX_ARGUMENTS]; // each a tg_parameter_kind
    uint8_t ranks[MAX_ARGUMENTS];
    struct search *search; // if it is tuned; then `kernel` belongs to `untuned`
    PyObject *untuned;
};

extern PyTypeObject launcher_type;

// A zeroed instance of a subclass of launcher_type.
struct launcher *launcher_create(PyObject *class);

static inline bool launcher_writes(const struct launcher *launcher, int index)
{
    return launcher->kinds[index] == TG_PARAMETER_MUT ||
           launcher->kinds[index] == TG_PARAMETER_ATOMIC ||
           launcher->kinds[index] == TG_PARAMETER_POINTER;
}

// The objects are a vectorcall's.
bool request_read(struct request *request, const struct launcher *launcher,
                  PyObject *const *objects, Py_ssize_t count, PyObject *keywords);

// Tuples of instances of `class`.
PyObject *kernels_of(tg_module module, PyObject *class);
PyObject *library_functions(PyObject *module, PyObject *class);

// A launcher like the kernel's, with a search.
PyObject *search_attach(PyObject *module, PyObject *arguments);
void search_destroy(struct search *search);

// As tg_autotune. Call it without the GIL, as a search is slow.
tg_op search_apply(const struct search *search, tg_op launch, tg_choice *chosen);

// Whether PyTorch may want to record a launch on its tensors, and not run it. -1 if it has raised.
int torch_may_trace(void);
bool torch_check_view(PyObject *tensor, const struct launcher *launcher, int index);
bool torch_note_writes(PyObject *const *tensors, int count);

// Launcher._prepare_for_xla, and the handlers that run what it has prepared.
PyObject *xla_prepare(PyObject *self, PyObject *const *objects, Py_ssize_t count,
                      PyObject *keywords);
PyObject *xla_handlers(PyObject *module, PyObject *unused);

#endif
