/* The table of a sequence or an optional, whose tensors lie one after another in one row.
 *
 * It is an i64 matrix with a row for each tensor, and a last one of which only the start counts.
 * That of an absent optional has no rows at all. */
#pragma once

#include <frit/tensor.h>

enum { TABLE_START, TABLE_RANK, TABLE_SIZES, TABLE_WIDTH = TABLE_SIZES + FRIT_MAX_RANK };
