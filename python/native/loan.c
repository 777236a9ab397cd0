// Lends other libraries' arrays to Tegula through DLPack, and runs ops on their streams.
//
// An array's library keeps its memory valid in the order of its current stream, so nothing of it
// is held once the op is queued. Where there is no such stream, as on a CPU, Tegula orders the
// array's uses by their addresses, and the call waits.
#include "binding.h"

#include "dlpack/dlpack.h"

#include <stdatomic.h>

// DLPack's table of C functions on an array's type, which spares a call into Python.
struct exchange {
    uint32_t major, minor;
    const struct exchange *older;
    void (*allocate)(void), (*export_managed)(void), (*import_managed)(void);
    int (*describe)(void *array, struct dlpack_tensor *tensor); // may be NULL
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
};

enum { MAX_STREAMS = 256, MAX_VIEWS = 1021 };

// The streams that calls have used. The oldest gives way to a new one.
static struct known_stream {
    int gpu;
    void *native;
    tg_stream stream;
    PyObject *owner; // keeps `native` from being destroyed
} streams[MAX_STREAMS];
static size_t streams_seen;
static _Atomic uint64_t gpus_used; // a bit for each

// Tensors from earlier calls, by a hash of their addresses. They own nothing, so one serves again
// whenever an array has just that address and layout.
static struct known_view {
    tg_tensor tensor;
    tg_stream stream;
    int loans;
    struct dlpack_tensor described; // its two pointers are stale
    int64_t extents[TG_MAX_RANK], strides[TG_MAX_RANK];
} views[MAX_VIEWS];

static const struct exchange *look_up_exchange(PyTypeObject *type)
{
    PyObject *capsule = PyObject_GetAttrString((PyObject *)type, "__dlpack_c_exchange_api__");
    const struct exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule); // the table lasts as long as the process
    PyErr_Clear();
    while (exchange && exchange->major != DLPACK_MAJOR)
        exchange = exchange->older;
    return exchange && exchange->describe && exchange->current_stream ? exchange : NULL;
}

struct array_type {
    PyTypeObject *type;
    const struct exchange *exchange;
    enum family family;
};

// NULL if it has raised. The result lasts until the next call.
static const struct array_type *type_of(PyObject *array)
{
    static struct array_type recent[8];
    static size_t next;
    const size_t size = sizeof recent / sizeof recent[0];
    PyTypeObject *type = Py_TYPE(array);
    for (size_t i = 0; i < size; i++)
        if (recent[i].type == type)
            return &recent[i];
    PyObject *family = call_interop("family", "(O)", type);
    if (!family)
        return NULL;
    struct array_type found = {type, look_up_exchange(type), (enum family)PyLong_AsLong(family)};
    Py_DECREF(family);
    struct array_type *place = &recent[next++ % size];
    PyTypeObject *displaced = place->type;
    Py_INCREF(type);
    *place = found;
    Py_XDECREF(displaced);
    return place;
}

int family_of(PyObject *array)
{
    const struct array_type *type = type_of(array);
    return type ? (int)type->family : -1;
}

void note_gpu(int gpu)
{
    if (gpu >= 0 && gpu < MAX_GPUS)
        gpus_used |= (uint64_t)1 << gpu;
}

static bool choose_stream(struct loan *loan, int gpu, void *native, PyObject *owner)
{
    loan->gpu = gpu;
    loan->native = native;
    for (size_t i = 0; i < streams_seen && i < MAX_STREAMS; i++) {
        loan->stream = streams[i].stream;
        if (streams[i].gpu == gpu && streams[i].native == native)
            return true;
    }
    loan->stream = tg_stream_borrow(tg_device_cuda(gpu), native);
    tg_status status = tg_check(loan->stream);
    if (status != TG_OK)
        return raise_status(status);
    note_gpu(gpu);
    struct known_stream *place = &streams[streams_seen++ % MAX_STREAMS];
    struct known_stream oldest = *place;
    Py_XINCREF(owner);
    *place = (struct known_stream){gpu, native, loan->stream, owner};
    tg_release(oldest.stream);
    Py_XDECREF(oldest.owner);
    return true;
}

static bool is_on_gpu(const struct dlpack_tensor *tensor)
{
    return tensor->device_type == DLPACK_CUDA || tensor->device_type == DLPACK_CUDA_MANAGED;
}

static size_t place_of(const struct dlpack_tensor *tensor)
{
    uint64_t mixed = ((uintptr_t)tensor->data + tensor->byte_offset) * 0x9e3779b97f4a7c15;
    return (size_t)(mixed >> 32) % MAX_VIEWS;
}

static bool is_same_view(const struct known_view *view, const struct dlpack_tensor *tensor)
{
    const struct dlpack_tensor *known = &view->described;
    if (known->data != tensor->data || known->byte_offset != tensor->byte_offset ||
        known->device_type != tensor->device_type || known->device_id != tensor->device_id ||
        known->code != tensor->code || known->bits != tensor->bits ||
        known->lanes != tensor->lanes || known->rank != tensor->rank)
        return false;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (view->extents[axis] != tensor->extents[axis] ||
            view->strides[axis] != tensor->strides[axis])
            return false;
    return true;
}

// A tensor keeps a record of its uses, which would order them across streams, so each stream has
// its own. One that is lent is not replaced: its call may be running on another thread.
static void lend_view(struct loan *loan, int index, const struct DLManagedTensorVersioned *managed)
{
    const struct dlpack_tensor *tensor = &managed->tensor;
    struct known_view *view = &views[place_of(tensor)];
    bool can_keep = tensor->strides && tensor->extents;
    if (!can_keep || view->stream.id != loan->stream.id || !is_same_view(view, tensor)) {
        loan->tensors[index] = tg_from_dlpack_stream_ordered(managed);
        if (!can_keep || view->loans > 0 || tg_check(loan->tensors[index]) != TG_OK)
            return;
        tg_release(view->tensor);
        view->tensor = loan->tensors[index];
        view->stream = loan->stream;
        view->described = *tensor;
        memcpy(view->extents, tensor->extents, (size_t)tensor->rank * sizeof(int64_t));
        memcpy(view->strides, tensor->strides, (size_t)tensor->rank * sizeof(int64_t));
    }
    view->loans++;
    loan->views[index] = view;
    loan->tensors[index] = view->tensor;
}

static void free_description(struct DLManagedTensorVersioned *managed)
{
    free(managed);
}

// For an array that no stream orders: other threads may be launching on its memory. The deleter
// may be called without the GIL, so it frees only a copy of the description.
static bool lend_tracked(struct loan *loan, int index,
                         const struct DLManagedTensorVersioned *managed)
{
    if (managed->major != DLPACK_MAJOR) { // of another layout, which the import refuses
        loan->tensors[index] = tg_from_dlpack_stream_ordered(managed);
        return true;
    }
    struct DLManagedTensorVersioned *copy = malloc(sizeof *copy);
    if (!copy)
        return PyErr_NoMemory();
    *copy = *managed;
    copy->deleter = free_description;
    loan->tensors[index] = tg_from_dlpack(copy);
    if (tg_check(loan->tensors[index]) != TG_OK)
        free(copy);
    loan->must_wait = true;
    return true;
}

static bool lend_by_exchange(struct loan *loan, int index, PyObject *array,
                             const struct exchange *exchange)
{
    struct DLManagedTensorVersioned managed = {.major = DLPACK_MAJOR};
    if (exchange->describe(array, &managed.tensor) != 0)
        return false;
    loan->ranks[index] = managed.tensor.rank;
    if (!is_on_gpu(&managed.tensor))
        return lend_tracked(loan, index, &managed);
    int gpu = managed.tensor.device_id;
    void *native = NULL;
    if (loan->gpu < 0 && (exchange->current_stream(DLPACK_CUDA, gpu, &native) != 0 ||
                          !choose_stream(loan, gpu, native, NULL)))
        return false;
    lend_view(loan, index, &managed);
    return true;
}

// The capsule stays unconsumed, so dropping it calls the deleter. One from before DLPack 1.0 starts
// with its tensor.
static bool lend_capsule(struct loan *loan, int index, PyObject *capsule, bool is_ordered, int *gpu)
{
    struct DLManagedTensorVersioned unversioned = {.major = DLPACK_MAJOR};
    const struct DLManagedTensorVersioned *managed = &unversioned;
    if (PyCapsule_IsValid(capsule, "dltensor"))
        unversioned.tensor = *(struct dlpack_tensor *)PyCapsule_GetPointer(capsule, "dltensor");
    else
        managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!managed)
        return false;
    Py_INCREF(capsule);
    loan->capsules[index] = capsule;
    loan->ranks[index] = managed->major == DLPACK_MAJOR ? managed->tensor.rank : -1;
    *gpu = managed->major == DLPACK_MAJOR && is_on_gpu(&managed->tensor) ? managed->tensor.device_id
                                                                         : -1;
    if (!is_ordered)
        return lend_tracked(loan, index, managed);
    loan->tensors[index] = tg_from_dlpack_stream_ordered(managed);
    return true;
}

static bool lend_by_protocol(struct loan *loan, int index, PyObject *array)
{
    PyObject *export =
        loan->gpu < 0 ? call_interop("export", "(OO)", array, Py_None)
                      : call_interop("export", "(ON)", array, PyLong_FromVoidPtr(loan->native));
    PyObject *capsule;
    PyObject *owner;
    unsigned long long native;
    int is_ordered;
    int gpu;
    bool is_lent = export &&
                   PyArg_ParseTuple(export, "OKOp", &capsule, &native, &owner, &is_ordered) &&
                   lend_capsule(loan, index, capsule, is_ordered, &gpu);
    if (is_lent && gpu >= 0 && loan->gpu < 0)
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        is_lent = choose_stream(loan, gpu, (void *)(uintptr_t)native, owner);
    Py_XDECREF(export);
    return is_lent;
}

// Arrays with a table go first, as they cannot be told to order themselves with another's stream.
static bool lend_all(struct loan *loan, PyObject *const *arrays)
{
    for (int i = 0; i < loan->count; i++) {
        if (!arrays[i] || arrays[i] == Py_None)
            continue;
        const struct array_type *type = type_of(arrays[i]);
        if (!type || (type->exchange && !lend_by_exchange(loan, i, arrays[i], type->exchange)))
            return false;
    }
    for (int i = 0; i < loan->count; i++)
        if (arrays[i] && arrays[i] != Py_None && loan->tensors[i].id == 0 &&
            !lend_by_protocol(loan, i, arrays[i]))
            return false;
    return true;
}

bool loan_begin(struct loan *loan, PyObject *const *arrays, int count)
{
    loan->count = count;
    loan->gpu = -1;
    loan->stream = (tg_stream){0};
    loan->must_wait = false;
    for (int i = 0; i < count; i++) {
        loan->tensors[i] = (tg_tensor){0};
        loan->ranks[i] = -1;
        loan->capsules[i] = NULL;
        loan->views[i] = NULL;
    }
    if (lend_all(loan, arrays))
        return true;
    loan_end(loan);
    return false;
}

void loan_end(struct loan *loan)
{
    for (int i = 0; i < loan->count; i++) {
        if (loan->views[i])
            loan->views[i]->loans--;
        else
            tg_release(loan->tensors[i]);
        Py_XDECREF(loan->capsules[i]);
    }
}

static tg_status run(const struct loan *loan, tg_op op)
{
    if (loan->gpu < 0)
        return tg_sync(op);
    tg_status earlier = tg_stream_check(loan->stream);
    if (earlier != TG_OK) {
        tg_release(op);
        return earlier;
    }
    op = tg_on(op, loan->stream);
    return loan->must_wait ? tg_sync(op) : tg_submit(op);
}

PyObject *loan_run(struct loan *loan, tg_op op)
{
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = run(loan, op);
    PyEval_RestoreThread(thread);
    if (status != TG_OK)
        raise_status(status);
    loan_end(loan);
    if (status != TG_OK)
        return NULL;
    Py_RETURN_NONE;
}

void loan_forget_streams(void)
{
    streams_seen = 0;
    gpus_used = 0;
    memset(streams, 0, sizeof streams);
}

PyObject *synchronize(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
        if (!(gpus_used >> gpu & 1))
            continue;
        tg_device device = tg_device_cuda(gpu);
        PyThreadState *thread = PyEval_SaveThread();
        tg_status status = tg_device_sync(device);
        PyEval_RestoreThread(thread);
        if (status != TG_OK)
            return raise_status(status);
    }
    Py_RETURN_NONE;
}
