/* What an operator is, and what its definition may ask for while a node is lowered.
 *
 *     static expr softplus_grad(const expr in[]) { return mul(in[0], sigmoid(in[1])); }
 *
 *     {"SoftplusGrad", .domain = "frit", .inputs = {{"gradients"}, {"features"}},
 *      .outputs = {"backprops"}, .types = FLOATS, .pointwise = softplus_grad}
 *
 * The table is checked before the function is called: ports, dtypes and attributes are valid. */
#pragma once

#include "graph/graph.h"
#include "graph/lower.h"
#include "loop/build.h"

enum { MAX_PORTS = 16, MAX_ATTRIBUTES = 10, MAX_CHOICES = 8 };

typedef enum port_use {
    PORT_REQUIRED,
    PORT_OPTIONAL,
    PORT_VARIADIC,          /* the last port: one value or more */
    PORT_OPTIONAL_VARIADIC, /* the last port: any number */
} port_use;

typedef struct input_def {
    const char *name;
    unsigned types; /* 0: one of the operator's `types`, the same on all such ports */
    port_use use;
} input_def;

typedef struct attribute_def {
    const char *name;
    attribute_kind kind;
    double fallback; /* of an int or a float */
    bool required;
    const char *choices[MAX_CHOICES]; /* of a string; the first is the default */
} attribute_def;

typedef struct op_call op_call;

typedef struct op_def {
    const char *name;
    const char *domain; /* NULL is ONNX's */
    input_def inputs[MAX_PORTS];
    const char *outputs[MAX_PORTS];
    unsigned types;
    attribute_def attributes[MAX_ATTRIBUTES];
    bool checks_own_attributes; /* they are in no table */

    /* Exactly one of these two is set. */

    /* One element of the result, which is bool or has the operator's type. `in` holds an element
     * for each port (NULL if open), broadcast, and then a constant for each attribute. A variadic
     * port is folded from the left, two values at a time. */
    expr (*pointwise)(const expr in[]);
    /* Builds stages, and gives the outputs in order. */
    void (*lower)(op_call *call);
} op_def;

struct op_registry {
    const op_def *const *families; /* ends with NULL; each family ends with a nameless entry */
    const op_registry *extends;    /* or NULL */
};

/* A NULL domain matches any, and then the operator that was registered first wins. Gives NULL if
 * there is no such operator. */
const op_def *registry_find(const op_registry *operators, const char *domain, const char *type);

struct op_call {
    routine *r;
    const op_def *def;
    const frit_node *node;
    buffer **in; /* by port, NULL if open; a variadic port's values follow one another */
    int input_count;
    frit_dtype dtype; /* which of the operator's `types` this node has */
    buffer_list out;
    struct lowering *scope;
};

static inline void give(op_call *call, buffer *output) { PUSH(call->r->memory, call->out, output); }

/* Leaves because the node is not valid. */
#define REJECT(call, ...) fail((call)->r->memory, FRIT_BAD_MODEL, __VA_ARGS__)

/* An attribute, or its default. A string is given as its position among the choices. */
int64_t attribute_int(const op_call *call, const char *name);
double attribute_float(const op_call *call, const char *name);

/* All inputs, broadcast and combined from the left. A single one is given as it is. */
buffer *fold_inputs(const op_call *call, expr (*combine)(const expr in[]), frit_dtype dtype);
buffer *weight_buffer(routine *r, const weight *tensor);
/* Lowers a branch or body into the current block, and gives its outputs. */
buffer_list lower_subgraph(const op_call *call, const char *name, buffer_list inputs);

/* ---- For lowering itself ---- */

/* Sets the call's inputs and dtype from the values of the node's connections, and checks them and
 * the attributes against the definition. */
void call_bind(op_call *call, buffer *const connected[]);
/* The buffer that a finished call gave for one of its node's outputs. */
buffer *call_output(const op_call *call, frit_value output);
void lower_pointwise(op_call *call);
