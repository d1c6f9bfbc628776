/* What the shapes of a run's inputs say about which version of a model serves it. */
#pragma once

#include "graph/graph.h"
#include "loop/form.h"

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

/* `kept` tells, by input, which are states. It fails on a gear that the inputs cannot have. */
size_names size_names_new(const frit_graph *graph, const bool kept[], const frit_options *options,
                          arena *owner);

/* Inputs are in the program's order. */
int choose_gear(const size_names *names, const frit_tensor *const inputs[]);
bool breaks_hints(const size_names *names, const frit_tensor *const inputs[]);

/* The size that a gear gives to the name at this position of `geared`. */
int64_t gear_size(const size_names *names, int gear, int position);
