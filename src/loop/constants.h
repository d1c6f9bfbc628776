/* Which stages could run once, on loading. */
#pragma once

#include "loop/form.h"

/* By buffer id: whether it is a constant or is better computed from constants ahead of the runs. */
bool *find_constant_buffers(const routine *r);
/* Whether `value` is the same in every run, given what find_constant_buffers found. */
bool reads_only_constants(expr value, const bool constant[]);
