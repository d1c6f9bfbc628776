/* Kernels in C that the run's own thread calls, outside any graph of tasks. */
#pragma once

#include "runtime/executable.h"
#include "runtime/tasks.h"

typedef struct frame frame;

/* For all the parts of a launch that has its buffers. The tensors lie at `scratch`. */
frit_kernel_run launch_arguments(const frame *run, const launch *call, void *scratch);
frit_error *launch_call(const frame *run, const launch *call, frit_kernel_run given);

/* Tells the kernels that work in the background that a run is over. Gives `error`, or else the
 * first of theirs. */
frit_error *background_end(const program *p, const run_request *request, frit_error *error);
/* The same, for a run that has a frame, in which they may still be working. */
frit_error *background_end_frame(frame *run, frit_error *error);
