/* Models: compiling on demand, and running. */
#include "session/model.h"

#include "base/platform.h"
#include "base/tensor.h"
#include "loop/build.h"
#include "runtime/ports.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_INSTANCES = 32 };

typedef struct compilation {
    frit_model *model;
    const frit_graph *graph;
    const frit_loops *loops;
    const frit_tensor *const *inputs; /* of the run that waits for it; NULL before any */
    const frit_options *options;      /* on the first compilation */
    arena *scratch, *owner;
    routine *lowered;
    instance *made;
} compilation;

static frit_tensor *keep_examples(const compilation *c) {
    int count = c->model->ports.inputs.count;
    frit_tensor *examples = NEW_ARRAY(c->owner, frit_tensor, count);
    for (int i = 0; i < count; i++) {
        examples[i] = *c->inputs[i];
        examples[i].data =
            c->model->pins[i] == PIN_VALUE ? tensor_to_blob(c->owner, c->inputs[i])->data : NULL;
        examples[i].strided = false;
    }
    return examples;
}

/* The first compilation finds the ports, even if it then has to wait for inputs. */
static void adopt_ports(void *context) {
    const compilation *c = context;
    frit_model *model = c->model;
    model->ports = routine_signature(c->lowered, model->memory);
    if (!c->options->state_count) return;
    model->states = states_new(&model->ports, c->options->states, c->options->state_count,
                               model->limits.memory_bytes, model->memory);
    model->options.states = model->states->pairs;
}

static void compile_instance(void *context) {
    compilation *c = context;
    frit_model *model = c->model;
    c->owner = arena_new_within(c->scratch);
    instance *made = NEW(c->owner, instance);
    made->memory = c->owner;
    routine *r = c->lowered = routine_new(c->scratch);
    if (c->inputs) {
        r->pins = model->pins;
        r->examples = made->examples = keep_examples(c);
    }
    if (c->graph)
        graph_lower(c->graph, model->operators, r);
    else
        loops_lower(c->loops, r);
    arena_set_context(c->scratch, NULL);
    if (c->options) fail_on(c->scratch, arena_try(model->memory, adopt_ports, c));
    program *code = made->code = compile_routine(r, model->options, c->owner);
    void **variables = NEW_ARRAY(c->scratch, void *, code->variables.count);
    for (int i = 0; i < code->variables.count; i++)
        fail_on(c->scratch,
                session_variable_data(model->session, &code->variables.at[i], &variables[i]));
    made->loaded = executable_load(c->owner, code, model->limits, variables);
    c->made = made;
}

static bool wants_inputs(const routine *r) {
    bool wants = false;
    if (r)
        EACH (input, r->inputs) wants |= input->wanted != PIN_NONE;
    return wants;
}

/* Frees those that are out of date or beyond the bound, unless they are running. */
static void evict_instances(frit_model *model, int keep) {
    for (instance **link = &model->instances; *link;) {
        instance *old = *link;
        if (keep-- > 0 || old->users) {
            link = &old->next;
            continue;
        }
        *link = old->next;
        arena_free(old->memory);
    }
}

static void defer_compilation(void *context) {
    const compilation *c = context;
    frit_model *model = c->model;
    adopt_ports(context);
    model->pins = NEW_ARRAY(model->memory, pin, model->ports.inputs.count);
    model->graph = graph_copy(c->graph, model->memory);
}

/* Adds an instance, or pins the inputs that compilation turned out to need and adds none. */
static frit_error *try_compiling(compilation c) {
    frit_model *model = c.model;
    c.scratch = arena_new();
    uint64_t mode = platform_reset_float_mode();
    frit_error *error = arena_try(c.scratch, compile_instance, &c);
    platform_restore_float_mode(mode);
    if (error) arena_free(c.owner);
    if (error && wants_inputs(c.lowered)) {
        frit_error_free(error);
        error = model->graph ? NULL : arena_try(model->memory, defer_compilation, &c);
        for (int i = 0; !error && i < c.lowered->inputs.count; i++)
            if (c.lowered->inputs.at[i].wanted) model->pins[i] = c.lowered->inputs.at[i].wanted;
        for (instance *old = model->instances; old; old = old->next) old->examples = NULL;
    } else if (!error) {
        c.made->next = model->instances;
        model->instances = c.made;
        model->kernels_compiled += c.made->code->objects.count;
    }
    arena_free(c.scratch);
    return error;
}

typedef struct setup {
    frit_model *model;
    const frit_graph *graph;
    const frit_loops *loops;
    frit_options options;
} setup;

static void apply_options(void *context) {
    const setup *s = context;
    frit_model *model = s->model;
    frit_options options = s->options;
    arena *memory = model->memory;
    if (options.device && strcmp(options.device, "cpu") != 0)
        fail(memory, FRIT_UNSUPPORTED, "device \"%s\" is not available; the only device is \"cpu\"",
             options.device);
    if (options.threads < 0 || options.threads > MAX_THREADS)
        fail(memory, FRIT_BAD_INPUT, "threads is %d; it must be 1 to %d, or 0 for every core",
             options.threads, MAX_THREADS);
    if (options.state_count < 0 || (options.state_count && !options.states))
        fail(memory, FRIT_BAD_INPUT, "state_count is %d, but there are not that many states",
             options.state_count);
    if (options.state_count && s->loops)
        fail(memory, FRIT_UNSUPPORTED,
             "a loop graph cannot have state; make it an operator of a graph that has");
    int cores = platform_core_count();
    if (!options.threads) options.threads = cores < MAX_THREADS ? cores : MAX_THREADS;
    model->id = arena_string(memory, options.id);
    model->options =
        (compile_options){arena_string(memory, options.target), options.interpret, options.threads};
    apply_precision(model, &options, s->graph);
    model->limits = (run_limits){options.threads, options.memory_limit ? options.memory_limit
                                                                       : platform_memory_bytes()};
}

static void keep_size_rules(void *context) {
    const setup *s = context;
    s->model->rules = loops_size_rules(s->loops, s->model->memory);
}

frit_error *model_new(frit_session *session, const frit_graph *graph, const frit_loops *loops,
                      const frit_options *options, frit_model **out) {
    /* A program that was built with an older header has fewer options. */
    if (options && options->struct_size < offsetof(frit_options, states))
        return error_new(FRIT_BAD_INPUT, "the options did not start from FRIT_OPTIONS_INIT");
    frit_model *model = *out = malloc(sizeof *model);
    if (!model) return error_no_memory();
    *model = (frit_model){session, arena_new(), .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&session->lock);
    model->operators = session->operators;
    pthread_mutex_unlock(&session->lock);
    setup s = {model, graph, loops, FRIT_OPTIONS_INIT};
    if (options)
        memcpy(&s.options, options,
               options->struct_size < sizeof *options ? options->struct_size : sizeof *options);
    frit_error *error = arena_try(model->memory, apply_options, &s);
    if (!error) error = try_compiling((compilation){model, graph, loops, .options = &s.options});
    if (!error && loops) error = arena_try(model->memory, keep_size_rules, &s);
    return error;
}

void model_free(frit_model *model) {
    if (!model) return;
    evict_instances(model, 0);
    arena_free(model->memory);
    free(model);
}

/* In the order that callers see. */
static const signature *shown_ports(const frit_model *model) {
    return model->states ? &model->states->ports : &model->ports;
}

int frit_model_input_count(const frit_model *model) {
    return model->ports.inputs.count - model->options.states.count;
}
int frit_model_output_count(const frit_model *model) {
    return model->ports.outputs.count - model->options.states.count;
}

const frit_port *frit_model_input(const frit_model *model, int index) {
    bool exists = index >= 0 && index < frit_model_input_count(model);
    return exists ? &shown_ports(model)->inputs.at[index] : NULL;
}

const frit_port *frit_model_output(const frit_model *model, int index) {
    bool exists = index >= 0 && index < frit_model_output_count(model);
    return exists ? &shown_ports(model)->outputs.at[index] : NULL;
}

const frit_port *frit_model_state(const frit_model *model, int index) {
    bool exists = index >= 0 && index < model->options.states.count;
    return exists ? &model->ports.inputs.at[model->options.states.at[index].input] : NULL;
}

void frit_model_reset_state(frit_model *model) {
    if (model && model->states) states_reset(model->states);
}

static bool suits(const frit_model *model, const instance *candidate,
                  const frit_tensor *const inputs[]) {
    for (int i = 0; candidate->examples && i < model->ports.inputs.count; i++) {
        const frit_tensor *example = &candidate->examples[i];
        if (model->pins[i] && example->rank != inputs[i]->rank) return false;
        if (model->pins[i] == PIN_VALUE && !tensor_equals(example, inputs[i])) return false;
    }
    return candidate->examples;
}

static frit_error *acquire_instance(frit_model *model, const frit_tensor *const inputs[],
                                    instance **out) {
    for (;;) {
        instance **link = &model->instances;
        while (*link && !suits(model, *link, inputs)) link = &(*link)->next;
        instance *found = *out = *link;
        if (found) {
            *link = found->next;
            found->next = model->instances;
            model->instances = found;
            found->users++;
            evict_instances(model, MOST_INSTANCES);
            return NULL;
        }
        frit_error *error = try_compiling((compilation){model, model->graph, NULL, inputs});
        if (error) return error;
    }
}

static frit_error *run_instance(frit_model *model, const instance *chosen,
                                const run_request *request) {
    bool takes_turns = chosen->code->variables.count;
    if (takes_turns) pthread_mutex_lock(&model->session->lock);
    frit_error *error = model->states
                            ? states_run(model->states, chosen->code, chosen->loaded, request)
                            : executable_run(chosen->loaded, request);
    if (takes_turns) pthread_mutex_unlock(&model->session->lock);
    return error;
}

static frit_error *run_pinned(frit_model *model, const run_request *request) {
    instance *chosen;
    pthread_mutex_lock(&model->lock);
    frit_error *error = acquire_instance(model, request->inputs, &chosen);
    pthread_mutex_unlock(&model->lock);
    if (error) return error;
    error = run_instance(model, chosen, request);
    pthread_mutex_lock(&model->lock);
    chosen->users--;
    pthread_mutex_unlock(&model->lock);
    return error;
}

static frit_error *run_model(frit_model *model, const run_request *request) {
    return model->graph ? run_pinned(model, request)
                        : run_instance(model, model->instances, request);
}

static frit_error *run_with_states(frit_model *model, run_request request) {
    pthread_mutex_lock(&model->states->lock);
    frit_error *error = states_begin(model->states, &request);
    if (!error) error = run_model(model, &request);
    pthread_mutex_unlock(&model->states->lock);
    return error;
}

frit_error *frit_run_sized(frit_model *model, const frit_size *sizes, int size_count,
                           const frit_tensor *inputs, int input_count, frit_tensor *outputs,
                           int output_count) {
    if (!model) return error_new(FRIT_BAD_INPUT, "there is no model to run");
    const frit_tensor *ordered_inputs[model->ports.inputs.count + 1];
    frit_tensor *ordered_outputs[model->ports.outputs.count + 1];
    frit_size deduced[(model->rules ? size_rules_count(model->rules) : 0) + 1];
    run_request request = {sizes, size_count, ordered_inputs, ordered_outputs};
    const signature *ports = shown_ports(model);
    frit_error *error = match_inputs(&ports->inputs, frit_model_input_count(model), inputs,
                                     input_count, ordered_inputs);
    if (!error) error = match_outputs(&ports->outputs, outputs, output_count, ordered_outputs);
    if (!error && model->rules) {
        error = size_rules_apply(model->rules, sizes, size_count, ordered_inputs, deduced);
        request.sizes = deduced;
        request.size_count = size_rules_count(model->rules);
    }
    if (error) return error;
    return model->states ? run_with_states(model, request) : run_model(model, &request);
}

frit_error *frit_run(frit_model *model, const frit_tensor *inputs, int input_count,
                     frit_tensor *outputs, int output_count) {
    return frit_run_sized(model, NULL, 0, inputs, input_count, outputs, output_count);
}
