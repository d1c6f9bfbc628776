#pragma once

#include "collective.h"

/* Reduces `rows` rows of `count` elements, which lie one after the other, from the first on. */
void reduce_rows(frit_dtype dtype, reduction reduces, const void *in, int rows, size_t count,
                 void *out);
