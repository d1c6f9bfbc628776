/* Running Python's signal handlers during long calls, which stop if one raises an exception, or
 * if another thread sets RunOptions.terminate. */
#include "native.h"

#include <unistd.h>

/* Sets the exception aside, since an allocator, a pass or a pool may yet run Python code. */
static void stop(signal_watch *self) {
    PyErr_Fetch(&self->type, &self->value, &self->traceback);
    self->watch.stopped = true;
}

bool run_options_allow(PyObject *run_options) {
    PyObject *flag = PyObject_GetAttrString(run_options, "terminate");
    if (!flag) {
        PyErr_Clear();
        return PyErr_Format(error_class, "run_options must be a RunOptions, not %R", run_options);
    }
    int is_set = PyObject_IsTrue(flag);
    Py_DECREF(flag);
    if (is_set > 0) PyErr_SetString(error_class, TERMINATED);
    return !is_set;
}

static bool handler_raised(void *context) {
    signal_watch *self = context;
    /* Only the main thread runs handlers, so the others need not wait for the GIL. */
    if (gettid() != getpid() && !self->run_options) return false;
    PyGILState_STATE state = PyGILState_Ensure();
    if (PyErr_CheckSignals() < 0 || (self->run_options && !run_options_allow(self->run_options)))
        stop(self);
    PyGILState_Release(state);
    return self->watch.stopped;
}

void signals_watch(signal_watch *self, PyObject *run_options) {
    self->run_options = run_options;
    self->watch = (frit_watch){handler_raised, self};
    self->outer = frit_watch_calls(&self->watch);
}

PyObject *signals_unwatch(signal_watch *self, PyObject *result) {
    frit_watch_calls(self->outer);
    if (!self->watch.stopped) return result;
    /* A run that finished all the same has moved its states on, so its caller needs the outputs. */
    if (result && self->run_options && self->type == error_class) {
        Py_DECREF(self->type);
        Py_XDECREF(self->value);
        Py_XDECREF(self->traceback);
        return result;
    }
    Py_XDECREF(result);
    PyErr_Restore(self->type, self->value, self->traceback);
    return NULL;
}

/* The thread's watch, if it is one of these and has not stopped. */
static signal_watch *live_watch(void) {
    frit_watch *watch = frit_watch_calls(NULL);
    frit_watch_calls(watch);
    return watch && watch->should_stop == handler_raised && !watch->stopped ? watch->context : NULL;
}

/* A signal that came while C worked is handled as soon as Python code begins, outside any `try`.
 * ctypes would print the exception, forget it, and give C an undefined result. */
PyObject *call_back(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function = PyTuple_GetItem(arguments, 0), *fallback = PyTuple_GetItem(arguments, 1);
    if (!fallback) return NULL;
    if (live_watch() && PyErr_CheckSignals() < 0) stop(live_watch());
    PyObject *own_arguments = PyTuple_GetSlice(arguments, 2, PY_SSIZE_T_MAX);
    PyObject *result = own_arguments ? PyObject_CallObject(function, own_arguments) : NULL;
    Py_XDECREF(own_arguments);
    if (result) return result;
    if (live_watch())
        stop(live_watch());
    else
        PyErr_WriteUnraisable(function);
    return PyObject_CallNoArgs(fallback);
}

PyObject *call_watching_signals(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function, *own_arguments;
    if (!PyArg_ParseTuple(arguments, "OO!", &function, &PyTuple_Type, &own_arguments)) return NULL;
    signal_watch signals;
    signals_watch(&signals, NULL);
    return signals_unwatch(&signals, PyObject_CallObject(function, own_arguments));
}
