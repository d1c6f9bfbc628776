/* The operators that come with Frit. */
#pragma once

#include "graph/lower.h"

const op_registry *builtin_operators(void);
