/* A GPU schedule: which thread of which block visits each point of a group's loops.
 *
 * A row is a point of the group's shared axes. A team of threads takes a row, or a vector of
 * neighbouring rows, through all the stages, and divides each stage's loops among its members. */
#pragma once

#include "kernel/kernel.h"

enum { WARP_BITS = 5, MOST_BLOCK_THREADS = 1024, VECTOR_BYTES = 16 };

/* Loops that are counted through as one, the last fastest. In each turn, each of `threads` takes
 * `vector` neighbouring positions. */
typedef struct spread {
    loop_list loops;
    int threads, stride; /* powers of two; neighbours among them are `stride` apart in the block */
    int vector;
    int unroll; /* turns that are written out at once */
    bool whole; /* those are all that there are */
} spread;

typedef struct team_stage {
    stage *source;
    expr where;     /* the points that count, or NULL for all */
    expr own_steps; /* of a scatter: those that this row takes, or NULL for all */
    spread axes;
    loop_list serial; /* the outer reductions, which each thread takes whole */
    spread steps;     /* the others */
} team_stage;

typedef struct gpu_schedule {
    routine *owner;
    spread rows;          /* a turn is a block */
    int team;             /* threads */
    int most_row_threads; /* in a block; 0 for any number */
    LIST(team_stage) stages;
    argument_list arguments;
    expr applies;
} gpu_schedule;

typedef LIST(gpu_schedule) gpu_schedule_list;

/* The first that applies is to be run; the last always does. */
gpu_schedule_list gpu_schedules_for(const group *source, rewriter *assumptions);

static inline int block_threads(const gpu_schedule *whole) {
    return whole->rows.threads * whole->team;
}
static inline int power_of_two_from(double least) {
    int power = 1;
    while (power < least && power < 1 << 30) power *= 2;
    return power;
}

/* ---- accesses.c ---- */

/* As loops_extent, for loops that may end below their beginnings. */
expr loops_count(const routine *r, loop_list loops);
void make_last(loop_list *loops, expr axis);
bool is_multiple(expr index, int of);
/* About how many bytes the stage reads and writes outside the kernel with a stride of 1 along
 * `axis`. */
double bytes_along(stage *s, expr axis);
/* The longest vector of neighbouring positions for which most of those bytes move in one piece. */
int vector_along(stage *s, loop_list loops);

/* ---- transposes.c ---- */

/* For a lone map, whose rows are all its axes: orders them as it stores, and has it turn whatever
 * it reads in another order. True if that has settled the whole schedule. */
bool schedule_transposes(gpu_schedule *whole);

/* ---- scatters.c ---- */

/* For a scatter with few rows and many steps: adds an outermost axis of rows that share the steps.
 */
void deal_out_scatter(gpu_schedule *whole);
