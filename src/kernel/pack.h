/* Laying a contraction's operands out to suit its register tile. */
#pragma once

#include "kernel/machine.h"
#include "loop/contraction.h"

/* Puts the right operand in panels wherever that pays; for weights, in the init step. */
void pack_operands(routine *r, const machine *target);
/* Gives each contraction a left operand that is cheap to load, by a copy if need be. */
void pack_rows(routine *r);
/* Adds to `out` a stage that stores `value`, an operand of `s`, with the axes of the sum last;
 * gives the load that reads it back. */
expr copy_rows(const stage *s, expr value, frit_dtype dtype, stage_list *out);
/* Whether the right operand is a weight, or is read by enough rows to pay for laying it out. */
bool is_worth_a_copy(const stage *s, const contraction *product, const bool constant[]);

/* Columns that would leave a vector half empty do better with vectors along a long sum. */
static inline bool is_slim(double columns, double steps, int lanes) {
    return 2 * columns <= lanes && steps >= 4 * lanes;
}

enum { PAYING_ROWS = 8 }; /* a copy costs about as much as reading the operand this many times */

/* Gives the groups that read a large packed operand, for a symbolic number of rows, a version for
 * one row that needs no packing. It comes after fusion. */
void spare_single_rows_packing(routine *r);
/* Compares the tables that are looked up with the other large constants. It is the last to read
 * them, and comes before the cache is asked. */
void find_tied_weights(routine *r);
/* Has lookups in a large table read its packed copy, if a product has one. It comes after the
 * constants are hoisted. */
void share_tied_weights(routine *r);
