/* Guesses that cost models work from. No result may depend on them for being right. */
#pragma once

#include "loop/form.h"

/* Takes a size that strides divide, such as a count of audio samples, for one that leaves some work
 * for the last stages. */
void guess_sizes(routine *r);
/* The value of a size, with each symbol at a typical value. */
double estimate(expr size);
double estimate_loop(const loop *range);
double estimate_loops(loop_list loops);
/* Vector instructions for one evaluation of some expressions, loads included. */
int expressions_cost(int count, const expr roots[]);
/* The same for one step of a stage's innermost loop, with its stores. */
int stage_step_cost(const stage *s);
/* How many times that step is taken, as a size, at one point of the axes `fixed`. */
expr stage_steps(const stage *s, loop_list fixed);
/* Rough processor cycles for the whole stage, with vectors of `lanes`. */
expr stage_cycles(const stage *s, int lanes);
