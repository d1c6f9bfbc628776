/* What sessions need from graphs. */
#pragma once

#include "loop/form.h"

#include <frit/graph.h>

typedef struct op_registry op_registry;

/* Fails with the builder's first error, if it had one, or with all unsupported operators. */
void graph_lower(const frit_graph *graph, const op_registry *operators, routine *r);

/* A deep copy that shares only weights; it is freed with `owner`. */
const frit_graph *graph_copy(const frit_graph *graph, arena *owner);
