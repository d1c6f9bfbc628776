/* A loop for operators whose steps depend on one another. */
#pragma once

#include "ops/common.h"

/* Builds one step. It gives the next carried values, and then a row for each stack. */
typedef buffer_list step_builder(const void *context, expr step, buffer_list carried);

/* Takes `length` steps. Gives the last carried values, and then the stacks, whose first axis has
 * that length. A stack that nothing reads is not kept. */
buffer_list take_steps(const op_call *call, expr length, buffer_list initial, step_builder *build,
                       const void *context);
