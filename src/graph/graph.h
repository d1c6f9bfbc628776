/* The graph form: nodes, the values between them, attributes and subgraphs.
 *
 * It knows nothing of operators: types, ports and attributes are checked by inference and lowering.
 * The functions here work in the root's arena, under arena_try. They keep each value's list of
 * uses, and mark what they change for inference. */
#pragma once

#include "base/blob.h"
#include "base/containers.h"
#include "base/port.h"

#include <frit/edit.h>

enum { MAX_NESTING = 64, MAX_NODES = 5000000 };

/* Of the keys of metadata that Frit itself saves. */
#define RESERVED_PREFIX "frit."

/* Bytes of a file that Frit does not understand, but saves again. */
typedef struct foreign {
    const void *start;
    size_t bytes;
} foreign;

typedef struct weight {
    frit_tensor form; /* with the data of the blob */
    blob *data;
    const char *unsupported; /* the name of a type that Frit lacks; then the blob is its message */
} weight;

typedef struct property {
    const char *key, *value;
} property;

typedef LIST(property) property_list;

/* What a part of a graph says about itself. */
typedef struct notes {
    const char *description;
    property_list metadata;
} notes;

/* A use of a value, by a node or as an output of a graph. */
typedef struct connection {
    frit_value value; /* NULL: left open */
    frit_graph *graph;
    frit_node *node;                    /* NULL for an output */
    struct connection *previous, *next; /* among the uses of the value */
} connection;

typedef enum value_kind { VALUE_RESULT, VALUE_INPUT, VALUE_CONSTANT, VALUE_VARIABLE } value_kind;

struct frit_edge {
    frit_graph *owner;
    int id; /* unique under the root */
    value_kind kind;
    const char *name;     /* may be NULL */
    const weight *tensor; /* a constant, or the initial value of a variable or an input */
    frit_node *producer;
    int position; /* among its outputs */
    connection *uses;
    const frit_port *hint; /* taken for its type if nothing can be inferred */
    bool unlisted;         /* a constant that a pass found unused; a new use lists it again */

    frit_layout layout; /* once the root has its layouts */
};

typedef LIST(frit_value) value_list;
typedef LIST(frit_node *) node_list;

typedef struct attribute {
    const char *name;
    frit_attribute_kind kind;
    int64_t whole;
    double real;
    const char *string;
    string_list strings;
    const weight *tensor; /* lists of numbers are tensors too, of i64 or f32 */
    frit_graph *subgraph;
    foreign other;
    const frit_port *type; /* what `other` describes, if it is a type; or NULL */
} attribute;

/* The ports that the author of a node gave it, by position. A name may be NULL. */
typedef struct declared_ports {
    string_list inputs, outputs;
    bool variadic; /* the last input */
} declared_ports;

struct frit_node {
    frit_graph *owner;
    int id; /* unique under the root */
    const char *type;
    const char *domain; /* "" is ONNX's; NULL is whichever has the type */
    const char *name;
    LIST(connection *) inputs;
    value_list outputs; /* by position; NULL for one that was not asked for */
    LIST(attribute) attributes;
    declared_ports ports;
    node_list waits_for, holds_up;
    const char *engine; /* that it is pinned to, or NULL */
    const struct op_def
        *own_def; /* one that no registry has, so that no model can name it; or NULL */
    notes said;
    int64_t opset; /* of the file that it was read from; else 0 */
    bool added;    /* by Frit, to help or to replace the node whose name it has */
    bool apart;    /* an option names it, so no pass merges it with another */
    bool removed;
    frit_node *previous, *next; /* in its graph's list; a removed node keeps its `next` */
    frit_node *namesake;        /* the latest earlier node of this name */

    /* For inference. */
    bool marked, reached;
    int unsettled; /* uses of values that are yet to be inferred */
};

typedef struct graph_port {
    frit_port declared;
    connection *link; /* its value; only an output's is among the uses of that */
    int index;        /* of an input; they are listed in the order of their making */
    bool checked;     /* an output's description, and an input's names of sizes, are no hints */
    const char *unsupported; /* the name of a type that Frit lacks */
    foreign type;            /* that type */
    notes said;
} graph_port;

typedef LIST(graph_port) graph_port_list;

typedef struct opset_import {
    const char *domain;
    int64_t version;
} opset_import;

typedef struct model_facts {
    const char *producer, *producer_version, *domain;
    int64_t version, format_version;
    notes said;
    LIST(opset_import) opsets;
    LIST(foreign) functions;
} model_facts;

struct frit_graph {
    arena *memory;
    frit_graph *root, *outer;
    frit_node *holder;
    int depth;
    const char *name;
    graph_port_list inputs, outputs;
    value_list constants;
    frit_node *first, *last;
    notes said;
    node_list marked;
    bool skipped; /* inference found that its holder never runs it */

    /* Of the root alone. */
    int node_count, value_count;
    graph_port_list initialized; /* inputs that need not be fed */
    value_list variables;
    map nodes_by_name, variables_by_name;
    model_facts facts;
    struct archive *origin; /* the .frit file that it was read from, or NULL; a copy has none */
    frit_error *error;
    struct inference *inferred;
    bool declares_layouts; /* in a port or a hint; else there can be no conflict */
    bool has_layouts, has_new_control_edges;
};

/* The node at hand may be removed meanwhile. */
#define EACH_NODE(node, graph)                                                                     \
    for (frit_node * (node) = (graph)->first; (node); (node) = node_successor(node))

frit_node *node_successor(const frit_node *node);

/* ---- Making. These copy no string: each must live as long as the arena. ---- */

/* `holder` is NULL for a root. */
frit_graph *graph_new(arena *memory, frit_node *holder, const char *name);
frit_value value_new(frit_graph *owner, value_kind kind, const char *name);
frit_value constant_new(frit_graph *owner, const char *name, const weight *tensor);
frit_value variable_value_new(frit_graph *root, const char *name, const weight *initial);
/* With `initial`, which may be NULL, it is not listed. */
frit_value graph_add_input(frit_graph *graph, graph_port input, const weight *initial);
void graph_add_output(frit_graph *graph, graph_port output, frit_value value);
/* It copies the description. */
void value_set_hint(frit_value value, const frit_port *described);
/* It gets a name if it has none. */
frit_node *node_new(frit_graph *owner, const char *domain, const char *type, const char *name);
/* A node of ONNX's that helps `served`, stands before it and goes by its name. `b` may be NULL. */
frit_node *node_helping(frit_node *served, const char *type, frit_value a, frit_value b);

/* ---- Changing ---- */

/* Fails if the subgraph lies deeper than the limit. */
void graph_check_depth(const frit_graph *graph);
/* Fails unless the graph can see the value. */
void graph_check_scope(const frit_graph *graph, frit_value value);
/* Records a change of the graph, which is one of its holder too. */
void graph_touch(frit_graph *graph);
void node_mark(frit_node *node);
/* Marks whatever uses it. */
void value_touch(frit_value value);
/* With `alike`, all that is known of the old value holds for the new, so nothing is marked. */
void connection_set(connection *link, frit_value value, bool alike);
void node_set_input(frit_node *node, int position, frit_value value);
/* It is made if it has not been asked for. */
frit_value node_output(frit_node *node, int position);
/* It replaces one of the same name. */
void node_set_attribute(frit_node *node, attribute value);
void node_set_ints(frit_node *node, const char *name, int count, const int64_t values[]);
void node_unset_attribute(frit_node *node, const char *name);
void node_wait_for(frit_node *node, frit_node *earlier);
void node_stop_waiting(frit_node *node, frit_node *earlier);
/* `later` is in the same graph, or NULL for its end. */
void node_move_before(frit_node *node, frit_node *later);
/* It does not look whether the outputs are used. */
void node_remove(frit_node *node);
/* All uses but those of the replacement's own node. `alike` is as above. */
void value_replace(frit_value value, frit_value replacement, bool alike);
/* A NULL value removes the key. */
void set_property(arena *memory, property_list *properties, const char *key, const char *value);

/* ---- Questions ---- */

/* NULL if it is open, or past the last. */
static inline frit_value node_input(const frit_node *node, int position) {
    return position >= 0 && position < node->inputs.count ? node->inputs.at[position]->value : NULL;
}
/* NULL if it has not been asked for. */
static inline frit_value node_output_if_any(const frit_node *node, int position) {
    return position >= 0 && position < node->outputs.count ? node->outputs.at[position] : NULL;
}
attribute *node_attribute(const frit_node *node, const char *name);
/* Of a float, or of an int that stands for one. */
static inline double attribute_real(const attribute *item) {
    return item->kind == FRIT_ATTR_INT ? (double)item->whole : item->real;
}
bool is_reserved_key(const char *key);
/* The data of a constant of a supported type; else NULL. */
const weight *value_constant(frit_value value);
const char *find_property(property_list properties, const char *key);
bool node_is_used(const frit_node *node);
bool node_has_subgraphs(const frit_node *node);
static inline bool node_has_control_edges(const frit_node *node) {
    return node->waits_for.count || node->holds_up.count;
}
/* The node of `graph` that has this use, in itself or in its subgraphs; NULL for an output. */
frit_node *user_in(const frit_graph *graph, const connection *use);
/* `node "name" (Type)`, for messages. */
const char *node_label(arena *memory, const frit_node *node);

typedef LIST(frit_graph *) graph_list;

/* A graph and all its subgraphs, each before those inside it. */
graph_list graph_family(arena *memory, const frit_graph *graph);
/* The nodes of those. */
node_list graph_all_nodes(arena *memory, const frit_graph *graph);

/* Fails with the builder's first error, if it had one. A NULL graph was short of memory. */
void graph_check_built(arena *memory, const frit_graph *graph);

/* As frit_graph_describe has it. */
const char *graph_description(const frit_graph *graph, arena *owner);

/* How many nodes there are of each type, as "domain.Type" outside ONNX's domain. */
typedef struct type_count {
    const char *type;
    int count;
} type_count;

typedef LIST(type_count *) type_count_list;

/* Sorted by name. */
type_count_list count_types(arena *memory, node_list nodes);

/* ---- Weights ---- */

weight *weight_over(arena *memory, const frit_tensor *form, blob *data);
/* Its data is uninitialised. */
weight *weight_new(arena *memory, const frit_tensor *form);
/* A list of `count` values, or a scalar if `count` is -1. */
weight *weight_of(arena *memory, frit_dtype dtype, int count, const void *values);

/* The dtype that ONNX numbers so, or FRIT_NO_DTYPE. */
frit_dtype dtype_from_code(int64_t code);
/* ONNX's name for an element type that Frit lacks. */
const char *foreign_dtype_name(arena *memory, int64_t code);
