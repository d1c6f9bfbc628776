/* The class Model: loading, compiling and describing. frit.InferenceSession extends it. */
#include "native.h"

frit_model *loaded_model(PyObject *self) {
    frit_model *model = ((model_object *)self)->model;
    if (!model) PyErr_SetString(error_class, "the session has no model: __init__ did not finish");
    return model;
}

/* `operators` holds a (domain, name, loops) for each. */
static bool register_operators(frit_session *session, PyObject *operators) {
    for (Py_ssize_t i = 0; i < PyList_Size(operators); i++) {
        const char *domain, *name;
        PyObject *capsule;
        if (!PyArg_ParseTuple(PyList_GetItem(operators, i), "ssO", &domain, &name, &capsule))
            return false;
        frit_error *error = frit_session_register_loops(session, domain, name, loops_in(capsule));
        if (error) return raise_error(error);
    }
    return true;
}

/* `pairs` holds an (input, output) for each, and keeps the names alive. */
static bool take_states(PyObject *pairs, frit_options *options) {
    options->state_count = (int)PyList_Size(pairs);
    frit_state *states = PyMem_Calloc((size_t)options->state_count, sizeof *states);
    options->states = states;
    if (!states) return PyErr_NoMemory();
    for (int i = 0; i < options->state_count; i++)
        if (!PyArg_ParseTuple(PyList_GetItem(pairs, i), "ss", &states[i].input, &states[i].output))
            return false;
    return true;
}

static bool take_exact_nodes(PyObject *list, frit_options *options) {
    options->exact_node_count = (int)PyList_Size(list);
    const char **names =
        (const char **)PyMem_Calloc((size_t)options->exact_node_count, sizeof *names);
    options->exact_nodes = names;
    if (!names) return PyErr_NoMemory();
    for (int i = 0; i < options->exact_node_count; i++)
        if (!PyArg_Parse(PyList_GetItem(list, i), "s", &names[i])) return false;
    return true;
}

/* Runs without the GIL. */
static frit_error *compile(const Py_buffer *source, bool is_path, const frit_options *options,
                           model_object *out) {
    frit_graph *graph = NULL;
    frit_error *error = is_path ? frit_graph_open(source->buf, &graph)
                                : frit_graph_view(source->buf, (size_t)source->len, &graph);
    if (!error) error = frit_graph_describe(graph, &out->description);
    if (!error) error = frit_session_add(out->session, graph, options, &out->model);
    frit_graph_free(graph);
    return error;
}

static void load(model_object *self, PyObject *source, bool is_path, const frit_options *options) {
    const frit_loops *loops = loops_in(source);
    Py_buffer bytes = {0};
    if (!loops && PyObject_GetBuffer(source, &bytes, PyBUF_SIMPLE) < 0) return;
    model_object loaded = {.session = self->session};
    PyThreadState *thread = PyEval_SaveThread();
    frit_error *error = loops
                            ? frit_session_add_loops(loaded.session, loops, options, &loaded.model)
                            : compile(&bytes, is_path, options, &loaded);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&bytes);
    self->description = loaded.description;
    self->model = loaded.model;
    if (error) raise_error(error);
}

static int model_init(PyObject *object, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"source", "is_path",   "operators",    "device",
                            "target", "threads",   "memory_limit", "interpret",
                            "states", "precision", "exact_nodes",  NULL};
    model_object *self = (model_object *)object;
    frit_options options = FRIT_OPTIONS_INIT;
    PyObject *source, *operators, *states, *exact_nodes;
    int is_path, interpret;
    Py_ssize_t memory_limit;
    if (!PyArg_ParseTupleAndKeywords(
            arguments, keywords, "OpO!zzinpO!zO!", names, &source, &is_path, &PyList_Type,
            &operators, &options.device, &options.target, &options.threads, &memory_limit,
            &interpret, &PyList_Type, &states, &options.precision, &PyList_Type, &exact_nodes))
        return -1;
    options.memory_limit = (size_t)memory_limit;
    options.interpret = interpret;

    /* Replacing the model would free it under another thread's run. */
    if (self->session) {
        PyErr_SetString(error_class, "a session loads one model; make a new session");
        return -1;
    }
    self->session = frit_session_new();
    if (register_operators(self->session, operators) && take_states(states, &options) &&
        take_exact_nodes(exact_nodes, &options))
        load(self, source, is_path, &options);
    PyMem_Free((void *)options.states);
    PyMem_Free((void *)options.exact_nodes);
    return PyErr_Occurred() ? -1 : 0;
}

static void model_free(PyObject *object) {
    model_object *self = (model_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    frit_session_free(self->session);
    free(self->description);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF((PyObject *)type);
}

static PyObject *describe_size(const frit_port *port, int axis) {
    if (port->shape[axis] >= 0) return PyLong_FromLongLong(port->shape[axis]);
    return port->symbols[axis] ? decode_text(port->symbols[axis]) : Py_NewRef(Py_None);
}

/* An unknown rank gives an empty list, as in ONNX Runtime. */
static PyObject *describe_shape(const frit_port *port) {
    PyObject *shape = PyList_New(port->rank < 0 ? 0 : port->rank);
    for (int axis = 0; shape && axis < port->rank; axis++) {
        PyObject *size = describe_size(port, axis);
        if (!size || PyList_SetItem(shape, axis, size) < 0) Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *describe_ports(PyObject *self,
                                const frit_port *(*port_at)(const frit_model *, int)) {
    frit_model *model = loaded_model(self);
    PyObject *ports = model ? PyList_New(0) : NULL;
    for (int index = 0; ports && port_at(model, index); index++) {
        const frit_port *port = port_at(model, index);
        PyObject *dtype = port->dtype ? (PyObject *)dtype_to_numpy(port->dtype) : Py_None;
        PyObject *fields =
            !dtype ? NULL
                   : Py_BuildValue("NNsO", decode_text(port->name), describe_shape(port),
                                   port->dtype ? dtype_onnx_name(port->dtype) : "undefined", dtype);
        if (!fields || PyList_Append(ports, fields) < 0) Py_CLEAR(ports);
        Py_XDECREF(fields);
    }
    return ports;
}

static PyObject *model_inputs(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return describe_ports(self, frit_model_input);
}

static PyObject *model_outputs(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return describe_ports(self, frit_model_output);
}

static PyObject *model_states(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return describe_ports(self, frit_model_state);
}

static PyObject *model_description(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    if (!loaded_model(self)) return NULL;
    const char *description = ((model_object *)self)->description;
    return description ? decode_text(description) : Py_NewRef(Py_None);
}

static PyObject *model_plan(PyObject *self, PyObject *with_loops) {
    frit_model *model = loaded_model(self);
    if (!model) return NULL;
    char *json;
    PyThreadState *thread = PyEval_SaveThread();
    frit_error *error = frit_model_plan(model, with_loops == Py_True, &json);
    PyEval_RestoreThread(thread);
    if (error) return raise_error(error);
    PyObject *text = decode_text(json);
    free(json);
    return text;
}

static PyObject *model_reset_state(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    frit_model *model = loaded_model(self);
    if (!model) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    frit_model_reset_state(model);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))model_run, METH_FASTCALL | METH_KEYWORDS,
     "run($self, /, output_names, input_feed, run_options=None, *, sizes=None)\n--\n\n"
     "Runs the model on a dict of inputs and returns the named outputs, or all for None.\n"
     "`sizes` binds symbolic sizes by name."},
    {"reset_state", model_reset_state, METH_NOARGS,
     "reset_state($self, /)\n--\n\nMakes the states as they were before the first run."},
    {"_inputs", model_inputs, METH_NOARGS},
    {"_outputs", model_outputs, METH_NOARGS},
    {"_states", model_states, METH_NOARGS},
    {"_description", model_description, METH_NOARGS},
    {"_plan", model_plan, METH_O},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_init, model_init},
    {Py_tp_dealloc, model_free},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec model_spec = {"frit._native.Model", sizeof(model_object),
                          .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, .slots = slots};
