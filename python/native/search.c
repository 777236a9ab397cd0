// The search of a kernel that tunes itself.
#include "binding.h"

#include <string.h>

struct search {
    tg_search search;
    tg_tunable tunables[TG_MAX_TUNABLES];
    PyObject *lists;    // which own the tunables' names and values
    PyObject *reporter; // is told of each candidate, and of the end
};

// One thread's use of a search.
struct attempt {
    const struct search *search;
    bool has_begun;
};

static PyObject *text_of(const tg_choice *choice)
{
    PyObject *text = PyUnicode_FromString("");
    for (int i = 0; text && i < choice->count; i++)
        Py_SETREF(text, PyUnicode_FromFormat("%U%s%s=%lld", text, i > 0 ? " " : "",
                                             choice->settings[i].name,
                                             (long long)choice->settings[i].value));
    return text;
}

// An exception, such as that of Ctrl-C, is left for the thread's caller. `done` is 0 at the end.
static bool report(const struct search *search, const tg_search_progress *progress)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = NULL;
    if (PyErr_CheckSignals() == 0)
        result = PyObject_CallFunction(search->reporter, "iiNdy", progress->done, progress->total,
                                       text_of(progress->choice), progress->choice->seconds,
                                       progress->error);
    bool goes_on = result != NULL;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return goes_on;
}

static bool show_progress(void *context, const tg_search_progress *progress)
{
    struct attempt *attempt = context;
    attempt->has_begun = true;
    return report(attempt->search, progress);
}

tg_op search_apply(const struct search *search, tg_op launch, tg_choice *chosen)
{
    struct attempt attempt = {search, false};
    tg_search own = search->search;
    own.context = &attempt;
    tg_choice spare;
    chosen = chosen ? chosen : &spare;
    launch = tg_autotune(launch, &own, chosen);
    if (attempt.has_begun && tg_check(launch) == TG_OK)
        report(search, &(tg_search_progress){.choice = chosen});
    return launch;
}

void search_destroy(struct search *search)
{
    if (!search)
        return;
    Py_XDECREF(search->lists);
    Py_XDECREF(search->reporter);
    PyMem_Free(search);
}

// Each list is a name, and the bytes of its 64-bit values.
static bool read_lists(struct search *search)
{
    Py_ssize_t count = PyTuple_GET_SIZE(search->lists);
    if (count > TG_MAX_TUNABLES)
        return PyErr_Format(PyExc_TypeError, "a search takes up to %d lists", TG_MAX_TUNABLES);
    search->search.tunable_count = (int)count;
    search->search.tunables = search->tunables;
    for (int i = 0; i < count; i++) {
        tg_tunable *tunable = &search->tunables[i];
        PyObject *bytes;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(search->lists, i), "sS", &tunable->name, &bytes))
            return false;
        tunable->values = (const void *)PyBytes_AS_STRING(bytes);
        tunable->count = (int)Py_MIN(PyBytes_GET_SIZE(bytes) / 8, INT_MAX);
    }
    return true;
}

static void copy_kernel(struct launcher *tuned, struct launcher *kernel)
{
    tuned->untuned = Py_NewRef(&kernel->base);
    tuned->make = kernel->make;
    tuned->kernel = kernel->kernel;
    tuned->info = kernel->info;
    memcpy(tuned->kinds, kernel->kinds, sizeof tuned->kinds);
    memcpy(tuned->ranks, kernel->ranks, sizeof tuned->ranks);
}

PyObject *search_attach(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *class, *kernel, *lists, *reporter;
    double budget;
    int compare, nearby;
    if (!PyArg_ParseTuple(arguments, "OO!O!dppO", &class, &launcher_type, &kernel, &PyTuple_Type,
                          &lists, &budget, &compare, &nearby, &reporter))
        return NULL;
    struct launcher *tuned = launcher_create(class);
    if (!tuned)
        return NULL;
    copy_kernel(tuned, (struct launcher *)kernel);
    struct search *search = tuned->search = PyMem_Calloc(1, sizeof *search);
    if (search) {
        search->search = (tg_search){
            .progress = show_progress, .budget = budget, .compare = compare, .nearby = nearby};
        search->lists = Py_NewRef(lists);
        search->reporter = Py_NewRef(reporter);
    }
    if (search && read_lists(search))
        return &tuned->base;
    Py_DECREF(tuned);
    return search ? NULL : PyErr_NoMemory();
}
