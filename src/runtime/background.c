/* Calls of a kernel in C that are no task of the processor's: from a GPU, and at a run's end. */
#include "runtime/background.h"

#include "base/watch.h"
#include "program/calls.h"
#include "runtime/cuda/launch.h"

static bool is_cancelled(const void *cancelled) { return wait_is_cancelled(cancelled); }

static frit_error *call_kernel(frit_kernel *kernel, frit_kernel_run given,
                               const run_request *request, const char *label) {
    const char *message = kernel_call_step(kernel, given, is_cancelled, request->cancelled);
    if (message == cancelled_message) return cancellation();
    return message ? error_new(FRIT_BAD_INPUT, "%s: %s", label, message) : NULL;
}

frit_kernel_run launch_arguments(const frame *run, const launch *call, void *scratch) {
    const kernel_task *kernel = call->chosen->context;
    return kernel_task_arguments(
        kernel, kernel_task_tensors(kernel, run->symbols, call->buffers, scratch), 0, call->tiles);
}

frit_error *launch_call(const frame *run, const launch *call, frit_kernel_run given) {
    const kernel_task *kernel = call->chosen->context;
    return call_kernel(kernel->kernel, given, run->request, call->chosen->label);
}

frit_error *background_end(const program *p, const run_request *request, frit_error *error) {
    EACH (kernel, p->background_kernels) {
        frit_kernel_run given = {.step = FRIT_END_RUN,
                                 .failure = error ? frit_error_message(error) : NULL};
        error = first_error(error, call_kernel(*kernel, given, request, "at the end of the run"));
    }
    return error;
}

frit_error *background_end_frame(frame *run, frit_error *error) {
    if (run->queue) error = first_error(error, gpu_leave_background(run));
    return background_end(run->loaded->code, run->request, error);
}
