/* What an operator is, and what its definition may ask for while a node is lowered.
 *
 *     static expr softplus_grad(const expr in[]) { return mul(in[0], sigmoid(in[1])); }
 *
 *     {"SoftplusGrad", .domain = "frit", .inputs = {{"gradients"}, {"features"}},
 *      .outputs = {"backprops"}, .types = FLOATS, .pointwise = softplus_grad}
 *
 * The table is checked before the function is called: ports, dtypes and attributes are valid. */
#pragma once

#include "graph/registry.h"
#include "loop/build.h"

/* What a port sees of a variable. Any other value is simply read. */
typedef enum variable_access {
    READS_FIRST,  /* what it held when the run began */
    READS_LATEST, /* what the nodes ordered before this one left in it */
    UPDATES_IT,   /* the same, and the output of the port's position becomes its next value */
} variable_access;

typedef enum value_kinds { ONLY_TENSORS, ONLY_SEQUENCES, ANY_KIND } value_kinds;

typedef struct input_def {
    const char *name;
    unsigned types; /* 0: one of the operator's `types`, the same on all such ports */
    frit_port_use use;
    variable_access access;
    /* Of a variadic port that UPDATES_IT: how many lists of one length its values make. The last
     * list is only read, and the outputs are those of the others. */
    int lists;
    value_kinds kinds;
} input_def;

/* Which of a node's tensors, where their ranks agree, have axes that mean the same. */
typedef enum axes_rule {
    AXES_CHANGE,   /* none; but all those of a pointwise operator */
    AXES_OF_FIRST, /* the first input and the outputs */
    AXES_OF_ALL,
    AXES_CHANNELS_FIRST, /* as AXES_OF_FIRST, and they are NCHW or NCDHW */
    AXES_OF_BRANCHES,
    AXES_OF_LOOP,
    AXES_OF_SCAN,
} axes_rule;

typedef struct op_call op_call;

struct op_def {
    const char *name;
    const char *domain; /* NULL is ONNX's */
    input_def inputs[FRIT_MAX_PORTS];
    const char *outputs[FRIT_MAX_PORTS];
    unsigned types;
    frit_attribute_def attributes[FRIT_MAX_ATTRIBUTES];
    bool checks_own_attributes; /* they are in no table */

    /* For the manual, in Markdown: the definition of one of Frit's own, and of any other what is
     * refused, and what Frit does where the standard is silent. */
    const char *doc;

    axes_rule axes;
    int since;           /* the opset that brought it, if a saved graph would name an older one */
    const char *package; /* that supplies it; NULL for a built-in */
    bool calls_library, has_effects;
    bool makes_containers;                    /* sequences or optionals, of tensors or of nothing */
    bool (*is_random)(const frit_node *node); /* NULL: it never is */
    bool commutes;                            /* a pattern matches its two inputs in either order */
    /* Whether it is lowered once for all the ranks that a run may give this input. NULL: never. */
    bool (*takes_any_rank)(const op_call *call, int input);

    /* Exactly one of these two is set. */

    /* One element of the result, which is bool or has the operator's type. `in` holds an element
     * for each port (NULL if open), broadcast, and then a constant for each attribute. A variadic
     * port is folded from the left, two values at a time. */
    expr (*pointwise)(const expr in[]);
    /* Builds stages, and gives the outputs in order. */
    void (*lower)(op_call *call);
};

typedef struct op_scope op_scope;

/* What has a node lowered: compilation or inference. */
struct op_scope {
    const op_registry *operators;
    buffer_list (*enter)(op_scope *self, const op_call *call, frit_graph *subgraph,
                         buffer_list inputs);
    def_list composing; /* the operators that the node is a part of */
    map loops;          /* by node: what each has been found to change, for src/ops/repeat.c */
};

struct op_call {
    routine *r;
    const frit_node *node;
    op_scope *scope;
    /* The latest values of the variables that its subgraphs update. They follow the inputs and the
     * outputs of each subgraph, and the operator gives their next values after its own outputs. */
    buffer_list variables;

    const op_def *def;
    buffer **in; /* by port, NULL if open; a variadic port's values follow one another */
    int input_count;
    frit_dtype dtype; /* which of the operator's `types` this node has */
    buffer_list out;
};

static inline void give(op_call *call, buffer *output) { PUSH(call->r->memory, call->out, output); }

/* Leaves because the node is not valid. */
#define REJECT(call, ...) fail((call)->r->memory, FRIT_BAD_MODEL, __VA_ARGS__)

/* Leaves because the outputs depend on something that is not known yet. */
_Noreturn void leave_undecided(routine *r, const char *lacking);

/* An attribute, or its default. A string is given as its position among the choices. */
int64_t attribute_int(const op_call *call, const char *name);
double attribute_float(const op_call *call, const char *name);
/* The row of the operator's table, or NULL. `def` may be NULL too. */
const frit_attribute_def *find_attribute_def(const op_def *def, const char *name);
/* "an int" and so on. */
const char *attribute_kind_name(frit_attribute_kind kind);

/* All inputs, broadcast and combined from the left. A single one is given as it is. */
buffer *fold_inputs(const op_call *call, expr (*combine)(const expr in[]), frit_dtype dtype);
buffer *weight_buffer(routine *r, const weight *tensor);
/* Lowers a branch or body into the current block, and gives its outputs. */
buffer_list lower_subgraph(const op_call *call, const char *name, buffer_list inputs);

/* Lowers a root graph that the node is composed of, in its place, and gives its outputs. */
buffer_list lower_composition(const op_call *call, const frit_graph *parts, buffer_list inputs);

/* ---- For lowering itself ---- */

void lower_pointwise(op_call *call);
/* Chooses the node's implementation and checks the node against it. `connected` has the values of
 * the node's inputs; one without a dtype fits any port. */
void call_bind(op_call *call, buffer *const connected[]);
void call_build(op_call *call);
/* Of those that a finished call gave, the one for an output of its node. */
buffer *call_output(const op_call *call, buffer_list given, frit_value output);

/* What a pointwise function gets for an attribute that has this value. */
expr attribute_operand(routine *r, const frit_attribute_def *def, frit_dtype dtype, scalar value);

/* ---- Ports by name ---- */

static inline bool node_declares_ports(const frit_node *node) {
    return node->ports.inputs.count || node->ports.outputs.count;
}

/* -1 if it is not there. */
int find_name(string_list names, const char *name);
/* These two fail with the names that there are. */
int input_position(arena *memory, const op_def *def, const char *name);
int output_position(arena *memory, const op_def *def, const char *name);
/* Its name, with "?" if it is optional and "..." if it is variadic. */
const char *input_text(arena *memory, const input_def *input);
/* The port of the value at a position; NULL past the last. */
const input_def *input_at(const op_def *def, int position);
const char *declared_input(const frit_node *node, int position);
/* READS_FIRST unless the input at this position is a variable. */
variable_access variable_access_at(const frit_node *node, const op_def *def, int position);
/* The output that becomes the next value of the variable at this position. */
int updating_output(const op_def *def, int position);
