/* Which stages could run once, on loading. */
#pragma once

#include "loop/form.h"

/* By buffer id: whether it is a constant or is better computed from constants ahead of the runs. */
bool *find_constant_buffers(const routine *r);
