/* Describing a task's buffers as tensors. */
#include "program/calls.h"

#include "base/tensor.h"

void note_background_kernel(program *p, const kernel_task *call, arena *owner) {
    if (call->step != FRIT_START) return;
    EACH (known, p->background_kernels)
        if (*known == call->kernel) return;
    PUSH(owner, p->background_kernels, call->kernel);
}

size_t kernel_task_scratch_bytes(const kernel_task *call) {
    return sizeof(frit_tensor) * (size_t)(call->input_count + call->output_count) +
           sizeof(scalar) * (size_t)(call->size_count + tape_registers(call->shapes));
}

frit_tensor *kernel_task_tensors(const kernel_task *call, const int64_t symbols[],
                                 void *const buffers[], void *scratch) {
    int count = call->input_count + call->output_count;
    frit_tensor *tensors = scratch;
    scalar *sizes = (scalar *)(tensors + count);
    tape_run(call->shapes, &(tape_frame){symbols, .registers = sizes + call->size_count}, sizes);
    for (int i = 0; i < count; i++) {
        frit_tensor *tensor = &tensors[i];
        *tensor = call->forms[i];
        if (!tensor->dtype) continue;
        for (int d = 0; d < tensor->rank; d++) tensor->shape[d] = sizes++->i;
        tensor->data = *buffers++;
        tensor->bytes = tensor_dense_bytes(tensor);
    }
    return tensors;
}

frit_kernel_run kernel_task_arguments(const kernel_task *call, const frit_tensor tensors[],
                                      int64_t begin, int64_t end) {
    return (frit_kernel_run){tensors,
                             tensors + call->input_count,
                             call->input_count,
                             call->output_count,
                             call->parameters,
                             begin,
                             end,
                             .step = call->step};
}

typedef struct stoppable_call {
    frit_kernel_run given; /* first, so that it leads back here */
    bool (*should_stop)(const void *asked);
    const void *asked;
    bool stopped;
} stoppable_call;

static bool ask_to_stop(const frit_kernel_run *given) {
    stoppable_call *call = (stoppable_call *)given;
    return call->stopped = call->stopped || (call->should_stop && call->should_stop(call->asked));
}

const char *kernel_call_step(frit_kernel *kernel, frit_kernel_run given,
                             bool (*should_stop)(const void *asked), const void *asked) {
    stoppable_call call = {given, should_stop, asked};
    if (given.step) call.given.should_stop = ask_to_stop;
    const char *message = kernel(&call.given);
    return message && call.stopped ? cancelled_message : message;
}

const char *kernel_task_run(const host_run *run) {
    const kernel_task *call = run->context;
    frit_tensor *tensors = kernel_task_tensors(call, run->symbols, run->buffers, run->scratch);
    return kernel_call_step(call->kernel,
                            kernel_task_arguments(call, tensors, run->begin, run->end),
                            run->should_stop, run->asked);
}
