/* The process's place among the ranks, and the life of MPI in it. */
#pragma once

#include "collective.h"

#include <mpi.h>

typedef struct world_state {
    int rank, size;
    bool takes_threads; /* MPI may be called from any thread, one at a time */
    /* A copy of MPI_COMM_WORLD, which keeps the program's messages apart. It may be used once the
     * request of world_connect is complete. */
    MPI_Comm ranks;
    bool connects; /* that has been called */
} world_state;

/* Valid once world_open has succeeded. */
extern world_state world;

/* Initialises MPI, unless the program has, and waits that many seconds for the other ranks to. */
const char *world_open(double timeout);
/* Gives MPI's status. */
int world_connect(MPI_Request *out);
/* NULL for success. */
const char *mpi_failure(int status);
