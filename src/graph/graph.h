/* The graph form: nodes, the values between them, attributes and subgraphs.
 *
 * A graph knows nothing of operators: types, port names and attributes are only checked when it
 * is lowered. The functions here work in the root's arena, under arena_try. */
#pragma once

#include "base/blob.h"
#include "base/containers.h"

#include <frit/graph.h>
#include <frit/session.h>

enum { MAX_NESTING = 64, MAX_NODES = 5000000 };

typedef struct weight {
    frit_tensor form; /* dtype and shape */
    blob *data;
    const char *unsupported; /* the name of a type that Frit lacks; then there is nothing else */
} weight;

typedef enum value_kind { VALUE_RESULT, VALUE_INPUT, VALUE_CONSTANT, VALUE_VARIABLE } value_kind;

struct frit_edge {
    frit_graph *owner;
    int id; /* unique under the root */
    value_kind kind;
    const char *name;     /* may be NULL */
    const weight *tensor; /* a constant, or a variable's initial value */
    frit_node *producer;
    const char *port; /* of the producer; NULL: the one at `position` */
    int position;
};

typedef LIST(frit_value) value_list;
typedef LIST(frit_node *) node_list;

typedef enum attribute_kind {
    ATTRIBUTE_INT,
    ATTRIBUTE_FLOAT,
    ATTRIBUTE_STRING,
    ATTRIBUTE_INTS,
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
    ATTRIBUTE_OTHER, /* of a kind that no operator takes */
} attribute_kind;

typedef struct attribute {
    const char *name;
    attribute_kind kind;
    int64_t whole;
    double real;
    const char *string;
    const weight *tensor; /* lists of numbers are tensors too, of i64 or f32 */
    frit_graph *subgraph;
} attribute;

typedef struct connection {
    const char *port; /* NULL: the one at this connection's position */
    frit_value value; /* NULL: left open */
} connection;

struct frit_node {
    frit_graph *owner;
    int id; /* unique under the root */
    const char *type;
    const char *domain; /* "" is ONNX's; NULL is whichever has the type */
    const char *name;   /* may be NULL */
    LIST(connection) inputs;
    value_list outputs; /* those that were asked for, in any order */
    int output_count;   /* by position, with those left open */
    LIST(attribute) attributes;
    bool added; /* by reading an older opset: the file has no such node */
};

typedef struct graph_port {
    frit_port declared;
    frit_value value;
    int index;               /* of an input; they are listed in the order of their making */
    const char *unsupported; /* the name of a type that Frit lacks */
} graph_port;

typedef struct assignment {
    frit_value variable, value;
} assignment;

typedef struct property {
    const char *key, *value;
} property;

typedef struct model_facts {
    const char *producer, *domain, *description;
    int64_t version;
    LIST(property) metadata;
} model_facts;

struct frit_graph {
    arena *memory;
    frit_graph *root, *outer;
    int depth;
    const char *name;
    LIST(graph_port) inputs, outputs;
    node_list nodes;

    /* Of the root alone. */
    int node_count, value_count;
    value_list variables;
    LIST(assignment) assignments;
    model_facts facts;
    frit_error *error;
};

/* These copy no string: each must live as long as the arena. */
frit_graph *graph_new(arena *memory, frit_graph *outer, const char *name);
frit_value value_new(frit_graph *owner, value_kind kind, const char *name);
frit_value constant_new(frit_graph *owner, const char *name, const weight *tensor);
frit_node *node_new(frit_graph *owner, const char *domain, const char *type, const char *name);
/* Fails unless the graph can see the value. */
void graph_check_scope(const frit_graph *graph, frit_value value);
void node_connect(frit_node *node, const char *port, frit_value value);
frit_value node_add_output(frit_node *node, const char *port, int position);
/* It replaces one of the same name. */
void node_set_attribute(frit_node *node, attribute value);
attribute *node_attribute(const frit_node *node, const char *name);

/* Its own name, or one made of its type and id. */
const char *node_name(arena *memory, const frit_node *node);
/* `node "name" (Type)`, for messages. */
const char *node_label(arena *memory, const frit_node *node);
/* Adds the nodes of a graph and of all its subgraphs. */
void graph_all_nodes(arena *memory, const frit_graph *graph, node_list *out);

/* Fails with the builder's first error, if it had one. A NULL graph was short of memory. */
void graph_check_built(arena *memory, const frit_graph *graph);

weight *weight_over(arena *memory, const frit_tensor *form, blob *data);
/* Its data is uninitialised. */
weight *weight_new(arena *memory, const frit_tensor *form);
/* A list of `count` values, or a scalar if `count` is -1. */
weight *weight_of(arena *memory, frit_dtype dtype, int count, const void *values);

/* The dtype that ONNX numbers so, or FRIT_NO_DTYPE. */
frit_dtype dtype_from_code(int64_t code);
/* ONNX's name for an element type that Frit lacks. */
const char *foreign_dtype_name(arena *memory, int64_t code);

/* How many nodes there are of each type, as "domain.Type" outside ONNX's domain. */
typedef struct type_count {
    const char *type;
    int count;
} type_count;

typedef LIST(type_count *) type_count_list;

/* Sorted by name. */
type_count_list count_types(arena *memory, node_list nodes);
