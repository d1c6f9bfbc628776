/* A kernel in C as one step of an operator. */
#pragma once

#include "ops/common.h"

/* As call_kernel, but it fills `kernel.outputs` and gives nothing. Both lists are copied. */
static inline void call_kernel_step(const op_call *call, kernel_call kernel) {
    op_call step = *call;
    buffer_list inputs = {0};
    EACH (input, kernel.inputs) PUSH(call->r->memory, inputs, *input);
    kernel.inputs = inputs;
    step.out = (buffer_list){0};
    EACH (output, kernel.outputs) give(&step, *output);
    call_kernel(&step, kernel);
}
