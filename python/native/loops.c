/* Hands the declarations of a frit.Loops to the C builder. */
#include "native.h"

static bool add_size(frit_loops *loops, PyObject *fields) {
    const char *name;
    if (!PyArg_Parse(fields, "s", &name)) return false;
    frit_loops_size(loops, name);
    return true;
}

static bool add_axis(frit_loops *loops, PyObject *fields) {
    const char *name, *extent;
    if (!PyArg_ParseTuple(fields, "ss", &name, &extent)) return false;
    frit_loops_axis(loops, name, extent);
    return true;
}

static bool add_node(frit_loops *loops, PyObject *fields) {
    frit_loop_node node = {0};
    frit_loop_tensor *tensor = &node.tensor;
    PyObject *dtype;
    if (!PyArg_ParseTuple(fields, "ss(zzz)zOzzzzd", &node.name, &node.op, &node.inputs[0],
                          &node.inputs[1], &node.inputs[2], &node.loops, &dtype, &tensor->axes,
                          &tensor->extents, &tensor->strides, &tensor->offset, &node.value))
        return false;
    if (PyArray_DescrCheck(dtype)) tensor->dtype = dtype_from_numpy((PyArray_Descr *)dtype);
    if (dtype != Py_None && !tensor->dtype) {
        PyErr_Format(error_class, "node \"%s\" is %S, which Frit lacks", node.name, dtype);
        return false;
    }
    frit_loops_add(loops, &node);
    return true;
}

static bool add_each(frit_loops *loops, PyObject *list, bool (*add)(frit_loops *, PyObject *)) {
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++)
        if (!add(loops, PyList_GetItem(list, i))) return false;
    return true;
}

PyObject *build_loops(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    PyObject *sizes, *axes, *nodes;
    if (!PyArg_ParseTuple(arguments, "sO!O!O!", &name, &PyList_Type, &sizes, &PyList_Type, &axes,
                          &PyList_Type, &nodes))
        return NULL;
    frit_loops *loops = frit_loops_new(name);
    if (!loops) return PyErr_NoMemory();
    bool built = add_each(loops, sizes, add_size) && add_each(loops, axes, add_axis) &&
                 add_each(loops, nodes, add_node);
    PyObject *address = built ? PyLong_FromVoidPtr(loops) : NULL;
    if (!address) frit_loops_free(loops);
    return address;
}
