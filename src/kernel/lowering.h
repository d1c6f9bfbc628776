/* What the files that lower a schedule share. */
#pragma once

#include "kernel/schedule.h"
#include "loop/build.h"

/* More copies than this would not fit the registers side by side. */
enum { MOST_IN_LOCK_STEP = 8 };

/* A stretch of an axis. It is all of `whole`, or one of the stretches that `whole` is cut into,
 * whose lengths but for the last are multiples of any step taken along it. */
typedef struct span {
    expr start, extent, whole;
} span;

/* A loop of `turns`, each of which covers `copies` times `lanes` indices. */
typedef struct piece {
    expr start, turns;
    int copies, lanes;
    expr end; /* lanes of the last copy from here on are masked; NULL if none are */
} piece;

typedef LIST(piece) piece_list;

/* One copy of the body. */
typedef struct point {
    expr_list from, to;
    expr mask;
} point;

typedef LIST(point) point_list;

typedef struct lowering {
    routine *r;
    const schedule *whole;
    const stage_schedule *plan;
    const span *tiles; /* by tiled axis */
    statement_list *out;
    bool lone_row; /* it is lowering one row of a contraction that takes several at a time */
} lowering;

typedef struct instance {
    rewriter place, mask;
} instance;

/* Where a reduction's totals stand. Neighbouring rows, each reduced across lanes, end as the lanes
 * of one point, so that what follows is done for all at once. */
typedef struct ending {
    point_list points;
    int lanes;
} ending;

piece_list cut_span(const lowering *self, span along, const axis_schedule *item);
/* Opens a loop, unless it has one turn; gives its counter. The caller restores `out`. */
expr open_loop(lowering *self, expr turns);
point extended(arena *memory, point base, expr from, expr to);
/* Opens the piece's loop, and gives each of `points` once for each copy. */
point_list open_piece(lowering *self, const piece *part, expr axis, point_list points);
span stretch(expr begin, expr whole, expr number, expr length);

instance instance_at(const point *where);
expr value_at(instance *at, expr e);
statement *open_step(lowering *self);
void prefetch(lowering *self, expr_list loads, point_list points);
void assign(lowering *self, statement *step, expr variable_leaf, expr value);
void store_result(lowering *self, statement *step, instance *at, const result *out);
void store_results(lowering *self, statement *step, instance *at, bool each_step);

point with_values(const lowering *self, point where, const expr values[], const expr others[]);
ending ending_of(const lowering *self, point_list points, int lanes);
/* Gives the totals of each point of `end`. */
expr **reduce_points(lowering *self, point_list points, ending end);
