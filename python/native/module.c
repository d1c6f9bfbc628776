/* The module frit._native, and its errors. */
#define DEFINE_NUMPY_FUNCTIONS
#include "native.h"

PyObject *error_class;

PyObject *decode_text(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *raise_error(frit_error *error) {
    PyObject *message = decode_text(frit_error_message(error));
    frit_error_free(error);
    if (message) PyErr_SetObject(error_class, message);
    Py_XDECREF(message);
    return NULL;
}

static PyMethodDef functions[] = {
    {"from_dlpack", array_from_dlpack, METH_O, "An array over a DLPack capsule's memory."},
    {"borrow", borrow_from_dlpack, METH_VARARGS, "The same for a GPU's memory, and a stream."},
    {"view_on_device", view_on_device, METH_O, "A view through a library's table, or None."},
    {"device_array_at", device_array_at, METH_VARARGS,
     "A dense tensor of an array's dtype and shape, on a GPU, at an address that an owner keeps."},
    {"set_device_class", set_device_class, METH_O, "Names the class of outputs on a GPU."},
    {"build_loops", build_loops, METH_VARARGS, "The address of a new loop graph."},
    {"watching_signals", call_watching_signals, METH_VARARGS,
     "Calls a function that Ctrl-C can stop."},
    {"call_back", call_back, METH_VARARGS, "Calls a function for C, and keeps what it raises."},
    {"dtype_code", code_of_dtype, METH_O, "Frit's number for a dtype, or 0."},
    {"dtype_of_code", dtype_of_code, METH_O, "The dtype of such a number, and its name in ONNX."},
    {"tensor_over", tensor_over_array, METH_O,
     "The bytes of a frit_tensor over an array, or None."},
    {"array_at", array_at, METH_VARARGS, "The frit_tensor at an address: taken over, or viewed."},
    {"port_at", port_at, METH_O, "The fields of the frit_port at an address."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "frit._native", .m_size = -1,
                                 .m_methods = functions};

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes the name
PyMODINIT_FUNC PyInit__native(void) {
    if (PyArray_ImportNumPyAPI() < 0 || !dtypes_load()) return NULL;
    error_class = PyErr_NewExceptionWithDoc("frit.Error", "Any failure in Frit.", NULL, NULL);
    PyObject *model_class = error_class ? PyType_FromSpec(&model_spec) : NULL;
    PyObject *device_class = model_class ? PyType_FromSpec(&device_array_spec) : NULL;
    PyObject *module = device_class ? PyModule_Create(&definition) : NULL;
    if (module &&
        (PyModule_AddObjectRef(module, "Error", error_class) < 0 ||
         PyModule_AddObjectRef(module, "Model", model_class) < 0 ||
         PyModule_AddObjectRef(module, "DeviceArray", device_class) < 0 ||
         PyModule_AddIntConstant(module, "options_size", sizeof(frit_options)) < 0 ||
         PyModule_AddIntConstant(module, "run_in_parallel_for", (long)run_in_parallel_for) < 0 ||
         PyModule_AddStringConstant(module, "terminated", TERMINATED) < 0 ||
         PyModule_AddStringConstant(module, "version", frit_version()) < 0))
        Py_CLEAR(module);
    Py_XDECREF(model_class);
    Py_XDECREF(device_class);
    return module;
}
