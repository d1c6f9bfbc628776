/* From the loop form to a program. */
#pragma once

#include "compile/dump.h"
#include "loop/fusion.h"
#include "target/cpu/targets.h"

typedef LIST(frit_state) name_pairs;

typedef struct compile_options {
    cpu_target target;
    int gpu_architecture; /* 90 for sm_90, in the place of `target`; 0 for the processor */
    bool tf32;            /* a GPU's products may round their f32 factors to it */
    bool interpret;
    int threads;                  /* that compilation may use */
    const frit_thread_pool *pool; /* that has those threads, or NULL */
    state_list states;            /* only their ports are given */
    bf16_products bf16;           /* those that may round their factors to it */
    string_list exact_nodes;      /* those whose products may not */
    name_pairs in_place;
    bool no_cache;
    stage_dump *dump; /* or NULL */
} compile_options;

/* The program lives in `owner` and does not refer to the routine, which is changed. `owner` fails
 * through the routine's arena. */
program *compile_routine(routine *r, compile_options options, arena *owner, int *kernels_compiled);

/* The routine's ports as they stand, copied into `owner`. */
signature routine_signature(const routine *r, arena *owner);
