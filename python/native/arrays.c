/* NumPy arrays as tensors and tensors as arrays, without copies. */
#include "native.h"

bool array_view(PyObject *object, frit_tensor *tensor) {
    if (!PyArray_Check(object)) return false;
    PyArrayObject *array = (PyArrayObject *)object;
    tensor->dtype = dtype_from_numpy(PyArray_DESCR(array));
    tensor->rank = PyArray_NDIM(array);
    if (!tensor->dtype || tensor->rank > FRIT_MAX_RANK || !PyArray_ISALIGNED(array)) return false;
    tensor->data = PyArray_DATA(array);
    tensor->strided = !PyArray_IS_C_CONTIGUOUS(array);
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->shape[axis] = PyArray_DIM(array, axis);
        if (tensor->strided)
            tensor->strides[axis] = PyArray_STRIDE(array, axis) / PyArray_ITEMSIZE(array);
    }
    return true;
}

PyObject *array_over(const frit_tensor *tensor, PyObject *owner) {
    PyArray_Descr *descriptor = dtype_to_numpy(tensor->dtype);
    if (!descriptor) {
        Py_DECREF(owner);
        return NULL;
    }
    npy_intp strides[FRIT_MAX_RANK];
    for (int axis = 0; tensor->strided && axis < tensor->rank; axis++)
        strides[axis] = tensor->strides[axis] * PyDataType_ELSIZE(descriptor);
    Py_INCREF((PyObject *)descriptor);
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, descriptor, tensor->rank, tensor->shape,
                                           tensor->strided ? strides : NULL, tensor->data,
                                           tensor->data ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (!array)
        Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

static void free_data(PyObject *capsule) {
    PyObject *kind, *value, *traceback;
    /* The user's allocator may be called. */
    PyErr_Fetch(&kind, &value, &traceback);
    frit_tensor_free(&(frit_tensor){.data = PyCapsule_GetPointer(capsule, NULL), .owned = true});
    PyErr_Restore(kind, value, traceback);
}

PyObject *array_adopt(frit_tensor *tensor) {
    /* An empty tensor may have no data, which a capsule cannot hold. */
    PyObject *owner =
        tensor->data ? PyCapsule_New(tensor->data, NULL, free_data) : Py_NewRef(Py_None);
    if (!owner) return NULL;
    tensor->owned = false;
    return array_over(tensor, owner);
}
