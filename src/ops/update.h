/* What the operators that update variables share. */
#pragma once

#include "ops/common.h"

#define UPDATED(name) {name, .access = UPDATES_IT}
#define UPDATE_DOC                                                                                 \
    " It updates the [variables](sessions.md#variables) among its first inputs and gives their "   \
    "new values; given another value, it only gives what that would become."

/* An input in the shape of the one at `target`, which it is required to have. */
buffer *fitted_input(const op_call *call, int input, int target);
