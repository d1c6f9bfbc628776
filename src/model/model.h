/* Models, as their files share them. */
#pragma once

#include "base/container_ports.h"
#include "base/files.h"
#include "model/gears.h"
#include "model/session.h"
#include "model/states.h"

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
    bool captured; /* a caller's CUDA graph uses it */
} instance;

typedef struct model_source model_source;
typedef struct size_rules size_rules;

/* What only the full library can do. The first two are called with the model's lock held. */
typedef struct model_compiler {
    frit_error *(*compile_awaited)(frit_model *model);
    /* A program for this run, which is kept until `users` is counted down again. */
    frit_error *(*acquire)(frit_model *model, version wanted, const run_request *request,
                           instance **out);
    frit_error *(*apply_rules)(const size_rules *rules, const frit_size *given, int given_count,
                               const frit_tensor *const inputs[], frit_size out[]);
} model_compiler;

struct frit_model {
    atomic_int references;
    frit_session *session;
    arena *memory;
    const char *id, *description;
    run_setting setting;
    signature ports;
    container_ports containers;
    int initialized_count;   /* the last of its inputs */
    state_set *states;       /* or NULL */
    const size_rules *rules; /* of a loop graph */
    int ruled_size_count;
    size_names names;
    string_list variables;          /* that it has claimed */
    const model_compiler *compiler; /* NULL if it has all the programs that it can have */

    /* The symbolic program and then each gear's, which are used with no lock. They are NULL until
     * they are compiled, and stay so if the values of inputs decide the structure. */
    _Atomic(instance *) *standing;
    _Atomic(instance *) latest;

    long_lock lock; /* of all that follows */
    model_source *source;
    instance *cached; /* the other programs, the latest used first */
    int kernels_compiled;
};

/* Gives a new model, which has only its setting, all the rest. `scratch` is freed afterwards. */
typedef void model_maker(frit_model *model, const frit_options *options, void *context,
                         arena *scratch);

/* After an error, release `*out`. */
frit_error *model_new(frit_session *session, const frit_options *options, model_maker *make,
                      void *context, frit_model **out);
frit_error *session_add_model(frit_session *session, const frit_options *given, model_maker *make,
                              void *context, frit_model **out_model);

typedef struct model_file {
    const char *path; /* NULL: it is `bytes` */
    span bytes;
} model_file;

/* The full library and the runtime library each define this. */
void model_load(frit_model *model, const frit_options *given, model_file source, arena *scratch);

/* For the standing programs, once the gears are known. */
void model_make_room(frit_model *model);
void model_claim_variables(frit_model *model, named_value_list initial);
/* Loads the instance's program, which shares the weights that the model's others hold. */
void instance_load(frit_model *model, instance *made);
executable_list model_executables(const frit_model *model, arena *memory);
/* Frees the cached programs after the first `keep`, unless they are running or may be replayed. */
void model_evict(frit_model *model, int keep);

typedef struct run_arguments {
    const frit_size *sizes;
    int size_count;
    const frit_tensor *inputs;
    int input_count;
    frit_tensor *outputs;
    int output_count;
    const atomic_bool *cancelled; /* or NULL */
    void *stream;
    const struct task_observer *observer; /* or NULL */
} run_arguments;

frit_error *model_run(frit_model *model, const run_arguments *given);
/* The two ways that it takes. In the ports that the program has, containers are tensors. */
frit_error *model_run_containers(frit_model *model, const run_arguments *given, gpu_queue *queue);
frit_error *model_run_plain(frit_model *model, const run_arguments *given, gpu_queue *queue);
static inline int state_count(const frit_model *model) {
    return model->states ? model->states->pairs.count : 0;
}
static inline int plain_input_count(const frit_model *model) {
    return model->ports.inputs.count - model->initialized_count - state_count(model);
}
/* NULL if there is none of this name. */
const container_port *find_container(container_port_list ports, const char *name);

/* In the order that callers see: those that are listed, the initialised inputs, and the states. */
static inline const signature *shown_ports(const frit_model *model) {
    return model->states ? &model->states->ports : &model->ports;
}
