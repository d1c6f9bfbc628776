/* Making, describing and freeing models. */
#include "session/model.h"

#include "base/platform.h"

#include <stdlib.h>

typedef struct setup {
    frit_model *model;
    const frit_graph *graph;
    const frit_loops *loops;
    const frit_options *options;
} setup;

static void set_up(void *context) {
    const setup *job = context;
    frit_model *model = job->model;
    apply_options(model, job->options, job->graph);
    if (job->graph) {
        model->graph_memory = arena_new_within(model->memory);
        model->graph = prepare_graph(model, job->graph, job->options, model->graph_memory);
    }
    fail_on(model->memory, compile_first(model, job->loops, job->options));
    if (job->graph)
        keep_graph(model);
    else
        model->rules = loops_size_rules(job->loops, model->memory);
}

frit_error *model_new(frit_session *session, const frit_graph *graph, const frit_loops *loops,
                      const frit_options *options, frit_model **out) {
    frit_model *model = *out = malloc(sizeof *model);
    if (!model) return error_no_memory();
    session->references++;
    *model = (frit_model){1, session, arena_new(), .lock = PTHREAD_MUTEX_INITIALIZER};
    uint64_t mode = platform_reset_float_mode();
    frit_error *error = arena_try(model->memory, set_up, &(setup){model, graph, loops, options});
    platform_restore_float_mode(mode);
    return error;
}

static void compile_now(void *context) {
    frit_model *model = context;
    fail_on(model->memory, compile_standing(model));
    keep_graph(model);
}

frit_error *frit_model_compile(frit_model *model) {
    if (!model) return error_new(FRIT_BAD_INPUT, "there is no model to compile");
    pthread_mutex_lock(&model->lock);
    frit_error *error =
        model->awaits_compilation ? arena_try(model->memory, compile_now, model) : NULL;
    pthread_mutex_unlock(&model->lock);
    return error;
}

void frit_model_retain(frit_model *model) {
    if (model) model->references++;
}

void frit_model_release(frit_model *model) {
    if (!model || --model->references) return;
    free_instances(model);
    arena_free(model->graph_memory);
    arena_free(model->memory);
    session_release(model->session);
    free(model);
}

int frit_model_input_count(const frit_model *model) {
    return plain_input_count(model) - ADDED_INPUTS * model->containers.inputs.count;
}

int frit_model_output_count(const frit_model *model) {
    return model->ports.outputs.count - model->options.states.count -
           ADDED_OUTPUTS * model->containers.outputs.count;
}

static const frit_port *port_among(port_list ports, int first, int count, int index) {
    return index >= 0 && index < count ? &ports.at[first + index] : NULL;
}

static const frit_port *as_declared(container_port_list containers, const frit_port *plain) {
    const container_port *found = plain ? find_container(containers, plain->name) : NULL;
    return found ? &found->declared : plain;
}

const frit_port *frit_model_input(const frit_model *model, int index) {
    return as_declared(model->containers.inputs, port_among(shown_ports(model)->inputs, 0,
                                                            frit_model_input_count(model), index));
}

const frit_port *frit_model_output(const frit_model *model, int index) {
    return as_declared(
        model->containers.outputs,
        port_among(shown_ports(model)->outputs, 0, frit_model_output_count(model), index));
}

const frit_port *frit_model_initializer(const frit_model *model, int index) {
    return port_among(shown_ports(model)->inputs, plain_input_count(model),
                      model->initialized_count, index);
}

const frit_port *frit_model_state(const frit_model *model, int index) {
    int count = model->options.states.count;
    return port_among(shown_ports(model)->inputs, model->ports.inputs.count - count, count, index);
}

void frit_model_reset_state(frit_model *model) {
    if (model && model->states) states_reset(model->states);
}
