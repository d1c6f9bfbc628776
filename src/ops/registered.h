/* Operators that users define by loop graphs. */
#pragma once

#include "graph/registry.h"

#include <frit/loops.h>

/* A definition in `owner`. It fails if `operators` has one of that name and domain. */
const op_def *loop_operator_def(const op_registry *operators, const char *domain, const char *name,
                                const frit_loops *loops, arena *owner);
