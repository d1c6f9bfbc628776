/* A target, as schedules see it. */
#pragma once

#include "expr/math.h"
#include "loop/contraction.h"

typedef struct machine {
    const char *name;
    int vector_bytes, registers;
    int masks_from_bytes; /* elements of this size and up have masked loads and stores; 0: none */
    native_math math;
    bool nan_extremes; /* its maximum and minimum pass NaN through */
    /* Arithmetic takes no operand from memory, but a product may take one from a vector's lane. */
    bool lane_operands;
    bool counts_tails;  /* its cost model knows that the indices after the last vector go singly */
    double cache_bytes; /* that a core has to itself */
} machine;

/* A contraction's accumulators: `rows` by `vectors` of `lanes` columns. */
typedef struct register_tile {
    int rows, vectors, lanes;
} register_tile;

register_tile choose_register_tile(const machine *target, const stage *s,
                                   const contraction *product);
