/* Winograd's minimal filtering, for contractions that slide three taps of weights over an input. */
#pragma once

#include "kernel/machine.h"
#include "loop/form.h"

/* Rewrites those that it makes faster. It needs the layouts, and comes before packing. */
void use_winograd(routine *r, const machine *target);
