/* From a graph to the loop form. */
#pragma once

#include "graph/registry.h"
#include "loop/form.h"

/* The routine's inputs are in the order of all_inputs. */
typedef struct lowering_choices {
    const op_registry *operators;
    /* Names of sizes that are only hints say nothing after their first use, but in `kept` inputs.
     */
    bool loose;
    const bool *kept; /* by input; may be NULL */
    const bool *fed;  /* by input: an initialised one is not its constant; may be NULL */
} lowering_choices;

/* Fails with the builder's first error, if it had one, or with all unsupported operators. */
void graph_lower(const frit_graph *graph, lowering_choices choices, routine *r);
