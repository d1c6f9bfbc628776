/* Reading DLPack capsules. NumPy's own reader refuses bf16 and 8-bit floats. */
#include "dlpack.h"

static const dlpack_tensor *tensor_in(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor")) return PyCapsule_GetPointer(capsule, "dltensor");
    const dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!versioned) return NULL;
    if (versioned->major == DLPACK_MAJOR_VERSION) return &versioned->tensor;
    PyErr_Format(PyExc_ValueError, "it uses DLPack %u, not 1", versioned->major);
    return NULL;
}

bool dlpack_view(const dlpack_tensor *source, frit_tensor *out) {
    if (source->device_type != DLPACK_CPU && source->device_type != DLPACK_PINNED_CPU)
        return PyErr_Format(PyExc_ValueError, "it is not in host memory (DLPack device type %d)",
                            source->device_type);
    if (source->rank < 0 || source->rank > FRIT_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "it has rank %d, and the limit is %d", source->rank,
                            FRIT_MAX_RANK);
    *out = (frit_tensor){.dtype = dtype_from_dlpack(source->code, source->bits),
                         .rank = source->rank,
                         .data = source->data ? source->data + source->byte_offset : NULL,
                         .strided = source->strides != NULL};
    if (!out->dtype || source->lanes != 1)
        return PyErr_Format(PyExc_ValueError, "it has DLPack type %d with %d lanes of %d bits",
                            source->code, source->lanes, source->bits);
    for (int axis = 0; axis < out->rank; axis++) {
        out->shape[axis] = source->shape[axis];
        if (source->strides) out->strides[axis] = source->strides[axis];
    }
    return true;
}

/* The capsule is left unconsumed, so its own destructor releases the memory after the array. */
PyObject *array_from_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dlpack_tensor *source = tensor_in(capsule);
    frit_tensor tensor;
    return source && dlpack_view(source, &tensor) ? array_over(&tensor, Py_NewRef(capsule)) : NULL;
}
