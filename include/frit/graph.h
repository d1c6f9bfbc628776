/* Building a graph of operators, or reading one from ONNX.
 *
 * A graph keeps its first error and frit_session_add returns it, so building needs no checks.
 * Strings and tensors are copied. One thread uses a graph at a time. */
#ifndef FRIT_GRAPH_H
#define FRIT_GRAPH_H

#include <frit/tensor.h>

typedef struct frit_graph frit_graph;
typedef struct frit_node frit_node;
/* A tensor in a graph. It lives as long as the graph. NULL leaves an optional port open. */
typedef struct frit_edge *frit_value;

/* Zero is the default for every field. */
typedef struct frit_tensor_desc {
    frit_dtype dtype;
    const char *shape; /* "batch,4": numbers, names, or ? for any size; "" scalar; NULL any rank */
    frit_layout layout;
    frit_placement placement;
} frit_tensor_desc;

FRIT_API frit_graph *frit_graph_new(const char *name);
FRIT_API void frit_graph_free(frit_graph *graph);

/* Reads an ONNX model. Afterwards nothing refers to the file or the bytes. */
FRIT_API frit_error *frit_graph_load(const char *path, frit_graph **out_graph);
FRIT_API frit_error *frit_graph_parse(const void *bytes, size_t size, frit_graph **out_graph);
/* The same in less time and memory, for a graph that is added to a session and then freed. Weights
 * are read where they lie, so the files or bytes must not change until the graph is freed. A model
 * never refers to them. */
FRIT_API frit_error *frit_graph_open(const char *path, frit_graph **out_graph);
FRIT_API frit_error *frit_graph_view(const void *bytes, size_t size, frit_graph **out_graph);

/* The graph's name, its file's metadata and a count of its operators by type, as JSON:
 * {"name", "producer", "domain", "description", "version", "metadata": {}, "operators": {}}.
 * Release it with free(). */
FRIT_API frit_error *frit_graph_describe(const frit_graph *graph, char **out_json);

/* Input number `index`. The indices must end up as 0 to n-1, in any order. */
FRIT_API frit_value frit_placeholder(frit_graph *graph, int index, const char *name,
                                     const frit_tensor_desc *desc);
/* The next input. */
FRIT_API frit_value frit_input(frit_graph *graph, const char *name, frit_dtype dtype,
                               const char *shape);
FRIT_API frit_value frit_constant(frit_graph *graph, const frit_tensor *tensor);
FRIT_API void frit_output(frit_graph *graph, const char *name, frit_value value);

/* A tensor that lives in the session, shared by name among its graphs. The first graph added
 * gives the initial value. A run sees the value that the variable had when the run began. */
FRIT_API frit_value frit_variable(frit_graph *graph, const char *name, const frit_tensor *initial);
/* Makes each run leave `value` in the variable, in place where its reads allow. */
FRIT_API void frit_assign(frit_graph *graph, frit_value variable, frit_value value);

/* A node of an ONNX operator (newest opset), one of Frit's or a registered one, with its ports
 * still open. `type` may be "domain.Name". `name` is for messages and may be NULL. */
FRIT_API frit_node *frit_node_new(frit_graph *graph, const char *type, const char *name);
/* Each connection to a variadic port adds one more input. */
FRIT_API void frit_node_connect(frit_node *node, const char *port, frit_value value);
FRIT_API frit_value frit_node_output(frit_node *node, const char *port);
FRIT_API frit_value frit_node_output_at(frit_node *node, int index);

FRIT_API void frit_node_set_int(frit_node *node, const char *name, int64_t value);
FRIT_API void frit_node_set_float(frit_node *node, const char *name, double value);
FRIT_API void frit_node_set_string(frit_node *node, const char *name, const char *value);
FRIT_API void frit_node_set_ints(frit_node *node, const char *name, const int64_t *values,
                                 int count);
FRIT_API void frit_node_set_tensor(frit_node *node, const char *name, const frit_tensor *value);
/* A new, empty branch or body, which the node owns. It may use values of the graphs around it. */
FRIT_API frit_graph *frit_node_subgraph(frit_node *node, const char *name);

/* A node with its inputs in port order; gives its first output. Write the inputs with FRIT_IN. */
FRIT_API frit_value frit_op(frit_graph *graph, const char *type, const frit_value *inputs,
                            int input_count);
/* The node that makes a value, to set its attributes; NULL for an input or a constant. */
FRIT_API frit_node *frit_value_node(frit_value value);

#ifdef __cplusplus
#include <initializer_list>
#define FRIT_IN(...)                                                                               \
    std::initializer_list<frit_value>{__VA_ARGS__}.begin(),                                        \
        static_cast<int>(sizeof(frit_argument_counter(__VA_ARGS__)))
template <class... Values> char (&frit_argument_counter(Values...))[sizeof...(Values)];
#else
#define FRIT_IN(...)                                                                               \
    (const frit_value[]){__VA_ARGS__},                                                             \
        (int)(sizeof((const frit_value[]){__VA_ARGS__}) / sizeof(frit_value))
#endif

#endif
