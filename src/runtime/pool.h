/* The process's worker threads, shared by every session. They start when first wanted. */
#pragma once

#include <frit/session.h>

/* Calls `work` as worker 0 and, on as many idle threads as join in time, as workers 1 to
 * `threads` - 1. So worker 0 must be able to do everything. Returns when all have returned. The
 * caller's `pool`, unless NULL, takes the place of the process's. */
void pool_run(const frit_thread_pool *pool, int threads, void (*work)(void *context, int worker),
              void *context);

/* One turn of waiting for another thread: it spins at first, then lets others have the core. */
void pool_wait(unsigned *turns);
