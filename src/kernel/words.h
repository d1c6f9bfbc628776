/* Contractions whose factors are narrow run over words of two or four of them. */
#pragma once

#include "kernel/machine.h"
#include "loop/form.h"

/* Makes the step of each contraction that has a `factor_type` a dot product of words. */
void use_words(routine *r, const machine *target);
/* In a stage on flat memory, turns the joining of neighbours into one load of a wider type. */
void widen_loads(stage *s);
