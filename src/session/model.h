/* Sessions and models, as their files share them. */
#pragma once

#include "compile/compile.h"
#include "graph/lower.h"
#include "loop/written.h"
#include "session/states.h"

#include <pthread.h>

struct frit_session {
    arena *memory;
    pthread_mutex_t lock; /* of all that follows, and held through a run that uses variables */
    LIST(frit_model *) models;
    map variables; /* frit_tensor, by name */
    const op_registry *operators;
};

/* A program compiled for some values of the pinned inputs. */
typedef struct instance {
    struct instance *next;
    arena *memory;
    program *code;
    executable *loaded;
    frit_tensor *examples; /* by input; only what is pinned is filled in */
    int users;
} instance;

struct frit_model {
    frit_session *session;
    arena *memory;
    const char *id;
    const op_registry *operators; /* those that the session had when it was added */
    compile_options options;
    run_limits limits;
    signature ports;
    state_set *states;       /* or NULL */
    const size_rules *rules; /* of a loop graph */

    /* Unless the values of inputs decide the structure, `graph` is NULL and there is one instance,
     * which is used with no lock. */
    const frit_graph *graph;
    pthread_mutex_t lock;
    pin *pins;
    instance *instances; /* the latest used first */
    int kernels_compiled;
};

/* One of `graph` and `loops` is given. */
frit_error *model_new(frit_session *session, const frit_graph *graph, const frit_loops *loops,
                      const frit_options *options, frit_model **out);
void model_free(frit_model *model);
/* Checks those options and sets them in the model's own. `graph` is NULL for a loop graph. */
void apply_precision(frit_model *model, const frit_options *options, const frit_graph *graph);

/* The data of a session's variable, which is made if this is its first use. */
frit_error *session_variable_data(frit_session *session, const program_variable *wanted,
                                  void **out);
