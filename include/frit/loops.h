/* Writing a computation at loop level: sizes, axes, and nodes that load, compute and store. */
#ifndef FRIT_LOOPS_H
#define FRIT_LOOPS_H

#include <frit/tensor.h>

typedef struct frit_loops frit_loops;

FRIT_API frit_loops *frit_loops_new(const char *name);
FRIT_API void frit_loops_free(frit_loops *loops);

#endif
