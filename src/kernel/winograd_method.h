/* What the parts of the Winograd pass share. A tile of outputs is A' [(G w) * (B' x)] along each
 * windowed axis. The products in the brackets, summed over channels, are an ordinary contraction
 * for each of their positions. */
#pragma once

#include "loop/contraction.h"

enum {
    TAPS = 3,
    METHOD_COUNT = 2,
    MOST_WINDOWS = 2,
    MOST_POINTS = 6, /* along one axis */
    MOST_VALUES = MOST_POINTS * MOST_POINTS,
};

typedef struct matrix {
    int rows, columns;
    double at[MOST_POINTS][MOST_POINTS];
} matrix;

typedef struct method {
    matrix input, weights, output; /* B', G and A' */
} method;

extern const method METHODS[METHOD_COUNT];

static inline int power(int base, int exponent) {
    return exponent ? base * power(base, exponent - 1) : 1;
}

/* Applies the matrix along each axis of a tile, in place. */
void transform(const matrix *by, int windows, expr values[MOST_VALUES]);

/* A contraction with weights, whose `taps` slide along its `places`. */
typedef struct filtering {
    stage *s;
    contraction product;
    bool fixed; /* the weights are constants */
    int windows;
    loop places[MOST_WINDOWS], taps[MOST_WINDOWS];
    loop_list rows;    /* the axes other than the columns, with `places` among them */
    loop_list depth;   /* the sum's loops other than `taps` */
    const method *way; /* NULL: the direct sum */
    int band;          /* the tiles that go through all three steps at once; 0: a kernel each */
} filtering;

/* Whether the tap has TAPS steps, and `left` sees it and the place only as their sum. */
bool slides_along(expr left, const loop *place, const loop *tap);

/* Which of the `places` has this axis, or -1. */
static inline int window_at(const filtering *self, expr axis) {
    for (int i = 0; i < self->windows; i++)
        if (self->places[i].axis == axis) return i;
    return -1;
}

/* Gives the stages that stand for the contraction. If they also do the work of `reader`, the only
 * stage that reads it or NULL, then they write that stage's result. */
stage_list winograd_stages(const filtering *self, stage *reader);
