/* The arguments and results of a run. With a dict of ordinary arrays, or of GPU tensors on one
 * stream, it executes no Python code. */
#include "native.h"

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

static bool view_or_refuse(PyObject *self, PyObject *name, PyObject *array, frit_tensor *tensor) {
    if (array_view(array, tensor)) return true;
    Py_XDECREF(PyObject_CallMethod(self, "_refuse_array", "OO", name, array));
    return false;
}

/* The list, which Python has just made, comes to hold the array of tensors too. */
static bool take_sequence(PyObject *self, const keepalive *kept, frit_tensor *sequence) {
    Py_ssize_t count = PyList_Size(kept->array);
    PyObject *room =
        PyByteArray_FromStringAndSize(NULL, (count + 1) * (Py_ssize_t)sizeof *sequence);
    bool taken = room && !PyList_Append(kept->array, room);
    frit_tensor *items = taken ? (frit_tensor *)PyByteArray_AsString(room) : NULL;
    Py_XDECREF(room);
    for (Py_ssize_t i = 0; taken && i < count; i++) {
        items[i] = (frit_tensor){0};
        taken = view_or_refuse(self, kept->name, PyList_GetItem(kept->array, i), &items[i]);
    }
    *sequence = (frit_tensor){FRIT_SEQUENCE, 1, {count}, items, .name = sequence->name};
    return taken;
}

/* Whether it is a list of arrays that can be read in place, for a port that takes a sequence. */
static bool is_plain_sequence(const frit_model *model, const frit_tensor *input, PyObject *value) {
    if (!PyList_CheckExact(value)) return false;
    for (Py_ssize_t i = 0; i < PyList_Size(value); i++)
        if (!array_view(PyList_GetItem(value, i), &(frit_tensor){0})) return false;
    const frit_port *port;
    for (int i = 0; (port = frit_model_input(model, i)); i++)
        if (!strcmp(port->name, input->name)) return port->sequence;
    return false;
}

/* Whether it is a tensor that is ready on the run's GPU and stream. The first decides the stream.
 */
static bool is_at_hand(call *run, PyObject *value, frit_tensor *tensor) {
    gpu_place place;
    if (run->place.gpu < 0 || !device_view(value, tensor, &place)) return false;
    if (place.gpu == run->place.gpu && (!run->has_stream || place.stream == run->place.stream)) {
        if (!run->has_stream) run->place = place;
        run->has_stream = true;
        return true;
    }
    *tensor = (frit_tensor){.name = tensor->name};
    return false;
}

/* Of what Python has made ready for the run's stream. */
static bool is_borrowed(call *run, PyObject *value, frit_tensor *tensor) {
    if (!is_at_hand(run, value, tensor)) return false;
    run->borrows = true;
    return true;
}

static bool convert_input(PyObject *self, call *run, keepalive *kept, frit_tensor *tensor) {
    *tensor = (frit_tensor){.name = tensor->name};
    PyObject *array = is_plain_sequence(loaded_model(self), tensor, kept->array)
                          ? PySequence_List(kept->array)
                          : PyObject_CallMethod(self, "_to_array", "OON", kept->name, kept->array,
                                                PyLong_FromVoidPtr(run->place.stream));
    if (!array) return false;
    if (run->place.gpu >= 0 && !PyArray_Check(array))
        run->to_host |= PyObject_HasAttrString(kept->array, "ortvalue_from_numpy");
    Py_DECREF(kept->array);
    kept->array = array;
    if (PyList_Check(array)) return take_sequence(self, kept, tensor);
    if (PyArray_Check(array)) return view_or_refuse(self, kept->name, array, tensor);
    return array == Py_None || is_borrowed(run, array, tensor);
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
    bool converts = false;
    for (int slot = 0; slot < run->input_count; slot++) {
        frit_tensor *tensor = &run->tensors[slot];
        value = run->kept[slot].array;
        if (array_view(value, tensor) || is_at_hand(run, value, tensor)) continue;
        tensor->dtype = FRIT_NO_DTYPE;
        converts = true;
    }
    for (int slot = 0; converts && slot < run->input_count; slot++)
        if (!run->tensors[slot].dtype &&
            !convert_input(self, run, &run->kept[slot], &run->tensors[slot]))
            return false;
    return true;
}

/* They stay on the GPU if an input is there. */
static bool take_outputs(call *run, PyObject *names) {
    bool on_device = false;
    for (int slot = 0; slot < run->input_count; slot++) on_device |= run->tensors[slot].on_device;
    for (int i = 0; i < run->output_count; i++) {
        run->tensors[run->input_count + i].on_device = on_device && !run->to_host;
        if (names && !take_name(run, run->input_count + i, PyTuple_GetItem(names, i))) return false;
    }
    return true;
}

static const frit_port *output_port(const frit_model *model, const char *name, int position) {
    const frit_port *port = frit_model_output(model, position);
    if (!name || (port && !strcmp(port->name, name))) return port;
    for (int i = 0; (port = frit_model_output(model, i)) && strcmp(port->name, name) != 0;) i++;
    return port;
}

static bool fits(const frit_port *port, const frit_tensor *buffer) {
    if (port->dtype && port->dtype != buffer->dtype) return false;
    bool same = port->rank < 0 || port->rank == buffer->rank;
    for (int axis = 0; same && axis < port->rank; axis++)
        same = port->shape[axis] < 0 || port->shape[axis] == buffer->shape[axis];
    return same;
}

/* Gives what keeps the memory alive, and leaves `given` without a dtype if it cannot be written. */
static PyObject *view_buffer(PyObject *self, call *run, PyObject *name, PyObject *buffer,
                             frit_tensor *given) {
    if (PyArray_Check(buffer)) {
        if (!PyArray_ISWRITEABLE((PyArrayObject *)buffer) || !array_view(buffer, given))
            given->dtype = FRIT_NO_DTYPE;
        return Py_NewRef(buffer);
    }
    PyObject *view = PyObject_CallMethod(self, "_borrow_buffer", "OON", name, buffer,
                                         PyLong_FromVoidPtr(run->place.stream));
    if (view && !is_at_hand(run, buffer, given) && is_borrowed(run, view, given))
        run->waits = !run->place.stream_owner;
    return view;
}

static bool take_buffer(PyObject *self, call *run, int slot, const frit_port *port,
                        PyObject *buffer) {
    frit_tensor given = {0}, *output = &run->tensors[slot];
    PyObject *name = run->kept[slot].name, *view = view_buffer(self, run, name, buffer, &given);
    if (!view) return false;
    if (PyBool_Check(view)) {
        output->on_device = view == Py_True;
    } else if (given.dtype && !given.strided && (!port || fits(port, &given))) {
        run->kept[slot].array = PyTuple_Pack(2, buffer, view);
        output->data = given.data;
        output->bytes = (size_t)frit_tensor_count(&given) * frit_dtype_size(given.dtype);
        output->on_device = given.on_device;
    } else {
        Py_XDECREF(PyObject_CallMethod(self, "_refuse_buffer", "OO", name, view));
    }
    Py_DECREF(view);
    return !PyErr_Occurred();
}

/* `buffers` is a dict that no other code can reach. */
static bool take_buffers(PyObject *self, call *run, PyObject *buffers) {
    PyObject *name, *buffer;
    for (Py_ssize_t at = 0; !run->has_stream && PyDict_Next(buffers, &at, NULL, &buffer);)
        is_at_hand(run, buffer, &(frit_tensor){0});
    for (int i = 0; i < run->output_count; i++) {
        int slot = run->input_count + i;
        const frit_port *port = output_port(loaded_model(self), run->tensors[slot].name, i);
        if (!run->kept[slot].name) run->kept[slot].name = decode_text(port->name);
        name = run->kept[slot].name;
        if (!name) return false;
        buffer = PyDict_GetItem(buffers, name);
        if (buffer &&
            (!take_buffer(self, run, slot, port, buffer) || PyDict_DelItem(buffers, name) < 0))
            return false;
    }
    if (!PyDict_Next(buffers, &(Py_ssize_t){0}, &name, NULL)) return true;
    return PyErr_Format(error_class, "out has \"%S\", which is not among the outputs of this run",
                        name);
}

static bool take_out(PyObject *self, call *run, PyObject *out) {
    if (!PyDict_Check(out) && !PyObject_HasAttrString(out, "keys"))
        return PyErr_Format(error_class, "out must be a dict by name, not %R", out);
    PyObject *buffers = PyDict_New();
    bool taken = buffers && !PyDict_Update(buffers, out) && take_buffers(self, run, buffers);
    Py_XDECREF(buffers);
    return taken;
}

static bool take_stream(PyObject *self, call *run, PyObject *stream) {
    PyObject *handle = PyObject_CallMethod(self, "_stream_handle", "(O)", stream);
    if (!handle) return false;
    run->place.stream = PyLong_AsVoidPtr(handle);
    run->place.stream_owner = stream;
    run->has_stream = true;
    Py_DECREF(handle);
    return true;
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

static bool make_slots(call *run, Py_ssize_t input_count, Py_ssize_t output_count) {
    size_t count = (size_t)(input_count + output_count);
    if (count > SLOTS_AT_HAND) {
        frit_tensor *many = PyMem_Malloc(count * (sizeof(frit_tensor) + sizeof(keepalive)));
        if (!many) return PyErr_NoMemory();
        run->tensors = many;
        run->kept = (keepalive *)(many + count);
    }
    memset(run->tensors, 0, count * sizeof(frit_tensor));
    memset(run->kept, 0, count * sizeof(keepalive));
    run->input_count = (int)input_count;
    run->output_count = (int)output_count;
    return true;
}

bool call_begin(call *run, PyObject *self, PyObject *output_names, PyObject *input_feed,
                PyObject *buffers, PyObject *stream) {
    run->tensors = run->few_tensors;
    run->kept = run->few_kept;
    run->input_count = run->output_count = 0;
    run->has_stream = run->borrows = run->waits = run->to_host = false;
    const frit_model *model = loaded_model(self);
    if (!model) return false;
    run->place = (gpu_place){frit_model_gpu(model)};
    if (stream && stream != Py_None && !take_stream(self, run, stream)) return false;
    PyObject *names = NULL; /* for every output */
    if (output_names != Py_None) {
        names = as_tuple(output_names);
        if (!names) return false;
        if (!PyTuple_Size(names)) Py_CLEAR(names);
    }
    PyObject *feed = as_dict(input_feed);
    bool ready = feed &&
                 make_slots(run, PyDict_Size(feed),
                            names ? PyTuple_Size(names) : frit_model_output_count(model)) &&
                 take_inputs(self, run, feed) && take_outputs(run, names) &&
                 (!buffers || buffers == Py_None || take_out(self, run, buffers));
    Py_XDECREF(feed);
    Py_XDECREF(names);
    return ready;
}

static PyObject *filled_buffer(PyObject *pair, const frit_tensor *output, int position) {
    frit_tensor given = {0};
    PyObject *view = PyTuple_GetItem(pair, 1);
    if ((array_view(view, &given) || device_view(view, &given, &(gpu_place){0})) &&
        given.dtype == output->dtype && given.rank == output->rank && !output->strided &&
        !memcmp(given.shape, output->shape, sizeof *given.shape * (size_t)given.rank))
        return Py_NewRef(PyTuple_GetItem(pair, 0));
    return PyErr_Format(
        error_class,
        "output %d has %lld elements, and another dtype, shape or order than its array in `out`",
        position, (long long)frit_tensor_count(output));
}

static PyObject *adopted_tensor(const call *run, frit_tensor *output) {
    return output->on_device ? device_array_new(output, run->place, NULL) : array_adopt(output);
}

static PyObject *adopted(const call *run, frit_tensor *output) {
    if (!output->dtype) return Py_NewRef(Py_None);
    if (output->dtype != FRIT_SEQUENCE) return adopted_tensor(run, output);
    PyObject *list = PyList_New(output->shape[0]);
    for (int64_t i = 0; list && i < output->shape[0]; i++) {
        PyObject *array = adopted_tensor(run, (frit_tensor *)output->data + i);
        if (!array || PyList_SetItem(list, i, array) < 0) Py_CLEAR(list);
    }
    frit_tensor_free(output);
    return list;
}

/* Keeps the run's tensors until the GPU has finished with them. */
static bool hold_borrowed(const call *run, PyObject *self) {
    PyObject *held = PyList_New(0);
    for (int slot = 0; held && slot < run->input_count + run->output_count; slot++)
        if (run->tensors[slot].on_device && run->kept[slot].array &&
            PyList_Append(held, run->kept[slot].array) < 0)
            Py_CLEAR(held);
    PyObject *outcome =
        held ? PyObject_CallMethod(self, "_hold", "NNi", PyLong_FromVoidPtr(run->place.stream),
                                   held, run->waits)
             : NULL;
    Py_XDECREF(outcome);
    return outcome;
}

PyObject *call_results(call *run, PyObject *self) {
    frit_tensor *outputs = run->tensors + run->input_count;
    PyObject *results =
        !run->borrows || hold_borrowed(run, self) ? PyList_New(run->output_count) : NULL;
    for (int i = 0; i < run->output_count; i++) {
        PyObject *buffer = run->kept[run->input_count + i].array;
        PyObject *array = !results ? NULL
                          : buffer ? filled_buffer(buffer, &outputs[i], i)
                                   : adopted(run, &outputs[i]);
        if (array && PyList_SetItem(results, i, array) == 0) continue;
        frit_tensor_free(&outputs[i]);
        Py_CLEAR(results);
    }
    return results;
}

void call_end(call *run) {
    for (int slot = 0; slot < run->input_count + run->output_count; slot++) {
        Py_XDECREF(run->kept[slot].name);
        Py_XDECREF(run->kept[slot].array);
    }
    if (run->tensors != run->few_tensors) PyMem_Free(run->tensors);
}
