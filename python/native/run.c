/* Model.run. With a dict of ordinary arrays it executes no Python code. */
#include "native.h"

enum { OUTPUT_NAMES, INPUT_FEED, RUN_OPTIONS, SIZES, PARAMETER_COUNT };
enum { SLOTS_ON_STACK = 16 };

/* What a tensor points into. Other threads may empty the caller's dict during the run. */
typedef struct keepalive {
    PyObject *name, *array;
} keepalive;

typedef struct given_sizes {
    PyObject *pairs; /* it keeps the names alive */
    frit_size *at;
    int count;
} given_sizes;

/* The inputs, then the outputs. */
typedef struct call {
    frit_tensor *tensors;
    keepalive *kept;
    int input_count, output_count;
    const given_sizes *sizes;
} call;

static bool parse_arguments(PyObject *const *arguments, Py_ssize_t positional_count,
                            PyObject *keywords, PyObject *out[PARAMETER_COUNT]) {
    static const char *const names[] = {"output_names", "input_feed", "run_options", "sizes"};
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
    PyErr_SetString(error_class,
                    "run takes (output_names, input_feed, run_options=None, *, sizes=None)");
    return false;
}

static bool take_name(call *run, int slot, PyObject *name) {
    Py_ssize_t length = 0;
    const char *text = PyUnicode_AsUTF8AndSize(name, &length);
    if (!text || strlen(text) != (size_t)length) {
        PyErr_Clear();
        PyErr_Format(error_class, "%R cannot be the name of an input or output", name);
        return false;
    }
    run->kept[slot].name = Py_NewRef(name);
    run->tensors[slot].name = text;
    return true;
}

static bool take_inputs(PyObject *self, call *run, PyObject *feed) {
    /* Converting runs Python code, which could change the dict, so read it all first. */
    PyObject *name, *value;
    Py_ssize_t position = 0;
    for (int slot = 0; slot < run->input_count && PyDict_Next(feed, &position, &name, &value);
         slot++) {
        if (!take_name(run, slot, name)) return false;
        run->kept[slot].array = Py_NewRef(value);
    }
    for (int slot = 0; slot < run->input_count; slot++) {
        keepalive *kept = &run->kept[slot];
        if (array_view(kept->array, &run->tensors[slot])) continue;
        PyObject *array = PyObject_CallMethod(self, "_to_array", "OO", kept->name, kept->array);
        if (!array) return false;
        Py_DECREF(kept->array);
        kept->array = array;
        if (!array_view(array, &run->tensors[slot])) {
            Py_XDECREF(PyObject_CallMethod(self, "_refuse_array", "OO", kept->name, array));
            return false;
        }
    }
    return true;
}

static bool take_output_names(call *run, PyObject *names) {
    for (int i = 0; names && i < run->output_count; i++)
        if (!take_name(run, run->input_count + i, PyTuple_GetItem(names, i))) return false;
    return true;
}

static PyObject *execute(frit_model *model, const call *run) {
    frit_tensor *outputs = run->tensors + run->input_count;
    PyThreadState *thread = PyEval_SaveThread();
    frit_error *error = frit_run_sized(model, run->sizes->at, run->sizes->count, run->tensors,
                                       run->input_count, outputs, run->output_count);
    PyEval_RestoreThread(thread);
    if (error) return raise_error(error);

    PyObject *results = PyList_New(run->output_count);
    for (int i = 0; i < run->output_count; i++) {
        PyObject *array = results ? array_adopt(&outputs[i]) : NULL;
        if (array && PyList_SetItem(results, i, array) == 0) continue;
        frit_tensor_free(&outputs[i]);
        Py_CLEAR(results);
    }
    return results;
}

/* `names` is a tuple, or NULL for every output. */
static PyObject *run_with(PyObject *self, frit_model *model, PyObject *names, PyObject *feed,
                          const given_sizes *sizes) {
    frit_tensor stack_tensors[SLOTS_ON_STACK];
    keepalive stack_kept[SLOTS_ON_STACK];
    call run = {stack_tensors, stack_kept, (int)PyDict_Size(feed),
                names ? (int)PyTuple_Size(names) : frit_model_output_count(model), sizes};
    size_t count = (size_t)run.input_count + (size_t)run.output_count;
    void *heap = NULL;
    if (count > SLOTS_ON_STACK) {
        heap = PyMem_Malloc(count * (sizeof(frit_tensor) + sizeof(keepalive)));
        if (!heap) return PyErr_NoMemory();
        run.tensors = heap;
        run.kept = (keepalive *)(run.tensors + count);
    }
    memset(run.tensors, 0, count * sizeof(frit_tensor));
    memset(run.kept, 0, count * sizeof(keepalive));

    bool ready = take_inputs(self, &run, feed) && take_output_names(&run, names);
    PyObject *results = ready ? execute(model, &run) : NULL;
    for (size_t slot = 0; slot < count; slot++) {
        Py_XDECREF(run.kept[slot].name);
        Py_XDECREF(run.kept[slot].array);
    }
    PyMem_Free(heap);
    return results;
}

/* Also takes other mappings, such as the one that a tokenizer returns. */
static PyObject *as_dict(PyObject *feed) {
    if (PyDict_Check(feed)) return Py_NewRef(feed);
    if (!PyObject_HasAttrString(feed, "keys"))
        return PyErr_Format(error_class, "input_feed must map names to arrays, but it is a %R",
                            Py_TYPE(feed));
    return PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, feed, NULL);
}

static PyObject *as_tuple(PyObject *names) {
    if (PyUnicode_Check(names) || !PySequence_Check(names))
        return PyErr_Format(error_class, "output_names must be None or a list of names, not %R",
                            names);
    return PySequence_Tuple(names);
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

PyObject *model_run(PyObject *self, PyObject *const *arguments, Py_ssize_t positional_count,
                    PyObject *keywords) {
    PyObject *given[PARAMETER_COUNT] = {0};
    frit_model *model = loaded_model(self);
    if (!model || !parse_arguments(arguments, positional_count, keywords, given)) return NULL;
    PyObject *names = NULL;
    if (given[OUTPUT_NAMES] != Py_None) {
        names = as_tuple(given[OUTPUT_NAMES]);
        if (!names) return NULL;
        if (!PyTuple_Size(names)) Py_CLEAR(names);
    }
    PyObject *feed = as_dict(given[INPUT_FEED]);
    given_sizes sizes = {0};
    bool sized = given[SIZES] && given[SIZES] != Py_None;
    bool ready = feed && (!sized || take_sizes(self, given[SIZES], &sizes));
    PyObject *results = ready ? run_with(self, model, names, feed, &sizes) : NULL;
    if (sized) PyMem_Free(sizes.at);
    Py_XDECREF(sizes.pairs);
    Py_XDECREF(feed);
    Py_XDECREF(names);
    return results;
}
