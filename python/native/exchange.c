/* Running a model on PyTorch's tensors and threads, without copies or Python code.
 *
 * Ports are dense, so a plan says how each tensor stands for one. frit/torch/layouts.py writes it.
 */
#include "dlpack.h"

typedef enum crossing_kind {
    UNUSED,   /* an argument that has no port */
    SIZE,     /* an int n, as an empty tensor of shape [|n|, 0] */
    INTEGER,  /* an int or bool, as an i64 */
    REAL,     /* a float, as an f64 */
    PERMUTED, /* `axes` has the tensor's axis for each of the port's */
    /* The row of all elements that the tensor spans, and an empty tensor of shape [*strides, 0].
     * `axes` has the strides, with -1 for any. */
    STRIDED,
    UPDATED, /* an output that lies over the input port in `axes[0]`; its result is None */
    BROUGHT, /* an output that goes into the next of the tensors that follow the arguments */
} crossing_kind;

typedef struct crossing {
    int64_t kind, axes[FRIT_MAX_RANK];
} crossing;

static bool as_permuted(const crossing *how, frit_tensor *tensor) {
    int64_t shape[FRIT_MAX_RANK], count = 1;
    bool dense = true;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        shape[axis] = tensor->shape[how->axes[axis]];
        dense &= shape[axis] == 1 || tensor->strides[how->axes[axis]] == count;
        count *= shape[axis];
    }
    memcpy(tensor->shape, shape, sizeof *shape * (size_t)tensor->rank);
    return dense || !count;
}

static bool as_strided(const crossing *how, frit_tensor *tensor, frit_tensor *out_strides) {
    *out_strides = (frit_tensor){FRIT_U8, tensor->rank + 1};
    int64_t span = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t stride = out_strides->shape[axis] = tensor->strides[axis];
        if (how->axes[axis] >= 0 && how->axes[axis] != stride) return false;
        span += (tensor->shape[axis] - 1) * stride;
    }
    tensor->shape[0] = frit_tensor_count(tensor) ? span : 0;
    tensor->rank = 1;
    return true;
}

/* Gives the next port, or NULL if the argument does not lie as planned, or with an exception. */
static frit_tensor *take(const dlpack_exchange *library, const crossing *how, PyObject *argument,
                         frit_tensor *port) {
    if (how->kind == UNUSED) return port;
    if (how->kind == PERMUTED || how->kind == STRIDED) {
        dlpack_tensor source;
        if (library->view(argument, &source) || !dlpack_view(&source, port)) return NULL;
        if ((uintptr_t)port->data % frit_dtype_size(port->dtype)) return NULL;
        port->strided = false;
        if (how->kind == PERMUTED) return as_permuted(how, port) ? port + 1 : NULL;
        return as_strided(how, port, port + 1) ? port + 2 : NULL;
    }
    /* A number lies in the port's own strides, which it has no other use for. */
    *port = (frit_tensor){how->kind == REAL ? FRIT_F64 : FRIT_I64, .data = port->strides};
    if (how->kind == REAL)
        memcpy(port->data, &(double){PyFloat_AsDouble(argument)}, sizeof(double));
    else
        port->strides[0] = PyLong_AsLongLong(argument);
    if (how->kind == SIZE) *port = (frit_tensor){FRIT_U8, 2, {llabs(port->strides[0]), 0}};
    return PyErr_Occurred() ? NULL : port + 1;
}

static void release(dlpack_versioned *lent) {
    frit_tensor_free(&(frit_tensor){
        .data = lent->tensor.data, .owned = true, .on_device = dlpack_is_on_gpu(&lent->tensor)});
    free(lent);
}

static PyObject *given_away(const dlpack_exchange *library, const crossing *how, int gpu,
                            frit_tensor *output) {
    if (how->kind == UPDATED || how->kind == BROUGHT) return Py_NewRef(Py_None);
    lent_tensor *lent = dlpack_lend(output, gpu, how->axes);
    if (!lent) return NULL;
    lent->head.deleter = release;
    output->owned = false;
    void *object;
    return library->adopt(&lent->head, &object) ? NULL : object;
}

static PyObject *results_of(const dlpack_exchange *library, const crossing *plan, int gpu,
                            frit_tensor *outputs, int count) {
    PyObject *results = PyList_New(count);
    for (int i = 0; i < count; i++) {
        PyObject *tensor = results ? given_away(library, &plan[i], gpu, &outputs[i]) : NULL;
        if (!tensor || PyList_SetItem(results, i, tensor)) Py_CLEAR(results);
        frit_tensor_free(&outputs[i]);
    }
    return results;
}

static bool bring_buffers(const dlpack_exchange *library, const crossing *plan, PyObject *brought,
                          const frit_tensor *inputs, frit_tensor *outputs, int count) {
    Py_ssize_t taken = 0;
    for (int i = 0; i < count; i++) {
        frit_tensor buffer;
        dlpack_tensor source;
        if (plan[i].kind == UPDATED) {
            buffer = inputs[plan[i].axes[0]];
        } else if (plan[i].kind == BROUGHT) {
            PyObject *tensor = PyList_GetItem(brought, taken++);
            if (!tensor || library->view(tensor, &source) || !dlpack_view(&source, &buffer))
                return false;
        } else {
            continue;
        }
        outputs[i].data = buffer.data;
        outputs[i].bytes = (size_t)frit_tensor_count(&buffer) * frit_dtype_size(buffer.dtype);
        outputs[i].on_device = buffer.on_device;
    }
    return true;
}

static PyObject *run_on_ports(frit_model *model, const dlpack_exchange *library,
                              const crossing *plan, PyObject *brought, frit_tensor *ports,
                              frit_tensor *outputs) {
    int gpu = frit_model_gpu(model), count = frit_model_output_count(model);
    bool on_gpu = gpu >= 0 && brought != Py_None;
    for (int i = 0; i < count; i++) outputs[i] = (frit_tensor){.on_device = on_gpu};
    void *stream = NULL;
    if (!bring_buffers(library, plan, brought, ports, outputs, count) ||
        (on_gpu && !dlpack_current_stream(library, gpu, &stream)))
        return NULL;
    signal_watch signals;
    signals_watch(&signals, NULL);
    PyThreadState *thread = PyEval_SaveThread();
    frit_error *error =
        frit_run_on_stream(model, stream, NULL, 0, ports, (int)(outputs - ports), outputs, count);
    PyEval_RestoreThread(thread);
    PyObject *results = error ? raise_error(error) : results_of(library, plan, gpu, outputs, count);
    return signals_unwatch(&signals, results);
}

/* Takes the exchange's capsule, the plan of the arguments and then the outputs, a tuple of the
 * arguments, and for tensors on a GPU a list of the outputs that are brought. Gives None if an
 * argument does not lie as planned. */
PyObject *model_exchange(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 3 && count != 4)
        return PyErr_Format(PyExc_TypeError, "_exchange takes 3 or 4 arguments");
    frit_model *model = loaded_model(self);
    const dlpack_exchange *library = PyCapsule_GetPointer(arguments[0], "dlpack_exchange_api");
    const crossing *plan = (const crossing *)PyBytes_AsString(arguments[1]);
    Py_ssize_t given_count = PyTuple_Size(arguments[2]);
    if (PyErr_Occurred()) return NULL;
    int output_count = frit_model_output_count(model);
    if (PyBytes_Size(arguments[1]) != (given_count + output_count) * (Py_ssize_t)sizeof *plan)
        return PyErr_Format(PyExc_ValueError, "the plan is not for this call");

    size_t room = (size_t)(2 * given_count + output_count);
    frit_tensor few[SLOTS_AT_HAND],
        *ports = room > SLOTS_AT_HAND ? malloc(room * sizeof *ports) : few;
    if (!ports) return PyErr_NoMemory();
    frit_tensor *outputs = ports;
    for (Py_ssize_t i = 0; outputs && i < given_count; i++)
        outputs = take(library, &plan[i], PyTuple_GetItem(arguments[2], i), outputs);
    PyObject *brought = count == 4 ? arguments[3] : Py_None;
    PyObject *results =
        outputs ? run_on_ports(model, library, plan + given_count, brought, ports, outputs) : NULL;
    if (ports != few) free(ports);
    return outputs || PyErr_Occurred() ? results : Py_NewRef(Py_None);
}

typedef struct shared_work {
    void (*work)(void *job, int index);
    void *job;
} shared_work;

static void work_on_range(int64_t begin, int64_t end, void *context) {
    const shared_work *shared = context;
    for (; begin < end; begin++) shared->work(shared->job, (int)begin);
}

typedef int parallel_for(int64_t begin, int64_t end, int64_t grain,
                         void (*work)(int64_t begin, int64_t end, void *context), void *context);

void run_in_parallel_for(int count, void (*work)(void *, int), void *job, void *context) {
    ((parallel_for *)context)(0, count, 1, work_on_range, &(shared_work){work, job});
}
