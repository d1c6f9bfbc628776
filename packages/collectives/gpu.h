/* Collectives on a GPU's tensors. */
#pragma once

#include "collective.h"

/* Whether NCCL can do it. Otherwise it is done on the host. */
bool gpu_takes(collective_kind kind, frit_dtype dtype);
/* Waits until the ranks agree, and gives the work to the run's stream. */
const char *gpu_start(const frit_kernel_run *run, collective work);
