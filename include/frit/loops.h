/* Writing a computation at loop level: sizes, axes, and nodes that load, compute and store.
 *
 *     frit_loops *l = frit_loops_new("row_sums");
 *     frit_loops_size(l, "rows");
 *     frit_loops_size(l, "columns");
 *     frit_loops_axis(l, "i", "rows");
 *     frit_loops_axis(l, "j", "columns");
 *     frit_loops_add(l, &(frit_loop_node){"x", "data", .tensor = {FRIT_F32}});
 *     frit_loops_add(l, &(frit_loop_node){"x_ij", "load", {"x"}, .loops = "i,j"});
 *     frit_loops_add(l, &(frit_loop_node){"total", "sum", {"x_ij"}, .tensor = {.axes = "i"}});
 *     frit_loops_add(l, &(frit_loop_node){"stored", "store", {"total"}});
 *     frit_loops_add(l, &(frit_loop_node){"y", "output", {"stored"}});
 *     frit_error *error = frit_session_add_loops(session, l, NULL, &model);
 *
 * Everything is referred to by name, so declarations may come in any order. A builder keeps its
 * first error and frit_session_add_loops returns it, so building needs no checks. Strings are
 * copied. One thread uses a builder at a time. docs/loops.md lists the operations.
 *
 * A formula is a sum of products of sizes and whole numbers, such as "2*rows*columns - 1". Lists of
 * axes or formulas are separated by commas. */
#ifndef FRIT_LOOPS_H
#define FRIT_LOOPS_H

#include <frit/tensor.h>

typedef struct frit_loops frit_loops;

/* What a node gives. A field that is left zero follows from the node's loops and inputs. */
typedef struct frit_loop_tensor {
    frit_dtype dtype;
    const char *axes;    /* "i,j" */
    const char *extents; /* for each axis, its extent; where the stride is 0, also 1 */
    /* For each axis, in elements. 0 marks an axis that is reduced or broadcast. Other values matter
     * only to a load or a store. Default: dense, last axis fastest. */
    const char *strides;
    const char *offset; /* of the first element that a load reads */
} frit_loop_tensor;

enum { FRIT_LOOP_MAX_INPUTS = 3 };

typedef struct frit_loop_node {
    const char *name; /* that of a "data" or "output" node is also the name of the model's port */
    const char *op;
    const char *inputs[FRIT_LOOP_MAX_INPUTS];
    const char *loops; /* the axes that the node runs over; default: those that it uses */
    frit_loop_tensor tensor;
    double value; /* of a "constant" */
} frit_loop_node;

/* NULL when memory is short, which the calls below accept and frit_session_add_loops reports. */
FRIT_API frit_loops *frit_loops_new(const char *name);
FRIT_API void frit_loops_free(frit_loops *loops);

/* A size that each run binds by name (frit_run_sized) or deduces from the shapes of its inputs. */
FRIT_API void frit_loops_size(frit_loops *loops, const char *name);
/* An index that runs from 0 up to the formula `extent`. */
FRIT_API void frit_loops_axis(frit_loops *loops, const char *name, const char *extent);
/* The model's inputs and outputs are the "data" and "output" nodes, in the order of these calls. */
FRIT_API void frit_loops_add(frit_loops *loops, const frit_loop_node *node);

#endif
