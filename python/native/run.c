/* Model.run, and runs in the background. */
#include "native.h"

enum { OUTPUT_NAMES, INPUT_FEED, RUN_OPTIONS, SIZES, OUT, STREAM, PARAMETER_COUNT };

typedef struct given_sizes {
    PyObject *pairs; /* it keeps the names alive */
    frit_size *at;
    int count;
} given_sizes;

static bool parse_arguments(PyObject *const *arguments, Py_ssize_t positional_count,
                            PyObject *keywords, PyObject *out[PARAMETER_COUNT]) {
    static const char *const names[] = {"output_names", "input_feed", "run_options",
                                        "sizes",        "out",        "stream"};
    Py_ssize_t count = positional_count + (keywords ? PyTuple_Size(keywords) : 0), placed = 0;
    for (; placed < count && positional_count <= SIZES; placed++) {
        Py_ssize_t parameter = placed;
        if (placed >= positional_count) {
            PyObject *keyword = PyTuple_GetItem(keywords, placed - positional_count);
            for (parameter = 0; parameter < PARAMETER_COUNT; parameter++)
                if (!PyUnicode_CompareWithASCIIString(keyword, names[parameter])) break;
        }
        if (parameter >= PARAMETER_COUNT || out[parameter]) break;
        out[parameter] = arguments[placed];
    }
    if (placed == count && out[OUTPUT_NAMES] && out[INPUT_FEED]) return true;
    PyErr_SetString(
        error_class,
        "run takes (output_names, input_feed, run_options=None, *, sizes=None, out=None, "
        "stream=None)");
    return false;
}

static bool take_sizes(PyObject *self, PyObject *mapping, given_sizes *out) {
    out->pairs = PyObject_CallMethod(self, "_size_pairs", "(O)", mapping);
    if (!out->pairs) return false;
    Py_ssize_t count = PyList_Size(out->pairs);
    if (count < 0) return false;
    out->at = PyMem_Calloc((size_t)count, sizeof *out->at);
    if (!out->at) return PyErr_NoMemory();
    for (; out->count < count; out->count++) {
        const char *name;
        long long value;
        if (!PyArg_ParseTuple(PyList_GetItem(out->pairs, out->count), "sL", &name, &value))
            return false;
        out->at[out->count] = (frit_size){name, value};
    }
    return true;
}

static PyObject *execute(PyObject *self, call *run, const given_sizes *sizes, PyObject *options) {
    frit_model *model = loaded_model(self);
    signal_watch signals;
    signals_watch(&signals, options);
    PyThreadState *thread = PyEval_SaveThread();
    frit_error *error =
        frit_run_on_stream(model, run->place.stream, sizes->at, sizes->count, run->tensors,
                           run->input_count, run->tensors + run->input_count, run->output_count);
    PyEval_RestoreThread(thread);
    PyObject *results = error ? raise_error(error) : call_results(run, self);
    return signals_unwatch(&signals, results);
}

PyObject *model_run(PyObject *self, PyObject *const *arguments, Py_ssize_t positional_count,
                    PyObject *keywords) {
    PyObject *given[PARAMETER_COUNT] = {0};
    if (!parse_arguments(arguments, positional_count, keywords, given)) return NULL;
    PyObject *options = given[RUN_OPTIONS] == Py_None ? NULL : given[RUN_OPTIONS];
    if (options && !run_options_allow(options)) return NULL;
    call run;
    given_sizes sizes = {0};
    bool sized = given[SIZES] && given[SIZES] != Py_None;
    bool ready =
        call_begin(&run, self, given[OUTPUT_NAMES], given[INPUT_FEED], given[OUT], given[STREAM]) &&
        (!sized || take_sizes(self, given[SIZES], &sizes));
    PyObject *results = ready ? execute(self, &run, &sizes, options) : NULL;
    call_end(&run);
    if (sized) PyMem_Free(sizes.at);
    Py_XDECREF(sizes.pairs);
    return results;
}

typedef struct submission {
    call run;
    PyObject *model, *finish;
} submission;

static void submission_free(submission *work) {
    call_end(&work->run);
    Py_DECREF(work->model);
    Py_DECREF(work->finish);
    PyMem_Free(work);
}

/* Calls `finish` with the outputs, an exception, or None for a cancellation. */
static void deliver(const frit_error *error, void *context) {
    submission *work = context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *outcome =
        frit_error_status(error) == FRIT_CANCELLED ? Py_NewRef(Py_None)
        : error ? PyObject_CallFunction(error_class, "N", decode_text(frit_error_message(error)))
                : call_results(&work->run, work->model);
    if (!outcome) {
        PyObject *type, *traceback;
        PyErr_Fetch(&type, &outcome, &traceback);
        PyErr_NormalizeException(&type, &outcome, &traceback);
        Py_XDECREF(type);
        Py_XDECREF(traceback);
    }
    PyObject *ignored = PyObject_CallFunction(work->finish, "(N)", outcome);
    if (!ignored) PyErr_WriteUnraisable(work->finish);
    Py_XDECREF(ignored);
    submission_free(work);
    PyGILState_Release(state);
}

PyObject *model_submit(PyObject *self, PyObject *arguments) {
    PyObject *names, *feed, *buffers, *stream, *finish;
    if (!PyArg_ParseTuple(arguments, "OOOOO", &names, &feed, &buffers, &stream, &finish))
        return NULL;
    submission *work = PyMem_Malloc(sizeof *work);
    if (!work) return PyErr_NoMemory();
    work->model = Py_NewRef(self);
    work->finish = Py_NewRef(finish);
    call *run = &work->run;
    frit_job *job = NULL;
    if (call_begin(run, self, names, feed, buffers, stream)) {
        frit_error *error =
            frit_run_async(loaded_model(self), run->tensors, run->input_count,
                           run->tensors + run->input_count, run->output_count, deliver, work, &job);
        if (error) raise_error(error);
    }
    if (job) return PyLong_FromVoidPtr(job);
    submission_free(work);
    return NULL;
}
