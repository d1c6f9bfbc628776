/* Compiling a graph for one run. */
#include "inspect/trial.h"

#include "session/source.h"

typedef struct outcome {
    frit_tensor *tensors;
    int count;
} outcome;

static void free_outcome(void *resource) {
    const outcome *held = resource;
    for (int i = 0; i < held->count; i++) frit_tensor_free(&held->tensors[i]);
}

static void compile_trial(frit_model *model, const frit_options *options, void *context,
                          arena *scratch) {
    (void)scratch;
    const trial_setting *setting = context;
    /* So that all trials draw the same numbers, even without a seed. */
    model->setting.draws->entropy = 0;
    source_compile(model, setting->graph, options, setting->operators);
}

static frit_error *compile_and_run(const trial_setting *setting, const outcome *into) {
    frit_session *own = frit_session_new_with(NULL, setting->pool);
    TRY(session_check(own));
    frit_model *model;
    frit_error *error = model_new(own, &setting->options, compile_trial, (void *)setting, &model);
    if (!error)
        error = frit_run(model, setting->inputs, setting->input_count, into->tensors, into->count);
    frit_model_release(model);
    frit_session_free(own);
    return error;
}

/* A name may be given only once, though a graph may list one output twice. */
static int first_of_name(const frit_graph *graph, int index) {
    int first = 0;
    while (!same_string(graph->outputs.at[first].declared.name,
                        graph->outputs.at[index].declared.name))
        first++;
    return first;
}

const frit_tensor *run_showing(const trial_setting *setting, value_list shown, arena *owner) {
    frit_graph *graph = setting->graph;
    int own = graph->outputs.count, all = own + shown.count;
    EACH (value, shown) {
        const char *name = arena_format(graph->memory, RESERVED_PREFIX "shown %d", (*value)->id);
        graph_add_output(graph, (graph_port){{name, .rank = -1}}, *value);
    }
    outcome *found = NEW(owner, outcome);
    found->tensors = NEW_ARRAY(owner, frit_tensor, all);
    int *places = NEW_ARRAY(owner, int, all);
    for (int i = 0; i < all; i++) {
        int first = i < own ? first_of_name(graph, i) : i;
        places[i] = first < i ? places[first] : found->count++;
        found->tensors[places[i]].name = graph->outputs.at[i].declared.name;
    }
    arena_defer(owner, free_outcome, found);
    fail_on(owner, compile_and_run(setting, found));
    while (graph->outputs.count > own) frit_graph_remove_output(graph, graph->outputs.count - 1);
    frit_tensor *results = NEW_ARRAY(owner, frit_tensor, all);
    for (int i = 0; i < all; i++) results[i] = found->tensors[places[i]];
    return results;
}
