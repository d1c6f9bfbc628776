/* Laying a contraction's right operand out in panels, one register tile wide. */
#pragma once

#include "kernel/machine.h"
#include "loop/form.h"

/* Adds a packing stage wherever it pays; for weights it ends up in the init step. */
void pack_operands(routine *r, const machine *target);
