/* A program that is loaded and can run. */
#pragma once

#include "program/program.h"

typedef struct executable executable;

typedef struct run_limits {
    int threads;
    size_t memory_bytes;
} run_limits;

/* Links the code and runs the init step. `variables` has the data of each of the program's. It
 * lives in `owner`, as the program must. */
executable *executable_load(arena *owner, program *p, run_limits limits, void *const variables[]);

typedef struct run_request {
    const frit_size *sizes;
    int size_count;
    const frit_tensor *const *inputs; /* as match_inputs and match_outputs give them */
    frit_tensor *const *outputs;
} run_request;

/* Thread-safe. Once it has seen the sizes, it allocates nothing but outputs. */
frit_error *executable_run(executable *loaded, const run_request *request);

/* What the latest run planned; before any, with every symbolic size 1. */
size_t executable_arena_bytes(const executable *loaded);
