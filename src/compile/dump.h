/* Writing each stage of a compilation to a folder. A NULL dump writes nothing. */
#pragma once

#include "base/files.h"
#include "graph/graph.h"
#include "loop/form.h"

typedef struct stage_dump stage_dump;

/* NULL without a folder. One thread uses it at a time. */
stage_dump *dump_new(const char *folder, arena *owner);
/* NN-STAGE.onnx. Its signature is that of a graph_observer. */
void dump_graph(void *dump, frit_graph *root, const char *stage_name);
/* Starts the folder program-N, for the two below. */
void dump_begin_program(stage_dump *dump, arena *memory);
/* NN-STEP.txt, where the name ends before any bracket. */
void dump_routine(stage_dump *dump, const routine *r, const char *step);
/* kernel-N.SUFFIX */
void dump_kernel(stage_dump *dump, int number, const char *suffix, span content, arena *memory);
