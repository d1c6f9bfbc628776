/* Tensors in a GPU's memory: the base of frit.DeviceArray, and reading those of other libraries. */
#include "dlpack.h"

typedef struct device_array {
    PyObject ob_base;
    frit_tensor tensor;
    gpu_place place;
    PyObject *owner; /* of the memory, if the tensor is not owned */
    bool shared;     /* another stream may have work on it */
} device_array;

static PyTypeObject *array_class;

PyObject *set_device_class(PyObject *Py_UNUSED(module), PyObject *class) {
    array_class = (PyTypeObject *)Py_NewRef(class);
    return Py_NewRef(Py_None);
}

PyObject *device_array_new(frit_tensor *tensor, gpu_place place, PyObject *owner) {
    device_array *array = (device_array *)PyType_GenericAlloc(array_class, 0);
    if (!array) return NULL;
    array->tensor = *tensor;
    array->tensor.name = NULL;
    array->place = place;
    Py_XINCREF(place.stream_owner);
    array->owner = Py_XNewRef(owner);
    tensor->owned = false;
    return (PyObject *)array;
}

static void array_free(PyObject *object) {
    device_array *self = (device_array *)object;
    PyTypeObject *type = Py_TYPE(object);
    PyObject *kind, *value, *traceback;
    PyErr_Fetch(&kind, &value, &traceback);
    /* The memory is next used in the order of its own stream alone. */
    if (self->shared)
        Py_XDECREF(PyObject_CallMethod((PyObject *)type, "_wait_for_gpu", "i", self->place.gpu));
    frit_tensor_free(&self->tensor);
    Py_XDECREF(self->owner);
    Py_XDECREF(self->place.stream_owner);
    PyErr_Restore(kind, value, traceback);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF((PyObject *)type);
}

/* The latest type is remembered, since looking a table up costs more than using it. */
static const dlpack_exchange *exchange_of(PyTypeObject *type) {
    static PyObject *latest;
    static const dlpack_exchange *table;
    if ((PyObject *)type == latest) return table;
    PyObject *capsule = PyObject_GetAttrString((PyObject *)type, "__dlpack_c_exchange_api__");
    const dlpack_exchange *found =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    if (!found || found->major != DLPACK_MAJOR_VERSION || !found->view) return NULL;
    PyObject *former = latest;
    latest = Py_NewRef((PyObject *)type);
    table = found;
    Py_XDECREF(former);
    return found;
}

bool device_view(PyObject *object, frit_tensor *tensor, gpu_place *out_place) {
    const char *name = tensor->name;
    if (Py_TYPE(object) == array_class) {
        *tensor = ((device_array *)object)->tensor;
        *out_place = ((device_array *)object)->place;
    } else {
        const dlpack_exchange *library = exchange_of(Py_TYPE(object));
        dlpack_tensor source;
        if (!library) return false;
        if (library->view(object, &source) || !dlpack_is_on_gpu(&source) ||
            !dlpack_current_stream(library, source.device_id, &out_place->stream) ||
            !dlpack_view(&source, tensor)) {
            PyErr_Clear(); /* `__dlpack__` is tried next, and gives the reason */
            tensor->name = name;
            return false;
        }
        out_place->gpu = source.device_id;
        out_place->stream_owner = NULL;
    }
    tensor->name = name;
    tensor->owned = false;
    return true;
}

PyObject *view_on_device(PyObject *Py_UNUSED(module), PyObject *object) {
    frit_tensor tensor = {0};
    gpu_place place;
    return device_view(object, &tensor, &place) ? device_array_new(&tensor, place, object)
                                                : Py_NewRef(Py_None);
}

PyObject *device_array_at(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *form, *address, *owner;
    gpu_place place = {0};
    if (!PyArg_ParseTuple(arguments, "OiO!O", &form, &place.gpu, &PyLong_Type, &address, &owner))
        return NULL;
    frit_tensor tensor = {.on_device = true};
    if (!array_view(form, &tensor)) return PyErr_Format(error_class, "Frit has no such tensors");
    tensor.strided = false;
    tensor.data = PyLong_AsVoidPtr(address);
    return PyErr_Occurred() ? NULL : device_array_new(&tensor, place, owner);
}

static PyObject *tuple_of(const int64_t *numbers, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *array_fields(PyObject *object, PyObject *Py_UNUSED(nothing)) {
    const device_array *self = (device_array *)object;
    const frit_tensor *tensor = &self->tensor;
    PyArray_Descr *descriptor = dtype_to_numpy(tensor->dtype);
    if (!descriptor) return NULL;
    return Py_BuildValue("ONNiNN", descriptor, tuple_of(tensor->shape, tensor->rank),
                         PyBool_FromLong(!tensor->strided), self->place.gpu,
                         PyLong_FromVoidPtr(self->place.stream), PyLong_FromVoidPtr(tensor->data));
}

static PyObject *array_capsule(PyObject *object, PyObject *arguments) {
    device_array *self = (device_array *)object;
    int versioned, shared;
    if (!PyArg_ParseTuple(arguments, "pp", &versioned, &shared)) return NULL;
    self->shared |= shared;
    return dlpack_export(&self->tensor, self->place.gpu, object, versioned);
}

static PyMethodDef methods[] = {
    {"_fields", array_fields, METH_NOARGS},
    {"_capsule", array_capsule, METH_VARARGS},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, array_free}, {Py_tp_methods, methods}, {0}};

PyType_Spec device_array_spec = {"frit._native.DeviceArray", sizeof(device_array),
                                 .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE |
                                          Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                 .slots = slots};
