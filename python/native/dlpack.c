/* Reading DLPack capsules. NumPy's own reader refuses bf16 and 8-bit floats. */
#include "native.h"

enum { DLPACK_CPU = 1, DLPACK_PINNED_CPU = 3, DLPACK_MAJOR_VERSION = 1 };

/* The layouts that the DLPack ABI fixes. A capsule from before 1.0 starts with the tensor. */
typedef struct dlpack_tensor {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_versioned {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

static const dlpack_tensor *tensor_in(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor")) return PyCapsule_GetPointer(capsule, "dltensor");
    const dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!versioned) return NULL;
    if (versioned->major == DLPACK_MAJOR_VERSION) return &versioned->tensor;
    PyErr_Format(PyExc_ValueError, "it uses DLPack %u, not 1", versioned->major);
    return NULL;
}

/* The capsule is left unconsumed, so its own destructor releases the memory after the array. */
PyObject *array_from_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dlpack_tensor *source = tensor_in(capsule);
    if (!source) return NULL;
    if (source->device_type != DLPACK_CPU && source->device_type != DLPACK_PINNED_CPU)
        return PyErr_Format(PyExc_ValueError, "it is not in host memory (DLPack device type %d)",
                            source->device_type);
    if (source->rank < 0 || source->rank > FRIT_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "it has rank %d, and the limit is %d", source->rank,
                            FRIT_MAX_RANK);
    frit_tensor tensor = {.dtype = dtype_from_dlpack(source->code, source->bits),
                          .rank = source->rank,
                          .data = source->data ? source->data + source->byte_offset : NULL,
                          .strided = source->strides != NULL};
    if (!tensor.dtype || source->lanes != 1)
        return PyErr_Format(PyExc_ValueError, "it has DLPack type %d with %d lanes of %d bits",
                            source->code, source->lanes, source->bits);
    for (int axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = source->shape[axis];
        if (source->strides) tensor.strides[axis] = source->strides[axis];
    }
    return array_over(&tensor, Py_NewRef(capsule));
}
