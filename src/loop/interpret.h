/* The reference interpreter: it runs a stage point by point, in float64. */
#pragma once

#include "base/host_run.h"
#include "loop/form.h"

typedef struct interpreted_stage interpreted_stage;

/* Makes the buffers between stages hold f64, so that only casts and outputs round. */
void routine_widen(routine *r);

/* `out_buffers` gets those that a run must pass, in order. The result refers only to `owner`. */
const interpreted_stage *interpreter_prepare(stage *s, arena *owner, buffer_list *out_buffers);
/* Threads may share them. */
expr interpreter_tiles(const stage *s);
size_t interpreter_scratch_bytes(const interpreted_stage *prepared);
/* Its context is an interpreted_stage. */
const char *interpreter_run(const host_run *run);
