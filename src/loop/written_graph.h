/* A loop graph as the user declared it, and as it is once names and defaults are resolved. */
#pragma once

#include "loop/form.h"
#include "loop/written_formula.h"

#include <frit/loops.h>

/* ---- Operations ---- */

typedef enum written_kind {
    WRITTEN_MAP,
    WRITTEN_COMPARE,
    WRITTEN_WHERE,
    WRITTEN_CAST,
    WRITTEN_BROADCAST,
    WRITTEN_REDUCE,
    WRITTEN_CONSTANT,
    WRITTEN_INDEX,
    WRITTEN_DATA,
    WRITTEN_LOAD,
    WRITTEN_STORE,
    WRITTEN_OUTPUT,
} written_kind;

typedef struct written_op {
    const char *name;
    written_kind kind;
    int input_count;
    unsigned dtypes;                  /* that it takes */
    primitive op;                     /* what it applies, or folds with */
    expr (*compose)(const expr in[]); /* stands in for `op` */
} written_op;

/* NULL if there is none. */
const written_op *written_op_find(const char *name);
const char *written_op_names(arena *memory);

/* ---- As declared ---- */

typedef struct declared_axis {
    const char *name, *extent;
} declared_axis;

struct frit_loops {
    arena *memory;
    frit_error *error;
    const char *name;
    size_names sizes;
    LIST(declared_axis) axes;
    LIST(frit_loop_node) nodes;
    map axis_numbers, node_numbers; /* of ints, by name */
};

/* Fails with the builder's first error, if it had one. NULL loops were short of memory. */
void loops_check_built(arena *memory, const frit_loops *loops);
/* The copy is freed with `owner`. */
const frit_loops *loops_copy(const frit_loops *loops, arena *owner);

/* ---- Resolved ---- */

typedef struct written_axis {
    const char *name;
    formula extent;
} written_axis;

/* One axis of a tensor. Where the stride is 0 the extent is 1. */
typedef struct written_dim {
    const written_axis *axis; /* NULL in a data node */
    formula extent, stride;
} written_dim;

typedef LIST(written_dim) written_dims;

static inline bool dim_varies(const written_dim *dim) { return dim->stride.count; }

typedef struct written_node {
    const frit_loop_node *declared;
    const written_op *op;
    const char *context; /* what stands before its errors */
    struct written_node *inputs[FRIT_LOOP_MAX_INPUTS];
    frit_dtype dtype;
    written_dims dims;
    formula offset;
} written_node;

typedef LIST(written_node *) written_node_list;

typedef struct written_graph {
    arena *memory;
    const frit_loops *declared;
    written_axis *axes;      /* as declared */
    written_node *nodes;     /* as declared */
    written_node_list order; /* each after its inputs */
    written_node_list inputs, outputs;
} written_graph;

/* Fails with the builder's first error, or with the first fault in what it declares. */
const written_graph *written_resolve(const frit_loops *loops, arena *memory);
/* Fills in the dtype, dims and offset of a node whose inputs have theirs. */
void written_describe(const written_graph *graph, written_node *node);

/* The dim along `axis`, if the tensor varies along it; else NULL. */
const written_dim *dim_along(written_dims tensor, const written_axis *axis);
/* Whether the strides leave neither gaps nor overlaps, for any sizes. If so, `order` gets the
 * positions of all dims, from the slowest in memory to the fastest. */
bool dense_order(arena *memory, written_dims tensor, int order[FRIT_MAX_RANK]);

/* Adds the graph's stages to `r`, under the name of `r->node` if it is set. `sizes` are by number,
 * `inputs` of any shape are read as rows of elements, and `outputs` gets the buffer of each output
 * node, whose strides are left to the caller. `factored` is NULL, or marks the axes, all products
 * of sizes, that become a loop and an axis of buffers for each factor. */
void written_add_stages(const written_graph *graph, routine *r, const expr sizes[],
                        const bool factored[], buffer *const inputs[], buffer *outputs[]);
