// Runs launches for XLA, on its threads and without the GIL.
//
// Tracing prepares a call, with its scalars and keywords, under a number. The compiled program
// gives that number, the arrays that are only read as its first operands, and the written ones as
// results.
#include "binding.h"
#include "xla_ffi.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { BUCKETS = 251 };

// These two last for ever, as a compiled program may. Their lists grow only at their heads.
static struct prepared {
    int64_t number;
    const struct launcher *launcher;
    uint64_t absent; // a bit for each array that is None
    struct request request;
    struct prepared *next;
} * _Atomic prepared[BUCKETS];

static struct known_stream {
    int gpu;
    void *native;
    tg_stream stream;
    struct known_stream *next;
} * streams;
static pthread_mutex_t streams_lock = PTHREAD_MUTEX_INITIALIZER;

static const struct prepared *find_prepared(int64_t number)
{
    const struct prepared *call = prepared[(uint64_t)number % BUCKETS];
    while (call && call->number != number)
        call = call->next;
    return call;
}

static bool own_names(struct request *request)
{
    for (int i = 0; i < request->setting_count; i++)
        if (!(request->settings[i].name = strdup(request->settings[i].name)))
            return PyErr_NoMemory();
    return true;
}

PyObject *xla_prepare(PyObject *self, PyObject *const *objects, Py_ssize_t count,
                      PyObject *keywords)
{
    int64_t number = count > 0 ? PyLong_AsLongLong(objects[0]) : 0;
    if (PyErr_Occurred())
        return NULL;
    if (find_prepared(number))
        Py_RETURN_NONE;
    struct prepared *call = calloc(1, sizeof *call);
    if (!call)
        return PyErr_NoMemory();
    call->launcher = (struct launcher *)self;
    if (!request_read(&call->request, call->launcher, objects + 1, count - 1, keywords) ||
        !own_names(&call->request)) {
        free(call);
        return NULL;
    }
    for (int i = 1; i < count; i++)
        call->absent |= (uint64_t)(objects[i] == Py_None) << (i - 1);
    Py_INCREF(self);
    call->number = number;
    call->next = prepared[(uint64_t)number % BUCKETS];
    prepared[(uint64_t)number % BUCKETS] = call;
    Py_RETURN_NONE;
}

// Zeroed if memory ran out, which the op that is given it reports.
static tg_stream stream_for(int gpu, void *native)
{
    pthread_mutex_lock(&streams_lock);
    struct known_stream *known = streams;
    while (known && (known->gpu != gpu || known->native != native))
        known = known->next;
    if (!known && (known = malloc(sizeof *known))) {
        *known = (struct known_stream){gpu, native, tg_stream_borrow(tg_device_cuda(gpu), native),
                                       streams};
        streams = known;
        note_gpu(gpu);
    }
    pthread_mutex_unlock(&streams_lock);
    return known ? known->stream : (tg_stream){0};
}

// By the numbers of XLA's primitive types. Its 4-bit types are not packed as ours are.
static tg_dtype dtype_of(int type)
{
    static const uint8_t dtypes[] = {
        [1] = TG_BOOL,  [2] = TG_I8,      [3] = TG_I16,     [4] = TG_I32,
        [5] = TG_I64,   [6] = TG_U8,      [7] = TG_U16,     [8] = TG_U32,
        [9] = TG_U64,   [10] = TG_F16,    [11] = TG_F32,    [12] = TG_F64,
        [16] = TG_BF16, [19] = TG_F8E5M2, [20] = TG_F8E4M3, [33] = TG_F8E8M0};
    return type >= 0 && (size_t)type < sizeof dtypes ? (tg_dtype)dtypes[type] : (tg_dtype)0;
}

static tg_tensor borrow(const struct xla_buffer *buffer, tg_device device, bool is_written)
{
    tg_dtype dtype = dtype_of(buffer->type);
    tg_shape shape = {.rank = (int)buffer->rank};
    size_t size = (size_t)tg_dtype_bits(dtype) / 8;
    for (int axis = 0; axis < shape.rank && axis < TG_MAX_RANK; axis++) {
        shape.extents[axis] = buffer->extents[axis];
        size *= (size_t)buffer->extents[axis];
    }
    tg_foreign_memory memory = {.device = device,
                                .data = buffer->data,
                                .size = size,
                                .is_read_only = !is_written,
                                .is_stream_ordered = true};
    return tg_borrow(&memory, dtype, shape, NULL);
}

static tg_op make_op(const struct prepared *call, const struct xla_frame *frame, tg_device device)
{
    const struct launcher *launcher = call->launcher;
    tg_tensor tensors[MAX_ARGUMENTS] = {0};
    int ranks[MAX_ARGUMENTS], taken[2] = {0, 0};
    for (int i = 0; i < launcher->info.parameter_count; i++) {
        bool is_written = launcher_writes(launcher, i);
        const struct xla_buffers *buffers = is_written ? &frame->results : &frame->operands;
        ranks[i] = -1;
        if (launcher->kinds[i] == TG_PARAMETER_SCALAR || (call->absent >> i & 1) ||
            taken[is_written] == buffers->count)
            continue;
        const struct xla_buffer *buffer = buffers->items[taken[is_written]++];
        tensors[i] = borrow(buffer, device, is_written);
        ranks[i] = (int)buffer->rank;
    }
    tg_op op = launcher->make(launcher, &call->request, tensors, ranks);
    for (int i = 0; i < launcher->info.parameter_count; i++)
        tg_release(tensors[i]);
    return launcher->search ? search_apply(launcher->search, op, NULL) : op;
}

static struct xla_error *fail(const struct xla_frame *frame, const char *message)
{
    struct xla_error_query query = {{sizeof query, NULL}, message, XLA_INVALID_ARGUMENT};
    return frame->api->create_error(&query);
}

static struct xla_error *run_on_cpu(const struct prepared *call, const struct xla_frame *frame)
{
    tg_status status = tg_sync(make_op(call, frame, tg_device_cpu(0)));
    return status == TG_OK ? NULL : fail(frame, tg_error());
}

static struct xla_error *run_on_gpu(const struct prepared *call, const struct xla_frame *frame)
{
    struct xla_stream_query native = {{sizeof native, NULL}, frame->context, NULL};
    struct xla_ordinal_query gpu = {{sizeof gpu, NULL}, frame->context, 0};
    struct xla_error *error = frame->api->get_stream(&native);
    if (error || (error = frame->api->get_ordinal(&gpu)))
        return error;
    tg_stream stream = stream_for(gpu.ordinal, native.stream);
    tg_status status = tg_stream_check(stream);
    if (status == TG_OK)
        status = tg_submit(tg_on(make_op(call, frame, tg_device_cuda(gpu.ordinal)), stream));
    return status == TG_OK ? NULL : fail(frame, tg_error());
}

static const struct prepared *call_of(const struct xla_frame *frame)
{
    const struct xla_attributes *attributes = &frame->attributes;
    if (attributes->count != 1 || attributes->kinds[0] != XLA_ATTRIBUTE_SCALAR)
        return NULL;
    const struct xla_scalar *number = attributes->items[0];
    return number->type == XLA_TYPE_S64 ? find_prepared(*(const int64_t *)number->value) : NULL;
}

static struct xla_error *handle(const struct xla_frame *frame, bool is_gpu)
{
    const struct xla_extension *extension = frame->header.extension;
    if (extension && extension->type == XLA_EXTENSION_METADATA) {
        extension->metadata->version =
            (struct xla_version){{sizeof(struct xla_version), NULL}, XLA_MAJOR, XLA_MINOR};
        extension->metadata->traits = 0;
        return NULL;
    }
    const struct prepared *call = call_of(frame);
    if (!call)
        return fail(frame, "this launch of Tegula's was traced in another process; trace it here");
    return is_gpu ? run_on_gpu(call, frame) : run_on_cpu(call, frame);
}

static struct xla_error *handle_on_cpu(const struct xla_frame *frame)
{
    return handle(frame, false);
}

static struct xla_error *handle_on_gpu(const struct xla_frame *frame)
{
    return handle(frame, true);
}

static PyObject *capsule_of(struct xla_error *(*handler)(const struct xla_frame *))
{
    void *address;
    memcpy((void *)&address, (void *)&handler, sizeof address);
    return PyCapsule_New(address, NULL, NULL);
}

PyObject *xla_handlers(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    return Py_BuildValue("(NN)", capsule_of(handle_on_cpu), capsule_of(handle_on_gpu));
}
