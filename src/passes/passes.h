/* Passes from graph to graph. Each may take the root to be sorted, and leaves it so. What inference
 * knows is brought up to date before each, and holds for every run. */
#pragma once

#include "graph/infer.h"

#include <frit/watch.h>

typedef struct pass_context {
    frit_graph *root;
    arena *scratch;
    const op_registry *operators;
    bool compiles;      /* then work on constants is better left to the init step */
    bool keeps_layouts; /* each value has its layout, and they will be found again */
    frit_watch *watch;  /* the thread's, which is set aside while a caller's own graph is edited */
} pass_context;

/* Fails if that watch says so. Call it only where the graph is whole. */
void pass_may_stop(const pass_context *context);

void remove_dead_branches(const pass_context *context);
void fold_constants(const pass_context *context);
void fold_shapes(const pass_context *context);
void remove_no_ops(const pass_context *context);
void simplify_algebra(const pass_context *context);
void share_subexpressions(const pass_context *context);
void remove_dead_code(const pass_context *context);
/* `pass` has a pattern. */
void replace_pattern(const pass_context *context, const frit_pass *pass);

/* Whether one of two equal values may serve for both, without making two layouts meet. */
static inline bool can_join(const pass_context *context, frit_value a, frit_value b) {
    return !context->keeps_layouts || a->layout == b->layout;
}
/* The value; or for a variable a copy that stands before `reader`, since a node that was given a
 * value must not come to update a variable. */
frit_value plain_value(frit_value value, frit_node *reader);
/* Gives the uses of a node's output to another value; `alike` is as for value_replace. */
void replace_result(frit_value old, frit_value replacement, bool alike);
/* Whether two tensors are the same to the bit. */
bool same_weight(const weight *a, const weight *b);

/* Whether each attribute of one node is that of the other, or its operator's default. */
bool same_settings(const frit_node *a, const frit_node *b, const op_def *def);
