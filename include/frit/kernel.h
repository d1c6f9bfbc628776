/* A kernel written in C, as Frit's library and operator packages have them. */
#ifndef FRIT_KERNEL_H
#define FRIT_KERNEL_H

#include <frit/tensor.h>

/* What a kernel is called for. Only one that works in the background gets the last three, and it
 * gets all of a run's calls from the thread that makes the run. */
typedef enum frit_kernel_step {
    FRIT_COMPUTE,
    /* Begins the work. The tensors' data stays where it is until the work has been finished or the
     * run has ended; the arrays that describe them do not. */
    FRIT_START,
    /* Waits for the earliest work of this run that is not finished. It has the same tensors. */
    FRIT_FINISH,
    /* Comes once for each run of a model that has the kernel, with no tensors or parameters, even
     * if the run never came to it. Work that is not finished must leave its tensors alone from
     * here on. A message fails a run that had succeeded. */
    FRIT_END_RUN
} frit_kernel_step;

typedef struct frit_kernel_run {
    const frit_tensor *inputs;  /* dense and read-only; an open port has no dtype */
    const frit_tensor *outputs; /* dense, and to be written in full */
    int input_count, output_count;
    const void *parameters; /* what the shape function kept */
    int64_t begin, end;     /* the parts to do now; other threads may be doing others */

    /* If the tensors are `on_device`: the GPU, whose context is current, and the CUstream that the
     * kernel gives its work to. It is NULL for the default stream. */
    int device;
    void *stream;

    frit_kernel_step step;
    const char *failure; /* with FRIT_END_RUN: why the run has failed, or NULL */
    /* In the background, for a step that waits to ask often. After a true it returns any message,
     * and the run ends with FRIT_CANCELLED. */
    bool (*should_stop)(const struct frit_kernel_run *run);
} frit_kernel_run;

/* Returns NULL, or why the run fails, as text that is never freed. In the background, the text need
 * only last until the thread's next call of the kernel. */
typedef const char *frit_kernel(const frit_kernel_run *run);

#endif
