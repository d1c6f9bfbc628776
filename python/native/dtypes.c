/* Frit's dtypes as NumPy, ONNX Runtime and DLPack spell them. */
#include "native.h"

enum {
    NOT_IN_DLPACK = -1, /* which packs what is smaller than a byte */
    DLPACK_INT,
    DLPACK_UINT,
    DLPACK_FLOAT,
    DLPACK_BFLOAT = 4,
    DLPACK_BOOL = 6,
    DLPACK_E4M3FN = 10,
    DLPACK_E4M3FNUZ,
    DLPACK_E5M2,
    DLPACK_E5M2FNUZ,
    DLPACK_E8M0,
};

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
    [FRIT_F8E4M3FN] = {"float8_e4m3fn", "float8e4m3fn", DLPACK_E4M3FN},
    [FRIT_F8E4M3FNUZ] = {"float8_e4m3fnuz", "float8e4m3fnuz", DLPACK_E4M3FNUZ},
    [FRIT_F8E5M2] = {"float8_e5m2", "float8e5m2", DLPACK_E5M2},
    [FRIT_F8E5M2FNUZ] = {"float8_e5m2fnuz", "float8e5m2fnuz", DLPACK_E5M2FNUZ},
    [FRIT_F8E8M0] = {"float8_e8m0fnu", "float8e8m0", DLPACK_E8M0},
    [FRIT_F6E2M3] = {"float6_e2m3fn", "float6e2m3", NOT_IN_DLPACK},
    [FRIT_F6E3M2] = {"float6_e3m2fn", "float6e3m2", NOT_IN_DLPACK},
    [FRIT_F4E2M1] = {"float4_e2m1fn", "float4e2m1", NOT_IN_DLPACK},
    [FRIT_I4] = {"int4", "int4", NOT_IN_DLPACK},
    [FRIT_U4] = {"uint4", "uint4", NOT_IN_DLPACK},
    [FRIT_I2] = {"int2", "int2", NOT_IN_DLPACK},
    [FRIT_U2] = {"uint2", "uint2", NOT_IN_DLPACK},
};

enum { FIRST_OF_ML_DTYPES = FRIT_BF16, DTYPE_END = sizeof spellings / sizeof *spellings };

static bool load_descriptor(int dtype) {
    PyObject *name = PyUnicode_FromString(spellings[dtype].numpy_name);
    bool found = name && PyArray_DescrConverter(name, &spellings[dtype].descriptor);
    Py_XDECREF(name);
    return found;
}

bool dtypes_load(void) {
    for (int dtype = 0; dtype < FIRST_OF_ML_DTYPES; dtype++)
        if (spellings[dtype].numpy_name && !load_descriptor(dtype)) return false;
    return true;
}

PyArray_Descr *dtype_to_numpy(frit_dtype dtype) {
    if (spellings[dtype].descriptor) return spellings[dtype].descriptor;
    /* It teaches NumPy the other names, and takes longer than loading most models. */
    PyObject *ml_dtypes = PyImport_ImportModule("ml_dtypes");
    Py_XDECREF(ml_dtypes);
    return ml_dtypes && load_descriptor(dtype) ? spellings[dtype].descriptor : NULL;
}

const char *dtype_onnx_name(frit_dtype dtype) { return spellings[dtype].onnx_name; }

frit_dtype dtype_from_numpy(PyArray_Descr *descriptor) {
    for (int dtype = 0; dtype < DTYPE_END; dtype++)
        if (spellings[dtype].descriptor == descriptor) return dtype;
    for (int dtype = FIRST_OF_ML_DTYPES; PyDataType_ISUSERDEF(descriptor) && dtype < DTYPE_END;
         dtype++)
        if (!dtype_to_numpy(dtype)) PyErr_Clear();
    /* Unpickled arrays and `long long` have equal descriptors that are other objects. */
    for (int dtype = 0; dtype < DTYPE_END; dtype++) {
        PyArray_Descr *known = spellings[dtype].descriptor;
        if (known && known->kind == descriptor->kind && PyArray_EquivTypes(known, descriptor))
            return dtype;
    }
    return FRIT_NO_DTYPE;
}

int dtype_dlpack_code(frit_dtype dtype) { return spellings[dtype].dlpack_code; }

frit_dtype dtype_from_dlpack(int code, int bits) {
    for (int dtype = 0; dtype < DTYPE_END; dtype++)
        if (spellings[dtype].numpy_name && spellings[dtype].dlpack_code == code &&
            (int)frit_dtype_size(dtype) * 8 == bits)
            return dtype;
    return FRIT_NO_DTYPE;
}
