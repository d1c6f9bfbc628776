/* The queue of a run's collectives. They are done one at a time: the ranks exchange notes, and if
 * those agree, data. The first notes that do not agree end the run on every rank, and so do the
 * notes that say it is over. So the ranks always begin a run in step. */
#pragma once

#include "note.h"

/* The world is open for each of these. */

const char *courier_start(note next, collective work);
/* Waits for the earliest that has not been waited for. */
const char *courier_finish(const frit_kernel_run *run);
const char *courier_end_run(const frit_kernel_run *run);
/* Tells the other ranks `how` this one leaves, and waits until they have heard or `seconds` have
 * passed. False if MPI is left with unfinished work. */
bool courier_leave(const char *how, double seconds);
