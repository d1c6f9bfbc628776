/* Dtypes, tensors and ports, between Python's objects and C's addresses. */
#include "native.h"

PyObject *code_of_dtype(PyObject *Py_UNUSED(module), PyObject *descriptor) {
    return PyLong_FromLong(PyArray_DescrCheck(descriptor)
                               ? dtype_from_numpy((PyArray_Descr *)descriptor)
                               : FRIT_NO_DTYPE);
}

PyObject *dtype_of_code(PyObject *Py_UNUSED(module), PyObject *code) {
    long number = PyLong_AsLong(code);
    if (PyErr_Occurred()) return NULL;
    if (number <= 0 || number >= FRIT_SEQUENCE || !frit_dtype_size((frit_dtype)number))
        return PyErr_Format(error_class, "Frit lacks ONNX's element type %ld", number);
    PyArray_Descr *descriptor = dtype_to_numpy((frit_dtype)number);
    return descriptor ? Py_BuildValue("Os", descriptor, dtype_onnx_name((frit_dtype)number)) : NULL;
}

PyObject *tensor_over_array(PyObject *Py_UNUSED(module), PyObject *array) {
    frit_tensor tensor = {0};
    if (array != Py_None && !array_view(array, &tensor)) return Py_NewRef(Py_None);
    return PyByteArray_FromStringAndSize((const char *)&tensor, sizeof tensor);
}

PyObject *array_at(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *address, *owner;
    if (!PyArg_ParseTuple(arguments, "OO", &address, &owner)) return NULL;
    frit_tensor *tensor = PyLong_AsVoidPtr(address);
    if (!tensor) return NULL;
    if (tensor->owned) return array_adopt(tensor);
    PyObject *array = array_over(tensor, Py_NewRef(owner));
    if (array) PyArray_CLEARFLAGS((PyArrayObject *)array, NPY_ARRAY_WRITEABLE);
    return array;
}

static PyObject *describe_size(const frit_port *port, int axis) {
    if (port->shape[axis] >= 0)
        return Py_BuildValue("LLL", (long long)port->shape[axis], (long long)port->shape[axis],
                             (long long)port->shape[axis]);
    return Py_BuildValue(
        "NLN", port->symbols[axis] ? decode_text(port->symbols[axis]) : Py_NewRef(Py_None),
        (long long)port->least[axis],
        port->most[axis] ? PyLong_FromLongLong(port->most[axis]) : Py_NewRef(Py_None));
}

static PyObject *describe_sizes(const frit_port *port) {
    PyObject *sizes = port->rank < 0 ? Py_NewRef(Py_None) : PyList_New(port->rank);
    for (int axis = 0; sizes && axis < port->rank; axis++) {
        PyObject *size = describe_size(port, axis);
        if (!size || PyList_SetItem(sizes, axis, size) < 0) Py_CLEAR(sizes);
    }
    return sizes;
}

PyObject *port_at(PyObject *Py_UNUSED(module), PyObject *address) {
    const frit_port *port = PyLong_AsVoidPtr(address);
    PyObject *dtype = !port         ? NULL
                      : port->dtype ? (PyObject *)dtype_to_numpy(port->dtype)
                                    : Py_None;
    if (!dtype) return NULL;
    PyObject *type = PyUnicode_FromFormat("%s%stensor(%s)%s%s", port->optional ? "optional(" : "",
                                          port->sequence ? "seq(" : "",
                                          port->dtype ? dtype_onnx_name(port->dtype) : "undefined",
                                          port->sequence ? ")" : "", port->optional ? ")" : "");
    return Py_BuildValue("NONNs", decode_text(port->name ? port->name : ""), dtype, type,
                         describe_sizes(port), frit_layout_name(port->layout));
}
