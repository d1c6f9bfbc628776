/* What the shapes of a run's inputs say about which version of a model serves it. */
#pragma once

#include "base/containers.h"

#include <frit/tensor.h>

enum { NO_GEAR = -1 };

typedef struct axis_place {
    int input, axis;
} axis_place;

/* A name, and the axes of inputs that have it. */
typedef struct named_axes {
    const char *name;
    LIST(axis_place) places;
    LIST(int64_t) gears;
} named_axes;

typedef struct size_names {
    LIST(named_axes) geared;
    LIST(named_axes) hinted; /* repeated, though a run need not keep to that; states left out */
    int gear_count;          /* combinations */
} size_names;

/* Inputs are in the program's order. */
int choose_gear(const size_names *names, const frit_tensor *const inputs[]);
/* A name whose axes differ in size, or NULL. */
const char *broken_hint(const size_names *names, const frit_tensor *const inputs[]);

/* The size that a gear gives to the name at this position of `geared`. */
int64_t gear_size(const size_names *names, int gear, int position);
