/* Passes from graph to graph. Compiling runs them on a copy: first the user's, then those of
 * packages, then the built-in ones.
 *
 *     frit_graph *from = frit_graph_new("from"), *to = frit_graph_new("to");
 *     frit_value x = frit_input(from, "x", FRIT_NO_DTYPE, NULL);
 *     frit_value gate = frit_op(from, "Sigmoid", FRIT_IN(x));
 *     frit_output(from, "y", frit_op(from, "Mul", FRIT_IN(x, gate)));
 *     x = frit_input(to, "x", FRIT_NO_DTYPE, NULL);
 *     frit_output(to, "y", frit_op(to, "Swish", FRIT_IN(x)));
 *     options.passes = &(frit_pass){"swish", .pattern = from, .replacement = to};
 *     options.pass_count = 1; */
#ifndef FRIT_PASSES_H
#define FRIT_PASSES_H

#include <frit/graph.h>

/* Either `run` is set, or `pattern` and `replacement`. */
struct frit_pass {
    const char *name;
    /* Edits the root graph. An error that it returns, or leaves in the graph, ends the work. */
    frit_error *(*run)(frit_graph *graph, void *context);

    /* Graphs with one output and as many inputs as each other. The pattern's inputs match any value
     * that fits their description; its nodes match by type, attributes and inputs; its constants by
     * value. What used the output of a match then uses that of the replacement. */
    const frit_graph *pattern, *replacement;
    /* If set, it sees what the pattern's inputs matched, and the last node, and may decline. */
    bool (*accepts)(const frit_value *inputs, frit_node *last, void *context);
    void *context;
};

/* Runs the passes on the graph itself. Of the options, which may be NULL, it reads those about
 * passes. */
FRIT_API frit_error *frit_graph_optimize(frit_graph *graph, const frit_options *options);
/* Runs one pass, as a pass that is a function may. */
FRIT_API frit_error *frit_graph_apply(frit_graph *graph, const frit_pass *pass);

#endif
