/* Operators that users define by loop graphs. */
#pragma once

#include "graph/lower.h"

#include <frit/loops.h>

/* A registry in `owner` that has one more operator. `operators` stays as it is, so those who hold
 * it need no lock. */
const op_registry *registry_with_loops(const op_registry *operators, const char *domain,
                                       const char *name, const frit_loops *loops, arena *owner);
