/* Models, as their files share them. */
#pragma once

#include "compile/compile.h"
#include "graph/container_ports.h"
#include "loop/written.h"
#include "session/gears.h"
#include "session/session.h"
#include "session/states.h"

/* What a run may need a program of its own for, other than the values of pinned inputs. */
typedef struct version {
    int gear;
    bool loose;      /* its sizes break the graph's hints */
    const bool *fed; /* by input: it replaces an initialiser; NULL if none does */
} version;

/* A program of the model. */
typedef struct instance {
    struct instance *next;
    arena *memory;
    version serves;
    program *code;
    executable *loaded;
    frit_tensor *examples; /* by input; only what is pinned is filled in */
    int users;
} instance;

struct frit_model {
    atomic_int references;
    frit_session *session;
    arena *memory;
    const char *id;
    const op_registry *operators; /* those that there were when it was added */
    compile_options options;
    run_setting setting;
    signature ports;
    container_ports containers;
    int initialized_count;   /* the last of its inputs */
    state_set *states;       /* or NULL */
    bool *kept;              /* by input: it is a state */
    const size_rules *rules; /* of a loop graph */
    size_names names;
    string_list variables; /* that it has claimed */

    /* The symbolic program and then each gear's, which are used with no lock. They are NULL until
     * they are compiled, and stay so if the values of inputs decide the structure. */
    _Atomic(instance *) *standing;
    _Atomic(instance *) latest;

    pthread_mutex_t lock; /* of all that follows */
    frit_graph *graph;    /* after its passes; NULL if no run can need another program */
    arena *graph_memory;
    bool awaits_compilation;
    pin *pins;
    instance *cached; /* the other programs, the latest used first */
    int kernels_compiled;
};

/* One of `graph` and `loops` is given. After an error, release `*out`. */
frit_error *model_new(frit_session *session, const frit_graph *graph, const frit_loops *loops,
                      const frit_options *options, frit_model **out);

typedef struct run_arguments {
    const frit_size *sizes;
    int size_count;
    const frit_tensor *inputs;
    int input_count;
    frit_tensor *outputs;
    int output_count;
    const atomic_bool *cancelled; /* or NULL */
} run_arguments;

frit_error *model_run(frit_model *model, const run_arguments *given);
/* The same with the ports that the program has, in which containers are tensors. */
frit_error *model_run_plain(frit_model *model, const run_arguments *given);
static inline int plain_input_count(const frit_model *model) {
    return model->ports.inputs.count - model->initialized_count - model->options.states.count;
}
/* NULL if there is none of this name. */
const container_port *find_container(container_port_list ports, const char *name);

/* In the order that callers see: those that are listed, the initialised inputs, and the states. */
static inline const signature *shown_ports(const frit_model *model) {
    return model->states ? &model->states->ports : &model->ports;
}

/* ---- preparation.c ---- */

/* Checks the options and sets the model's own. */
void apply_options(frit_model *model, const frit_options *options, bool is_graph);
/* A copy with the options applied and the passes run, which may still borrow the graph's weights.
 */
frit_graph *prepare_graph(frit_model *model, const frit_graph *graph, const frit_options *options,
                          arena *memory);
/* Opens the sizes of outputs that the graph leaves open, if a fed initialiser may change them. */
void loosen_outputs(frit_model *model);
/* Replaces the model's graph with a copy that it owns, or with none, as later runs may need. */
void keep_graph(frit_model *model);

/* ---- instances.c. The lock is held, or no other thread knows the model yet. ---- */

/* The first lowering, which finds the ports. It compiles too, unless the options put that off. */
frit_error *compile_first(frit_model *model, const frit_loops *loops, const frit_options *options);
/* The symbolic program and the gears, as far as they are missing and need no inputs. */
frit_error *compile_standing(frit_model *model);
/* A program for these inputs, which is kept until `users` is counted down again. */
frit_error *acquire_instance(frit_model *model, version wanted, const frit_tensor *const inputs[],
                             instance **out);
executable_list model_executables(const frit_model *model, arena *memory);
void free_instances(frit_model *model);
