/* From the loop form to a program. */
#pragma once

#include "loop/form.h"
#include "program/program.h"

typedef struct compile_options {
    const char *target; /* NULL: this processor's best */
    bool interpret;
    int threads;                  /* that compilation may use */
    const frit_thread_pool *pool; /* that has those threads, or NULL */
    state_list states;            /* only their ports are given */
    bool bf16;                    /* products may round their factors to it */
    map exact_nodes;              /* by name: those whose products may not */
} compile_options;

/* The program lives in `owner` and does not refer to the routine, which is changed. */
program *compile_routine(routine *r, compile_options options, arena *owner);

/* The routine's ports as they stand, copied into `owner`. */
signature routine_signature(const routine *r, arena *owner);
