/* What the files that schedule a contraction share. */
#pragma once

#include "kernel/schedule.h"

enum { MOST_TILE_ROWS = 8 /* each needs an address register */ };

/* The rows that one tile of the kernel covers. */
typedef struct band {
    expr position, length;
    int rows_a_turn;
} band;

/* Asks early for the operands, and for what the results need. */
void prefetch_product(stage_schedule *plan, const contraction *product, register_tile tile,
                      band rows);
