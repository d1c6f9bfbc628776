/* What the files of the extension module share. Python.h must be read before any other header. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL numpy_functions
#ifndef DEFINE_NUMPY_FUNCTIONS
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <frit/frit.h>
#include <stdlib.h>
#include <string.h>

/* module.c */
extern PyObject *error_class;
/* Raises frit.Error with the error's message, frees the error and returns NULL. */
PyObject *raise_error(frit_error *error);
/* Names in a model need not be valid UTF-8. */
PyObject *decode_text(const char *text);

/* dtypes.c. Descriptors are borrowed. */
bool dtypes_load(void);
/* NULL, with an exception, if ml_dtypes is needed and cannot be imported. */
PyArray_Descr *dtype_to_numpy(frit_dtype dtype);
const char *dtype_onnx_name(frit_dtype dtype);
/* These two give FRIT_NO_DTYPE where Frit has no such type. */
frit_dtype dtype_from_numpy(PyArray_Descr *descriptor);
frit_dtype dtype_from_dlpack(int code, int bits);

/* arrays.c */
/* Points `tensor` at an array's data; false, with no exception, if Frit cannot read it in place. */
bool array_view(PyObject *object, frit_tensor *tensor);
/* An array that takes over the tensor's data. If this fails, freeing the tensor is still safe. */
PyObject *array_adopt(frit_tensor *tensor);
/* An array over memory that `owner` keeps alive. Steals the reference to `owner`. */
PyObject *array_over(const frit_tensor *tensor, PyObject *owner);

/* dlpack.c */
PyObject *array_from_dlpack(PyObject *module, PyObject *capsule);

/* loops.c */
/* A capsule that nothing changes afterwards, so it can be read without the GIL. */
PyObject *build_loops(PyObject *module, PyObject *arguments);
/* NULL, with no exception, for any other object. */
const frit_loops *loops_in(PyObject *capsule);

/* model.c */
typedef struct model_object {
    PyObject ob_base;
    frit_session *session;
    frit_model *model;
    char *description;
} model_object;

extern PyType_Spec model_spec;
/* NULL, with an exception, if __init__ did not finish. */
frit_model *loaded_model(PyObject *self);

/* run.c */
PyObject *model_run(PyObject *self, PyObject *const *arguments, Py_ssize_t positional_count,
                    PyObject *keywords);
