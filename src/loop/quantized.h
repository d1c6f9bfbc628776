/* What the passes that find quantised operands share. */
#pragma once

#include "loop/form.h"

enum { MOST_MAPS = 24 }; /* that are looked through */

/* What a load of a map's result stands for, its guard aside; NULL for anything else. */
expr looked_through(expr e);
