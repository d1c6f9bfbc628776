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
int dtype_dlpack_code(frit_dtype dtype);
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
PyObject *borrow_from_dlpack(PyObject *module, PyObject *arguments);

/* device.c */
/* A GPU's number, and the stream in whose order a tensor is ready. */
typedef struct gpu_place {
    int gpu;
    void *stream;
    PyObject *stream_owner; /* or NULL; whatever holds the place keeps it alive */
} gpu_place;

extern PyType_Spec device_array_spec;
PyObject *set_device_class(PyObject *module, PyObject *class);
PyObject *view_on_device(PyObject *module, PyObject *object);
PyObject *device_array_at(PyObject *module, PyObject *arguments);
/* It takes over owned data, and keeps `owner`, which may be NULL, alive. */
PyObject *device_array_new(frit_tensor *tensor, gpu_place place, PyObject *owner);
/* As array_view, for a tensor on a GPU that can be read without Python code. */
bool device_view(PyObject *object, frit_tensor *tensor, gpu_place *out_place);

/* values.c: C's values for the parts of the binding that are written in Python, which know them by
 * address. */
PyObject *code_of_dtype(PyObject *module, PyObject *descriptor);
PyObject *dtype_of_code(PyObject *module, PyObject *code);
PyObject *tensor_over_array(PyObject *module, PyObject *array);
PyObject *array_at(PyObject *module, PyObject *arguments);
PyObject *port_at(PyObject *module, PyObject *address);

/* loops.c */
/* The address of a loop graph, which the caller frees. */
PyObject *build_loops(PyObject *module, PyObject *arguments);

/* signals.c */
typedef struct signal_watch {
    frit_watch watch, *outer;
    PyObject *run_options;              /* or NULL */
    PyObject *type, *value, *traceback; /* what was raised, once the watch has stopped */
} signal_watch;

#define TERMINATED "the run was stopped, since the terminate flag of its RunOptions is set"

/* False, with an exception, if their `terminate` is set. */
bool run_options_allow(PyObject *run_options);

void signals_watch(signal_watch *self, PyObject *run_options);
/* Gives the result of the call that was watched, or NULL with what a handler raised. */
PyObject *signals_unwatch(signal_watch *self, PyObject *result);
/* Takes a function, one whose result stands in if that raises, and the arguments of the first. */
PyObject *call_back(PyObject *module, PyObject *arguments);
PyObject *call_watching_signals(PyObject *module, PyObject *arguments);

/* model.c */
typedef struct model_object {
    PyObject ob_base;
    frit_model *model;
} model_object;

extern PyType_Spec model_spec;
/* NULL, with an exception, if __init__ did not finish. */
frit_model *loaded_model(PyObject *self);

/* call.c */
/* What a tensor points into. Other threads may empty the caller's dict during the run. */
typedef struct keepalive {
    PyObject *name, *array;
} keepalive;

enum { SLOTS_AT_HAND = 16 };

/* The tensors of a run: the inputs, then the outputs. */
typedef struct call {
    frit_tensor *tensors;
    keepalive *kept;
    int input_count, output_count;
    gpu_place place; /* the model's GPU, or -1 */
    bool has_stream;
    bool borrows; /* a tensor whose owner does not free it in the order of the run's stream */
    bool waits;   /* for an output whose owner will not know to wait for that stream */
    bool to_host; /* an OrtValue on the GPU is among the inputs, and those get NumPy's arrays */
    frit_tensor few_tensors[SLOTS_AT_HAND];
    keepalive few_kept[SLOTS_AT_HAND];
} call;

/* Takes the arguments of `run`; `buffers` and `stream` may be NULL. End the call even if this
 * fails. */
bool call_begin(call *run, PyObject *self, PyObject *output_names, PyObject *input_feed,
                PyObject *buffers, PyObject *stream);
/* The list of outputs, after a run that succeeded. */
PyObject *call_results(call *run, PyObject *self);
void call_end(call *run);

/* exchange.c */
PyObject *model_exchange(PyObject *self, PyObject *const *arguments, Py_ssize_t count);
/* The `run` of a frit_thread_pool whose context is PyTorch's torch_parallel_for. */
void run_in_parallel_for(int count, void (*work)(void *job, int index), void *job, void *context);

/* run.c */
PyObject *model_run(PyObject *self, PyObject *const *arguments, Py_ssize_t positional_count,
                    PyObject *keywords);
PyObject *model_submit(PyObject *self, PyObject *arguments);
