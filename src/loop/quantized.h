/* What the passes that find quantised operands share. */
#pragma once

#include "loop/form.h"

enum { MOST_MAPS = 24 }; /* that are looked through */

/* What a load of a map's result stands for, its guard aside; NULL for anything else. */
static inline expr looked_through(expr e) {
    return map_behind(e) && !has_op(e, OP_CHECK) ? value_behind(e) : NULL;
}
