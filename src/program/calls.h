/* Tasks that call a kernel in C, from the library or a package. */
#pragma once

#include "program/program.h"

#include <frit/kernel.h>

/* The task's buffers are those of the tensors that have a dtype, inputs first. */
typedef struct kernel_task {
    frit_kernel *kernel;
    int input_count, output_count;
    frit_tensor *forms; /* only dtypes and ranks */
    const tape *shapes; /* the sizes of each in turn */
    int size_count;
    const void *parameters;
    size_t parameter_bytes;
    frit_kernel_step step; /* a start that gets copies from a GPU has its finish in the same task */
} kernel_task;

/* Adds its kernel to the program's list, if it works in the background. */
void note_background_kernel(program *p, const kernel_task *call, arena *owner);
size_t kernel_task_scratch_bytes(const kernel_task *call);
/* The inputs and then the outputs, which lie in `scratch`. */
frit_tensor *kernel_task_tensors(const kernel_task *call, const int64_t symbols[],
                                 void *const buffers[], void *scratch);
/* A call of the kernel on these tensors, for parts `begin` to `end`. */
frit_kernel_run kernel_task_arguments(const kernel_task *call, const frit_tensor tensors[],
                                      int64_t begin, int64_t end);
/* Gives a step in the background its `should_stop`, from a host_run's, and gives
 * `cancelled_message` if that has stopped it. */
const char *kernel_call_step(frit_kernel *kernel, frit_kernel_run given,
                             bool (*should_stop)(const void *asked), const void *asked);
/* Its context is a kernel_task. */
const char *kernel_task_run(const host_run *run);
