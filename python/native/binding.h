// What the parts of the extension module share. All of it needs the GIL.
#ifndef TEGULA_PYTHON_BINDING_H
#define TEGULA_PYTHON_BINDING_H

#include <Python.h>
#include <tegula/tegula.h>

enum { MAX_ARGUMENTS = 128 };

// Raises the exception for a failure and its message, and gives NULL.
PyObject *raise_status(tg_status status);

// Calls a function of tegula._interop, with arguments as Py_BuildValue takes them for a tuple.
PyObject *call_interop(const char *function, const char *format, ...);

// The arrays of one call, lent to Tegula as tensors. Functions that give false have raised.
struct loan {
    int count;
    tg_tensor tensors[MAX_ARGUMENTS]; // zeroed where the array was NULL or None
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

PyObject *synchronize(PyObject *module, PyObject *unused);

// Takes a name such as "f16", or the type object of an array library.
bool read_dtype(PyObject *object, tg_dtype *dtype);

extern PyTypeObject kernel_type;

// A tuple of the module's kernels.
PyObject *kernels_of(tg_module module);

extern PyMethodDef library_functions[];

#endif
