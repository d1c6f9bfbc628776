/* Frit's dtypes as NumPy, ONNX Runtime and DLPack spell them. */
#include "native.h"

enum { DLPACK_INT, DLPACK_UINT, DLPACK_FLOAT, DLPACK_BFLOAT = 4, DLPACK_BOOL = 6 };

/* Indexed by dtype, with gaps. */
static struct {
    const char *numpy_name, *onnx_name;
    int dlpack_code;
    PyArray_Descr *descriptor;
} spellings[] = {
    [FRIT_F16] = {"float16", "float16", DLPACK_FLOAT},
    [FRIT_F32] = {"float32", "float", DLPACK_FLOAT},
    [FRIT_F64] = {"float64", "double", DLPACK_FLOAT},
    [FRIT_BF16] = {"bfloat16", "bfloat16", DLPACK_BFLOAT},
    [FRIT_I8] = {"int8", "int8", DLPACK_INT},
    [FRIT_I16] = {"int16", "int16", DLPACK_INT},
    [FRIT_I32] = {"int32", "int32", DLPACK_INT},
    [FRIT_I64] = {"int64", "int64", DLPACK_INT},
    [FRIT_U8] = {"uint8", "uint8", DLPACK_UINT},
    [FRIT_U16] = {"uint16", "uint16", DLPACK_UINT},
    [FRIT_U32] = {"uint32", "uint32", DLPACK_UINT},
    [FRIT_U64] = {"uint64", "uint64", DLPACK_UINT},
    [FRIT_BOOL] = {"bool", "bool", DLPACK_BOOL},
};

enum { DTYPE_END = sizeof spellings / sizeof *spellings };

static bool load_descriptor(int dtype) {
    PyObject *name = PyUnicode_FromString(spellings[dtype].numpy_name);
    bool found = name && PyArray_DescrConverter(name, &spellings[dtype].descriptor);
    Py_XDECREF(name);
    return found;
}

bool dtypes_load(void) {
    for (int dtype = 0; dtype < DTYPE_END; dtype++)
        if (spellings[dtype].numpy_name && dtype != FRIT_BF16 && !load_descriptor(dtype))
            return false;
    return true;
}

PyArray_Descr *dtype_to_numpy(frit_dtype dtype) {
    if (spellings[dtype].descriptor) return spellings[dtype].descriptor;
    /* It teaches NumPy the name bfloat16, and takes longer than loading most models. */
    PyObject *ml_dtypes = PyImport_ImportModule("ml_dtypes");
    Py_XDECREF(ml_dtypes);
    return ml_dtypes && load_descriptor(dtype) ? spellings[dtype].descriptor : NULL;
}

const char *dtype_onnx_name(frit_dtype dtype) { return spellings[dtype].onnx_name; }

frit_dtype dtype_from_numpy(PyArray_Descr *descriptor) {
    for (int dtype = 0; dtype < DTYPE_END; dtype++)
        if (spellings[dtype].descriptor == descriptor) return dtype;
    if (PyDataType_ISUSERDEF(descriptor) && !dtype_to_numpy(FRIT_BF16)) PyErr_Clear();
    /* Unpickled arrays and `long long` have equal descriptors that are other objects. */
    for (int dtype = 0; dtype < DTYPE_END; dtype++) {
        PyArray_Descr *known = spellings[dtype].descriptor;
        if (known && known->kind == descriptor->kind && PyArray_EquivTypes(known, descriptor))
            return dtype;
    }
    return FRIT_NO_DTYPE;
}

frit_dtype dtype_from_dlpack(int code, int bits) {
    for (int dtype = 0; dtype < DTYPE_END; dtype++)
        if (spellings[dtype].numpy_name && spellings[dtype].dlpack_code == code &&
            (int)frit_dtype_size(dtype) * 8 == bits)
            return dtype;
    return FRIT_NO_DTYPE;
}
