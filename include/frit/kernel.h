/* A kernel written in C, as Frit's library and operator packages have them. */
#ifndef FRIT_KERNEL_H
#define FRIT_KERNEL_H

#include <frit/tensor.h>

typedef struct frit_kernel_run {
    const frit_tensor *inputs;  /* dense and read-only; an open port has no dtype */
    const frit_tensor *outputs; /* dense, and to be written in full */
    int input_count, output_count;
    const void *parameters; /* what the shape function kept */
    int64_t begin, end;     /* the parts to do now; other threads may be doing others */
} frit_kernel_run;

/* Returns NULL, or why the run fails, as text that is never freed. */
typedef const char *frit_kernel(const frit_kernel_run *run);

#endif
