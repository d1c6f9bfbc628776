/* Moving the data of a collective that the ranks have agreed on, a piece at a time. */
#pragma once

#include "collective.h"

#include <mpi.h>

typedef struct transfer {
    collective work;
    size_t done, piece; /* elements */
    enum { BETWEEN_PIECES, EXCHANGING, SHARING_TOTALS } phase;
} transfer;

/* Makes the buffers that all transfers use. False if memory is short. */
bool transfers_prepare(void);
static inline bool transfer_is_done(const transfer *self) { return self->done == self->work.count; }
/* Goes on once the last request is complete, and makes another unless it is then done. Gives MPI's
 * status. */
int transfer_advance(transfer *self, MPI_Request *out);
